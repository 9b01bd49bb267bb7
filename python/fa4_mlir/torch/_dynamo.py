"""Puts the calls that Dynamo cannot follow into the graph of `torch.compile`.

Dynamo, which reads Python's bytecode, only takes the arguments apart. The node that it records
puts them together and makes the call on fake tensors, which then reaches one of fa4's ops.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch.utils.weak import WeakTensorKeyDictionary

from .._api import functions
from .._api.backward import Gradients
from .._api.quantized import storage_of
from .._api.sequences import Geometry
from .._api.tiles import TileMap
from .._api.tracing import TracedMask
from .._api.tracing.region import BOOL, Value
from .._native.arrays import view_of
from . import _attention_ops, _eager, _other_ops
from ._dynamo_functions import call, in_graph
from ._quantized import join, split

UNTRACED: dict[str, Callable[..., Any]] = {
    name: torch.compiler.disable(  # type: ignore[no-untyped-call]
        getattr(functions, name), reason=f"fa4.{name} can be compiled only for torch tensors"
    )
    for name in functions.__all__
}

# A node can return only tensors. This is how a later node finds the rest of a tile map.
_maps_by_classes: Any = WeakTensorKeyDictionary()


def attention(
    q: Any, k: Any, v: Any, out: Any, return_lse: object, options: Mapping[str, Any]
) -> Any:
    like = storage_of(q)
    if not isinstance(like, torch.Tensor):
        return UNTRACED["attention"](q, k, v, out, return_lse, options)
    plain, tiles, mods = _split_options(options)
    return call(_attention_node, (split(q, k, v), out, return_lse, plain, tiles), like, mods)


@in_graph
def _attention_node(
    qkv: Any, out: Any, return_lse: Any, plain: Any, tiles: Any, **mods: Any
) -> Any:
    q, k, v = join(*qkv)
    return _eager.attend(q, k, v, out, return_lse, _join_options(plain, tiles, mods))


def attention_backward(
    outputs: tuple[Any, ...], qkv: Sequence[Any], options: Mapping[str, Any]
) -> Any:
    if not isinstance(qkv[0], torch.Tensor):
        return UNTRACED["attention_backward"](outputs, qkv, options)
    plain, tiles, mods = _split_options(options)
    results = list(call(_backward_node, (outputs, split(*qkv), plain, tiles), qkv[0], mods))
    if options.get("bias") is None:
        results.insert(3, None)
    return Gradients(*results)


@in_graph
def _backward_node(outputs: Any, qkv: Any, plain: Any, tiles: Any, **mods: Any) -> Any:
    options = _join_options(plain, tiles, mods)
    results = functions.attention_backward(
        outputs, join(*qkv), options, _attention_ops.call_backward
    )
    return tuple(x for x in results if x is not None)


def tile_map(q: Any, k: Any, mask_mod: Any, operands: Mapping[str, Any]) -> Any:
    like = storage_of(q)
    if not isinstance(like, torch.Tensor):
        return UNTRACED["tile_map"](q, k, mask_mod, operands)
    arguments = split(q, k), operands, mask_mod is not None
    classes = call(_tile_map_node, arguments, like, {"mask_mod": mask_mod})
    mask = None if operands["mask"] is None else operands["mask"].clone()
    return TileMap(classes, mask, None, None, {}, mask_mod)


@in_graph
def _tile_map_node(qk: Any, operands: Any, has_function: bool, mask_mod: Any = None) -> Any:
    is_rehearsal = has_function and not callable(mask_mod)
    function = (lambda b, h, i, j: True) if is_rehearsal else mask_mod
    q, k = join(*qk)
    tiles = functions.tile_map(q, k, function, operands, _other_ops.call_classify)
    # The map holds the op's result, so a key that is the same tensor would never be freed.
    classes = tiles._classes.clone()
    if not is_rehearsal:
        _maps_by_classes[classes] = tiles
    return classes


def append(
    k_cache: Any, v_cache: Any, k: Any, v: Any, slots: Any, search: bool, rotary: Any
) -> None:
    _append_node(split(k_cache, v_cache), k, v, slots, search, rotary)


@in_graph
def _append_node(caches: Any, k: Any, v: Any, slots: Any, search: bool, rotary: Any) -> None:
    k_cache, v_cache = join(*caches)
    _other_ops.call_append(k_cache, v_cache, k, v, slots, search, rotary)


def _split_options(options: Mapping[str, Any]) -> tuple[dict[str, Any], Any, dict[str, Any]]:
    """The options that a graph can hold, the parts of any tile map, and the functions."""
    plain = dict(options)
    mods = {name: plain.pop(name, None) for name in ("score_mod", "mask_mod")}
    if not isinstance(plain.get("mask"), TileMap):
        return plain, None, mods
    tiles, region = plain.pop("mask"), None
    if (traced := tiles._traced) is not None:
        captures = [view.array for view in traced.captures]
        region = traced.text, captures, dict(traced.ops), traced.keep.name, traced.keep.constant
    geometry = None if tiles._geometry is None else tuple(tiles._geometry)
    parts = tiles._classes, tiles._mask, region, geometry, dict(tiles._indices)
    return plain, parts, {**mods, "map_mod": tiles._function}


def _join_options(plain: dict[str, Any], tiles: Any, mods: dict[str, Any]) -> dict[str, Any]:
    # Dynamo's own run, which only finds the results' shapes, has no functions yet.
    options = {**plain, **{name: x for name, x in mods.items() if callable(x)}}
    function = options.pop("map_mod", None)
    if tiles is None:
        return options
    classes, mask, region, geometry, indices = tiles
    if made_in_this_graph := _maps_by_classes.get(classes):
        return options | {"mask": made_in_this_graph}
    traced = None
    if region is not None:
        text, captures, ops, name, constant = region
        views = tuple(view_of(x, "a captured tensor") for x in captures)
        traced = TracedMask(text, views, dict(ops), Value(name, BOOL, constant))
    geometry = geometry and Geometry._make(geometry)
    return options | {"mask": TileMap(classes, mask, traced, geometry, indices, function)}
