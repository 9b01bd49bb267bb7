"""Checks of the Python types of arguments. Shapes and limits are the compiler's to check."""

import math
import sys
from numbers import Integral, Real
from typing import Any

import numpy as np

from .._native.launch import DTYPES
from .._native.limits import FORMATS, Format

FORMAT_NAMES = ", ".join(FORMATS)
_FLOATS = "bf16", "f16", "f32"


def is_symbolic(x: object) -> bool:
    """Whether it is a number that PyTorch traces."""
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(x, torch.SymInt | torch.SymFloat)


def flag(value: object, name: str) -> bool:
    if value is not True and not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be a bool, got {type(value).__name__}")
    return bool(value)


def integer(value: Any, name: str, low: float = -math.inf) -> Any:
    if type(value) is not int:
        if is_symbolic(value) and value.node.is_int():
            return value
        if not isinstance(value, Integral) or isinstance(value, bool):
            raise TypeError(f"{name} must be an int, got {type(value).__name__}")
    if value < low:
        raise ValueError(f"{name} must be at least {low}, got {value}")
    return int(value)


def int64(value: object, name: str) -> Any:
    """For an attribute of an op."""
    checked = integer(value, name)
    if type(checked) is int and not -(2**63) <= checked < 2**63:
        raise ValueError(f"{name} must fit in 64 bits, got {value}")
    return checked


def count(value: object, name: str) -> Any:
    return integer(value, name, 0)


def number(value: Any, name: str) -> float:
    if type(value) is float:
        return value
    if isinstance(value, bool) or not (isinstance(value, Real) or is_symbolic(value)):
        raise TypeError(f"{name} must be a number or None, got {type(value).__name__}")
    try:
        return float(value)
    except OverflowError:
        return math.inf


def float_dtype(dtype: Any, name: str) -> str:
    """Accepts a name, a scalar type, or any library's dtype."""
    given = dtype.__name__ if isinstance(dtype, type) else str(dtype).removeprefix("torch.")
    for element in _FLOATS:
        if given in (element, DTYPES[element]):
            return DTYPES[element]
    raise TypeError(f"{name} must be bfloat16, float16 or float32, got {given}")


def lookup_format(format: object, name: str) -> Format:
    if not isinstance(format, str) or format not in FORMATS:
        raise ValueError(f"{name} must be one of {FORMAT_NAMES}, got {format!r}")
    return FORMATS[format]


def probability(value: object, name: str) -> float:
    checked = number(value, name)
    if not 0 <= checked < 1:
        raise ValueError(f"{name} must be in [0, 1), got {value}")
    return checked
