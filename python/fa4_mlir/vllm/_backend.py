"""`--attention-backend FA4_MLIR`: one call for any mix of prefill, decode and drafts."""

import dataclasses
from typing import Any, ClassVar

import torch
from torch import Tensor
from vllm import envs
from vllm.v1.attention.backend import (
    AttentionCGSupport,
    AttentionImpl,
    AttentionMetadataBuilder,
    AttentionType,
    max_decode_query_len,
)

from .._native.limits import DIM_MULTIPLE, MAX_VALUE_DIM
from ._batch import Batch, Hints
from ._caches import CACHE_FORMATS, nvfp4_row_bytes
from ._layers import Layer
from ._support import SharedSupport


class Backend(SharedSupport):
    supported_kv_cache_dtypes: ClassVar = [x for x in CACHE_FORMATS if not x.endswith("_mla")]
    forward_includes_kv_cache_update = False

    @staticmethod
    def get_name() -> str:
        return "FA4_MLIR"

    @staticmethod
    def get_impl_cls() -> type["Impl"]:
        return Impl

    @staticmethod
    def get_builder_cls() -> type["Builder"]:
        return Builder

    @classmethod
    def customize_spec(cls, spec: Any) -> Any:
        if not spec.kv_quant_mode.is_nvfp4:
            return spec
        row = nvfp4_row_bytes(spec.head_size, spec.head_size_v)
        return dataclasses.replace(spec, state_content_bytes=row)

    @classmethod
    def supports_head_size(cls, head_size: int) -> bool:
        return head_size <= MAX_VALUE_DIM and head_size % DIM_MULTIPLE == 0

    @classmethod
    def supports_head_size_v(cls, head_size: int, head_size_v: int) -> bool:
        return cls.supports_head_size(head_size_v)

    @classmethod
    def supports_attn_type(cls, attn_type: str) -> bool:
        return attn_type in (AttentionType.DECODER, AttentionType.ENCODER_ONLY)

    @classmethod
    def supports_sink(cls) -> bool:
        return True

    @classmethod
    def supports_sliding_window(cls) -> bool:
        return True

    @classmethod
    def supports_non_causal(cls) -> bool:
        return True


class Builder(AttentionMetadataBuilder):
    """Each call plans its work on the device, so a step needs nothing computed for it."""

    _cudagraph_support = AttentionCGSupport.ALWAYS
    supports_draft_decode_metadata_update = True

    def __init__(
        self, kv_cache_spec: Any, layer_names: list[str], vllm_config: Any, device: torch.device
    ) -> None:
        """Compiles all that serving needs, now that the size of a block is known."""
        super().__init__(kv_cache_spec, layer_names, vllm_config, device)
        self.hints = Hints(max_decode_query_len(vllm_config))
        for name in layer_names:
            module = vllm_config.compilation_config.static_forward_context[name]
            layer, common = module.impl.layer, (self.hints, module.dtype, device)
            layer.dim_v = module.head_size_v
            if module.attn_type == AttentionType.ENCODER_ONLY:
                layer.precompile(*common, None, causal=False)
                continue
            layer.precompile(*common, kv_cache_spec.block_size, causal=True)
            # Some drafters fill in a whole block of tokens at once.
            if module.is_draft_layer or vllm_config.attention_config.use_non_causal:
                layer.precompile(*common, kv_cache_spec.block_size, causal=False)

    def build(
        self, common_prefix_len: int, common_attn_metadata: Any, fast_build: bool = False
    ) -> Batch:
        common = common_attn_metadata
        if isinstance(common.causal, Tensor):
            raise NotImplementedError("FA4_MLIR needs a batch to be all causal or all not")
        return Batch(
            common.num_actual_tokens,
            common.query_start_loc,
            common.seq_lens,
            common.block_table_tensor,
            self.hints.round(common.max_query_len),
            common.max_seq_len,
            common.causal,
        )

    def update_draft_decode_metadata(self, metadata: Batch) -> None:
        """The drafter has updated the batch's own tensors."""


class Impl(AttentionImpl):
    def __init__(
        self,
        num_heads: int,
        head_size: int,
        scale: float,
        num_kv_heads: int | None = None,
        alibi_slopes: list[float] | None = None,
        sliding_window: int | None = None,
        kv_cache_dtype: str = "auto",
        logits_soft_cap: float | None = None,
        attn_type: str = AttentionType.DECODER,
        kv_sharing_target_layer_name: str | None = None,
        sinks: Tensor | None = None,
    ) -> None:
        self.num_heads, self.num_kv_heads = num_heads, num_kv_heads or num_heads
        self.head_size, self.scale, self.kv_cache_dtype = head_size, float(scale), kv_cache_dtype
        self.is_encoder = attn_type == AttentionType.ENCODER_ONLY
        slopes = None if alibi_slopes is None else torch.tensor(alibi_slopes, dtype=torch.float32)
        self.layer = Layer(
            heads=num_heads,
            kv_heads=self.num_kv_heads,
            dim=head_size,
            dim_v=head_size,
            scale=self.scale,
            cache_dtype=kv_cache_dtype,
            batch_invariant=envs.VLLM_BATCH_INVARIANT,
            window=sliding_window,
            softcap=logits_soft_cap,
            sinks=sinks,
            alibi_slopes=slopes,
        )

    def do_kv_cache_update(
        self, layer: Any, key: Tensor, value: Tensor, kv_cache: Tensor, slot_mapping: Tensor
    ) -> None:
        if kv_cache.numel():
            self.layer.append(key, value, kv_cache, (layer._k_scale, layer._v_scale), slot_mapping)

    def forward(
        self,
        layer: Any,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        kv_cache: Tensor,
        attn_metadata: Batch | None,
        output: Tensor,
        output_scale: Tensor | None = None,
        output_block_scale: Tensor | None = None,
    ) -> Tensor:
        if output_scale is not None or output_block_scale is not None:
            raise NotImplementedError("FA4_MLIR does not quantize its output")
        if attn_metadata is None:
            self.layer.reserve_workspace(query.shape[0], query.device)
            return output.zero_()
        if self.is_encoder:
            self.layer.encode(query, key, value, attn_metadata, output)
        else:
            scales = layer._k_scale, layer._v_scale
            self.layer.attend(query, kv_cache, scales, attn_metadata, output)
        return output
