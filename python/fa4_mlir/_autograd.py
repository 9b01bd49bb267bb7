"""Attention as a node of PyTorch's autograd. Imported only once a tensor needs a gradient."""

import contextvars
from typing import Any

import torch

from . import _attention, _backward
from ._attention import Options
from ._kinds import view_of
from ._modifiers import Request
from ._variant import Modifiers

_DIFFERENTIABLE = "q", "k", "v", "bias", "sinks"
_NO_REQUEST = Request(Modifiers(), {}, [], None)


def attention(
    q: Any,
    k: Any,
    v: Any,
    indices: tuple[Any, ...],
    out: Any,
    options: Options,
    request: Request | None,
    max_seqlen_k: int | None,
) -> Any:
    """Like `_attention.run`. It refuses now what would fail in the backward pass."""
    if out is not None:
        raise ValueError("out must be None if an input requires grad, got an array")
    _backward.check_differentiable(q, k, v, indices)
    if not isinstance(q, torch.Tensor):
        raise TypeError(
            f"q must be a torch tensor if an input requires grad, got {type(q).__name__}"
        )
    request = request or _NO_REQUEST
    # A tile map may have been traced while autograd was off.
    for view in request.captures:
        view_of(view.array, "a captured tensor")
    bias, sinks = request.tensors.get("bias"), request.tensors.get("sinks")
    results = _Attention.apply(q, k, v, bias, sinks, (indices, options, request, max_seqlen_k))
    return results if options.return_lse else results[0]


class _Attention(torch.autograd.Function):  # type: ignore[misc, unused-ignore]
    @staticmethod
    def forward(ctx: Any, q: Any, k: Any, v: Any, bias: Any, sinks: Any, call: Any) -> Any:
        """The request holds `bias` and `sinks` too, but autograd sees only arguments."""
        indices, options, request, max_seqlen_k = call
        options = options._replace(return_lse=True)
        out, lse = _attention.run(q, k, v, indices, None, options, request, max_seqlen_k)

        # Only what is saved this way is checked for changes, and freed or offloaded on time.
        arrays = [q, k, v, out, lse, *indices, *request.arrays()]
        ctx.save_for_backward(*(x if isinstance(x, torch.Tensor) else None for x in arrays))
        ctx.foreign = [None if isinstance(x, torch.Tensor) else x for x in arrays]
        ctx.request = request._replace(tensors=dict.fromkeys(request.tensors), captures=[])
        ctx.options, ctx.max_seqlen_k = options, max_seqlen_k
        # The backward pass may come after the simulator's `with` block, or on another thread.
        ctx.context = contextvars.copy_context()
        ctx.set_materialize_grads(False)
        return out, lse

    @staticmethod
    @torch.autograd.function.once_differentiable  # type: ignore[misc, untyped-decorator, unused-ignore]
    def backward(ctx: Any, dout: Any, dlse: Any) -> Any:
        saved = zip(ctx.saved_tensors, ctx.foreign, strict=True)
        q, k, v, out, lse, *rest = (other if tensor is None else tensor for tensor, other in saved)
        indices, arrays = tuple(rest[:4]), iter(rest[4:])
        request = ctx.request._replace(
            tensors={name: next(arrays) for name in ctx.request.tensors},
            captures=[view_of(array, "a captured tensor") for array in arrays],
        )
        dout = torch.zeros_like(out, dtype=q.dtype) if dout is None else dout.to(q.dtype)
        # One kernel serves whichever of q, k and v are frozen, but dbias is costly.
        needed = dict(zip(_DIFFERENTIABLE, ctx.needs_input_grad, strict=False))
        gradients = ctx.context.copy().run(
            _backward.run,
            (q, k, v),
            _backward.Outputs(dout, out, lse, dlse),
            indices,
            ctx.options,
            request,
            ctx.max_seqlen_k,
            deterministic=torch.are_deterministic_algorithms_enabled(),
            wanted=("q", "k", "v", *(name for name in ("bias", "sinks") if needed[name])),
        )
        return *gradients, None
