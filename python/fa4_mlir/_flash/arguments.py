"""FlashAttention's arguments, in each form that its bindings convert."""

from numbers import Integral, Real
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.compiler import is_compiling

from .._api.options import Window

_INTEGERS: tuple[Any, ...] = int, torch.SymInt
_REALS: tuple[Any, ...] = float, torch.SymFloat


def _is_scalar(x: Any) -> bool:
    return isinstance(x, (Tensor, np.ndarray, np.generic)) and x.reshape(-1).shape[0] == 1


def _plain(x: Any) -> Any:
    """A tensor on a GPU is waited for, as FlashAttention does."""
    return x.item() if _is_scalar(x) else x


def as_flag(x: Any, name: str) -> bool:
    if isinstance(x, bool):
        return x
    if not (x is None or isinstance(x := _plain(x), Integral)):
        raise TypeError(f"{name} must be a bool, got {describe(x)}")
    return bool(x)


def as_integer(x: Any, name: str) -> Any:
    if isinstance(x, _INTEGERS):
        return x
    if not isinstance(x := _plain(x), Integral):
        raise TypeError(f"{name} must be an int, got {describe(x)}")
    return int(x)


def as_real(x: Any, name: str) -> Any:
    if isinstance(x, _REALS):
        return x
    if not isinstance(x := _plain(x), Real):
        raise TypeError(f"{name} must be a number, got {describe(x)}")
    return float(x)


def as_hint(bound: Any, name: str) -> Any:
    """fa4 needs no bound on lengths, so one that is on a GPU is not worth waiting for."""
    if bound is None or (isinstance(bound, Tensor) and (bound.is_cuda or is_compiling())):
        return None
    return as_integer(bound, name)


def as_sides(window_size: Any, *, allows_none: bool = False) -> tuple[Any, Any]:
    if window_size is None:
        return (None, None) if allows_none else (-1, -1)
    is_array = isinstance(window_size, (Tensor, np.ndarray))
    sides = window_size.tolist() if is_array else window_size
    if isinstance(sides, (tuple, list)) and len(sides) == 2:
        left, right = (x if isinstance(x, _INTEGERS) else _plain(x) for x in sides)
        allowed = (*_INTEGERS, type(None)) if allows_none else _INTEGERS
        if isinstance(left, allowed) and isinstance(right, allowed):
            return left, right
    raise TypeError(f"window_size must be a pair of ints (left, right), got {window_size!r}")


def as_window(window_size: Any) -> Window:
    """In FlashAttention-2 and -3, a negative side is no bound."""
    left, right = as_sides(window_size)
    return left if left >= 0 else None, right if right >= 0 else None


def refuse(**lacking: Any) -> None:
    """For the arguments that would change the result, and that fa4 does not take in this form."""
    for name, x in lacking.items():
        if x is not None:
            advice = f"; pass fa4.attention a Python {name}" if name.endswith("_mod") else ""
            raise ValueError(f"{name} must be None, since fa4 lacks it, got {describe(x)}{advice}")


def check_ranks(rank: int, **tensors: Any) -> None:
    for name, x in tensors.items():
        if not isinstance(x, Tensor):
            raise TypeError(f"{name} must be a torch tensor, got {type(x).__name__}")
        if x.ndim != rank:
            raise ValueError(f"{name} must have rank {rank}, got shape {tuple(x.shape)}")


def check_indices(x: Any, name: str, rank: int, length: int | None, like: Tensor) -> None:
    """A `length` of None allows any."""
    if not isinstance(x, Tensor) or x.dtype != torch.int32:
        raise TypeError(f"{name} must be an int32 tensor, got {describe(x)}")
    check_ranks(rank, **{name: x})
    if length is not None and x.shape[0] != length:
        raise ValueError(f"{name} must have length {length}, got shape {tuple(x.shape)}")
    if x.device != like.device:
        raise ValueError(f"{name} must be on {like.device}, got {x.device}")


def unbind(packed: Any, name: str, rank: int, count: int) -> tuple[Tensor, ...]:
    """The tensors that are stacked on the axis before the heads."""
    check_ranks(rank, **{name: packed})
    if packed.shape[-3] != count:
        raise ValueError(
            f"{name} must have {count} along the axis before its heads, "
            f"got shape {tuple(packed.shape)}"
        )
    parts: tuple[Tensor, ...] = packed.unbind(-3)
    return parts


def describe(x: Any) -> str:
    return str(x.dtype) if isinstance(x, Tensor) else type(x).__name__
