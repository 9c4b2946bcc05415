"""The demo's build script, on made-up samples laid out as CUDA 10.0's are."""

import os
import subprocess

import pytest

from upmass.job import bundled_job

MAKEFILE = """all:
\t@test -e ../../common/inc/helper.h && test ! -e doc && echo "for $(SMS)"
\t@{recipe}
"""


@pytest.fixture
def samples(tmp_path, python36):
    cuda = tmp_path / "cuda"
    for folder in ("bin", "samples/common/inc", "../tmp"):
        (cuda / folder).mkdir(parents=True)
    (cuda / "samples/common/inc/helper.h").touch()
    (cuda / "bin/nvcc").touch(0o755)
    (cuda / "bin/python3").symlink_to("/bin/false")  # so there is no GPU to ask
    recipes = {
        "good": "printf '#!/bin/sh\\necho ran' > good; chmod +x good",
        "bad": "false",
        "slow": "sleep 60",
    }
    for name, recipe in recipes.items():
        (cuda / f"samples/1_Utilities/{name}/doc").mkdir(parents=True)
        (cuda / f"samples/1_Utilities/{name}/Makefile").write_text(MAKEFILE.format(recipe=recipe))
    env = {
        "PATH": f"{cuda}/bin:{python36.parent}:/usr/bin:/bin",
        "PERSIST": tmp_path,
        "TMPDIR": tmp_path / "tmp",
    }

    def start(*arguments):
        command = ["bash", bundled_job("cuda_demo") / "samples.sh", *arguments]
        return subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True, start_new_session=True)

    return start


def test_one_samples_failure_hides_no_other_and_a_later_window_reuses_the_binary(samples):
    def finish(*arguments):
        with samples(*arguments) as process:
            return process.stdout.read(), process.wait()

    said, status = finish("build", "bad", "good", "absent")
    assert status == 1 and "[good] for 53" in said and "[bad] make: ***" in said and "no such sample" in said
    assert finish("run", "good") == ("ran\n", 0)
    assert finish("run", "bad") == ("bad was not built\n", 1)
    assert finish("build", "good") == ("[good] reusing the binary of an earlier build\n", 0)


def test_a_build_shows_its_output_while_it_runs(samples):
    with samples("build", "slow") as process:
        assert process.stdout.readline() == "[slow] for 53\n" and process.poll() is None
        os.killpg(process.pid, 9)
