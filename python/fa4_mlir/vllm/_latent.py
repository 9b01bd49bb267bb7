"""`--attention-backend FA4_MLIR_MLA`, for DeepSeek's multi-head latent attention.

vLLM sends short sequences here with their queries absorbed, and expands the keys of long ones.
"""

from typing import Any, ClassVar

import torch
from torch import Tensor
from vllm import envs
from vllm.config import get_current_vllm_config
from vllm.model_executor.layers.attention.mla_attention import (
    MLACommonBackend,
    MLACommonImpl,
    MLACommonMetadataBuilder,
    QueryLenSupport,
)
from vllm.v1.attention.backend import AttentionCGSupport, max_decode_query_len
from vllm.v1.attention.backends.mla.prefill.registry import MLAPrefillBackendEnum

from ._batch import Batch, Hints
from ._layers import LatentLayer
from ._prefill import PrefillBackend
from ._support import SharedSupport

# Counted for DeepSeek's dims, expanding a key takes as many FLOPs as 170 queries then save.
_MOST_ABSORBED_QUERIES = 128


class LatentBackend(SharedSupport, MLACommonBackend):
    supported_kv_cache_dtypes: ClassVar = [
        *("auto", "bfloat16", "float16", "fp8", "fp8_e4m3", "fp8_ds_mla")
    ]

    @staticmethod
    def get_name() -> str:
        return "FA4_MLIR_MLA"

    @staticmethod
    def get_impl_cls() -> type["LatentImpl"]:
        return LatentImpl

    @staticmethod
    def get_builder_cls() -> type["LatentBuilder"]:
        return LatentBuilder


class LatentBuilder(MLACommonMetadataBuilder):
    _cudagraph_support = AttentionCGSupport.UNIFORM_BATCH
    query_len_support = QueryLenSupport.VARLEN

    def __init__(
        self, kv_cache_spec: Any, layer_names: list[str], vllm_config: Any, device: torch.device
    ) -> None:
        # The two forms round differently, so a row's bits would depend on its chunk.
        self.reorder_batch_threshold = (
            vllm_config.scheduler_config.max_num_batched_tokens
            if envs.VLLM_BATCH_INVARIANT
            else _MOST_ABSORBED_QUERIES
        )
        super().__init__(kv_cache_spec, layer_names, vllm_config, device)
        self.hints = Hints(max_decode_query_len(vllm_config))
        dtype = vllm_config.model_config.dtype
        for name in layer_names:
            module = vllm_config.compilation_config.static_forward_context[name]
            module.impl.layer.precompile(self.hints, dtype, device, kv_cache_spec.block_size)
            if isinstance(module.prefill_backend, PrefillBackend) and not envs.VLLM_BATCH_INVARIANT:
                module.prefill_backend.precompile(dtype, device)

    def _build_decode(
        self,
        block_table_tensor: Tensor,
        seq_lens_device: Tensor,
        max_seq_len: int,
        query_start_loc_cpu: Tensor,
        query_start_loc_device: Tensor,
        num_decode_tokens: int,
        max_query_len: int,
        dcp_tot_seq_lens_device: Tensor | None,
    ) -> Batch:
        # `max_query_len` counts the batch's prefills too.
        longest = int(query_start_loc_cpu.diff().max())
        sequences = query_start_loc_device, seq_lens_device, block_table_tensor
        return Batch(num_decode_tokens, *sequences, self.hints.round(longest), max_seq_len)


class LatentImpl(MLACommonImpl):
    supports_pcp = False

    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)
        for name in "alibi_slopes", "sliding_window", "logits_soft_cap":
            if arguments[name] is not None:
                raise NotImplementedError(f"FA4_MLIR_MLA takes no {name}")
        # The kernels widen the cache, so rounding the query would gain nothing.
        self.supports_quant_query_input = False
        self.layer = LatentLayer(
            heads=self.num_heads,
            dim=self.head_size,
            dim_v=self.kv_lora_rank,
            scale=self.scale,
            cache_dtype=self.kv_cache_dtype,
            batch_invariant=envs.VLLM_BATCH_INVARIANT,
        )
        vllm_config = get_current_vllm_config()
        self.most_tokens = vllm_config.scheduler_config.max_num_batched_tokens
        # vLLM picks the prefill's back end next, and one flag should select fa4 for both.
        config = vllm_config.attention_config
        config.mla_prefill_backend = config.mla_prefill_backend or MLAPrefillBackendEnum["FA4_MLIR"]

    def reserve_workspace(self) -> None:
        device = next(self.kv_b_proj.parameters()).device
        self.layer.reserve_workspace(self.most_tokens, device)

    def do_kv_cache_update(
        self,
        kv_c_normed: Tensor,
        k_pe: Tensor,
        kv_cache: Tensor,
        slot_mapping: Tensor,
        kv_cache_dtype: str,
        k_scale: Tensor,
        skip_scale: bool = False,
    ) -> None:
        if kv_cache.numel():
            self.layer.append(kv_c_normed, k_pe, kv_cache, k_scale, slot_mapping)

    def forward_mqa(
        self, q: Any, kv_c_and_k_pe_cache: Tensor, attn_metadata: Any, layer: Any
    ) -> tuple[Tensor, None]:
        q = q if isinstance(q, Tensor) else torch.cat(q, -1)
        return self.layer.attend(q, kv_c_and_k_pe_cache, layer._k_scale, attn_metadata.decode), None
