"""Reads of the tensors that a traced function captures."""

from collections.abc import Sequence
from typing import Any

from ..._native.arrays import describe, view_of
from ..._native.kind import StagedKind, View
from ..mlir import ELEMENTS, Type
from . import integers
from .region import FLOAT, INT, LONG, Value, active, conversion, op
from .source import here, refusal

_NAME = "a captured tensor"


def view_captured(array: Any) -> View:
    q = active.get().q
    if isinstance(q.kind, StagedKind) and q.kind.can_adopt(array):
        array = q.kind.adopt(array)
    try:
        view = (describe if active.get().has_gradients else view_of)(array, _NAME)
        view.check_beside(_NAME, q, "q")
    except (TypeError, ValueError) as error:
        raise type(error)(f"{here()}: {error}") from None
    if view.dtype not in ELEMENTS:
        raise refusal(f"{_NAME} must be one of {', '.join(ELEMENTS)}, got {view.dtype}")
    return view


def read(view: View, indices: Sequence[Value]) -> Value:
    """One element, widened to a type that arithmetic is done in."""
    region = active.get()
    tensor, type = region.capture(view), Type.of(view).text()
    positions = []
    for axis, index in enumerate(map(integers.as_index, indices)):
        if index.low < 0:
            dim = region.emit(f"tensor.dim {tensor}, {_position(integers.constant(axis))} : {type}")
            extent = conversion("arith.index_cast", Value(dim, "index"), index.type)
            # The sum counts only for a negative index, where it cannot wrap.
            from_end = op("arith.addi", index.type, index, extent)
            is_negative = integers.compare("slt", index, integers.constant(0))
            index = op("arith.select", index.type, is_negative, from_end, index)
        positions.append(_position(index))
    name = region.emit(f"tensor.extract {tensor}[{', '.join(positions)}] : {type}")
    return widen(Value(name, ELEMENTS[view.dtype]), view.dtype)


def widen(element: Value, dtype: str) -> Value:
    """Any value of `dtype`, in a type that arithmetic is done in."""
    if dtype in ("float16", "bfloat16"):
        return conversion("arith.extf", element, FLOAT)._replace(dtype=dtype)
    if "int" not in dtype:
        return element
    low, high = (0, 255) if dtype == "uint8" else integers.limits(element.type)
    if element.type not in (INT, LONG):
        element = conversion("arith.extsi" if low else "arith.extui", element, INT)
    dtype = "int32" if element.type == INT else "int64"
    return Value(element.name, element.type, None, low, high, dtype)


def _position(index: Value) -> str:
    if index.constant is not None:
        return active.get().name(Value("", "index", index.constant))
    return conversion("arith.index_cast", index, "index").name
