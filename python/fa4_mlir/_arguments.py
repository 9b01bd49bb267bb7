"""Checks of single arguments, which name what was needed and what came."""

import math
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from ._formats import DIM_MULTIPLE, FORMAT_NAMES
from ._kinds import dtype_name, view_of
from ._mlir import ELEMENTS
from ._quantized import QuantizedTensor, views_of
from ._view import TILE_ALIGNMENT, View

_MAX_DIM = 256
_LARGEST_FLOAT32 = float(np.finfo(np.float32).max)


class Operand(NamedTuple):
    """An array or a QuantizedTensor, as it was passed."""

    views: list[View]
    shape: tuple[int, ...]
    format: str | None = None
    offset: View | None = None
    interleaved: bool = False


def operand(tensor: Any, name: str, *, is_key: bool = False) -> Operand:
    if not isinstance(tensor, QuantizedTensor):
        view = view_of(tensor, name)
        return Operand([view], view.shape)
    if tensor.offset is not None and not is_key:
        raise ValueError(f"{name} must have no offset, which only keys may have, got one")
    offset = None if tensor.offset is None else view_of(tensor.offset, f"{name}'s offset")
    interleaved = tensor.scale_layout == "interleaved"
    return Operand(views_of(tensor, name), tensor.shape, tensor.format, offset, interleaved)


def check_dim(name: str, dim: int, *, quantized: bool) -> None:
    multiple = DIM_MULTIPLE if quantized else 8
    if dim % multiple or not 0 < dim <= _MAX_DIM:
        raise ValueError(
            f"{name}'s dim must be a multiple of {multiple} up to {_MAX_DIM}, got {dim}"
            + (f"; that holds for {FORMAT_NAMES}" if quantized else "")
        )


def check_types(**operands: Operand) -> str:
    """Returns the dtype of the operands that are not quantized. One of them is q."""
    first: tuple[str, str] | None = None
    for name, operand in operands.items():
        view = operand.views[0]
        if not operand.format:
            if first and view.dtype != first[0]:
                raise TypeError(
                    f"{name} must be {first[0]} like {first[1]}, or quantized, got {view.dtype}"
                )
            if view.dtype not in ("bfloat16", "float16"):
                raise TypeError(f"{name} must be bfloat16 or float16, got {view.dtype}")
            first = first or (view.dtype, name)
        check_device(view, name, operands["q"].views[0], "q")
    return first[0] if first else "bfloat16"


def check_device(view: View, name: str, first: View, first_name: str) -> None:
    if view.device != first.device:
        raise ValueError(f"{name} must be on {first.place} with {first_name}, got {view.place}")


def check_writable(view: View, name: str) -> None:
    if not view.writable:
        raise ValueError(f"{name} must be writable, got a read-only array")


def check_aligned(view: View, name: str) -> None:
    """For the tensors that are never copied."""
    if not view.is_aligned(TILE_ALIGNMENT):
        raise ValueError(
            f"{name} must have a dense last axis, and an address and strides that are multiples "
            f"of {TILE_ALIGNMENT} bytes, got address {view.address:#x} and strides {view.strides}"
        )


def indices(array: Any, name: str, first: View, first_name: str) -> View:
    view = view_of(array, name)
    if view.dtype != "int32":
        raise TypeError(f"{name} must be int32, got {view.dtype}")
    check_device(view, name, first, first_name)
    return view


def refuse_dropout(dropout_p: float) -> None:
    if dropout_p != 0:
        raise ValueError(f"dropout_p must be 0, since fa4 has no dropout, got {dropout_p}")


def flag(value: object, name: str) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be a bool, got {type(value).__name__}")
    return bool(value)


def optional_flag(value: object, name: str) -> bool | None:
    return None if value is None else flag(value, name)


def integer(value: object, name: str, low: int, high: int | None = None) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool):
        raise TypeError(f"{name} must be an int, got {type(value).__name__}")
    if int(value) < low or (high is not None and int(value) > high):
        needed = f"at least {low}" if high is None else f"from {low} to {high}"
        raise ValueError(f"{name} must be {needed}, got {value}")
    return int(value)


def optional_integer(value: object, name: str, low: int, high: int | None = None) -> int | None:
    return None if value is None else integer(value, name, low, high)


def optional_float32(value: object, name: str) -> float | None:
    if value is None:
        return None
    if not isinstance(value, Real) or isinstance(value, bool):
        raise TypeError(f"{name} must be a number or None, got {type(value).__name__}")
    if not math.fabs(value) <= _LARGEST_FLOAT32:
        raise ValueError(f"{name} must be finite in float32, got {value}")
    return float(value)


def float_dtype(dtype: Any, name: str) -> str:
    """Accepts a name, a NumPy scalar type, or NumPy's or PyTorch's dtype."""
    given = dtype.__name__ if isinstance(dtype, type) else dtype_name(str(dtype))
    for full, short in ELEMENTS.items():
        if given in (full, short):
            return full
    raise TypeError(f"{name} must be bfloat16, float16 or float32, got {given}")
