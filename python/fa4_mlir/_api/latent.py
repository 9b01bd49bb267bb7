"""Finds out whether V lies in K, so that a kernel need load only K."""

from typing import Any

from .._native.arrays import view_of
from .._native.limits import FORMATS, MAX_NARROW_DIM
from .quantized import QuantizedTensor
from .request import Request
from .sequences import shape_of


def takes_wide_kernel(q: Any, k: Any, request: Request) -> bool:
    """Only that kernel takes V from K's tiles. The others serve both cases with one binary."""
    formats = (FORMATS[x.format] for x in (q, k) if isinstance(x, QuantizedTensor))
    return (
        max(shape_of(q, "q")[-1:], default=0) > MAX_NARROW_DIM
        or not request.keys().isdisjoint(("key_indices", "key_tail"))
        or any(format.scale_dtype == "float32" for format in formats)
    )


def is_value_in_key(k: Any, v: Any) -> bool:
    """Whether `v` is `k`, or its first channels in the same memory."""
    if not (isinstance(k, QuantizedTensor) and isinstance(v, QuantizedTensor)):
        is_mixed = isinstance(k, QuantizedTensor) or isinstance(v, QuantizedTensor)
        return not is_mixed and _starts_rows(k, v)
    return (
        k._parts[4:] == v._parts[4:]
        and k.offset is None
        and v.offset is None
        and (k.scale_layout == "row_major" or k.shape == v.shape)
        and k._parts[2].shape == v._parts[2].shape
        and all(
            x is None or _starts_rows(x, y) for x, y in zip(k._parts[:3], v._parts, strict=False)
        )
    )


def _starts_rows(whole: Any, part: Any) -> bool:
    """An array at address 0 has no memory to share."""
    k, v = view_of(whole, "k"), view_of(part, "v")
    return (
        bool(k.address)
        and (k.address, k.device, k.dtype, k.strides) == (v.address, v.device, v.dtype, v.strides)
        and k.shape[:-1] == v.shape[:-1]
        and k.shape[-1:] >= v.shape[-1:]
    )
