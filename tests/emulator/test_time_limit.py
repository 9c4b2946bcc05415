"""How one launch's time limit is shared between a kernel's checked build and the PTX that flies."""

import struct
from tempfile import TemporaryFile

import pytest

from support.emulator import build_job
from upmass.emulator.device import EmulatedDevice
from upmass.emulator.errors import UnsupportedFeature
from upmass.emulator.estimate import Estimates
from upmass.emulator.launcher import Launcher
from upmass.emulator.memory import Memory
from upmass.emulator.meter import Meter
from upmass.emulator.module import LoadedModule
from upmass.emulator.options import Caches, WorkLimits, machine_code_folder
from upmass.emulator.processor import LaunchRequest
from upmass.emulator.runtime.state import WRITTEN

ENDLESS = """
from numba import cuda
@cuda.jit
def spin(x):
    while x[0] < 1:
        x[cuda.grid(1) + 1] += 1
"""


class RecordingDevice(EmulatedDevice):
    """Keeps the time that each run of a kernel was given."""

    granted = ()

    def running(self, seconds, abandoned):
        self.granted += (seconds,)
        return super().running(seconds, abandoned)


def test_an_endless_kernel_gets_the_limit_once(tmp_path, cache):
    (compiled,) = build_job(tmp_path, cache, {"spin": "int32[::1]"}, files={"kernels.py": ENDLESS})
    with TemporaryFile() as file:
        meter = Meter(file.fileno(), file.fileno())
        meter.reset()
        caches = Caches(str(cache), str(machine_code_folder(cache)))
        device = RecordingDevice(caches, meter, WorkLimits(launch_seconds=0.2))
        memory, image = Memory(device.budget), device.load(compiled.ptx)
        address = memory.allocate(8)
        memory.view(address, 8, "x").shadow[:] = WRITTEN  # its bytes make a negative number
        array = struct.pack("7q", 0, 0, 2, 4, address, 2, 4)
        launcher = Launcher(device, memory, Estimates(), lambda: False)
        with pytest.raises(
            UnsupportedFeature, match=r"more than 0\.2 s: stopped kernel spin at kernels\.py:[56]"
        ):
            launcher.launch(
                LoadedModule(image, memory),
                device.translate(image, "spin"),
                LaunchRequest((1, 1, 1), (1, 1, 1), 0, array),
            )
    assert (len(device.granted), sum(device.granted)) == (2, pytest.approx(0.2))
