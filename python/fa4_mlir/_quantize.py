"""Quantization on the device."""

import math
from typing import Any, NamedTuple

from ._formats import DIM_MULTIPLE, FORMAT_NAMES, lookup_format
from ._kinds import view_of
from ._mlir import ELEMENTS, SCALAR, Function, quantized_types, tensor
from ._module import compile_for
from ._quantized import QuantizedTensor, global_array, view_offset
from ._variant import offset_type
from ._view import TILE_ALIGNMENT, View


class QuantizeVariant(NamedTuple):
    dtype: str
    outer: tuple[int | None, ...]
    dim: int
    format: str
    scale_is_given: bool
    offset_rank: int


def quantize(
    x: Any, format: str, global_scale: Any = None, *, offset: Any = None
) -> QuantizedTensor:
    """Rounds `x` to codes and scales, in blocks along its last axis.

    Args:
        x: bfloat16, float16 or float32, with a last axis that is a multiple of 32.
        format: "nvfp4", "mxfp4", "mxfp8" or "fp8".
        global_scale: A positive number, or a float32 array of one element beside `x`.
            By default it is found on the device, or is 1 for the mx formats.
        offset: For keys, `[batch, tokens, heads, dim]`: float32 `[heads, dim]` or
            `[batch, heads, dim]` that is subtracted first and kept in the result.
    """
    info = lookup_format(format, "format")
    source = view_of(x, "x")
    if source.dtype not in ELEMENTS:
        raise TypeError(f"x must be bfloat16, float16 or float32, got {source.dtype}")
    *outer, dim = source.shape or (0,)
    if not dim or dim % DIM_MULTIPLE:
        raise ValueError(
            f"x's last axis must be a positive multiple of {DIM_MULTIPLE}, got shape "
            f"{source.shape}; that holds for {FORMAT_NAMES}"
        )
    extras = []
    if global_scale is not None:
        extras.append(view_of(global_array(global_scale, source, "x"), "global_scale"))
    if offset is not None:
        if len(source.shape) == 3:
            raise ValueError(f"x must have rank 4 to be given an offset, got shape {source.shape}")
        extras.append(view_offset(offset, source.shape, source, "x"))

    # A kernel for two axes serves every dense tensor, and computes the fewest indices.
    flat = offset is None and _is_dense(source) and source.address % TILE_ALIGNMENT == 0
    static = (None, None, outer[2]) if offset is not None else (None,) * len(outer)
    variant = QuantizeVariant(
        source.dtype,
        (None,) if flat else static,
        dim,
        format,
        scale_is_given=global_scale is not None,
        offset_rank=0 if offset is None else len(extras[-1].shape),
    )
    entry = compile_for(source, "x", _write_mlir, variant)

    widths = [dim // values for values in (info.codes_per_byte, info.block) if values]
    parts = [source.kind.empty((*outer, width), "uint8", x) for width in widths]
    found = source.kind.empty((), "float32", x)
    *views, scale = source, *(view_of(part, "the result") for part in (*parts, found))
    source, *outputs = map(_flatten, views) if flat else views
    entry.call([source, *extras], [*outputs, scale])
    return QuantizedTensor._trust(parts, found, format, offset)


def _is_dense(view: View) -> bool:
    return view.strides is not None and all(
        extent == 1 or stride == math.prod(view.shape[axis + 1 :])
        for axis, (extent, stride) in enumerate(zip(view.shape, view.strides, strict=True))
    )


def _flatten(view: View) -> View:
    view.shape = math.prod(view.shape[:-1]), view.shape[-1]
    view.strides = view.shape[1], 1
    return view


def _write_mlir(variant: QuantizeVariant) -> str:
    function = Function()
    x = function.argument("x", tensor((*variant.outer, variant.dim), ELEMENTS[variant.dtype]))
    given = function.argument("given_scale", SCALAR) if variant.scale_is_given else None
    offset = None
    if variant.offset_rank:
        type = offset_type(variant.offset_rank, variant.outer[-1], variant.dim)
        offset = function.argument("offset", type)
    results = quantized_types(variant.outer, variant.dim, variant.format)
    parts = function.op("quantize", [x], results, global_scale=given, offset=offset)
    return function.text("quantize", parts)
