"""Repeats a call on torch tensors by its launch alone, without running the function again.

A function that only checks its arguments, takes views and launches one plan does the same for
any tensors of those layouts. For a tiny call, that Python takes longer than the launch.
"""

import math
import sys
from collections.abc import Callable, Hashable
from typing import Any

from . import _plan, _plan_cache, _simulator
from ._kinds import dtype_name
from ._view import TILE_ALIGNMENT, Layout


def call(function: Callable[..., Any], tensors: tuple[Any, ...], options: tuple[Any, ...]) -> Any:
    """`function(*tensors, *options)`, which gives one array and reads no element on the host.

    A tensor may be None. PyTorch must have been imported.
    """
    torch = sys.modules["torch"]
    if torch.compiler.is_dynamo_compiling() or torch._C._len_torch_dispatch_stack():
        return function(*tensors, *options)

    try:
        key, addresses = _make_key(torch, function, tensors, options)
        plan = _plan_cache.find(key)
    except (AttributeError, RuntimeError, TypeError):
        # A bad argument, which the function names.
        key = plan = None
    if plan:
        addresses.append(0)
        return plan.run(None, addresses, (None,))[0]
    if key is None:
        return function(*tensors, *options)

    with _plan.recording() as launches:
        result = function(*tensors, *options)
    if len(launches) == 1 and (plan := _as_plan(*launches[0], addresses, result)):
        _plan_cache.remember(key, plan)
    return result


def _make_key(
    torch: Any, function: Callable[..., Any], tensors: tuple[Any, ...], options: tuple[Any, ...]
) -> tuple[Hashable, list[int]]:
    """The key is None for a subclass, and for a tensor that autograd follows."""
    key: list[Hashable] = [function, _simulator.current(), options, *map(type, options)]
    addresses = []
    for x in tensors:
        if x is None:
            key.append(None)
        elif type(x) is not torch.Tensor or (x.requires_grad and torch.is_grad_enabled()):
            return None, []
        else:
            # What `identify` gives, without its two calls for each tensor.
            addresses.append(address := x.data_ptr())
            key += x.dtype, x.shape, x.stride(), x.device, address % TILE_ALIGNMENT
    if torch._C._is_any_autocast_enabled():
        place = tensors[0].device.type
        key.append(torch.is_autocast_enabled(place) and torch.get_autocast_dtype(place))
    return tuple(key), addresses


def _as_plan(
    launched: _plan.Plan, passed: list[int], inputs: list[int], result: Any
) -> _plan.Plan | None:
    """One that makes `result` itself, unless an input or the output was copied or cut."""
    # All empty tensors have the address 0, copies too.
    if passed != [*inputs, result.data_ptr()] or 0 in passed:
        return None
    layout = Layout(dtype_name(result.dtype), tuple(result.shape), result.stride())
    if math.prod(layout.shape) != math.prod(launched.layouts[len(inputs)].shape):
        return None
    return launched._replace(allocators=[(-1, launched.kind.allocator(layout, launched.device))])
