"""Turns a call's masks, scores and sequences into the keywords of `fa4.attention`."""

from typing import Any

import torch
from torch import Tensor

from .._api.tracing import query_offset
from .arguments import as_flag, as_hint, as_integer, as_real, describe
from .call import Call


def options_of(call: Call) -> dict[str, Any]:
    options = {
        "scale": _scale(call),
        "deterministic": as_flag(call.deterministic, "deterministic"),
        "dropout_p": as_real(call.dropout_p, "dropout_p"),
        "cu_seqlens_q": call.cu_seqlens_q,
        "cu_seqlens_k": call.cu_seqlens_k,
        "kv_lengths": call.seqused_k,
        "page_table": call.page_table,
        "key_indices": call.key_indices,
        "max_seqlen_q": as_hint(call.max_seqlen_q, "max_seqlen_q"),
        "max_seqlen_k": as_hint(call.max_seqlen_k, "max_seqlen_k"),
        "num_splits": call.num_splits,
        "batch_invariant": call.batch_invariant,
        "q_descale": call.q_descale,
        "k_descale": call.k_descale,
        "v_descale": call.v_descale,
    }
    options = {name: x for name, x in options.items() if x is not None}
    left, right = call.window
    if as_flag(call.causal, "causal") or (right is not None and right == 0):
        options["causal"], right = True, None
    if left is not None or right is not None:
        options["window"] = left, right
    if call.softcap is not None and not (softcap := as_real(call.softcap, "softcap")) <= 0:
        options["softcap"] = softcap
    if call.sinks is not None:
        options["sinks"] = _sinks(call.sinks)
    if call.alibi_slopes is not None:
        options["score_mod"] = alibi(slopes_of(call))
    chunk = as_integer(
        0 if call.attention_chunk is None else call.attention_chunk, "attention_chunk"
    )
    if chunk > 0:
        options["mask_mod"] = _within_chunk(chunk)
    return options


def _scale(call: Call) -> Any:
    scale = call.softmax_scale
    is_readable = isinstance(scale, Tensor) and scale.dtype == torch.float32
    if scale is None or (is_readable and scale.device == call.v.device):
        return scale
    return as_real(scale, "softmax_scale")


def _sinks(sinks: Any) -> Tensor:
    if not isinstance(sinks, Tensor) or not sinks.is_floating_point():
        raise TypeError(f"the sinks must be a tensor of floats, got {describe(sinks)}")
    return sinks.float()


def slopes_of(call: Call) -> Tensor:
    """As `[batch, heads]`."""
    slopes, batch, heads = call.alibi_slopes, call.batch, call.queries.shape[-2]
    if not isinstance(slopes, Tensor) or slopes.dtype != torch.float32:
        raise TypeError(f"alibi_slopes must be a float32 tensor, got {describe(slopes)}")
    if tuple(slopes.shape) != ((heads,) if slopes.ndim == 1 else (batch, heads)):
        raise ValueError(
            f"alibi_slopes must have shape ({heads},) or ({batch}, {heads}), "
            f"got {tuple(slopes.shape)}"
        )
    return slopes.expand(batch, heads)


def alibi(slopes: Tensor) -> Any:
    """The `score_mod` for slopes of `[heads]` or `[batch, heads]`."""
    if slopes.ndim == 1:
        return lambda score, b, h, i, j: score - slopes[h] * abs(i + query_offset(b) - j)
    return lambda score, b, h, i, j: score - slopes[b, h] * abs(i + query_offset(b) - j)


def _within_chunk(chunk: int) -> Any:
    """As two bounds on the key, from which the compiler finds the tiles to skip."""

    def keeps(b: Any, h: Any, i: Any, j: Any) -> Any:
        position = i + query_offset(b)
        first = position - position % chunk
        return (first <= j) & (j < first + chunk)

    return keeps
