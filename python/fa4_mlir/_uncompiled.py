"""Keeps `torch.compile` out of the functions that are no PyTorch ops, without importing torch."""

from typing import Any

REASON = (
    "of fa4's functions only attention can be compiled; call this one outside the compiled function"
)

functions: list[Any] = []


def mark(*marked: Any) -> None:
    """Dynamo will read `_break_graph` in place of each. An eager call pays nothing."""
    for function in marked:
        function._torchdynamo_inline = _break_graph
        functions.append(function)


def _break_graph(*arguments: Any, **keywords: Any) -> None:
    # Its import has Dynamo leave the functions alone when they run after the break.
    from . import _dynamo

    _dynamo.break_graph(REASON)
