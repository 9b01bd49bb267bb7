"""Rotary position embedding, alone or as a part of another function."""

from typing import Any

from .._native import plans
from .._native.arrays import view_of
from .execute import execute
from .mlir import HEADS_AND_DIM, UNIT, Function, Type

# The cos, sin, positions and `interleaved` of `fa4.rotate`. Plans can read only a plain tuple.
Rotary = tuple[Any, Any, Any, bool]


def rotate(x: Any, rotary: Rotary) -> Any:
    return plans.repeat(_run, (x, rotary))


def _run(x: Any, rotary: Rotary) -> Any:
    function, view = Function("rotate"), view_of(x, "q")
    function.argument("q", view, Type.of(view, HEADS_AND_DIM))
    function.results = [write_rotation(function, "q", rotary)]
    return execute(function)[0]


def write_rotation(function: Function, source: str, rotary: Rotary) -> str:
    """Returns the name of the rotated tokens."""
    *arrays, is_interleaved = rotary
    operands = {"source": source}
    for own, array in zip(("cos", "sin", "positions"), arrays, strict=True):
        view = view_of(array, name := f"rotary_{own}")
        static = () if own == "positions" else (-1,)
        operands[own] = function.argument(name, view, Type.of(view, static))
    result = {f"rotated_{source}": function.types[source]}
    function.labels[f"rotated_{source}"] = source
    attributes = {"interleaved": UNIT} if is_interleaved else {}
    return function.op("rotate", operands, result, {}, attributes)[0]
