"""Arranges NVIDIA's 11.8 samples as the board's CUDA 10.0 has them. Only the Makefiles are changed."""

import re
import shutil
from pathlib import Path

from upmass.core.board import BOARD

# The samples of CUDA 10.0 for the Jetson that 11.8 still has, by their folders on the board. The others are
# left out, so that a job cannot pass on a sample that the board lacks. The board also has BiCGStab,
# boundSegmentsNPP, jpegNPP and EGLStreams_CUDA_Interop, which 11.8 has dropped.
FOLDERS = {
    "0_Simple": """
        asyncAPI cdpSimplePrint cdpSimpleQuicksort clock cppIntegration cppOverload cudaOpenMP
        fp16ScalarProduct inlinePTX matrixMul matrixMulCUBLAS matrixMulDrv simpleAssert
        simpleAtomicIntrinsics simpleCallback simpleCooperativeGroups simpleCubemapTexture simpleCudaGraphs
        simpleLayeredTexture simpleMPI simpleMultiCopy simpleMultiGPU simpleOccupancy
        simplePitchLinearTexture simplePrintf simpleSeparateCompilation simpleStreams simpleSurfaceWrite
        simpleTemplates simpleTexture simpleTextureDrv simpleVoteIntrinsics simpleZeroCopy template
        UnifiedMemoryStreams vectorAdd vectorAddDrv
    """,
    "1_Utilities": """
        bandwidthTest deviceQuery deviceQueryDrv p2pBandwidthLatencyTest UnifiedMemoryPerf
    """,
    "2_Graphics": """
        bindlessTexture Mandelbrot marchingCubes simpleGL simpleGLES simpleGLES_EGLOutput simpleTexture3D
        volumeFiltering volumeRender
    """,
    "3_Imaging": """
        bicubicTexture bilateralFilter boxFilter convolutionFFT2D convolutionSeparable convolutionTexture
        dct8x8 dwtHaar1D dxtc EGLStream_CUDA_CrossGPU EGLSync_CUDAEvent_Interop histogram HSOpticalFlow
        imageDenoising postProcessGL recursiveGaussian simpleCUDA2GL SobelFilter stereoDisparity
    """,
    "4_Finance": """
        binomialOptions BlackScholes MonteCarloMultiGPU quasirandomGenerator SobolQRNG
    """,
    "5_Simulations": """
        fluidsGL fluidsGLES nbody nbody_opengles oceanFFT particles smokeParticles
    """,
    "6_Advanced": """
        alignedTypes cdpAdvancedQuicksort cdpBezierTessellation cdpQuadtree concurrentKernels eigenvalues
        fastWalshTransform FDTD3d FunctionPointers interval lineOfSight matrixMulDynlinkJIT mergeSort
        newdelete ptxjit radixSortThrust reduction scalarProd scan segmentationTreeThrust shfl_scan
        simpleHyperQ sortingNetworks threadFenceReduction threadMigration transpose warpAggregatedAtomicsCG
    """,
    "7_CUDALibraries": """
        batchCUBLAS boxFilterNPP cannyEdgeDetectorNPP conjugateGradient conjugateGradientPrecond
        conjugateGradientUM cuSolverDn_LinearSolver cuSolverRf cuSolverSp_LinearSolver
        cuSolverSp_LowlevelCholesky cuSolverSp_LowlevelQR FilterBorderControlNPP freeImageInteropNPP
        histEqualizationNPP MC_EstimatePiInlineP MC_EstimatePiInlineQ MC_EstimatePiP MC_EstimatePiQ
        MC_SingleAsianOptionP MersenneTwisterGP11213 randomFog simpleCUBLAS simpleCUBLASXT simpleCUFFT
        simpleCUFFT_2d_MGPU simpleCUFFT_MGPU
    """,
}
_UNUSED = shutil.ignore_patterns("doc", ".vscode", "*.sln", "*.vcxproj")

_ARCHITECTURES = " ".join(BOARD.sample_architectures)
# Dynamic parallelism and half precision are not available on the two oldest architectures, sm_30 and sm_32.
_NEWER_SAMPLES = re.compile(r"cdp.*|fp16ScalarProduct")
_NEWER_ARCHITECTURES = " ".join(BOARD.sample_architectures[2:])

# These samples build on the board but not here, so they get a Makefile that makes the verdict unknown.
_LEFT_OUT_BY_DEBIAN = {"interval": "boost", "matrixMulDynlinkJIT": "cuda_drvapi_dynlink.c"}
_FOR_CUDA_11_ONLY = "reduction"
_CANNOT_BUILD = """all:
\t@echo '{{"unsupported": "the sample {name}, as {reason}"}}' >>$$UPMASS_RECORDS
\t@false
"""

# A sample's Makefile skips the build if it finds no OpenGL or FreeImage. The board may have them, so the
# Makefile is edited to record the skip, which makes the verdict unknown.
_LOOKS_FOR_LIBRARY = re.compile(r"findgl|findegl|freeimage")
_RECORD_SKIP = (
    r"^EXEC \?= @echo .*",
    r"""\g<0>
$(shell echo '{"unsupported": "a sample that needs OpenGL or FreeImage"}' >>$${UPMASS_RECORDS:-/dev/null})""",
)

# Each is a pattern and its replacement, and they apply in this order.
_EVERY_MAKEFILE = [(r"\$\(shell uname -m\)", BOARD.processor)]
_TOP_MAKEFILE = [
    (r"^export CUDA_(SEARCH_)?PATH\b.*\n", ""),  # Debian points these at its own toolkit
    (r"find Samples\b", f"find {' '.join(FOLDERS)}"),
]
_SAMPLE_MAKEFILE = [
    (r"^CUDA_PATH\s*\?=.*", f"CUDA_PATH ?= {BOARD.cuda_folder}"),
    (r"\.\./\.\./\.\./Common/UtilNPP", "../common/UtilNPP"),
    (r"\.\./\.\./\.\./Common", "../../common/inc"),
    (r"\.\./\.\./\.\./bin", "../../bin"),
    # nvcc 10.0 has no --threads. The board's Makefiles leave the dialect to gcc 7, which has all of C++11.
    (r" --threads \d+| --std=c\+\+11", ""),
    (r"^ALL_CCFLAGS \+=\n", ""),
]


def lay_out(source: Path, target: Path) -> None:
    """Create `target` from `source`, a tree with NVIDIA's `Samples`, `Common` and `Makefile`."""
    _copy_common(source / "Common", target)
    shutil.copyfile(source / "Makefile", target / "Makefile")
    _edit(target / "Makefile", _TOP_MAKEFILE)
    found = {sample.name: sample for sample in source.glob("Samples/*/*")}
    for folder, names in FOLDERS.items():
        (target / folder).mkdir(exist_ok=True)
        for name in found.keys() & names.split():
            _copy_sample(found[name], target / folder / name)
            # When a sample is run from bin/, it looks for its data files in the layout of version 11.8.
            if (found[name] / "data").is_dir():
                _link(target / "Samples" / name, f"../{folder}/{name}")
    _link(target / "Common" / "data", "../common/data")


def _copy_common(common: Path, target: Path) -> None:
    elsewhere = shutil.ignore_patterns("*.cpp", "data", "lib", "UtilNPP")
    shutil.copytree(common, target / "common/inc", ignore=elsewhere)
    shutil.copytree(common / "data", target / "common/data")
    shutil.copytree(common / "UtilNPP", target / "7_CUDALibraries/common/UtilNPP")
    (target / "common/src").mkdir()
    for file in common.glob("*.cpp"):
        shutil.copy(file, target / "common/src")


def _copy_sample(source: Path, target: Path) -> None:
    shutil.copytree(source, target, ignore=_UNUSED)
    if reason := _why_it_cannot_build(target):
        (target / "Makefile").write_text(_CANNOT_BUILD.format(name=target.name, reason=reason), "utf-8")
        return
    architectures = _NEWER_ARCHITECTURES if _NEWER_SAMPLES.fullmatch(target.name) else _ARCHITECTURES
    edits = [*_SAMPLE_MAKEFILE, (r"^SMS \?= \d.*", f"SMS ?= {architectures}")]
    if _LOOKS_FOR_LIBRARY.search((target / "Makefile").read_text(encoding="utf-8")):
        edits.append(_RECORD_SKIP)
    _edit(target / "Makefile", edits)


def _why_it_cannot_build(sample: Path) -> str | None:
    if sample.name == _FOR_CUDA_11_ONLY:
        return "this version of it uses an interface that only CUDA 11 had"
    if not (sample / _LEFT_OUT_BY_DEBIAN.get(sample.name, "")).exists():
        return "Debian leaves some of its files out"
    return None


def _edit(makefile: Path, edits: list[tuple[str, str]]) -> None:
    text = makefile.read_text(encoding="utf-8")
    for pattern, replacement in _EVERY_MAKEFILE + edits:
        text = re.sub(pattern, replacement, text, flags=re.MULTILINE)
    makefile.write_text(text, encoding="utf-8")


def _link(path: Path, to: str) -> None:
    path.parent.mkdir(exist_ok=True)
    path.symlink_to(to)
