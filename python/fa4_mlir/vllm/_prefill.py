"""The prefill of latent attention, over keys and values that vLLM has expanded for each head."""

from typing import Any

import torch
from torch import Tensor
from vllm.v1.attention.backends.mla.prefill.base import MLAPrefillBackend

from .._public import attention
from ._layers import precompile_packed
from ._support import is_known_chip

# Only long sequences come here, so one set of kernels serves them all.
_ANY_LENGTH = 1 << 16


class PrefillBackend(MLAPrefillBackend):
    @staticmethod
    def get_name() -> str:
        return "FA4_MLIR"

    @classmethod
    def supports_compute_capability(cls, device_capability: Any) -> bool:
        return device_capability is not None and is_known_chip(device_capability)

    def supports_out(self) -> bool:
        return True

    def precompile(self, dtype: torch.dtype, device: torch.device) -> None:
        for causal in True, False:
            precompile_packed(
                device,
                heads=self.num_heads,
                dim=self.qk_nope_head_dim + self.qk_rope_head_dim,
                dim_v=self.v_head_dim,
                dtype=dtype,
                packed_k=True,
                queries=[_ANY_LENGTH],
                causal=causal,
                scale=self.scale,
                return_lse=True,
            )

    def run_prefill_new_tokens(
        self,
        q: Tensor,
        k: Tensor,
        v: Tensor,
        return_softmax_lse: bool,
        out: Tensor | None = None,
        output_scale: Tensor | None = None,
    ) -> Any:
        if output_scale is not None:
            raise NotImplementedError("FA4_MLIR does not quantize its output")
        offsets = self._prefill_metadata.query_start_loc
        results = self._attend(q, k, v, out, offsets, offsets, causal=True)
        return results if return_softmax_lse else results[0]

    def run_prefill_context_chunk(
        self, chunk: Any, q: Tensor, k: Tensor, v: Tensor, out: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        return self._attend(q, k, v, out, chunk.query_start_loc, chunk.cu_seq_lens, causal=False)

    def _attend(
        self, q: Tensor, k: Tensor, v: Tensor, out: Any, queries: Any, keys: Any, *, causal: bool
    ) -> tuple[Tensor, Tensor]:
        return attention(
            q,
            k,
            v,
            out=out,
            return_lse=True,
            cu_seqlens_q=queries,
            cu_seqlens_k=keys,
            max_seqlen_q=_ANY_LENGTH,
            causal=causal,
            scale=self.scale,
        )
