"""One seeded schedule: a few commands under faults, then calm, in which the job must come to pass."""

import random
from unittest import mock

from campaign.invariants import Judge
from campaign.world import START, new_world, release_of, run_id_of
from upmass import cancel, deploy, move, review, rollback, status
from upmass.core.errors import NoResultError
from upmass.core.times import DAY, HOUR

TRIES_UNDER_FAULTS = 4
# Faults already struck come to light one window at a time: the loader, the capture script, a pack, its base.
DEPLOYS_TO_A_PASS = 6


class Schedule:
    def __init__(self, world, seed, satellites):
        self.world, self.faults, self.twin = world, world.faults, world.twin
        self.rng = rng = random.Random(seed)
        self.satellites = satellites
        self.judge = Judge(world)
        self.story = []
        self.deploys_to_a_pass = 0
        self.network = rng.choice([0, 0.1, 0.2, 0.4])
        self.refusal = rng.choice([0, 0, 0.3, 0.8])
        self.kills = rng.choice([0, 0.7, 1, 1])
        self.faults.orbit = rng.choice([0, 0, 0.2, 0.35])

    def play(self):
        rng = self.rng
        if rng.random() < 0.3:
            begin = self.twin.now + rng.uniform(20, 26) * HOUR
            self.twin.reserve("FM1", begin, begin + rng.uniform(0, 6) * HOUR)
        self.deploy()
        commands = [self.deploy, self.replace, self.rollback, self.move, self.cancel, self.look]
        for command in rng.choices(commands, [5, 3, 1, 1, 1, 2], k=rng.randint(1, 3)):
            self.pause(rng.choice([60, 60, 5 * HOUR, 30 * HOUR]))
            if rng.random() < 0.2:
                self.change_machine()
            command()
        if self.world.ahead(None):
            self.audit()
        # Windows are most of a schedule's cost, and with no faults in orbit they show little.
        if self.faults.orbit or rng.random() < 0.2:
            self.calm_down()
        self.judge.one_window_each()
        self.judge.executed_files()
        self.judge.uploads()
        self.judge.token()

    def tell(self, text):
        self.story.append(f"{(self.twin.now - START) / HOUR:6.1f} h  {self.world.machine}: {text}")

    def pause(self, seconds):
        self.world.wait(seconds)

    def edit(self):
        self.world.edit(passes=self.rng.random() < 0.75, data=self.rng.random() < 0.4)
        self.faults.struck["edit, passing" if self.world.passes else "edit, failing"] += 1
        self.tell(f"edits the job to {self.world.release}")

    def change_machine(self):
        if self.rng.random() < 0.5:
            self.world.machine = "first" if self.world.machine == "teammate" else "teammate"
            self.faults.struck["teammate's machine"] += 1
        else:
            self.world.machine = f"new-{len(self.story)}"
            self.faults.struck["lost ledger"] += 1

    def once(self, stormy, call, *arguments, **options):
        rng, faults = self.rng, self.faults
        if stormy:
            faults.network, faults.refusal = self.network, self.refusal
            faults.kill_at = int(rng.triangular(0, 55, 18)) if rng.random() < self.kills else None
            faults.in_flight = rng.random() < 0.2
        kill_at = faults.kill_at
        typed = self.world.type(call, *arguments, **options)
        faults.network = faults.refusal = 0
        ending = f"killed at {kill_at}" if typed.killed else typed.error or "done"
        self.tell(f"{call.__name__} {arguments[:1]} {options}: {ending}")
        if typed.announced:
            self.judge.announcement(typed.announced)
        return typed

    def insist(self, call, *arguments, check=lambda: None, meanwhile=lambda: None, **options):
        """Type a command until it works. Returns how the last try went, or None if the user walked away."""
        rng = self.rng
        self.faults.struck[f"command: {call.__name__}"] += 1
        for attempt in range(TRIES_UNDER_FAULTS + 2):
            typed = self.once(attempt < TRIES_UNDER_FAULTS, call, *arguments, **options)
            check()
            # Exit status 2 says that the command cannot work as typed, so nobody would type it again.
            failures = typed.announced.failures if typed.announced else [typed.error] * bool(typed.error)
            if typed.succeeded or (failures and all(each.exit_status == 2 for each in failures)):
                self.pause(60)
                self.judge.one_window_each()
                return typed
            if not (typed.killed and self.faults.in_flight and rng.random() < 0.7):
                self.pause(rng.choices([60, 2 * HOUR, 20 * HOUR, 30 * HOUR], [12, 2, 1, 1])[0])
                if rng.random() < 0.1:
                    return None
                meanwhile()
        return self.judge.require(
            "never stuck", False, f"with no fault, {call.__name__} fails: {typed.error}"
        )

    def some_satellites(self):
        return sorted(self.rng.sample(self.satellites, self.rng.randint(1, len(self.satellites))))

    def deploy(self):
        rng, world, judge = self.rng, self.world, self.judge
        if self.story and rng.random() < 0.6:
            self.edit()
        options = {}
        if rng.random() < 0.3:
            options["again"] = True
        if rng.random() < 0.3:
            options["start"] = rng.choice([f"+{rng.randint(27, 40)}h", int(self.twin.now) + 33 * HOUR])
        if rng.random() < 0.25:
            options |= {"every": "6h", "count": rng.randint(2, 3)}
        if rng.random() < 0.15:
            options["parameters"] = {"gain": "2"}
        self.faults.struck.update(f"option: {name}" for name in options if name != "count")
        satellites, count = self.some_satellites(), options.get("count", 1)
        # Only the machine that has the plan can tell these from a wish for more windows.
        books_more = options.get("again") or isinstance(options.get("start"), str)
        before = {run_id_of(window) for window in world.standing()}

        def check():
            for satellite in satellites:
                same = [w for w in judge.runs_ahead(satellite) if _asked_for(w, world.release, options)]
                new = [window for window in same if run_id_of(window) not in before]
                judge.at_most(count, new)
                if new and not (options.get("again") or "start" in options):
                    judge.at_most(count, same)

        def meanwhile():
            chance = rng.random()
            if chance < 0.08:
                self.edit()
            elif chance < 0.16 and not books_more:
                self.change_machine()
            elif chance < 0.24 and not books_more:
                machine, world.machine = world.machine, "colleague"
                self.faults.struck["teammate's machine"] += 1
                self.once(False, deploy, satellites, world.job, **options)
                world.machine = machine

        heard = len(world.heard)
        typed = self.insist(deploy, satellites, world.job, check=check, meanwhile=meanwhile, **options)
        if typed and typed.succeeded and not any("never booked" in text for text in world.heard[heard:]):
            told = len(typed.announced.runs)
            judge.require("all that was asked is booked", told == count * len(satellites), typed.announced)

    def replace(self):
        world, satellites = self.world, self.some_satellites()
        self.edit()
        self.faults.struck["option: replace"] += 1
        before = [window for name in satellites for window in self.judge.runs_ahead(name)]
        heard = len(world.heard)

        def check():
            self.judge.at_most(len(before), [w for name in satellites for w in self.judge.runs_ahead(name)])

        def meanwhile():
            if self.rng.random() < 0.15:
                self.edit()

        if not self.insist(deploy, satellites, world.job, check=check, meanwhile=meanwhile, replace=True):
            before = [window for window in before if window.start > self.twin.now + HOUR]
            self.audit()
        self.judge.slots_kept_or_said(before, world.heard[heard:])

    def books_one(self, call, *arguments):
        before = {run_id_of(window) for window in self.world.standing()}

        def check():
            ahead = [window for name in self.satellites for window in self.judge.runs_ahead(name)]
            self.judge.at_most(1, [window for window in ahead if run_id_of(window) not in before])

        return self.insist(call, *arguments, check=check)

    def rollback(self):
        self.books_one(rollback, self.rng.choice(self.satellites))

    def move(self):
        if run_id := self.some_run():
            self.gone(run_id, self.books_one(move, run_id))

    def cancel(self):
        if run_id := self.some_run():
            self.gone(run_id, self.insist(cancel, run_id))

    def some_run(self):
        ahead = self.world.ahead(None)
        return run_id_of(self.rng.choice(ahead)) if ahead else None

    def gone(self, run_id, typed):
        if typed and typed.succeeded:
            left = [window for window in self.world.ahead(None) if run_id_of(window) == run_id]
            self.judge.require("what is cancelled is gone", not left, left)

    def look(self):
        self.once(True, status)
        self.audit()
        if flown := [window for window in self.world.standing() if window.outcome == "ran"]:
            window = self.rng.choice(flown)
            typed = self.once(True, review, run_id_of(window))
            assert not typed.error or isinstance(typed.error, NoResultError), typed.error
            self.judge.verdict(window.satellite_id, run_id_of(window), typed.value and typed.value.verdict)

    def audit(self):
        runs = self.world.status()
        self.tell("status: " + ", ".join(f"{run.run_id} {run.verdict or run.stage}" for run in runs.values()))
        self.judge.status(runs)
        return runs

    def calm_down(self):
        world, judge, satellite = self.world, self.judge, self.rng.choice(self.satellites)
        self.twin.advance_until_idle()
        self.faults.orbit = 0
        if not world.passes:
            world.edit()
        runs = self.audit()
        while not any(
            run.verdict == "pass" and (run.satellite_id, run.release) == (satellite, world.release)
            for run in runs.values()
        ):
            judge.require("never stuck", self.deploys_to_a_pass < DEPLOYS_TO_A_PASS, "no deploy passes")
            self.deploys_to_a_pass += 1
            typed = self.once(False, deploy, satellite, world.job)
            judge.require("never stuck", typed.succeeded, typed.error)
            # Long enough for `status` to call a silent run overdue.
            self.pause(5 * DAY)
            runs = self.audit()


def _asked_for(window, release, options):
    words = window.parameters["user_command"]["executable_arguments"]
    return release_of(window) == release and ("set:gain=2" in words) == ("parameters" in options)


def play(seed, cache, python36=None, network=None):
    """Returns the schedule, with its counts. An error carries the story so far as a note.

    `network` is a rate of faults in requests, in place of those that the seed would choose.
    """
    rng = random.Random(f"world {seed}")
    satellites = ["FM1", "FM2", "FM3"][: rng.choices([1, 2, 3], [16, 3, 1])[0]]
    capture = rng.random() < 0.25
    # Threads make a replay inexact, so only half of the fleets have them.
    threads = rng.choice([1, 8])
    with (
        new_world(cache, python36, seed=seed, satellites=satellites, capture=capture) as world,
        mock.patch("upmass.operations.booking.deployer._THREADS", threads),
    ):
        schedule = Schedule(world, seed, satellites)
        if network:
            schedule.network, schedule.kills, world.faults.orbit = network, 0, 0
        world.faults.struck.update(["fleet"] * (len(satellites) > 1) + ["capture job"] * capture)
        try:
            schedule.play()
        except Exception as error:
            error.add_note("\n".join([f"Seed {seed}:", *schedule.story]))
            raise
        return schedule
