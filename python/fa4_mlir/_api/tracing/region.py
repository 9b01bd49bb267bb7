"""The MLIR text of one region, while it is being traced."""

import struct
from collections import Counter
from collections.abc import Hashable
from contextvars import ContextVar
from typing import NamedTuple

from ..._native.kind import View
from ..._native.limits import MAX_TOKENS
from ..mlir import float32_literal

BOOL, INT, LONG, FLOAT, DOUBLE = "i1", "i32", "i64", "f32", "f64"
FLOATS = FLOAT, DOUBLE


class Value(NamedTuple):
    # Empty for a constant, which is written only once an op uses it.
    name: str
    type: str
    constant: bool | int | float | None = None
    # The bounds of an integer or a boolean, both included.
    low: int = 0
    high: int = 1
    # The dtype that an integer has to the user, or the one that a float was given in.
    dtype: str = ""
    # The same float by PyTorch's promotion, if that is cheaper than NumPy's.
    single: "Value | None" = None
    # Whether a float was computed from the score.
    of_score: bool = False
    # Whether it is a Python number that is read at run time. It promotes as a constant would.
    weak: bool = False


SCORE = Value("%score", FLOAT, of_score=True)
INDICES = (
    *(Value(name, INT, high=2**31 - 1, dtype="int32") for name in ("%b", "%h")),
    *(Value(name, INT, high=MAX_TOKENS, dtype="int32") for name in ("%i", "%j")),
)


class Region:
    def __init__(self, q: View, captures: list[View], *, has_gradients: bool = False) -> None:
        """`captures` is shared by all the regions of an op."""
        self.has_gradients = has_gradients
        self.q = q
        self.captures = captures
        # The name of each op's result, by the op's text, so that repeats are written once.
        self.ops: dict[str, str] = {}
        # How many numbers each place in the user's code has given so far.
        self.numbers_from: Counter[Hashable] = Counter()

    def emit(self, op: str) -> str:
        name = self.ops.get(op)
        if name is None:
            name = self.ops[op] = f"%{len(self.ops)}"
        return name

    def name(self, value: Value) -> str:
        return value.name or self.emit(f"arith.constant {_literal(value)}")

    def capture(self, view: View) -> str:
        """The function argument that stands for this memory."""
        for index, known in enumerate(self.captures):
            # Two tensors may share their memory, but not their gradient.
            by_address = view.address and not (_is_learned(view) or _is_learned(known))
            is_same = known.address == view.address if by_address else known.array is view.array
            if is_same and _layout(known) == _layout(view):
                return f"%captured{index}"
        self.captures.append(view)
        return f"%captured{len(self.captures) - 1}"

    def text(self, keyword: str, arguments: tuple[Value, ...], result: Value) -> str:
        terminator = f"  fa4.yield {self.name(result)} : {result.type}\n"
        header = ", ".join([f"{argument.name}: {argument.type}" for argument in arguments])
        body = "".join([f"  {name} = {op}\n" for op, name in self.ops.items()])
        return f"{keyword}({header}) {{\n{body}{terminator}}}"


# The region that this thread is tracing.
active: ContextVar[Region] = ContextVar("fa4_region")


def op(name: str, type: str, *operands: Value) -> Value:
    """An op that is written with the type of its last operand."""
    region = active.get()
    listed = ", ".join(map(region.name, operands))
    return Value(region.emit(f"{name} {listed} : {operands[-1].type}"), type)


def conversion(name: str, value: Value, type: str) -> Value:
    region = active.get()
    text = f"{name} {region.name(value)} : {value.type} to {type}"
    return Value(region.emit(text), type)


def _is_learned(view: View) -> bool:
    return view.kind.needs_gradient(view.array)


def _layout(view: View) -> tuple[object, ...]:
    return view.dtype, view.shape, view.strides


def _literal(value: Value) -> str:
    assert value.constant is not None
    if value.type == BOOL:
        return "true" if value.constant else "false"
    if value.type not in FLOATS:
        return f"{value.constant} : {value.type}"
    if value.type == DOUBLE:
        return f"0x{struct.pack('>d', value.constant).hex()} : f64"
    return float32_literal(value.constant)
