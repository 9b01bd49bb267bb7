"""The options of attention. This is the only place where one is declared.

From here an option reaches the signatures of `attention`, `attention_backward` and
`precompile`, the MLIR ops, the schema of the PyTorch ops and the JAX function.
"""

import enum
import functools
import inspect
import typing
from collections.abc import Callable, Mapping
from typing import Annotated, Any, NamedTuple, TypedDict, TypeVar

from .._native.arrays import is_array
from .._native.kind import Array
from .arguments import count, flag, float_dtype, int64, integer, lookup_format, number, probability
from .tiles import TileMap
from .tracing import MaskMod, ScoreMod

ENDLESS_SIDE = 2**31 - 1
DESCALES = "q_descale", "k_descale", "v_descale"
_OF_KEYS = "key_indices", "key_tail"
# The tensors whose first axis is the batch, and those in which that axis may be 1 instead.
BATCHED = "q", "k", "v", "kv_lengths", "dout", "out", "lse", "dlse", *DESCALES, *_OF_KEYS
BROADCAST = "bias", "mask"
Window = tuple[int | None, int | None]
_Function = TypeVar("_Function", bound=Callable[..., object])


class Use(enum.Flag):
    """What an option becomes in MLIR, under its own name."""

    # Python code turns it into something else.
    NOTHING = 0
    OPERAND = enum.auto()
    FORWARD_ATTRIBUTE = enum.auto()
    BACKWARD_ATTRIBUTE = enum.auto()
    ATTRIBUTE = FORWARD_ATTRIBUTE | BACKWARD_ATTRIBUTE


class Option(NamedTuple):
    use: Use
    # Takes a value other than the default and the option's name, and gives the plain value.
    check: Callable[[Any, str], object] = lambda value, name: value
    default: object = None


def _scale(value: object, name: str) -> object:
    return value if type(value) is not float and is_array(value) else number(value, name)


def _seed(value: object, name: str) -> object:
    """A seed is 64 bits, whether they are given signed or not."""
    if is_array(value):
        return value
    checked = integer(value, name)
    return int64(
        checked - 2**64 if type(checked) is int and 2**63 <= checked < 2**64 else checked, name
    )


def _window(window: object, name: str) -> Window:
    if window is None:
        return None, None
    if not isinstance(window, tuple | list):
        raise TypeError(f"{name} must be a pair (left, right), got {type(window).__name__}")
    if len(window) != 2:
        raise ValueError(f"{name} must be a pair (left, right), got {window!r}")
    return _side(window[0], "window's left side"), _side(window[1], "window's right side")


def _side(side: object, name: str) -> Any:
    """Indices are int32, so any side beyond those means the same."""
    checked = None if side is None else integer(side, name)
    return max(min(checked, ENDLESS_SIDE), -ENDLESS_SIDE) if type(checked) is int else checked


def _align(align: object, name: str) -> str:
    if not isinstance(align, str) or align not in ("bottom_right", "top_left"):
        raise ValueError(f"{name} must be bottom_right or top_left, got {align!r}")
    return align


def _format(format: object, name: str) -> str:
    return lookup_format(format, name).name


class Options(TypedDict, total=False):
    """The keywords of `attention`, which documents them."""

    causal: Annotated[bool, Option(Use.ATTRIBUTE, flag, False)]
    scale: Annotated[float | Array | None, Option(Use.ATTRIBUTE, _scale)]
    window: Annotated[Window | None, Option(Use.NOTHING, _window, (None, None))]
    align: Annotated[str, Option(Use.ATTRIBUTE, _align, "bottom_right")]
    softcap: Annotated[float | None, Option(Use.ATTRIBUTE, number)]
    bias: Annotated[Array | None, Option(Use.OPERAND)]
    sinks: Annotated[Array | None, Option(Use.OPERAND)]
    mask: Annotated[Array | TileMap | None, Option(Use.OPERAND)]
    score_mod: Annotated[ScoreMod | None, Option(Use.NOTHING)]
    mask_mod: Annotated[MaskMod | None, Option(Use.NOTHING)]
    kv_lengths: Annotated[Array | None, Option(Use.OPERAND)]
    page_table: Annotated[Array | None, Option(Use.OPERAND)]
    cu_seqlens_q: Annotated[Array | None, Option(Use.OPERAND)]
    cu_seqlens_k: Annotated[Array | None, Option(Use.OPERAND)]
    max_seqlen_q: Annotated[int | None, Option(Use.NOTHING, count)]
    max_seqlen_k: Annotated[int | None, Option(Use.NOTHING, count)]
    num_splits: Annotated[int | None, Option(Use.FORWARD_ATTRIBUTE, int64)]
    q_descale: Annotated[Array | None, Option(Use.OPERAND)]
    k_descale: Annotated[Array | None, Option(Use.OPERAND)]
    v_descale: Annotated[Array | None, Option(Use.OPERAND)]
    dropout_p: Annotated[float, Option(Use.ATTRIBUTE, probability, 0.0)]
    seed: Annotated[int | Array | None, Option(Use.OPERAND, _seed)]
    key_indices: Annotated[Array | None, Option(Use.OPERAND)]
    key_tail: Annotated[Array | None, Option(Use.OPERAND)]
    qk_format: Annotated[str | None, Option(Use.ATTRIBUTE, _format)]
    pv_format: Annotated[str | None, Option(Use.ATTRIBUTE, _format)]
    fast_softmax: Annotated[bool, Option(Use.FORWARD_ATTRIBUTE, flag, False)]
    calibrate: Annotated[bool, Option(Use.NOTHING, flag, True)]
    wide_p: Annotated[bool, Option(Use.FORWARD_ATTRIBUTE, flag, False)]
    l2_order: Annotated[bool | None, Option(Use.FORWARD_ATTRIBUTE, flag)]
    l2_hints: Annotated[bool | None, Option(Use.FORWARD_ATTRIBUTE, flag)]
    out_dtype: Annotated[object, Option(Use.NOTHING, float_dtype)]
    deterministic: Annotated[bool, Option(Use.BACKWARD_ATTRIBUTE, flag, False)]
    batch_invariant: Annotated[bool, Option(Use.FORWARD_ATTRIBUTE, flag, False)]


_DECLARED = {name: typing.get_args(x) for name, x in Options.__annotations__.items()}
TYPES: dict[str, object] = {name: x[0] for name, x in _DECLARED.items()}
OPTIONS: dict[str, Option] = {name: x[1] for name, x in _DECLARED.items()}


@functools.cache
def names_used_as(use: Use) -> tuple[str, ...]:
    return tuple(name for name, option in OPTIONS.items() if use in option.use)


def check(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options that differ from their defaults, as plain values."""
    checked = {}
    for name, given in options.items():
        option = OPTIONS.get(name)
        if option is None:
            raise TypeError(f"attention got an unexpected keyword argument {name!r}")
        if given is not option.default:
            value = option.check(given, name)
            if option.default is None or value != option.default:
                checked[name] = value
    return checked


def show_in_signature(function: _Function) -> _Function:
    """Has `help` and `inspect.signature` list the options in place of `**options`."""
    signature = inspect.signature(function)
    *own, _ = signature.parameters.values()
    keyword = inspect.Parameter.KEYWORD_ONLY
    shown = [
        inspect.Parameter(name, keyword, default=option.default, annotation=TYPES[name])
        for name, option in OPTIONS.items()
        if name not in signature.parameters
    ]
    function.__signature__ = signature.replace(parameters=own + shown)  # type: ignore[attr-defined]
    return function
