"""A user who types each command again until it works, while faults strike and the judge looks on."""

import random
from types import SimpleNamespace

from campaign.excuses import DOUBT
from campaign.invariants import Judge
from campaign.service import LONGEST_LAG
from campaign.world import START, run_id_of
from upmass import Deployment, cancel, deploy, move, review, rollback, status, wait
from upmass.core.times import HOUR
from upmass.twin.satellite import CONTACT_INTERVAL

TRIES_UNDER_FAULTS = 3


class User:
    """The rates of faults are 0 until a schedule draws them."""

    def __init__(self, world, seed=0):
        self.world, self.faults, self.twin = world, world.faults, world.twin
        self.rng = random.Random(seed)
        self.judge = Judge(world)
        calls = (cancel, deploy, move, review, rollback, status, wait)
        self.calls = SimpleNamespace(**{call.__name__: call for call in calls})
        """The library's calls. The judge's own tests put broken ones here."""
        self.story = []
        self.tried_to_roll_back = set()
        """The releases that the job's folder had when a rollback was typed."""
        self.network = self.refusal = self.kills = self.s3 = 0

    def tell(self, text):
        self.story.append(f"{(self.twin.now - START) / HOUR:6.1f} h  {self.world.machine}: {text}")

    def pause(self, seconds):
        self.world.wait(seconds)
        self.judge.wishes.new_windows()

    def edit(self, lengths=None):
        self.world.edit(passes=self.rng.random() < 0.75, data=self.rng.random() < 0.4, lengths=lengths)
        self.faults.struck["edit, passing" if self.world.passes else "edit, failing"] += 1
        self.tell(f"edits the job to {self.world.release} {lengths or ''}")

    def change_machine(self):
        self.pause(LONGEST_LAG)
        if self.world.store:
            return  # each command chooses its own home
        if self.rng.random() < 0.5:
            self.world.machine = "first" if self.world.machine == "teammate" else "teammate"
            self.faults.struck["teammate's machine"] += 1
        else:
            self.world.machine = f"new-{len(self.story)}"
            self.faults.struck["lost ledger"] += 1

    def once(self, stormy, call, *arguments, **options):
        rng, faults = self.rng, self.faults
        if stormy:
            faults.network, faults.refusal, faults.s3 = self.network, self.refusal, self.s3
            # A store adds two writes to each of the ledger's.
            moments = 1 + 1.5 * self.world.store
            faults.kill_at = int(rng.triangular(0, 55, 18) * moments) if rng.random() < self.kills else None
            faults.in_flight = rng.random() < 0.2
        kill_at, warned = faults.kill_at, len(self.world.warnings)
        before = {run_id_of(window) for window in self.twin.history.windows}
        self.tried_to_roll_back |= {self.world.release} if call.__name__ == "rollback" else set()
        self.last_try_at = self.twin.now
        typed = self.world.type(call, *arguments, **options)
        faults.network = faults.refusal = faults.s3 = 0
        runs = [f"{run.run_id} {run.state}" for run in getattr(typed.announced, "runs", ())]
        runs += [f"{each.run_id} {each.action}" for each in getattr(typed.announced, "actions", ())]
        ending = f"killed at {kill_at}" if typed.killed else typed.error or f"done {runs}"
        self.tell(f"{call.__name__} {arguments[:1]} {options}: {ending}")
        self.story += [f"{'':10}! {text}" for text in self.world.warnings[warned:] if "rehearsal" not in text]
        if call.__name__ == "deploy":
            self.judge.rollback_stays([w for w in self.twin.history.windows if run_id_of(w) not in before])
        self.judge.wishes.new_windows()
        if isinstance(typed.announced, Deployment):
            self.judge.announcement(typed.announced)
        return typed

    def insist(
        self, call, *arguments, check=lambda typed: None, meanwhile=lambda: None, pauses=True, **options
    ):
        """Type a command until it works. Returns how the last try went, or None if the user walked away."""
        rng = self.rng
        self.faults.struck[f"command: {call.__name__}"] += 1
        self.world.begin_task()
        # Where a cancelled window keeps its slot, each replacement may have to wait for a contact.
        calm_tries = 2 + len(self.world.ahead(None)) * self.twin.quirks.cancelled_blocks
        for attempt in range(TRIES_UNDER_FAULTS + calm_tries):
            stormy = self.network or self.refusal or self.kills or (self.world.store and self.s3)
            calm = attempt >= TRIES_UNDER_FAULTS or not (stormy or self.faults.rival_at is not None)
            typed = self.once(not calm, call, *arguments, **options)
            check(typed)
            # Exit status 2 says that the command cannot work as typed, so nobody would type it again.
            failures = typed.announced.failures if typed.announced else [typed.error] * bool(typed.error)
            refused = failures and all(each.exit_status == 2 for each in failures)
            if refused and any(DOUBT.search(each.message) for each in failures):
                self.judge.require("no needless refusal", self.judge.excuses.has_cause_to_doubt(), failures)
            if any("was rolled back" in each.message for each in failures):
                is_due = self.world.release in self.tried_to_roll_back
                self.judge.require("no needless refusal", is_due, failures)
            if typed.succeeded or refused:
                # The next command may come within a list's lag, but not before each late POST has landed.
                self.pause(pauses * (60 if self.faults.held else rng.choice([1, 60])))
                self.judge.one_window_each()
                return typed
            if not (typed.killed and self.faults.in_flight and rng.random() < 0.7):
                self.pause(rng.choices([60, 2 * HOUR, 20 * HOUR, 30 * HOUR], [12, 2, 1, 1])[0])
                if calm and self.judge.excuses.may_stop():
                    return None
                if calm and self.twin.quirks.cancelled_blocks:
                    self.pause(CONTACT_INTERVAL)
                if not calm and rng.random() < 0.1:
                    return None
                meanwhile()
        if self.judge.excuses.may_keep_replacing():
            return None
        return self.judge.require(
            "never stuck", False, f"with no fault, {call.__name__} fails: {typed.error}"
        )

    def audit(self):
        self.faults.cut_off.clear()
        typed = self.world.type(self.calls.status)
        self.judge.require("status works", typed.succeeded, typed.error)
        runs = {run.run_id: run for run in typed.value.runs}
        self.tell("status: " + ", ".join(f"{run.run_id} {run.verdict or run.stage}" for run in runs.values()))
        self.judge.status(runs)
        return runs
