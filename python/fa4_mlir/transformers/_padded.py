"""Attention over a padded batch, whose padding may hold anything, NaN included.

A mask alone would not do: a masked key has a weight of zero, but zero times NaN is NaN.
"""

import math
from typing import Any

import torch
from torch import Tensor

import fa4_mlir as fa4

from ..torch._arrays import needs_gradient
from ..torch._left_padding import as_packed
from ._mask import Mask


def attend_padded(
    q: Tensor, k: Tensor, v: Tensor, mask: Mask, real: Tensor, scores: dict[str, Any]
) -> Any:
    """`real` is `[batch, keys]`, and `scores` holds the other keywords of `fa4.attention`."""
    trains = needs_gradient(q, k, v, scores["bias"], scores["sinks"])
    # Packing copies no cache, but it would let a padded query into the gradients, and a bias would
    # count from each start.
    if mask.starts is not None and not trains and scores["bias"] is None:
        lengths = scores.pop("kv_lengths", k.shape[1]) - mask.starts
        k, v, offsets = as_packed(k, v, mask.starts)
        bounds: dict[str, Any] = {"cu_seqlens_k": offsets, "kv_lengths": lengths}
        return fa4.attention(q, k, v, causal=mask.causal, window=mask.window, **bounds, **scores)

    padding = ~real[..., None, None]
    k, v = k.masked_fill(padding, 0), v.masked_fill(padding, 0)
    keywords = {**scores, **mask.keywords(q, k, None)}
    if not (trains and mask.pads_new_tokens and q.shape[1] <= k.shape[1]):
        return fa4.attention(q, k, v, **keywords)
    # A padded query keeps its result, which some models use. If it is not finite, that result
    # is NaN, and the query must stay out of the gradients of the keys that it sees.
    totals = q.detach().sum((2, 3), keepdim=True, dtype=torch.float32)
    broken = padding[:, -q.shape[1] :] & ~totals.isfinite()
    return fa4.attention(q.masked_fill(broken, 0), k, v, **keywords).masked_fill(broken, math.nan)
