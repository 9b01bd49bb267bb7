"""Writes new keys and values into their caches."""

from typing import Any

from .._native import plans
from .._native.arrays import view_of
from .._native.kind import Shape, View
from . import diagnostics, index_checks
from .execute import execute
from .mlir import HEADS_AND_DIM, UNIT, Function, Type
from .quantized import QuantizedTensor, declare_parts, layout_attributes
from .rotary import Rotary, write_rotation


def append(
    k_cache: Any,
    v_cache: Any,
    k: Any,
    v: Any,
    slots: Any,
    search: bool = False,
    rotary: Rotary | None = None,
) -> None:
    """The keys are rotated on their way, if there is a `rotary`."""
    plans.repeat(_run, (k_cache, v_cache, k, v, slots, search, rotary))


def _run(
    k_cache: Any, v_cache: Any, k: Any, v: Any, slots: Any, search: bool, rotary: Rotary | None
) -> None:
    if isinstance(v_cache, QuantizedTensor) and v_cache.offset is not None:
        raise ValueError("v_cache must have no offset, which only keys may have, got one")
    if (v_cache is None) != (v is None):
        raise TypeError("v_cache and v must both be arrays or both be None, got one of each")
    function = Function("append")
    for name, tokens in [("k", k)] if v is None else [("k", k), ("v", v)]:
        view = view_of(tokens, name)
        function.argument(name, view, Type.of(view, HEADS_AND_DIM))
    slot_view = view_of(slots, "slots")
    function.argument("slots", slot_view, Type.of(slot_view))
    written: dict[str, View] = {}
    new_keys = write_rotation(function, "k", rotary) if rotary else "k"
    keys = _write(function, new_keys, "k_cache", k_cache, search, written)
    values = keys if v is None else _write(function, "v", "v_cache", v_cache, search, written)
    function.results = list(written)

    if values[:3] != keys[:3]:
        diagnostics.verify(function)
        raise ValueError(
            f"v_cache must have k_cache's pages, page size and heads, {keys[:3]}, "
            f"got shape {values}"
        )
    index_checks.check_slots(function, slot_view, keys[0] * keys[1])
    execute(function, written)


def _write(
    function: Function, tokens: str, name: str, cache: Any, search: bool, written: dict[str, View]
) -> Shape:
    """Adds the op for one cache, and its memory to `written`. Returns the cache's shape."""
    attributes: dict[str, object] = {}
    keywords: dict[str, str] = {}
    if isinstance(cache, QuantizedTensor):
        attributes = layout_attributes(cache)
        # Only interleaved scales make the page size part of the kernel.
        static = (1, *HEADS_AND_DIM) if attributes else HEADS_AND_DIM
        keywords = declare_parts(function, name, cache, static)
        name = keywords.pop("codes")
        if search:
            attributes["search"] = UNIT
        if cache.offset is not None:
            view = view_of(cache.offset, "k_cache's offset")
            keywords["offset"] = function.argument("offset", view, Type.of(view, HEADS_AND_DIM))
    else:
        view = view_of(cache, name)
        # The op would take any other array for the codes of a format.
        if view.dtype not in ("bfloat16", "float16"):
            raise TypeError(f"{name} must be bfloat16, float16 or quantized, got {view.dtype}")
        function.argument(name, view, Type.of(view, HEADS_AND_DIM))

    memory = [name, keywords["scales"]] if "scales" in keywords else [name]
    function.in_place.update(memory)
    written |= {f"new_{x}": function.inputs[x] for x in memory}
    results = {f"new_{x}": function.types[x] for x in memory}
    operands = {"tokens": tokens, "slots": "slots", "cache": name}
    function.op("append", operands, results, keywords, attributes)
    return function.types[name].shape
