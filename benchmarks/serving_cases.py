"""The steps of an inference server: packed queries, causal, over a cache of shuffled pages."""

from collections.abc import Callable
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

import torch

import fa4_mlir as fa4
from caches import DIM, HEADS, KV_HEADS, Cache, check_rows, map_rows, reference
from low_precision import gaussian

Call = Callable[[], torch.Tensor]


class Step(NamedTuple):
    """Each sequence has so many new queries, and so many keys with those."""

    queries: list[int]
    keys: list[int]
    heads: int = HEADS
    kv_heads: int = KV_HEADS


def uniform(queries: int, batch: int, keys: int, *heads: int) -> Step:
    return Step([queries] * batch, [keys] * batch, *heads)


_UNEVEN = [round(199 * (19952 / 199) ** (i / 59)) for i in range(60)]
_PROMPTS = _UNEVEN[:36:3]
K = 1024

SUITE = {
    "decode 1 x 2K": uniform(1, 1, 2 * K),
    "decode 8 x 4K": uniform(1, 8, 4 * K),
    "decode 60 uneven": Step([1] * 60, _UNEVEN),
    "decode 256 x 1K": uniform(1, 256, K),
    "decode 32 x 8K h64/4": uniform(1, 32, 8 * K, 64, 4),
    "decode 32 x 8K h8/1": uniform(1, 32, 8 * K, 8, 1),
    "draft 4, 32 x 8K": uniform(4, 32, 8 * K),
    "draft 8, 32 x 8K h64/8": uniform(8, 32, 8 * K, 64, 8),
    "draft 16, 16 x 8K h64/4": uniform(16, 16, 8 * K, 64, 4),
    "extend 32, 16 x 8K": uniform(32, 16, 8 * K),
    "extend 64, 1 x 64K": uniform(64, 1, 64 * K),
    "extend 256, 1 x 32K": uniform(256, 1, 32 * K),
    "chunk 2048, 1 x 32K": uniform(2048, 1, 32 * K),
    "mixed 60 + 700": Step([1] * 60 + [700], [*_UNEVEN, 5000]),
    "prompts 12 uneven": Step(_PROMPTS, _PROMPTS),
}


class Batch:
    """A step's tensors."""

    def __init__(self, step: Step, page_size: int = 16, device: str = "cuda") -> None:
        self.step = step
        pages = [-(-keys // page_size) for keys in step.keys]
        owned = torch.randperm(sum(pages), device=device, dtype=torch.int32).split(pages)
        self.table = torch.nn.utils.rnn.pad_sequence(list(owned), batch_first=True)
        self.offsets = self.table.new_tensor(list(accumulate(step.queries, initial=0)))
        self.lengths = self.table.new_tensor(step.keys)
        self.q = gaussian(sum(step.queries), step.heads, DIM, device=device)
        cache = sum(pages), page_size, step.kv_heads, DIM
        self.k, self.v = (gaussian(*cache, device=device) for _ in "kv")

    def ours(self, format: str | None = None, **options: Any) -> Call:
        k, v = (fa4.quantize(x, format) if format else x for x in (self.k, self.v))
        call = partial(
            fa4.attention,
            self.q,
            k,
            v,
            causal=True,
            cu_seqlens_q=self.offsets,
            kv_lengths=self.lengths,
            page_table=self.table,
            **{"max_seqlen_q": max(self.step.queries), **options},
        )
        self._check(f"fa4 with {format}, {options}", call(), k, v)
        return call

    def flash_attention_3(self, module: Any) -> Call:
        call = partial(
            module.flash_attn_with_kvcache,
            self.q,
            self.k,
            self.v,
            causal=True,
            cu_seqlens_q=self.offsets,
            cache_seqlens=self.lengths,
            page_table=self.table,
            max_seqlen_q=max(self.step.queries),
        )
        self._check("FlashAttention-3", call(), self.k, self.v)
        return call

    def _check(self, label: str, out: torch.Tensor, k: Cache, v: Cache) -> None:
        """Against float64, for some rows of the first and the last sequence."""
        for sequence in {0, len(self.step.keys) - 1}:
            queries, keys = self.step.queries[sequence], self.step.keys[sequence]
            rows = torch.linspace(0, queries - 1, min(queries, 5), device=out.device).long()
            tokens = self.offsets[sequence] + rows
            pages = self.table[sequence].long()
            own = (map_rows(x, lambda y, p=pages: y[p].flatten(0, 1)[None]) for x in (k, v))  # type: ignore[misc]
            expected = reference(self.q[tokens], *own, last_key=rows + keys - queries)
            check_rows(f"{label}, sequence {sequence}", out[tokens], expected)
