"""Latent attention as DeepSeek's models run it: one KV head of 576, whose first 512 are V."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

import fa4_mlir as fa4
from caches import Cache, check_rows, map_rows

DIM, DIM_V = 576, 512


class Case(NamedTuple):
    batch: int
    queries: int
    heads: int
    keys: int
    # "bf16", a format of `fa4.quantize`, or "fp8_block" for DeepSeek's rows of 656 bytes.
    format: str = "bf16"
    # How many keys each query lists, if not all count.
    chosen: int | None = None
    page_size: int | None = 16

    @property
    def flops(self) -> int:
        rows = self.batch * self.queries * self.heads
        return 2 * rows * (self.chosen or self.keys) * (DIM + DIM_V)


class Operands:
    def __init__(self, case: Case) -> None:
        self.case, self.options = case, dict[str, Any]()
        self.q = _gaussian(case.batch, case.queries, case.heads, DIM)
        pages = case.batch * case.keys // (case.page_size or case.keys)
        self.k, self.tail = _store(
            _gaussian(pages, case.page_size or case.keys, 1, DIM), case.format
        )
        self.table = torch.arange(pages, device="cuda").view(case.batch, -1)
        if case.page_size:
            self.table = torch.randperm(pages, device="cuda").view(case.batch, -1)
            self.options["page_table"] = self.table.int()
            self.options["kv_lengths"] = self.table.new_full((case.batch,), case.keys).int()
        if case.chosen:
            draws = torch.rand(case.batch, case.queries, case.keys, device="cuda")
            self.options["key_indices"] = draws.topk(case.chosen).indices.int()

    def ours(self, **options: Any) -> Callable[[], Tensor]:
        qkv = self.q, self.k, self.k[..., :DIM_V]
        call = partial(fa4.attention, *qkv, key_tail=self.tail, **self.options, **options)
        self._check("fa4", call())
        return call

    def flash_attention_3(self, module: Any) -> Callable[[], Tensor]:
        call = partial(
            module.flash_attn_with_kvcache,
            self.q[..., DIM_V:],
            self.k[..., DIM_V:],
            self.k[..., :DIM_V],
            qv=self.q[..., :DIM_V],
            cache_seqlens=self.options["kv_lengths"],
            page_table=self.options["page_table"],
            softmax_scale=DIM**-0.5,
        )
        self._check("FlashAttention-3", call())
        return call

    def _check(self, label: str, out: Tensor) -> None:
        """The last query of the last sequence, against float64."""
        own = map_rows(self.k, lambda part: part[self.table[-1]])
        keys = own if isinstance(own, Tensor) else own.dequantize()
        if self.tail is not None:
            keys = torch.cat([keys, self.tail[self.table[-1]]], dim=-1)
        keys = keys.double().view(-1, DIM)
        if self.case.chosen:
            keys = keys[self.options["key_indices"][-1, -1].long()]
        weights = (self.q[-1, -1].double() @ keys.T * DIM**-0.5).softmax(dim=-1)
        check_rows(f"{label} at {self.case}", out[-1, -1], weights @ keys[:, :DIM_V])


def _gaussian(*shape: int) -> Tensor:
    return torch.randn(shape, device="cuda", dtype=torch.bfloat16)


def _store(keys: Tensor, format: str) -> tuple[Cache, Tensor | None]:
    if format != "fp8_block":
        return keys if format == "bf16" else fa4.quantize(keys, format), None
    latent = fa4.quantize(keys[..., :DIM_V], format)
    parts = latent.codes, latent.scales, keys[..., DIM_V:]
    rows = torch.cat([part.view(torch.uint8) for part in parts], dim=-1)
    codes, scales, tail = rows.split([DIM_V, 16, 128], dim=-1)
    return fa4.QuantizedTensor(codes, scales.view(torch.float32), None, format), tail.view(
        keys.dtype
    )
