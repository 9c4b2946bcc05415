"""Decides which runs to book, keep, replace and cancel."""

from collections.abc import Iterable, Mapping, Sequence

from upmass.campaigns.assessment import assess
from upmass.campaigns.decisions import Action, Decision, Solution
from upmass.campaigns.facts import CampaignSite, KnownRun, Passes, Rules, SatelliteTime
from upmass.campaigns.limits import PART_SIZES, PartSizes


def choose(
    sites: Sequence[CampaignSite],
    rules: Rules,
    passes: Passes,
    fleet: Mapping[str, SatelliteTime],
    known_runs: Iterable[KnownRun],
    now: float,
    sizes: PartSizes = PART_SIZES,
) -> Solution:
    """Serve as many places as can be, by priority; then with more visits; then at higher elevations.

    A booked run that meets the file is kept, unless a place of higher priority would otherwise go unserved.
    `fleet` has the campaign's satellites by id. `known_runs` has its runs on any satellite, booked or past,
    but not those that were cancelled. A new run may need the time of one that is cancelled or replaced.
    """
    # These are imported late because they load numpy, which most commands do not need.
    from upmass.campaigns.options import Options
    from upmass.campaigns.reasons import Reasons
    from upmass.campaigns.solver import OptionSolver

    by_key = {site.key: site for site in sites}
    passes = {key: passes.get(key, {}) for key in by_key}
    in_order = sorted(known_runs, key=lambda run: (run.start, run.satellite_id, run.run_id))
    assessed = [assess(run, rules, passes, fleet, now) for run in in_order]
    options = Options(sites, rules, passes, fleet, assessed, now)
    chosen, gap = OptionSolver(options, sizes).choose()
    reasons = Reasons(options, chosen, passes, fleet)

    decisions, left = [], dict(enumerate(assessed))
    for option in chosen:
        old = left.pop(int(options.known_run[option]), None)
        action: Action = "book" if not old else "replace" if old.fault else "keep"
        decisions.append(
            Decision(
                action,
                sites[options.site[option]],
                options.satellite_ids[options.satellite[option]],
                options.passes[options.found[option]],
                options.windows(option),
                old.run if old else None,
                old.fault if old else "",
            )
        )
    for number, old in left.items():
        run = old.run
        if run.windows[-1].end > now:
            action = "keep" if old.state == "fixed" else "cancel"
            why = reasons.dropped(number) if old.state in ("valid", "outdated") else ""
            reason = f"{old.fault} {why}".strip()
            site = by_key.get(run.site)
            decisions.append(Decision(action, site, run.satellite_id, old.found, run.windows, run, reason))
    decisions.sort(key=lambda each: (each.start, each.satellite_id))
    return Solution(decisions, reasons.unserved(), gap)
