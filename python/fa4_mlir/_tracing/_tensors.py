"""Reads of the tensors that a traced function captures."""

from collections.abc import Sequence
from typing import Any

from .._arguments import check_device
from .._kinds import view_of
from .._mlir import READABLE_ELEMENTS, dynamic_tensor
from .._view import View
from . import _arithmetic as arithmetic
from ._region import FLOAT, INT, Value, active, conversion
from ._source import here, refusal

_NAME = "a captured tensor"
_WIDENINGS = {
    "int8": ("arith.extsi", INT),
    "uint8": ("arith.extui", INT),
    "int16": ("arith.extsi", INT),
    "float16": ("arith.extf", FLOAT),
    "bfloat16": ("arith.extf", FLOAT),
    "float64": ("arith.truncf", FLOAT),
}


def view_captured(array: Any) -> View:
    try:
        view = view_of(array, _NAME)
        check_device(view, _NAME, active.get().q, "q")
    except (TypeError, ValueError) as error:
        raise type(error)(f"{here()}: {error}") from None
    if view.dtype not in READABLE_ELEMENTS:
        raise refusal(f"{_NAME} must be one of {', '.join(READABLE_ELEMENTS)}, got {view.dtype}")
    return view


def read(view: View, indices: Sequence[Value]) -> Value:
    """One element, widened to a type that arithmetic is done in."""
    region = active.get()
    tensor, type = region.capture(view), dynamic_tensor(view)
    positions = []
    for axis, index in enumerate(indices):
        if not index.natural:
            dim = region.emit(
                f"tensor.dim {tensor}, {_position(arithmetic.constant(axis))} : {type}"
            )
            extent = conversion("arith.index_cast", Value(dim, "index"), index.type)
            wrapped = arithmetic.add(index, extent)
            index = arithmetic.where(arithmetic.less(index, arithmetic.ZERO), wrapped, index)
        positions.append(_position(index))
    name = region.emit(f"tensor.extract {tensor}[{', '.join(positions)}] : {type}")
    return widen(Value(name, READABLE_ELEMENTS[view.dtype]), view.dtype)


def widen(element: Value, dtype: str) -> Value:
    if dtype not in _WIDENINGS:
        return element
    name, type = _WIDENINGS[dtype]
    return conversion(name, element, type, natural=dtype == "uint8")


def _position(index: Value) -> str:
    if index.constant is not None:
        return active.get().name(Value("", "index", index.constant))
    return conversion("arith.index_cast", index, "index").name
