"""One seeded schedule: a few tasks under faults, then calm, in which the job must come to pass."""

import itertools
import random

from campaign.service import described, draw_service
from campaign.watching import Watching
from campaign.wishes import Wish
from campaign.world import GPU, new_world, run_id_of
from upmass import deploy
from upmass.core.times import DAY, HOUR
from upmass.twin.faults import Skipped

# Faults already struck come to light one window at a time: the loader, the capture script, a pack, its base.
DEPLOYS_TO_A_PASS = 6
PLACES = [(51.48, -0.01), (-33.9, 151.2)]
# It shares most of its passes with the first of those.
NEIGHBOUR = (51.95, 4.14)
# How often each task is drawn. Some faults need a long run of one kind of task, which an even mix would miss.
THEMES = {
    "mixed": {"deploy": 5, "replace": 3, "rollback": 1, "move": 1.5, "cancel": 2, "look": 1.5, "wait": 0.7},
    "pointing": {"deploy": 5, "replace": 2, "rollback": 1, "move": 2, "cancel": 0.5},
    "inputs": {"input_from": 4, "replace": 2, "move": 1.5, "cancel": 1},
    "standing": {"top_up": 4, "cancel": 1, "look": 0.5},
    "releases": {"new_release": 1, "rollback": 1},
    "places": {
        "places": 2,
        "resized_replace": 3,
        "rollback_in_place": 3,
        "order_for_places": 2,
        "cancel": 0.5,
    },
    "watching": {"edit_and_apply": 6, "apply": 2, "cancel": 1, "other_deploy": 1, "campaign_rollback": 1},
}


class Schedule(Watching):
    def __init__(self, world, seed, satellites, theme):
        super().__init__(world, seed)
        rng = self.rng
        self.satellites, self.theme = satellites, theme
        self.deploys_to_a_pass = 0
        self._options = {}
        # Long stories get faults less often, since each fault costs a command typed again.
        if theme == "mixed" or rng.random() < 0.4:
            self.network = rng.choice([0, 0.1, 0.2, 0.4])
            self.refusal = rng.choice([0, 0, 0.3, 0.8])
            self.kills = rng.choice([0, 0.7, 1, 1])
        self.s3 = rng.choice([0, 0.3, 0.6])
        self.faults.orbit = rng.choice([0, 0, 0, 0, 0.2, 0.35]) if theme == "mixed" else 0
        # Executing windows is most of a schedule's cost, and with no faults in orbit they show little.
        self.flies = self.faults.orbit or rng.random() < 0.06
        if not self.flies and theme != "mixed":
            self.twin.faults.on_window = lambda window: Skipped()

    def play(self):
        rng, judge = self.rng, self.judge
        if rng.random() < 0.3:
            begin = self.twin.now + rng.uniform(20, 26) * HOUR
            self.world.reserve("FM1", begin, begin + rng.uniform(0, 6) * HOUR)
        if self.theme == "standing":
            self.draw_top_up()
        elif self.theme == "places":
            self.draw_places()
        elif self.theme == "watching":
            self.begin_watching(self.satellites)
            self.draw_apply()
        else:
            self.draw_deploy()
        tasks = rng.choices(*zip(*THEMES[self.theme].items(), strict=True), k=rng.randint(1, 3))
        if self.theme in ("inputs", "releases"):
            tasks = ["input_from" if self.theme == "inputs" else "new_release", *tasks]
        if self.theme == "releases":
            tasks.append("rollback")
        if self.theme == "places":
            tasks = ["places", "resized_replace", *tasks]
        for task in tasks:
            self.draw_pause()
            if rng.random() < (0.05 if self.theme in ("inputs", "releases", "places") else 0.2):
                self.change_machine()
            getattr(self, f"draw_{task}")()
        if self.world.ahead(None):
            self.audit()
        if self.flies:
            self.calm_down()
        self.twin.faults.on_window = lambda window: Skipped()
        self.twin.advance_until_idle()
        judge.one_window_each()
        judge.cancellations.none_ran_unwarned()
        judge.executed_files()
        judge.uploads()
        judge.token()

    def draw_pause(self):
        seconds = self.rng.choices([0, 60, 5 * HOUR, 30 * HOUR, None], [4, 2, 4, 1, 1])[0]
        if seconds is None:
            # Until just before a window, when a cancellation may be too late to reach the satellite.
            starts = [window.start - HOUR / 3 - self.twin.now for window in self.world.ahead(None)]
            seconds = max(0, min(starts, default=0))
        self.pause(seconds)

    def some_satellites(self):
        return sorted(self.rng.sample(self.satellites, self.rng.randint(1, len(self.satellites))))

    def some_window(self):
        ahead = self.world.ahead(None)
        return self.rng.choice(ahead) if ahead else None

    def draw_deploy(self):
        rng = self.rng
        # The same job with other options is where "already booked" can be false.
        if self.story and rng.random() < (0.3 if self.theme == "pointing" else 0.5):
            self.edit()
        if not self.story or rng.random() < 0.75:
            over = rng.random() < {"pointing": 1, "mixed": 0.1, "releases": 0.3, "inputs": 0}[self.theme]
            self._options = self.pass_options() if over else self.slot_options()
            if rng.random() < 0.15:
                self._options["parameters"] = {"gain": "2"}
            if rng.random() < 0.2:
                self._options["again"] = True
        self.deploy(self.some_satellites(), **self._options)

    def slot_options(self):
        rng, options = self.rng, {}
        if rng.random() < 0.3:
            options["start"] = rng.choice([f"+{rng.randint(27, 40)}h", int(self.twin.now) + 33 * HOUR])
        if rng.random() < (0.6 if "every" in self._options else 0.25):
            options |= {"every": rng.choice(["6h", "20h"]), "count": rng.randint(2, 3)}
        return options

    def pass_options(self):
        rng = self.rng
        options = {"over": rng.choices(PLACES, [6, 1])[0]}
        if rng.random() < 0.5:
            options["aperture"] = rng.choice(["IPI", "SBAND_SDR"])
        if rng.random() < 0.4:
            options["daylight"] = True
        if rng.random() < 0.3:
            options["min_elevation"] = 50
        if rng.random() < 0.25:
            options |= {"every": rng.choice(["1d", "1d", "2d"]), "count": rng.randint(2, 3)}
        return options

    def draw_top_up(self):
        rng = self.rng
        if self.story and rng.random() < 0.6:
            self.edit()
        orders = [{"every": "12h"}, {"over": PLACES[0], "daylight": True}, {"over": PLACES[0], "every": "1d"}]
        self._options = self._options or rng.choice(orders)
        self.standing_order(**self._options, until="+60h", replace=rng.random() < 0.4)

    def some_places(self):
        return self.rng.sample([*PLACES, NEIGHBOUR], self.rng.randint(1, 3))

    def draw_places(self):
        """Each command has its own parameters, and perhaps its own length, for later ones to keep."""
        options = {"parameters": {"gain": str(self.number())}}
        options |= self.rng.choice([{}, {}, {"duration": 200}, {"aperture": "IPI"}])
        self.deploy_places(self.some_places(), **options)

    def naming_options(self):
        options = {"over": self.some_places()[:1]} if self.rng.random() < 0.3 else {}
        return options | ({"parameters": {"gain": "99"}} if self.rng.random() < 0.3 else {})

    def draw_resized_replace(self):
        self.edit(lengths=self.rng.choice([None, (40, 60), (120, 60), (60, 100), (90, 40)]))
        self.replace(**self.naming_options())

    def draw_rollback_in_place(self):
        self.rollback_in_place(**self.naming_options())

    def draw_order_for_places(self):
        self.standing_order(over=self.some_places(), until="+50h", replace=self.rng.random() < 0.7)

    def draw_apply(self):
        self.apply()

    def draw_edit_and_apply(self):
        for _ in range(self.rng.randint(1, 2)):
            self.edit_campaign()
        self.apply()

    def draw_other_deploy(self):
        self.deploy_places([PLACES[0]])
        self.draw_edit_and_apply()

    def draw_campaign_rollback(self):
        self.edit()
        self.apply()
        self.roll_campaign_back()
        self.apply()

    def draw_new_release(self):
        self.edit()
        self.deploy(self.satellites, **{k: v for k, v in self._options.items() if k in ("over", "aperture")})

    def draw_input_from(self):
        # Any capture that was ever booked, so that some are cancelled, and some come after the new run.
        if captures := [window for window in self.twin.history.windows if window.type != GPU]:
            source = self.rng.choice(captures)
            start = self.rng.choice([{}, {"start": max(source.start, int(self.twin.now) + DAY) + 9 * HOUR}])
            self.deploy([source.satellite_id], input_from=run_id_of(source), **start)

    def draw_replace(self):
        self.edit()
        self.replace(self.some_satellites())

    def draw_rollback(self):
        self.rollback(self.rng.choice(self.satellites))

    def draw_move(self):
        if window := self.some_window():
            # A start that the user chooses cannot be expected to be on a pass.
            free = not any(wish.over for wish in self.wishes.of_run[run_id_of(window)])
            self.move(window, self.rng.choice([None, "+45h"]) if free else None)

    def draw_cancel(self):
        if window := self.some_window():
            self.cancel(window)

    def draw_wait(self):
        if windows := [window for window in self.twin.history.windows if window.type == GPU]:
            self.wait(self.rng.choice(windows), self.rng.choice(["10h", "2d"]))

    def draw_look(self):
        self.look()

    def calm_down(self):
        world, judge, satellite = self.world, self.judge, self.rng.choice(self.satellites)
        self.twin.advance_until_idle()
        self.faults.orbit = 0
        if not world.passes or world.release in self.tried_to_roll_back:
            world.edit()
        runs = self.audit()
        while not any(
            run.verdict == "pass" and (run.satellite_id, run.release) == (satellite, world.release)
            for run in runs.values()
        ):
            judge.require("never stuck", self.deploys_to_a_pass < DEPLOYS_TO_A_PASS, "no deploy passes")
            self.deploys_to_a_pass += 1
            self.wishes.expect = lambda window: [Wish(world.release)]
            typed = self.once(False, deploy, satellite, world.job)
            judge.require("never stuck", typed.succeeded, typed.error)
            # Long enough for `status` to call a silent run overdue.
            self.pause(5 * DAY)
            runs = self.audit()


def _team_homes(rng, faults):
    fresh, numbers, last = rng.choice([0, 0.4, 1]), itertools.count(), ["first"]

    def choose():
        if rng.random() < fresh:
            faults.struck["a fresh home"] += 1
            return f"fresh-{next(numbers)}"
        # A rival on the same machine would wait for its lock, and so not be simultaneous.
        others = [name for name in ("first", "teammate") if not (faults.in_rival and name == last[0])]
        name = rng.choice(others)
        last[0] = last[0] if faults.in_rival else name
        return name

    return choose


def play(seed, cache, python36=None, network=None, plain=False, store=False):
    """Returns the schedule, with its counts. An error carries the story so far as a note.

    `network` is a rate of faults in requests, in place of those that the seed would draw. `plain` leaves out
    the service's quirks, which shows whether a failure needs them. With `store`, a team shares one: it has
    two homes, or a fresh one for every command, or both.
    """
    rng = random.Random(f"world {seed}")
    theme = rng.choices(list(THEMES), [11, 4, 2, 1.5, 1.5, 0, 0])[0]
    # It is drawn apart, so that the seeds of the regression tests keep their stories.
    theme = "places" if random.Random(f"places {seed}").random() < 0.2 else theme
    satellites = ["FM1", "FM2", "FM3"][: rng.choices([1, 2, 3], [17, 2, 1])[0] if theme == "mixed" else 1]
    capture = theme == "inputs" or rng.random() < 0.15
    # Threads make a replay inexact, so only half of the fleets have them.
    threads = rng.choice([1, 8])
    if (own := random.Random(f"apply {seed}")).random() < 0.25:
        theme, satellites, capture = "watching", ["FM1", "FM2"][: own.randint(1, 2)], own.random() < 0.5
        # A fleet's threads cannot stand still for a rival's command in this process.
        threads = 1 if store else threads
    quirks = None if plain else draw_service(rng)
    with new_world(
        cache, python36, seed=seed, satellites=satellites, capture=capture, quirks=quirks, store=store
    ) as world:
        world.use(threads=threads)
        schedule = Schedule(world, seed, satellites, theme)
        world.faults.through_requests = rng.random() < 0.1
        if store:
            schedule.rivals = rng.choice([0, 0.5, 1])
            world.choose_home = _team_homes(random.Random(f"homes {seed}"), world.faults)
        if network:
            schedule.network, schedule.kills, world.faults.orbit = network, 0, 0
        service = described(world.twin.quirks)
        world.faults.struck.update(["fleet"] * (len(satellites) > 1) + ["capture job"] * capture)
        world.faults.struck.update(f"service: {name}" for name in service)
        try:
            schedule.play()
        except Exception as error:
            setting = f"Seed {seed}: {theme}{', a capture job' * capture}, service {service}"
            error.add_note("\n".join([setting, *schedule.story]))
            raise
        return schedule
