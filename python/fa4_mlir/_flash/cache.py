"""`flash_attn_with_kvcache`: rotates and appends new tokens, and attends to the caches."""

import functools
import operator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from .._api.rotary import Rotary
from ..torch import _functions
from ..torch._left_padding import as_packed
from . import blocks
from .arguments import as_flag, as_integer, check_indices, check_ranks
from .attention import attend_checked, inputs_of
from .call import Call
from .gradients import Results, without_gradients
from .operands import as_operand, is_fp8, keep_descales_of_fp8, pad, padding_of
from .sequences import Tokens, spoil


@dataclass(slots=True)
class Cache:
    """What a `Call`, whose k and v are the caches, does not say."""

    k: Any
    v: Any
    rotary_cos: Any
    rotary_sin: Any
    rotary_interleaved: Any
    cache_seqlens: Any
    cache_batch_idx: Any
    cache_leftpad: Any
    cu_seqlens_k_new: Any = None
    rotary_seqlens: Any = None
    # Which FlashAttention's rules apply, 2 or 3.
    version: int = 3


def attend_to_cache(call: Call, cache: Cache) -> Results:
    call.check_shapes("k_cache", "v_cache")
    keep_descales_of_fp8(call)
    inputs = inputs_of(call) | {"k_cache": call.k, "v_cache": call.v, "k": cache.k, "v": cache.v}
    return without_gradients(_Step(call, cache).run, "with a cache", **inputs)


class _Step:
    def __init__(self, call: Call, cache: Cache) -> None:
        """Checks all that decides where tokens go. Attention checks the rest after the write."""
        self.call, self.cache = call, cache
        if call.k is not None and call.v.shape[:2] != call.k.shape[:2]:
            raise ValueError(
                f"v_cache must have k_cache's rows and tokens, {tuple(call.k.shape[:2])}, "
                f"got shape {tuple(call.v.shape)}"
            )
        # Each marks the sequences with a bad value that only the device knows.
        self.faults: list[Tensor] = []
        self.appends = cache.k is not None or cache.v is not None
        self.new = self._count_new_tokens() if self.appends else 0
        self.table = self._find_table()
        self.room = call.v.shape[1] * (1 if self.table is None else self.table.shape[1])
        self.lengths = self._find_lengths()
        self._check_left_padding()
        self._check_rotary()

    def _count_new_tokens(self) -> Any:
        """An int, or a tensor with one for each sequence."""
        cache, batch = self.cache, self.call.batch
        for name in "k", "v", "cache_seqlens":
            if getattr(cache, name) is None:
                raise ValueError(f"{name} must be given to append to the caches, got None")
        if self.call.k is None:
            raise ValueError("k and v must be None with only_qv, got new tokens")
        offsets = cache.cu_seqlens_k_new
        check_ranks(4 if offsets is None else 3, k=cache.k, v=cache.v)
        if offsets is not None:
            check_indices(offsets, "cu_seqlens_k_new", 1, batch + 1, cache.k)
            return offsets.cummax(0).values.clamp(0, cache.k.shape[0]).diff()
        if cache.k.shape[0] != batch:
            raise ValueError(f"k must have q's batch {batch}, got shape {tuple(cache.k.shape)}")
        return cache.k.shape[1]

    def _find_table(self) -> Any:
        """Each sequence's blocks, or None if sequence b has block b."""
        call, rows = self.call, self.cache.cache_batch_idx
        table = call.page_table
        if table is not None:
            length = call.batch if rows is None else None
            check_indices(table, "the table of pages", 2, length, call.v)
        if rows is None:
            if table is None and call.v.shape[0] < call.batch:
                raise ValueError(
                    f"k_cache must have {call.batch} rows or more, got shape {tuple(call.v.shape)}"
                )
            return table
        check_indices(rows, "cache_batch_idx", 1, call.batch, call.v)
        last = (call.v if table is None else table).shape[0] - 1
        self.faults.append(blocks.is_outside(rows, last))
        if self.appends:
            # Sequences that share a row would overwrite each other's tokens.
            writes = torch.zeros_like(rows) + self.new > 0
            self.faults.append(writes & (((rows[:, None] == rows) & writes).sum(1) > 1))
        return rows[:, None] if table is None else table[rows.clamp(0, last)]

    def _find_lengths(self) -> Any:
        """Where each sequence ends before this call, or None if all fill their own rows."""
        call, cache, lengths = self.call, self.cache, self.cache.cache_seqlens
        room, new = self.room, 0 if isinstance(self.new, Tensor) else self.new
        if lengths is None:
            if self.table is None and cache.cache_leftpad is None:
                return None
            lengths = room
        if not isinstance(lengths, Tensor):
            if not 0 <= (length := as_integer(lengths, "cache_seqlens")) <= room - new:
                raise ValueError(
                    f"cache_seqlens must be at least 0, and leave room for {new} new tokens in a "
                    f"cache of {room}, got {length}"
                )
            lengths = torch.full((call.batch,), length, dtype=torch.int32, device=call.v.device)
            if not isinstance(self.new, Tensor):
                return lengths
        check_indices(lengths, "cache_seqlens", 1, call.batch, call.v)
        if new > room:
            raise ValueError(f"k must have at most the cache's {room} tokens, got {new}")
        # Engines only read through version 3, where these small kernels would show in each step.
        if self.appends or cache.version == 2 or cache.cache_leftpad is not None:
            self.faults.append(blocks.is_outside(lengths, room - self.new))
        return lengths

    def _check_left_padding(self) -> None:
        call, starts = self.call, self.cache.cache_leftpad
        if starts is None:
            return
        check_indices(starts, "cache_leftpad", 1, call.batch, call.v)
        self.faults.append(blocks.is_outside(starts, self.lengths))
        if call.page_table is not None:
            # The copy that left padding needs cannot hide a missing block, as a page table does.
            self.faults.append(blocks.lacks_block(call.v, self.table, starts, self.lengths))

    def _check_rotary(self) -> None:
        cache = self.cache
        if cache.rotary_cos is None and cache.rotary_sin is None:
            return
        check_ranks(2, rotary_cos=cache.rotary_cos, rotary_sin=cache.rotary_sin)
        if not self.appends:
            raise ValueError("k and v must be given with rotary_cos, got None")
        if (most := cache.k.shape[-1] // 2) < cache.rotary_cos.shape[1]:
            raise ValueError(
                f"rotary_cos must have at most {most} columns, "
                f"got shape {tuple(cache.rotary_cos.shape)}"
            )
        if cache.rotary_seqlens is None:
            cache.rotary_seqlens = self.lengths
        check_indices(cache.rotary_seqlens, "rotary_seqlens", 1, self.call.batch, cache.k)
        last = cache.rotary_cos.shape[0] - self.new
        self.faults.append(blocks.is_outside(cache.rotary_seqlens, last))

    def run(self) -> Results:
        call, ends = self.call, self.lengths
        if self.appends:
            ends = ends + self.new
            if call.page_table is not None:
                self.faults.append(blocks.lacks_block(call.v, self.table, self.lengths, ends))
        bad: Any = functools.reduce(operator.or_, self.faults) if self.faults else None
        if self.cache.rotary_cos is not None:
            self._rotate_queries()
        if self.appends:
            self._append(bad)
        self._keep_to_own_tokens(ends)
        out, lse = attend_checked(call)
        if bad is not None:
            spoil(out, lse, bad, call.cu_seqlens_q)
        return out, lse

    def _rotary(self, x: Tensor, tokens: Tokens, *, advances: bool = True) -> Rotary:
        cache = self.cache
        first = tokens.spread(cache.rotary_seqlens, 0)
        positions = first + tokens.place if advances else first.expand(x.shape[:-2])
        cos, sin = _widen(cache.rotary_cos), _widen(cache.rotary_sin)
        return cos, sin, positions, as_flag(cache.rotary_interleaved, "rotary_interleaved")

    def _rotate_queries(self) -> None:
        """Without a mask, FlashAttention puts all the queries at the first new position."""
        call, q = self.call, _widen(self.call.q)
        # Each version drops a side of the window that is this wide, before it looks for a mask.
        widest = self.room, self.room
        if self.cache.version == 3:
            queries = q.shape[-3] if call.max_seqlen_q is None else call.max_seqlen_q
            widest = self.room - 1, queries - 1
        advances = (
            as_flag(call.causal, "causal")
            or any(x is not None and x < y for x, y in zip(call.window, widest, strict=True))
            or bool(call.attention_chunk)
        )
        rotary = self._rotary(q, Tokens.of(q, call.cu_seqlens_q), advances=advances)
        call.q = _functions.rotate(pad(q, padding_of(q)), rotary)[..., : q.shape[-1]]

    def _append(self, bad: Any) -> None:
        call, cache = self.call, self.cache
        tokens = Tokens.of(cache.k, cache.cu_seqlens_k_new)
        positions = tokens.spread(self.lengths, 0) + tokens.place
        slots = blocks.find_slots(call.v, self.table, tokens.sequence, positions)
        if bad is not None:
            slots = slots.masked_fill(tokens.spread(bad, True), -1)
        rotary = None if cache.rotary_cos is None else self._rotary(cache.k, tokens)
        k_cache, v_cache = (pad(x, padding_of(x)) for x in (call.k, call.v))
        k, v = pad(_widen(cache.k), padding_of(call.k)), pad(_widen(cache.v), padding_of(call.v))
        _functions.append(as_operand(k_cache), as_operand(v_cache), k, v, slots, False, rotary)
        for given, padded in (call.k, k_cache), (call.v, v_cache):
            if padded is not given:
                given.copy_(padded[..., : given.shape[-1]])

    def _keep_to_own_tokens(self, ends: Any) -> None:
        call, table, starts = self.call, self.table, self.cache.cache_leftpad
        call.seqused_k, call.page_table = ends, None
        k, v = call.v if call.k is None else call.k, call.v
        if table is None:
            if v.shape[0] != call.batch:
                k, v = k[: call.batch], v[: call.batch]
        elif starts is None and v.shape[1] > 0:
            call.page_table = table
        else:
            k, v = blocks.gather(k, table), blocks.gather(v, table)
        if starts is not None:
            # One sequence's bad start must not move the offsets past another's.
            starts = starts.clamp(0, v.shape[1])
            k, v, call.cu_seqlens_k = as_packed(k, v, starts)
            call.seqused_k = ends - starts
        call.k, call.v = None if call.k is None else k, v


def _widen(x: Tensor) -> Tensor:
    """bfloat16 holds every FP8 value, so appending gives back the same codes."""
    return x.bfloat16() if is_fp8(x) else x
