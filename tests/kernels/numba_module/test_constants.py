"""A kernel gets the constant that Python would give it on a machine with a GPU."""

import pytest

from support.kernel_cases import cases_job, stored_number
from upmass.kernels import compile_kernels, find_debug_info

FILES = {
    "settings.py": """
        import a_missing_package
        LEVEL = 1
        def set_level(value):
            global LEVEL
            LEVEL = value""",
    "table.txt": "9",
}
# Each case has the number that its kernel must store, and its source.
CASES = {
    "counted by a class": (3, """
        class Band:
            count = 0
            def __init_subclass__(cls): Band.count += 1
        class Red(Band): pass
        class Green(Band): pass
        class Blue(Band): pass
        GAIN = Band.count
        @KERNEL"""),
    "drawn from a seeded generator": (71, """
        np.random.seed(0)
        np.random.rand()
        GAIN = int(100 * np.random.rand())
        @KERNEL"""),
    "filled through a view": (7, """
        TABLE = np.zeros(4, np.int32)
        np.reshape(TABLE, (2, 2))[0, 0] = 7
        GAIN = int(TABLE[0])
        @KERNEL"""),
    "read back from a file that it writes": (40, """
        with open("new.txt", "w") as file:
            file.write("40")
        GAIN = int(open("new.txt").read()) if os.path.exists("new.txt") else 1
        @KERNEL"""),
    "read back from a file that it replaces": (3, """
        np.savetxt("table.txt", [3, 3])
        GAIN = int(np.loadtxt("table.txt")[0])
        @KERNEL"""),
    "as at the end, with no launch": (5, """
        GAIN = 2
        @KERNEL
        GAIN = 5"""),
    "as at the first launch": (2, """
        GAIN = 2
        @KERNEL
        kernel.forall(1)(out)
        GAIN = 5
        kernel[1, 1](out)"""),
    "as at a launch whose arguments need a GPU": (2, """
        GAIN = 2
        @KERNEL
        DATA = cuda.device_array(9)
        kernel[DATA.size, 1](DATA)
        GAIN = 5"""),
    "as at a launch in a function": (4, """
        import settings
        @cuda.jit
        def kernel(x): x[0] = settings.LEVEL
        def launch(): kernel[1, 1](np.zeros(1))
        settings.set_level(4)
        launch()
        settings.LEVEL = 5"""),
    "as at its definition, with a signature": (2, """
        GAIN = 2
        @cuda.jit("void(int32[::1])")
        def kernel(x): x[0] = GAIN
        GAIN = 5"""),
    "an array as at the first launch": (1, """
        TABLE = np.ones(2, np.int32)
        @cuda.jit
        def kernel(x): x[0] = TABLE[0]
        kernel[1, 1](out)
        TABLE *= 3"""),
    "a device function as at its first caller's launch": (2, """
        GAIN = 2
        @cuda.jit(device=True)
        def HELPER(): return GAIN
        @cuda.jit
        def OTHER(x): x[0] = HELPER()
        @cuda.jit
        def kernel(x): x[0] = HELPER()
        OTHER[1, 1](out)
        GAIN = 5"""),
    "not launched by a branch that is not taken": (5, """
        GAIN = 2
        @KERNEL
        if GAIN > 2:
            kernel[1, 1](out)
        GAIN = 5"""),
    "set again after a line that fails": (6, """
        GAIN = cuda.get_current_device().WARP_SIZE
        GAIN = 6
        @KERNEL"""),
    "an array that skipped lines only read": (1, """
        TABLE = np.ones(2, np.int32)
        @cuda.jit
        def kernel(x): x[0] = TABLE[0]
        cuda.to_device(TABLE)
        print(TABLE, no_such_name)
        no_such_name(TABLE.copy(), TABLE * 2, TABLE[0], len(TABLE))"""),
    "an array that host code plots and checks against": (1, """
        TABLE = np.ones(2, np.int32)
        @cuda.jit
        def kernel(x): x[0] = TABLE[0]
        plt.plot(TABLE)
        if __name__ == "__main__":
            assert np.allclose(np.convolve(out, TABLE), TABLE)"""),
    "the fallback for a package that a function misses": (17, """
        def load():
            try:
                from missed_by_a_function import gain
            except ImportError:
                return 17
        GAIN = load()
        @KERNEL"""),
    "the shape of an array that a launch fills": (8, """
        FRAME = np.zeros(8)
        no_such_name(FRAME)
        GAIN = FRAME.shape[0]
        @KERNEL"""),
    "a setting beside one that a skipped line reads": (16, """
        CONFIG = {"path": "a.png", "gain": 16}
        no_such_name(CONFIG["path"], CONFIG.get("path"))
        GAIN = CONFIG["gain"]
        @KERNEL"""),
    "made by a function that might plot": (9, """
        import no_such_package as PLOT
        def make(show=False):
            if show:
                PLOT.show()
            return 9
        GAIN = make()
        @KERNEL"""),
    "the fallback for a missing package": (100, """
        try:
            from no_such_package import GAIN
        except ImportError:
            GAIN = 100
        @KERNEL"""),
    "the fallback for an error of its own": (3, """
        try:
            GAIN = int("three")
        except ValueError:
            GAIN = 3
        @KERNEL"""),
    "as if the packages for a GPU were there": (32, """
        try:
            import cupy, cupyx
            cuda.select_device(0)
            GAIN = 32
        except Exception:
            GAIN = 1
        @KERNEL"""),
    "as if a package beside numba were there": (32, """
        try:
            import no_such_package, numba
            GAIN = 32
        except ImportError:
            GAIN = 1
        @KERNEL"""),
    "one of CuPy's scalar types": (44, """
        import cupy as cp
        GAIN = cp.uint8(44)
        @cuda.jit
        def kernel(x: cp.ndarray): x[0] = cp.int32(GAIN)"""),
    "in a branch that needs a GPU": (11, """
        if len(cuda.gpus) > 0:
            GAIN = 11
            @KERNEL
            kernel[1, 1](out)
        else:
            GAIN = 0
        GAIN = 12"""),
    "in a class that cannot be made": (12, """
        GAIN = 12
        class Model(no_such_name):
            GAIN = 0
            @staticmethod
            @KERNEL"""),
    "in a function that is not called": (16, """
        def run(data):
            step = 8
            GAIN = 2 * step
            @cuda.jit(device=True)
            def helper(): return GAIN
            @cuda.jit
            def kernel(x): x[0] = helper()
            kernel[1, 1](data)"""),
    "from a factory": (21, """
        def make(value):
            @cuda.jit
            def made(x): x[0] = value
            return made
        kernel = make(21)"""),
    "set only under main": (14, """
        @KERNEL
        if __name__ == "__main__":
            GAIN = 14"""),
    "changed under main after its launch": (6, """
        GAIN = 6
        @KERNEL
        if __name__ == "__main__":
            import numpy as np
            print(GAIN)
            kernel[1, 1](out)
            GAIN = 7"""),
    "beside options that are read under main": (18, """
        GAIN = 18
        @KERNEL
        if __name__ == "__main__":
            options = vars(parser.parse_args())"""),
    "after host code that exits or waits for input": (13, """
        raise SystemExit("needs a camera")
        while True:
            input()
        GAIN = 13
        @KERNEL"""),
}  # fmt: skip


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cases")
    job, names, _ = cases_job(folder, {case: source for case, (_, source) in CASES.items()}, FILES)
    kernels = {kernel.name: kernel for kernel in compile_kernels(job, folder / ".cache")}
    return folder, {case: kernels[name] for case, name in names.items()}


@pytest.mark.parametrize("case", CASES)
def test_a_kernel_and_its_checked_build_have_the_value(compiled, case):
    folder, kernels = compiled
    checked = find_debug_info(kernels[case].ptx, folder / ".cache").checked
    assert stored_number(kernels[case].ptx) == stored_number(checked.ptx) == CASES[case][0]


def test_one_warning_lists_the_lines_that_were_skipped(compiled):
    (warning,) = [each for kernel in compiled[1].values() for each in kernel.warnings]
    assert "a missing package at settings.py:1" in warning.message and "a_missing_package" in warning.message
    assert "missed_by_a_function" in warning.message
    assert "no GPU at script.py:" in warning.message


def test_the_module_wrote_only_to_a_copy_of_the_job(compiled):
    assert (compiled[0] / "table.txt").read_text() == "9" and not (compiled[0] / "new.txt").exists()
