"""The sequences of one step, and the few hints that a server's kernels are compiled for."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from .._native.limits import MAX_DECODED_QUERIES


@dataclass
class Batch:
    """The tensors are vLLM's own buffers, so a CUDA graph reads each step's values."""

    num_actual_tokens: int
    query_start_loc: Tensor
    seq_lens: Tensor
    block_table: Tensor
    # Rounded by `Hints`.
    max_seqlen_q: int
    max_seq_len: int
    causal: bool = True

    def pages(self, block_size: int) -> dict[str, Any]:
        """The keywords of `fa4.attention` for a paged cache."""
        table = self.block_table
        # Prefill sizes its workspace by the table, which vLLM makes for the longest sequence
        # that it allows. A graph may be replayed for such a one.
        is_captured = table.is_cuda and torch.cuda.is_current_stream_capturing()
        if self.max_seqlen_q > MAX_DECODED_QUERIES and not is_captured:
            table = table[:, : 1 << (self.max_seq_len // block_size).bit_length()]
        return {
            "cu_seqlens_q": self.query_start_loc,
            "max_seqlen_q": self.max_seqlen_q,
            "kv_lengths": self.seq_lens,
            "page_table": table,
        }


class Hints:
    """Each power of two to 16 would have kernels of its own, but only decode and drafts recur."""

    def __init__(self, draft_queries: int = 1) -> None:
        self._short = sorted({1, min(draft_queries, MAX_DECODED_QUERIES)})

    @property
    def queries(self) -> list[int | None]:
        """For `fa4.precompile`."""
        return [*self._short, None]

    def round(self, max_query_len: int) -> int:
        longer = max(max_query_len, MAX_DECODED_QUERIES + 1)
        return next((bound for bound in self._short if max_query_len <= bound), longer)
