"""Writes a function of fa4 ops as MLIR text."""

from collections.abc import Iterable, Sequence

from ._formats import FORMATS
from ._view import View

ELEMENTS = {"bfloat16": "bf16", "float16": "f16", "float32": "f32"}
# The dtypes that a region can read.
READABLE_ELEMENTS = ELEMENTS | {
    "float64": "f64",
    "bool": "i1",
    "int8": "i8",
    "uint8": "i8",
    "int16": "i16",
    "int32": "i32",
    "int64": "i64",
}
SCALAR = "tensor<f32>"


def tensor(shape: Iterable[int | None], element: str) -> str:
    """None is a dynamic extent."""
    extents = ("?" if extent is None else str(extent) for extent in shape)
    return f"tensor<{'x'.join((*extents, element))}>"


def dynamic_tensor(view: View) -> str:
    return f"tensor<{'?x' * len(view.shape)}{READABLE_ELEMENTS[view.dtype]}>"


def quantized_types(shape: Sequence[int | None], dim: int, format: str) -> dict[str, str]:
    """The parts of a quantized `[*shape, dim]`, by name."""
    info = FORMATS[format]
    types = {"codes": tensor((*shape, dim), info.code_element)}
    if info.block:
        types["scales"] = tensor((*shape, dim // info.block), info.scale_element)
    return types | {"global_scale": SCALAR}


def scale_layout(interleaved: bool) -> list[str]:
    """The attribute, unless it is the default."""
    return ['scale_layout = "interleaved"'] if interleaved else []


class Function:
    """Values go by their names, without the percent sign."""

    def __init__(self) -> None:
        self._types: dict[str, str] = {}
        self._arguments: list[str] = []
        self._body: list[str] = []

    def argument(self, name: str, type: str) -> str:
        self._types[name] = type
        self._arguments.append(f"%{name}: {type}")
        return name

    def type_of(self, value: str) -> str:
        return self._types[value]

    def captures(self, types: Iterable[str]) -> None:
        """The arguments that traced regions refer to."""
        for index, type in enumerate(types):
            self.argument(f"captured{index}", type)

    def op(
        self,
        name: str,
        operands: Sequence[str],
        results: dict[str, str],
        attributes: Sequence[str] = (),
        regions: Sequence[str | None] = (),
        /,
        **keywords: str | None,
    ) -> list[str]:
        """`results` maps names to types. Regions and keywords that are None are left out."""
        given = {keyword: value for keyword, value in keywords.items() if value}
        self._types |= results
        self._body.append(
            f"{self._list(results)} = fa4.{name} {self._list(operands)} "
            + "".join(f"{keyword}(%{value}) " for keyword, value in given.items())
            + f"{{{', '.join(attributes)}}} : ({self._list_types((*operands, *given.values()))}) "
            f"-> ({self._list_types(results)})"
            + "".join(f"\n{region}" for region in regions if region)
        )
        return list(results)

    def text(self, name: str, results: Sequence[str]) -> str:
        types = self._list_types(results)
        lines = [*self._body, f"return {self._list(results)} : {types}"]
        header = f"func.func @{name}({', '.join(self._arguments)}) -> ({types}) {{"
        return "\n".join((header, *lines, "}\n"))

    @staticmethod
    def _list(values: Iterable[str]) -> str:
        return ", ".join(f"%{value}" for value in values)

    def _list_types(self, values: Iterable[str]) -> str:
        return ", ".join(self._types[value] for value in values)
