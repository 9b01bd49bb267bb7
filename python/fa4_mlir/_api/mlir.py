"""Writes a function of fa4 ops as MLIR text."""

import math
import struct
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from .._native.kind import Shape, View
from .._native.launch import DTYPES
from .._native.limits import Format

# The dtypes that a kernel can read.
ELEMENTS = {"uint8": "i8"} | {dtype: element for element, dtype in DTYPES.items()}
# Stands for any other dtype, which the verifier then refuses.
UNKNOWN_ELEMENT = "index"
# Heads and dims are compiled in. Batch and lengths are not.
HEADS_AND_DIM = -2, -1


class Type(NamedTuple):
    """A tensor type that remembers the sizes of the call that it was written for."""

    shape: Shape
    element: str
    # The axes whose sizes are compiled in. One that the shape lacks is ignored.
    static: Collection[int] = ()

    @staticmethod
    def of(view: View, static: Collection[int] = ()) -> "Type":
        return Type(view.shape, ELEMENTS.get(view.dtype, UNKNOWN_ELEMENT), static)

    def sizes(self, *, exact: bool = False) -> list[str]:
        rank, static = len(self.shape), self.static
        return [
            str(int(n)) if exact or axis in static or axis - rank in static else "?"
            for axis, n in enumerate(self.shape)
        ]

    def text(self, *, exact: bool = False) -> str:
        return f"tensor<{'x'.join((*self.sizes(exact=exact), self.element))}>"

    def quantized(self, format: Format, global_shape: Shape = ()) -> dict[str, "Type"]:
        """The parts that hold values of this type, by name."""
        types = {"codes": self._replace(element=format.code_element)}
        if format.block:
            blocks = (*self.shape[:-1], *(n // format.block for n in self.shape[-1:]))
            types["scales"] = Type(blocks, format.scale_element, self.static)
        return types | {"global_scale": Type(global_shape, "f32", (-1,))}


def float32_literal(number: float) -> str:
    """As bits, since MLIR has no other way to write an infinity."""
    try:
        bits = struct.pack(">f", number)
    except OverflowError:
        bits = struct.pack(">f", math.copysign(math.inf, number))
    return f"0x{bits.hex()} : f32"


def _attribute(name: str, value: object) -> str:
    if isinstance(value, float):
        return f"{name} = {float32_literal(value)}"
    if isinstance(value, tuple):
        return f"{name} = array<i64: {', '.join(map(str, value))}>"
    if isinstance(value, str):
        return f'{name} = "{value}"'
    return name if value is UNIT else f"{name} = {str(value).lower()}"


class _Unit:
    def __repr__(self) -> str:
        return "True"


# The value of an attribute that is only present or absent.
UNIT = _Unit()


class Op(NamedTuple):
    name: str
    # By the op's own name for each operand, the value that it is given.
    operands: Mapping[str, str]
    keywords: Mapping[str, str]
    results: Sequence[str]
    attributes: Mapping[str, object]
    regions: Sequence[str]
    # The values of the one keyword that may be given several times.
    learned: Sequence[str] = ()


class Function:
    """Values go by their names, without the percent sign. Errors use those names too."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.types: dict[str, Type] = {}
        self.inputs: dict[str, View] = {}
        # The inputs that are too large to be copied, or that are also written.
        self.in_place: set[str] = set()
        self.ops: list[Op] = []
        self.results: Sequence[str] = ()
        # The values whose types have no static sizes, even when the others are exact.
        self.always_dynamic: set[str] = set()
        # What errors call those values that are no arguments of the caller's.
        self.labels: dict[str, str] = {}
        # The values that are the first channels of another, and that other.
        self.slices: dict[str, str] = {}

    def argument(self, name: str, view: View, type: Type) -> str:
        self.types[name], self.inputs[name] = type, view
        return name

    def op(
        self,
        name: str,
        operands: Mapping[str, str],
        results: Mapping[str, Type],
        keywords: Mapping[str, str] = {},
        attributes: Mapping[str, object] = {},
        regions: Iterable[str | None] = (),
        learned: Sequence[str] = (),
    ) -> list[str]:
        self.types |= results
        self.ops.append(
            Op(name, operands, keywords, [*results], attributes, [*filter(None, regions)], learned)
        )
        return list(results)

    def text(self, *, exact: bool = False) -> str:
        """If `exact`, it has the call's own sizes, so that verifying it checks them all."""
        spelt = {
            name: type.text(exact=exact and name not in self.always_dynamic)
            for name, type in self.types.items()
        }

        def values(names: Iterable[str]) -> str:
            return ", ".join([f"%{name}" for name in names])

        def types(names: Iterable[str]) -> str:
            return ", ".join([spelt[name] for name in names])

        arguments = ", ".join([f"%{name}: {spelt[name]}" for name in self.inputs])
        lines = [f"func.func @{self.name}({arguments}) -> ({types(self.results)}) {{"]
        for op in self.ops:
            for name in (x for x in op.operands.values() if x in self.slices):
                lines += self._slice(name, spelt, exact=exact)
            named = [*op.keywords.items(), *(("learned", x) for x in op.learned)]
            keywords = "".join([f"{keyword}(%{x}) " for keyword, x in named])
            attributes = ", ".join([_attribute(*item) for item in op.attributes.items()])
            lines += (
                f"{values(op.results)} = fa4.{op.name} {values(op.operands.values())} {keywords}"
                f"{{{attributes}}} : ({types((*op.operands.values(), *(x for _, x in named)))}) "
                f"-> ({types(op.results)})",
                *op.regions,
            )
        return "\n".join((*lines, f"return {values(self.results)} : {types(self.results)}", "}\n"))

    def _slice(self, name: str, spelt: Mapping[str, str], *, exact: bool) -> Iterator[str]:
        source, sizes = self.slices[name], self.types[name].sizes(exact=exact)
        for axis, size in enumerate(sizes):
            if size == "?":
                sizes[axis] = f"%{name}_size{axis}"
                yield f"%{name}_axis{axis} = arith.constant {axis} : index"
                yield f"{sizes[axis]} = tensor.dim %{source}, %{name}_axis{axis} : {spelt[source]}"
        offsets, strides = (", ".join(digit * len(sizes)) for digit in "01")
        yield (
            f"%{name} = tensor.extract_slice %{source}[{offsets}] [{', '.join(sizes)}] [{strides}] "
            f": {spelt[source]} to {spelt[name]}"
        )

    def __str__(self) -> str:
        """All that decides the kernels, for a person."""
        inputs = (
            f"{name}={view.dtype}[{', '.join(self.types[name].sizes())}]"
            for name, view in self.inputs.items()
        )
        attributes = (f"{name}={x!r}" for op in self.ops for name, x in op.attributes.items())
        slices = (f"{name} in {source}" for name, source in self.slices.items())
        return f"{self.name}({', '.join((*inputs, *slices, *attributes))})"
