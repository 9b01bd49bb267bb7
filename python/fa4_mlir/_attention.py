"""Forward attention: checks the arguments, writes their MLIR, and calls it."""

import math
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from ._formats import DIM_MULTIPLE, FORMAT_NAMES, lookup_format
from ._kinds import dtype_name, view_of
from ._mlir import ELEMENTS
from ._module import compile_for
from ._quantize import quantize
from ._quantized import QuantizedTensor, views_of
from ._variant import Variant, write_mlir
from ._view import TILE_ALIGNMENT, View

_MAX_DIM = 256
_LARGEST_FLOAT32 = float(np.finfo(np.float32).max)


class _Operand(NamedTuple):
    """Q, K or V as it was passed."""

    views: list[View]
    shape: tuple[int, ...]
    format: str | None
    offset: View | None = None


def attention(
    q: Any,
    k: Any,
    v: Any,
    *,
    causal: bool = False,
    scale: float | None = None,
    qk_format: str | None = None,
    calibrate: bool = True,
    wide_p: bool = False,
    out: Any = None,
    out_dtype: Any = None,
    return_lse: bool = False,
) -> Any:
    """`softmax(scale * q @ k.T) @ v` for each batch entry and head.

    Args:
        q: `[batch, queries, heads, dim]`, bfloat16, float16 or a QuantizedTensor.
        k: `[batch, keys, kv_heads, dim]`, likewise. Those not quantized share a dtype.
        v: `[batch, keys, kv_heads, dim_v]`, likewise.
        causal: Query i sees the keys up to `i + keys - queries`.
        scale: By default `1 / sqrt(dim)`. Each value compiles its own kernel.
        qk_format: Quantize q and k to this format first. Statistics of the whole sequence
            are used, so later tokens affect the rounding of earlier ones. If k is in
            this format already, q is only quantized, with a scale for each head.
        calibrate: If False, `qk_format` only applies `fa4.quantize` to q and k.
        wide_p: Keep the probabilities in 16 bits, even if q and k are quantized and v is fp8.
        out: Where to write the result. It must not overlap an input.
        out_dtype: bfloat16, float16 or float32; by default that of `out`, or of q, or
            bfloat16 if q is quantized.
        return_lse: Also return the float32 log-sum-exp, `[batch, heads, queries]`.

    Returns:
        `[batch, queries, heads, dim_v]` of q's kind, or that and the log-sum-exp.
    """
    query, key, value = _operand(q, "q"), _operand(k, "k"), _operand(v, "v")
    first = query.views[0]
    dtype = _check_types(query, key, value)
    _check_shapes(query, key, value)
    output = None if out is None else view_of(out, "out")
    result_dtype = _result_dtype("bfloat16" if query.format else dtype, output, out_dtype)
    if output:
        everything = [*query.views, *key.views, *value.views]
        _check_out(output, (*query.shape[:3], value.shape[3]), everything)
    plain = not _flag(calibrate, "calibrate")
    if qk_format is not None:
        _check_qk_format(qk_format, query, key)
        if plain:
            query = _operand(quantize(q, qk_format), "q")
            key = key if key.format else _operand(quantize(k, qk_format), "k")
            qk_format = None

    # An offset moves all of a row's scores alike, so it shows only in the LSE.
    offsets = [key.offset] if key.offset and _flag(return_lse, "return_lse") else []
    inputs = [*query.views, *key.views, *value.views, *offsets]
    variant = Variant(
        dtype=dtype,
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
        q_format=query.format,
        qk_format=qk_format,
        wide_p=_flag(wide_p, "wide_p"),
        k_offset_rank=len(offsets[0].shape) if offsets else 0,
    )
    entry = compile_for(first, "q", write_mlir, variant)
    if return_lse:
        return tuple(entry.call(inputs, [output, None]))
    return entry.call(inputs, [output])[0]


def _operand(tensor: Any, name: str) -> _Operand:
    if isinstance(tensor, QuantizedTensor):
        if tensor.offset is not None and name != "k":
            raise ValueError(f"{name} must have no offset, which only k may have, got one")
        offset = None if tensor.offset is None else view_of(tensor.offset, "k's offset")
        return _Operand(views_of(tensor, name), tensor.shape, tensor.format, offset)
    view = view_of(tensor, name)
    return _Operand([view], view.shape, None)


def _check_types(query: _Operand, key: _Operand, value: _Operand) -> str:
    """Returns the dtype of the operands that are not quantized."""
    q = query.views[0]
    first: tuple[str, str] | None = None
    for name, operand in ("q", query), ("k", key), ("v", value):
        view = operand.views[0]
        if not operand.format:
            if first and view.dtype != first[0]:
                raise TypeError(
                    f"{name} must be {first[0]} like {first[1]}, or quantized, got {view.dtype}"
                )
            if view.dtype not in ("bfloat16", "float16"):
                raise TypeError(f"{name} must be bfloat16 or float16, got {view.dtype}")
            first = first or (view.dtype, name)
        if view.device != q.device:
            raise ValueError(f"{name} must be on {q.place} with q, got {view.place}")
    return first[0] if first else "bfloat16"


def _check_qk_format(format: object, query: _Operand, key: _Operand) -> None:
    lookup_format(format, "qk_format")
    if query.format:
        raise ValueError(f"qk_format must be None for a quantized q, got {format!r}")
    if key.format not in (None, format):
        raise ValueError(f"qk_format must be k's format, {key.format}, got {format!r}")
    _check_dim("q", query.shape[3], quantized=True)


def _check_dim(name: str, dim: int, *, quantized: bool) -> None:
    multiple = DIM_MULTIPLE if quantized else 8
    if dim % multiple or not 0 < dim <= _MAX_DIM:
        raise ValueError(
            f"{name}'s dim must be a multiple of {multiple} up to {_MAX_DIM}, got {dim}"
            + (f"; that holds for {FORMAT_NAMES}" if quantized else "")
        )


def _check_shapes(query: _Operand, key: _Operand, value: _Operand) -> None:
    for name, operand in ("q", query), ("k", key), ("v", value):
        if len(operand.shape) != 4:
            raise ValueError(
                f"{name} must have rank 4, [batch, tokens, heads, dim], got shape {operand.shape}"
            )
        _check_dim(name, operand.shape[3], quantized=bool(operand.format))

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


def _result_dtype(default: str, out: View | None, requested: Any) -> str:
    if requested is None:
        name, dtype = "out", out.dtype if out else default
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
