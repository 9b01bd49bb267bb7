"""What both back ends tell vLLM that they can do."""

from typing import Any

import torch
from vllm.v1.attention.backend import AttentionBackend, MultipleOf

from .._native.limits import CHIPS, QUANTIZED_DIM_MULTIPLE
from ._caches import CACHE_FORMATS

# Kernels read pages of a multiple of this by TMA.
_BLOCK_MULTIPLE = 16


def is_known_chip(capability: Any) -> bool:
    return f"sm_{capability.major}{capability.minor}a" in CHIPS


class SharedSupport(AttentionBackend):
    @staticmethod
    def get_supported_kernel_block_sizes(kv_cache_spec: Any = None) -> list[Any]:
        return [MultipleOf(_BLOCK_MULTIPLE)]

    @classmethod
    def supports_compute_capability(cls, capability: Any) -> bool:
        return is_known_chip(capability)

    @classmethod
    def supports_batch_invariance(cls) -> bool:
        return True

    @classmethod
    def supports_combination(
        cls, head_size: int, dtype: torch.dtype, kv_cache_dtype: Any, *others: Any, **named: Any
    ) -> str | None:
        """Returns the reason why not."""
        if kv_cache_dtype == "fp8_ds_mla" and dtype != torch.bfloat16:
            return "an fp8_ds_mla cache needs a model in bfloat16"
        if CACHE_FORMATS.get(kv_cache_dtype) and head_size % QUANTIZED_DIM_MULTIPLE:
            return f"a quantized cache needs heads of a multiple of {QUANTIZED_DIM_MULTIPLE}"
        return None
