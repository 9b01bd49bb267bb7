"""What the functions of all three FlashAttentions can ask for."""

from dataclasses import dataclass
from typing import Any

from torch import Tensor

from .._api.options import Window
from .arguments import check_indices, check_ranks


@dataclass(slots=True)
class Call:
    """Each library has its own rules for `window`. The other fields are as a user gave them."""

    q: Any
    k: Any
    v: Any
    softmax_scale: Any = None
    causal: Any = False
    window: Window = None, None
    softcap: Any = None
    deterministic: Any = False
    return_lse: Any = False
    # Scores gain `qv @ v.T`. Then q and k may be None.
    qv: Any = None
    dropout_p: Any = 0.0
    alibi_slopes: Any = None
    sinks: Any = None
    attention_chunk: Any = None
    q_descale: Any = None
    k_descale: Any = None
    v_descale: Any = None
    cu_seqlens_q: Any = None
    cu_seqlens_k: Any = None
    seqused_q: Any = None
    seqused_k: Any = None
    page_table: Any = None
    key_indices: Any = None
    max_seqlen_q: Any = None
    max_seqlen_k: Any = None
    num_splits: int | None = None
    batch_invariant: bool = False
    out: Any = None

    @property
    def queries(self) -> Tensor:
        queries: Tensor = self.qv if self.q is None else self.q
        return queries

    @property
    def batch(self) -> int:
        offsets = self.cu_seqlens_q
        return self.queries.shape[0] if offsets is None else offsets.shape[0] - 1

    def check_shapes(self, k: str = "k", v: str = "v") -> None:
        """Enough to compute with them. The compiler checks the rest."""
        queries, keys = {"q": self.q}, {k: self.k, v: self.v}
        if self.qv is not None:
            queries["qv"] = self.qv
            if self.q is None and self.k is None:
                del queries["q"], keys[k]
        check_ranks(4 if self.cu_seqlens_q is None else 3, **queries)
        check_ranks(4 if self.cu_seqlens_k is None else 3, **keys)
        if self.cu_seqlens_q is not None:
            check_ranks(1, cu_seqlens_q=self.cu_seqlens_q)
        batch, like = self.batch, self.queries
        for name, x, length in (
            ("cu_seqlens_q", self.cu_seqlens_q, batch + 1),
            ("cu_seqlens_k", self.cu_seqlens_k, batch + 1),
            ("seqused_q", self.seqused_q, batch),
            ("seqused_k", self.seqused_k, batch),
        ):
            if x is not None:
                check_indices(x, name, 1, length, like)
