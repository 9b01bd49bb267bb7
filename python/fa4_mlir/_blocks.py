"""FlashAttention's caches, whose blocks may have any size, as fa4's pages and slots."""

import torch
from torch import Tensor

from . import _append
from ._sequences import MIN_PAGE_SIZE


def as_pages(k: Tensor, v: Tensor, table: Tensor) -> tuple[Tensor, Tensor, Tensor] | None:
    """Views of both caches with a page size that fa4 reads, and their table, if there are such."""
    size, page = k.shape[1], 1
    while page < size and size % (2 * page) == 0:
        page *= 2
    if page < MIN_PAGE_SIZE:
        return None
    if page == size:
        return k, v, table
    if any(x.stride(0) != size * x.stride(1) for x in (k, v)):
        return None
    parts = size // page
    k, v = (x.view(x.shape[0] * parts, page, *x.shape[2:]) for x in (k, v))
    within = torch.arange(parts, dtype=torch.int32, device=table.device)
    return k, v, (table[..., None] * parts + within).flatten(1)


def append(
    k_cache: Tensor, v_cache: Tensor, k: Tensor, v: Tensor, lengths: Tensor, table: Tensor | None
) -> None:
    """Writes each sequence's new tokens after its first `lengths`, as far as it has room.

    Without a table, sequence b has block b.
    """
    size, device = k_cache.shape[1], lengths.device
    if table is None:
        table = torch.arange(lengths.shape[0], dtype=torch.int32, device=device)[:, None]
    positions = lengths[:, None] + torch.arange(k.shape[1], dtype=torch.int32, device=device)
    columns = positions // size
    clamped = columns.clamp(0, table.shape[1] - 1)
    slots = table.gather(1, clamped.long()) * size + positions % size
    write = _append_op if torch.compiler.is_compiling() else _append.append
    write(k_cache, v_cache, k, v, torch.where(columns == clamped, slots, -1))


@torch.library.custom_op("fa4::append", mutates_args=("k_cache", "v_cache"))
def _append_op(k_cache: Tensor, v_cache: Tensor, k: Tensor, v: Tensor, slots: Tensor) -> None:
    _append.append(k_cache, v_cache, k, v, slots)
