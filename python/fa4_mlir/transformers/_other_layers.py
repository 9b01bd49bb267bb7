"""The layers of an Nvfp4Cache for latent and hybrid models."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from transformers.cache_utils import LinearAttentionLayer

from ._nvfp4_layer import Nvfp4Layer
from ._recipe import Recipe


class LatentLayer(Nvfp4Layer):  # type: ignore[no-untyped-call, unused-ignore]
    """A latent model computes with all that it has cached, so it gets those tokens in 16 bits.

    That is the latent in `keys` and the rotary channels in `values`, or, in a model with an
    indexer, the keys and values of each head.
    """

    def reset(self) -> None:
        super().reset()
        self.indexer_keys: Tensor | None = None

    def update(
        self, key_states: Tensor, value_states: Tensor, *args: Any, **kwargs: Any
    ) -> tuple[Any, Any]:
        keys, _ = super().update(key_states, value_states)
        if keys.prompt is not None:
            return key_states, value_states
        k, v = keys.contents.widened()
        return k.transpose(1, 2), v.transpose(1, 2)

    def update_indexer(self, indexer_key_states: Tensor) -> Tensor:
        """These stay in 16 bits, since their rounding would change which keys are chosen."""
        earlier = [] if self.indexer_keys is None else [self.indexer_keys]
        self.indexer_keys = torch.cat([*earlier, indexer_key_states], 1)
        return self.indexer_keys

    @property
    def nbytes(self) -> int:
        return super().nbytes + (0 if self.indexer_keys is None else self.indexer_keys.nbytes)

    def crop(self, tokens_to_remove: int) -> None:
        super().crop(tokens_to_remove)
        if self.indexer_keys is not None:
            self.indexer_keys = self.indexer_keys[:, : self.get_seq_length()]

    def _choose_sequences(self, choose: Callable[[Tensor], Tensor]) -> None:
        super()._choose_sequences(choose)
        if self.indexer_keys is not None:
            self.indexer_keys = choose(self.indexer_keys)


def count_state_bytes(layer: Any) -> int:
    states = *layer.conv_states.values(), *layer.recurrent_states.values()
    return sum(x.untyped_storage().nbytes() for x in states if x is not None)


class HybridLayer(LinearAttentionLayer, Nvfp4Layer):  # type: ignore[misc, no-untyped-call, override, unused-ignore]
    """Softmax attention beside a recurrent state, which transformers' own class keeps."""

    is_compileable = False

    def __init__(self, recipe: Recipe, sliding_window: int | None, number_of_states: int) -> None:
        LinearAttentionLayer.__init__(self, number_of_states=number_of_states)
        Nvfp4Layer.__init__(self, recipe, sliding_window)

    def reset(self) -> None:
        LinearAttentionLayer.reset(self)
        Nvfp4Layer.reset(self)

    @property
    def nbytes(self) -> int:
        return super().nbytes + count_state_bytes(self)

    def crop(self, tokens_to_remove: int) -> None:
        LinearAttentionLayer.crop(self, tokens_to_remove)
        Nvfp4Layer.crop(self, tokens_to_remove)

    def reorder_cache(self, beam_idx: Tensor) -> None:
        self.batch_select_indices(beam_idx)

    def _choose_sequences(self, choose: Callable[[Tensor], Tensor]) -> None:
        super()._choose_sequences(choose)
        for states in self.conv_states, self.recurrent_states:
            states.update({index: choose(x) for index, x in states.items() if x is not None})
