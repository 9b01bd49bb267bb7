"""One softmax over a cache's quantized tokens and its 16-bit ones.

Each kind gets a call of attention, and `fa4.merge` joins the two. Their masks give every key to
exactly one of them, by its position and the query's, so a query of a long call reads each key as
it would in decode.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

import fa4_mlir as fa4

from ..torch import _modes
from ..torch._arrays import needs_gradient
from . import _traced_once
from ._contents import Contents, Places
from ._mask import Mask

# Takes a sequence, a head, a query's index in the call and a key's position.
Term = Callable[[Any, Any, Any, Any], Any]


class _Rule(NamedTuple):
    """The numbers that the masks are made of."""

    first_tokens: int
    pins: int
    latest_tokens: int
    # Whether a deep crop has left the first query fewer than those in 16 bits.
    lacks_latest: bool
    sliding_window: int | None
    # How many keys a query sees before and after its own, or None for all.
    behind: int | None
    ahead: int | None


class _Model(NamedTuple):
    """What else the model asks for."""

    # `[batch]`: each sequence's first key.
    starts: Tensor | None
    documents: Tensor | None
    keeps: list[Term]
    adds: list[Term]


def attend_cached(
    q: Tensor,
    contents: Contents,
    sliding_window: int | None,
    mask: Mask | Tensor,
    scores: dict[str, Any],
) -> Tensor:
    """`scores` holds `scale`, `softcap`, `sinks` and `bias`."""
    recipe, places = contents.recipe, contents.places
    model = _describe(q, contents.length, sliding_window, mask, scores["bias"])
    behind = ahead = None
    if isinstance(mask, Mask):
        behind, ahead = mask.window[0], 0 if mask.causal else mask.window[1]
    latest = recipe.latest_tokens
    lacks_latest = bool(contents.recent > max(contents.length - q.shape[1] - latest + 1, 0))
    rule = _Rule(
        recipe.first_tokens, recipe.pins, latest, lacks_latest, sliding_window, behind, ahead
    )
    shared = {"scale": scores["scale"], "softcap": scores["softcap"]}
    is_plain = not (
        model.keeps
        or model.adds
        or model.documents is not None
        or _modes.is_watched((q,))
        or needs_gradient(q, scores["sinks"])
    )
    outs = q.new_empty((2, *q.shape[:3], contents.wide_values.shape[3]), dtype=torch.float32)

    def attend(k: Any, v: Any, out: Tensor, functions: Any, **options: Any) -> Any:
        options.update(shared)
        if not is_plain:
            mods = functions(rule, places, model)
            return fa4.attention(q, k, v, out=out, return_lse=True, **mods, **options)[1]
        tensors = places if model.starts is None else (*places, model.starts)
        key = functions, rule, len(tensors)
        return _traced_once.attend(
            (q, k, v), out, options, key, lambda: functions(rule, places, model), tensors
        )

    lses = (
        attend(
            contents.keys, contents.values, outs[0], _quantized, kv_lengths=places.quantized_rows
        ),
        attend(
            contents.wide_keys,
            contents.wide_values,
            outs[1],
            _wide,
            kv_lengths=places.wide_rows,
            sinks=scores["sinks"],
            # A query has too few keys here to be worth the launches of a split.
            num_splits=1,
        ),
    )
    out: Tensor = fa4.merge(outs.unbind(), lses, out_dtype=q.dtype)[0]
    return out


def _quantized(rule: _Rule, places: Places, model: _Model) -> dict[str, Any]:
    """The functions for the quantized rows. The compiler solves the mask, if not the model's."""

    def mask_mod(b: Any, h: Any, i: Any, row: Any) -> Any:
        first_query = _first_query(rule, places, b, places.quantized_rows)
        key = row + places.dropped[b]
        keep = (key >= places.after_first[b]) & _is_old(rule, places, b, first_query + i, key)
        keep = _and_reached(keep, rule, model, b, i, first_query, key)
        return _and_kept(keep, model, b, h, i, first_query, key)

    def score_mod(score: Any, b: Any, h: Any, i: Any, row: Any) -> Any:
        score = _plus_model(score, model, b, h, i, row + places.dropped[b])
        # As gaps in the mask, these would make the decode kernel spill registers.
        for pin in range(rule.first_tokens, rule.pins):
            pinned_row = (places.pinned[b, pin] - places.dropped[b]).int()
            score = torch.where(row == pinned_row, -math.inf, score)
        return score

    return {"mask_mod": mask_mod, "score_mod": score_mod}


def _wide(rule: _Rule, places: Places, model: _Model) -> dict[str, Any]:
    """The same for the 16-bit rows. The latest, the first and each huge token are a range each."""

    def position(b: Any, row: Any) -> Any:
        return torch.where(
            row < rule.pins, places.pinned[b, row], row + places.recent[b] - rule.pins
        )

    def mask_mod(b: Any, h: Any, i: Any, row: Any) -> Any:
        first_query = _first_query(rule, places, b, places.wide_rows)
        query, key = first_query + i, row + places.recent[b] - rule.pins
        keep = (row >= rule.pins) & (key > query - rule.latest_tokens)
        if rule.ahead is not None:
            keep = keep & (key <= query + rule.ahead)
        keep = _and_reached(keep, rule, model, b, i, first_query, key)

        pins = []
        if rule.first_tokens:
            key = places.pinned[b, 0] + row
            pins.append((key, (places.pinned[b, 0] >= 0) & (key < places.after_first[b])))
        for pin in range(rule.first_tokens, rule.pins):
            pins.append((places.pinned[b, pin], (row == pin) & (places.pinned[b, pin] >= 0)))
        for key, is_held in pins:
            is_read = is_held & _is_old(rule, places, b, query, key)
            keep = keep | _and_reached(is_read, rule, model, b, i, first_query, key)
        if model.keeps or model.documents is not None:
            keep = _and_kept(keep, model, b, h, i, first_query, position(b, row))
        return keep

    def score_mod(score: Any, b: Any, h: Any, i: Any, row: Any) -> Any:
        return _plus_model(score, model, b, h, i, position(b, row))

    return {"mask_mod": mask_mod, "score_mod": score_mod if model.adds else None}


def _first_query(rule: _Rule, places: Places, b: Any, rows: Tensor) -> Any:
    """Its position, in a call whose `kv_lengths` are `rows`."""
    queries = rows[b] - fa4.query_offset(b)
    return places.wide_rows[b] + places.recent[b] - rule.pins - queries


def _is_old(rule: _Rule, places: Places, b: Any, query: Any, key: Any) -> Any:
    """Whether the key lies before the query's latest."""
    is_old = key <= query - rule.latest_tokens
    # This makes too many ranges of keys to solve, so only the calls that need it have it.
    return is_old | (key < places.recent[b]) if rule.lacks_latest else is_old


def _and_reached(
    keep: Any, rule: _Rule, model: _Model, b: Any, i: Any, first_query: Any, key: Any
) -> Any:
    """Adds the bounds on how far back a query sees."""
    if rule.behind is not None:
        keep = keep & (key >= first_query + i - rule.behind)
    if rule.sliding_window is not None:
        # As from transformers' own sliding layer, no mask can get an older key.
        keep = keep & (key > first_query - rule.sliding_window)
    return keep if model.starts is None else keep & (key >= model.starts[b])


def _and_kept(keep: Any, model: _Model, b: Any, h: Any, i: Any, first_query: Any, key: Any) -> Any:
    if model.documents is not None:
        keep = keep & (model.documents[b, first_query + i] == model.documents[b, key])
    for term in model.keeps:
        keep = keep & term(b, h, i, key)
    return keep


def _plus_model(score: Any, model: _Model, b: Any, h: Any, i: Any, key: Any) -> Any:
    for term in model.adds:
        score = score + term(b, h, i, key)
    return score


def _describe(
    q: Tensor, keys: int, sliding_window: int | None, mask: Mask | Tensor, bias: Tensor | None
) -> _Model:
    adds = [] if bias is None else [_reader(bias, "position_bias", q, keys, sliding_window)]
    if isinstance(mask, Mask):
        function = mask.mask_mod if mask.documents is None else mask.within_documents
        keeps = [] if function is None or mask.starts is not None else [function]
        return _Model(mask.starts, mask.documents, keeps, adds)
    term = _reader(mask, "attention_mask", q, keys, sliding_window)
    is_boolean = mask.dtype == torch.bool
    return _Model(None, None, [term], adds) if is_boolean else _Model(None, None, [], [*adds, term])


def _reader(x: Tensor, name: str, q: Tensor, keys: int, sliding_window: int | None) -> Term:
    """A sliding layer's may also cover only the keys that transformers' own would have kept."""
    batch, queries, heads, _ = q.shape
    given, x = tuple(x.shape), x[(None,) * (4 - x.ndim)]
    fewest = keys if sliding_window is None else min(keys, sliding_window - 1 + queries)
    if (
        x.ndim != 4
        or any(n not in (1, m) for n, m in zip(x.shape, (batch, heads, queries), strict=False))
        or (x.shape[3] < keys and x.shape[3] not in (1, fewest))
    ):
        raise ValueError(
            f"{name} must broadcast to [{batch}, {heads}, {queries}, {keys}], got shape {given}"
        )
    if x.shape[3] == 1:
        x = x.expand(-1, -1, -1, keys)
    x = x[..., :keys].expand(batch, heads, queries, -1)
    # In a tensor, since a number that keeps changing would cost more kernels.
    first = x.new_full((), keys - x.shape[3], dtype=torch.int32)
    return lambda b, h, i, key: x[b, h, i, key - first]
