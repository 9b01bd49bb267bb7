"""The gradients of attention in autograd: for plain calls, for the op, and under `torch.func`."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor

from .._api import attention, backward
from .._api.request import Request
from .._native import plans, simulator
from . import _attention_ops, _modes
from ._recorded import Call, RecordedGradients
from ._schema import FIRST_LIST, TENSORS, unflatten, with_tensors

_ARRAYS = frozenset((*TENSORS, "captures"))

# The names of the op's arguments before its lists.
_POSITIONAL = "q", "k", "v", *TENSORS


def _save(ctx: Any, results: Sequence[Tensor], qkv: Sequence[Tensor], request: Request) -> None:
    # Only what is saved this way is checked for changes, and freed or offloaded on time.
    ctx.names = ()
    if request.keys().isdisjoint(_ARRAYS):
        ctx.save_for_backward(*results, *qkv)
    else:
        ctx.names = [name for name in request if name in TENSORS]
        tensors = [request[name] for name in ctx.names]
        ctx.save_for_backward(*results, *qkv, *tensors, *request.get("captures", ()))
        request = {name: x for name, x in request.items() if name not in _ARRAYS}
    ctx.constants, ctx.simulator = request, simulator.current()
    ctx.set_materialize_grads(False)


def _differentiate(
    ctx: Any, dout: Any, dlse: Any, needs: Iterable[tuple[str, bool]], *, heads_first: bool = False
) -> dict[str, Tensor]:
    """By name, the gradients of q, k, v, and of the other inputs that are needed."""
    out, lse, q, k, v, *tensors = ctx.saved_tensors
    request = ctx.constants | dict(zip(ctx.names, tensors, strict=False))
    if captures := tensors[len(ctx.names) :]:
        request["captures"] = captures
    dout = torch.zeros_like(out, dtype=q.dtype) if dout is None else dout.to(q.dtype)
    if heads_first:
        dout, out, q, k, v = (x.transpose(1, 2) for x in (dout, out, q, k, v))
    # One kernel serves whichever of q, k and v are frozen, but the others are costly.
    wanted = (
        *"qkv",
        *[name for name, is_needed in needs if is_needed and name not in ("q", "k", "v")],
    )

    outputs = dout, out, lse, dlse
    with simulator.resumed(ctx.simulator):
        if torch.is_grad_enabled() or _modes.is_transforming():
            call, inputs = Call.of((q, k, v), request, wanted)
            results = RecordedGradients.apply(*outputs, *inputs, call)  # type: ignore[no-untyped-call]
        elif _modes.is_watched((*outputs, q, k, v, *tensors)):
            results = _attention_ops.call_backward(outputs, (q, k, v), request, wanted)
        else:
            results = _attention_ops.gradients(outputs, (q, k, v), request, wanted)
    by_name = dict(zip(wanted, results, strict=True))
    if heads_first:
        by_name |= {name: by_name[name].transpose(1, 2) for name in "qkv"}
    return by_name


def attend(qkv: Sequence[Any], request: Request, heads_first: bool) -> Any:
    """For plain tensors, which need no dispatch."""
    names: Sequence[str] = "qkv"
    if not request.keys().isdisjoint(_ARRAYS):
        request = with_tensors(request)
        names, qkv = zip(*backward.name_inputs(qkv, request).items(), strict=True)
    return _Plain.apply(*qkv, (names, request, heads_first))  # type: ignore[no-untyped-call]


def _attend_with_lse(q: Any, k: Any, v: Any, request: Request, heads_first: bool) -> Any:
    if heads_first:
        q, k, v = (x.transpose(1, 2) for x in (q, k, v))
    backward.check_differentiable((q, k, v), request)
    out, lse = attention.forward(q, k, v, None, request | {"return_lse": True})
    # Autograd would forbid changing a view in place.
    return out.transpose(1, 2).detach() if heads_first else out, lse


class _Plain(torch.autograd.Function):
    """It has no `setup_context`, which would double the time of a call."""

    @staticmethod
    def forward(ctx: Any, q: Any, k: Any, v: Any, *others: Any) -> Any:
        """The request holds any other tensors too, but autograd sees only arguments."""
        ctx.inputs, request, ctx.heads_first = others[-1]
        results = plans.repeat(_attend_with_lse, (q, k, v, request, ctx.heads_first))
        _save(ctx, results, (q, k, v), request)
        return results if "return_lse" in request else results[0]

    @staticmethod
    def backward(ctx: Any, dout: Any, dlse: Any = None) -> Any:
        needs = zip(ctx.inputs, ctx.needs_input_grad, strict=False)
        gradients = _differentiate(ctx, dout, dlse, needs, heads_first=ctx.heads_first)
        return *map(gradients.get, ctx.inputs), None


def attend_transformed(qkv: Sequence[Any], request: Request) -> Any:
    """Under `torch.func`, which does not take the gradients that an op registers."""
    call, tensors = Call.of(qkv, request | {"return_lse": True})
    return _Transformed.apply(*tensors, call)  # type: ignore[no-untyped-call]


class _Transformed(torch.autograd.Function):
    @staticmethod
    def forward(*inputs: Any) -> Any:
        *tensors, call = inputs
        return torch.ops.fa4.attention(*call.arguments(tensors), **call.keywords)

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        *tensors, call = inputs
        if any(ctx.needs_input_grad):
            _set_up_op(ctx, call.arguments(tensors), call.keywords, output)

    @staticmethod
    def backward(ctx: Any, dout: Any, dlse: Any) -> Any:
        names = *_POSITIONAL, *backward.name_captures(ctx.needs_input_grad[FIRST_LIST:])
        gradients = _differentiate(ctx, dout, dlse, zip(names, ctx.needs_input_grad, strict=True))
        return tuple(map(gradients.get, names))

    @staticmethod
    def vmap(info: Any, in_dims: Any, *inputs: Any) -> Any:
        return inputs[-1].map(_Transformed.apply, info.batch_size, in_dims, inputs[:-1])


def _set_up_op(ctx: Any, inputs: Any, keyword_only_inputs: Any, output: Any) -> None:
    qkv, request = unflatten(inputs, keyword_only_inputs)
    if "return_lse" not in request:
        raise ValueError("return_lse must be True if an input of the op requires grad, got False")
    backward.check_differentiable(qkv, request)
    _save(ctx, output, qkv, request)


def _differentiate_op(ctx: Any, dout: Any, dlse: Any) -> Any:
    # The dispatcher leaves out the last arguments if they have their defaults.
    needs = dict(
        zip((*_POSITIONAL, "captures", "quantization"), ctx.needs_input_grad, strict=False)
    )
    captures = backward.name_captures(needs.get("captures") or [])
    single = {name: need for name, need in needs.items() if name in _POSITIONAL}
    gradients: dict[str, Any] = _differentiate(ctx, dout, dlse, (single | captures).items())
    if captures:
        gradients["captures"] = list(map(gradients.get, captures))
    return tuple(map(gradients.get, needs))


torch.library.register_autograd("fa4::attention", _differentiate_op, setup_context=_set_up_op)
