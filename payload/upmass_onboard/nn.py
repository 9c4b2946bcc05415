"""Run the networks that a job lists under [models].

net = nn.load("landcover")
scores = net(x)
"""

import json
import os
from array import array
from functools import lru_cache
from typing import Any, Dict, List, Optional, Sequence, Tuple

from upmass_onboard import REHEARSAL, gpu, nn_graph
from upmass_onboard.arrays import DeviceArray
from upmass_onboard.driver import Owned
from upmass_onboard.nn_graph import Sizes
from upmass_onboard.nn_plan import Plan, launcher
from upmass_onboard.record import emit

__all__ = ["Network", "load"]

# In a rehearsal, each input is compared with the range of the model's samples.
_watch = None
if REHEARSAL and os.path.exists(REHEARSAL + "/input_range.py"):
    import runpy

    _watch = runpy.run_path(REHEARSAL + "/input_range.py")["watch"]

# The GPU time that may go into timing algorithms, for one shape of input.
TUNING_SECONDS = 2.0
# Above this many multiply-adds for each multiprocessor, a pass takes the X1 a second: too long to tune.
MOST_TUNED = 5e10


class Network:
    """Call it with one float32 device array for each input, in the ONNX model's layout and of any batch size.

    It returns a new device array, or a tuple for several outputs. `input_shapes` has None for a free size.
    `task`, `classes`, `bands`, `scale`, `mean` and `std` are the job file's. `input_ranges` has the least and
    the greatest value in each input's samples, and is empty if those are not known.
    """

    def __init__(self, name: str) -> None:
        self.name = name
        folder = "%s/compiled/models/%s/" % (os.environ.get("UPMASS_JOB", "."), name)
        if not os.path.exists(folder + "graph.json"):
            raise LookupError("no model %r: name it under [models] in upmass.toml" % name)
        with open(folder + "graph.json") as file:
            self.graph: Dict[str, Any] = json.load(file)
        self.input_shapes: List[Tuple[Any, ...]] = [
            tuple(None if isinstance(axis, str) else axis for axis in each["shape"])
            for each in self.graph["inputs"]
        ]
        use: Dict[str, Any] = {}
        if os.path.exists(folder + "use.json"):
            with open(folder + "use.json") as file:
                use = json.load(file)
        self.task: Optional[str] = use.get("task")
        self.classes: List[str] = use.get("classes", [])
        self.bands: Optional[List[int]] = use.get("bands")
        self.scale: Optional[float] = use.get("scale")
        self.mean, self.std = use.get("mean", 0), use.get("std", 1)
        self.input_ranges: List[List[float]] = use.get("input_ranges", [])
        self.typical_ranges: List[List[float]] = use.get("typical_ranges", [])
        self.samples_full_scale: Optional[float] = use.get("samples_full_scale")
        self._plan: Optional[Plan] = None
        self._planned_for: List[Tuple[int, ...]] = []
        memory, self._weights = gpu.zeros(sum(map(nn_graph.aligned, self.graph["weights"]))), []
        for size in self.graph["weights"]:
            self._weights.append(memory[:size])
            memory = memory[nn_graph.aligned(size) :]
        version = 0
        while os.path.exists("%s%d.weights" % (folder, version)):
            with open("%s%d.weights" % (folder, version), "rb") as weights:
                header = self._apply(weights.read())
            version += 1
        self._fused, self._figures = True, header["check"]
        fault = self._check()
        if fault:
            print("model %s: %s. Trying cuDNN's plain calls." % (name, fault))
            self._fused = False
            fault = self._check()
        outcome = "failed" if fault else "passed" if self._fused else "passed with plain calls"
        emit(models=dict(header["match"], name=name, updates=version - 1, self_check=outcome))
        if fault:
            raise gpu.CudaError("model %s failed its self-check: %s" % (name, fault))

    def _apply(self, data: bytes) -> Dict[str, Any]:
        """Apply a weights file. It leaves each weight alone, replaces it, or adds codes times steps to it."""
        header, codes, floats = nn_graph.read_weights(data)
        on_device, exact = gpu.to_device(codes or bytes(2), "uint16"), memoryview(floats)
        for weight, steps in zip(self._weights, header["steps"]):
            if steps == "float32":
                weight.copy_to_device(exact[: weight.nbytes])
                exact = exact[weight.nbytes :]
            elif steps:
                _add_codes(on_device[: weight.size], nn_graph.step_sizes(steps), weight)
                on_device = on_device[weight.size :]
        return header

    def _seed(self, plan: Plan, rows: Sequence[int] = (0,), count: int = 1, seed: int = 0) -> None:
        """Fill these `rows` of each input, which has `count`, with values that depend on row and seed."""
        for number, (x, (middle, step)) in enumerate(zip(plan.ends("inputs"), self._figures["inputs"])):
            x = x.fill(middle).reshape(count, x.size // count)
            for row in rows:
                codes = nn_graph.seeded_codes(number + row + seed, x.size // count)
                _add_codes(gpu.to_device(codes, "uint16"), [step], x[row])

    def _check(self) -> str:
        """Run a seeded input, and say how the result differs from the one that the ground computed."""
        try:
            sizes = Sizes(self.graph, self._figures["shapes"])
            plan = Plan(sizes, self._weights, self._fused, self.graph["probes"])
            self._seed(plan)
            plan.run()
            for tensor, (tolerance, *expected) in zip(self.graph["probes"], self._figures["sums"]):
                for found, wanted in zip(nn_graph.checksums(plan.array(tensor).copy_to_host()), expected):
                    if not abs(found - wanted) <= tolerance:
                        return "a seeded input gave %.6g where the ground computed %.6g" % (found, wanted)
        except gpu.CudaError as error:
            return str(error)
        self._trusted = [layer.choices[0] for layer in plan.layers]
        return ""

    def _with_trusted_choices(self, shapes: Sequence[Sequence[int]]) -> Plan:
        plan = Plan(self.sizes(shapes), self._weights, self._fused)
        for layer, choice in zip(plan.layers, self._trusted):
            layer.prefer(choice)
        return plan

    def _verify(self, plan: Plan) -> None:
        """Check the algorithms at this batch size before the first pass, and tune them before the second.

        Seeded rows first run alone, with the algorithms that passed the self-check. In the whole batch, each
        layer must then give the same values for them. Tuning waits so that the first result comes quickly.
        """
        shapes = [x.shape for x in plan.ends("inputs")] if plan.passes < 2 and plan.work else []
        count = shapes[0][0] if shapes and self.graph["batched"] and not self.input_shapes[0][0] else 1
        tune = shapes and plan.passes and gpu.ENGINE != "cpu"
        tune = tune and plan.work < MOST_TUNED * gpu.device()["multiprocessors"]
        if tune or (count > 1 and not plan.passes):
            single = self._with_trusted_choices([(1, *x[1:]) for x in shapes]) if count > 1 else plan
            traces = {}
            for row in {0, count // 2, count - 1}:
                self._seed(single, seed=row)
                traces[row] = single.trace()
            self._seed(plan, list(traces), count)
            try:
                plan.choose(traces, TUNING_SECONDS if tune else 0)
            except gpu.CudaError as error:
                raise gpu.CudaError("model %s failed its self-check: %s" % (self.name, error)) from None
        plan.passes += 1

    def sizes(self, shapes: Sequence[Sequence[int]]) -> Sizes:
        try:
            return Sizes(self.graph, shapes)
        except ValueError as error:
            given = nn_graph.describe_shapes(shapes)
            raise ValueError("model %s cannot take %s: %s" % (self.name, given, error)) from None

    def batch_size(self, shapes: Sequence[Sequence[int]]) -> int:
        """Choose how many rows run at once, so that the network leaves most of the memory free."""
        rows, fixed = shapes[0][0], self.input_shapes[0][0]
        if fixed:
            return int(fixed)
        free, total = gpu.memory_info()
        # The CPU needs memory too, and a batch that fills a sixteenth of it keeps 128 cores busy. The last
        # limit keeps every index within 32 bits.
        room = min(free // 4, total // 16, 1 << 32)
        each = 4 * self.sizes([(1, *shape[1:]) for shape in shapes]).place_tensors()[1]
        if each > free:
            raise MemoryError(
                "model %s needs %d MB for one input of this size, and %d MB are free: cut it into tiles"
                % (self.name, each // 1000000, free // 1000000)
            )
        passes = -(-rows // (room // (each or 1) or 1))
        return -(-rows // passes) if rows else 1

    def _prepare(self, shapes: List[Tuple[int, ...]]) -> Plan:
        """The latest plan is kept, with its memory, until inputs of another shape come."""
        if not self._plan or shapes != self._planned_for:
            self._plan, planned = None, shapes
            if self.graph["batched"] and all(shape and shape[0] == shapes[0][0] for shape in shapes):
                # Check the shape before the batch is split, so that an error shows the shape that the caller
                # gave.
                self.sizes([(self.input_shapes[0][0] or shape[0] or 1, *shape[1:]) for shape in shapes])
                planned = [(self.batch_size(shapes), *shape[1:]) for shape in shapes]
            self._plan, self._planned_for = self._with_trusted_choices(planned), shapes
        return self._plan

    def __call__(self, *inputs: DeviceArray, _tiles: Any = None) -> Any:
        if not all(isinstance(x, DeviceArray) and x.dtype == "float32" for x in inputs):
            raise TypeError("model %s takes float32 device arrays" % self.name)
        plan = self._prepare([x.shape for x in inputs])
        if _watch:
            _watch(self, inputs, _tiles)
        entries, exits = plan.ends("inputs"), plan.ends("outputs")
        if self.graph["batched"]:
            results = self._run_in_batches(plan, inputs, entries, exits)
        else:
            self._verify(plan)
            for x, entry in zip(inputs, entries):
                entry.copy_to_device(x)
            plan.run()
            results = [DeviceArray(x.shape, x.dtype).copy_to_device(x) for x in exits]
        return tuple(results) if results[1:] else results[0]

    def _run_in_batches(
        self, plan: Plan, inputs: Sequence[DeviceArray], entries: List[DeviceArray], exits: List[DeviceArray]
    ) -> List[DeviceArray]:
        """Run in batches. A partial last batch keeps stale rows from the one before, which are ignored."""
        rows, step = len(inputs[0]), len(entries[0])
        results = [
            _Recycled(spare, (rows, *x.shape[1:]), x.dtype).view() for x, spare in zip(exits, plan.spares)
        ]
        for start in range(0, rows, step):
            count = min(step, rows - start)
            self._verify(plan)
            for x, entry in zip(inputs, entries):
                entry[:count].copy_to_device(x[start : start + count])
            plan.run()
            for result, x in zip(results, exits):
                result[start : start + count].copy_to_device(x[:count])
        return results


class _Recycled(Owned):
    """A result's memory. Once unused, it is kept for the next result, because freeing stalls the GPU."""

    def __init__(self, spare: List[DeviceArray], shape: Tuple[int, ...], dtype: str) -> None:
        self.spare, self.array = spare, spare.pop() if spare else DeviceArray(shape, dtype)

    def view(self) -> DeviceArray:
        return DeviceArray(self.array.shape, self.array.dtype, self, self.array.pointer)

    def __del__(self) -> None:
        if hasattr(self, "array"):
            self.spare[:] = [self.array]


def _add_codes(codes: DeviceArray, steps: List[float], out: DeviceArray) -> None:
    launcher(
        "nn_decode", [codes, gpu.to_device(array("f", steps)), out], len(steps), out.size // len(steps)
    )()


@lru_cache(None)
def load(name: str) -> Network:
    """The model of that name, with its weights decoded and checked. A failed check raises CudaError."""
    return Network(name)
