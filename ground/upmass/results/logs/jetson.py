"""Failures of TensorRT and of the Tegra's own libraries. `failures.py` gives them their order."""

from upmass.core.board import BOARD
from upmass.results.logs.patterns import FailurePattern

# How TensorRT's loggers mark an error: Python's, the samples', DeepStream's and jetson-inference's.
_TENSORRT_ERROR = (
    r"(?-i:\[TensorRT\] (?:INTERNAL.)?ERROR|\[[EF]\] +\[TRT\]"
    r"|\[TRT\] +\[[EF]\]|ERROR:? +\[TRT\]|\[TRT\] +ERROR)"
)

# These often end in "Cannot allocate memory", although there is enough memory.
DEVICE_NODE = FailurePattern(
    "no_device",
    "A device of the Tegra could not be opened",
    "Its node under /dev is missing, or this user may not open it. `upmass probe` shows whether the "
    "GPU can be used.",
    r"initialize nvrm channel|create (?:ddk|nv)vic session|NvRm\w+: (?:could not|can't|unable to|NvError)",
    r"(?:can't|cannot|could not|couldn't|failed to|unable to) open\b.*/dev/(?:nv|tegra|video)",
    r"/dev/(?:nv|tegra|video)\S*.*(?:no such (?:file|device)|cannot allocate memory|not found|open failed)",
)

# The driver writes these to the kernel's log.
GPU_FAULT = FailurePattern(
    "kernel_fault",
    "The GPU's driver reported a fault in a kernel, such as an access to unmapped memory",
    "Check each index's range, and that no array is freed while a kernel uses it.",
    r"(?:gk20a|nvgpu|gm20b).*(?:mmu.fault|(?:sm|gr|gpc|tpc).exception|error notifier set to (?:13|31)\b)",
    r"\bXid \([^)]*\): (?:13|31)\b",
)

TENSORRT_MEMORY = (
    rf"{_TENSORRT_ERROR}.*out ?of ?memory|Cuda Error in \w+: 2\b|\bCuda failure: 2\b|\(OutOfMemory\b"
)

TENSORRT = (
    FailurePattern(
        "cuda_library",
        "TensorRT could not load an engine",
        "An engine runs only on the TensorRT and the GPU that built it. Build it on board, "
        f"with TensorRT {BOARD.tensorrt}.",
        r"engine plan file is (?:not compatible|generated on an incompatible)"
        r"|Serialization (?:Error|assertion)",
        r"(?:version|magic) tag does not match|Deserialize the cuda engine failed"
        r"|failed to deserialize.*engine",
    ),
    FailurePattern(
        "cuda_library",
        "TensorRT found no way to run a layer",
        "Give the builder a larger workspace (max_workspace_size), or a smaller batch. The "
        "board has 2 GB in all.",
        r"Try increasing the workspace size|could not find any implementation for node",
    ),
    FailurePattern(
        "cuda_library",
        "TensorRT could not read the network",
        f"The board's TensorRT {BOARD.tensorrt} takes ONNX up to opset 9, and few layers. "
        "Export the network again, or fly it under [models].",
        r"No importer registered for op|getPluginCreator could not find|Plugin not found, are the plugin",
        r"\bUffParser: (?:validator|parser|graph|unsupported|invalid|could)"
        r"|Network must have at least one output",
        r"(?:ModelImporter|builtin_op_importers|onnx2trt_utils)\.[ch]pp:\d+ In function"
        r"|Unsupported ONNX data type",
        r"(?:failed to|could not) parse (?:the )?(?:onnx|uff|caffe|deploy file)",
        r"While parsing node number \d|\bIn node -?\d+ \(\w+\): |\bCaffeParser: (?:error|could)",
        r"(?-i:\b(?:UNSUPPORTED_(?:NODE|GRAPH)|INVALID_(?:NODE|GRAPH)): )",
        r"Weights for layer \S+ doesn't exist",
    ),
    FailurePattern(
        "cuda_library",
        "TensorRT reported an error",
        f"Look the message up for TensorRT {BOARD.tensorrt}. An engine that fails to build or load is null, "
        "so a crash may follow.",
        _TENSORRT_ERROR,
        r"(?-i:\bError Code \d+: \w+ (?:\w+ )?(?:\(|Error)|Parameter check failed at: |(?:Cudnn"
        r"|Cublas|Cask) Error in )",
        r"\[(?:TRT|GIE)\] +(?:device GPU, )?(?:failed to |\d+: \[)|: E \S+/trt_logger",
        r"(?-i:\b(?:FAILED_(?:EXECUTION|ALLOCATION|INITIALIZATION)|INVALID_(?:CONFIG|STATE)): )",
        r"INTERNAL_ERROR: Assertion|\bEngine (?:could not be created|creation failed|set ?up failed)",
    ),
)

MEDIA = FailurePattern(
    "media",
    "The Tegra's camera, video or buffer library failed",
    "The GPU's payload has no camera and no display. Take frames from files, and release each buffer once.",
    r"\b(?:nvbuf_utils|nvbufsurface|nvbufsurftransform|NvMM\w+|NvEGL\w+"
    r"|nvvidconv)\b.*\b(?:failed|not found|error|invalid)",
    r"\((?:Argus|NvCamV4l2|NvOdmDevice)\) Error|\bSCF: Error|Error generated\. /dvs/|\bNvBuffer\w+ failed",
    r"(?-i:^\s*ERROR:? from \w)|erroneous pipeline: |^\[gstreamer\] .*\b(?:failed to|ERROR)"
    r"|\bVIDIOC_\w+\W+(?:failed|error|cannot)",
)
