"""Writes what attention and its gradients share: Q, K, V, keyword operands and attributes."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from .._native.arrays import view_of
from .._native.kind import Shape, View
from . import scalars
from .mlir import ELEMENTS, HEADS_AND_DIM, UNIT, Function, Type
from .options import DESCALES, OPTIONS, Use, names_used_as
from .quantized import QuantizedTensor, declare_parts, layout_attributes
from .request import Request
from .sequences import Geometry

# By the op's keyword, the request's name for each array.
_KEYWORDS = {name: name for name in names_used_as(Use.OPERAND)} | {
    name: f"{name}_tensor" for name in scalars.DTYPES
}


class Operands(NamedTuple):
    """The values of a function, by the op's names for them."""

    positional: dict[str, str]
    keywords: dict[str, str]
    # The types of the results, with Q's element type in the output.
    out: Type
    lse: Type
    geometry: Geometry


def declare(
    function: Function,
    qkv: Sequence[Any],
    request: Request,
    view: Callable[[Any, str], View] = view_of,
) -> Operands:
    """Adds a call's arrays to `function`, each in the type that it has. The verifier judges."""
    named = dict(zip("qkv", qkv, strict=True))
    plain = {name: view(x, name) for name, x in named.items() if not isinstance(x, QuantizedTensor)}
    halves = (x.dtype for x in plain.values() if x.dtype in ("bfloat16", "float16"))
    element, is_paged = ELEMENTS[next(halves, "bfloat16")], "page_table" in request
    for name, x in named.items():
        is_cache = is_paged and name != "q"
        static = (1, *HEADS_AND_DIM) if is_cache else HEADS_AND_DIM
        if name == "v" and "value_in_key" in request:
            function.types["v"], function.slices["v"] = Type(tuple(x.shape), element, static), "k"
            continue
        if name in plain:
            memory = function.argument(name, plain[name], Type.of(plain[name], static))
        else:
            _check_quantized(name, x, request)
            parts = declare_parts(function, name, x, static)
            result = {name: Type(x.shape, element, static)}
            function.op("dequantize", parts, result, {}, layout_attributes(x))
            memory = parts["codes"]
        if is_cache:
            function.in_place.add(memory)

    keywords = {
        keyword: declare_operand(function, keyword, view(request[name], keyword))
        for keyword, name in _KEYWORDS.items()
        if name in request
    }
    if "key_tail" in keywords:
        function.types["key_tail"] = function.types["key_tail"]._replace(static=static)
        function.in_place.update(["key_tail"] if is_paged else [])
    declare_captures(function, request.get("captures", ()))
    q, k, v = (function.types[name].shape for name in "qkv")
    geometry = Geometry.of(q, k, request)
    if "tile_extents" in request:
        _check_tile_map(request, geometry)
    out_shape, lse_shape = result_shapes(q, v)
    out, lse = Type(out_shape, element, HEADS_AND_DIM), Type(lse_shape, "f32", (-2,))
    return Operands({"query": "q", "key": "k", "value": "v"}, keywords, out, lse, geometry)


def result_shapes(q: Shape, v: Shape) -> tuple[Shape, Shape]:
    """Those of the output and the log-sum-exp, whether q is packed or not."""
    return q[:-1] + v[-1:], q[:-3] + q[-2:-1] + q[-3:-2]


def declare_operand(function: Function, name: str, view: View) -> str:
    static: Sequence[int] = ()
    if name in ("bias", "mask"):
        # The kernel broadcasts along the axes whose size it knows to be 1.
        static = [axis for axis, size in enumerate(view.shape) if size == 1]
    elif name in ("sinks", *DESCALES):
        static = [-1]
    return function.argument(name, view, Type.of(view, static))


def declare_captures(function: Function, captures: Sequence[Any]) -> None:
    """The arguments that traced regions refer to."""
    for index, array in enumerate(captures):
        view = view_of(array, "a captured tensor")
        function.always_dynamic.add(function.argument(f"captured{index}", view, Type.of(view)))


def attributes(request: Request, use: Use) -> dict[str, object]:
    """A flag that is off by default is an attribute with no value."""
    written = {
        name: UNIT if OPTIONS[name].default is False else request[name]
        for name in names_used_as(use)
        if name in request
    }
    if "window_left" in request or "window_right" in request:
        written["window"] = request.get("window_left", -1), request.get("window_right", -1)
    return written


def regions(request: Request) -> list[str | None]:
    return [request.get("score_region"), request.get("mask_region")]


def _check_quantized(name: str, x: QuantizedTensor[Any], request: Request) -> None:
    """The rules of a QuantizedTensor that no op sees."""
    if x.scale_layout == "interleaved" and (name == "q" or "page_table" not in request):
        raise ValueError(
            f"{name} must have row_major scales unless it is a paged cache, got interleaved ones"
        )
    if x.offset is None:
        return
    if name != "k":
        raise ValueError(f"{name} must have no offset, which only keys may have, got one")
    if descales := request.keys() & {"q_descale", "k_descale"}:
        raise ValueError(f"{min(descales)} must be None if k has an offset, got an array")
    is_dense = request.keys().isdisjoint(("page_table", "cu_seqlens_q", "cu_seqlens_k"))
    if len(x.offset.shape) == 3 and not is_dense:
        raise ValueError(
            "k's offset must be [kv_heads, dim] if k is paged or q or k is packed, "
            f"got shape {tuple(x.offset.shape)}"
        )


def _check_tile_map(request: Request, call: Geometry) -> None:
    own = Geometry._make([*request["tile_extents"], tuple(request.get("tile_indices", "").split())])
    if own != call:
        raise ValueError(f"mask must be a tile map for {call}, got one for {own}")
