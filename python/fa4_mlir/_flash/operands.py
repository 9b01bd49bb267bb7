"""Turns FP8 tensors and `qv` into the operands of `fa4.attention`."""

from typing import Any

import torch
from torch import Tensor

from .._api.quantized import QuantizedTensor
from .._native.limits import DIM_MULTIPLE, MAX_KEY_TAIL, QUANTIZED_DIM_MULTIPLE
from ..torch._arrays import needs_gradient
from .call import Call

_FP8_FORMATS = {torch.float8_e4m3fn: "fp8", torch.float8_e5m2: "fp8_e5m2"}


def is_fp8(x: Tensor | None) -> bool:
    return x is not None and x.dtype in _FP8_FORMATS


def as_operand(x: Tensor) -> Any:
    if not is_fp8(x):
        return x
    codes, one = x.view(torch.uint8), x.new_ones((), dtype=torch.float32)
    return QuantizedTensor._from_parts(codes, None, one, None, _FP8_FORMATS[x.dtype], "row_major")


def padding_of(x: Tensor, *others: Tensor) -> int:
    """How many channels `x` lacks for the kernels, if `others` are to have the same dim."""
    is_quantized = is_fp8(x) or any(is_fp8(other) for other in others)
    return -x.shape[-1] % (QUANTIZED_DIM_MULTIPLE if is_quantized else DIM_MULTIPLE)


def pad(x: Tensor, channels: int) -> Tensor:
    return torch.nn.functional.pad(x, (0, channels)) if channels else x


def keep_descales_of_fp8(call: Call) -> None:
    """Engines pass descales with any cache, and FlashAttention ignores them in 16 bits."""
    call.q_descale = call.q_descale if is_fp8(call.q) else None
    call.k_descale = call.k_descale if is_fp8(call.k) else None
    call.v_descale = call.v_descale if is_fp8(call.v) else None


def join_latent(call: Call, options: dict[str, Any]) -> tuple[Tensor, Tensor, Tensor]:
    """`q @ k.T + qv @ v.T` is one product, with a key whose first channels are the value."""
    q, k, v, qv = call.q, call.k, call.v, call.qv
    if any(is_fp8(x) for x in (q, k, v, qv)):
        raise TypeError(f"q, k and v must have 16 bits with a qv, got {v.dtype}")
    expected = (*call.queries.shape[:-1], v.shape[-1])
    if qv.shape != expected:
        raise ValueError(f"qv must have shape {expected}, got {tuple(qv.shape)}")
    if q is None:
        return qv, v, v
    if k.shape != (*v.shape[:-1], q.shape[-1]):
        raise ValueError(f"k must have v's tokens and q's dim, got shape {tuple(k.shape)}")
    dim, dim_v = k.shape[-1], v.shape[-1]
    fits = dim <= MAX_KEY_TAIL and not dim % DIM_MULTIPLE and not dim_v % QUANTIZED_DIM_MULTIPLE
    # A tail is read in place, but has no gradients.
    if fits and not needs_gradient(q, k, v, qv, call.sinks):
        options["key_tail"] = k
        return torch.cat((qv, q), -1), v, v
    key = torch.cat((v, k), -1)
    return torch.cat((qv, q), -1), key, key[..., :dim_v]
