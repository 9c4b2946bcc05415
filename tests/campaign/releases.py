"""The judge's own account of which release a rollback should give."""

import collections


class Releases:
    """For each satellite, the releases in use, latest last: a deploy adds one and a rollback takes one off.

    That is exact only while one machine has finished each task there, and has undone nothing. After anything
    else, a rollback may give any release that was booked on that satellite.
    """

    def __init__(self, world):
        self.world = world
        self._in_use = collections.defaultdict(list)
        self._unclear = set()

    def unclear(self, *satellites):
        self._unclear.update(satellites)

    def deployed(self, satellites, typed):
        if not (typed and typed.succeeded and typed.announced.runs):
            return self.unclear(*satellites)
        for run in typed.announced.runs:
            if self._in_use[run.satellite_id][-1:] != [run.release]:
                if run.state != "booked":
                    self.unclear(run.satellite_id)
                self._in_use[run.satellite_id].append(run.release)
            elif run.state == "kept":
                self.unclear(run.satellite_id)
        return None

    def rolled_back(self, satellite, typed):
        if typed and typed.succeeded and {run.state for run in typed.announced.runs} == {"booked"}:
            del self._in_use[satellite][-1:]
        else:
            self.unclear(satellite)

    def latest(self, satellite):
        return self._in_use[satellite][-1]

    def before(self, satellite):
        """The release that a rollback must give, or None if the judge cannot say."""
        world, in_use = self.world, self._in_use[satellite]
        machines = {
            world.booked_from[w.id] for w in world.twin.history.windows if w.satellite_id == satellite
        }
        clear = satellite not in self._unclear and machines == {world.machine}
        return in_use[-2] if clear and len(in_use) > 1 else None
