"""The PTX that ships in the package is what its source compiles to."""

import pytest

from upmass.core.errors import InputError
from upmass.kernels import compiler, prebuild, store
from upmass.kernels.library.catalog import LIBRARY
from upmass.kernels.sources import LIBRARY_COMPILED

SHIPPED = prebuild.shipped()


@pytest.mark.parametrize("name", SHIPPED)
def test_shipped_ptx_equals_a_fresh_compile(name):
    request, folder, record = SHIPPED[name]
    fix = f"run: python -m upmass.kernels.prebuild {name}"
    assert store.load_fresh(record, request, folder) == compiler.run(request, folder), fix


def test_nothing_is_left_of_removed_kernels():
    assert {file.name.partition(".")[0] for file in LIBRARY_COMPILED.iterdir()} == set(LIBRARY)


def test_an_unknown_name_is_refused():
    with pytest.raises(InputError, match="Did you mean sobel"):
        prebuild.prebuild(["sobol"])
