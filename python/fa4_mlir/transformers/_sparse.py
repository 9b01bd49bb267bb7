"""Attention for models whose indexer chooses each query's keys, such as DeepSeek-V3.2 and V4."""

from typing import Any

import torch
from torch import Tensor

import fa4_mlir as fa4

from ..torch._arrays import needs_gradient

# So many heads of a group share a gather. Without indices, so many rows share a tile.
_TILE_ROWS = 64
# So few gathered keys take a millisecond at most.
_FEW_KEYS = 1 << 22


def has_indexer(config: object) -> bool:
    """Such a model computes with its mask, so that must be a tensor."""
    return getattr(config, "index_topk", None) is not None


def attend_chosen(
    q: Tensor, k: Tensor, v: Tensor, mask: Tensor, indices: Tensor | None, scores: dict[str, Any]
) -> Tensor:
    """`mask` is the one in `scores`. Without `indices`, the model has put its choice into that."""
    if indices is None:
        indices = _list_visible(mask).expand(*q.shape[:2], -1)
    if _can_gather(q, k, v, scores) and _gathering_pays(q, k, indices.shape[-1]):
        scores["key_indices"] = indices.int()
    else:
        scores["mask"] = _as_mask(indices, k.shape[1]) & scores.get("mask", True)
    out: Tensor = fa4.attention(q, k, v, **scores)
    return out


def _as_mask(indices: Tensor, keys: int) -> Tensor:
    places = indices.long().where((indices >= 0) & (indices < keys), keys)
    chosen = places.new_zeros(*places.shape[:2], keys + 1, dtype=torch.bool)
    return chosen.scatter_(-1, places, True)[:, None, :, :keys]


def _list_visible(mask: Tensor) -> Tensor:
    """The keys that any head of each query sees, and then -1. It waits for the device."""
    visible = (mask if mask.dtype == torch.bool else mask > torch.finfo(mask.dtype).min).any(dim=1)
    most = int(visible.sum(dim=-1).max()) if visible.numel() else 0
    is_visible, indices = visible.to(torch.uint8).topk(most, dim=-1, sorted=False)
    return indices.where(is_visible.bool(), -1)


def _can_gather(q: Tensor, k: Tensor, v: Tensor, scores: dict[str, Any]) -> bool:
    is_ordered = torch.are_deterministic_algorithms_enabled() and needs_gradient(q, k, v)
    return not (scores["dropout_p"] or is_ordered or needs_gradient(scores["bias"]))


def _gathering_pays(q: Tensor, k: Tensor, chosen: int) -> bool:
    """Models that expand their latent have a key for each head, so a long prompt shares none."""
    (batch, queries, heads, _), (_, keys, kv_heads, _) = q.shape, k.shape
    group = heads // kv_heads
    gathered = queries * -(-group // _TILE_ROWS) * chosen
    tiled = -(-queries * group // _TILE_ROWS) * keys
    return gathered <= tiled or batch * kv_heads * gathered <= _FEW_KEYS
