"""A user who watches places with a campaign's file: edits it, and applies it under faults."""

import collections
import itertools
from dataclasses import replace

from campaign.deploying import replaces_a_run
from campaign.tasks import Tasks
from campaign.wishes import Wish
from campaign.world import GPU, place_of, run_id_of, words_of
from upmass import apply, plan, rollback
from upmass.core.times import DAY, HOUR

# The first three share most of their passes.
PORTS = {
    "London": (51.48, -0.01),
    "Rotterdam": (51.95, 4.14),
    "Le Havre": (49.48, 0.11),
    "Sydney": (-33.9, 151.2),
    "Tromsø": (69.65, 18.96),
}
# A run that is nearer than this may be too near to change: a contact, and the upload of a new release.
NEAR = 16 * HOUR


class Watching(Tasks):
    def begin_watching(self, satellites):
        rng, self.fleet = self.rng, satellites
        self.file = self.world.folder / "campaign.toml"
        self.keys = {"satellites": satellites, "ahead": 2, "revisit": 20, "budget": None, "daylight": False}
        self.keys["budget"] = rng.choice([None, 240, 300, 400])
        self.rows = {name: (rng.randint(0, 2), "") for name in rng.sample(sorted(PORTS), rng.randint(2, 4))}
        """By place, its priority and its gain."""
        self.own = set()
        """The ids of the campaign's runs."""
        self.world.job_tables = '[parameters]\ngain = "0"\n'
        self.world.edit()
        self._write()

    def _write(self):
        keys = self.keys
        lines = [
            f'name = "ports"\njob = "{self.world.job}"\nplaces = "ports.csv"\nmin_elevation = 20',
            f"satellites = {keys['satellites']}\ndaylight = {str(keys['daylight']).lower()}",
            f'ahead = "{keys["ahead"]}d"\nrevisit = "{keys["revisit"]}h"',
            f"daily_budget = {keys['budget']}" if keys["budget"] else "",
        ]
        self.file.write_text("\n".join(lines))
        rows = [(name, *PORTS[name], *row) for name, row in self.rows.items()]
        text = "\n".join(["name,lat,lon,priority,gain", *(",".join(map(str, row)) for row in rows)])
        self.file.with_name("ports.csv").write_text(text)
        self.tell(f"writes {keys} {self.rows}")

    def edit_campaign(self):
        rng, rows = self.rng, self.rows
        kind = rng.choice(["job", "length", "add", "remove", "row", "budget", "revisit", "fleet", "passes"])
        self.faults.struck[f"campaign's edit: {kind}"] += 1
        if kind in ("job", "length"):
            self.edit(rng.choice([(40, 60), (120, 60), (60, 100), (90, 40)]) if kind == "length" else None)
        elif kind == "add":
            rows[rng.choice(sorted(PORTS))] = rng.randint(0, 3), ""
        elif kind == "remove" and len(rows) > 1:
            del rows[rng.choice(sorted(rows))]
        elif kind == "row":
            rows[rng.choice(sorted(rows))] = rng.randint(0, 3), str(self.number())
        elif kind == "budget":
            self.keys["budget"] = rng.choice([None, 180, 240, 400])
        elif kind == "revisit":
            self.keys["revisit"] = rng.choice([10, 20, 40])
        elif kind == "fleet":
            self.keys["satellites"] = sorted(rng.sample(self.fleet, rng.randint(1, len(self.fleet))))
        else:
            self.keys |= {"daylight": rng.random() < 0.5, "ahead": rng.choice([1, 2, 3])}
        self._write()

    def _wishes(self):
        world = self.world
        releases = world.releases if world.release in self.tried_to_roll_back else [world.release]
        return [
            Wish(release, gain or None, over=PORTS[name], daylight=self.keys["daylight"], min_elevation=20)
            for name, (_, gain) in self.rows.items()
            for release in releases
        ]

    def _counted(self):
        """The campaign's windows, but for another machine's that no list shows to this one."""
        excuses, now = self.judge.excuses, self.twin.now
        windows = [window for window in self.world.standing(None) if run_id_of(window) in self.own]
        hidden = {
            run_id_of(window)
            for window in windows
            if excuses.is_unknowable(window) or (excuses.is_foreign(window) and window.end <= now)
        }
        # A capture window does not name its campaign.
        with_gpu = {run_id_of(window) for window in windows if window.type == GPU}
        hidden |= {run_id_of(window) for window in windows if excuses.is_foreign(window)} - with_gpu
        return [window for window in windows if run_id_of(window) not in hidden]

    @staticmethod
    def _spent(windows):
        seconds = collections.Counter()
        for window in windows:
            seconds[window.start // DAY] += window.duration
        return seconds

    @staticmethod
    def _visits(windows):
        """Each two runs over one place, as the first one's start and GPU window, and then the second's."""
        starts = {run_id_of(w): w.start for w in sorted(windows, key=lambda window: -window.start)}
        runs = sorted(((starts[run_id_of(w)], w) for w in windows if w.type == GPU), key=lambda run: run[0])
        return [(*a, *b) for a, b in itertools.combinations(runs, 2) if place_of(a[1]) == place_of(b[1])]

    def apply(self):
        world, judge, history = self.world, self.judge, self.twin.history
        # A request that was in flight at a kill may have landed since the last check.
        self.own |= {run_id_of(window) for window in history.windows if "for:ports" in words_of(window)}
        others = [window for window in world.standing(None) if run_id_of(window) not in self.own]
        seen = {run_id_of(window) for window in history.windows}
        spent = self._spent(w for w in world.standing(None) if run_id_of(w) in self.own)

        def check(typed):
            nonlocal spent
            new = {run_id_of(window) for window in history.windows} - seen
            seen.update(new)
            self.own |= new
            counted, budget = self._counted(), self.keys["budget"]
            judge.require("apply leaves other windows alone", all(w.cancelled_at is None for w in others), "")
            for day in {window.start // DAY for window in counted if run_id_of(window) in new and budget}:
                seconds = self._spent(counted)[day]
                judge.require(
                    "no overspent budget", seconds <= max(budget, spent[day]), f"{seconds} s on {day}"
                )
            spent = self._spent(w for w in world.standing(None) if run_id_of(w) in self.own)
            for start, one, later, other in self._visits(counted):
                if any(run_id_of(each) in new and not replaces_a_run(each) for each in (one, other)):
                    judge.at_most(1 + (later - start >= self.keys["revisit"] * HOUR), [one, other])
            if typed.announced:
                self._judge_announcement(typed.announced)

        def meanwhile():
            chance = self.rng.random()
            if chance < 0.15:
                self.edit_campaign()
            elif chance < 0.25:
                self.change_machine()

        self.wishes.expect = lambda window: self._wishes()
        if self.rivals and self.rng.random() < self.rivals:
            self.expect_rival(check, apply, self.file)
        typed = self.insist(apply, self.file, check=check, meanwhile=meanwhile, pauses=False)
        self.faults.rival_at = None
        if typed and typed.succeeded:
            self._judge_outcome(typed.announced)
        self.pause(60)

    def _judge_announcement(self, done):
        excuses, windows = self.judge.excuses, self.twin.history.windows
        for action in (each for each in done.actions if each.start > self.twin.now):
            own = [window for window in windows if run_id_of(window) == action.run_id]
            if action.action == "cancel":
                self.cancellations.gone(action.run_id)
                continue
            stands = any(
                w.type == GPU and (w.cancelled_at is None or excuses.may_call_booked(w)) for w in own
            )
            self.judge.require("what is announced is booked", stands or excuses.may_stop(), action)

    def _judge_outcome(self, done):
        """After an `apply` that worked, the bookings meet the file, and a plan has nothing to change."""
        world, judge, keys = self.world, self.judge, self.keys
        # Nothing can be demanded of windows that the service's list does not show.
        if judge.excuses.may_stop() or self.faults.held:
            return
        counted, far = self._counted(), self.twin.now + NEAR
        runs = collections.defaultdict(list)
        for window in counted:
            runs[run_id_of(window)].append(window)
        for run_id, windows in runs.items():
            if windows[0].start > far:
                judge.require("no capture left behind", len(windows) == 1 + world.capture, run_id)
                faults = [[self.wishes.fault_in(w, wish, False) for w in windows] for wish in self._wishes()]
                meets = (
                    any(not any(found) for found in faults) and windows[0].satellite_id in keys["satellites"]
                )
                judge.require("apply meets the file", meets, f"{run_id}: {faults}")
        for day, seconds in self._spent(counted).items():
            holds = day * DAY < far or seconds <= (keys["budget"] or seconds)
            judge.require("no overspent budget", holds, f"{seconds} s on {day}")
        for start, one, later, other in self._visits(counted):
            judge.at_most(1 + (later < far or later - start >= keys["revisit"] * HOUR), [one, other])
        # A command that met faults has taken time, in which a pass may have come into reach or left it.
        # And a list that was cut short may show more of another machine's windows once some are cancelled.
        is_whole = not any(map(judge.excuses.is_unknowable, world.ahead(None)))
        if self.twin.now - self.last_try_at < 1 and is_whole and not self.twin.quirks.keeps_cancelled:
            again = world.type(plan, self.file)
            judge.require("a plan is stable", again.value and not again.value.changes, again)

    def roll_campaign_back(self):
        """Each run keeps its slot and its wish, but for the release."""
        seen = {run_id_of(window) for window in self.twin.history.windows}
        self.wishes.expect = lambda window: [
            replace(wish, release=release)
            for wish in self.wishes.of_slot(window)
            for release in self.world.releases
        ]
        self.insist(rollback, campaign="ports")
        self.own |= {run_id_of(window) for window in self.twin.history.windows} - seen
