"""Quantizes the tokens that wait in a layer's contents, and pins those that stay in 16 bits."""

import math

import torch
from torch import Tensor

from . import _calibration as calibration
from . import _quantized_rows as rows
from ._contents import Contents


def store(old: Contents, k: Tensor, v: Tensor, real: Tensor | None) -> Contents:
    """Adds tokens, of which `real` marks those that are not padding, and leaves none waiting.

    `old` must have the quantized rows for them. It can be given again, with another `real`.
    """
    new = _with_tokens(old, k, v, real)
    recipe = new.recipe
    # The host knows when every sequence is past its beginning, which saves the launches for that.
    begins = torch.compiler.is_compiling() or (
        old.stored < new.padded + max(recipe.settling_tokens, recipe.first_tokens)
    )
    first = old.recent if begins else old.stored
    k, v = (x[:, recipe.pins + first - old.recent :] for x in (new.wide_keys, new.wide_values))
    real = new.real[:, first - old.recent :]
    positions = torch.arange(first, new.length, dtype=torch.int32, device=k.device)

    written, anew = (positions >= old.stored).expand_as(real), None
    if begins:
        anew = _begin_anew(old, new, k, real, positions)
        has_begun = positions >= new.starts[:, None]
        _pin(new, slice(recipe.first_tokens), 0, has_begun & written, first)
        written = written | anew[:, None]
    _fit_global_scales(new, k, v, real & written, positions, anew)
    rows.write(new.keys, new.values, k, v, first - new.dropped, written, search=recipe.search)
    return new


def _with_tokens(old: Contents, k: Tensor, v: Tensor, real: Tensor | None) -> Contents:
    """New contents that have them in 16 bits, and that the other steps may change."""
    length = old.length + k.shape[1]
    known = torch.nn.functional.pad(old.real, (0, length - old.stored), value=True)
    if real is not None:
        known[:, old.length - old.recent :] = real
        k, v = (x.where(real[..., None, None], 0) for x in (k, v))
    return old.replace(
        wide_keys=torch.cat([old.wide_keys[:, : old.wide_rows], k], 1),
        wide_values=torch.cat([old.wide_values[:, : old.wide_rows], v], 1),
        pinned=old.pinned.clone(),
        real=known,
        stored=length,
        length=length,
        padded=old.padded if real is None else length,
    )


def _begin_anew(old: Contents, new: Contents, k: Tensor, real: Tensor, positions: Tensor) -> Tensor:
    """Marks the sequences whose quantized tokens no query has read, and calibrates them afresh.

    So a short prompt, whose few tokens predict little, decides neither an offset nor a scale.
    """
    settling = new.recipe.settling_tokens
    anew = (old.starts > old.stored - settling) & (old.starts >= old.recent)
    is_first_call = old.starts == old.stored
    leading = (real.cumsum(1) == 0).sum(1, dtype=torch.int32)
    new.starts = torch.where(is_first_call, leading + old.recent, old.starts)
    new.totals = old.totals.masked_fill(anew[:, None, None], 0)
    if old.keys.offset is not None:
        # These are the same tokens however the calls after the first are cut.
        counted = is_first_call[:, None] | (positions < new.starts[:, None] + settling)
        mean = calibration.mean_key(k, real & counted)
        new.keys = rows.replace(new.keys, offset=mean.where(anew[:, None, None], old.keys.offset))
    return anew


def _fit_global_scales(
    new: Contents, k: Tensor, v: Tensor, counted: Tensor, positions: Tensor, anew: Tensor | None
) -> None:
    """Raises them to hold the counted tokens, except for huge ones that get a pin."""
    sizes = torch.cat([calibration.sizes_of(k, new.keys.offset), calibration.sizes_of(v, None)], 2)
    sizes = sizes.where(counted[..., None], -math.inf)
    new.totals = new.totals + calibration.tally(sizes)
    huge = calibration.are_huge(sizes, new.totals)

    def are_pinned() -> Tensor:
        return (positions[:, None] == new.pinned[:, None]).any(2)

    pins, first = slice(new.recipe.first_tokens, None), new.length - len(positions)
    _pin(new, pins, new.dropped, huge.any(2) & ~are_pinned(), first)
    sizes = sizes.masked_fill(huge & are_pinned()[..., None], -math.inf)
    new.keys = calibration.fitted(new.keys, sizes[..., : k.shape[2]], anew)
    new.values = calibration.fitted(new.values, sizes[..., k.shape[2] :], anew)


def _pin(new: Contents, pins: slice, oldest: int, wanted: Tensor, first: int) -> None:
    """Gives the earliest wanted tokens those of these pins that hold no position from `oldest` on.

    `wanted` is `[batch, tokens]`, for the positions from `first` on.
    """
    pinned, count = new.pinned[:, pins], new.recipe.pins
    free = pinned < oldest
    # The nth free pin takes the first token at which n are wanted.
    tokens = torch.searchsorted(wanted.cumsum(1), free.cumsum(1))
    taken = free & (tokens < wanted.shape[1])
    pinned.copy_((tokens + first).where(taken, pinned))
    sources = (tokens + (count + first - new.recent)).where(taken, 0)[..., None, None]
    for x in new.wide_keys, new.wide_values:
        held = x[:, :count][:, pins]
        held.copy_(x.gather(1, sources.expand_as(held)).where(taken[..., None, None], held))
