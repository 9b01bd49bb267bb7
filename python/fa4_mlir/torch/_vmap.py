"""How `torch.vmap` maps attention and its gradients."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from .._api.options import BATCHED, BROADCAST

_PER_CALL = "sinks", "scale_tensor"

# By name, a tensor or None, and the axis that is mapped or None.
Mapped = Mapping[str, tuple[Any, int | None]]


def map_call(
    call: Callable[..., Sequence[Tensor]], size: int, given: Mapped, *, may_fold: bool
) -> tuple[tuple[Tensor, ...], tuple[int, ...]]:
    """One call on a larger batch if that gives each call's results, and otherwise one for each."""
    if may_fold and all(_can_fold(name, *pair) for name, pair in given.items()):
        batch = _at_front(*given["q"], size).shape[1]
        folded = call(*(_fold(name, *pair, size, batch) for name, pair in given.items()))
        results = tuple(x.view(size, batch, *x.shape[1:]) for x in folded)
    elif not size:
        raise ValueError("the axis that vmap maps must not be empty for this call, got size 0")
    else:
        calls = (call(*(_select(*pair, n) for pair in given.values())) for n in range(size))
        results = tuple(torch.stack(parts) for parts in zip(*calls, strict=True))
    return results, (0,) * len(results)


def _can_fold(name: str, x: Any, axis: int | None) -> bool:
    return x is None or name in (*BATCHED, *BROADCAST) or (name in _PER_CALL and axis is None)


def _at_front(x: Tensor, axis: int | None, size: int) -> Tensor:
    return x.expand(size, *x.shape) if axis is None else x.movedim(axis, 0)


def _fold(name: str, x: Any, axis: int | None, size: int, batch: int) -> Any:
    if x is None or name in _PER_CALL:
        return x
    if name not in BROADCAST:
        return _at_front(x, axis, size).flatten(0, 1)
    if axis is None and (x.ndim < 4 or x.shape[0] == 1):
        return x
    x = _at_front(x, axis, size)
    x = x.reshape(size, *[1] * (5 - x.ndim), *x.shape[1:])
    return x.expand(size, batch, *x.shape[2:]).flatten(0, 1)


def _select(x: Any, axis: int | None, index: int) -> Any:
    return x if axis is None else x.select(axis, index)
