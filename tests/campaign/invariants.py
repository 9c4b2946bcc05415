"""What must hold whatever strikes. The evidence is the twin's history and disks, and the user's screen."""

import collections
import functools

from campaign.cancellations import Cancellations
from campaign.excuses import Excuses
from campaign.wishes import Wishes
from campaign.world import GPU, release_of, run_id_of
from upmass.core.times import utc
from upmass.twin.faults import Denied


class Violation(AssertionError):
    pass


class Judge:
    def __init__(self, world):
        self.world = world
        self.history = world.twin.history
        self.checked = collections.Counter()
        self.rolled_back = {}
        """By satellite, the release that a rollback surely left behind, and the machine that knows it."""
        self.excuses, self.wishes, self.cancellations = Excuses(world), Wishes(self), Cancellations(self)

    def require(self, invariant, holds, detail):
        self.checked[invariant] += 1
        if not holds:
            raise Violation(f"{invariant}: {detail}")

    def runs_ahead(self, satellite=None):
        """The GPU window of each run that has not begun."""
        now = self.world.twin.now
        begun = {run_id_of(window) for window in self.world.standing(None) if window.start <= now}
        return [
            w for w in self.world.ahead() if satellite in (None, w.satellite_id) and run_id_of(w) not in begun
        ]

    def at_most(self, allowed, windows):
        starts = [f"{run_id_of(window)} at {utc(window.start)}" for window in windows]
        self.require("no double booking", len(windows) <= allowed, f"{allowed} asked for, and got {starts}")

    def one_window_each(self):
        """A run has one window of each type, and its capture comes first."""
        runs = collections.defaultdict(list)
        for window in self.world.standing(None):
            runs[run_id_of(window), window.type].append(window)
        for (run_id, kind), windows in runs.items():
            self.at_most(1, windows)
            if kind != GPU and (gpu := runs.get((run_id, GPU))):
                self.require("capture first", windows[0].power_off <= gpu[0].power_on, run_id)

    def announcement(self, deployment):
        # A run whose POST stayed in doubt until after its start can no longer be looked for.
        for run in (run for run in deployment.runs if run.start > self.world.twin.now):
            found = [w for w in self.history.windows if (run_id_of(w), w.start) == (run.run_id, run.start)]
            real = any(
                (w.id == run.window_id or (not run.window_id and self.excuses.may_stop()))
                and (w.cancelled_at is None or self.excuses.may_call_booked(w))
                for w in found
            )
            real = real or self.excuses.may_mistake(run)
            self.require("what is announced is booked", real, run)

    def slots_kept_or_said(self, before, said):
        captures = {run_id_of(w): w.start for w in self.history.windows if w.type != GPU}
        for window in before:
            when = utc(captures.get(run_id_of(window), window.start))
            told = any("EMPTY" in text and when in text for text in said)
            kept = any(self.world.is_same_slot(window, other) for other in self.world.standing())
            self.require("no slot left empty unsaid", kept or told, f"{window.satellite_id} at {when}")

    def rollback_stays(self, windows):
        """`windows` are those of the runs that a deploy has just booked."""
        world = self.world
        for window in (w for w in windows if w.type == GPU and release_of(w) == world.release):
            undone = self.rolled_back.get(window.satellite_id) == (world.release, world.machine)
            self.require("a rollback stays", not undone, run_id_of(window))
            # Another machine that could not know of the rollback has brought the release back.
            self.rolled_back.pop(window.satellite_id, None)

    def status(self, runs):
        """`runs` is what a `status` that met no fault said."""
        world, lost = self.world, functools.partial(self.require, "no lost run")
        for run_id in self.results_down() - (self.excuses.delivered_astray() - runs.keys()):
            # A pass rests on its log too, and until that is down the manual gives it the stage before.
            stages = ["result down"] + ["window passed"] * (run_id not in self.files_down(".log"))
            run = runs.get(run_id)
            lost(run and run.verdict and run.stage in stages, f"the result of {run_id} is down")
        with_gpu = {run_id_of(window) for window in world.standing()}
        for window in world.standing(None):
            run_id, listed = run_id_of(window), window.start > world.twin.now
            run = runs.get(run_id)
            if self.excuses.is_unknowable(window):
                continue
            # Once a window has left the list with no result, only the machine that booked it can know of it.
            if window.type == GPU and (listed or world.booked_from[window.id] == world.machine):
                known = run and run.stage not in ("not booked", "cancelled", "unconfirmed")
                hidden = self.excuses.is_unreadable(window) or world.twin.quirks.list_lag or not listed
                known = known or (run and run.stage == "unconfirmed" and hidden)
                lost(known, f"{run_id} has window {window.id}, and status says {run and run.stage}")
            elif listed and run_id not in with_gpu:
                self.require("no capture left behind unsaid", run and run.warnings, run_id)
        for run in runs.values():
            self.verdict(run.satellite_id, run.run_id, run.verdict)
            called_cancelled = run.stage in ("cancelled", "cancellation pending")
            told = self.cancellations.claim if called_cancelled else self.cancellations.hear
            told(run.run_id, [run.next, *run.warnings])

    def results_down(self):
        return self.files_down(".result.json")

    def files_down(self, ending):
        """The runs whose file of this kind is in the bucket, and can be read."""
        files = (file for file in self.history.files if file.keys and not isinstance(file.fault, Denied))
        return {run_id_of(file.window) for file in files if file.name == run_id_of(file.window) + ending}

    def is_denied(self, run_id):
        return any(isinstance(f.fault, Denied) and run_id_of(f.window) == run_id for f in self.history.files)

    def verdict(self, satellite, run_id, verdict):
        if verdict:
            ended = self.ended(satellite, run_id)
            self.require("no false pass", verdict != "pass" or ended == "0", f"{run_id} ended with {ended}")

    def ended(self, satellite, run_id):
        mark = self.world.twin.root(satellite) / "persist" / f"{run_id}.ended"
        return mark.read_text().strip() if mark.exists() else None

    def executed_files(self):
        for window in self.history.windows:
            seen = self.world.twin.root(window.satellite_id) / "persist" / f"{run_id_of(window)}.seen"
            if window.type == GPU and seen.exists():
                right = seen.read_bytes() == self.world.releases[release_of(window)]
                self.require("no unverified file executed", right, run_id_of(window))

    def uploads(self):
        if self.excuses.may_upload_twice():
            return
        sound = (upload for upload in self.history.uploads if upload.failed_as is None)
        posted = collections.Counter((upload.satellite_id, upload.destination_path) for upload in sound)
        for path, times in posted.items():
            stalled = path[1] in self.world.faults.stalled_uploads
            self.require("no path posted twice", times <= 1 + stalled, path)

    def token(self):
        # Its middle, which no quoting or escaping changes.
        secret = self.world.twin.token.split("/")[1].split("+")[0].encode()
        places = {path: path.read_bytes() for path in self.world.folder.rglob("*") if path.is_file()}
        places["the store"] = b"".join(self.world.stored())
        places["the output"] = "".join(self.world.heard).encode()
        places["a request"] = repr((self.history.requests, self.history.windows)).encode()
        found = [place for place, data in places.items() if secret in data]
        self.require("the token nowhere", not found, found)
