"""Runs attention with a `mask_mod` and a `score_mod` that were traced in an earlier call.

Tracing takes the host longer than all the rest of a decode step.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

from torch import Tensor

from .._api import attention
from .._api.request import Request, prepare
from ..torch import _modes

# The regions, and for each capture its index among the tensors, or a scalar that the tracer made.
_traces: dict[Hashable, tuple[Request, list[int | Tensor]]] = {}


def attend(
    qkv: Sequence[Any],
    out: Tensor,
    options: dict[str, Any],
    key: Hashable,
    functions: Callable[[], dict[str, Any]],
    tensors: Sequence[Tensor],
) -> Tensor:
    """Writes `out` and returns the LSE.

    `functions()` gives the two keywords. `key` must decide what they compute, and they may read
    only `tensors`, by traced indices. Those share no memory, and no compiler, mode or autograd
    may be watching.
    """
    q = qkv[0]
    key = key, q.device
    if key not in _traces:
        regions = prepare(q, functions())
        indices = {id(x): index for index, x in enumerate(tensors)}
        sources = [indices.get(id(x), x) for x in regions.pop("captures")]
        # Any other tensor would be stale in the next call.
        assert all(isinstance(x, int) or not x.ndim for x in sources)
        _traces[key] = regions, sources
    regions, sources = _traces[key]
    captures = [tensors[x] if isinstance(x, int) else x for x in sources]
    request = prepare(q, options) | regions | {"captures": captures, "return_lse": True}
    lse: Tensor = _modes.repeat(attention.forward, (*qkv, out, request))[1]
    return lse
