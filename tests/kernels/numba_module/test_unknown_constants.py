"""A kernel whose constant might differ on a machine with a GPU is refused, at the line that is in the way."""

import pytest

from support.kernel_cases import cases_job
from upmass.core.errors import JobError
from upmass.kernels import compile_kernels, compiler

FILES = {
    "settings.py": "LEVEL = SCALE = 1",
    "tuning.py": "first = second = 1\ndef tune():\n    global second\n    second = 5  # here",
    "measured.py": "from numba import cuda\nwarp = cuda.get_current_device().WARP_SIZE  # here",
    "result.txt": "9",
}
# Each case has words of its refusal, and its source, in which the line to blame is marked.
CASES = {
    "asks the GPU": ("needs a GPU", """
        GAIN = 4
        GAIN = cuda.get_current_device().WARP_SIZE  # here
        @KERNEL"""),
    "follows from a missing package": ("No module named 'no_such_package'", """
        import no_such_package as PACKAGE
        GAIN = PACKAGE.gain  # here
        @KERNEL"""),
    "needs more of CuPy than its types": ("needs a GPU", """
        import cupy
        GAIN = cupy.ones(3).size  # here
        @KERNEL"""),
    "falls back for want of a GPU": ("needs a GPU", """
        try:
            GAIN = cuda.get_current_device().WARP_SIZE  # here
        except Exception:
            GAIN = 1
        @KERNEL"""),
    "falls back in a function": ("needs a GPU", """
        def has_gpu():
            try:
                return bool(cuda.current_context())
            except Exception:
                return False
        GAIN = 32 if has_gpu() else 10  # here
        @KERNEL"""),
    "is set in a branch that needs a GPU": ("needs a GPU", """
        GAIN = 1
        if len(cuda.gpus) > 1:
            GAIN = 2  # here
        @KERNEL"""),
    "is replaced by a star import": ("needs a GPU", """
        warp = 1
        from measured import *
        @cuda.jit
        def kernel(x): x[0] = warp"""),
    "is half filled": ("ZeroDivisionError", """
        TABLE = np.zeros(4)
        TABLE[0] = 1 / 0  # here
        @cuda.jit
        def kernel(x): x[0] = cuda.const.array_like(TABLE)[0]"""),
    "is filled by a launch through a view": ("needs a GPU", """
        TABLE = np.zeros(4, np.int32)
        VIEW = TABLE[:2]
        @cuda.jit
        def FILL(x): x[0] = 1
        FILL[1, 1](VIEW)
        GAIN = int(TABLE[0])  # here
        @KERNEL"""),
    "is filled from a launch's result": ("only reads the array or object that it is given", """
        TABLE, RESULT = np.zeros(1, np.int32), np.zeros(1, np.int32)
        no_such_name(RESULT)
        np.copyto(TABLE, RESULT)  # here
        @cuda.jit
        def kernel(x): x[0] = TABLE[0]"""),
    "is worked out by a function for the CPU from a launch's result": ("NameError", """
        from numba import jit
        RESULT = np.zeros(1, np.int32)
        @jit
        def FIRST(): return RESULT[0]
        no_such_name(RESULT)
        GAIN = FIRST()  # here
        @KERNEL"""),
    "is an attribute that a skipped method sets": ("NameError", """
        class Config:
            gain = 1
            def load(self): self.gain = no_such_name()
        CONFIG = Config()
        CONFIG.load()
        GAIN = CONFIG.gain  # here
        @KERNEL"""),
    "is drawn after a draw that was skipped": ("NameError", """
        random.seed(0)
        no_such_name(random.random())
        GAIN = random.randrange(9)  # here
        @KERNEL"""),
    "is read from a file that a skipped line writes": ("should have written", """
        np.savetxt("result.txt", no_such_name)
        GAIN = int(np.loadtxt("result.txt"))  # here
        @KERNEL"""),
    "takes too long": ("more than 3 s", """
        GAIN = __import__("time").sleep(600)  # here
        @KERNEL"""),
    "changes after a launch that may have happened": ("may have compiled", """
        GAIN = 2
        @KERNEL
        for _ in range(no_such_name):
            kernel[1, 1](out)
        GAIN = 5  # here"""),
    "changes after a function may have launched its own kernel": ("may have compiled", """
        GAIN = 2
        def run():
            data = cuda.device_array(1)
            @KERNEL
            kernel[1, 1](data)
        run()
        GAIN = 5  # here"""),
    "of an overload changes after the launch": ("may have compiled", """
        from numba.extending import overload
        GAIN = 2
        def HELPER(): pass
        @overload(HELPER)
        def implement(): return lambda: GAIN
        @cuda.jit
        def kernel(x): x[0] = HELPER()
        kernel[1, 1](out)
        GAIN = 5  # here"""),
    "is set by the function that launches": ("does not run here", """
        GAIN = 5
        @KERNEL
        def measure(x):
            global GAIN
            GAIN = x.size  # here
            kernel[1, 1](x)"""),
    "is set under main": ("__main__", """
        GAIN = 1
        @KERNEL
        if __name__ == "__main__":
            GAIN = 5  # here
            kernel[1, 1](out)"""),
    "is set under main within a try": ("__main__", """
        GAIN = 1
        @KERNEL
        try:
            if __name__ != "__main__":
                pass
            else:
                GAIN = 5  # here
        finally:
            pass"""),
    "is set by a function under main": ("__main__", """
        GAIN = 1
        @KERNEL
        def set_gain():
            global GAIN
            GAIN = 4  # here
        if __name__ == "__main__":
            set_gain()"""),
    "is set in another module under main": ("__main__", """
        import settings
        @cuda.jit
        def kernel(x): x[0] = settings.LEVEL
        if __name__ == "__main__":
            settings.LEVEL = 4  # here"""),
    "is set through a name that is imported under main": ("__main__", """
        import tuning
        @cuda.jit
        def kernel(x): x[0] = tuning.first
        if __name__ == "__main__":
            import tuning as ALIAS
            ALIAS.first = 4  # here"""),
    "is set by a function that is imported in a function": ("__main__", """
        @cuda.jit
        def kernel(x): x[0] = tuning.second
        def prepare():
            from tuning import tune
            tune()
        if __name__ == "__main__":
            prepare()"""),
    "is set through its module under main": ("__main__", """
        @cuda.jit
        def kernel(x): x[0] = settings.SCALE
        if __name__ == "__main__":
            setattr(settings, "scale".upper(), 4)  # here"""),
    "is passed on under main": ("__main__", """
        TABLE = np.ones(2, np.int32)
        @cuda.jit
        def kernel(x): x[0] = TABLE[0]
        if __name__ == "__main__":
            for row in TABLE.reshape(1, 2):  # here
                row *= 4"""),
    "is an argument of the function around": ("defined in make(), and uses size", """
        def make(size):
            @cuda.jit  # here
            def kernel(x): x[0] = size"""),
    "is an array of the function around": ("uses weights", """
        def make():
            weights = np.zeros(2)
            weights[0] = 1
            @cuda.jit  # here
            def kernel(x): x[0] = weights[0]"""),
    "belongs to one of two kernels of one name": ("each define", """
        def first():
            @cuda.jit  # here
            def kernel(x): x[0] = 1
        def second():
            @cuda.jit
            def kernel(x): x[0] = 2"""),
    "goes to a factory that fails": ("needs a GPU", """
        kernel = print(cuda.current_context())  # here"""),
}  # fmt: skip


@pytest.fixture(scope="module")
def refusals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cases")
    job, names, _ = cases_job(folder, {case: source for case, (_, source) in CASES.items()}, FILES)
    with pytest.MonkeyPatch.context() as patch, pytest.raises(JobError) as raised:
        patch.setattr(compiler, "STATEMENT_SECONDS", 3)
        compile_kernels(job, folder / ".cache")
    problems = {each.message.partition(":")[0]: each for each in raised.value.problems}
    return folder, {case: problems.get(f"kernel {name}") for case, name in names.items()}


@pytest.mark.parametrize("case", CASES)
def test_a_kernel_is_refused_when_its_constant(refusals, case):
    folder, problem = refusals[0], refusals[1][case]
    assert problem and problem.severity == "error" and problem.fix
    assert CASES[case][0] in str(problem)
    blamed = (folder / problem.file).read_text().splitlines()[problem.line - 1]
    assert blamed.endswith("# here"), problem
