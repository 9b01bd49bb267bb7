"""The ops `fa4::quantize`, `fa4::append`, `fa4::rotate`, `fa4::merge` and `fa4::classify`."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from .._api import functions, tile_map
from .._api.arguments import lookup_format
from .._api.quantize import global_shape, stored_types
from .._api.quantized import QuantizedTensor
from .._api.rotary import Rotary
from .._api.sequences import INDICES, Geometry
from .._native.limits import SPARE_TILE_ROWS, TILE_MAP_BLOCK
from ._attention_ops import define

_CLASSIFY_OPERANDS = "mask", *INDICES


def _quantize(
    x: Tensor, format: str, scale: Any, number: Any, offset: Any, *flags: bool
) -> list[Tensor]:
    result = functions.quantize(x, format, number if scale is None else scale, offset, *flags)
    return [part for part in result._parts[:3] if part is not None]


def _quantize_shapes(
    x: Tensor,
    format: str,
    scale: Any,
    number: Any,
    offset: Any,
    search: bool = False,
    per_head: bool = False,
) -> list[Tensor]:
    types = stored_types(tuple(x.shape), lookup_format(format, "format"))
    parts = [x.new_empty(shape, dtype=getattr(torch, dtype)) for shape, dtype in types]
    given = None if scale is None or scale.numel() == 1 else scale
    return [*parts, x.new_empty(global_shape(tuple(x.shape), given, per_head), dtype=torch.float32)]


def _append(
    k_cache: Tensor,
    v_cache: Tensor | None,
    k: Tensor,
    v: Tensor | None,
    slots: Tensor,
    k_scales: Tensor | None = None,
    v_scales: Tensor | None = None,
    k_global: Tensor | None = None,
    v_global: Tensor | None = None,
    offset: Tensor | None = None,
    forms: str = "",
    search: bool = False,
    cos: Tensor | None = None,
    sin: Tensor | None = None,
    positions: Tensor | None = None,
    interleaved: bool = False,
) -> None:
    caches: list[Any] = [k_cache, v_cache]
    others = (k_scales, k_global, offset), (v_scales, v_global, None)
    for index, form in enumerate(forms.split(",")):
        if form:
            caches[index] = QuantizedTensor._from_parts(
                caches[index], *others[index], *form.split()
            )
    rotary = None if cos is None else (cos, sin, positions, interleaved)
    functions.append(caches[0], caches[1], k, v, slots, search, rotary)


@contextlib.contextmanager
def _writable(view: Any) -> Iterator[Any]:
    """The tensor to which an op must write so that `view` changes.

    PyTorch 2.11 compiles a write to the wrong place if a view's offset is symbolic, or if it
    views an input of the graph that has an offset of its own.
    """
    if view is None or view._base is None:
        yield view
    elif view._base.storage_offset() != 0:
        copy = view.clone()
        yield copy
        view.copy_(copy)
    else:
        yield view.as_strided(view.shape, view.stride(), int(view.storage_offset()))


def call_append(
    k_cache: Any, v_cache: Any, k: Any, v: Any, slots: Any, search: bool, rotary: Rotary | None
) -> None:
    keys, values = [
        x._parts if isinstance(x, QuantizedTensor) else (x, None, None, None)
        for x in (k_cache, v_cache)
    ]
    if values[3] is not None:
        raise ValueError("v_cache must have no offset, which only keys may have, got one")
    forms = f"{' '.join(keys[4:])},{' '.join(values[4:])}"
    with contextlib.ExitStack() as stack:
        memory = [
            stack.enter_context(_writable(x)) for x in (keys[0], values[0], keys[1], values[1])
        ]
        others = keys[2], values[2], keys[3], forms, search, *(rotary or ())
        torch.ops.fa4.append(*memory[:2], k, v, slots, *memory[2:], *others)


def _merge_shapes(outs: Tensor, lses: Tensor, out_dtype: Any) -> tuple[Tensor, Tensor]:
    return outs.new_empty(outs.shape[1:], dtype=out_dtype), lses.new_empty(lses.shape[1:])


def _given(operands: list[Tensor | None]) -> dict[str, Tensor]:
    return {x: y for x, y in zip(_CLASSIFY_OPERANDS, operands, strict=True) if y is not None}


def _classify(q: Tensor, k: Tensor, operands: Any, region: Any, captures: Any) -> Tensor:
    """Only the compiler knows which axes a mask ignores, so the op's result has them all."""
    classes: Tensor = tile_map.classify(q, k, _given(operands), region, captures)
    return _classify_shape(q, k, operands).copy_(classes)


def _classify_shape(q: Tensor, k: Tensor, operands: Any, *others: Any) -> Tensor:
    call = Geometry.of(tuple(q.shape), tuple(k.shape), _given(operands))
    rows, columns = ((n + TILE_MAP_BLOCK - 1) // TILE_MAP_BLOCK for n in (call.queries, call.keys))
    batch = call.batch
    if "cu_seqlens_q" in call.indices:
        batch, rows = 1, call.queries // TILE_MAP_BLOCK + call.batch + SPARE_TILE_ROWS
    return q.new_empty((batch, call.heads, rows, columns), dtype=torch.int8)


def call_classify(q: Any, k: Any, operands: dict[str, Any], region: Any, captures: Any) -> Any:
    listed = [operands.get(name) for name in _CLASSIFY_OPERANDS]
    return torch.ops.fa4.classify(q.detach(), k.detach(), listed, region, captures)


define(
    "quantize",
    "(Tensor x, str format, Tensor? scale, float? number, Tensor? offset, "
    "bool search=False, bool per_head=False) -> Tensor[]",
    _quantize,
    _quantize_shapes,
)
define(
    "append",
    "(Tensor(a!) k_cache, Tensor(b!)? v_cache, Tensor k, Tensor? v, Tensor slots, "
    "Tensor(c!)? k_scales=None, Tensor(d!)? v_scales=None, Tensor? k_global=None, "
    "Tensor? v_global=None, Tensor? offset=None, str forms='', bool search=False, "
    "Tensor? cos=None, Tensor? sin=None, Tensor? positions=None, bool interleaved=False) -> ()",
    _append,
    lambda *arguments: None,
)
define(
    "rotate",
    "(Tensor x, Tensor cos, Tensor sin, Tensor positions, bool interleaved) -> Tensor",
    lambda x, *rotary: functions.rotate(x, rotary),
    lambda x, *rotary: x.new_empty(x.shape),
)
define(
    "merge",
    "(Tensor outs, Tensor lses, ScalarType? out_dtype) -> (Tensor, Tensor)",
    functions.merge,
    _merge_shapes,
)
define(
    "classify",
    "(Tensor q, Tensor k, Tensor?[] operands, str? region, Tensor[] captures) -> Tensor",
    _classify,
    _classify_shape,
)
