"""FlashAttention-2's functions, in the module where it has them."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from .._api.options import Window
from .._flash import Cache, Call, attend, attend_to_cache
from .._flash.arguments import as_flag, as_integer, as_window, check_ranks, unbind


def flash_attn_func(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: Sequence[int] = (-1, -1),
    softcap: float = 0.0,
    alibi_slopes: Tensor | None = None,
    deterministic: bool = False,
    return_attn_probs: bool = False,
) -> Any:
    """Attention over `[batch, tokens, heads, dim]`. Masks align the last query and the last key.

    Args:
        dropout_p: The share of the weights to drop. The seed comes from PyTorch's generator.
        window_size: How many keys a query sees on its left and right; -1 is no bound, and
            so is a side of as many keys as there are.
        softcap: 0 is none.
        alibi_slopes: float32 `[heads]` or `[batch, heads]`: what a score loses for each
            position between its query and its key.
        return_attn_probs: Return the output, its log-sum-exp, and an empty tensor in place
            of the dropout pattern.
    """
    check_ranks(4, k=k)
    window = _window(window_size, causal, k.shape[1])
    call = Call(q, k, v, softmax_scale, causal, window, softcap, deterministic, return_attn_probs)
    call.dropout_p, call.alibi_slopes = dropout_p, alibi_slopes
    return _attend(call)


def flash_attn_varlen_func(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    cu_seqlens_q: Tensor,
    cu_seqlens_k: Tensor,
    max_seqlen_q: int,
    max_seqlen_k: int,
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: Sequence[int] = (-1, -1),
    softcap: float = 0.0,
    alibi_slopes: Tensor | None = None,
    deterministic: bool = False,
    return_attn_probs: bool = False,
    block_table: Tensor | None = None,
) -> Any:
    """`flash_attn_func` over packed sequences, `[tokens, heads, dim]`.

    Args:
        cu_seqlens_q: int32 `[batch + 1]`: where each sequence's queries start.
        cu_seqlens_k: The same for its keys.
        block_table: int32 `[batch, max_blocks]`. Then k and v are
            `[blocks, block_size, kv_heads, dim]`, and there are no gradients.
    """
    check_ranks(1, cu_seqlens_q=cu_seqlens_q, cu_seqlens_k=cu_seqlens_k)
    window = _window(window_size, causal, max_seqlen_k)
    call = Call(q, k, v, softmax_scale, causal, window, softcap, deterministic, return_attn_probs)
    call.dropout_p, call.alibi_slopes, call.page_table = dropout_p, alibi_slopes, block_table
    call.cu_seqlens_q, call.cu_seqlens_k = cu_seqlens_q, cu_seqlens_k
    call.max_seqlen_q, call.max_seqlen_k = max_seqlen_q, max_seqlen_k
    return _attend(call)


def flash_attn_with_kvcache(
    q: Tensor,
    k_cache: Tensor,
    v_cache: Tensor,
    k: Tensor | None = None,
    v: Tensor | None = None,
    rotary_cos: Tensor | None = None,
    rotary_sin: Tensor | None = None,
    cache_seqlens: int | Tensor | None = None,
    cache_batch_idx: Tensor | None = None,
    cache_leftpad: Tensor | None = None,
    block_table: Tensor | None = None,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: Sequence[int] = (-1, -1),
    softcap: float = 0.0,
    rotary_interleaved: bool = True,
    alibi_slopes: Tensor | None = None,
    num_splits: int = 0,
    return_softmax_lse: bool = False,
) -> Any:
    """Writes any new `k` and `v` into the caches, then attends to them. It has no gradients.

    A sequence whose new tokens do not fit, or whose length, row or start is out of range, gets
    NaN and writes nothing. If `cache_seqlens` is an int, that is a ValueError instead.

    Args:
        k_cache: `[rows, capacity, kv_heads, dim]`, or with `block_table`
            `[blocks, block_size, kv_heads, dim]`. So is `v_cache`.
        k: `[batch, new, kv_heads, dim]`, written from `cache_seqlens` on. So is `v`.
        rotary_cos: `[positions, pairs]`, as is `rotary_sin`. They rotate q and the new keys from
            position `cache_seqlens` on. Without a mask, all queries take that first position.
        rotary_interleaved: Whether a pair is adjacent channels, or one from each half.
        cache_seqlens: An int or int32 `[batch]`: where each sequence ends before this call.
        cache_batch_idx: int32 `[batch]`: each sequence's row of the caches.
        cache_leftpad: int32 `[batch]`: where each sequence starts in its row.
        block_table: int32 `[batch, max_blocks]`.
        num_splits: 0 lets fa4 choose.
    """
    check_ranks(4, k_cache=k_cache)
    room = k_cache.shape[1]
    if block_table is not None:
        if cache_batch_idx is not None:
            raise ValueError("cache_batch_idx must be None with a block_table, got both")
        check_ranks(2, block_table=block_table)
        room *= block_table.shape[1]
    window = _window(window_size, causal, room)
    call = Call(q, k_cache, v_cache, softmax_scale, causal, window, softcap)
    call.alibi_slopes, call.page_table = alibi_slopes, block_table
    call.return_lse = return_softmax_lse
    splits = as_integer(num_splits, "num_splits")
    call.num_splits = splits if splits > 0 else None
    rotary = rotary_cos, rotary_sin, rotary_interleaved
    cache = Cache(k, v, *rotary, cache_seqlens, cache_batch_idx, cache_leftpad, version=2)
    out, lse = attend_to_cache(call, cache)
    return out if lse is None else (out, lse)


def flash_attn_qkvpacked_func(
    qkv: Tensor,
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: Sequence[int] = (-1, -1),
    softcap: float = 0.0,
    alibi_slopes: Tensor | None = None,
    deterministic: bool = False,
    return_attn_probs: bool = False,
) -> Any:
    """`flash_attn_func` on one tensor of `[batch, tokens, 3, heads, dim]`."""
    q, k, v = unbind(qkv, "qkv", 5, 3)
    rest = dropout_p, softmax_scale, causal, window_size, softcap, alibi_slopes, deterministic
    return flash_attn_func(q, k, v, *rest, return_attn_probs)


def flash_attn_kvpacked_func(
    q: Tensor,
    kv: Tensor,
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: Sequence[int] = (-1, -1),
    softcap: float = 0.0,
    alibi_slopes: Tensor | None = None,
    deterministic: bool = False,
    return_attn_probs: bool = False,
) -> Any:
    """`flash_attn_func` with k and v in one tensor of `[batch, tokens, 2, kv_heads, dim]`."""
    k, v = unbind(kv, "kv", 5, 2)
    rest = dropout_p, softmax_scale, causal, window_size, softcap, alibi_slopes, deterministic
    return flash_attn_func(q, k, v, *rest, return_attn_probs)


def flash_attn_varlen_qkvpacked_func(
    qkv: Tensor,
    cu_seqlens: Tensor,
    max_seqlen: int,
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: Sequence[int] = (-1, -1),
    softcap: float = 0.0,
    alibi_slopes: Tensor | None = None,
    deterministic: bool = False,
    return_attn_probs: bool = False,
) -> Any:
    """`flash_attn_varlen_func` on one tensor of `[tokens, 3, heads, dim]`."""
    q, k, v = unbind(qkv, "qkv", 4, 3)
    first = q, k, v, cu_seqlens, cu_seqlens, max_seqlen, max_seqlen
    rest = dropout_p, softmax_scale, causal, window_size, softcap, alibi_slopes, deterministic
    return flash_attn_varlen_func(*(*first, *rest, return_attn_probs))


def flash_attn_varlen_kvpacked_func(
    q: Tensor,
    kv: Tensor,
    cu_seqlens_q: Tensor,
    cu_seqlens_k: Tensor,
    max_seqlen_q: int,
    max_seqlen_k: int,
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: Sequence[int] = (-1, -1),
    softcap: float = 0.0,
    alibi_slopes: Tensor | None = None,
    deterministic: bool = False,
    return_attn_probs: bool = False,
) -> Any:
    """`flash_attn_varlen_func` with k and v in one tensor of `[tokens, 2, kv_heads, dim]`."""
    k, v = unbind(kv, "kv", 4, 2)
    first = q, k, v, cu_seqlens_q, cu_seqlens_k, max_seqlen_q, max_seqlen_k
    rest = dropout_p, softmax_scale, causal, window_size, softcap, alibi_slopes, deterministic
    return flash_attn_varlen_func(*(*first, *rest, return_attn_probs))


def _window(window_size: Any, causal: Any, keys: Any) -> Window:
    """A side of `keys` or more is no bound. Only on the right can that change a result."""
    left, right = as_window(window_size)
    if right is None or as_flag(causal, "causal"):
        return left, None
    is_wide = keys is not None and right >= as_integer(keys, "max_seqlen_k")
    return left, None if is_wide else right


def _attend(call: Call) -> Any:
    out, lse = attend(call)
    return out if lse is None else (out, lse, out.new_empty(0))
