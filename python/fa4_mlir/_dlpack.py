"""DLPack's tensor struct and element types."""

import ctypes
import functools
import struct
from ctypes import POINTER, c_char_p, c_int32, c_int64, c_uint8, c_uint16, c_uint64, c_void_p
from typing import Any

CPU, CUDA, CUDA_HOST, CUDA_MANAGED = 1, 2, 3, 13

# By the name that NumPy and PyTorch share: code, bits and lanes.
TYPES = {
    "bfloat16": (4, 16, 1),
    "float16": (2, 16, 1),
    "float32": (2, 32, 1),
    "float64": (2, 64, 1),
    "int8": (0, 8, 1),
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


@functools.cache
def _layout(rank: int) -> tuple[struct.Struct, Any]:
    layout = struct.Struct(f"PiiiBBHPPQ{2 * rank}q")
    return layout, c_int64 * (layout.size // 8)


def describe(
    address: int, device: int, dtype: str, shape: tuple[int, ...], strides: tuple[int, ...]
) -> Any:
    """A DLTensor in CUDA memory, with its shape and strides in the same buffer.

    This is on the path of every call, and packing is faster than ctypes' fields.
    """
    rank = len(shape)
    layout, buffer_type = _layout(rank)
    buffer = buffer_type()
    extents = ctypes.addressof(buffer) + ctypes.sizeof(DLTensor)
    header = (address, CUDA, device, rank, *TYPES[dtype], extents, extents + 8 * rank, 0)
    layout.pack_into(buffer, 0, *header, *shape, *strides)
    return buffer
