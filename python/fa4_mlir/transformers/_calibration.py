"""Chooses offsets and global scales for each sequence and head, without waiting for the device.

Tokens are `[batch, tokens, kv_heads, dim]`. A token's *size* is the base-2 logarithm of its largest
finite magnitude in a head, which is minus infinity for zeros.
"""

import math

import torch
from torch import Tensor

from .._native.limits import FORMATS
from ._quantized_rows import SMALLEST_GLOBAL_SCALE, Rows, parts, rescaled

# The search tries block scales above the nearest one, and must find them under any global scale.
_HEADROOM = 2
# E4M3 is normal over 14 doublings. A global scale for a token that is more than this far above
# the usual size would leave the block scales of the others subnormal, or zero.
_HUGE_DOUBLINGS = 11
# A key that is this far above the usual size would pull the mean away from all the others.
_UNUSUAL_DOUBLINGS = 2
# Subtracting a larger offset could overflow.
_MAX_OFFSET = 2.0**100


def sizes_of(tokens: Tensor, offset: Tensor | None) -> Tensor:
    """`[batch, tokens, kv_heads]`."""
    centered = tokens if offset is None else tokens - offset[:, None]
    return centered.abs().nan_to_num_(0, 0).amax(3).float().log2()


def tally(sizes: Tensor) -> Tensor:
    """`[batch, 2, kv_heads]`: the sum of the finite sizes, and their count."""
    return torch.stack([sizes.nan_to_num(neginf=0).sum(1), (sizes > -math.inf).sum(1).float()], 1)


def _usual(totals: Tensor) -> Tensor:
    return totals[:, :1] / totals[:, 1:].clamp(min=1)


def are_huge(sizes: Tensor, totals: Tensor) -> Tensor:
    """For each token and head, given the tally of all the tokens so far."""
    return sizes > _usual(totals) + _HUGE_DOUBLINGS


def mean_key(keys: Tensor, counted: Tensor) -> Tensor:
    """`[batch, kv_heads, dim]`, of the usual ones among those that `[batch, tokens]` marks."""
    sizes = sizes_of(keys, None).where(counted[..., None], -math.inf)
    usual = (counted[..., None] & (sizes <= _usual(tally(sizes)) + _UNUSUAL_DOUBLINGS))[..., None]
    # In float32 the last bits would depend on where the padding puts each term.
    total = keys.where(usual, 0).nan_to_num_(0, 0, 0).sum(1, dtype=torch.float64)
    mean = (total / usual.sum(1).clamp(min=1)).float()
    return mean.where(mean.abs() < _MAX_OFFSET, 0)


def fitted(rows: Rows, sizes: Tensor, anew: Tensor | None) -> Rows:
    """The rows under global scales that also hold tokens of these sizes.

    Those are powers of two, so raising one changes no later rounding. The sequences that `anew`
    marks may get lower ones too.
    """
    reach = FORMATS[rows.format].range
    if not reach:
        return rows
    least = parts(rows)["global_scale"]
    if anew is not None:
        least = least.masked_fill(anew[:, None], SMALLEST_GLOBAL_SCALE)
    needed = (sizes.amax(1) + math.log2(_HEADROOM / reach)).ceil().exp2()
    return rescaled(rows, torch.maximum(least, needed))
