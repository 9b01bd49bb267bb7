"""FlashAttention-2's functions, computed by fa4. See docs/pytorch.md."""

import functools
import math
import operator
from collections.abc import Sequence
from numbers import Integral
from typing import Any

import torch
from torch import Tensor

from ._api.tracing import query_offset
from .torch import _blocks
from .torch._functions import attention
from .torch._left_padding import as_packed
from .torch._padding import padded_attention

__all__ = ["flash_attn_func", "flash_attn_varlen_func", "flash_attn_with_kvcache"]

_INTEGERS: tuple[Any, ...] = int, Integral, torch.SymInt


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
        window_size: How many keys a query sees on its left and right; -1 is no bound.
        softcap: 0 is none.
        alibi_slopes: float32 `[heads]` or `[batch, heads]`: what a score loses for each
            position between its query and its key.
        return_attn_probs: Return the output, its log-sum-exp, and an empty tensor in place
            of the dropout pattern.
    """
    _check_ranks(4, q=q, k=k, v=v)
    options = _options(q, q.shape[0], causal, window_size, softcap, alibi_slopes)
    options["dropout_p"] = dropout_p
    return _attend(q, k, v, softmax_scale, deterministic, return_attn_probs, options)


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
    _check_ranks(3, q=q)
    _check_ranks(3 if block_table is None else 4, k=k, v=v)
    _check_ranks(1, cu_seqlens_q=cu_seqlens_q, cu_seqlens_k=cu_seqlens_k)
    batch = cu_seqlens_q.shape[0] - 1
    _check_indices(cu_seqlens_k, "cu_seqlens_k", 1, batch + 1, q)
    options = _options(q, batch, causal, window_size, softcap, alibi_slopes)
    options.update(dropout_p=dropout_p, cu_seqlens_q=cu_seqlens_q)
    for name, bound in ("max_seqlen_q", max_seqlen_q), ("max_seqlen_k", max_seqlen_k):
        # fa4 needs neither bound, so one in a tensor is not worth waiting for.
        options[name] = None if isinstance(bound, Tensor) else bound
    if block_table is None:
        options["cu_seqlens_k"] = cu_seqlens_k
        return _attend(q, k, v, softmax_scale, deterministic, return_attn_probs, options)

    _refuse_gradients("with a block_table", q=q, k=k, v=v, alibi_slopes=alibi_slopes)
    _check_indices(block_table, "block_table", 2, batch, k)
    lengths = cu_seqlens_k[1:] - cu_seqlens_k[:-1]
    options.update(page_table=block_table, kv_lengths=lengths)
    results = _attend(q, k, v, softmax_scale, deterministic, return_attn_probs, options)
    # A sequence with more keys than its blocks hold gets NaN. Rows in no sequence are padded in.
    bad = torch.nn.functional.pad(lengths > block_table.shape[1] * k.shape[1], (1, 1))
    rows = torch.arange(q.shape[0], dtype=torch.int32, device=q.device)
    bad = bad[torch.searchsorted(cu_seqlens_q.contiguous(), rows, right=True)]
    if return_attn_probs:
        results[1].masked_fill_(bad, math.nan)
    (results[0] if return_attn_probs else results).masked_fill_(bad[:, None, None], math.nan)
    return results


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
        rotary_cos: Must be None, as must `rotary_sin`. `rotary_interleaved` only describes them.
        cache_seqlens: An int or int32 `[batch]`: where each sequence ends before this call.
        cache_batch_idx: int32 `[batch]`: each sequence's row of the caches.
        cache_leftpad: int32 `[batch]`: where each sequence starts in its row.
        block_table: int32 `[batch, max_blocks]`.
        num_splits: 0 lets fa4 choose.
    """
    for name, given in ("rotary_cos", rotary_cos), ("rotary_sin", rotary_sin):
        if given is not None:
            raise ValueError(
                f"{name} must be None, since fa4 has no rotary embedding, got one; "
                "rotate q and k first"
            )
    _check_ranks(4, q=q, k_cache=k_cache, v_cache=v_cache)
    _refuse_gradients(
        "with a cache", q=q, k_cache=k_cache, v_cache=v_cache, k=k, v=v, alibi_slopes=alibi_slopes
    )
    batch = q.shape[0]
    options = _options(q, batch, causal, window_size, softcap, alibi_slopes)
    if v_cache.shape[:2] != k_cache.shape[:2]:
        raise ValueError(
            f"v_cache must have k_cache's rows and tokens, {tuple(k_cache.shape[:2])}, "
            f"got shape {tuple(v_cache.shape)}"
        )
    new = _count_new_tokens(k, v, cache_seqlens, batch)

    table: Any = None
    if block_table is not None:
        if cache_batch_idx is not None:
            raise ValueError("cache_batch_idx must be None with a block_table, got both")
        _check_indices(block_table, "block_table", 2, batch, k_cache)
        table = block_table
    elif cache_batch_idx is not None:
        _check_indices(cache_batch_idx, "cache_batch_idx", 1, batch, q)
        table = cache_batch_idx[:, None]
    elif k_cache.shape[0] < batch:
        raise ValueError(
            f"k_cache must have {batch} rows or more, got shape {tuple(k_cache.shape)}"
        )
    room = k_cache.shape[1] * (1 if table is None else table.shape[1])

    # Each marks the sequences with a bad value that only the device knows.
    faults = []
    lengths: Any = cache_seqlens
    if isinstance(lengths, int):
        if not 0 <= lengths <= room - new:
            raise ValueError(
                f"cache_seqlens must be at least 0, and leave room for {new} new tokens in a "
                f"cache of {room}, got {lengths}"
            )
        lengths = torch.full((batch,), lengths, dtype=torch.int32, device=q.device)
    elif lengths is not None:
        _check_indices(lengths, "cache_seqlens", 1, batch, q)
        if new > room:
            raise ValueError(f"k must have at most the cache's {room} tokens, got {new}")
        faults.append(_blocks.is_outside(lengths, room - new))
    elif table is not None or cache_leftpad is not None:
        lengths = torch.full((batch,), room, dtype=torch.int32, device=q.device)
    if cache_batch_idx is not None:
        faults.append(_blocks.is_outside(cache_batch_idx, k_cache.shape[0] - 1))
        if new:
            # Sequences that share a row would overwrite each other's tokens.
            faults.append((cache_batch_idx[:, None] == cache_batch_idx).sum(1) > 1)
    if cache_leftpad is not None:
        _check_indices(cache_leftpad, "cache_leftpad", 1, batch, q)
        faults.append(_blocks.is_outside(cache_leftpad, lengths))
        if block_table is not None:
            # The copy that left padding needs cannot hide a missing block, as a page table does.
            faults.append(_blocks.lacks_block(k_cache, table, cache_leftpad, lengths))
    bad: Any = functools.reduce(operator.or_, faults) if faults else None

    if k is not None and v is not None:
        bad = _blocks.append(k_cache, v_cache, k, v, lengths, table, bad)
        lengths = lengths + new

    k_cache, v_cache, sequences = _own_tokens(
        k_cache, v_cache, table, cache_leftpad, lengths, batch
    )
    options.update(
        sequences, scale=softmax_scale, num_splits=None if num_splits == 0 else num_splits
    )
    results = attention(q, k_cache, v_cache, None, return_softmax_lse, options)
    if bad is not None:
        for x in results if return_softmax_lse else (results,):
            x.masked_fill_(bad.view(batch, *[1] * (x.ndim - 1)), math.nan)
    return results


def _count_new_tokens(k: Any, v: Any, cache_seqlens: Any, batch: int) -> int:
    if k is None and v is None:
        return 0
    for name, x in ("k", k), ("v", v), ("cache_seqlens", cache_seqlens):
        if x is None:
            raise ValueError(f"{name} must be given to append to the caches, got None")
    _check_ranks(4, k=k, v=v)
    if k.shape[0] != batch:
        raise ValueError(f"k must have q's batch {batch}, got shape {tuple(k.shape)}")
    count: int = k.shape[1]
    return count


def _own_tokens(
    k: Tensor, v: Tensor, table: Tensor | None, starts: Tensor | None, ends: Any, batch: int
) -> tuple[Tensor, Tensor, dict[str, Any]]:
    """The caches, and index tensors that keep `attention` to each sequence's own tokens."""
    if table is None:
        if k.shape[0] != batch:
            k, v = k[:batch], v[:batch]
    elif starts is None and k.shape[1] > 0:
        return k, v, {"page_table": table, "kv_lengths": ends}
    else:
        k, v = _blocks.gather(k, table), _blocks.gather(v, table)
    if starts is None:
        return k, v, {"kv_lengths": ends}
    # One sequence's bad start must not move the offsets past another's.
    starts = starts.clamp(0, k.shape[1])
    k, v, offsets = as_packed(k, v, starts)
    return k, v, {"cu_seqlens_k": offsets, "kv_lengths": ends - starts}


def _attend(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    scale: float | None,
    deterministic: bool,
    return_lse: bool,
    options: dict[str, Any],
) -> Any:
    options.update(scale=scale, deterministic=deterministic)
    results = padded_attention(q, k, v, options, return_lse=return_lse)
    return (*results, results[0].new_empty(0)) if return_lse else results


def _options(
    q: Tensor, batch: int, causal: bool, window_size: Any, softcap: float, slopes: Tensor | None
) -> dict[str, Any]:
    """The keywords of `attention` for what the three functions share."""
    if not (
        isinstance(window_size, (tuple, list))
        and len(window_size) == 2
        and isinstance(window_size[0], _INTEGERS)
        and isinstance(window_size[1], _INTEGERS)
    ):
        raise TypeError(f"window_size must be a pair of ints (left, right), got {window_size!r}")
    left, right = window_size
    options: dict[str, Any] = {"causal": True if right == 0 else causal}
    bounds_right = right > 0 and not causal
    if left >= 0 or bounds_right:
        options["window"] = left if left >= 0 else None, right if bounds_right else None
    if softcap != 0:
        options["softcap"] = softcap
    if slopes is not None:
        options["score_mod"] = _alibi(slopes, batch, q.shape[-2])
    return options


def _alibi(slopes: Tensor, batch: int, heads: int) -> Any:
    if not isinstance(slopes, Tensor) or slopes.dtype != torch.float32:
        raise TypeError(f"alibi_slopes must be a float32 tensor, got {_describe(slopes)}")
    if tuple(slopes.shape) != ((heads,) if slopes.ndim == 1 else (batch, heads)):
        raise ValueError(
            f"alibi_slopes must have shape ({heads},) or ({batch}, {heads}), "
            f"got {tuple(slopes.shape)}"
        )
    table = slopes.expand(batch, heads)
    return lambda score, b, h, i, j: score - table[b, h] * abs(i + query_offset(b) - j)


def _refuse_gradients(when: str, **tensors: Any) -> None:
    if not torch.is_grad_enabled():
        return
    for name, x in tensors.items():
        if isinstance(x, Tensor) and x.requires_grad:
            raise ValueError(
                f"{name} must not require grad, since it gets no gradient {when}; "
                "detach it, or call under torch.no_grad()"
            )


def _check_ranks(rank: int, **tensors: Any) -> None:
    for name, x in tensors.items():
        if not isinstance(x, Tensor):
            raise TypeError(f"{name} must be a torch tensor, got {type(x).__name__}")
        if x.ndim != rank:
            raise ValueError(f"{name} must have rank {rank}, got shape {tuple(x.shape)}")


def _check_indices(x: Any, name: str, rank: int, length: int, like: Tensor) -> None:
    if not isinstance(x, Tensor) or x.dtype != torch.int32:
        raise TypeError(f"{name} must be an int32 tensor, got {_describe(x)}")
    if x.ndim != rank or x.shape[0] != length:
        raise ValueError(
            f"{name} must have rank {rank} and length {length}, got shape {tuple(x.shape)}"
        )
    if x.device != like.device:
        raise ValueError(f"{name} must be on {like.device}, got {x.device}")


def _describe(x: Any) -> str:
    return str(x.dtype) if isinstance(x, Tensor) else type(x).__name__
