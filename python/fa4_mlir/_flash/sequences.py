"""Which sequence each token belongs to, found on the device."""

import dataclasses
import math
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .call import Call
from .options import slopes_of


def count_up(end: int, like: Tensor) -> Tensor:
    return torch.arange(end, dtype=torch.int32, device=like.device)


class Tokens(NamedTuple):
    """Both tensors broadcast to the tokens' axes: `[batch, tokens]`, or one if they are packed."""

    # A packed token in no sequence has -1, which reads the entry that `spread` adds.
    sequence: Tensor
    place: Tensor
    is_packed: bool

    @staticmethod
    def of(x: Tensor, offsets: Tensor | None) -> "Tokens":
        if offsets is None:
            return Tokens(count_up(x.shape[0], x)[:, None], count_up(x.shape[1], x), False)
        rows = count_up(x.shape[0], x)
        # As in the kernels, an offset counts as at least those before it.
        offsets = offsets.cummax(0).values
        sequence = torch.searchsorted(offsets, rows, right=True, out_int32=True) - 1
        place = rows - offsets[sequence]
        return Tokens(sequence.masked_fill(sequence == offsets.shape[0] - 1, -1), place, True)

    def spread(self, values: Tensor, otherwise: int) -> Tensor:
        """Gives each token the value of its sequence."""
        if not self.is_packed:
            return values[:, None]
        return torch.nn.functional.pad(values, (0, 1), value=otherwise)[self.sequence]


def spoil(out: Tensor, lse: Tensor | None, bad: Tensor, offsets: Tensor | None) -> None:
    """Fills the results of the `bad` sequences with NaN."""
    rows = bad[:, None] if offsets is None else Tokens.of(out, offsets).spread(bad, False)
    out.masked_fill_(rows[..., None, None], math.nan)
    if lse is not None:
        lse.masked_fill_(rows.unsqueeze(-2), math.nan)


def split_off_unused_queries(call: Call) -> Call:
    """A call without `seqused_q`, in which those past it are a sequence that has no keys.

    Its queries are packed. Nothing large is copied, unless strides forbid a view.
    """
    batch, used = call.batch, call.seqused_q
    changes: dict[str, Any] = {"seqused_q": None, "out": None}

    def offsets_of(given: Tensor | None, *names: str) -> Tensor:
        if given is not None:
            return given.cummax(0).values
        tensors = {name: x for name in names if (x := getattr(call, name)) is not None}
        for name, x in tensors.items():
            if x.shape[0] != batch:
                raise ValueError(f"{name}'s batch must be {batch}, got shape {tuple(x.shape)}")
        changes.update({name: x.flatten(0, 1) for name, x in tensors.items()})
        length: int = next(iter(tensors.values())).shape[1]
        return count_up(batch + 1, used) * length

    starts = offsets_of(call.cu_seqlens_q, "q", "qv", "key_indices")
    ends = starts[:-1] + torch.minimum(used.clamp(min=0), starts.diff())
    changes["cu_seqlens_q"] = torch.cat((_interleave(starts[:-1], ends), starts[-1:]))
    if call.page_table is None:
        offsets = offsets_of(call.cu_seqlens_k, "k", "v")
        changes["cu_seqlens_k"] = _interleave(offsets, offsets)[1:]
    if call.seqused_k is not None:
        changes["seqused_k"] = _interleave(call.seqused_k, torch.zeros_like(call.seqused_k))
    for name in "page_table", "q_descale", "k_descale", "v_descale", "alibi_slopes":
        if (x := getattr(call, name)) is not None:
            x = slopes_of(call) if name == "alibi_slopes" else x
            changes[name] = _interleave(x, x)
    if call.max_seqlen_q is None and call.cu_seqlens_q is None:
        changes["max_seqlen_q"] = call.queries.shape[1]
    return dataclasses.replace(call, **changes)


def _interleave(first: Tensor, second: Tensor) -> Tensor:
    return torch.stack((first, second), 1).flatten(0, 1)
