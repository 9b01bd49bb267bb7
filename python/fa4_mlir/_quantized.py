"""Block-scaled FP4 tensors."""

import functools
import math
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ._kinds import view_of
from ._view import View


class Format(NamedTuple):
    block: int
    scale_dtype: str
    # The same type, as MLIR spells it.
    scale_element: str


FORMATS = {
    "nvfp4": Format(16, "float8_e4m3fn", "f8E4M3FN"),
    "mxfp4": Format(32, "float8_e8m0fnu", "f8E8M0FNU"),
}


class QuantizedTensor:
    """The values `code * block_scale * global_scale`, in existing memory.

    `codes` is `[..., dim / 2]` bytes of two FP4 codes, the even one low.
    `scales` is `[..., dim / 16]` for "nvfp4" and `[..., dim / 32]` for "mxfp4".
    `global_scale` is a positive number, None for 1, or a float32 array of one
    element beside the codes, which is read on every use. Nothing is copied.
    """

    def __init__(self, codes: Any, scales: Any, global_scale: Any, format: str) -> None:
        if not isinstance(format, str) or format not in FORMATS:
            raise ValueError(f"format must be one of {', '.join(FORMATS)}, got {format!r}")
        block, scale_dtype, _ = FORMATS[format]
        code_view = _view_bytes(codes, "codes", "float4_e2m1fn_x2")
        scale_view = _view_bytes(scales, "scales", scale_dtype)
        _check_beside(scale_view, "scales", code_view)

        if not code_view.shape or 2 * code_view.shape[-1] % block:
            raise ValueError(
                f"codes must have a last axis of whole {format} blocks, {block // 2} bytes each, "
                f"got shape {code_view.shape}"
            )
        *outer, row_bytes = code_view.shape
        needed = (*outer, 2 * row_bytes // block)
        if scale_view.shape != needed:
            raise ValueError(
                f"scales must have shape {needed} for {format} codes of shape "
                f"{code_view.shape}, got {scale_view.shape}"
            )

        self._format = format
        self._shape = (*outer, 2 * row_bytes)
        self._codes = code_view.array
        self._scales = scale_view.array
        self._global_scale = 1.0 if global_scale is None else global_scale
        self._global_array = _global_array(self._global_scale, code_view)

    @property
    def codes(self) -> Any:
        """As uint8."""
        return self._codes

    @property
    def scales(self) -> Any:
        """As uint8."""
        return self._scales

    @property
    def global_scale(self) -> Any:
        return self._global_scale

    @property
    def format(self) -> str:
        return self._format

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the values, not of their bytes."""
        return self._shape

    def dequantize(self) -> Any:
        """The values, as float32 of the codes' kind."""
        block, scale_dtype, _ = FORMATS[self._format]
        codes, scales, global_scale = views_of(self, "the tensor")
        values = codes.kind.take(_code_pairs(), codes.array).reshape((*scales.shape, block))
        factors = scales.kind.take(_byte_values(scale_dtype), scales.array)[..., None]
        return (values * factors * global_scale.array).reshape(self._shape)

    def __repr__(self) -> str:
        return f"QuantizedTensor(shape={self._shape}, format={self._format!r})"


def views_of(tensor: QuantizedTensor, name: str) -> list[View]:
    """The three operands of `fa4.dequantize`."""
    parts = tensor.codes, tensor.scales, tensor._global_array
    return [view_of(part, name) for part in parts]


def _view_bytes(array: Any, name: str, native_dtype: str) -> View:
    view = view_of(array, name)
    if view.dtype == "uint8":
        return view
    if view.dtype not in ("int8", native_dtype):
        raise TypeError(f"{name} must be uint8 or {native_dtype}, got {view.dtype}")
    return view_of(view.kind.as_bytes(array), name)


def _check_beside(view: View, name: str, codes: View) -> None:
    if view.device != codes.device:
        raise ValueError(f"{name} must be on {codes.place} with the codes, got {view.place}")
    if type(view.kind) is not type(codes.kind):
        raise TypeError(
            f"{name} must be of the codes' kind, {type(codes.array).__name__}, "
            f"got {type(view.array).__name__}"
        )


def _global_array(scale: Any, codes: View) -> Any:
    """The global scale as the kernel reads it: a float32 of rank 0 beside the codes."""
    if isinstance(scale, Real):
        _check_positive(float(scale))
        return codes.kind.scalar(float(scale), codes)
    view = view_of(scale, "global_scale")
    _check_beside(view, "global_scale", codes)
    if view.dtype != "float32":
        raise TypeError(f"global_scale must be a number or a float32 array, got {view.dtype}")
    if math.prod(view.shape) != 1:
        raise ValueError(f"global_scale must have one element, got shape {view.shape}")
    scalar = scale.reshape(()) if view.shape else scale
    if view.device is None:  # Reading a GPU's value would synchronize.
        _check_positive(float(scalar))
    return scalar


def _check_positive(scale: float) -> None:
    with np.errstate(over="ignore"):
        if not 0 < np.float32(scale) < math.inf:
            raise ValueError(f"global_scale must be positive and finite in float32, got {scale}")


@functools.cache
def _byte_values(dtype: str) -> NDArray[np.float32]:
    return np.arange(256, dtype=np.uint8).view(dtype).astype(np.float32)


@functools.cache
def _code_pairs() -> NDArray[np.float32]:
    """For each byte, the values of its low and its high code."""
    values = np.arange(16, dtype=np.uint8).view("float4_e2m1fn").astype(np.float32)
    byte = np.arange(256)
    return np.stack([values[byte % 16], values[byte // 16]], axis=1)
