"""Combines attention over disjoint sets of keys."""

from collections.abc import Sequence
from typing import Any

from .._native import plans
from .._native.arrays import view_of
from .._native.kind import View
from .._native.limits import MAX_SEPARATE_PARTS
from .arguments import float_dtype
from .execute import execute
from .mlir import ELEMENTS, HEADS_AND_DIM, Function, Type


def merge(outs: Any, lses: Any, out_dtype: object) -> tuple[Any, Any]:
    if _are_few(outs) and _are_few(lses) and len(outs) == len(lses):
        return plans.repeat(_run_separate, (out_dtype, *outs, *lses))
    return plans.repeat(_run_stacked, (out_dtype, _stack(outs, "outs"), _stack(lses, "lses")))


def _are_few(parts: Any) -> bool:
    return isinstance(parts, list | tuple) and 2 <= len(parts) <= MAX_SEPARATE_PARTS


def _stack(parts: Any, name: str) -> Any:
    if not isinstance(parts, list | tuple):
        return parts
    if not parts:
        raise ValueError(f"{name} must have at least one part, got an empty {type(parts).__name__}")
    return _view_alike(parts, name)[0].kind.stack(parts)


def _view_alike(parts: Sequence[Any], name: str) -> list[View]:
    views = [view_of(part, f"{name}[{index}]") for index, part in enumerate(parts)]
    first = views[0]
    for index, view in enumerate(views):
        label = f"{name}[{index}]"
        view.check_beside(label, first, f"{name}[0]")
        if (type(view.kind), view.dtype) != (type(first.kind), first.dtype):
            raise TypeError(
                f"{label} must be a {first.dtype} {type(first.array).__name__} like {name}[0], "
                f"got a {view.dtype} {type(view.array).__name__}"
            )
        if view.shape != first.shape:
            raise ValueError(f"{label} must have {name}[0]'s shape {first.shape}, got {view.shape}")
    return views


def _run_stacked(out_dtype: object, outs: Any, lses: Any) -> tuple[Any, Any]:
    return _run([view_of(outs, "outs")], [view_of(lses, "lses")], out_dtype)


def _run_separate(out_dtype: object, *parts: Any) -> tuple[Any, Any]:
    count = len(parts) // 2
    return _run(_view_alike(parts[:count], "outs"), _view_alike(parts[count:], "lses"), out_dtype)


def _run(outs: list[View], lses: list[View], out_dtype: object) -> tuple[Any, Any]:
    function, operands, results = Function("merge"), {}, {}
    for name, views, static in ("out", outs, HEADS_AND_DIM), ("lse", lses, (-2,)):
        type = Type.of(views[0], static)
        for index, view in enumerate(views):
            label = f"{name}s{index or ''}"
            operands[label] = function.argument(label, view, type)
        results[name] = type._replace(shape=type.shape[1:]) if len(views) == 1 else type
    if out_dtype is not None:
        element = ELEMENTS[float_dtype(out_dtype, "out_dtype")]
        results["out"] = results["out"]._replace(element=element)
    function.results = function.op("merge", operands, results)
    out, lse = execute(function)
    return out, lse
