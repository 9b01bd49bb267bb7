"""Keeps a tensor in the L2 cache."""

import contextlib
import ctypes
from collections.abc import Iterator
from typing import Any

from . import _native, _simulator
from ._kinds import view_of
from ._quantized import QuantizedTensor
from ._view import Layout

# What the runtime needs to undo a window, as 8-byte words.
_SavedState = ctypes.c_uint64 * 16


@contextlib.contextmanager
def persist(tensor: Any) -> Iterator[None]:
    """A context in which the L2 cache prefers to keep `tensor`, or a QuantizedTensor's codes.

    It covers all memory from the first element to the last, for work on the stream that is
    current on entry. The stream's and the device's earlier state is restored on exit.
    """
    view = view_of(tensor.codes if isinstance(tensor, QuantizedTensor) else tensor, "tensor")
    start, end = Layout.of(view, "tensor").byte_range(view.address)
    runtime, saved = _native.runtime(), _SavedState()
    stream = None if view.device is None else view.kind.stream(view.device)
    # Both are made now, since the block may enter another simulator.
    beginning = _simulator.driver_for(view.device, "tensor", [(start, end)])
    ending = _simulator.driver_for(view.device, "tensor")
    with beginning:
        _native.check(
            runtime.fa4rt_persist_begin(view.device or 0, stream, start, end - start, saved)
        )
    try:
        yield
    finally:
        with ending:
            _native.check(runtime.fa4rt_persist_end(saved))
