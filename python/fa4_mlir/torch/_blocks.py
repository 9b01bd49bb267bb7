"""FlashAttention's blocks of a cache, as fa4's pages and slots."""

import torch
from torch import Tensor

from . import _functions


def gather(cache: Tensor, table: Tensor) -> Tensor:
    """A copy with one row for each sequence. A block that does not exist holds any values."""
    return cache[table.clamp(0, cache.shape[0] - 1)].flatten(1, 2)


def is_outside(x: Tensor, last: int | Tensor) -> Tensor:
    """Where `x` is not from 0 to `last`."""
    return (x < 0) | (x > last)


def lacks_block(cache: Tensor, table: Tensor, starts: Tensor, ends: Tensor) -> Tensor:
    """Which sequences have a token from `starts` up to `ends` in a block that does not exist."""
    size = cache.shape[1]
    firsts = torch.arange(table.shape[1], device=table.device) * size
    used = (starts[:, None] < firsts + size) & (firsts < ends[:, None])
    return (used & is_outside(table, cache.shape[0] - 1)).any(1)


def append(
    k_cache: Tensor,
    v_cache: Tensor,
    k: Tensor,
    v: Tensor,
    lengths: Tensor,
    table: Tensor | None,
    bad: Tensor | None,
) -> Tensor | None:
    """Writes each sequence's new tokens after its first `lengths`, unless it is `bad`.

    Without a table, sequence b has block b. Returns `bad`, to which it adds the sequences
    that lack a block for a new token. Those are not written either.
    """
    size, device = k_cache.shape[1], lengths.device
    positions = lengths[:, None] + torch.arange(k.shape[1], dtype=torch.int32, device=device)
    if table is None:
        blocks = torch.arange(lengths.shape[0], dtype=torch.int32, device=device)[:, None]
    else:
        blocks = table.gather(1, (positions // size).clamp(0, table.shape[1] - 1).long())
        missing = is_outside(blocks, k_cache.shape[0] - 1).any(1)
        bad = missing if bad is None else bad | missing
    slots = blocks * size + positions % size
    if bad is not None:
        slots = slots.masked_fill(bad[:, None], -1)
    _functions.append(k_cache, v_cache, k, v, slots, search=False)
    return bad
