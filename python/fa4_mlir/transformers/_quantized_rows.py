"""Makes, resizes and fills QuantizedTensors of `[batch, capacity, kv_heads, dim]`."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

import fa4_mlir as fa4

from .._api.diagnostics import NARROW_DTYPES
from .._api.quantize import stored_types
from .._native.limits import FORMATS

Rows = fa4.QuantizedTensor[Tensor]

SMALLEST_GLOBAL_SCALE = 2.0**-40
# An append takes time in the square of its tokens to find those that share a slot.
_TOKENS_PER_APPEND = 16384
# Every decode step reads all the rows, so copying them once in 64 steps or more costs little.
_CAPACITY_MULTIPLE = _SPARE_ONE_IN = 64


def empty(tokens: Tensor, format: str, *, centered: bool) -> Rows:
    """With room for no row of `tokens`, which is `[batch, tokens, kv_heads, dim]`."""
    (batch, _, heads, dim), info = tokens.shape, FORMATS[format]
    types = stored_types((batch, 0, heads, dim), info)
    codes, scales, *_ = *(tokens.new_empty(x, dtype=getattr(torch, y)) for x, y in types), None
    scale = SMALLEST_GLOBAL_SCALE if info.range else 1
    global_scale = tokens.new_full((batch, heads), scale, dtype=torch.float32)
    offset = tokens.new_zeros(batch, heads, dim, dtype=torch.float32) if centered else None
    return Rows._from_parts(codes, scales, global_scale, offset, format, "row_major")


def parts(rows: Rows) -> dict[str, Any]:
    """By name, each a tensor with the batch first, or None."""
    return dict(zip(("codes", "scales", "global_scale", "offset"), rows._parts, strict=False))


def replace(rows: Rows, **changes: Any) -> Rows:
    return fa4.QuantizedTensor._from_parts(
        *{**parts(rows), **changes}.values(), rows.format, "row_major"
    )


def changed(rows: Rows, change: Callable[[Tensor], Tensor]) -> Rows:
    return replace(rows, **{name: change(x) for name, x in parts(rows).items() if x is not None})


def capacity_for(count: int) -> int:
    wanted = count + count // _SPARE_ONE_IN
    return (wanted + _CAPACITY_MULTIPLE - 1) // _CAPACITY_MULTIPLE * _CAPACITY_MULTIPLE


def moved(rows: Rows, start: int, end: int, capacity: int) -> Rows:
    """A copy that begins with the rows from `start` to `end`."""

    def move(old: Tensor) -> Tensor:
        new = old.new_empty(len(old), capacity, *old.shape[2:])
        new[:, : end - start] = old[:, start:end]
        return new

    scales = None if rows.scales is None else move(rows.scales)
    return replace(rows, codes=move(rows.codes), scales=scales)


def rescaled(rows: Rows, global_scale: Tensor) -> Rows:
    """The same values under a global scale that is a power of two times the old one.

    Only the exponents of the block scales change, or in FP8 those of the codes. Where the global
    scale falls they stay as they are, for the caller to overwrite.
    """
    info, old = FORMATS[rows.format], parts(rows)
    name, element = ("scales", info.scale_element) if info.block else ("codes", info.code_element)
    dtype = getattr(torch, NARROW_DTYPES[element])
    factor = (old["global_scale"] / global_scale).clamp(max=1).bfloat16()[:, None, :, None]
    new = old[name].view(dtype).bfloat16().mul_(factor).to(dtype).view(torch.uint8)
    return replace(rows, global_scale=global_scale, **{name: new})


def write(
    keys: Rows, values: Rows, k: Tensor, v: Tensor, row: int, wanted: Tensor, *, search: bool
) -> None:
    """Rounds into the rows from `row` on those tokens that `[batch, tokens]` marks."""
    batch, capacity = keys.shape[:2]
    indices: dict[str, Any] = {"dtype": torch.int32, "device": k.device}
    first_slots = torch.arange(batch, **indices) * capacity
    slots = first_slots[:, None] + torch.arange(row, row + k.shape[1], **indices)
    step = max(_TOKENS_PER_APPEND // max(batch, 1), 1)
    for part in zip(
        *(torch.split(x, step, 1) for x in (k, v, slots.where(wanted, -1))), strict=True
    ):
        fa4.append(keys, values, *part, search=search)
