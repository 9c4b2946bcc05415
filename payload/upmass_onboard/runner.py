"""Run a release's steps in order. The result is saved at each stage, in case the power is cut."""

import contextlib
import json
import os
import re
import shutil
import signal
import sys
from typing import Any, Callable, Dict, Sequence

from upmass_onboard import EMULATOR, REHEARSAL, process
from upmass_onboard.disk import BoardDisk
from upmass_onboard.log import Log
from upmass_onboard.outbox import Outbox, describe

# The most that one run's figures and tables may add to its result. Any more go to the output MORE_RECORDS.
RECORD_BYTES = 1000000
MORE_RECORDS = "upmass-records.jsonl"
CUDA = "/usr/local/cuda"


def closing_seconds(window: int) -> float:
    """Steps are stopped this long before the window ends, to leave time for the outbox."""
    return min(10, max(2, window * 0.15))


def is_there(path: str) -> bool:
    """Whether a path exists. In a rehearsal, a link to `.lacking` is only a stub for a missing command."""
    return os.path.exists(path) and not os.path.realpath(path).endswith("/.lacking")


class Runner:
    # Loaders already on board call this, so its arguments are fixed.
    def __init__(
        self,
        root: str,
        work: str,
        plan: Dict[str, Any],
        options: Sequence[str],
        started: float,
        result: Dict[str, Any],
        save: Callable[[], None],
    ) -> None:
        self.root = root
        self.work = work
        self.plan = plan
        self.started = started
        self.result = result
        self.save = save
        self.run_id = result["run_id"]
        self.deadline = started + result["window_seconds"] - closing_seconds(result["window_seconds"])
        self.options = dict(option.split(":", 1) for option in options)
        self.record_room = RECORD_BYTES
        self.more_records = bytearray()
        self.log_path = f"{root}/outbox/{self.run_id}.log"
        self.log = Log(self.log_path)
        self.disk = BoardDisk(root, plan, result)
        self.outbox = Outbox(root, work, plan, result, self.disk, self.note)
        parameters = dict(plan.get("parameters", {}))
        if "set" in self.options:
            from urllib.parse import parse_qsl

            parameters.update(parse_qsl(self.options["set"], True))
        steps = [{"name": step["name"], "status": "not_run", "exit_code": None} for step in plan["steps"]]
        # The runner's version tells the ground that every fact has a field, and none is only in a note.
        result.update(runner=3, job=plan["name"], parameters=parameters, steps=steps, files=[])

    def add(self, key: str, item: Any) -> None:
        self.result.setdefault(key, []).append(item)

    def note(self, text: str) -> None:
        self.add("notes", text)
        self.log.say(text)

    def elapsed(self) -> float:
        return round(float(process.clock()) - self.started, 3)

    def environment(self) -> Dict[str, str]:
        """Return the variables that Spire's entry.sh sets, and ours. Scripts written for it run unchanged."""
        root, persist, temp = self.root, self.root + "/persist", self.work + "/tmp"
        for folder in (self.work + "/job", persist + "/home", persist + "/tmp", persist + "/var/log"):
            os.makedirs(folder, exist_ok=True)
        inherited = ("UPMASS_REHEARSAL", "LD_LIBRARY_PATH", "CUDA_VISIBLE_DEVICES")
        env = {name: os.environ[name] for name in inherited if name in os.environ}
        env.update({"PARAM_" + name: value for name, value in self.result["parameters"].items()})
        env.update(
            dict.fromkeys(("TMPDIR", "TMP", "TEMP", "TEMPDIR"), temp),
            PATH=f"{persist}/bin:{root}/usr/local/cuda/bin:{root}/usr/local/cuda-10.0/bin:{root}/usr/bin:/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin",
            CPATH=f"{persist}/usr/include:{persist}/usr/include/python3.6m",
            HOME=persist + "/home",
            OUTBOX=root + "/outbox",
            INBOX=root + "/inbox",
            PERSIST=persist,
            LC_ALL="C.UTF-8",
            PYTHONIOENCODING="utf-8",
            PYTHONUNBUFFERED="1",
            PYTHONUSERBASE=persist,
            UPMASS_JOB=self.work + "/job",
            UPMASS_RUN_ID=self.run_id,
            UPMASS_RECORDS=self.work + "/records",
        )
        # A run on an earlier run's capture has that capture's place in the tag `target`, instead of `over`.
        tags = {"target": self.options.get("over"), **self.options}
        for tag, names in (("target", ("LAT", "LON")), ("capture", ("START", "END"))):
            if tags.get(tag):
                self.result[tag] = values = str(tags[tag]).split(",")
                env.update({f"UPMASS_{tag.upper()}_{name}": value for name, value in zip(names, values)})
        for tag, key in (("place", "place"), ("for", "campaign"), ("peak", "peak")):
            if tag in tags:
                self.result[key] = tags[tag]
        return env

    def run(self) -> None:
        # If the window is ended early by SIGTERM, stop the step and leave the verdict `incomplete`.
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
        result = self.result
        where = ", on the emulator" if EMULATOR else ""
        self.log.say("run {run_id}, release {release}, {window_seconds} s".format(**result) + where)
        env = self.environment()
        capture = None
        if self.plan.get("capture"):
            from upmass_onboard.inputs import CaptureInput

            capture = CaptureInput(self.root, self.options, result, self.disk, self.note)
            env["CAPTURE"] = capture.path
        ready = not capture or capture.check(self.log.say)
        self.disk.record_state()
        if ready:
            for step, state in zip(self.plan["steps"], result["steps"]):
                self.run_step(step, state, dict(env, **step.get("env", {})))
                stop = state["status"] in ("fail", "timeout") or "unsupported" in result
                if stop and not (step.get("continue_on_failure") and process.clock() < self.deadline):
                    break
        statuses = {state["status"] for state in result["steps"]}
        self.outbox.close(statuses)
        self.disk.record_state()
        # The log repeats these facts, in case it comes down without the result.
        for held in result.get("held", ()):
            self.log.say("output {name}: held as {path}".format(**held))
        losses = result.get("losses", ())
        for loss in losses:
            self.log.say("output {name}: {why}".format(**loss))
        verdict = "pass" if "pass" in statuses and "unsupported" not in result else "unknown"
        if result["causes"] or statuses & {"fail", "timeout"} or any(loss["fails"] for loss in losses):
            verdict = "fail"
            if capture:
                capture.send_sample(self.outbox, self.save)
        if REHEARSAL:
            # This lets the ground tell a wrong path in the job from CUDA files that are not installed.
            result["cuda"] = [part for part in ("include", "samples") if self.locate(CUDA + "/" + part)]
        self.log.say("verdict: " + verdict)
        self.log.sync()
        result["files"].append(describe(self.log_path))
        result.update(verdict=verdict, seconds=self.elapsed())
        self.save()

    def run_step(self, step: Dict[str, Any], state: Dict[str, Any], env: Dict[str, str]) -> None:
        # This is saved before the step starts, so that a power cut leaves it marked as interrupted.
        state.update(status="interrupted", started=self.elapsed(), log=[self.log.begin(), None])
        # The command goes on one line, so that the ground does not read an inline script as its output.
        self.log.say("step {}: {}".format(step["name"], " ".join(step["run"]).translate({10: "\\n", 13: ""})))
        self.log.sync()
        self.save()
        try:
            unmet = [need for need in step.get("needs", ()) if need != "gpu" and not self.locate(need)]
            if unmet:
                reason = f"needs {unmet[0]}, which is not there"
                state.update(status="skipped" if REHEARSAL else "fail", reason=reason, unmet_need=unmet[0])
            else:
                self.execute(step, state, env)
        finally:
            self.outbox.sweep()
            self.disk.record_state()
            state["seconds"] = round(self.elapsed() - state["started"], 3)
            self.log.say("step {name}: {status}, exit status {exit_code}, {seconds} s".format(**state))
            if "reason" in state:
                self.log.say(state["reason"])
            self.log.sync()
            state["log"][1] = self.log.begin()
            self.save()

    def locate(self, path: str) -> str:
        """Return the path as it exists here, or "". Spire's examples use two names for CUDA's folder."""
        names = (CUDA, CUDA + "-10.0")
        paths = [path] + [re.sub(r"^/usr/local/cuda(-10.0)?(?=/|$)", name, path) for name in names]
        return next((each for each in paths if is_there(self.root + process.native(each))), "")

    def execute(self, step: Dict[str, Any], state: Dict[str, Any], env: Dict[str, str]) -> None:
        tool = step.get("tool", [])
        if tool and REHEARSAL and (EMULATOR or not is_there(shutil.which(tool[0], path=env["PATH"]) or "")):
            self.note("{} ran without {}, which this rehearsal cannot run".format(step["name"], tool[0]))
            tool = []
        os.makedirs(env["TMPDIR"], exist_ok=True)
        env["PYTHONPATH"] = ":".join(filter(None, [env.get("PYTHONPATH"), self.work + "/lib"]))
        deadline = min(self.deadline, process.clock() + step.get("timeout", 1e9))
        if not step.get("ignore_log"):
            state["check_log"] = True  # asks the ground to search this step's output for failures
        if "timeout" in step:
            state["timeout"] = step["timeout"]
        command = [self.locate(word) or word for word in tool + step["run"]]
        try:
            code, overran = process.run(command, self.work + "/job", env, self.log, deadline)
        except OSError as error:
            state.update(status="fail", reason=f"could not run: {error}")
            return
        state.update(status="fail" if code else "pass", exit_code=code)
        self.read_records(state, env["UPMASS_RECORDS"])
        if self.more_records:
            with open(self.outbox.folder + MORE_RECORDS, "ab") as file:
                file.write(self.more_records)
            self.more_records.clear()
            self.note(
                f"What {step['name']} recorded past the run's {RECORD_BYTES} bytes is in {MORE_RECORDS}"
            )
        if overran:
            limit = "the end of the window" if deadline == self.deadline else "its time limit"
            state.update(status="timeout", reason="stopped at " + limit)

    def read_records(self, state: Dict[str, Any], path: str) -> None:
        with contextlib.suppress(OSError), open(path, "rb") as file:
            os.remove(path)
            for line in file:
                # A kill may cut a line short. Those that other processes wrote after it still count.
                with contextlib.suppress(ValueError):
                    for key, value in json.loads(line.decode(), parse_constant=str).items():
                        self.take_record(state, key, value, line)

    def take_record(self, state: Dict[str, Any], key: str, value: Any, line: bytes) -> None:
        if key == "fault":
            state.update(status="fail", reason=value)
        elif key == "unsupported":
            self.add(key, value)
            if "reason" not in state:
                state.update(status="skipped", reason=value)
        elif key == "estimates":
            self.add(key, dict(value, step=state["name"]))
        elif key in ("emulator_notes", "partly_checked"):
            self.add(key, value)
        elif key == "lacking":
            state[key] = sorted({value, *state.get(key, ())})
        elif key in ("engine", "device", "compiler"):
            self.result[key] = value
        elif key in ("figures", "tables", "models", "plots"):
            self.record_room -= len(line)
            if self.record_room > 0:
                self.add(key, dict(value, step=state["name"]))
            else:
                self.more_records += line
