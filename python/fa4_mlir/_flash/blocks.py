"""FlashAttention's blocks of a cache, as fa4's pages and slots."""

import torch
from torch import Tensor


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


def find_slots(cache: Tensor, table: Tensor | None, sequence: Tensor, position: Tensor) -> Tensor:
    """Without a table, sequence b has block b. A position past the table gets any slot."""
    size = cache.shape[1]
    if table is None:
        return sequence * size + position
    column = (position // size).clamp(0, table.shape[1] - 1)
    return table[sequence, column] * size + position % size
