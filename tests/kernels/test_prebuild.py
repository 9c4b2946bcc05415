"""The PTX that ships in the package is what its source compiles to."""

import sys
from dataclasses import replace

import pytest

from upmass.core.errors import InputError
from upmass.kernels import compiler, formulas, prebuild, store
from upmass.kernels.compiler import ptxas
from upmass.kernels.debug_info import LIBRARY_COMPILED
from upmass.kernels.library.catalog import LIBRARY, NETWORK_KERNELS

SHIPPED = prebuild.shipped()
# The shipped PTX is compiled with Python 3.11. From 3.14 on, the bytecode gives numba other PTX.
SAME_PTX = sys.version_info < (3, 14)


def interface(build):
    return [
        (k.path, k.signature, k.ptx.partition(b"\n")[0], k.shared_bytes, k.warnings) for k in build.kernels
    ]


FORMULA_KERNELS = [formulas.kernel_name(name) for name in formulas.FORMULAS]


def test_the_formulas_ptx_matches_a_fresh_compile():
    """They are many and alike, so one run of the compiler makes them all."""
    targets = [SHIPPED[name] for name in FORMULA_KERNELS]
    request = replace(targets[0].request, kernels=[each.request.kernels[0] for each in targets])
    for target, fresh in zip(targets, compiler.run(request, LIBRARY_COMPILED).kernels, strict=True):
        shipped = store.load_fresh(target.record, target.request, target.folder)
        fix = f"run: python -m upmass.kernels.prebuild {fresh.name}"
        assert shipped and (shipped.kernels == [fresh] or not SAME_PTX), fix


@pytest.mark.parametrize("name", [name for name in SHIPPED if name not in FORMULA_KERNELS])
def test_shipped_ptx_matches_a_fresh_compile(name):
    request, folder, record = SHIPPED[name]
    fix = f"run: python -m upmass.kernels.prebuild {name}"
    shipped, fresh = store.load_fresh(record, request, folder), compiler.run(request, folder)
    assert shipped, fix
    assert interface(shipped) == interface(fresh), fix
    assert all(ptxas.assemble(kernel.ptx).accepted for kernel in shipped.kernels)
    if SAME_PTX:
        assert shipped == fresh and store.read_debug_info(shipped, record) == fresh.debug, fix
    assert all(bool(info.checked) == (name in LIBRARY or name == "starter") for info in fresh.debug.values())


def test_nothing_is_left_of_removed_kernels():
    names = {file.name.partition(".")[0] for file in LIBRARY_COMPILED.iterdir()}
    assert names == {*LIBRARY, *NETWORK_KERNELS}


def test_an_unknown_name_is_refused():
    with pytest.raises(InputError, match="Did you mean sobel"):
        prebuild.prebuild(["sobol"])
