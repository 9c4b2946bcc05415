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
        """No program has stopped short of its optimum."""

    def choose(self) -> tuple[Array, float]:
        """Return the chosen options, and the gap."""
        options, everything = self._options, np.arange(len(self._options))
        # If the limits were tightened, the booked runs may not all fit together any more.
        self._fill(everything[self._booked])
        self._top_up(everything[self._booked])
        held = self._chosen.copy()
        for level in np.unique(options.priorities)[::-1]:
            if (options.priority[held] < level).any() and len(self._outranked(level, held)):
                pool = everything[
                    (options.priority >= level)
                    & ~options.served(held & (options.priority >= level))[options.site]
                ]
                for part in self._by_place(pool, self._sizes.first_runs):
                    self._make_room(part, level)
                held &= self._chosen
        self._fill(everything[~held])
        self._improve_until_stable(everything)
        return everything[self._chosen], self._gap(everything[held & self._chosen])

    def _gap(self, held: Array) -> float:
        """By what share the new runs may fall short of the most that fit beside those that are held."""
        options = self._options
        pool = options.fitting(np.arange(len(options)), held)
        if len(pool) <= self._sizes.whole and self._proven:
            return 0
        most = options.most_runs(pool, held)
        return float(1 - (self._chosen.sum() - len(held)) / most) if most else 0

    def _fill(self, pool: Array) -> None:
        """Choose among the pool: first one run for each place, then more."""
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
            # Parts by time share out crowded passes best, and parts by place space each place's visits best.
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

    def _make_room(self, part: Array, level: float, to_the_end: bool = False) -> None:
        """Serve the places of the part, giving up as few runs below this priority as that takes."""
        options = self._options
        lower = np.flatnonzero(self._chosen & (options.priority < level))
        if not options.rules.daily_budget:
            lower = lower[Claims(options.claims[part]).overlap(options.claims[lower]).any(axis=1)]
        with self._program(np.union1d(part, lower), options.priority >= level, to_the_end) as (program, free):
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
                    self._make_room(part, level, to_the_end=True)
            if (before == self._chosen).all():
                return

    def _top_up(self, pool: Array) -> None:
        """Add runs until none fits."""
        options = self._options
        for part in self._by_place(options.fitting(pool, np.flatnonzero(self._chosen)), 1):
            with self._program(part, to_the_end=True) as (program, free):
                program.visit(options.elevation[free])

    def _outranked(self, level: float, runs: Array) -> Array:
        """The options of this priority's unserved places that are blocked only by runs of lower priority."""
        options = self._options
        taken = np.flatnonzero(runs & (options.priority >= level))
        unserved = np.flatnonzero((options.priority == level) & ~options.served(taken)[options.site])
        return options.fitting(unserved, taken)

    @contextmanager
    def _program(
        self, part: Array, once: Array | bool = False, to_the_end: bool = False
    ) -> Iterator[tuple[IntegerProgram, Array]]:
        """Yield the program for those of the part that fit beside the other runs, then take its answer."""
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
            to_the_end,
        )
        yield program, free
        self._chosen[free] = program.best
        self._proven &= program.proven

    def _by_place(self, pool: Array, size: int) -> list[Array]:
        """Parts of whole places. The highest priority comes first, then the fewest options."""
        sites = self._options.site[pool]
        order = np.lexsort((sites, np.bincount(sites)[sites], -self._options.priority[pool]))
        firsts = np.flatnonzero(np.diff(sites[order], prepend=-1))
        return np.split(pool[order], firsts[np.unique(firsts // size, return_index=True)[1]])[1:]
