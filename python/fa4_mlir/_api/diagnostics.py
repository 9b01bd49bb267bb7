"""Has the compiler check a call, and says what it finds in the words of a Python caller."""

import functools
import re

from .._native import core
from .._native.launch import DTYPES
from .arguments import FORMAT_NAMES
from .mlir import ELEMENTS, UNKNOWN_ELEMENT, Function, Op

NARROW_DTYPES = {
    "f4E2M1FN": "float4_e2m1fn_x2",
    "f8E4M3FN": "float8_e4m3fn",
    "f8E5M2": "float8_e5m2",
    "f8E8M0FNU": "float8_e8m0fnu",
}
# How MLIR's own constraints describe element types.
_DESCRIBED = {
    "bfloat16 type": "bfloat16",
    "16-bit float": "float16",
    "32-bit float": "float32",
    "32-bit signless integer": "int32",
    "64-bit signless integer": "int64",
}
_CONSTRAINT = re.compile(
    r"operand #(\d+) must be (?:(\w+), a |variadic of )?ranked tensor of (.*) values"
)
# From "expected dim of k to be 64, but got 32" to "k's dim must be 64, got 32".
_REWORDINGS = (
    (r"^expected (\w+)'s last axis to ", r"expected last axis of \1 to "),
    (r"^expected (?:the )?([\w +]+?) of (\w+s) to ", r"the \1 of \2 must "),
    (r"^expected (?:the )?([\w +]+?)(?:_v)? of (\w+) to ", r"\2's \1 must "),
    (r"^expected (\w+) (from \d)", r"\1 must be \2"),
    (r"^expected block scales to interleave.*", "scale_layout must be row_major without scales"),
    (r"^expected ([\w ]+?) to ", r"\1 must "),
    (r"^expected (\w+) of type ", r"\1 must be "),
    (r"^expected an? ([a-z ]+) (scale|softcap),", r"\2 must be \1 in float32,"),
    (r"^expected no (\w+)", r"\1 must be None"),
    (r"^expected (\w+) with (\w+)$", r"\1 must be given with a \2, got None"),
    (r"^expected (\w+) or (\w+),", r"\2 must be None with a \1,"),
    (r"^has no gradient through (\w+)", r"\1 must be None for gradients, got one"),
    (r" must hold ", " must be "),
    (r" as (\w+) does,", r" like \1,"),
    (r", but got ", ", got "),
    (r"static (and )?", ""),
    (r"(the formats are|that holds for) .*", rf"\1 {FORMAT_NAMES}"),
)

_find_error = functools.lru_cache(maxsize=256)(core.verify)


def verify(function: Function, *, exact: bool = True) -> None:
    """Raises ValueError or TypeError if the verifier refuses the function."""
    text = function.text(exact=exact)
    if error := _find_error(text):
        line, _, message = error.partition(": ")
        # Each op begins on a line of its own.
        earlier = len(re.findall(r"^%.* = fa4\.", "\n".join(text.split("\n")[: int(line)]), re.M))
        raise _explain(re.sub(r"^'[\w.]+' op ", "", message), function.ops[earlier - 1], function)


def _explain(message: str, op: Op, function: Function) -> Exception:
    if found := _CONSTRAINT.match(message):
        name = op.keywords[found[2]] if found[2] else [*op.operands.values()][int(found[1])]
        *others, last = (_DESCRIBED.get(x, x) for x in found[3].split(" or "))
        needed = f"{', '.join(others)} or {last}" if others else last
        return TypeError(f"{name} must be {needed}, got {function.inputs[name].dtype}")

    error = TypeError if " to hold " in message else ValueError
    for own, name in {
        "output": "out",
        "result": op.results[0],
        **op.operands,
        **op.keywords,
    }.items():
        # An operand may share its name with an axis, which is followed by "of".
        places = rf"(?:(?<=expected )|(?<= of )|(?<= as in )|(?<= as ))(?:the )?{own}\b(?! of)"
        message = re.sub(places, name, message)
    for pattern, replacement in _REWORDINGS:
        message = re.sub(pattern, replacement, message)

    message = _add_shape(message, function)
    for name, label in function.labels.items():
        message = re.sub(rf"\b{name}\b", label, message)

    unknown = (x.dtype for x in function.inputs.values() if x.dtype not in ELEMENTS)
    dtypes = DTYPES | NARROW_DTYPES | {UNKNOWN_ELEMENT: next(unknown, "")}

    def describe(type: re.Match[str]) -> str:
        sizes = ", ".join((type[1] or "").split("x")[:-1])
        dtype = dtypes.get(type[2], type[2])
        return dtype if type[1] is None else f"{dtype}[{sizes}]"

    return error(re.sub(r"'(?:tensor<((?:[\d?]+x)*))?(\w+)>?'", describe, message))


def _add_shape(message: str, function: Function) -> str:
    """One size or a rank says less than the whole shape that came."""
    if found := re.fullmatch(r"(\w+) must be (\[.*\]), got rank \d+", message):
        rank, shape = found[2].count(",") + 1, function.types[found[1]].shape
        return f"{found[1]} must have rank {rank}, {found[2]}, got shape {shape}"
    found = re.fullmatch(r"(?:the .* of )?(\w+).* as in \w+, got \d+", message)
    return f"{message} in shape {function.types[found[1]].shape}" if found else message


def as_python_error(message: str) -> Exception:
    """For what a compiled function refuses. A wrong element type is a TypeError."""
    found = re.fullmatch(r"(.*) must hold (.*), got (.*)", message)
    if not found:
        return ValueError(message)
    dtypes = DTYPES | NARROW_DTYPES | {"u8": "uint8"}
    needed, given = (re.sub(r"\w+", lambda x: dtypes.get(x[0], x[0]), found[n]) for n in (2, 3))
    return TypeError(f"{found[1]} must be {needed}, got {given}")


def rename(error: ValueError, function: Function) -> Exception:
    """A compiled function knows its tensors by position."""
    message = re.sub(r"input \d+ \((\w+)\)", r"\1", str(error))
    names = [name.removeprefix("new_") for name in function.results]
    return as_python_error(re.sub(r"output (\d+)", lambda found: names[int(found[1])], message))
