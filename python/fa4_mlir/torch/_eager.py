"""Runs attention as PyTorch's state asks: cast, differentiated, as an op, or at once."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from .._api import attention, backward
from .._api.arguments import flag
from .._api.quantized import storage_of
from .._api.request import Request, prepare
from . import _autocast, _autograd, _modes
from ._arrays import as_tensor, needs_gradient
from ._schema import flatten


def attend(
    q: Any,
    k: Any,
    v: Any,
    out: Any,
    return_lse: object,
    options: Mapping[str, Any],
    heads_first: bool = False,
) -> Any:
    """With `heads_first`, q, k, v and the output are `[batch, heads, tokens, dim]`."""
    if _modes.is_autocasting():
        q, k, v = _autocast.cast(q, k, v, paged=options.get("page_table") is not None)
    if options.get("dropout_p") and options.get("seed") is None:
        options = _with_seed(options, storage_of(q))
    request = prepare(q, options)
    if return_lse is not False and flag(return_lse, "return_lse"):
        request["return_lse"] = True
    if _modes.has_tangents():
        _refuse_tangents({"q": q, "k": k, "v": v, **request})
    differentiable = needs_gradient(
        q, k, v, *map(request.get, ("bias", "sinks", "scale_tensor")), *request.get("captures", ())
    )
    watched = _modes.is_watched((q, k, v, out, *request.values(), *request.get("captures", ())))
    if differentiable and not (out is None and type(q) is type(k) is type(v) is Tensor):
        q, k, v = _check_differentiable(q, k, v, out)
    if differentiable and not watched:
        return _autograd.attend((q, k, v), request, heads_first)

    if heads_first:
        q, k, v = (x.transpose(1, 2) for x in (q, k, v))
    if watched:
        results = _call_op((q, k, v), out, request, differentiable)
    else:
        results = attention.forward(q, k, v, out, request)
    return results.transpose(1, 2) if heads_first else results


def draw_seed(like: Tensor) -> Tensor:
    """From PyTorch's generator and on the device, so that a graph's replay draws anew."""
    return torch.randint(2**62, (), device=like.device)


def _with_seed(options: Mapping[str, Any], like: Any) -> Mapping[str, Any]:
    return {**options, "seed": draw_seed(like)} if isinstance(like, Tensor) else options


def _refuse_tangents(arguments: Mapping[str, Any]) -> None:
    for name, x in arguments.items():
        for tensor in x if name == "captures" else [x]:
            if isinstance(tensor, Tensor) and forward_ad.unpack_dual(tensor).tangent is not None:  # type: ignore[no-untyped-call]
                raise ValueError(
                    f"{name} must have no tangent, as fa4 has no forward mode, got one"
                )


def _check_differentiable(q: Any, k: Any, v: Any, out: Any) -> list[Tensor]:
    if out is not None:
        raise ValueError("out must be None if an input requires grad, got an array")
    backward.refuse_quantized((q, k, v))
    if not isinstance(q, Tensor):
        raise TypeError(
            f"q must be a torch tensor if an input requires grad, got {type(q).__name__}"
        )
    return [q, as_tensor(k, "k"), as_tensor(v, "v")]


def _call_op(qkv: tuple[Any, ...], out: Any, request: Request, differentiable: bool) -> Any:
    return_lse = "return_lse" in request
    if out is not None:
        request["out_dtype"] = attention.check_out_dtype(as_tensor(out, "out").dtype, request)
    if _modes.is_transforming():
        result, lse = _autograd.attend_transformed(qkv, request)
    else:
        arguments, keywords = flatten(qkv, request)
        keywords["return_lse"] |= differentiable
        result, lse = torch.ops.fa4.attention(*arguments, **keywords)
    if out is not None:
        if out.shape != result.shape:
            raise ValueError(f"out must have shape {tuple(result.shape)}, got {tuple(out.shape)}")
        result = out.copy_(result)
    return (result, lse) if return_lse else result
