"""Says why a place has no run and what would serve it, and why a booked run has to go."""

import math
from collections.abc import Mapping

import numpy as np

from upmass.campaigns.decisions import Cause, Unserved
from upmass.campaigns.facts import CampaignSite, Passes, SatelliteTime
from upmass.campaigns.options import Array, Claims, Options
from upmass.core.times import span, utc

_MORE_PASSES = "Lengthen `ahead`, or add a satellite."
_Why = tuple[Cause, str, str]


class Reasons:
    def __init__(
        self, options: Options, chosen: Array, passes: Passes, fleet: Mapping[str, SatelliteTime]
    ) -> None:
        self._options, self._chosen, self._passes, self._fleet = options, chosen, passes, fleet
        self._rules = options.rules
        self._fixed = Claims(options.fixed_claims).overlap(options.claims)
        """By option and lane, whether a run that cannot be changed is in the way."""
        self._taken = Claims(options.claims[chosen]).overlap(options.claims) | self._fixed
        self._seconds = options.fixed_seconds + options.runs_by_day(chosen) * self._rules.run_seconds

    def unserved(self) -> list[Unserved]:
        """Explain each place that gets no run, the highest priority first."""
        options, unserved = self._options, []
        for number in np.flatnonzero(~options.served(self._chosen)).tolist():
            site, own = options.sites[number], np.flatnonzero(options.site == number)
            unserved.append(Unserved(site, *(self._crowded_out(own) if len(own) else self._no_option(site))))
        return sorted(unserved, key=lambda each: -each.site.priority)

    def dropped(self, known_run: int) -> str:
        own = np.flatnonzero(self._options.known_run == known_run)
        if not len(own):
            return "Its pass has no room for the new windows."
        if self._taken[own, 0].all():
            return "It is nearer than `revisit` to another run over its place."
        if self._taken[own].any(axis=1).all():
            return f"Its time is needed for {self._competing_places(own)}."
        return "`daily_budget` has no room left for it on that day."

    def _no_option(self, site: CampaignSite) -> _Why:
        rules = self._rules
        over = [
            (each, time)
            for name, time in self._fleet.items()
            for each in self._passes[site.key].get(name, ())
        ]
        if not over:
            return "orbit", "No satellite comes over its horizon.", "Add a satellite whose orbit reaches it."
        coming = [each for each, time in over if each.window_start(rules.shapes[0].duration) >= time.earliest]
        if any(map(rules.allow, coming)):
            return (
                "free_time",
                "The satellites have no free time for a run on any of its passes.",
                _MORE_PASSES,
            )
        if soon := [each.peak for each, _ in over if rules.allow(each)]:
            reason = f"Its last pass, at {utc(max(soon))}, is too soon for booking and the upload."
            return "upload", reason, _MORE_PASSES
        lit = [each.elevation for each in coming if each.daylight or not rules.daylight]
        lower = f"Lower `min_elevation` to {math.floor(max(lit, default=0))}"
        if any(each.elevation >= rules.min_elevation for each in coming):
            reason = f"All its passes above {rules.min_elevation:g} degrees are at night."
            return "daylight", reason, f"{lower}, or drop `daylight`." if lit else "Drop `daylight`."
        if lit:
            reason = f"Its highest pass{' in daylight' * rules.daylight} reaches {max(lit):.1f} degrees."
            return "elevation", reason, f"{lower}."
        if coming:
            highest = math.floor(max(each.elevation for each in coming))
            remedy = f"Drop `daylight`, and lower `min_elevation` to {highest}."
            return "daylight", "All its passes are at night, and too low.", remedy
        return "upload", "All its passes are too soon for booking and the upload.", _MORE_PASSES

    def _crowded_out(self, own: Array) -> _Why:
        rules = self._rules
        due = own[~self._fixed[own, 0]]
        if not len(due):
            reason = f"All its passes are within {span(rules.revisit)} of its last run."
            return "revisit", reason, "Shorten `revisit`, or lengthen `ahead`."
        if len(clear := due[~self._taken[due].any(axis=1)]):
            spent = self._seconds[self._options.days[clear]].max(axis=1).min()
            minutes = math.ceil((spent + rules.run_seconds) / 60)
            remedy = f'daily_budget = "{minutes}m" has room for one more run. Or raise its priority.'
            return "budget", "`daily_budget` is spent on each day that has a free pass over it.", remedy
        reason = f"Its passes are needed for {self._competing_places(due)}."
        return "taken", reason, "Raise its priority, lengthen `ahead`, or add a satellite."

    def _competing_places(self, own: Array) -> str:
        """The places whose runs hold the satellites at the time of these options."""
        options, chosen = self._options, self._chosen
        in_the_way = Claims(options.claims[own, 1:]).overlap(options.claims[chosen, 1:]).any(axis=1)
        names = [options.sites[number].name for number in np.unique(options.site[chosen[in_the_way]])]
        more = f" and {len(names) - 3} more" if names[3:] else ""
        return ", ".join(names[:3]) + more or "runs that can no longer be changed"
