"""For calls that have no gradients, which FlashAttention runs even if an input requires grad."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

Results = tuple[Tensor, Tensor | None]


def without_gradients(compute: Callable[[], Results], when: str, **inputs: Any) -> Results:
    """A backward pass through the results is an error, so that no gradient is silently lost."""
    needing = {
        name: x
        for name, x in inputs.items()
        if isinstance(x, Tensor) and x.requires_grad and torch.is_grad_enabled()
    }
    if not needing:
        return compute()
    refusal = (
        f"{next(iter(needing))} must not require grad, since it gets no gradient {when}; "
        "detach it, or call under torch.no_grad()"
    )
    # A compiler traces the backward pass at once.
    if torch.compiler.is_compiling():
        raise ValueError(refusal)
    results: Results = _Refusal.apply(compute, refusal, *needing.values())  # type: ignore[no-untyped-call]
    return results


class _Refusal(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, compute: Callable[[], Results], refusal: str, *inputs: Tensor) -> Results:
        ctx.refusal = refusal
        # Autograd would forbid changing a view in place.
        out, lse = compute()
        return out.detach(), lse

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> None:
        raise ValueError(ctx.refusal)
