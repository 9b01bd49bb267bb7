"""Quantization on the device."""

import dataclasses
import math
from typing import Any

from .._native import plans
from .._native.arrays import view_of
from .._native.kind import Shape, View, dense_strides
from .._native.limits import Format
from .arguments import lookup_format
from .execute import execute
from .mlir import HEADS_AND_DIM, UNIT, Function, Type
from .quantized import QuantizedTensor, global_array


def quantize(
    x: Any,
    format: str,
    global_scale: Any,
    offset: Any,
    search: bool = False,
    per_head: bool = False,
) -> QuantizedTensor[Any]:
    # A number becomes a new array, which no plan could make again.
    if type(global_scale) in (int, float):
        global_scale = global_array(global_scale, view_of(x, "x"), "x")
    codes, scales, found = plans.repeat(_run, (x, format, global_scale, offset, search, per_head))
    return QuantizedTensor._from_parts(codes, scales, found, offset, format, "row_major")


def stored_types(shape: Shape, format: Format) -> list[tuple[Shape, str]]:
    """The shape and the dtype of the codes and of any scales."""
    parts = (format.codes_per_byte, "uint8"), (format.block, format.scale_dtype)
    return [((*shape[:-1], *(dim // n for dim in shape[-1:])), dtype) for n, dtype in parts if n]


def global_shape(shape: Shape, given: Any, per_head: bool) -> Shape:
    """That of the global scale of a tensor of this shape."""
    if not per_head:
        return tuple(getattr(given, "shape", ()))
    if given is not None:
        raise ValueError("per_head must be False with a global_scale, got True")
    if len(shape) != 4:
        raise ValueError(f"x must have rank 4 for per_head, got shape {shape}")
    return shape[0], shape[2]


def _run(
    x: Any, format: str, global_scale: Any, offset: Any, search: bool, per_head: bool
) -> tuple[Any, Any, Any]:
    info, source = lookup_format(format, "format"), view_of(x, "x")
    if offset is not None and len(source.shape) == 3:
        raise ValueError(f"x must have rank 4 to be given an offset, got shape {source.shape}")
    if global_scale is not None:
        global_scale = global_array(global_scale, source, "x")
    groups = global_shape(source.shape, global_scale, per_head)
    # A kernel for two axes serves every dense tensor, and computes the fewest indices.
    shaped = _flatten if offset is None and not groups and _is_dense(source) else lambda view: view
    function = _write(shaped(source), info, global_scale, offset, groups, search)
    parts = [source.kind.empty(*type, x) for type in stored_types(source.shape, info)]
    views = (shaped(view_of(part, "the result")) for part in parts)
    *_, found = execute(function, dict(zip(function.results, views, strict=False)))
    return parts[0], parts[1] if info.block else None, found


def _is_dense(view: View) -> bool:
    if not view.shape or view.strides is None:
        return False
    axes = zip(view.shape, view.strides, dense_strides(view.shape), strict=True)
    is_packed = all(extent == 1 or stride == dense for extent, stride, dense in axes)
    return is_packed and view.is_readable(with_tma=True)


def _flatten(view: View) -> View:
    *outer, row = view.shape
    return dataclasses.replace(view, shape=(math.prod(outer), row), strides=(row, 1))


def _write(
    source: View, format: Format, global_scale: Any, offset: Any, groups: Shape, search: bool
) -> Function:
    function = Function("quantize")
    type = Type.of(source, (-1,) if offset is None and not groups else HEADS_AND_DIM)
    operands, keywords = {"source": function.argument("x", source, type)}, {}
    for name, array in ("global_scale", global_scale), ("offset", offset):
        if array is not None:
            view = view_of(array, name)
            keywords[name] = function.argument(
                name, view, Type.of(view, HEADS_AND_DIM if name == "offset" else (-1,))
            )
    results = {f"new_{part}": x for part, x in type.quantized(format, groups).items()}
    function.results = function.op(
        "quantize", operands, results, keywords, {"search": UNIT} if search else {}
    )
    return function
