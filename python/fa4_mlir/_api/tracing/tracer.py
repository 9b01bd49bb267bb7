"""Runs `score_mod` and `mask_mod` on traced values, and checks what they return."""

from collections.abc import Callable
from typing import Any, NamedTuple

from ..._native.arrays import is_array
from ..._native.kind import StagedKind, View
from ..._native.limits import MAX_TOKENS
from . import arithmetic, floats
from .closures import with_traceable_arrays
from .region import BOOL, FLOATS, INDICES, INT, SCORE, Region, Value, active
from .source import definition, here, mismatch, refusal
from .traced import Traced, as_value

# A function is given a Traced for each argument, but may be written for any kind of scalar.
ScoreMod = Callable[[Any, Any, Any, Any, Any], object]
MaskMod = Callable[[Any, Any, Any, Any], object]

_SCORE_ARGUMENTS = (SCORE, *INDICES)


class TracedMask(NamedTuple):
    """A mask's region, in a form that a later trace can add to."""

    text: str
    captures: tuple[View, ...]
    ops: dict[str, str]
    keep: Value


class Tracer:
    """The regions of one op, and the tensors that they capture.

    The text names those `%captured0` and so on, and depends on their types and ranks alone.
    """

    def __init__(self, q: View, mask: TracedMask | None = None) -> None:
        self._q = q
        self.mask = mask
        self.score_mod: str | None = None
        self.captures = list(mask.captures) if mask else []

    def trace_mask(self, function: Any) -> None:
        """Adds to the mask so far, by AND."""
        region = Region(self._q, self.captures)
        if self.mask:
            region.ops |= self.mask.ops
        token = active.set(region)
        try:
            result, keep = _run(function, "mask_mod", "b, h, q_index, k_index", INDICES)
            if keep is None or keep.type != BOOL:
                needed = "a boolean, such as q_index >= k_index or x != 0"
                raise _wrong_result(function, "mask_mod", needed, result, keep)
            if self.mask:
                keep = arithmetic.bitwise_and(self.mask.keep, keep)
        finally:
            active.reset(token)
        text = region.text("mask_mod", INDICES, keep)
        self.mask = TracedMask(text, tuple(self.captures), region.ops, keep)

    def trace_score(self, function: Any) -> None:
        region = Region(self._q, self.captures, has_gradients=True)
        token = active.set(region)
        try:
            parameters = "score, b, h, q_index, k_index"
            result, score = _run(function, "score_mod", parameters, _SCORE_ARGUMENTS)
            if score is None or score.type == BOOL:
                needed = "the new score, such as where(keep, score, -inf)"
                raise _wrong_result(function, "score_mod", needed, result, score)
            score = floats.single(score)
        finally:
            active.reset(token)
        self.score_mod = region.text("score_mod", _SCORE_ARGUMENTS, score)


def query_offset(b: Traced) -> Traced:
    """In a `score_mod` or `mask_mod`, the keys minus the queries of sequence `b`.

    `q_index + fa4.query_offset(b) >= k_index` is the mask of `causal=True`.
    """
    if not isinstance(b, Traced) or b.value() != INDICES[0]:
        given = "another traced value" if isinstance(b, Traced) else type(b).__name__
        raise refusal(f"b must be the batch argument of a score_mod or mask_mod, got {given}")
    name = active.get().emit(f"fa4.query_offset {INDICES[0].name}")
    return Traced(Value(name, INT, None, -MAX_TOKENS, MAX_TOKENS, "int32"))


def _run(
    function: Any, name: str, parameters: str, values: tuple[Value, ...]
) -> tuple[object, Value | None]:
    if not callable(function):
        raise TypeError(
            f"{name} must be a function of ({parameters}), got {type(function).__name__}"
        )
    arguments = list(map(Traced, values))
    q, runnable = active.get().q, function
    if isinstance(q.kind, StagedKind):
        runnable = with_traceable_arrays(function, q.kind.can_adopt)
    elif q.device is None or not hasattr(q.array, "__torch_function__"):
        # Only PyTorch has a hook for traced indices, so its calls on a GPU are spared the search.
        runnable = with_traceable_arrays(function, _lacks_hook)
    try:
        result = runnable(*arguments)
    except TypeError:
        if reason := mismatch(function, arguments, {}):
            raise TypeError(
                f"{definition(function)}: {name} must be a function of ({parameters}), "
                f"got one that is not: {reason}"
            ) from None
        raise
    try:
        return result, as_value(result)
    except (TypeError, ValueError) as error:
        # The function has returned, so the line that is running is only its caller's.
        message = str(error).removeprefix(here())
        raise type(error)(f"{definition(function)}{message}") from None


def _lacks_hook(x: object) -> bool:
    return is_array(x) and not hasattr(x, "__torch_function__")


def _wrong_result(
    function: Any, name: str, needed: str, result: object, value: Value | None
) -> TypeError:
    kinds = {BOOL: "a boolean"} | dict.fromkeys(FLOATS, "a float")
    given = type(result).__name__ if value is None else kinds.get(value.type, "an integer")
    return TypeError(f"{definition(function)}: {name} must return {needed}, got {given}")
