"""Runs a `Call`."""

from typing import Any

from torch import Tensor

from ..torch._functions import attention
from .arguments import as_flag, check_indices
from .call import Call
from .gradients import Results, without_gradients
from .operands import as_operand, is_fp8, join_latent, keep_descales_of_fp8, pad, padding_of
from .options import options_of
from .sequences import count_up, split_off_unused_queries, spoil


def attend(call: Call) -> Results:
    """Returns the output, and the log-sum-exp or None."""
    offsets = None
    if call.page_table is not None:
        offsets, call.cu_seqlens_k = call.cu_seqlens_k, None
    call.check_shapes()
    keep_descales_of_fp8(call)
    if call.page_table is not None:
        return without_gradients(
            lambda: _attend_to_pages(call, offsets), "from a paged cache", **inputs_of(call)
        )
    if is_fp8(call.q) or is_fp8(call.k) or is_fp8(call.v):
        return without_gradients(lambda: attend_checked(call), "in FP8", **inputs_of(call))
    return attend_checked(call)


def inputs_of(call: Call) -> dict[str, Any]:
    """Those that may require grad."""
    names = "q", "k", "v", "qv", "sinks", "alibi_slopes", "softmax_scale"
    return {name: getattr(call, name) for name in names}


def _attend_to_pages(call: Call, offsets: Tensor | None) -> Results:
    check_indices(call.page_table, "the table of pages", 2, call.batch, call.v)
    room = call.page_table.shape[1] * call.v.shape[1]
    if call.seqused_k is not None:
        return attend_checked(call)
    if offsets is None:
        call.seqused_k = count_up(call.batch, call.v).fill_(room)
        return attend_checked(call)
    check_indices(offsets, "cu_seqlens_k", 1, call.batch + 1, call.v)
    call.seqused_k = offsets.diff()
    out, lse = attend_checked(call)
    spoil(out, lse, call.seqused_k > room, call.cu_seqlens_q)
    return out, lse


def attend_checked(call: Call) -> Results:
    """For a call whose shapes have been checked, and whose descales all apply."""
    if call.seqused_q is None:
        return _attend_whole(call)
    out, lse = _attend_whole(split_off_unused_queries(call))
    if call.cu_seqlens_q is None:
        tokens = call.queries.shape[:2]
        out = out.unflatten(0, tokens)  # type: ignore[no-untyped-call]
        lse = None if lse is None else lse.view(lse.shape[0], *tokens).transpose(0, 1).contiguous()
    return deliver(out, call.out), lse


def _attend_whole(call: Call) -> Results:
    options, return_lse = options_of(call), as_flag(call.return_lse, "returning the LSE")
    q, k, v = (call.q, call.k, call.v) if call.qv is None else join_latent(call, options)
    dim, dim_v = q.shape[-1], v.shape[-1]
    extra, extra_v = padding_of(q, k), padding_of(v)
    if extra:
        if k.shape[-1] != dim:
            raise ValueError(f"k must have q's dim {dim}, got shape {tuple(k.shape)}")
        options.setdefault("scale", dim**-0.5)
    operands = as_operand(pad(q, extra)), as_operand(pad(k, extra)), as_operand(pad(v, extra_v))
    results = attention(*operands, None if extra_v else call.out, return_lse, options)
    out, lse = results if return_lse else (results, None)
    return deliver(out[..., :dim_v], call.out) if extra_v else out, lse


def deliver(result: Tensor, out: Any) -> Tensor:
    if out is None:
        return result
    if not isinstance(out, Tensor) or out.shape != result.shape:
        raise ValueError(f"out must be a tensor of shape {tuple(result.shape)}")
    return out.copy_(result)
