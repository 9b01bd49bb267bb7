"""Forward attention: checks the arguments, writes their MLIR, and calls it."""

import functools
import math
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from . import _native, _simulator
from ._function import EntryPoint
from ._kinds import dtype_name, view_of
from ._module import Binary
from ._quantized import QuantizedTensor, views_of
from ._variant import ELEMENTS, Variant, write_mlir
from ._view import TILE_ALIGNMENT, View

_MAX_DIM = 256
_LARGEST_FLOAT32 = float(np.finfo(np.float32).max)


class _Operand(NamedTuple):
    """Q, K or V as it was passed."""

    views: list[View]
    shape: tuple[int, ...]
    format: str | None


def attention(
    q: Any,
    k: Any,
    v: Any,
    *,
    causal: bool = False,
    scale: float | None = None,
    out: Any = None,
    out_dtype: Any = None,
    return_lse: bool = False,
) -> Any:
    """`softmax(scale * q @ k.T) @ v` for each batch entry and head.

    Args:
        q: `[batch, queries, heads, dim]`, bfloat16 or float16.
        k: `[batch, keys, kv_heads, dim]`, of q's dtype or a QuantizedTensor.
        v: `[batch, keys, kv_heads, dim_v]`, likewise.
        causal: Query i sees the keys up to `i + keys - queries`.
        scale: By default `1 / sqrt(dim)`. Each value compiles its own kernel.
        out: Where to write the result. It must not overlap an input.
        out_dtype: bfloat16, float16 or float32; by default that of `out`, or of q.
        return_lse: Also return the float32 log-sum-exp, `[batch, heads, queries]`.

    Returns:
        `[batch, queries, heads, dim_v]` of q's kind, or that and the log-sum-exp.
    """
    if isinstance(q, QuantizedTensor):
        raise TypeError(f"q must be bfloat16 or float16, got {q.format}")
    query, key, value = _operand(q, "q"), _operand(k, "k"), _operand(v, "v")
    first = query.views[0]
    _check_types(first, key, value)
    _check_shapes(query, key, value)
    inputs = [first, *key.views, *value.views]

    output = None if out is None else view_of(out, "out")
    result_dtype = _result_dtype(first, output, out_dtype)
    if output:
        _check_out(output, (*query.shape[:3], value.shape[3]), inputs)

    variant = Variant(
        dtype=first.dtype,
        out_dtype=result_dtype,
        heads=query.shape[2],
        kv_heads=key.shape[2],
        dim=query.shape[3],
        dim_v=value.shape[3],
        k_format=key.format,
        v_format=value.format,
        causal=_flag(causal, "causal"),
        scale=_scale(scale),
        return_lse=_flag(return_lse, "return_lse"),
    )
    if first.device is None:
        entry = _compile(variant, _simulator.require("q").chip, with_cubin=False)
    else:
        entry = _compile(variant, _native.gpu_chip(first.device), with_cubin=True)
    if return_lse:
        return tuple(entry.call(inputs, [output, None]))
    return entry.call(inputs, [output])[0]


def _operand(tensor: Any, name: str) -> _Operand:
    if isinstance(tensor, QuantizedTensor):
        return _Operand(views_of(tensor, name), tensor.shape, tensor.format)
    view = view_of(tensor, name)
    return _Operand([view], view.shape, None)


def _check_types(q: View, key: _Operand, value: _Operand) -> None:
    if q.dtype not in ("bfloat16", "float16"):
        raise TypeError(f"q must be bfloat16 or float16, got {q.dtype}")
    for name, operand in ("k", key), ("v", value):
        view = operand.views[0]
        if not operand.format and view.dtype != q.dtype:
            raise TypeError(f"{name} must be {q.dtype} like q, or quantized, got {view.dtype}")
        if view.device != q.device:
            raise ValueError(f"{name} must be on {q.place} with q, got {view.place}")


def _check_shapes(query: _Operand, key: _Operand, value: _Operand) -> None:
    for name, operand in ("q", query), ("k", key), ("v", value):
        if len(operand.shape) != 4:
            raise ValueError(
                f"{name} must have rank 4, [batch, tokens, heads, dim], got shape {operand.shape}"
            )
        dim, multiple = operand.shape[3], 32 if operand.format else 8
        if dim % multiple or not 0 < dim <= _MAX_DIM:
            raise ValueError(
                f"{name}'s dim must be a multiple of {multiple} up to {_MAX_DIM}, got {dim}"
            )

    (batch, _, heads, dim), (_, keys, kv_heads, _) = query.shape, key.shape
    if (key.shape[0], key.shape[3]) != (batch, dim):
        raise ValueError(f"k must have q's batch {batch} and dim {dim}, got shape {key.shape}")
    if value.shape[:3] != key.shape[:3]:
        raise ValueError(
            f"v must have k's batch {batch}, {keys} keys and {kv_heads} heads, "
            f"got shape {value.shape}"
        )
    if not heads or not kv_heads or heads % kv_heads:
        raise ValueError(f"q's heads must be a positive multiple of k's {kv_heads}, got {heads}")


def _result_dtype(q: View, out: View | None, requested: Any) -> str:
    if requested is None:
        name, dtype = "out", out.dtype if out else q.dtype
    else:
        name, dtype = "out_dtype", _name_dtype(requested)
    if dtype not in ELEMENTS:
        raise TypeError(f"{name} must be bfloat16, float16 or float32, got {dtype}")
    if out and out.dtype != dtype:
        raise TypeError(f"out must be {dtype} as out_dtype says, got {out.dtype}")
    return dtype


def _name_dtype(dtype: Any) -> str:
    """Accepts a name, a NumPy scalar type, or NumPy's or PyTorch's dtype."""
    if isinstance(dtype, type):
        return dtype.__name__
    name = dtype_name(str(dtype))
    return next((full for full, short in ELEMENTS.items() if name == short), name)


def _check_out(out: View, shape: tuple[int, ...], inputs: list[View]) -> None:
    if out.shape != shape:
        raise ValueError(f"out must have shape {shape}, got {out.shape}")
    if out.device != inputs[0].device:
        raise ValueError(f"out must be on {inputs[0].place} with q, got {out.place}")
    if not out.writable:
        raise ValueError("out must be writable, got a read-only array")
    if not out.is_aligned(TILE_ALIGNMENT):
        raise ValueError(
            f"out must have a dense last axis, and an address and strides that are multiples of "
            f"{TILE_ALIGNMENT} bytes, got address {out.address:#x} and strides {out.strides}"
        )
    if 0 not in shape and any(out.address == x.address and 0 not in x.shape for x in inputs):
        raise ValueError("out must not overlap q, k or v, got the memory of one of them")


def _flag(value: object, name: str) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be a bool, got {type(value).__name__}")
    return bool(value)


def _scale(scale: object) -> float | None:
    if scale is None:
        return None
    if not isinstance(scale, Real) or isinstance(scale, bool):
        raise TypeError(f"scale must be a number or None, got {type(scale).__name__}")
    if not math.fabs(scale) <= _LARGEST_FLOAT32:
        raise ValueError(f"scale must be finite in float32, got {scale}")
    return float(scale)


@functools.cache
def _compile(variant: Variant, chip: str, *, with_cubin: bool) -> EntryPoint:
    source = write_mlir(variant).encode()
    return Binary(source, chip, with_cubin=with_cubin).entry_points["attention"]
