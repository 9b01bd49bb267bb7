"""A call that is ready but for its tensors' addresses."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from . import _dlpack, _native, _simulator
from ._view import Kind, Layout


class Plan(NamedTuple):
    """Holds no tensor and never changes, so it can be kept and shared between threads."""

    launch: Any
    # Keeps the code of `launch` loaded.
    owner: object
    kind: Kind
    device: int | None
    inputs: list[Layout]
    outputs: list[Layout]
    tensors: _dlpack.Tensors
    workspace_bytes: int

    def run(self, like: Any, addresses: list[int], given: Sequence[Any]) -> list[Any]:
        """Launches, and returns the outputs. Those not `given` are made beside `like`.

        `addresses` are those of the inputs, and then of any given outputs.
        """
        kind, outputs, known = self.kind, list(given), iter(addresses[len(self.inputs) :])
        addresses = addresses[: len(self.inputs)]
        for index, (dtype, shape, _) in enumerate(self.outputs):
            if outputs[index] is None:
                outputs[index] = kind.empty(shape, dtype, like)
                addresses.append(kind.address(outputs[index]))
            else:
                addresses.append(next(known))
        scratch = 0
        if self.workspace_bytes:
            # Freed on return, in the order of the stream.
            workspace = kind.empty((self.workspace_bytes,), "uint8", like)
            scratch = kind.address(workspace)

        _headers, pointers = self.tensors.at(addresses)
        if self.device is None:
            with _simulator.driver_for(None, "the input", self._memory(addresses, scratch)):
                _native.check(self.launch(None, *pointers, scratch))
        else:
            _native.check(self.launch(kind.stream(self.device), *pointers, scratch))
        return outputs

    def _memory(self, addresses: list[int], scratch: int) -> list[tuple[int, int]]:
        layouts = *self.inputs, *self.outputs, Layout("uint8", (self.workspace_bytes,), (1,))
        placed = zip(layouts, (*addresses, scratch), strict=True)
        return [layout.byte_range(address) for layout, address in placed if address]
