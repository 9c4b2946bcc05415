"""Checks that each window is what the user asked for, by its own fields and the judge's astronomy."""

import collections
import itertools
from dataclasses import dataclass, field, replace

from campaign import sky
from campaign.world import GPU, START, place_of, release_of, run_id_of, source_of, words_of
from upmass.core.times import HOUR, parse_duration, utc

# How far the judge's astronomy, and a window's rounded middle, may be from the product's.
DEGREES = 1.0


@dataclass(frozen=True)
class Wish:
    """What one command asked of each of its runs."""

    release: str
    gain: str | None = None
    duration: int | None = None
    over: tuple[float, float] | None = None
    aperture: str | None = None
    daylight: bool = False
    min_elevation: float = 10
    input_from: str | None = None
    every: int = 0
    count: int = 1
    start: int | None = field(default=None, compare=False)
    task: int = field(default=0, compare=False)

    @classmethod
    def of(cls, release, options, task=0):
        same = ("duration", "over", "aperture", "daylight", "min_elevation", "input_from", "count")
        return cls(
            release,
            gain=options.get("parameters", {}).get("gain"),
            every=parse_duration(options["every"], "") if "every" in options else 0,
            start=options["start"] if isinstance(options.get("start"), int) else None,
            task=task,
            **{name: options[name] for name in same if name in options},
        )

    def alone(self):
        """The same, with no series and no fixed start."""
        return replace(self, every=0, count=1, start=None)


class Wishes:
    """Knows which wish made each run. A run has several when the judge cannot tell which applies."""

    def __init__(self, judge):
        self.judge, self.world, self.require = judge, judge.world, judge.require
        self.of_run = {}
        self.expect = None
        """Gives the wishes that a new window may meet. Each task that books sets it."""
        self._judged = 0

    def new_windows(self):
        windows = self.world.twin.history.windows
        for window in windows[self._judged :]:
            self._judged += 1
            run_id = run_id_of(window)
            if run_id not in self.of_run:
                self.require("nothing is booked unasked", self.expect, run_id)
                self.of_run[run_id] = self.expect(window)
            faults = [self.fault_in(window, wish, new=True) for wish in self.of_run[run_id]]
            self.require("a window meets its request", not all(faults), f"{run_id}: {faults}")
            self.of_run[run_id] = [
                w for w, fault in zip(self.of_run[run_id], faults, strict=True) if not fault
            ]

    def of_slot(self, window):
        """The wishes of the window that had this slot before, for `--replace`."""
        held = self.earlier_in_slot(window)
        self.require("a replacement has the old slot", held, run_id_of(window))
        return self.of_run[run_id_of(held[-1])]

    def earlier_in_slot(self, window):
        earlier = itertools.takewhile(lambda other: other is not window, self.world.twin.history.windows)
        return [other for other in earlier if self.world.is_same_slot(other, window)]

    def fault_in(self, window, wish, new):
        """Say how a window falls short of a wish. One that was there before may give more than is asked."""
        if window.type == GPU:
            if release_of(window) != wish.release:
                return f"it has the release {release_of(window)}, not {wish.release}"
            if [word for word in words_of(window) if word.startswith("set:")] != [
                f"set:gain={wish.gain}"
            ] * bool(wish.gain):
                return "it has other parameters"
            if wish.input_from and not source_of(window):
                return "it does not work on the capture"
        needed = self.world.lengths[wish.release]
        if window.duration != (wish.duration or needed[0] if window.type == GPU else needed[1]):
            return f"it lasts {window.duration} s"
        pointing = window.parameters.get("adcs_config")
        # In a job with a capture, it is the sensor's window that is over the place.
        if window.type == GPU and self.world.capture and not source_of(window):
            return self._fault_in_place(window, wish)
        if wish.start and not any(window.start == wish.start + n * wish.every for n in range(wish.count)):
            return f"it starts at {utc(window.start)}"
        if not wish.aperture:
            if new and pointing:
                return "it points, and was not asked to"
        elif pointing != {
            "mode": "TRACKING",
            "aperture": wish.aperture,
            "target_latitude_north": wish.over[0],
            "target_longitude_east": wish.over[1],
        }:
            return f"its pointing is {pointing}"
        middle = window.start + window.duration / 2
        off_pass = wish.over and self._fault_in_pass(window.satellite_id, middle, wish)
        return off_pass or self._fault_in_place(window, wish)

    def _fault_in_place(self, window, wish):
        """Neighbours share their passes, so only the place that the job is told tells their runs apart."""
        told = place_of(window) if window.type == GPU else wish.over
        return None if told == wish.over else f"the job is told the place {told}"

    def _fault_in_pass(self, satellite, time, wish, slack=DEGREES):
        height = sky.elevation(sky.orbit(satellite, START), wish.over, time)
        if height < wish.min_elevation - slack:
            return f"the satellite's elevation is {height:.0f} degrees"
        if wish.daylight and sky.sun_elevation(wish.over, time) < -slack:
            return "it is at night"
        return None

    def already_booked(self, deployment, wishes):
        for run in deployment.runs:
            if run.state == "already booked" and run.start > self.world.twin.now:
                windows = [w for w in self.world.twin.history.windows if run_id_of(w) == run.run_id]
                faults = [[self.fault_in(w, wish, new=False) for w in windows] for wish in wishes]
                true = any(not any(found) for found in faults)
                self.require("already booked is true", true, f"{run.run_id}: {faults}")
                # A later `apply` may cancel a campaign's run, and the user would then have none.
                borrowed = any(word.startswith("for:") for window in windows for word in words_of(window))
                self.require("already booked is true", not borrowed, f"{run.run_id} is a campaign's")

    def spacing(self, deployment, wish):
        """For a series that met no refusal, since a refused slot is rightly taken later."""
        if any(run.replaces and not self.of_run[run.run_id][0].every for run in deployment.runs):
            return  # the user has moved one of its runs, which is no wish for another
        starts = collections.defaultdict(list)
        for run in deployment.runs:
            starts[run.satellite_id].append((run.capture or run).start)
        ours = {run.run_id for run in deployment.runs}
        others = [(w.start, w.end) for w in self.world.twin.history.windows if run_id_of(w) not in ours]
        for satellite, times in starts.items():
            times.sort()
            for index, (first, second) in enumerate(itertools.pairwise(times), 1):
                # It is fair to count from the run before, or from the series' first.
                dues = (first + wish.every, times[0] + index * wish.every)
                off = min(abs(second - due) for due in dues)
                detail = f"{utc(first)}, then {utc(second)}, for every {wish.every} s"
                if any(
                    begin - 2 * HOUR < dues[0] and first < end + HOUR for begin, end in self.world.reserved
                ):
                    continue
                # A series that is resumed too late for a run's step gives that run the earliest start.
                if dues[0] < self.world.twin.now + 12 * HOUR and second > self.world.twin.now + 23 * HOUR:
                    continue
                near = second - first > wish.every * 0.4 if wish.over else off < HOUR
                self.require("a series keeps its spacing", near, detail)
                if wish.over and all(self._has_free_pass(satellite, due, wish, others) for due in dues):
                    self.require("a series takes each pass that is due", off < 3 * HOUR, detail)

    def _has_free_pass(self, satellite, due, wish, taken):
        return any(
            not self._fault_in_pass(satellite, time, wish, slack=-DEGREES)
            and not any(begin - HOUR / 2 < time < end + HOUR / 2 for begin, end in taken)
            for time in range(due - HOUR, due + HOUR, 30)
        )

    def identical_ahead(self, satellite, wish):
        """The most runs ahead that one earlier task booked for this very wish, and that count as known."""
        tasks = collections.Counter()
        for window in self.judge.runs_ahead(satellite):
            made = self.of_run[run_id_of(window)]
            same = all((each if wish.every else each.alone()) == wish for each in made)
            if same and made[0].task != wish.task and not self.judge.excuses.may_book_again(window):
                tasks[made[0].task] += 1
        return max(tasks.values(), default=0)

    def has_capture(self, window):
        """Whether the capture that this window works on is booked, and comes first."""
        return any(
            (run_id_of(other), other.satellite_id) == (source_of(window), window.satellite_id)
            and other.type != GPU
            and other.end <= window.power_on
            for other in self.world.standing(None)
        )

    def inputs(self, windows):
        """Each of these that the ledger knows to lack its capture must have been named in a warning."""
        world = self.world
        for window in filter(source_of, windows):
            source = [w for w in world.twin.history.windows if run_id_of(w) == source_of(window)]
            by = {world.booked_from.get(w.id) for w in [window, *source]}
            by |= {world.cancelled_from[w.id] for w in source if w.id in world.cancelled_from}
            if by == {world.machine}:
                told = any(run_id_of(window) in text for text in world.warnings_of_task)
                self.require("a run has its input", self.has_capture(window) or told, run_id_of(window))
