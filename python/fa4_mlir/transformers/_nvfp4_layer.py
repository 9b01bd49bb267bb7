"""One layer of an Nvfp4Cache, as transformers sees it."""

import dataclasses
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from transformers.cache_utils import CacheLayerMixin

import fa4_mlir as fa4

from .._native import simulator
from .._native.limits import QUANTIZED_DIM_MULTIPLE
from ..torch._arrays import needs_gradient
from ._contents import Contents
from ._opaque import Opaque
from ._quantized_rows import Rows
from ._recipe import Recipe
from ._store import store

# So many more tokens stay in 16 bits while the past is recorded, for a crop to uncover.
_DRAFT_TOKENS = 32
# A sliding layer keeps so many tokens beyond its window, so that a short crop always works.
_CROPPABLE_TOKENS = 16


@dataclasses.dataclass(eq=False)
class CachedStates(Opaque):
    """What the cache hands a model in place of its keys or values."""

    refusal = (
        'Nvfp4Cache needs attn_implementation="fa4" and a model that hands the cached keys and '
        "values to the attention interface untouched, got one that computes with them"
    )

    # [batch, heads, tokens, dim], as the model expects.
    shape: tuple[int, int, int, int]
    # In the first call, the model's own tensor. That is both faster and more exact.
    prompt: Tensor | None
    contents: Contents
    sliding_window: int | None
    # Stores the new tokens anew, given which of them are real. transformers tells only the
    # attention function that, and padding must set no scale, mean key or first token.
    store_again: Callable[[Tensor], Contents]


class Nvfp4Layer(CacheLayerMixin):  # type: ignore[misc, no-untyped-call, unused-ignore]
    """`keys` and `values` are QuantizedTensors of `[batch, capacity, kv_heads, dim]`.

    Their first row is token `dropped_tokens`. Masks cover all the tokens, the dropped ones too.
    """

    is_croppable = True
    supports_early_init = False

    def __init__(self, recipe: Recipe, sliding_window: int | None) -> None:
        self._recipe, self.sliding_window = recipe, sliding_window
        self.is_sliding = sliding_window is not None
        self.record_past = False
        self.reset()

    def reset(self) -> None:
        self._contents: Contents | None = None
        self.is_initialized = False
        # The length that a crop must still be able to return to.
        self._confirmed = 0

    @property
    def keys(self) -> Rows | None:  # type: ignore[override, unused-ignore]
        contents = self._settled()
        return None if contents is None else contents.keys

    @property
    def values(self) -> Rows | None:  # type: ignore[override, unused-ignore]
        contents = self._settled()
        return None if contents is None else contents.values

    @property
    def dropped_tokens(self) -> int:
        contents = self._settled()
        return 0 if contents is None else contents.dropped

    @property
    def nbytes(self) -> int:
        return 0 if self._contents is None else self._contents.nbytes

    def lazy_initialization(self, key_states: Tensor, value_states: Tensor) -> None:
        k, v = _as_tokens(key_states), _as_tokens(value_states)
        self._contents = Contents.empty(self._recipe, k, v).located()
        self.is_initialized = True

    def update(
        self, key_states: Tensor, value_states: Tensor, *args: Any, **kwargs: Any
    ) -> tuple[Any, Any]:
        """Appends `[batch, kv_heads, tokens, dim]`, and returns what attention should read."""
        self._check(key_states, value_states)
        if not self.get_seq_length():
            # A hybrid layer has a method of this name for its recurrent state.
            Nvfp4Layer.lazy_initialization(self, key_states, value_states)
        old, k, v = self._contents, _as_tokens(key_states), _as_tokens(value_states)
        assert old is not None
        # Each choice would be one more graph to compile.
        if not torch.compiler.is_compiling() and old.can_wait(k.shape[1]):
            self._contents = contents = old.with_waiting(k, v)
        else:
            contents = self._store(old, k, v, None)
        if not self.record_past:
            self._confirmed = contents.length

        def handed(states: Tensor) -> CachedStates:
            batch, heads, _, dim = states.shape
            return CachedStates(
                (batch, heads, contents.length, dim),
                None if old.length else states,
                contents,
                self.sliding_window,
                lambda real: self._store(old, k, v, real),
            )

        return handed(key_states), handed(value_states)

    def _store(self, old: Contents, k: Tensor, v: Tensor, real: Tensor | None) -> Contents:
        """Returns what these tokens' queries read, and keeps only what later ones will."""
        recipe, tokens = self._recipe, k.shape[1]
        end = old.length + tokens
        new = store(old.with_room(self._oldest_needed(old.length), end), k, v, real)
        latest = recipe.latest_tokens + (_DRAFT_TOKENS if self.record_past else 0)
        room = latest + recipe.waiting_tokens
        # The rows that are left over let a crop of this call's tokens uncover 16-bit ones.
        kept = new.with_latest(min(latest + tokens, room) if tokens else room, room)
        self._contents = kept.with_room(self._oldest_needed(end), end).located()
        return new.located()

    def _oldest_needed(self, length: int) -> int:
        if self.sliding_window is None:
            return 0
        length = self._confirmed if self.record_past else length
        return length - _CROPPABLE_TOKENS - self.sliding_window + 1

    def _settled(self) -> Contents | None:
        """The contents with no token left waiting, which changes no later result."""
        old = self._contents
        if old is not None and old.stored < old.length:
            # The caller may have left its simulator by now. All chips give the same bytes.
            place = simulator.current() or (None if old.starts.is_cuda else fa4.simulator("sm_90a"))
            with simulator.resumed(place):
                self._store(old, old.wide_keys[:, :0], old.wide_values[:, :0], None)
        return self._contents

    def _check(self, key_states: Tensor, value_states: Tensor) -> None:
        old = self._contents if self.get_seq_length() else None
        for name, x, held in (
            ("key_states", key_states, None if old is None else old.wide_keys),
            ("value_states", value_states, None if old is None else old.wide_values),
        ):
            if needs_gradient(x):
                raise ValueError(
                    f"{name} must not require grad for an Nvfp4Cache, got one that does; "
                    "call the model under torch.no_grad()"
                )
            if x.ndim != 4 or x.shape[:3] != key_states.shape[:3]:
                raise ValueError(
                    f"{name} must be [batch, kv_heads, tokens, dim], with the first three alike "
                    f"for keys and values, got shape {tuple(x.shape)}"
                )
            batch, heads, _, dim = x.shape
            if dim % QUANTIZED_DIM_MULTIPLE:
                raise ValueError(
                    f"{name} must have a head dim that is a multiple of "
                    f"{QUANTIZED_DIM_MULTIPLE} for an Nvfp4Cache, got {dim}"
                )
            if held is not None and batch != held.shape[0]:
                raise ValueError(f"{name} must have the cache's batch of {len(held)}, got {batch}")
            if held is not None and (heads, dim) != held.shape[2:]:
                raise ValueError(
                    f"{name} must have the cache's {held.shape[2]} heads of {held.shape[3]}, "
                    f"got {heads} of {dim}"
                )

    def get_seq_length(self) -> int:
        return 0 if self._contents is None else self._contents.length

    def get_max_length(self) -> int:
        return -1

    def get_mask_sizes(self, query_length: int) -> tuple[int, int]:
        return self.get_seq_length() + query_length, 0

    def activate_past_recording(self) -> None:
        """From now on, a sliding layer drops only what lies before the window of its last crop."""
        self.record_past = True

    def length_after_crop(self, tokens_to_remove: int) -> int:
        """As in transformers, a negative count is removed and a positive one is kept."""
        count, now = int(tokens_to_remove), self.get_seq_length()
        length = min(count, now) if count > 0 else max(now + count, 0)
        dropped = 0 if self._contents is None else self._contents.dropped
        if dropped and self.sliding_window and 0 < length < dropped + self.sliding_window - 1:
            raise ValueError(
                f"crop must leave at least {dropped + self.sliding_window - 1} tokens, since a "
                f"sliding layer has dropped its first {dropped}, got one that leaves {length}; "
                "call activate_past_recording() before adding tokens that may be cropped"
            )
        return length

    def crop(self, tokens_to_remove: int) -> None:
        self._confirmed = length = self.length_after_crop(tokens_to_remove)
        if not length:
            self.reset()
        elif self._contents is not None and length < self._contents.length:
            self._contents = self._contents.cropped(length)

    def reorder_cache(self, beam_idx: Tensor) -> None:
        self.batch_select_indices(beam_idx)

    def batch_select_indices(self, indices: Tensor) -> None:
        if self._contents is not None:
            chosen = torch.as_tensor(indices, device=self._contents.starts.device)
            self._choose_sequences(lambda x: x[chosen])

    def batch_repeat_interleave(self, repeats: int) -> None:
        self._choose_sequences(lambda x: x.repeat_interleave(repeats, dim=0))

    def _choose_sequences(self, choose: Callable[[Tensor], Tensor]) -> None:
        if self._contents is not None:
            self._contents = self._contents.with_sequences(choose)


def _as_tokens(states: Tensor) -> Tensor:
    """`[batch, tokens, kv_heads, dim]`. Under autocast, rotary embeddings give float32."""
    if torch.is_autocast_enabled(states.device.type):
        states = states.to(torch.get_autocast_dtype(states.device.type))
    return states.transpose(1, 2)
