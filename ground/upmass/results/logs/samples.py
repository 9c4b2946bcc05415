"""What NVIDIA's samples and nvcc print, from CUDA 2 to 13."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from upmass.results.report import Device, Figure, Sample, Table, Value, Verdict

MAX_LISTED = 1000
_DIRECTIONS = {"Host to Device": "h2d", "Device to Host": "d2h", "Device to Device": "d2d"}
_COUNT = r"(\d{1,15})"
_NUMBER = r"(\d{1,15}(?:\.\d{1,15})?)"


@dataclass(slots=True)
class _Run:
    """One run of one sample, for as long as the log is about it."""

    name: str
    banners: set[str] = field(default_factory=set)
    passed: bool = False
    failed: bool = False
    saw_error: bool = False
    device: dict[str, Any] = field(default_factory=dict)
    heading: str | None = None  # the direction of the next bandwidth table
    direction: str | None = None  # and of the present one
    per_gb: int = 1

    @property
    def verdict(self) -> Verdict:
        if self.passed and not self.failed:
            return "pass"
        return "fail" if self.failed or self.saw_error else "incomplete"


Handler = Callable[..., None]
# Each is a pattern that both RE2 and `re` can read, and the method that takes its groups.
OPENERS: list[tuple[re.Pattern[str], Handler]] = []
DETAILS: list[tuple[re.Pattern[str], Handler]] = []


def _on(table: list[tuple[re.Pattern[str], Handler]], *patterns: str) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        table.extend((re.compile(pattern), handler) for pattern in patterns)
        return handler

    return register


class SampleReader:
    """Takes the lines that OPENERS match and, while `run` is set, those that DETAILS match."""

    def __init__(self) -> None:
        self.run: _Run | None = None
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
        if run and len(self._ended) < MAX_LISTED:
            self._ended.append((run.name, run.verdict))
        elif run and (outcome := (run.name, run.verdict)) not in self._beyond_list:
            self._beyond_list[outcome] = None
            self._note(f"After the first {MAX_LISTED:,} runs of samples, each outcome is listed once.")

    def _note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def _enter(self, name: str, banner: str | None = None) -> _Run:
        """A banner seen twice is a second run. An error may come first: stderr is not buffered."""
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

    @_on(OPENERS, r"deviceQuery(?:Drv)?(?:\.exe)?\]? (S|s)tarting\.\.\.", r"(CUDA Device Query) \(")
    def _device_query(self, banner: str) -> None:
        self._enter("deviceQuery", banner)

    @_on(OPENERS, r"\[(CUDA Bandwidth Test)\]", r"bandwidthTest(?:\.exe)?\]? (S|s)tarting\.\.\.")
    def _bandwidth_test(self, banner: str) -> None:
        self._enter("bandwidthTest", banner)

    @_on(OPENERS, r"(T|t)ranspose(?:\.exe)?\]? [Ss]tarting\.\.\.")
    def _transpose(self, banner: str) -> None:
        self._enter("transpose", banner)

    @_on(OPENERS, r"\[(Vector addition) of \d+ elements\]")
    def _vector_add(self, banner: str) -> None:
        self._enter("vectorAdd", banner)

    @_on(OPENERS, r"Failed to (?:\w+ (?:device |host )?vector(?:s!| [ABC] )|launch vectorAdd kernel)")
    def _vector_add_failed(self) -> None:
        self._enter("vectorAdd").failed = True

    @_on(OPENERS, r"(Executing): mnistCUDNN", r"(cudnnGetVersion)\(\) : \d")
    def _mnist(self, banner: str) -> None:
        self._enter("mnistCUDNN", banner)

    @_on(OPENERS, r"^\s*mnistCUDNN\.cpp:\d+\s*$")
    def _mnist_failed(self) -> None:
        self._enter("mnistCUDNN").failed = True

    @_on(OPENERS, rf"({'|'.join(_DIRECTIONS)}) Bandwidth(?:,| for )")
    def _direction(self, words: str) -> None:
        self._enter("bandwidthTest").heading = _DIRECTIONS[words]

    @_on(
        OPENERS,
        rf"transpose ([a-z][a-z -]{{0,30}}?) *, Throughput = {_NUMBER} GB/s, Time = {_NUMBER} (m?)s, "
        rf"Size = {_COUNT} .*Workgroup = {_COUNT}",
    )
    def _throughput(self, kernel: str, gb_s: str, time: str, milli: str, elements: str, block: str) -> None:
        self._enter("transpose")
        if len(self._transposes) < MAX_LISTED:
            ms = float(time) * (1 if milli else 1000)
            self._transposes[kernel] = [kernel, int(elements), int(block), ms, float(gb_s)]

    @_on(DETAILS, r"\] - Starting\.\.\.|^\S+ Starting\.\.\.")
    def _another_sample(self) -> None:
        """One that is not known here. Its result must not be taken for the last one's."""
        self.close()

    @_on(DETAILS, r"Result = PASS|\b(?:Test|TEST) (?:PASSED|passed)|^\s*(?:&&&& )?PASSED\s*$")
    def _passed(self) -> None:
        self._open.passed = True

    @_on(DETAILS, r"Result = FAIL|\b(?:Test|TEST) (?:FAILED|failed)|^\s*(?:&&&& )?FAILED\s*$|kernel FAILED")
    def _failed(self) -> None:
        # After a pass, the words are about some later program.
        self._open.failed |= not self._open.passed

    @_on(DETAILS, r"There (?:is|are) no (?:available )?device")
    def _nothing_to_query(self) -> None:
        """deviceQuery then goes on to say that it passed."""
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
        # Since CUDA 10.2 this is the architecture's name; the device's own follows.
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
