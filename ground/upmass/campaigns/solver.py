"""Chooses among a campaign's possible runs with integer programs.

A campaign of ordinary size is one program, so its solution is optimal. A larger one is solved in parts.
Either way the solution is stable: once it is booked, solving again changes nothing.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from upmass.campaigns.limits import PartSizes
from upmass.campaigns.options import Array, Claims, Options
from upmass.campaigns.program import IntegerProgram


class OptionSolver:
    def __init__(self, options: Options, sizes: PartSizes) -> None:
        self._options, self._sizes = options, sizes
        self._booked = options.known_run >= 0
        self._chosen = np.zeros(len(options), bool)
        self._proven = True
        """Whether every integer program so far was solved to its optimum."""

    def choose(self) -> tuple[Array, float]:
        """Return the indices of the chosen runs, and the optimality gap that `_gap` describes."""
        options, everything = self._options, np.arange(len(self._options))
        # If the limits were tightened, the booked runs may not all fit together any more.
        self._fill(everything[self._booked])
        self._top_up(everything[self._booked])
        kept = self._chosen.copy()
        for level in np.unique(options.priorities)[::-1]:
            if (options.priority[kept] < level).any() and len(self._outranked(level, kept)):
                pool = everything[
                    (options.priority >= level)
                    & ~options.served(kept & (options.priority >= level))[options.site]
                ]
                for part in self._by_place(pool, self._sizes.first_runs):
                    self._make_room(part, level)
                kept &= self._chosen
        self._fill(everything[~kept])
        self._improve_until_stable(everything)
        return everything[self._chosen], self._gap(everything[kept & self._chosen])

    def _gap(self, kept: Array) -> float:
        """The share by which the number of new runs may be below the best. `kept` are the kept runs."""
        options = self._options
        pool = options.fitting(np.arange(len(options)), kept)
        if len(pool) <= self._sizes.whole and self._proven:
            return 0
        most = options.most_runs(pool, kept)
        return float(1 - (self._chosen.sum() - len(kept)) / most) if most else 0

    def _fill(self, pool: Array) -> None:
        """Choose among these possible runs: first one for each place, then further ones."""
        options = self._options
        outside = self._chosen.copy()
        outside[pool] = False
        pool = options.fitting(pool, np.flatnonzero(outside))
        parts = [pool] if len(pool) else []
        if len(pool) > self._sizes.whole:
            for part in self._by_place(
                pool[~options.served(outside)[options.site[pool]]], self._sizes.first_runs
            ):
                with self._program(part, once=True) as (program, _):
                    program.serve()
                    program.prefer_longest_unserved()
            # Split it both ways. A split by time settles which place gets a contested pass, and a split by
            # place spreads each place's visits over the days.
            by_time = pool[np.argsort(options.start[pool], kind="stable")]
            parts = np.array_split(by_time, len(pool) // self._sizes.further_runs) + self._by_place(
                pool, self._sizes.further_runs
            )
        for part in parts:
            with self._program(part) as (program, free):
                program.serve()
                program.keep(self._booked[free])
                program.prefer_longest_unserved()
                program.visit(options.elevation[free])

    def _make_room(self, part: Array, level: float, to_optimum: bool = False) -> None:
        """Give a run to each place in `part`, dropping as few runs of priority below `level` as possible."""
        options = self._options
        lower = np.flatnonzero(self._chosen & (options.priority < level))
        if not options.rules.daily_budget:
            lower = lower[Claims(options.claims[part]).overlap(options.claims[lower]).any(axis=1)]
        with self._program(np.union1d(part, lower), options.priority >= level, to_optimum) as (program, free):
            program.serve(lowest=level)
            program.keep((self._booked & self._chosen)[free] & (options.priority[free] < level))
            program.serve(below=level)
            program.keep(options.priority[free] < level)

    def _improve_until_stable(self, everything: Array) -> None:
        options = self._options
        while True:
            self._top_up(everything)
            before = self._chosen.copy()
            for level in np.unique(options.priorities)[::-1]:
                for part in self._by_place(self._outranked(level, self._chosen), 1):
                    self._make_room(part, level, to_optimum=True)
            if (before == self._chosen).all():
                return

    def _top_up(self, pool: Array) -> None:
        """Add runs until none fits."""
        options = self._options
        for part in self._by_place(options.fitting(pool, np.flatnonzero(self._chosen)), 1):
            with self._program(part, to_optimum=True) as (program, free):
                program.visit(options.elevation[free])

    def _outranked(self, level: float, runs: Array) -> Array:
        """The options of this priority's unserved places that are blocked only by runs of lower priority."""
        options = self._options
        taken = np.flatnonzero(runs & (options.priority >= level))
        unserved = np.flatnonzero((options.priority == level) & ~options.served(taken)[options.site])
        return options.fitting(unserved, taken)

    @contextmanager
    def _program(
        self, part: Array, once: Array | bool = False, to_optimum: bool = False
    ) -> Iterator[tuple[IntegerProgram, Array]]:
        """Yield an integer program over `part`, with all other runs fixed. Its solution is then adopted."""
        others = self._chosen.copy()
        others[part] = False
        rest = np.flatnonzero(others)
        free = self._options.fitting(part, rest)
        program = IntegerProgram(
            self._options,
            free,
            self._chosen[free],
            rest,
            np.broadcast_to(once, len(others))[free],
            to_optimum,
        )
        yield program, free
        self._chosen[free] = program.best
        self._proven &= program.proven

    def _by_place(self, pool: Array, size: int) -> list[Array]:
        """Split possible runs into parts of about `size`, keeping each place's runs together.

        Places of the highest priority come first, and among those the ones with the fewest possible runs.
        """
        sites = self._options.site[pool]
        order = np.lexsort((sites, np.bincount(sites)[sites], -self._options.priority[pool]))
        firsts = np.flatnonzero(np.diff(sites[order], prepend=-1))
        return np.split(pool[order], firsts[np.unique(firsts // size, return_index=True)[1]])[1:]
