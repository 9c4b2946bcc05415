"""Parses the output of NVIDIA's samples and of `nvcc -V`, from CUDA 2 to 13."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from upmass.results.cells import Value
from upmass.results.report import Device, Figure, Sample, Table, Verdict

MAX_LISTED = 1000
_DIRECTIONS = {"Host to Device": "h2d", "Device to Host": "d2h", "Device to Device": "d2d"}
_COUNT = r"(\d{1,15})"
_NUMBER = r"(\d{1,15}(?:\.\d{1,15})?)"


@dataclass(slots=True)
class _Run:
    """The state of the sample whose output is being read."""

    name: str
    banners: set[str] = field(default_factory=set)
    passed: bool = False
    failed: bool = False
    saw_error: bool = False
    device: dict[str, Any] = field(default_factory=dict)
    heading: str | None = None  # the direction of the next bandwidth table
    direction: str | None = None  # the direction of the current bandwidth table
    per_gb: int = 1

    @property
    def verdict(self) -> Verdict:
        if self.passed and not self.failed:
            return "pass"
        return "fail" if self.failed or self.saw_error else "incomplete"


Handler = Callable[..., None]
# Each entry is a pattern that both RE2 and `re` can read, and the method to call with its groups.
# OPENERS apply to any line. DETAILS apply only to the lines within a sample's output.
OPENERS: list[tuple[re.Pattern[str], Handler]] = []
DETAILS: list[tuple[re.Pattern[str], Handler]] = []


def _on(table: list[tuple[re.Pattern[str], Handler]], *patterns: str) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        table.extend((re.compile(pattern), handler) for pattern in patterns)
        return handler

    return register


def _banners(name: str, *patterns: str) -> None:
    """Register the lines that start a sample. Each pattern's one group tells its banners apart."""
    _on(OPENERS, *patterns)(lambda reader, banner: reader.enter(name, banner))


_banners("deviceQuery", r"deviceQuery(?:Drv)?(?:\.exe)?\]? (S|s)tarting\.\.\.", r"(CUDA Device Query) \(")
_banners("bandwidthTest", r"\[(CUDA Bandwidth Test)\]", r"bandwidthTest(?:\.exe)?\]? (S|s)tarting\.\.\.")
_banners("transpose", r"(T|t)ranspose(?:\.exe)?\]? [Ss]tarting\.\.\.")
_banners("vectorAdd", r"\[(Vector addition) of \d+ elements\]")
_banners("mnistCUDNN", r"(Executing): mnistCUDNN", r"(cudnnGetVersion)\(\) : \d")


class SampleReader:
    """Collects what the samples print.

    `Scan` feeds it the lines that match OPENERS and, while `run` is set, those that match DETAILS.
    """

    def __init__(self) -> None:
        self.run: _Run | None = None
        self.last_failed: str | None = None
        self.nvcc_release: str | None = None
        self.notes: list[str] = []
        self._ended: list[tuple[str, Verdict]] = []
        self._beyond_list: dict[tuple[str, Verdict], None] = {}
        self._queried: dict[int, dict[str, Any]] = {}
        self._mentioned: dict[int, dict[str, Any]] = {}
        self._bandwidth: dict[str, float] = {}
        self._unheaded = False
        self._transposes: dict[str, list[Value]] = {}

    def samples(self) -> list[Sample]:
        return [Sample(name=name, verdict=verdict) for name, verdict in [*self._ended, *self._beyond_list]]

    def devices(self) -> list[Device]:
        return [Device(**facts) for _, facts in sorted((self._queried or self._mentioned).items())]

    def bandwidth(self) -> dict[str, float] | None:
        return None if self._unheaded else self._bandwidth or None

    def figures(self) -> list[Figure]:
        found = self.bandwidth() or {}
        return [
            Figure(name=f"bandwidthTest, {words.lower()}", value=found[key], unit="GB/s")
            for words, key in _DIRECTIONS.items()
            if key in found
        ]

    def tables(self) -> list[Table]:
        columns = ["kernel", "elements", "block", "ms", "gb_s"]
        rows = list(self._transposes.values())
        return [Table(name="transpose sample", columns=columns, rows=rows)] if rows else []

    def saw_error(self) -> None:
        if self.run:
            self.run.saw_error = True

    def close(self) -> None:
        run, self.run = self.run, None
        if run and run.verdict == "fail":
            self.last_failed = run.name
        if run and len(self._ended) < MAX_LISTED:
            self._ended.append((run.name, run.verdict))
        elif run and (outcome := (run.name, run.verdict)) not in self._beyond_list:
            self._beyond_list[outcome] = None
            self._note(f"After the first {MAX_LISTED:,} runs of samples, each outcome is listed once.")

    def _note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def enter(self, name: str, banner: str | None = None) -> _Run:
        """Continue the current run of this sample, or start a new one.

        A repeated banner starts a new run. An error can precede the banner, as stderr is not buffered.
        """
        run = self.run
        if not run or run.name != name or banner in run.banners or (banner and run.passed):
            self.close()
            run = self.run = _Run(name)
        if banner:
            run.banners.add(banner)
        return run

    @property
    def _open(self) -> _Run:
        assert self.run
        return self.run

    @_on(OPENERS, r"Cuda compilation tools, release (\d+\.\d+)")
    def _nvcc(self, release: str) -> None:
        self.nvcc_release = release

    @_on(OPENERS, r"Failed to (?:\w+ (?:device |host )?vector(?:s!| [ABC] )|launch vectorAdd kernel)")
    def _vector_add_failed(self) -> None:
        self.enter("vectorAdd").failed = True

    @_on(OPENERS, r"^\s*mnistCUDNN\.cpp:\d+\s*$")
    def _mnist_failed(self) -> None:
        self.enter("mnistCUDNN").failed = True

    @_on(OPENERS, rf"({'|'.join(_DIRECTIONS)}) Bandwidth(?:,| for )")
    def _direction(self, words: str) -> None:
        self.enter("bandwidthTest").heading = _DIRECTIONS[words]

    @_on(
        OPENERS,
        rf"transpose ([a-z][a-z -]{{0,30}}?) *, Throughput = {_NUMBER} GB/s, Time = {_NUMBER} (m?)s, "
        rf"Size = {_COUNT} .*Workgroup = {_COUNT}",
    )
    def _throughput(self, kernel: str, gb_s: str, time: str, milli: str, elements: str, block: str) -> None:
        self.enter("transpose")
        if len(self._transposes) < MAX_LISTED:
            ms = float(time) * (1 if milli else 1000)
            self._transposes[kernel] = [kernel, int(elements), int(block), ms, float(gb_s)]

    @_on(DETAILS, r"\] - Starting\.\.\.|^\S+ Starting\.\.\.")
    def _another_sample(self) -> None:
        """End the current run when an unknown sample starts, so that their results are not confused."""
        self.close()

    @_on(DETAILS, r"Result = PASS|\b(?:Test|TEST) (?:PASSED|passed)|^\s*(?:&&&& )?PASSED\s*$")
    def _passed(self) -> None:
        self._open.passed = True

    @_on(DETAILS, r"Result = FAIL|\b(?:Test|TEST) (?:FAILED|failed)|^\s*(?:&&&& )?FAILED\s*$|kernel FAILED")
    def _failed(self) -> None:
        # If the sample has already passed, this line comes from a later program.
        self._open.failed |= not self._open.passed

    @_on(DETAILS, r"There (?:is|are) no (?:available )?device")
    def _nothing_to_query(self) -> None:
        """Count this as a failure, although deviceQuery goes on to print that it passed."""
        self._open.failed = True

    @_on(DETAILS, r"Testing half precision")
    def _second_half(self) -> None:
        self._open.passed = False

    @_on(DETAILS, r"Transfer Size \(Bytes\)\s+Bandwidth ?\(([MG])B/s\)")
    def _bandwidth_table(self, unit: str) -> None:
        run = self._open
        if run.direction and not run.heading:
            self._unheaded = True
            self._note("A bandwidthTest table has lost its heading, so no bandwidth figure is given.")
        run.per_gb = 1000 if unit == "M" else 1
        run.direction, run.heading = run.heading, None

    @_on(DETAILS, rf"^\s*\d+\s+{_NUMBER}\s*$")
    def _bandwidth_row(self, value: str) -> None:
        run = self._open
        if run.direction and run.verdict == "incomplete":
            self._bandwidth[run.direction] = round(float(value) / run.per_gb, 9)

    @_on(DETAILS, r'^(?:.*[^U] |\W*)Device (\d{1,3}): "?([^"]{1,100}?)"?\s*$')
    def _device(self, index: str, name: str) -> None:
        self._select(index)["name"] = name

    @_on(DETAILS, r'GPU Device (\d{1,3}): "([^"]{1,100})" with compute capability (\d+\.\d+)')
    def _chosen_device(self, index: str, name: str, capability: str) -> None:
        # Since CUDA 10.2 this line names the architecture, so it must not replace the device's real name.
        self._select(index).setdefault("name", name)
        self._capability(capability)

    @_on(DETAILS, rf"device (\d{{1,3}}) : sms +{_COUNT} +Capabilities (\d+\.\d+),.* MemSize \(Mb\) {_COUNT}")
    def _cudnn_device(self, index: str, sms: str, capability: str, memory: str) -> None:
        self._select(index).update(
            multiprocessors=int(sms), compute_capability=capability, memory_mib=int(memory)
        )

    def _select(self, index: str) -> dict[str, Any]:
        run = self._open
        known = self._queried if run.name == "deviceQuery" else self._mentioned
        run.device = {} if run.passed or run.failed else known.setdefault(int(index), {})
        return run.device

    @_on(DETAILS, r"(?:Capability Major/Minor version number:|SM Capability)\s+(\d+\.\d+)")
    def _capability(self, capability: str) -> None:
        self._open.device["compute_capability"] = capability

    @_on(DETAILS, r"(Major|Minor) revision number:\s+(\d+)")
    def _capability_in_halves(self, half: str, number: str) -> None:
        major = self._open.device.get("compute_capability", "").partition(".")[0]
        self._capability(number if half == "Major" else f"{major}.{number}")

    @_on(DETAILS, rf"Total amount of global memory:\s+{_COUNT} (M?)[Bb]ytes")
    def _memory(self, amount: str, mega: str) -> None:
        self._open.device["memory_mib"] = int(amount) if mega else round(int(amount) / 2**20)

    @_on(
        DETAILS,
        rf"\( *{_COUNT}\) Multiprocessors.*:\s+{_COUNT} CUDA Cores",
        rf"\b{_COUNT} (?:\(MP\)|MP\(s\)) x +\d+ \(Cores/MP\) = {_COUNT}",
    )
    def _processors(self, multiprocessors: str, cores: str) -> None:
        self._open.device.update(multiprocessors=int(multiprocessors), cuda_cores=int(cores))

    @_on(DETAILS, rf"Number of (multiprocessors|cores):\s+{_COUNT}")
    def _processors_apart(self, what: str, count: str) -> None:
        self._open.device["cuda_cores" if what == "cores" else what] = int(count)
