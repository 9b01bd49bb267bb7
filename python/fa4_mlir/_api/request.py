"""Turns a call's options into a request: plain values and arrays, with no function left.

A request has the options that differ from their defaults, by name, but for these changes:

- `window` is `window_left` and `window_right`.
- A number that the kernel reads at run time is an array of rank 0, such as `scale_tensor`.
- `seed` is such an array too, and is there only with a `dropout_p`.
- `score_mod` and `mask_mod` are the MLIR `score_region` and `mask_region`, which read `captures`.
- A TileMap is its `mask`, its region, its `tile_classes`, and the `tile_extents` and
  `tile_indices` of the calls that it fits.
- `value_in_key` says that v is the first channels of k.
"""

import math
from collections.abc import Mapping
from typing import Any

from .._native.arrays import describe, is_array
from .options import check
from .quantized import storage_of
from .tiles import TileMap
from .tracing import Tracer

Request = dict[str, Any]


def prepare(q: Any, options: Mapping[str, Any]) -> Request:
    """Runs for every call that has a function, since a closure can change between two."""
    request = check(options)
    if "window" in request:
        sides = zip(("window_left", "window_right"), request.pop("window"), strict=True)
        request |= {name: side for name, side in sides if side is not None}
    if type(request.get("scale", 0.0)) is not float:
        request["scale_tensor"] = _as_scalar(request.pop("scale"), "scale")
    seed = request.pop("seed", None)
    if "dropout_p" in request:
        request["seed"] = _as_seed(seed, q)
    if "score_mod" in request or "mask_mod" in request or type(request.get("mask")) is TileMap:
        _trace(q, request)
    return request


def _as_scalar(x: Any, name: str) -> Any:
    shape = describe(x, name).shape
    if math.prod(shape) != 1:
        raise ValueError(f"{name} must have one element, got shape {shape}")
    return x.reshape(()) if shape else x


def _as_seed(seed: Any, q: Any) -> Any:
    if seed is None:
        raise ValueError("seed must be given with a dropout_p, got None")
    if is_array(seed):
        return _as_scalar(seed, "seed")
    like = describe(storage_of(q), "q")
    return like.kind.scalar(seed, "int64", like.array)


def _trace(q: Any, request: Request) -> None:
    score_mod, mask_mod = request.pop("score_mod", None), request.pop("mask_mod", None)
    tiles = request.pop("mask") if type(request.get("mask")) is TileMap else None
    tracer = Tracer(describe(storage_of(q), "q"), tiles._traced if tiles else None)
    for function in tiles._function if tiles else None, mask_mod:
        if function is not None:
            tracer.trace_mask(function)
    if score_mod is not None:
        tracer.trace_score(score_mod)

    traced: Request = {
        "score_region": tracer.score_mod,
        "mask_region": tracer.mask.text if tracer.mask else None,
        "captures": [view.array for view in tracer.captures] or None,
    }
    if tiles:
        traced["mask"] = tiles._mask
    if tiles and tiles._geometry:
        *traced["tile_extents"], indices = tiles._geometry
        traced["tile_indices"] = " ".join(indices)
        # The classes would be wrong for the AND of two functions.
        traced["tile_classes"] = tiles._classes_for(request) if mask_mod is None else None
    request |= {name: x for name, x in traced.items() if x is not None}
