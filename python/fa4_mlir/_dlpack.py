"""DLPack's tensor struct and element types."""

import ctypes
import struct
from array import array
from collections.abc import Sequence
from ctypes import POINTER, c_char_p, c_int32, c_int64, c_uint8, c_uint16, c_uint64, c_void_p

CPU, CUDA, CUDA_HOST, CUDA_MANAGED = 1, 2, 3, 13

# By the name that NumPy and PyTorch share: code, bits and lanes.
TYPES = {
    "bfloat16": (4, 16, 1),
    "bool": (6, 8, 1),
    "float16": (2, 16, 1),
    "float32": (2, 32, 1),
    "float64": (2, 64, 1),
    "int8": (0, 8, 1),
    "int16": (0, 16, 1),
    "int32": (0, 32, 1),
    "int64": (0, 64, 1),
    "uint8": (1, 8, 1),
    "float8_e4m3fn": (10, 8, 1),
    "float8_e8m0fnu": (14, 8, 1),
    "float4_e2m1fn_x2": (17, 4, 2),
}
ITEM_BYTES = {name: bits * lanes // 8 for name, (_, bits, lanes) in TYPES.items()}


class DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("ndim", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


_capsule_pointer = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def borrow(capsule: object) -> DLTensor:
    """The tensor in a capsule from `__dlpack__`, valid while the capsule lives."""
    return DLTensor.from_address(_capsule_pointer(capsule, b"dltensor"))


_HEADER = struct.Struct("PiiiBBHPPQ")
_HEADER_WORDS = _HEADER.size // 8


class Tensors:
    """Consecutive DLTensors in CUDA memory, complete but for their addresses."""

    def __init__(
        self, layouts: Sequence[tuple[str, tuple[int, ...], tuple[int, ...]]], device: int
    ) -> None:
        """Each layout is a dtype, a shape and strides."""
        self._extents = array("q", [n for _, shape, strides in layouts for n in shape + strides])
        self._headers = array("Q")
        at = self._extents.buffer_info()[0]
        for dtype, shape, _ in layouts:
            rank = len(shape)
            header = _HEADER.pack(0, CUDA, device, rank, *TYPES[dtype], at, at + 8 * rank, 0)
            self._headers.frombytes(header)
            at += 16 * rank

    def at(self, addresses: list[int]) -> tuple[object, range]:
        """A copy that points at `addresses`: its memory, to be held, and each `DLTensor *`."""
        headers = self._headers[:]
        headers[::_HEADER_WORDS] = array("Q", addresses)
        start, words = headers.buffer_info()
        return headers, range(start, start + 8 * words, _HEADER.size)
