"""Carries out one process's launches: the checked build first, then the PTX that flies."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from itertools import combinations
from math import prod
from typing import Any

from upmass.emulator import limits
from upmass.emulator.device import EmulatedDevice
from upmass.emulator.errors import UnsupportedFeature
from upmass.emulator.estimate import Estimates
from upmass.emulator.findings import Findings
from upmass.emulator.memory import Memory
from upmass.emulator.module import LoadedKernel, LoadedModule
from upmass.emulator.processor import ArrayArgument, LaunchRequest, Processor
from upmass.emulator.translated import TranslatedKernel

# The search for races is several times slower than a plain run. It covers the whole first launch of each
# shape, and later ones until it has visited this many cells of memory for that shape.
CELLS_FOR_EACH_SHAPE = 250_000
# A checked build that is still running after this share of the time limit is probably endless. The PTX that
# flies then gets only the rest of the limit, which is enough to estimate its time on the board.
CHECKED_BUILD_SHARE = 0.9


def _shapes_and_overlaps(arrays: list[ArrayArgument]) -> tuple[object, ...]:
    """Return the arrays' shapes and overlaps, which help to tell one kind of launch from another.

    Overlaps count, because passing the same array twice can make a correct kernel race.
    """
    overlaps = [
        (one.argument, other.argument, one.address == other.address)
        for one, other in combinations(arrays, 2)
        if one.address < other.address + other.size and other.address < one.address + one.size
    ]
    return *(array.shape for array in arrays), *overlaps


class Launcher:
    """
    Attributes:
        printed: What kernels have printed, until the session takes it.
        records: For the run's result, until the session takes them: what went unchecked or was allowed.
    """

    def __init__(
        self, device: EmulatedDevice, memory: Memory, estimates: Estimates, abandoned: Callable[[], bool]
    ) -> None:
        self._device, self._memory, self._estimates, self._abandoned = device, memory, estimates, abandoned
        self._cells_visited: Counter[object] = Counter()
        # The last launch that passed each checked build. An identical launch skips the build, so only kernels
        # whose branches do not depend on data are entered here.
        self._passed: dict[TranslatedKernel, LaunchRequest] = {}
        self.printed = ""
        self.records: list[dict[str, str]] = []
        self._noted: set[tuple[str, str]] = set()

    def launch(self, module: LoadedModule, kernel: LoadedKernel, launch: LaunchRequest) -> None:
        limits.check_shape(kernel.flown, launch)
        limits.check_local_memory(kernel.flown, self._memory.budget)
        arrays = limits.find_arrays(kernel, launch.packed, self._memory)
        addresses = [array.address for array in arrays]
        self._note_unchecked(kernel)
        shape = kernel.flown, *launch.grid, *launch.block, launch.shared_bytes, _shapes_and_overlaps(arrays)
        detects_races = "race" not in kernel.allowed and self._cells_visited[shape] < CELLS_FOR_EACH_SHAPE

        run = partial(self._run, module, kernel, launch, arrays)
        seconds = limit = self._device.limits.launch_seconds
        if kernel.checked and self._passed.get(kernel.checked) != launch:
            running = self._device.running(CHECKED_BUILD_SHARE * limit, self._abandoned)
            with running as processor, self._memory.scratch_writes(addresses):
                processor.state["detects_races"] = processor.state["tracks_unwritten"] = False
                run(processor, kernel.checked)
                if processor.state["stop"]:
                    seconds -= CHECKED_BUILD_SHARE * limit
                elif not kernel.checked.layout.branches_on_data:
                    self._passed[kernel.checked] = launch

        written = kernel.flown.layout.written_pointers(launch.packed)
        running = self._device.running(seconds, self._abandoned)
        with running as processor, self._memory.read_only(addresses, written):
            state = processor.state
            state["detects_races"], state["tracks_unwritten"] = (
                detects_races,
                "unwritten" not in kernel.allowed,
            )
            findings = run(processor, kernel.flown)
            # The estimate for a launch that was stopped is extrapolated from the blocks that ran.
            share_done = (state["block_number"] + 1) / prod(launch.grid)
            reachable = sum({array.address: array.size for array in arrays}.values())
            self._estimates.add_launch(kernel.name, state, reachable, share_done)
            if state["stop"]:
                raise UnsupportedFeature(
                    f"a launch that takes the emulator more than {limit:g} s: stopped {findings.stopped_at}."
                    " Check that its loops end"
                )
            if seconds < limit:
                self._note_partly_checked(kernel, "Indices", f"the check took over {limit - seconds:g} s")
            if detects_races:
                self._note_search(kernel, state, seconds, is_first=shape not in self._cells_visited)
                self._cells_visited[shape] += int(state["cells_visited"])
            elif "race" not in kernel.allowed:
                self._note_later_launch(kernel)

    def _run(
        self,
        module: LoadedModule,
        kernel: LoadedKernel,
        launch: LaunchRequest,
        arrays: list[ArrayArgument],
        processor: Processor,
        program: TranslatedKernel,
    ) -> Findings:
        findings = Findings(program, launch, processor, self._memory, arrays, kernel.allowed)
        processor.run(program, module.addresses(program), launch, self._memory, findings.on_event)
        for kind, finding in findings.allowed_findings.items():
            self._note(kernel, kind, f"The job allows this: {finding}.")
        # The flown PTX will print the same again, so a checked build's output is kept only if it fails.
        if findings.failure or not program.is_checked_build:
            self.printed += findings.printed
        if findings.failure:
            raise findings.failure
        return findings

    def _note_unchecked(self, kernel: LoadedKernel) -> None:
        if kernel.unchecked:
            self._note(kernel, "unchecked", kernel.unchecked)
        for kind, what in (("race", "races"), ("unwritten", "reads of unwritten memory")):
            if kind in kernel.allowed:
                text = f"The job allows {what} in kernel {kernel.name}, so they were not looked for."
                self._note(kernel, kind, text)

    def _note_search(self, kernel: LoadedKernel, state: Any, seconds: float, is_first: bool) -> None:
        """Record it if the search for races did not cover the whole launch."""
        if state["detects_races"] and not state["pool_is_full"]:
            return
        if not is_first:
            self._note_later_launch(kernel)
        elif state["pool_is_full"]:
            mebibytes = self._device.limits.history_bytes >> 20
            self._note_partly_checked(kernel, "Races", f"the search needs over {mebibytes:,} MiB of memory")
        else:
            self._note_partly_checked(kernel, "Races", f"the search takes more than about {seconds / 2:g} s")

    def _note_later_launch(self, kernel: LoadedKernel) -> None:
        text = f"Races in kernel {kernel.name} were looked for only in the first launches of each shape."
        self._note(kernel, "later", text)

    def _note_partly_checked(self, kernel: LoadedKernel, what: str, reason: str) -> None:
        text = (
            f"{what} in kernel {kernel.name} were checked in only part of a launch, because {reason}."
            " Rehearse with a smaller input too."
        )
        if self._note(kernel, what, text):
            self.records.append({"partly_checked": kernel.name})

    def _note(self, kernel: LoadedKernel, subject: str, text: str) -> bool:
        """Record a note and return True, unless this kernel already has one on the subject."""
        if (kernel.name, subject) in self._noted:
            return False
        self._noted.add((kernel.name, subject))
        self.records.append({"emulator_notes": text})
        return True
