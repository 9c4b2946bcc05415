"""Runs the generated kernels and our own, and keeps a real GPU's answers in tests/emulator/gpu_answers.json.

To renew that file, on a machine with an NVIDIA GPU:  cd tests && python -m support.gpu_answers
"""

import json
import shutil
import sys
import tempfile
from hashlib import sha256
from pathlib import Path

import numpy as np

from support import generated_ptx
from support.emulator import Steps
from support.generated_ptx import THREADS
from support.ptx_cases import all_cases, width

ROOT = Path(__file__).parents[2]
FILE = ROOT / "tests/emulator/gpu_answers.json"
RUN = """
import glob
from ctypes import addressof, c_size_t
from upmass_onboard import driver
inputs, scratch = gpu.to_device(open('inputs', 'rb').read()), gpu.zeros(16 * {threads}, 'uint8')
for path in glob.glob('*.ptx'):
    module = driver.create('cuModuleLoadData', open(path, 'rb').read())
    function = driver.create('cuModuleGetFunction', module, b'cases')
    outputs = gpu.zeros({rows} * {threads}, 'uint64')
    values = [c_size_t(each.pointer) for each in (inputs, outputs, scratch)]
    pointers = (c_size_t * 3)(*map(addressof, values))
    driver.call('cuLaunchKernel', function, 1, 1, 1, {threads}, 1, 1, 24, None, pointers, None)
    with open(path + '.out', 'wb') as file:
        outputs.copy_to_host().tofile(file)
print(json.dumps(gpu.device()['name']))
"""


def run(steps):
    """Return the device's name, and for each case the bits of each thread's result."""
    batches = generated_ptx.batches()
    generated_ptx.inputs().tofile(steps.job / "inputs")
    for number, cases in enumerate(batches):
        (steps.job / f"{number}.ptx").write_text(generated_ptx.kernel(cases))
    device = steps.run(RUN.format(threads=THREADS, rows=generated_ptx.CASES_IN_A_KERNEL)).value
    outputs = [
        np.fromfile(steps.job / f"{n}.ptx.out", np.uint64).reshape(-1, THREADS) for n in range(len(batches))
    ]
    return device, dict(zip(all_cases(), np.concatenate(outputs), strict=False))


def run_own_kernels(steps):
    """Return a checksum of what each launch of a library's or an example's kernel wrote."""
    (steps.job / "kernels").mkdir()
    for file in [
        *ROOT.glob("examples/*/compiled/*.ptx"),
        *ROOT.glob("ground/upmass/kernels/library/*/*.ptx"),
    ]:
        shutil.copy(file, steps.job / "kernels")
    return steps.run(Path(__file__).with_name("own_kernels.py").read_text()).value


def answer(case, bits):
    """A hash of an exact result, in which all NaNs are alike. For an approximate one, some of its values."""
    if case.result[0] == "f":
        size = int(width(case.result)) // 8
        values = bits.astype(f"u{size}").view("f2" if case.result == "f16x2" else f"f{size}")
        if case.is_approximate:
            return [float(f"{value:.9g}") for value in values[:32]]
        bits = np.where(np.isnan(values), np.nan, values).astype(values.dtype)
    return sha256(bits.tobytes()).hexdigest()[:12]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        steps = Steps(sys.executable, Path(folder), "")
        (name, results), own = run(steps), run_own_kernels(steps)
    generated = {case.name: answer(case, bits) for case, bits in results.items()}
    FILE.write_text(json.dumps({"device": name, "own": own, "generated": generated}, indent=0) + "\n")
