"""What no client could know, and the words that count as telling the user. Nothing else is excused.

A window is another machine's when that machine booked it. A lost ledger counts as another machine.
Machines that share a store count as one.

- Another machine's window is beyond the end of a list that is cut short. `status` may leave it out. It may be
  booked again if the user is told of the doubt, or if none of this machine's own windows shows the cut.
- Another machine's window is listed without parameters. `status` may leave it out. It may be booked again
  only if the user is told of the doubt.
- A list is cut short or has no parameters. A command may stop, or not know a window's id, if it tells of the
  doubt.
- Another machine's window, listed without parameters, has the very slot of a request whose reply was lost.
  It may be taken for that request's, if the user is told of the doubt.
- A reply was lost, and the list does not show whose the window is. `--replace` may leave that run, if it
  names it and tells of the doubt.
- Another machine cancelled a window. It may be called booked while it is listed in its old state, and after
  that only if the user is told of the doubt.
- The list of uploads is cut short or missing. A file may be posted twice.
- An upload stalls for so long that another machine takes the lease. That file may be posted twice.
- Another machine's result is delivered outside the satellite's folder. `status` may leave the run out.
- A series is resumed so late that a run's step is out of reach. That run may come a day later.
- Runs send no result for days, so their program seems lost, and a cancelled window keeps its slot until a
  contact. Replacing the windows ahead, one for each contact, may then not finish.
- S3 denies a file. That run's verdict may be unknown.

A lagging list excuses no booking, because the user never changes machines within the lag.
"""

import re

from campaign.world import run_id_of
from upmass.twin.quirks import DOCUMENTED_KEYS

DOUBT = re.compile("cannot tell", re.IGNORECASE)
MAY_RUN = re.compile("may still run", re.IGNORECASE)
PENDING = re.compile("cancellation pending", re.IGNORECASE)


def says(pattern, texts):
    return any(pattern.search(text) for text in texts)


class Excuses:
    """Each answer is about the machine in use, and the lists that it got since the user last began a task."""

    def __init__(self, world):
        self.world = world

    @property
    def doubt_told(self):
        return says(DOUBT, self.world.warnings_of_task)

    def is_foreign(self, window):
        return self.world.booked_from.get(window.id, self.world.machine) != self.world.machine

    def is_cut_off(self, window):
        return window.id in self.world.faults.cut_off

    def is_unreadable(self, window):
        """Whether the list did not say which run this window belongs to."""
        return self.is_cut_off(window) or self.world.twin.quirks.omit_parameters

    def is_unknowable(self, window):
        return self.is_foreign(window) and self.is_unreadable(window)

    def delivered_astray(self):
        """The runs of other machines, if a key no longer shows whose a result is."""
        twin = self.world.twin
        astray = twin.quirks.keys != DOCUMENTED_KEYS
        return {run_id_of(window) for window in twin.history.windows if astray and self.is_foreign(window)}

    def may_book_again(self, window):
        if not self.is_unknowable(window):
            return False
        own_is_cut_off = any(self.is_cut_off(w) and not self.is_foreign(w) for w in self.world.ahead_at_task)
        return self.doubt_told or (self.is_cut_off(window) and not own_is_cut_off)

    def may_leave_unreplaced(self, window):
        named = [text for text in self.world.warnings_of_task if run_id_of(window) in text]
        told = any(DOUBT.search(text) and "not replaced" in text for text in named)
        return self.is_unknowable(window) or (self.is_unreadable(window) and told)

    def may_call_booked(self, window):
        """For a window that is cancelled."""
        if self.world.cancelled_from.get(window.id) == self.world.machine:
            return False
        quirks = self.world.twin.quirks
        looks_booked = quirks.list_cancelled and not quirks.cancelled_state and window.is_being_cancelled
        return looks_booked or self.doubt_told

    def may_mistake(self, run):
        """For an announced run whose window id is another run's."""
        twin = self.world.twin
        window = next(
            (w for w in twin.history.windows if (w.id, w.start) == (run.window_id, run.start)), None
        )
        told = any("Only its time" in text and run.run_id in text for text in self.world.warnings)
        return bool(window and self.is_foreign(window) and twin.quirks.omit_parameters and told)

    def may_stop(self):
        """Whether a command that met no fault may decline to go on."""
        quirks = self.world.twin.quirks
        hides = quirks.omit_parameters or self.world.faults.cut_off
        return bool(hides) and self.doubt_told

    def may_keep_replacing(self):
        is_silent = any("may be damaged or missing" in text for text in self.world.warnings_of_task)
        return is_silent and self.world.twin.quirks.cancelled_blocks

    def has_cause_to_doubt(self):
        """Whether the lists can differ from what this machine's ledger leads it to expect."""
        quirks, world = self.world.twin.quirks, self.world
        by_others = set(world.cancelled_from.values()) - {world.machine}
        return bool(quirks.omit_parameters or quirks.list_limit or quirks.list_lag or by_others)

    def may_upload_twice(self):
        quirks = self.world.twin.quirks
        return quirks.no_upload_list or len(self.world.twin.history.uploads) > (quirks.list_limit or 10**9)
