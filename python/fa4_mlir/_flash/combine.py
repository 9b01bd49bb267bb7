"""`flash_attn_combine`, whose log-sum-exps have the heads last."""

from typing import Any

from torch import Tensor

from ..torch._functions import merge
from .arguments import check_ranks
from .attention import deliver
from .operands import pad, padding_of


def combine(outs: Any, lses: Any, out: Any, out_dtype: Any) -> tuple[Tensor, Tensor]:
    rank = 4 if isinstance(outs, Tensor) and outs.ndim == 4 else 5
    check_ranks(rank, out_partial=outs)
    check_ranks(rank - 1, lse_partial=lses)
    if out_dtype is None and isinstance(out, Tensor):
        out_dtype = out.dtype
    merged, lse = merge(pad(outs, padding_of(outs)), lses.transpose(-1, -2), out_dtype)
    return deliver(merged[..., : outs.shape[-1]], out), lse.transpose(-1, -2)
