"""The function that attention layers call in continuous batching, as `"paged|fa4"`."""

from typing import Any

import torch
from torch import Tensor

import fa4_mlir as fa4

from ._attention import NAME, as_operand, refuse_unsupported

PAGED_NAME = f"paged|{NAME}"


def paged_attention_forward(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    dropout: float = 0.0,
    scaling: float | None = None,
    *,
    cache: Any = None,
    softcap: float | None = None,
    s_aux: Tensor | None = None,
    **batch: Any,
) -> tuple[Tensor, None]:
    """Takes the new tokens of all requests, `[1, heads, tokens, dim]`, and caches them."""
    if cache is None:
        raise ValueError(
            f'attn_implementation="{PAGED_NAME}" needs the cache of continuous batching, got none; '
            f'use "{NAME}" outside generate_batch'
        )
    refuse_unsupported(batch, ("position_bias", "indices"))
    layer, offsets, most_keys = module.layer_idx, batch["cu_seq_lens_k"], batch["max_seqlen_k"]
    # transformers gives a layer that sees every key a window of 1.
    window = cache.sliding_windows[layer]
    if isinstance(offsets, dict):
        kind = "full_attention" if window == 1 else "sliding_attention"
        offsets, most_keys = offsets[kind], most_keys[kind]

    q, dim_v = as_operand(query, "query")[0], value.shape[-1]
    if dim_v < cache.head_dim:
        value = torch.nn.functional.pad(value, (0, cache.head_dim - dim_v))
    group, index = cache.layer_index_to_group_indices[layer]
    reads, writes = batch["read_index"], batch["write_index"]
    sequences: dict[str, Any]
    if window == 1 and reads[group].numel():
        # With nothing to read it only writes, which spares a copy of all the cached tokens.
        cache.update(key, value, layer, [x[:0] for x in reads], writes)
        pages = -1, cache.block_size
        k, v = (x[index].unflatten(0, pages) for x in (cache.key_cache, cache.value_cache))
        table = _find_pages(reads[group], offsets, most_keys, cache.block_size)
        sequences = {"page_table": table, "kv_lengths": offsets.diff().int()}
    else:
        k, v = cache.update(key, value, layer, reads, writes)
        sequences = {"cu_seqlens_k": offsets.int()}
    out: Tensor = fa4.attention(
        q,
        k,
        v[..., :dim_v],
        causal=True,
        window=(None if window == 1 else window - 1, None),
        scale=scaling,
        softcap=softcap,
        sinks=None if s_aux is None else s_aux.float().flatten(),
        dropout_p=dropout,
        cu_seqlens_q=batch["cu_seq_lens_q"].int(),
        max_seqlen_q=batch["max_seqlen_q"],
        **sequences,
    )
    return out[None], None


def _find_pages(slots: Tensor, offsets: Tensor, most_keys: int, page_size: int) -> Tensor:
    """`slots` lists every key of every request, and the first key of a page names that page."""
    firsts = offsets[:-1, None] + torch.arange(0, most_keys, page_size, device=offsets.device)
    return (slots[firsts.clamp(max=slots.shape[0] - 1)] // page_size).int()
