"""FlashAttention-4's functions, in the module where it has them.

`num_splits`, `pack_gqa`, `min_seqlen_k` and the scheduler's metadata only tune that library, and so
are ignored. So is what only a `score_mod` or a `mask_mod` would read.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..._api.options import Window
from ..._flash import Call, attend, combine
from ..._flash.arguments import as_flag, as_sides, refuse
from ...torch._arrays import needs_gradient

_LATENT_DIM = 512


def flash_attn_func(
    q: Tensor | None,
    k: Tensor | None,
    v: Tensor,
    qv: Tensor | None = None,
    gather_kv_indices: Tensor | None = None,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: Sequence[int | None] = (None, None),
    learnable_sink: Tensor | None = None,
    softcap: float = 0.0,
    num_splits: int = 1,
    pack_gqa: bool | None = None,
    deterministic: bool = False,
    score_mod: None = None,
    score_mod_bwd: None = None,
    mask_mod: None = None,
    aux_tensors: object = None,
    aux_scalars: object = None,
    block_sparse_tensors: None = None,
    block_sparse_tensors_bwd: None = None,
    return_lse: bool = False,
) -> tuple[Tensor, Tensor | None]:
    """Attention over `[batch, tokens, heads, dim]`.

    Args:
        qv: q's shape with `dim_v`. Scores gain `qv @ v.T`, and q and k may be None.
        gather_kv_indices: The `key_indices` of `fa4.attention`.
        window_size: How many keys a query sees on its left and right. None is no bound. A side
            may be negative, but two sides with a negative sum are no window at all.
        learnable_sink: `[heads]`: one more logit for each head, with a value of zero.
        score_mod: Must be None, as must the other functions and the block-sparse tensors.

    Returns:
        The output and, with `return_lse` or gradients, its log-sum-exp. That is
        `[batch, heads, queries]`, but has the heads last in latent attention.
    """
    refuse(score_mod=score_mod, score_mod_bwd=score_mod_bwd, mask_mod=mask_mod)
    refuse(
        block_sparse_tensors=block_sparse_tensors, block_sparse_tensors_bwd=block_sparse_tensors_bwd
    )
    window = _window(window_size, causal)
    call = Call(q, k, v, softmax_scale, causal, window, softcap, deterministic, return_lse)
    call.qv, call.key_indices, call.sinks = qv, gather_kv_indices, learnable_sink
    return _attend(call)


def flash_attn_varlen_func(
    q: Tensor | None,
    k: Tensor | None,
    v: Tensor,
    qv: Tensor | None = None,
    cu_seqlens_q: Tensor | None = None,
    cu_seqlens_k: Tensor | None = None,
    max_seqlen_q: int | None = None,
    max_seqlen_k: int | None = None,
    min_seqlen_k: int | None = None,
    seqused_q: Tensor | None = None,
    seqused_k: Tensor | None = None,
    gather_kv_indices: Tensor | None = None,
    page_table: Tensor | None = None,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: Sequence[int | None] = (None, None),
    learnable_sink: Tensor | None = None,
    softcap: float = 0.0,
    num_splits: int = 1,
    pack_gqa: bool | None = None,
    deterministic: bool = False,
    score_mod: None = None,
    score_mod_bwd: None = None,
    mask_mod: None = None,
    block_sparse_tensors: None = None,
    aux_tensors: object = None,
    aux_scalars: object = None,
    return_lse: bool = False,
    scheduler_metadata: object = None,
    seqlen_k_per_split: int | None = None,
    disable_scheduler_metadata: bool = False,
) -> tuple[Tensor, Tensor | None]:
    """`flash_attn_func` over sequences that are packed, padded or paged.

    Args:
        cu_seqlens_q: int32 `[batch + 1]`: where each sequence starts in a q of
            `[tokens, heads, dim]`.
        seqused_q: int32 `[batch]`: how many of a sequence's queries count. The others get zeros.
        page_table: int32 `[batch, max_pages]`. Then k and v are
            `[pages, page_size, kv_heads, dim]`, and there are no gradients.
        seqlen_k_per_split: Any value asks for batch invariance, which is its purpose.
    """
    refuse(score_mod=score_mod, score_mod_bwd=score_mod_bwd, mask_mod=mask_mod)
    refuse(block_sparse_tensors=block_sparse_tensors)
    window = _window(window_size, causal)
    call = Call(q, k, v, softmax_scale, causal, window, softcap, deterministic, return_lse)
    call.qv, call.key_indices, call.sinks = qv, gather_kv_indices, learnable_sink
    call.cu_seqlens_q, call.seqused_q, call.max_seqlen_q = cu_seqlens_q, seqused_q, max_seqlen_q
    call.cu_seqlens_k, call.seqused_k, call.max_seqlen_k = cu_seqlens_k, seqused_k, max_seqlen_k
    call.page_table, call.batch_invariant = page_table, seqlen_k_per_split is not None
    return _attend(call)


def flash_attn_combine(
    out_partial: Tensor,
    lse_partial: Tensor,
    out: Tensor | None = None,
    out_dtype: torch.dtype | None = None,
    cu_seqlens: Tensor | None = None,
    seqused: Tensor | None = None,
    virtual_batch_idx: Tensor | None = None,
    return_lse: bool = True,
) -> tuple[Tensor, Tensor | None]:
    """`fa4.merge`, for log-sum-exps that have the heads last. It merges all rows, used or not."""
    out, lse = combine(out_partial, lse_partial, out, out_dtype)
    return out, lse if return_lse else None


def get_scheduler_metadata(*arguments: Any, **keywords: Any) -> None:
    """There is none, since each call plans its own work."""


def _window(window_size: Any, causal: Any) -> Window:
    left, right = as_sides(window_size, allows_none=True)
    right = 0 if as_flag(causal, "causal") else right
    is_empty = left is not None and right is not None and left + right < 0
    return (None, None) if is_empty else (left, right)


def _attend(call: Call) -> tuple[Tensor, Tensor | None]:
    # FlashAttention-4 takes such a call as latent, and then ignores q if there is a qv.
    if call.k is call.v and isinstance(call.v, Tensor) and call.v.shape[-1:] == (_LATENT_DIM,):
        call.q, call.k, call.qv = None, None, call.q if call.qv is None else call.qv
    if needs_gradient(call.q, call.k, call.v, call.qv, call.sinks):
        call.return_lse = True
    out, lse = attend(call)
    return out, lse if lse is None or call.qv is None else lse.transpose(-1, -2)
