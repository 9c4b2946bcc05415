"""What `gpu.memory_info` calls free, by which networks and the demo size their work."""

import pytest

from support.jobs import Disk, write_job

# A driver that counts the page cache as used, on a machine with much of it.
MAIN = """import io, sys
from upmass_onboard import driver, gpu

class Driver:
    def cuMemGetInfo_v2(self, free, total):
        free._obj.value, total._obj.value = 5000, 2000000

    def cuDeviceGetAttribute(self, value, attribute, device):
        value._obj.value = attribute.value == 18 and sys.argv[1] == "integrated"

driver.cuda = Driver()
meminfo = "MemTotal:  1953 kB\\nMemFree:  4 kB\\nMemAvailable:   1500 kB\\nBuffers: 7 kB\\n"
driver.open = lambda path: io.StringIO({"/proc/meminfo": meminfo}[path])
print("said", *gpu.memory_info())
"""


@pytest.mark.parametrize(
    ("kind", "env", "free"),
    [
        ("integrated", {}, 1500 * 1024),
        ("discrete", {}, 5000),
        ("integrated", {"UPMASS_REHEARSAL": "1"}, 5000),
    ],
)
def test_only_an_integrated_gpu_in_orbit_goes_by_memavailable(tmp_path, python36, kind, env, free):
    job = write_job(tmp_path / "job", {"main.py": MAIN}, [{"run": ["python3", "main.py", kind]}])
    disk = Disk(tmp_path / "board", python36).load(job)
    disk.fly(env=env)
    assert f"\nsaid {free} 2000000\n" in disk.log()
