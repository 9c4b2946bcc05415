import lzma
import subprocess

import pytest

from upmass.kernels import compiler
from upmass.kernels.compiler import ptxas
from upmass.kernels.debug_info import LIBRARY_COMPILED
from upmass.kernels.library.catalog import NETWORK_KERNELS
from upmass.kernels.registers import reuse_registers


@pytest.mark.skipif(bool(compiler.missing()), reason="needs the compiler")
@pytest.mark.parametrize("name", NETWORK_KERNELS)
def test_renumbered_ptx_is_smaller_and_gives_the_same_machine_code(name, tmp_path):
    def machine_code(ptx):
        (tmp_path / "k.ptx").write_text(ptx)
        program = next(ptxas.toolkit_folder().glob("bin/ptxas*"))
        subprocess.run([program, "-arch=sm_53", "k.ptx", "-o", "k.cubin"], cwd=tmp_path, check=True)
        return (tmp_path / "k.cubin").read_bytes()

    ptx = (LIBRARY_COMPILED / f"{name}.ptx").read_text()
    renumbered = reuse_registers(ptx)
    assert machine_code(renumbered) == machine_code(ptx)
    assert len(lzma.compress(renumbered.encode())) < len(lzma.compress(ptx.encode()))
