"""Carries out one process's launches: the checked build first, then the PTX that flies."""

from collections import Counter
from collections.abc import Callable

from upmass.emulator import limits
from upmass.emulator.device import EmulatedDevice
from upmass.emulator.errors import Unsupported
from upmass.emulator.estimate import Estimates
from upmass.emulator.findings import Findings
from upmass.emulator.memory import Memory
from upmass.emulator.module import Kernel, LoadedModule
from upmass.emulator.processor import Launch
from upmass.emulator.program import Program

# Looking for races is some ten times slower. It is done in the first launch of each shape, and in later
# ones until this many cells of memory have been visited for that shape.
CELLS_FOR_EACH_SHAPE = 250_000


LARGE_LAUNCH = "In launches that touch over 250,000 elements, races between accesses far apart can be missed."


class Launcher:
    """
    Attributes:
        printed: What kernels have printed, until the session takes it.
        notes: What went unchecked or was allowed, by subject. The session passes each on once.
    """

    def __init__(
        self, device: EmulatedDevice, memory: Memory, estimates: Estimates, abandoned: Callable[[], bool]
    ) -> None:
        self._device, self._memory, self._estimates, self._abandoned = device, memory, estimates, abandoned
        self._cells_visited: Counter[object] = Counter()
        # The last launch that passed each checked build, where the same launch is sure to pass again.
        self._passed: dict[Program, Launch] = {}
        self.printed = ""
        self.notes: dict[tuple[str, str], str] = {}

    def launch(self, module: LoadedModule, kernel: Kernel, launch: Launch) -> None:
        limits.check_shape(kernel.flown, launch)
        limits.check_local_memory(kernel.flown, self._memory.budget)
        arrays = limits.find_arrays(kernel, launch.packed, self._memory)
        pointers = {number: pointer for number, (pointer, _) in arrays.items()}
        if kernel.unchecked:
            self._note(kernel, "unchecked", kernel.unchecked)
        # Passing one array twice can make a race of a sound kernel, so that is part of the shape.
        addresses = list(pointers.values())
        shape = (
            kernel.flown,
            *launch.grid,
            *launch.block,
            launch.shared_bytes,
            *map(addresses.index, addresses),
        )
        seeks_races = "race" not in kernel.allowed and self._cells_visited[shape] < CELLS_FOR_EACH_SHAPE

        with self._device.running(self._abandoned) as processor:
            state = processor.state

            def run(program: Program) -> None:
                findings = Findings(program, launch, processor, self._memory, pointers, kernel.allowed)
                processor.run(program, module.addresses(program), launch, self._memory, findings.on_event)
                for kind, finding in findings.let_pass.items():
                    self._note(kernel, kind, f"The job allows this: {finding}.")
                # What a kernel prints before it fails is a clue, so a checked build's is kept only then.
                if state["stop"] or not program.is_checked_build:
                    self.printed += findings.printed
                if state["stop"]:
                    raise findings.failure or Unsupported(
                        f"{self._device.too_long}: stopped {findings.stopped_at}"
                    )

            if kernel.checked and self._passed.get(kernel.checked) != launch:
                state["seeks_races"] = state["tracks_unwritten"] = False
                with self._memory.scratch_writes(addresses):
                    run(kernel.checked)
                if not kernel.checked.layout.is_steered_by_data:
                    self._passed[kernel.checked] = launch
            state["seeks_races"], state["tracks_unwritten"] = seeks_races, "unwritten" not in kernel.allowed
            with self._memory.only_read(addresses, kernel.flown.layout.written_pointers(launch.packed)):
                run(kernel.flown)
            self._cells_visited[shape] += int(state["cells_visited"])
            self._estimates.add_launch(kernel.name, state, sum(dict(arrays.values()).values()))
            self._note_gaps(kernel, seeks_races, bool(state["seeks_races"]), bool(state["cells_forgotten"]))

    def _note_gaps(self, kernel: Kernel, sought: bool, to_the_end: bool, forgot: bool) -> None:
        for kind, what in (("race", "races"), ("unwritten", "reads of unwritten memory")):
            if kind in kernel.allowed:
                self._note(
                    kernel,
                    kind,
                    f"The job allows {what} in kernel {kernel.name}, so they were not looked for.",
                )
        subject = f"Races in kernel {kernel.name} were looked for only"
        if not sought and "race" not in kernel.allowed:
            self._note(kernel, "later", f"{subject} in the first launches of each shape.")
        elif sought and not to_the_end:
            self._note(kernel, "long", f"{subject} in the first blocks of a long launch.")
        elif forgot:
            self._note(kernel, "large", LARGE_LAUNCH)

    def _note(self, kernel: Kernel, subject: str, text: str) -> None:
        self.notes.setdefault((kernel.name, subject), text)
