"""How attention's index tensors divide Q, K and V into sequences, as far as shapes tell."""

from typing import Any, NamedTuple

from ._arguments import Operand, check_aligned, check_dim, indices
from ._view import View


class Sequences(NamedTuple):
    """The index tensors, in the order in which the compiled function takes them."""

    kv_lengths: View | None
    page_table: View | None
    cu_seqlens_q: View | None
    cu_seqlens_k: View | None


def view_sequences(arrays: tuple[Any, ...], q: View) -> Sequences:
    named = zip(arrays, Sequences._fields, strict=True)
    sequences = Sequences(*(None if x is None else indices(x, name, q, "q") for x, name in named))
    if sequences.page_table and sequences.cu_seqlens_k:
        raise ValueError("cu_seqlens_k must be None with a page_table, got both")
    if sequences.page_table and not sequences.kv_lengths:
        raise ValueError("kv_lengths must be given with a page_table, got None")
    return sequences


def check_shapes(query: Operand, key: Operand, value: Operand, sequences: Sequences) -> None:
    paged = bool(sequences.page_table)
    _check_rank(query, "q", sequences.cu_seqlens_q, "cu_seqlens_q", paged=False)
    _check_rank(key, "k", sequences.cu_seqlens_k, "cu_seqlens_k", paged=paged)
    _check_rank(value, "v", sequences.cu_seqlens_k, "cu_seqlens_k", paged=paged)

    batch = _check_batch(query, sequences)
    (heads, dim), kv_heads = query.shape[-2:], key.shape[-2]
    dense_keys = not (paged or sequences.cu_seqlens_k)
    if key.shape[-1] != dim or (dense_keys and key.shape[0] != batch):
        needed = f"batch {batch} and dim {dim}" if dense_keys else f"dim {dim}"
        raise ValueError(f"k must have q's {needed}, got shape {key.shape}")
    if value.shape[:-1] != key.shape[:-1]:
        rows = "batch {}, {} keys" if dense_keys else "{} pages of {} keys" if paged else "{} keys"
        raise ValueError(
            f"v must have k's {rows.format(*key.shape)} and {kv_heads} heads, "
            f"got shape {value.shape}"
        )
    if not heads or not kv_heads or heads % kv_heads:
        raise ValueError(f"q's heads must be a positive multiple of k's {kv_heads}, got {heads}")

    if paged:
        _check_pages(key, value)
    if key.offset and len(key.offset.shape) == 3 and (sequences.cu_seqlens_q or not dense_keys):
        raise ValueError(
            "k's offset must be [kv_heads, dim] if k is paged or q or k is packed, "
            f"got shape {key.offset.shape}"
        )


def _check_rank(
    operand: Operand, name: str, offsets: View | None, offsets_name: str, *, paged: bool
) -> None:
    if offsets:
        rank, axes = 3, f"[tokens, heads, dim] with {offsets_name}"
    elif paged:
        rank, axes = 4, "[pages, page_size, heads, dim] with a page_table"
    else:
        rank, axes = 4, "[batch, tokens, heads, dim]"
    if len(operand.shape) != rank:
        raise ValueError(f"{name} must have rank {rank}, {axes}, got shape {operand.shape}")
    check_dim(name, operand.shape[-1], quantized=bool(operand.format))
    if operand.interleaved and not paged:
        raise ValueError(
            f"{name} must have row_major scales unless it is a paged cache, got interleaved ones"
        )


def _check_batch(query: Operand, sequences: Sequences) -> int:
    batch = query.shape[0]
    if offsets := sequences.cu_seqlens_q:
        if len(offsets.shape) != 1 or not offsets.shape[0]:
            raise ValueError(f"cu_seqlens_q must have shape [batch + 1], got {offsets.shape}")
        batch = offsets.shape[0] - 1

    def refuse(name: str, needed: str, view: View) -> ValueError:
        return ValueError(
            f"{name} must have shape {needed} for a batch of {batch}, got {view.shape}"
        )

    lengths, table, _, offsets = sequences
    if lengths and lengths.shape != (batch,):
        raise refuse("kv_lengths", f"({batch},)", lengths)
    if table and (len(table.shape) != 2 or table.shape[0] != batch):
        raise refuse("page_table", f"({batch}, max_pages)", table)
    if offsets and offsets.shape != (batch + 1,):
        raise refuse("cu_seqlens_k", f"({batch + 1},)", offsets)
    return batch


def _check_pages(key: Operand, value: Operand) -> None:
    if key.shape[1] == 0:
        raise ValueError(f"k's page size must be at least 1, got shape {key.shape}")
    check_aligned(key.views[0], "a paged k")
    check_aligned(value.views[0], "a paged v")
