"""The ops `fa4::attention` and `fa4::attention_backward`, for whatever traces a model."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from .._api import attention, backward
from .._api.operands import result_shapes
from .._api.quantized import QuantizedTensor
from .._api.request import Request
from ._schema import PARAMETERS, flatten, unflatten


def call_backward(
    outputs: Sequence[Any], qkv: Sequence[Any], request: Request, wanted: Sequence[str]
) -> Sequence[Tensor]:
    arguments, keywords = flatten(qkv, request)
    op = torch.ops.fa4.attention_backward
    gradients: list[Tensor] = op(*outputs, " ".join(wanted), *arguments, **keywords)
    return gradients


def _forward(*arguments: Any, **keywords: Any) -> Any:
    (q, k, v), request = unflatten(arguments, keywords)
    results = attention.forward(q, k, v, None, request)
    return results if "return_lse" in request else (results, _no_lse(results))


def _forward_shapes(*arguments: Any, **keywords: Any) -> Any:
    (q, _, v), request = unflatten(arguments, keywords)
    dtype = torch.bfloat16 if isinstance(q, QuantizedTensor) else q.dtype
    out_shape, lse_shape = result_shapes(tuple(q.shape), tuple(v.shape))
    out = arguments[0].new_empty(out_shape, dtype=keywords.get("out_dtype") or dtype)
    if "return_lse" not in request:
        return out, _no_lse(out)
    return out, out.new_empty(lse_shape, dtype=torch.float32)


def _no_lse(like: Tensor) -> Tensor:
    return like.new_empty(0, dtype=torch.float32)


def gradients(
    outputs: Sequence[Any], qkv: Sequence[Any], request: Request, wanted: Sequence[str]
) -> Sequence[Tensor]:
    """What the backward op computes."""
    if torch.are_deterministic_algorithms_enabled():
        request = request | {"deterministic": True}
    return backward.backward(tuple(outputs), qkv, request, wanted)


def _backward(*arguments: Any, **keywords: Any) -> Any:
    return list(gradients(arguments[:4], *unflatten(arguments[5:], keywords), arguments[4].split()))


def _backward_shapes(*arguments: Any, **keywords: Any) -> Any:
    primals = backward.name_inputs(*unflatten(arguments[5:], keywords))
    return [primals[name].new_empty(primals[name].shape) for name in arguments[4].split()]


def define(name: str, schema: str, compute: Callable[..., Any], shapes: Callable[..., Any]) -> None:
    torch.library.define(f"fa4::{name}", schema, tags=[torch.Tag.pt2_compliant_tag])
    torch.library.impl(f"fa4::{name}", "default", torch.no_grad()(compute))
    torch.library.register_fake(f"fa4::{name}", shapes)


define("attention", f"({PARAMETERS}) -> (Tensor, Tensor)", _forward, _forward_shapes)
define(
    "attention_backward",
    f"(Tensor dout, Tensor out, Tensor lse, Tensor? dlse, str wanted, {PARAMETERS}) -> Tensor[]",
    _backward,
    _backward_shapes,
)
