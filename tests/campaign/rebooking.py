"""The tasks that replace, roll back or move booked runs, each with what the judge then demands."""

from dataclasses import replace

from campaign.deploying import Deploying, places_in
from campaign.world import place_of, run_id_of, source_of
from upmass.core.times import HOUR


class Rebooking(Deploying):
    def __init__(self, world, seed=0):
        super().__init__(world, seed)
        self._replaced = []
        """The windows that an unfinished --replace set out to change. The next may fill those left empty."""

    def replace(self, satellites=("FM1",), **options):
        def meanwhile():
            if self.rng.random() < 0.15:
                self.edit()
                self.releases.unclear(*satellites)

        command = (self.calls.deploy, list(satellites), self.world.job)
        typed = self.replace_by(command, satellites, lambda: [self.world.release], meanwhile, options)
        self.releases.deployed(satellites, typed)

    def rollback_in_place(self, satellite="FM1", **options):
        release = self.releases.before(satellite)
        releases = [release] if release else list(self.world.releases)
        typed = self.replace_by(
            (self.calls.rollback, satellite), [satellite], lambda: releases, lambda: None, options
        )
        self.note_rollback(satellite, release, typed)
        if "over" in options:
            self.releases.unclear(satellite)

    def replace_by(self, command, satellites, releases, meanwhile, options):
        """Each run that the options name keeps its slot and its own wish, but for the release and a --set."""
        world, judge = self.world, self.judge
        self.faults.struck.update(f"{command[0].__name__} --replace: {each}" for each in ["all", *options])
        typed_gain = {"gain": options["parameters"]["gain"]} if "parameters" in options else {}
        before = [window for name in satellites for window in judge.runs_ahead(name)]
        sound = [window for window in before if not source_of(window) or self.wishes.has_capture(window)]
        heard = len(world.heard)

        emptied = [
            old for old in self._replaced if not any(world.is_same_slot(old, w) for w in world.standing())
        ]

        def check(typed):
            ahead = [window for name in satellites for window in judge.runs_ahead(name)]
            judge.at_most(
                len(before), [w for w in ahead if not any(world.is_same_slot(w, e) for e in emptied)]
            )

        def is_named(place):
            return "over" not in options or place in places_in(options)

        self.wishes.expect = lambda window: [
            replace(wish, release=release, **typed_gain)
            for wish in self.wishes.of_slot(window)
            for release in releases()
            if is_named(wish.over)
        ]
        if command[0] is self.calls.deploy:
            self.draw_rival(satellites, options | {"replace": True}, check)
        typed = self.insist(*command, check=check, meanwhile=meanwhile, replace=True, **options)
        if typed and typed.succeeded:
            for run in typed.announced.runs:
                if run.replaces and run.state == "booked":
                    self.cancellations.gone(run.replaces)
            kept = {run.run_id for run in typed.announced.runs if run.state == "kept"}
            for window in (w for name in satellites for w in judge.runs_ahead(name)):
                own = self.wishes.of_run[run_id_of(window)]
                done = any(
                    wish == replace(wish, release=typed.announced.release, **typed_gain) for wish in own
                )
                is_due = is_named(place_of(window)) and not judge.excuses.may_leave_unreplaced(window)
                judge.require(
                    "what was typed is done", done or not is_due or run_id_of(window) in kept, window
                )
            slots = {(window.satellite_id, window.start) for window in sound}
            self.wishes.inputs([w for w in world.ahead() if (w.satellite_id, w.start) in slots])
        self._replaced = emptied + before * (not (typed and typed.succeeded))
        if not typed:
            before = [window for window in before if window.start > self.twin.now + HOUR]
            self.audit()
        judge.slots_kept_or_said(before, world.heard[heard:])
        return typed

    def books_one(self, wishes, call, *arguments):
        before = {run_id_of(window) for window in self.twin.history.windows}
        task = self.number()
        wishes = [replace(wish.alone(), task=task) for wish in wishes]
        self.wishes.expect = lambda window: wishes

        def check(typed):
            ahead = [window for window in self.judge.runs_ahead() if run_id_of(window) not in before]
            self.judge.at_most(1, ahead)
            self.wishes.inputs(ahead)
            if typed.announced:
                self.wishes.already_booked(typed.announced, wishes)

        return self.insist(call, *arguments, check=check)

    def rollback(self, satellite="FM1"):
        release = self.releases.before(satellite)
        self.faults.struck["rollback to a release that the judge knows"] += bool(release)
        runs = {run_id_of(w) for w in self.twin.history.windows if w.satellite_id == satellite}
        earlier = [wish for run_id in sorted(runs) for wish in self.wishes.of_run[run_id]]
        # A capture is too old to be worth working on again, or is not: either choice is fair.
        wishes = [replace(wish, input_from=None) for wish in earlier if release in (None, wish.release)]
        self.note_rollback(satellite, release, self.books_one(wishes, self.calls.rollback, satellite))

    def note_rollback(self, satellite, release, typed):
        if release and typed and typed.succeeded and self.releases.latest(satellite) == self.world.release:
            self.judge.rolled_back[satellite] = self.world.release, self.world.machine
        self.releases.rolled_back(satellite, typed)

    def move(self, window, start=None):
        run_id = run_id_of(window)
        users = [w for w in self.world.ahead() if source_of(w) == run_id and self.wishes.has_capture(w)]
        slots = {(each.satellite_id, each.start) for each in users}
        wishes, task = self.wishes.of_run[run_id], self._tasks
        self.releases.unclear(window.satellite_id)
        if not users:
            typed = self.books_one(wishes, self.calls.move, run_id, start)
        else:
            # The runs that work on its capture may be booked again, in their own slots, to follow it.
            self.wishes.expect = lambda new: (
                self.wishes.of_slot(new)
                if (new.satellite_id, new.start) in slots
                else [replace(wish.alone(), task=task) for wish in wishes]
            )
            most = len(self.judge.runs_ahead()) + 1
            typed = self.insist(
                self.calls.move,
                run_id,
                start,
                check=lambda typed: self.judge.at_most(most, self.judge.runs_ahead()),
            )
        if typed and typed.succeeded:
            self.cancellations.gone(run_id)
            self.wishes.inputs([w for w in self.world.ahead() if (w.satellite_id, w.start) in slots])
