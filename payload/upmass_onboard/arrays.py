"""Arrays in the GPU's memory: always contiguous, in C order."""

from array import array
from ctypes import c_size_t, py_object, pythonapi
from struct import calcsize, pack
from typing import TYPE_CHECKING, Any, Optional, Sequence, Union

from upmass_onboard.driver import Owned, call

if TYPE_CHECKING:
    Shape = Union[int, Sequence[int]]

# struct's code for each dtype.
CODES = {
    "bool": "?",
    "int8": "b",
    "uint8": "B",
    "int16": "h",
    "uint16": "H",
    "int32": "i",
    "uint32": "I",
    "int64": "q",
    "uint64": "Q",
    "float32": "f",
    "float64": "d",
    "complex64": "ff",
    "complex128": "dd",
    "xoroshiro128p": "QQ",
}
_DTYPES = {code: dtype for dtype, code in CODES.items()}
_DTYPES.update(l="int64", L="uint64", c="uint8", Zf="complex64", Zd="complex128")


def pack_scalar(value: Any, dtype: str) -> bytes:
    """Pack a scalar. Its dtype may also be float16 (code "e"), which arrays do not support."""
    try:
        return pack(CODES.get(dtype, "e"), *((value.real, value.imag) if dtype[0] == "c" else (value,)))
    except Exception:
        raise ValueError("%r does not fit %s" % (value, dtype)) from None


def _dtype_of(view: memoryview) -> str:
    return _DTYPES.get(view.format.lstrip("@=<"), view.format)


class DeviceArray:
    """Has shape, dtype, ndim, size, itemsize, nbytes, strides, and `pointer`, its address on the GPU."""

    def __init__(
        self, shape: "Shape", dtype: str = "float32", memory: Optional[Owned] = None, pointer: int = 0
    ) -> None:
        if dtype not in CODES:
            raise TypeError("dtype %r is not one of %s" % (dtype, ", ".join(CODES)))
        self.shape = (shape,) if isinstance(shape, int) else tuple(shape)
        if not all(isinstance(length, int) and length >= 0 for length in self.shape):
            raise ValueError("shape %r needs integers from 0 up" % (shape,))
        self.dtype = dtype
        self.ndim = len(self.shape)
        self.itemsize = self.nbytes = calcsize(CODES[dtype])
        self.strides: Sequence[int] = ()
        for length in self.shape[::-1]:
            self.strides = (self.nbytes, *self.strides)
            self.nbytes *= length
        self.size = self.nbytes // self.itemsize
        # Views share this, so the memory lives as long as the last of them.
        self._memory = memory or Owned("cuMemFree_v2", "cuMemAlloc_v2", self.nbytes or 1)
        self.pointer = pointer or self._memory.handle.value
        # These are computed once, to keep launches quick: the array's type, a cache key, and the fields that
        # numba passes for an array (meminfo and parent stay 0).
        self._kind = dtype, self.ndim
        self._key = dtype + str(self.shape)
        fields = (self.size, self.itemsize, self.pointer, *self.shape, *self.strides)
        self._packed = pack("16x%dQ" % len(fields), *fields)

    @property
    def full_scale(self) -> int:
        """The value of full brightness: the maximum that an image's file states, else the dtype's, or 1."""
        bits = 8 * self.itemsize - (self.dtype[0] == "i") if "int" in self.dtype else 1
        return self._memory.full_scale or (1 << bits) - 1

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Union[int, slice]) -> Any:
        """A view of some rows or of one. One element of a 1-D array comes back as a number."""
        rows: Any = range(len(self))[index]
        shape = self.shape[1:]
        if isinstance(index, slice):
            if rows.step != 1:
                raise IndexError("a slice cannot have a step")
            rows, shape = rows.start, (len(rows), *shape)
        view = DeviceArray(shape, self.dtype, self._memory, self.pointer + rows * self.strides[0])
        if shape:
            return view
        parts = view.copy_to_host()
        return complex(*parts) if parts[1:] else parts[0]

    def reshape(self, *shape: Any) -> "DeviceArray":
        """A view with another shape. One length may be -1."""
        if not isinstance(shape[0], int):
            (shape,) = shape
        known = 1
        for length in shape:
            known *= abs(length) or 1
        lengths = [self.size // known if length == -1 else length for length in shape]
        view = DeviceArray(lengths, self.dtype, self._memory, self.pointer)
        if view.size != self.size:
            raise ValueError("shape %r does not fit %d elements" % (shape, self.size))
        return view

    def _address(self, other: Any) -> int:
        """Check that a device array or host buffer matches this array, and return its data's address."""
        if isinstance(other, DeviceArray):
            dtype, nbytes, address = other.dtype, other.nbytes, other.pointer
        else:
            # Use the buffer protocol, since from_buffer refuses read-only data and from_buffer_copy copies.
            fields = (c_size_t * 10)()
            view = memoryview(other)
            pythonapi.PyObject_GetBuffer(py_object(view), fields, 0)
            pythonapi.PyBuffer_Release(fields)
            dtype, nbytes, address = _dtype_of(view), view.nbytes, fields[0]
        # Raw bytes may be copied to any dtype, and floats to complex numbers.
        if dtype != "uint8" and CODES.get(dtype, "")[:1] != CODES[self.dtype][0]:
            raise TypeError("a copy cannot convert between %s and %s" % (dtype, self.dtype))
        if nbytes != self.nbytes:
            raise ValueError("%d bytes do not fit shape %r of %s" % (nbytes, self.shape, self.dtype))
        return address

    def copy_to_device(self, source: Any) -> "DeviceArray":
        """Overwrite this array from a host buffer or another device array."""
        name = "cuMemcpyDtoD_v2" if isinstance(source, DeviceArray) else "cuMemcpyHtoD_v2"
        call(name, self.pointer, self._address(source), self.nbytes)
        return self

    def copy_to_host(self, buffer: Any = None) -> Any:
        """Copy into `buffer`, or a new flat array.array (complex numbers as real, imaginary)."""
        if buffer is None:
            code = CODES[self.dtype].replace("?", "B")
            buffer = array(code[0], [0]) * (self.size * len(code))
        if memoryview(buffer).readonly:
            raise TypeError("the buffer is read-only")
        call("cuMemcpyDtoH_v2", self._address(buffer), self.pointer, self.nbytes)
        return buffer

    def fill(self, value: Any) -> "DeviceArray":
        """Set every element to a number, or repeat a host buffer from end to end."""
        if hasattr(value, "real") and not hasattr(value, "__len__"):
            value = pack_scalar(value, self.dtype)
            if len(set(value)) == 1:
                call("cuMemsetD8_v2", self.pointer, value[0], self.nbytes)
                return self
        flat, pattern = self.reshape(-1), to_device(value, self.dtype, -1)
        done = 0
        while done < self.size:
            # Each copy reads the part that is already filled, and so doubles it.
            source = (flat[:done] if done else pattern)[: self.size - done]
            flat[done : done + (source.size or 1)].copy_to_device(source)
            done += source.size
        return self


def device_array(shape: "Shape", dtype: str = "float32") -> DeviceArray:
    """A new array whose contents are undefined."""
    return DeviceArray(shape, dtype)


def zeros(shape: "Shape", dtype: str = "float32") -> DeviceArray:
    return DeviceArray(shape, dtype).fill(0)


def to_device(buffer: Any, dtype: Optional[str] = None, shape: "Optional[Shape]" = None) -> DeviceArray:
    """Copy any contiguous buffer to the GPU. `dtype` says what its bytes hold; it converts nothing."""
    view = memoryview(buffer)
    if dtype is None or dtype == _dtype_of(view):
        result = DeviceArray(view.shape or 1, _dtype_of(view))
    else:
        result = DeviceArray(view.nbytes // calcsize(CODES.get(dtype, "B")), dtype)
    result.copy_to_device(view)
    return result if shape is None else result.reshape(shape)
