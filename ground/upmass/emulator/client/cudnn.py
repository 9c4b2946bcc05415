"""The calls of cuDNN that upmass_onboard.cudnn makes. It refuses what the board's version refuses."""

from ctypes import c_float, c_int
from typing import Any, Dict, List, Optional

from .connection import server
from .library import put

BAD_PARAM, EXECUTION_FAILED, NOT_SUPPORTED = 3, 8, 9
RELU, IDENTITY = 1, 5
IMPLICIT_GEMM, IMPLICIT_PRECOMP_GEMM = 0, 1
ALGORITHM_RECORD_BYTES = 48


def _scale(address: int) -> float:
    return c_float.from_address(address).value


class Cudnn:
    """Each method is a cuDNN call. It returns a status, or None for success."""

    def __init__(self) -> None:
        self.descriptors: Dict[int, Any] = {}

    def _create(self, handle: int) -> None:
        self.descriptors[len(self.descriptors) + 1] = None
        put(handle, len(self.descriptors))

    def cudnnCreate(self, handle: int) -> None:
        server.start("cuDNN")
        self._create(handle)

    cudnnCreateTensorDescriptor = cudnnCreateFilterDescriptor = _create
    cudnnCreateConvolutionDescriptor = cudnnCreateActivationDescriptor = _create

    def _set_shape(self, descriptor: int, first: int, second: int, *shape: int) -> Optional[int]:
        """`first` and `second` are the layout and the type, in either order. Both are 0 for NCHW float32."""
        self.descriptors[descriptor] = shape
        return NOT_SUPPORTED if first or second else BAD_PARAM if min(shape) < 1 else None

    cudnnSetTensor4dDescriptor = cudnnSetFilter4dDescriptor = _set_shape

    def cudnnSetConvolution2dDescriptor(self, descriptor: int, *words: int) -> Optional[int]:
        self.descriptors[descriptor] = [1, *words[:6]]
        return BAD_PARAM if min(words[:2]) < 0 or min(words[2:6]) < 1 or words[6:] != (1, 0) else None

    def cudnnSetConvolutionGroupCount(self, descriptor: int, groups: int) -> None:
        self.descriptors[descriptor][0] = groups

    def cudnnSetConvolutionMathType(self, descriptor: int, kind: int) -> Optional[int]:
        return BAD_PARAM if kind > 2 else None

    def cudnnSetActivationDescriptor(self, descriptor: int, mode: int, *words: int) -> None:
        self.descriptors[descriptor] = mode

    def _list_algorithms(self, *words: int) -> None:
        count, records = words[-2:]
        for index, algorithm in enumerate((IMPLICIT_PRECOMP_GEMM, IMPLICIT_GEMM)):
            put(records + index * ALGORITHM_RECORD_BYTES, algorithm, c_int)
        put(count, 2, c_int)

    def _no_workspace(self, *words: int) -> None:
        put(words[-1], 0)

    cudnnGetConvolutionForwardAlgorithm_v7 = cudnnGetConvolutionBackwardDataAlgorithm_v7 = _list_algorithms
    cudnnGetConvolutionForwardWorkspaceSize = cudnnGetConvolutionBackwardDataWorkspaceSize = _no_workspace

    def _tensors(self, *words: int) -> List[Any]:
        """Turn alternating descriptors and addresses into the (shape, address) pairs for the server."""
        return [(self.descriptors[shape], address) for shape, address in zip(words[::2], words[1::2])]

    def cudnnConvolutionForward(self, handle: int, alpha: int, *words: int) -> Optional[int]:
        if (_scale(alpha), _scale(words[8])) != (1, 0):
            return NOT_SUPPORTED
        server.ask("convolve", self.descriptors[words[4]], *self._tensors(*words[:4], *words[9:]))
        return None

    def cudnnConvolutionBiasActivationForward(self, handle: int, alpha: int, *words: int) -> Optional[int]:
        algorithm, z_scale, mode = words[5], _scale(words[8]), self.descriptors[words[13]]
        allowed = mode == RELU or (mode, algorithm) == (IDENTITY, IMPLICIT_PRECOMP_GEMM)
        if not allowed or _scale(alpha) != 1 or z_scale not in (0, 1):
            return NOT_SUPPORTED
        x, w, z, bias, y = self._tensors(*words[:4], *words[9:13], *words[14:])
        server.ask(
            "convolve", self.descriptors[words[4]], x, w, y, [bias, z] if z_scale else [bias], mode == RELU
        )
        return None

    def cudnnConvolutionBackwardData(self, handle: int, alpha: int, *words: int) -> Optional[int]:
        if (_scale(alpha), _scale(words[8])) != (1, 0):
            return NOT_SUPPORTED
        w, x, y = self._tensors(*words[:4], *words[9:])
        server.ask("convolve_transposed", self.descriptors[words[4]], x, w, y)
        return None
