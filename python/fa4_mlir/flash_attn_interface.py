"""FlashAttention-3's functions, computed by fa4. See docs/flash-attention.md.

`pack_gqa`, `sm_margin` and `scheduler_metadata` only tune that library, and so are ignored. So is
`num_splits`, except that 1 over a cache asks for batch invariance, as engines use it to.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ._flash import Cache, Call, attend, attend_to_cache, combine
from ._flash.arguments import as_integer, as_window, check_ranks, unbind
from ._flash.engines import add_engine_keywords

__all__ = [
    "flash_attn_combine",
    "flash_attn_func",
    "flash_attn_qkvpacked_func",
    "flash_attn_varlen_func",
    "flash_attn_with_kvcache",
    "get_scheduler_metadata",
]


def flash_attn_func(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    softmax_scale: float | None = None,
    causal: bool = False,
    qv: Tensor | None = None,
    q_descale: Tensor | None = None,
    k_descale: Tensor | None = None,
    v_descale: Tensor | None = None,
    window_size: Sequence[int] = (-1, -1),
    attention_chunk: int = 0,
    softcap: float = 0.0,
    num_splits: int = 1,
    pack_gqa: bool | None = None,
    deterministic: bool = False,
    sm_margin: int = 0,
    return_attn_probs: bool = False,
    **engine_keywords: Any,
) -> Any:
    """Attention over `[batch, tokens, heads, dim]`, in 16 bits or, with a bfloat16 result, FP8.

    Args:
        qv: q's shape with `dim_v`. Scores gain `qv @ v.T`, as in latent attention.
        q_descale: float32 `[batch, kv_heads]`, by which an FP8 q is multiplied. So are k and v
            by theirs.
        window_size: How many keys a query sees on its left and right; -1 is no bound.
        attention_chunk: A query sees only its own chunk of so many keys; 0 is all of them.
        return_attn_probs: Return the output and its log-sum-exp.
        **engine_keywords: Those that vLLM and SGLang add, such as `sinks` and `out`.
    """
    window = as_window(window_size)
    call = Call(q, k, v, softmax_scale, causal, window, softcap, deterministic, return_attn_probs)
    call.qv, call.attention_chunk = qv, attention_chunk
    call.q_descale, call.k_descale, call.v_descale = q_descale, k_descale, v_descale
    return _attend(call, num_splits, engine_keywords)


def flash_attn_varlen_func(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    cu_seqlens_q: Tensor | None,
    cu_seqlens_k: Tensor | None = None,
    max_seqlen_q: int | None = None,
    max_seqlen_k: int | None = None,
    seqused_q: Tensor | None = None,
    seqused_k: Tensor | None = None,
    softmax_scale: float | None = None,
    causal: bool = False,
    qv: Tensor | None = None,
    q_descale: Tensor | None = None,
    k_descale: Tensor | None = None,
    v_descale: Tensor | None = None,
    window_size: Sequence[int] = (-1, -1),
    attention_chunk: int = 0,
    softcap: float = 0.0,
    num_splits: int = 1,
    pack_gqa: bool | None = None,
    deterministic: bool = False,
    sm_margin: int = 0,
    return_attn_probs: bool = False,
    **engine_keywords: Any,
) -> Any:
    """`flash_attn_func` over packed sequences, `[tokens, heads, dim]`.

    Args:
        cu_seqlens_q: int32 `[batch + 1]`: where each sequence's queries start.
        seqused_q: int32 `[batch]`: how many of those count. The others get zeros.
    """
    window = as_window(window_size)
    call = Call(q, k, v, softmax_scale, causal, window, softcap, deterministic, return_attn_probs)
    call.qv, call.attention_chunk = qv, attention_chunk
    call.q_descale, call.k_descale, call.v_descale = q_descale, k_descale, v_descale
    call.cu_seqlens_q, call.seqused_q, call.max_seqlen_q = cu_seqlens_q, seqused_q, max_seqlen_q
    call.cu_seqlens_k, call.seqused_k, call.max_seqlen_k = cu_seqlens_k, seqused_k, max_seqlen_k
    return _attend(call, num_splits, engine_keywords)


def flash_attn_qkvpacked_func(
    qkv: Tensor,
    softmax_scale: float | None = None,
    causal: bool = False,
    q_descale: Tensor | None = None,
    k_descale: Tensor | None = None,
    v_descale: Tensor | None = None,
    window_size: Sequence[int] = (-1, -1),
    attention_chunk: int = 0,
    softcap: float = 0.0,
    deterministic: bool = False,
    num_heads_q: int | None = None,
    sm_margin: int = 0,
    return_attn_probs: bool = False,
) -> Any:
    """`flash_attn_func` on one tensor of `[batch, tokens, 3, heads, dim]`.

    Args:
        num_heads_q: For a `qkv` of `[batch, tokens, heads + 2 * kv_heads, dim]`, its `heads`.
    """
    if isinstance(qkv, Tensor) and qkv.ndim == 4:
        heads = as_integer(num_heads_q, "num_heads_q")
        kv_heads = (qkv.shape[2] - heads) // 2
        if min(heads, kv_heads) < 1 or heads + 2 * kv_heads != qkv.shape[2]:
            raise ValueError(
                f"num_heads_q must leave k and v equal shares of {qkv.shape[2]} heads, got {heads}"
            )
        q, k, v = torch.split(qkv, [heads, kv_heads, kv_heads], 2)
    else:
        q, k, v = unbind(qkv, "qkv", 5, 3)
    window = as_window(window_size)
    call = Call(q, k, v, softmax_scale, causal, window, softcap, deterministic, return_attn_probs)
    call.attention_chunk = attention_chunk
    call.q_descale, call.k_descale, call.v_descale = q_descale, k_descale, v_descale
    return _attend(call, 0, {})


def flash_attn_with_kvcache(
    q: Tensor,
    k_cache: Tensor,
    v_cache: Tensor,
    k: Tensor | None = None,
    v: Tensor | None = None,
    qv: Tensor | None = None,
    rotary_cos: Tensor | None = None,
    rotary_sin: Tensor | None = None,
    cache_seqlens: int | Tensor | None = None,
    cache_batch_idx: Tensor | None = None,
    cache_leftpad: Tensor | None = None,
    page_table: Tensor | None = None,
    cu_seqlens_q: Tensor | None = None,
    cu_seqlens_k_new: Tensor | None = None,
    max_seqlen_q: int | None = None,
    rotary_seqlens: Tensor | None = None,
    q_descale: Tensor | None = None,
    k_descale: Tensor | None = None,
    v_descale: Tensor | None = None,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: Sequence[int] = (-1, -1),
    attention_chunk: int = 0,
    softcap: float = 0.0,
    rotary_interleaved: bool = True,
    scheduler_metadata: object = None,
    num_splits: int = 0,
    pack_gqa: bool | None = None,
    sm_margin: int = 0,
    return_softmax_lse: bool = False,
    **engine_keywords: Any,
) -> Any:
    """As `fa4_mlir.flash_attn.flash_attn_with_kvcache`, with the options of `flash_attn_func`.

    Args:
        cu_seqlens_q: int32 `[batch + 1]`, for a packed q.
        cu_seqlens_k_new: The same for a packed k and v.
        rotary_seqlens: int32 `[batch]`: the first new position, if it is not `cache_seqlens`.
        return_softmax_lse: Return the output, its log-sum-exp, and two empty tensors in place of
            the results of each split.
    """
    call = Call(q, k_cache, v_cache, softmax_scale, causal, as_window(window_size), softcap)
    call.qv, call.attention_chunk, call.return_lse = qv, attention_chunk, return_softmax_lse
    call.q_descale, call.k_descale, call.v_descale = q_descale, k_descale, v_descale
    call.cu_seqlens_q, call.max_seqlen_q, call.page_table = cu_seqlens_q, max_seqlen_q, page_table
    call.batch_invariant = _is_unsplit(num_splits)
    add_engine_keywords(call, engine_keywords)
    rotary = rotary_cos, rotary_sin, rotary_interleaved
    sequences = cache_seqlens, cache_batch_idx, cache_leftpad, cu_seqlens_k_new, rotary_seqlens
    out, lse = attend_to_cache(call, Cache(k, v, *rotary, *sequences))
    return out if lse is None else (out, lse, lse.new_empty(0), lse.new_empty(0))


def flash_attn_combine(
    out_partial: Tensor,
    lse_partial: Tensor,
    out: Tensor | None = None,
    out_dtype: torch.dtype | None = None,
) -> tuple[Tensor, Tensor]:
    """`fa4.merge`, for log-sum-exps of `[splits, batch, tokens, heads]`."""
    check_ranks(5, out_partial=out_partial)
    return combine(out_partial, lse_partial, out, out_dtype)


def get_scheduler_metadata(
    batch_size: int,
    max_seqlen_q: int,
    max_seqlen_k: int,
    num_heads_q: int,
    num_heads_kv: int,
    headdim: int,
    cache_seqlens: Tensor,
    *others: Any,
    **keywords: Any,
) -> Tensor:
    """An empty tensor, which engines can copy to their buffers. Each call plans its own work."""
    return cache_seqlens.new_empty(0)


def _is_unsplit(num_splits: Any) -> bool:
    return num_splits is not None and as_integer(num_splits, "num_splits") == 1


def _attend(call: Call, num_splits: Any, engine_keywords: dict[str, Any]) -> Any:
    add_engine_keywords(call, engine_keywords)
    call.batch_invariant = _is_unsplit(num_splits) and call.page_table is not None
    out, lse = attend(call)
    return out if lse is None else (out, lse)
