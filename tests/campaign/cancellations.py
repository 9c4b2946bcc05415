"""Checks that what the user was told of a cancellation was true."""

from campaign.excuses import MAY_RUN, PENDING, says
from campaign.world import run_id_of

# The campaign skips the windows that it has no time to execute. They came due on board all the same.
CAME_DUE = ("starting", "ran", "skipped")


class Cancellations:
    def __init__(self, judge):
        self.judge, self.world, self.require = judge, judge.world, judge.require
        self._called_cancelled = []
        self._warned = set()

    def hear(self, run_id, warnings):
        if says(MAY_RUN, warnings):
            self._warned.add(run_id)

    def claim(self, run_id, warnings):
        """The user has been told that this run is cancelled, with these warnings about it."""
        self.hear(run_id, warnings)
        now, windows = self.world.twin.now, self.world.twin.history.windows
        self._called_cancelled += [w for w in windows if run_id_of(w) == run_id and w.power_on > now]

    def gone(self, run_id):
        """A command that removes this run has succeeded."""
        left = [w for w in self.world.ahead(None) if run_id_of(w) == run_id]
        excuses = self.judge.excuses
        unseen = all(map(excuses.is_unreadable, left)) and excuses.doubt_told
        self.require("what is cancelled is gone", not left or unseen, left)
        if not left:
            self.claim(run_id, self.world.warnings_of_task)

    def pending(self, run_id):
        """`cancel` has succeeded, and must not hide that the service still lists the window."""
        world, excuses = self.world, self.judge.excuses
        for window in world.twin.history.windows:
            listed = world.twin.quirks.keeps_cancelled and window.is_being_cancelled
            listed = listed and window.booked_at + world.twin.quirks.list_lag <= world.twin.now
            if run_id_of(window) == run_id and listed and not excuses.is_unreadable(window):
                self.require("a pending cancellation is said", says(PENDING, world.warnings_of_task), run_id)

    def none_ran_unwarned(self):
        for window in self._called_cancelled:
            run_id = run_id_of(window)
            warned = run_id in self._warned or any(
                run_id in text and MAY_RUN.search(text) for text in self.world.warnings
            )
            self.require("nothing cancelled ran unwarned", window.outcome not in CAME_DUE or warned, run_id)
