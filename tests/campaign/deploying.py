"""The tasks that book new runs, each with what the judge then demands."""

import itertools
from dataclasses import replace

from campaign.releases import Releases
from campaign.user import User
from campaign.wishes import Wish
from campaign.world import place_of, release_of, run_id_of, words_of
from upmass.core.times import HOUR


def places_in(options):
    over = options.get("over")
    return over if isinstance(over, list) else [over]


def replaces_a_run(window):
    """A capture window does not say, so it is judged with the GPU window that follows."""
    return any(word.startswith("was:") for word in words_of(window))


class Deploying(User):
    def __init__(self, world, seed=0):
        super().__init__(world, seed)
        self.wishes, self.cancellations = self.judge.wishes, self.judge.cancellations
        self.releases = Releases(world)
        self.rivals = 0
        """The share of deploys that another machine types at the same moment."""
        self._tasks = 0

    def number(self):
        self._tasks += 1
        return self._tasks

    def draw_rival(self, satellites, options, check):
        """Perhaps have another machine type the same deploy, in the midst of the next one."""
        # A fleet's threads cannot stand still for another command in this process.
        if self.rivals and len(satellites) == 1 and self.rng.random() < self.rivals:
            self.expect_rival(check, self.calls.deploy, list(satellites), self.world.job, **options)

    def expect_rival(self, check, *command, **options):
        faults = self.faults

        def rival():
            rates, faults.s3, faults.network = (faults.network, faults.refusal, faults.s3), 0, 0
            check(self.once(False, *command, **options))
            faults.network, faults.refusal, faults.s3 = rates

        faults.rival_at, faults.rival = self.rng.randrange(24), rival

    def standing_order(self, **options):
        """Top up an order on FM1. With --every, the job has no other runs there."""
        world, judge = self.world, self.judge
        self.faults.struck["option: until"] += 1
        # After a rollback the order goes on with another release, and the judge demands that it does.
        releases = list(world.releases) if world.release in self.tried_to_roll_back else [world.release]
        places = places_in(options)
        wishes = [Wish.of(each, options | {"over": place}).alone() for each in releases for place in places]
        apart = Wish.of(world.release, options).every / 2 or HOUR / 2

        def expect(window):
            if not (options.get("replace") and self.wishes.earlier_in_slot(window)):
                return wishes
            # A booked run keeps its own options. A cancelled one's slot is filled like any other.
            own = [wish for wish in self.wishes.of_slot(window) if wish.over in places]
            return [replace(wish, release=each) for wish in own for each in releases] + wishes * (
                not replaces_a_run(window)
            )

        def check(typed):
            # Another machine's window that a list hides or cuts off is excused, as for any deploy.
            known = [w for w in judge.runs_ahead() if not judge.excuses.is_unknowable(w)]
            for place in places:
                there = sorted((w for w in known if place_of(w) == place), key=lambda window: window.start)
                for first, second in itertools.pairwise(there):
                    judge.at_most(1 + (second.start - first.start >= apart), [first, second])

        self.wishes.expect = expect
        self.releases.unclear("FM1")
        self.draw_rival(["FM1"], options, check)
        began = self.twin.now
        typed = self.insist(self.calls.deploy, ["FM1"], world.job, check=check, **options)
        if typed and typed.succeeded and "over" not in options and not world.reserved:
            # From the earliest start to the end, no step is empty. A plan may have been made hours ago.
            starts = [window.start for window in world.ahead()]
            for time in range(int(self.twin.now) + 40 * HOUR, int(began) + 55 * HOUR, HOUR):
                near = any(abs(start - time) <= 2 * apart for start in starts)
                judge.require("a standing order has no gap", near, f"at {time}, among {starts}")
        if typed and typed.succeeded and len(places) > 1:
            self.each_place_is_served(places, began)

    def each_place_is_served(self, places, began):
        served = {place_of(window) for window in self.world.standing() if window.start > began}
        # The last is said of a request with no reply, once its window has passed and cannot be looked for.
        words = ("never booked", "EMPTY", "An earlier try may have booked")
        told = any(each in text for each in words for text in self.world.warnings_of_task)
        self.judge.require("each place is booked", told or served >= set(places), f"only {served}")

    def deploy_places(self, places, **options):
        """One run over each of several places, on FM1."""
        world, judge, task = self.world, self.judge, self.number()
        self.faults.struck["option: several places"] += 1
        wishes = [Wish.of(world.release, options | {"over": place}, task) for place in places]
        before, began = {run_id_of(window) for window in self.twin.history.windows}, self.twin.now

        def check(typed):
            new = [w for w in judge.runs_ahead() if run_id_of(w) not in before]
            for wish in wishes:
                there = [w for w in new if place_of(w) == wish.over and not judge.excuses.may_book_again(w)]
                judge.at_most(max(0, 1 - self.wishes.identical_ahead("FM1", wish)), there)
            if typed.announced:
                self.wishes.already_booked(typed.announced, wishes)

        self.wishes.expect = lambda window: wishes
        self.draw_rival(["FM1"], options | {"over": places}, check)
        typed = self.insist(self.calls.deploy, ["FM1"], world.job, check=check, over=places, **options)
        self.releases.deployed(["FM1"], typed)
        if typed and typed.succeeded:
            self.each_place_is_served(places, began)

    def deploy(self, satellites=("FM1",), **options):
        rng, world, judge = self.rng, self.world, self.judge
        self.faults.struck.update(f"option: {name}" for name in options if name != "count")
        count, task = options.get("count", 1), self.number()
        # Only the machine that has the plan can tell these from a wish for more windows.
        books_more = options.get("again") or isinstance(options.get("start"), str)
        before = {run_id_of(window) for window in self.twin.history.windows}
        heard, refusals = len(world.heard), self.faults.struck["refused slot"]

        def wish():
            return Wish.of(world.release, options, task)

        def new_runs(satellite):
            ahead = [w for w in judge.runs_ahead(satellite) if run_id_of(w) not in before]
            return [w for w in ahead if self.wishes.of_run[run_id_of(w)] == [wish()]]

        def check(typed):
            for satellite in satellites:
                new = new_runs(satellite)
                # Those that one machine could not see may have been booked again by the next.
                machine = world.booked_from[new[-1].id] if new else None
                if machine == world.machine and len(new) > len(judged.get(satellite, ())):
                    known = [window for window in new if not judge.excuses.may_book_again(window)]
                    judge.at_most(count, known)
                    if not (options.get("again") or "start" in options):
                        judge.at_most(max(0, count - self.wishes.identical_ahead(satellite, wish())), known)
                judged[satellite] = new
                self.wishes.inputs(new)
            if typed.announced:
                self.wishes.already_booked(typed.announced, [replace(wish(), start=None)])

        def meanwhile():
            chance = rng.random()
            if chance < 0.08:
                self.edit()
            elif chance < 0.16 and not books_more:
                self.change_machine()
            elif chance < 0.24 and not books_more and not world.store:
                machine, world.machine = world.machine, "colleague"
                self.faults.struck["teammate's machine"] += 1
                check(self.once(False, self.calls.deploy, list(satellites), world.job, **options))
                self.pause(60)
                world.machine = machine
            if chance < 0.24:
                self.releases.unclear(*satellites)

        if not books_more:
            self.draw_rival(satellites, options, check)
        judged, began = {}, self.twin.now
        self.wishes.expect = lambda window: [wish()]
        typed = self.insist(
            self.calls.deploy, list(satellites), world.job, check=check, meanwhile=meanwhile, **options
        )
        self.releases.deployed(satellites, typed)
        # A plan stays open if a kill follows its announcement, and then the user was told before this task.
        resumed = any("unfinished plan" in text for text in world.heard[heard:])
        said = world.heard if resumed else world.heard[heard:]
        if typed and typed.succeeded and not any("never booked" in text for text in said):
            told = len(typed.announced.runs)
            # A run that an earlier try counted on may have flown before the last try.
            flown = [w for w in world.standing() if release_of(w) == world.release and began < w.start]
            spare = sum(window.start <= self.twin.now for window in flown)
            whole = 0 <= count * len(satellites) - told <= spare
            judge.require("all that was asked is booked", whole, typed.announced)
            # A series that is already booked may have met its refusal in an earlier task.
            displaced = any(run.run_id in self.faults.refused for run in typed.announced.runs)
            if self.faults.struck["refused slot"] == refusals and not displaced:
                self.wishes.spacing(typed.announced, wish())
        return typed
