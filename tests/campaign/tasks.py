"""All of a user's tasks: this adds cancelling and following runs. A schedule gives the arguments."""

from campaign.rebooking import Rebooking
from campaign.world import run_id_of
from upmass.core.errors import InputError, NoResultError, ServiceError
from upmass.core.times import HOUR

# A user's `wait` would poll hundreds of times in a day. Here each of its pauses lasts this long at least.
NAP = 9 * HOUR


class Tasks(Rebooking):
    def cancel(self, window):
        self.wishes.expect = None
        self.releases.unclear(window.satellite_id)
        typed = self.insist(
            self.calls.cancel,
            run_id_of(window),
            check=lambda typed: typed.value and self.cancellations.pending(run_id_of(window)),
        )
        if typed and typed.succeeded:
            self.cancellations.gone(run_id_of(window))

    def wait(self, window, timeout="3d"):
        run_id, judge = run_id_of(window), self.judge
        self.faults.struck["command: wait"] += 1
        self.world.begin_task()
        stormy = self.network or self.s3
        self.faults.least_sleep = NAP
        typed = self.once(True, self.calls.wait, run_id, timeout)
        self.faults.least_sleep = 0
        if typed.value:
            judge.require("wait gives a result that is down", run_id in judge.results_down(), run_id)
            judge.verdict(window.satellite_id, run_id, typed.value.verdict)
        elif typed.error and not judge.is_denied(run_id):
            unknown = isinstance(typed.error, InputError) and judge.excuses.is_foreign(window)
            patient = unknown or isinstance(typed.error, NoResultError)
            judge.require("wait outlasts an outage", patient, typed.error)
            missed = run_id in judge.results_down() and not stormy
            judge.require("wait gives a result that is down", not missed, typed.error)

    def look(self):
        self.once(True, self.calls.status)
        self.audit()
        if flown := [window for window in self.world.standing() if window.outcome == "ran"]:
            window = self.rng.choice(flown)
            run_id = run_id_of(window)
            typed = self.once(True, self.calls.review, run_id)
            unread = isinstance(typed.error, ServiceError) and (self.s3 or self.judge.is_denied(run_id))
            fair = not typed.error or unread or isinstance(typed.error, NoResultError)
            self.judge.require("review works", fair, typed.error)
            self.judge.verdict(window.satellite_id, run_id, typed.value and typed.value.verdict)
