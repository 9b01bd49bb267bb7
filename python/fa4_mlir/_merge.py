"""Combines attention over disjoint sets of keys."""

from typing import Any, NamedTuple

from . import _arguments, _plan_cache
from ._kinds import view_of
from ._mlir import ELEMENTS, Function, tensor
from ._module import compile_for


class MergeVariant(NamedTuple):
    dtype: str
    out_dtype: str
    packed: bool
    heads: int
    dim: int


def merge(outs: Any, lses: Any, *, out_dtype: Any = None) -> tuple[Any, Any]:
    """Attention over all the keys, from its results over each part of them.

    Args:
        outs: A list or tuple of outputs of `attention`, or those stacked on a new first
            axis, which saves a copy. bfloat16, float16 or float32.
        lses: Their log-sum-exps, in the same way.
        out_dtype: bfloat16, float16 or float32; by default that of `outs`.

    Returns:
        The output and its log-sum-exp.
    """
    outs, lses = _stack(outs, "outs"), _stack(lses, "lses")
    out, lse = _plan_cache.call(
        ("merge", out_dtype), [outs, lses], (None, None), lambda: _check(outs, lses, out_dtype)
    )
    return out, lse


def _stack(parts: Any, name: str) -> Any:
    if not isinstance(parts, list | tuple):
        return parts
    if not parts:
        raise ValueError(f"{name} must have at least one part, got an empty {type(parts).__name__}")
    views = [view_of(part, f"{name}[{index}]") for index, part in enumerate(parts)]
    first = views[0]
    for index, view in enumerate(views):
        label = f"{name}[{index}]"
        _arguments.check_device(view, label, first, f"{name}[0]")
        if (type(view.kind), view.dtype) != (type(first.kind), first.dtype):
            raise TypeError(
                f"{label} must be a {first.dtype} {type(first.array).__name__} like {name}[0], "
                f"got a {view.dtype} {type(view.array).__name__}"
            )
        if view.shape != first.shape:
            raise ValueError(f"{label} must have {name}[0]'s shape {first.shape}, got {view.shape}")
    return first.kind.stack(parts)


def _check(stacked_outs: Any, stacked_lses: Any, out_dtype: Any) -> _plan_cache.Call:
    outs, lses = view_of(stacked_outs, "outs"), view_of(stacked_lses, "lses")
    dtype = _arguments.float_dtype(outs.dtype, "outs")
    if lses.dtype != "float32":
        raise TypeError(f"lses must be float32, got {lses.dtype}")
    _arguments.check_device(lses, "lses", outs, "outs")
    if len(outs.shape) not in (4, 5) or not outs.shape[-2]:
        raise ValueError(
            "outs must be [parts, batch, queries, heads, dim] or [parts, tokens, heads, dim], "
            f"with a head, got shape {outs.shape}"
        )
    *outer, queries, heads, dim = outs.shape
    _arguments.check_dim("outs", dim, quantized=False)
    if lses.shape != (*outer, heads, queries):
        raise ValueError(
            f"lses must have shape {(*outer, heads, queries)} for outs of shape {outs.shape}, "
            f"got {lses.shape}"
        )
    result_dtype = dtype if out_dtype is None else _arguments.float_dtype(out_dtype, "out_dtype")
    variant = MergeVariant(dtype, result_dtype, len(outs.shape) == 4, heads, dim)
    entry = compile_for(outs, "outs", _write_mlir, variant)
    return _plan_cache.Call(entry, [outs, lses], [None, None])


def _write_mlir(variant: MergeVariant) -> str:
    function = Function()
    batch = () if variant.packed else (None,)
    rows, statistics = (*batch, None, variant.heads, variant.dim), (*batch, variant.heads, None)
    outs = function.argument("outs", tensor((None, *rows), ELEMENTS[variant.dtype]))
    lses = function.argument("lses", tensor((None, *statistics), "f32"))
    results = {"out": tensor(rows, ELEMENTS[variant.out_dtype]), "lse": tensor(statistics, "f32")}
    return function.text("merge", function.op("merge", [outs, lses], results))
