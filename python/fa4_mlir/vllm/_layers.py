"""What one attention layer of vLLM compiles, writes and computes. Nothing here imports vLLM."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from .._api.precompile import precompile
from .._flash.options import alibi
from .._native.limits import MAX_INVARIANT_PARTS, MAX_WIDENED_BYTES
from .._public import append, attention
from ._batch import Batch, Hints
from ._caches import CACHE_FORMATS, view_keys_and_values, view_latent


def precompile_packed(device: torch.device, **options: Any) -> None:
    """vLLM packs all queries, and may name the current GPU without its ordinal."""
    precompile(packed_q=True, device=torch.empty(0, device=device).device.index, **options)


@dataclass(kw_only=True)
class _Layer:
    heads: int
    dim: int
    dim_v: int
    scale: float
    cache_dtype: str = "auto"
    batch_invariant: bool = False

    @property
    def format(self) -> str | None:
        return CACHE_FORMATS[self.cache_dtype]

    def reserve_workspace(self, tokens: int, device: torch.device) -> None:
        """vLLM gives the cache whatever memory its profiling run has not needed."""
        if self.batch_invariant:
            count = MAX_INVARIANT_PARTS * tokens * self.heads * self.dim_v
            torch.empty(count, dtype=torch.float32, device=device)
        elif self.format:
            torch.empty(MAX_WIDENED_BYTES, dtype=torch.uint8, device=device)

    def _options(self, *, causal: bool) -> dict[str, Any]:
        return {"causal": causal, "scale": self.scale, "batch_invariant": self.batch_invariant}

    def _precompile(self, hints: Hints, dtype: Any, device: torch.device, **options: Any) -> None:
        sizes = {"heads": self.heads, "dim": self.dim, "dim_v": self.dim_v}
        precompile_packed(device, dtype=dtype, queries=hints.queries, **sizes, **options)


@dataclass(kw_only=True)
class Layer(_Layer):
    """With keys and values of its own. Its scales are vLLM's `_k_scale` and `_v_scale`."""

    kv_heads: int
    # How many keys a query sees up to itself, or None for all.
    window: int | None = None
    softcap: float | None = None
    sinks: Tensor | None = None
    alibi_slopes: Tensor | None = None

    def _options(self, *, causal: bool) -> dict[str, Any]:
        options = super()._options(causal=causal)
        if self.window is not None:
            options["window"] = self.window - 1, None if causal else self.window - 1
        if self.softcap:
            options["softcap"] = self.softcap
        if self.sinks is not None:
            options["sinks"] = self.sinks.detach().float()
        if self.alibi_slopes is not None:
            options["score_mod"] = alibi(self.alibi_slopes)
        return options

    @property
    def _searches(self) -> bool:
        return self.cache_dtype == "nvfp4_4over6"

    def precompile(
        self,
        hints: Hints,
        dtype: Any,
        device: torch.device,
        block_size: int | None,
        *,
        causal: bool,
    ) -> None:
        """A `block_size` of None stands for an encoder, which has no cache."""
        if self.alibi_slopes is not None:
            self.alibi_slopes = self.alibi_slopes.to(device)
        options = self._options(causal=causal) | {"kv_heads": self.kv_heads}
        if block_size is None:
            options["packed_k"] = True
        else:
            options |= {"k_format": self.format, "v_format": self.format, "page_size": block_size}
            options |= {"append": True, "search": self._searches}
        self._precompile(hints, dtype, device, **options)

    def append(
        self, k: Tensor, v: Tensor, cache: Tensor, scales: tuple[Tensor, Tensor], slots: Tensor
    ) -> None:
        """For a CUDA graph, k and v may have more tokens than there are slots."""
        caches = view_keys_and_values(cache, self.format, self.dim, self.dim_v, *scales)
        count = slots.shape[0]
        append(*caches, k[:count], v[:count], slots.int(), search=self._searches)

    def attend(
        self, q: Tensor, cache: Tensor, scales: tuple[Tensor, Tensor], batch: Batch, out: Tensor
    ) -> None:
        k, v = view_keys_and_values(cache, self.format, self.dim, self.dim_v, *scales)
        options = self._options(causal=batch.causal) | batch.pages(cache.shape[2])
        count = batch.num_actual_tokens
        attention(q[:count], k, v, out=out[:count], **options)

    def encode(self, q: Tensor, k: Tensor, v: Tensor, batch: Batch, out: Tensor) -> None:
        count, offsets = batch.num_actual_tokens, batch.query_start_loc
        attention(
            q[:count],
            k[:count],
            v[:count],
            out=out[:count],
            cu_seqlens_q=offsets,
            cu_seqlens_k=offsets,
            max_seqlen_q=batch.max_seqlen_q,
            **self._options(causal=batch.causal),
        )


@dataclass(kw_only=True)
class LatentLayer(_Layer):
    """All heads share one row for each token, whose first `dim_v` channels are its value."""

    def precompile(self, hints: Hints, dtype: Any, device: torch.device, block_size: int) -> None:
        options = self._options(causal=True) | {"k_format": self.format, "page_size": block_size}
        if self.format == "fp8_block":
            options["key_tail"] = torch.empty(self.dim - self.dim_v, dtype=dtype, device=device)
        self._precompile(
            hints, dtype, device, kv_heads=1, value_in_key=True, append=True, **options
        )

    def append(
        self, latent: Tensor, rotary: Tensor, cache: Tensor, scale: Tensor, slots: Tensor
    ) -> None:
        """`latent` is `[tokens, dim_v]`, and `rotary` has each key's other channels."""
        k, _, tail = view_latent(cache, self.format, self.dim_v, scale)
        count = slots.numel()
        latent, rotary = latent[:count, None], rotary[:count].flatten(1)[:, None]
        if tail is None:
            append(k, None, torch.cat((latent, rotary), -1), None, slots.flatten().int())
        else:
            append(k, tail, latent, rotary, slots.flatten().int())

    def attend(self, q: Tensor, cache: Tensor, scale: Tensor, batch: Batch) -> Tensor:
        k, v, tail = view_latent(cache, self.format, self.dim_v, scale)
        options = self._options(causal=True) | batch.pages(cache.shape[1])
        out: Tensor = attention(q, k, v, key_tail=tail, **options)
        return out
