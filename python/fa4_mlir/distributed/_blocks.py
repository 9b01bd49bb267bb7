"""What a rank's queries see of the keys that it holds at each step of the ring."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from ._ring import Ring
from ._zigzag import chunk_starts


class Visibility(NamedTuple):
    """The mask over the whole sequence."""

    causal: bool
    window: tuple[int | None, int | None]
    cu_seqlens: Tensor | None

    @property
    def has_bounds(self) -> bool:
        """Whether it is more than causal."""
        return self.window != (None, None) or self.cu_seqlens is not None


class Block(NamedTuple):
    """A part of one rank's queries by another's keys, outside which nothing is seen."""

    queries: slice
    keys: slice
    # The keywords of `fa4.attention` that mask it.
    mask: dict[str, Any]


def visible_block(ring: Ring, step: int, q: Tensor, visibility: Visibility) -> Block | None:
    """For the keys that have been passed on `step` times. At step 0 it has all the queries."""
    tokens, owner = q.shape[1], (ring.rank - step) % ring.size
    whole, early, late = slice(None), slice(tokens // 2), slice(tokens // 2, None)
    queries, keys = whole, whole
    if visibility.causal and step:
        # A lower rank's two chunks lie on either side of ours, and a higher rank's between them.
        queries, keys = (whole, early) if owner < ring.rank else (late, whole)
    if not visibility.has_bounds:
        return Block(queries, keys, {"causal": visibility.causal and not step})

    starts = chunk_starts(ring.rank, ring.size, tokens), chunk_starts(owner, ring.size, tokens)
    left, right = _reach(visibility, tokens * ring.size)
    gaps = (key - query for query in starts[0] for key in starts[1])
    if step and not any(-left - tokens // 2 < gap < right + tokens // 2 for gap in gaps):
        return None
    within = torch.arange(tokens // 2, dtype=torch.int32, device=q.device)
    own, held = (torch.cat([within + first, within + second]) for first, second in starts)
    # A shard's positions rise, so each query sees a run of its keys.
    first, end = (
        torch.searchsorted(held[keys], bound, out_int32=True)
        for bound in _find_bounds(own[queries], left, right, visibility.cu_seqlens)
    )
    return Block(queries, keys, {"mask_mod": lambda b, h, i, j: (first[i] <= j) & (j < end[i])})


def _reach(visibility: Visibility, length: int) -> tuple[int, int]:
    left, right = (length if x is None else max(-length, min(x, length)) for x in visibility.window)
    return left, min(right, 0) if visibility.causal else right


def _find_bounds(
    positions: Tensor, left: int, right: int, offsets: Tensor | None
) -> tuple[Tensor, Tensor]:
    """The first position that each query sees, and the one after its last."""
    first, end = positions - left, positions + (right + 1)
    if offsets is None:
        return first, end
    # A token before or after all the documents gets an empty range.
    after = torch.searchsorted(offsets, positions, right=True)
    start, stop = offsets[(after - 1).clamp(min=0)], offsets[after.clamp(max=len(offsets) - 1)]
    return torch.maximum(first, start), torch.minimum(end, stop)
