"""Turns transformers' mask functions and padding into keywords of `fa4.attention`."""

import dataclasses
from collections.abc import Callable
from typing import Any

import torch
from transformers import masking_utils

import fa4_mlir as fa4

from . import _documents
from ._opaque import Opaque
from ._sparse import has_indexer

MaskFunction = Callable[..., Any]

# transformers makes its masks as closures, which their code identifies. One that is not
# recognized is traced instead, to the same effect.
_AND = masking_utils.and_masks().__code__
_CAUSAL_WINDOW = masking_utils.sliding_window_overlay(1).__code__
_TWO_SIDED_WINDOW = masking_utils.sliding_window_bidirectional_overlay(1).__code__
_SAME_DOCUMENT = masking_utils.packed_sequence_mask_function(torch.empty(0)).__code__


@dataclasses.dataclass(eq=False)
class Mask(Opaque):
    """One forward pass's mask for one kind of layer. It holds nothing of queries by keys."""

    refusal = (
        'attn_implementation="fa4" needs a model that hands its mask to the attention '
        "interface untouched, got one that computes with it"
    )

    # transformers reads this when `generate` hands a prepared mask back to the model.
    shape: tuple[int, int, int, int]
    causal: bool = False
    window: tuple[int | None, int | None] = (None, None)
    # int32 `[batch]`, all equal. Set if later keys, such as the free rows of a static cache, must
    # be cut off. `used_keys` is the same number, unless the mask was made in a compiled graph.
    lengths: torch.Tensor | None = None
    used_keys: int | None = None
    mask_mod: MaskFunction | None = None
    # Whether `mask_mod` is only bounds on the key, which fa4 solves with no tile map.
    solved: bool = False
    only_separates_documents: bool = False
    # Whether `mask_mod` is an AND whose terms are not known, and whether that is a decoder's.
    is_opaque: bool = False
    is_decoders: bool = False
    # The `cu_seqlens` of those documents, if they can take the place of `mask_mod`.
    document_offsets: torch.Tensor | None = None
    # What `split` made `mask_mod` of: each key's document, and the function that it had before.
    documents: torch.Tensor | None = None
    within_documents: MaskFunction | None = None
    # `[batch, keys]` with True for real tokens, or None if all are.
    real: torch.Tensor | None = None
    # Whether any of the last `queries` keys, which a cache has just been given, is padding.
    pads_new_tokens: bool = False
    # Each sequence's first key, if `mask_mod` holds nothing but padding on the left.
    starts: torch.Tensor | None = None
    _by_positions: "tuple[torch.Tensor, Mask | None] | None" = None
    _tile_maps: dict[Any, fa4.TileMap] = dataclasses.field(default_factory=dict)

    def count_used_keys(self) -> int:
        if self.lengths is None:
            return self.shape[3]
        return int(self.lengths[0]) if self.used_keys is None else self.used_keys

    def with_documents(self, position_ids: Any) -> "Mask":
        """Also keeps apart the documents whose positions restart within a row.

        transformers does that itself only without a cache, but a model makes one by default.
        """
        batch, _, queries, keys = self.shape
        if not (
            isinstance(position_ids, torch.Tensor)
            and position_ids.ndim == 2
            and position_ids.shape[0] in (1, batch)
            and position_ids.shape[1] == queries
            and 1 < queries <= keys
            and self.real is None
            and not self.only_separates_documents
            # Cross-attention may be given the positions too.
            and (self.causal or self.is_decoders or (batch == 1 and queries == keys))
        ):
            return self
        # All the layers get one tensor, so only the first waits for the device.
        if self._by_positions is None or self._by_positions[0] is not position_ids:
            documents = _documents.number_documents(position_ids, batch, keys, self.lengths)
            self._by_positions = position_ids, None if documents is None else self.split(documents)
        return self._by_positions[1] or self

    def split(self, documents: torch.Tensor) -> "Mask":
        """Also keeps apart the documents that `[batch, keys]` numbers."""
        alone = self.mask_mod is None
        packs = alone and self.lengths is None and documents.shape[1] == self.shape[2]
        return dataclasses.replace(
            self,
            mask_mod=_documents.same_document(documents, self.mask_mod),
            documents=documents,
            within_documents=self.mask_mod,
            only_separates_documents=alone,
            document_offsets=_documents.offsets_of(documents) if packs else None,
            _by_positions=None,
            _tile_maps={},
        )

    def keywords(self, q: torch.Tensor, k: Any, kv_lengths: torch.Tensor | None) -> dict[str, Any]:
        keywords = {"causal": self.causal, "window": self.window}
        # A compiled graph may run again on other lengths, so it keeps no map.
        if self.mask_mod is None or self.solved or torch.compiler.is_compiling():
            return {**keywords, "mask_mod": self.mask_mod}
        geometry = q.shape[:3], k.shape[1], kv_lengths is None
        if geometry not in self._tile_maps:
            self._tile_maps[geometry] = fa4.tile_map(
                q, k, mask_mod=self.mask_mod, kv_lengths=kv_lengths
            )
        return keywords | {"mask": self._tile_maps[geometry]}


def describe_mask(
    batch_size: int,
    q_length: int,
    kv_length: int,
    q_offset: int | torch.Tensor = 0,
    kv_offset: int = 0,
    mask_function: MaskFunction = masking_utils.causal_mask_function,
    attention_mask: torch.Tensor | Mask | None = None,
    device: torch.device | str = "cpu",
    **hints: Any,
) -> Mask | torch.Tensor:
    """For AttentionMaskInterface. The offsets are the places of the first query and key."""
    if isinstance(attention_mask, Mask):
        return attention_mask
    if has_indexer(hints.get("config")):
        hints |= {"q_offset": q_offset, "kv_offset": kv_offset, "device": device}
        additive: torch.Tensor = masking_utils.eager_mask(
            batch_size,
            q_length,
            kv_length,
            mask_function=mask_function,
            attention_mask=attention_mask,
            **hints,
        )
        return additive
    mask = Mask((batch_size, 1, q_length, kv_length))
    is_compiling = torch.compiler.is_compiling()
    is_static = isinstance(q_offset, torch.Tensor)
    if not is_compiling:
        q_offset = int(q_offset)
    terms = _terms(mask_function)
    if is_compiling and any(_code(term) is _AND for term in terms):
        mask.is_opaque, mask.is_decoders = True, "allow_is_bidirectional_skip" not in hints

    # fa4's `causal` and `window` put the last query at the last key.
    keys: Any = q_offset + q_length - kv_offset
    is_known = not isinstance(keys, torch.Tensor)
    is_causal = any(term is masking_utils.causal_mask_function for term in terms)
    if (is_causal or mask.is_decoders) and (is_static or keys < kv_length):
        mask.lengths = _filled(batch_size, keys, device)
        mask.used_keys = keys if is_known else None
    if mask.lengths is not None or (is_known and keys == kv_length):
        terms = [term for term in terms if not _absorb(mask, term)]

    used = mask.used_keys or kv_length
    padding = _padding(attention_mask, batch_size, kv_offset, kv_length, used)
    if padding is not None:
        mask.real = padding
        mask.pads_new_tokens = is_compiling or not padding[:, :used][:, -q_length:].all()
    bounds = None if padding is None or terms or is_compiling else _as_bounds(padding[:, :used])
    if bounds is not None:
        starts, ends = bounds
        mask.mask_mod = lambda b, h, query, key: (starts[b] <= key) & (key < ends[b])
        mask.solved, mask.starts = True, starts if (ends == used).all() else None
    elif padding is not None or terms:
        # In a tensor, since a compiled graph would guard on numbers.
        offsets = torch.cat([_filled(1, x, device) for x in (q_offset, kv_offset)])
        mask.mask_mod = _combine(terms, offsets, padding)
        mask.only_separates_documents = padding is None and all(
            _code(term) is _SAME_DOCUMENT for term in terms
        )
        if (
            mask.only_separates_documents
            and len(terms) == 1
            and q_length == kv_length
            and not is_compiling
        ):
            documents = _captured(terms[0])
            mask.document_offsets = _documents.offsets_of(documents)
    return mask


def _filled(size: int, value: int | torch.Tensor, device: torch.device | str) -> torch.Tensor:
    return (torch.zeros(size, dtype=torch.int32, device=device) + value).int()


def _code(function: MaskFunction) -> object:
    return getattr(function, "__code__", None)


def _captured(function: Any) -> Any:
    """Each closure that is recognized has one variable."""
    return function.__closure__[0].cell_contents


def _terms(function: MaskFunction) -> list[MaskFunction]:
    """The functions whose AND it is."""
    # `torch.compile` cannot look into a closure, but it can trace one whole.
    if _code(function) is _AND and not torch.compiler.is_compiling():
        return [term for part in _captured(function) for term in _terms(part)]
    return [] if function is masking_utils.bidirectional_mask_function else [function]


def _absorb(mask: Mask, term: MaskFunction) -> bool:
    """Returns whether `causal` or `window` could take the term's place."""
    if term is masking_utils.causal_mask_function:
        mask.causal = True
    elif mask.window != (None, None) or torch.compiler.is_compiling():
        return False
    elif _code(term) is _CAUSAL_WINDOW:
        mask.window = _captured(term) - 1, None
    elif _code(term) is _TWO_SIDED_WINDOW:
        side = _captured(term)
        mask.window = side, side
    else:
        return False
    return True


def _padding(
    attention_mask: torch.Tensor | None, batch: int, first_key: int, keys: int, used: int
) -> torch.Tensor | None:
    """`[batch, keys]` with True for real tokens, or None if the first `used` all are."""
    if attention_mask is None:
        return None
    if attention_mask.ndim != 2 or attention_mask.shape[0] not in (1, batch):
        raise ValueError(
            f"attention_mask must be [{batch}, keys] or have rank 4, "
            f"got shape {tuple(attention_mask.shape)}"
        )
    real = attention_mask[:, first_key : first_key + keys].bool()
    real = torch.nn.functional.pad(real, (0, keys - real.shape[1])).expand(batch, keys)
    return None if not torch.compiler.is_compiling() and real[:, :used].all() else real.contiguous()


def _as_bounds(real: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor] | None:
    """Where each sequence starts and ends, or None unless all are padded only at their ends."""
    starts = (real.cumsum(1) == 0).sum(1, dtype=torch.int32)
    ends = starts + real.sum(1, dtype=torch.int32)
    places = torch.arange(real.shape[1], device=real.device)
    if not torch.equal(real, (starts[:, None] <= places) & (places < ends[:, None])):
        return None
    return starts, ends


def _combine(
    terms: list[MaskFunction], offsets: torch.Tensor, real: torch.Tensor | None
) -> MaskFunction:
    def mask_mod(b: Any, h: Any, query: Any, key: Any) -> Any:
        keep = True if real is None else real[b, key]
        for term in terms:
            keep = term(b, h, query + offsets[0], key + offsets[1]) & keep
        return keep

    return mask_mod
