"""The integer program for some of a campaign's possible runs (its options), with all others fixed.

HiGHS solves it, one goal at a time. Each goal's result becomes a constraint on the later ones.
"""

from typing import Any

import numpy as np

from upmass.campaigns.options import Array, Options

# A program with up to _SMALL options may use _SMALL_NODES nodes of branch and bound, which is usually enough
# to reach its optimum. A larger one gets _NODES. The limits count nodes rather than seconds, so that every
# machine makes the same plan.
_SMALL = 500
_NODES = 1
_SMALL_NODES = 2_000
_ELEVATION_GAP = 1e-2
# The largest weight of one place in the objective. Much larger ones would be lost in the solver's tolerances.
_MOST_WEIGHT = 2**14


class IntegerProgram:
    """An integer program with a variable for each free option, and one for each of their unserved places.

    `best` starts as the present choice, and is always a feasible solution. Each method optimises one goal,
    and goals that are set earlier take precedence.
    """

    def __init__(
        self, options: Options, free: Array, chosen: Array, rest: Array, once: Array, to_optimum: bool = False
    ) -> None:
        """`free` has the options to decide, and `rest` the chosen ones that are fixed.

        `chosen` marks the free options that are chosen now, and `once` those whose place may have only one
        run.
        """
        from scipy import sparse

        self._size, sites = len(free), options.site[free]
        self._nodes = None if to_optimum else _SMALL_NODES if self._size <= _SMALL else _NODES
        self._unserved = np.unique(sites[~options.served(rest)[sites]])
        self._priority, self._last_day = options.priorities[self._unserved], options.last_days[self._unserved]
        at = np.flatnonzero(np.isin(sites, self._unserved))
        self._visits = _matrix(
            np.searchsorted(self._unserved, sites[at]), at, (len(self._unserved), self._size)
        )
        claims = options.claims[free]
        claims[once, 0] = options.whole_lane(sites[once])
        limits = [_overlaps(claims)]
        self._upper_bounds = [np.ones(limits[0].shape[0])]
        if options.rules.daily_budget:
            room, (first, last) = options.room(rest), options.days[free].T
            limits.append(_ranges(first, last + 1, np.arange(self._size), (len(room), self._size)))
            self._upper_bounds.append(room)
        self._rows = [
            sparse.bmat(
                [*([rows, None] for rows in limits), [-self._visits, sparse.eye(len(self._unserved))]]
            )
        ]
        self._upper_bounds.append(np.zeros(len(self._unserved)))
        self._values = self._with_places(chosen)
        self._lower_bounds = np.zeros(len(self._values))
        self.proven = True
        """Whether every goal so far was solved to its optimum, and not stopped at the limit of nodes."""

    @property
    def best(self) -> Array:
        return self._values[: self._size] > 0

    def serve(self, lowest: float = -np.inf, below: float = np.inf) -> None:
        """Serve the most places of each priority in this range, the highest first."""
        levels, counts = np.unique(
            self._priority[(lowest <= self._priority) & (self._priority < below)], return_counts=True
        )
        while len(levels):
            if _fitting_levels(counts) < len(levels):
                # There are too many priorities to weight exactly. A rough weighting usually serves every
                # place of the highest ones, and those then need no solve of their own.
                self._maximise_places(levels, np.arange(1, len(levels) + 1))
                served = self._served(self._values, levels)
                if not served.any():
                    return
                if whole := np.argmin(np.append((served == counts)[::-1], False)):
                    self._constrain_places(levels[-whole:])
                    levels, counts = levels[:-whole], counts[:-whole]
            top = _fitting_levels(counts)
            self._maximise_places(levels[-top:], np.cumprod(np.append(1, counts[-top:] + 1))[:-1])
            self._constrain_places(levels[-top:])
            levels, counts = levels[:-top], counts[:-top]

    def keep(self, wanted: Array) -> None:
        """Choose as many as possible of the options that `wanted` marks."""
        weights = np.append(wanted, np.zeros(len(self._unserved)))
        if (wanted & ~self.best).any():
            self._maximise(weights)
        if wanted.any():
            self._constrain(weights)

    def prefer_longest_unserved(self) -> None:
        """Where not all places can be served, prefer those whose last run is longest ago."""
        days, order = np.unique(-self._last_day, return_inverse=True)
        if len(days) > 1 and not self._values[self._size :].all():
            weights = np.append(np.zeros(self._size), order)
            self._maximise(weights)
            self._constrain(weights)

    def visit(self, elevations: Array) -> None:
        """Choose as many runs as possible, then the highest passes. This is the last goal."""
        run_weight = 90 * (self._size + 1)
        if not self.best.all():
            gap = 0 if self._size <= _SMALL else _ELEVATION_GAP * 90 / run_weight
            self._maximise(np.append(run_weight + elevations, np.zeros(len(self._unserved))), gap)

    def _served(self, values: Array, levels: Array) -> Array:
        """For each priority in `levels`, how many of its places this solution serves."""
        served = self._priority[(values[self._size :] > 0) & np.isin(self._priority, levels)]
        return np.bincount(np.searchsorted(levels, served), minlength=len(levels))

    def _maximise_places(self, levels: Array, weights: Array) -> None:
        counted = np.isin(self._priority, levels)
        if self._values[self._size :][counted].all():
            return
        by_variable = np.zeros(len(self._values))
        by_variable[self._size :][counted] = weights[np.searchsorted(levels, self._priority[counted])]
        trial = self._solve(by_variable, 0)
        if list(self._served(trial, levels))[::-1] > list(self._served(self._values, levels))[::-1]:
            self._values = trial

    def _constrain_places(self, levels: Array) -> None:
        for level in levels:
            own = np.append(np.zeros(self._size, bool), self._priority == level)
            if self._values[own].all():
                self._lower_bounds[own] = 1
            elif self._values[own].any():
                self._constrain(own.astype(float))

    def _maximise(self, weights: Array, gap: float = 0) -> None:
        trial = self._solve(weights, gap)
        if (weights * (trial - self._values)).sum() > 1e-6:
            self._values = trial

    def _constrain(self, weights: Array) -> None:
        """Add a constraint that keeps this weighted sum at least at its present value."""
        from scipy import sparse

        self._rows.append(sparse.csr_matrix(-weights))
        self._upper_bounds.append(np.array([-(weights * self._values).sum()]))

    def _with_places(self, chosen: Array) -> Array:
        return np.append(chosen, self._visits @ chosen.astype(float) > 0).astype(float)

    def _solve(self, weights: Array, gap: float) -> Array:
        """The solver's values, or the present ones if it stopped without any."""
        from scipy import optimize, sparse

        result = optimize.milp(
            -weights,
            integrality=1,
            bounds=optimize.Bounds(self._lower_bounds, 1),
            constraints=optimize.LinearConstraint(
                sparse.vstack(self._rows), ub=np.concatenate(self._upper_bounds)
            ),
            options={"mip_rel_gap": gap, "node_limit": self._nodes},
        )
        self.proven &= result.success
        return self._values if result.x is None else self._with_places(result.x[: self._size] > 0.5)


def _fitting_levels(counts: Array) -> int:
    """How many of the highest priorities fit in one objective, given the number of places of each.

    One place must outweigh all the places of lower priority, and no weight may exceed `_MOST_WEIGHT`.
    """
    return int(np.searchsorted(np.cumsum(np.log2(counts[::-1] + 1)), np.log2(_MOST_WEIGHT))) + 1


def _overlaps(claims: Array) -> Any:
    """A constraint's row for each maximal set of options that overlap in time. At most one may be chosen."""
    begins, ends = claims.reshape(-1, 2).T
    moments = np.unique(begins)
    # A set of overlapping intervals is maximal only at the last start before some interval ends.
    moments = moments[np.unique(np.searchsorted(moments, ends) - 1)]
    owners = np.repeat(np.arange(len(claims)), claims.shape[1])
    rows = _ranges(
        np.searchsorted(moments, begins), np.searchsorted(moments, ends), owners, (len(moments), len(claims))
    )
    return rows[np.diff(rows.indptr) > 1]


def _ranges(first: Array, stop: Array, columns: Array, shape: tuple[int, int]) -> Any:
    """A matrix in which each of the columns has ones from the row `first` to just before `stop`."""
    counts = stop - first
    rows = np.arange(counts.sum()) + np.repeat(stop - np.cumsum(counts), counts)
    return _matrix(rows, np.repeat(columns, counts), shape)


def _matrix(rows: Array, columns: Array, shape: tuple[int, int]) -> Any:
    from scipy import sparse

    return sparse.csr_matrix((np.ones(len(rows)), (rows, columns)), shape)
