"""A quantized KV cache, for `generate`."""

from typing import Any

from transformers import Cache, DynamicCache, PreTrainedConfig
from transformers import cache_utils as usual

from .._api.arguments import count, flag, lookup_format
from ._attention import NAME
from ._nvfp4_layer import Nvfp4Layer
from ._other_layers import HybridLayer, LatentLayer, count_state_bytes
from ._recipe import Recipe


class Nvfp4Cache(Cache):  # type: ignore[misc, unused-ignore]
    """Keeps most of K and V in 4.5 bits for each value. Pass it as `past_key_values`.

    Args:
        config: That of a decoder-only model whose `attn_implementation` is "fa4".
        center_keys: Subtract each sequence's mean key, that of its prompt, before rounding.
        key_format: The format of the quantized keys, as for `fa4.quantize`.
        value_format: That of the values.
        first_tokens: How many tokens, from a sequence's first real one on, are read in 16 bits.
        latest_tokens: How many keys up to its own a query reads in 16 bits.
        search: Pick each block's scale by least error.
    """

    def __init__(
        self,
        config: PreTrainedConfig,
        *,
        center_keys: bool = True,
        key_format: str = "nvfp4",
        value_format: str = "nvfp4",
        first_tokens: int = 4,
        latest_tokens: int = 64,
        search: bool = True,
    ) -> None:
        if not isinstance(config, PreTrainedConfig):
            raise TypeError(f"config must be a model's config, got {type(config).__name__}")
        if config.is_encoder_decoder:
            raise ValueError("config must be a decoder-only model's, got an encoder-decoder's")
        text_config = config.get_text_config(decoder=True)
        implementation = text_config._attn_implementation
        if implementation != NAME:
            raise ValueError(
                f'config must have attn_implementation="{NAME}", since no other reads NVFP4, '
                f"got {implementation!r}"
            )
        recipe = Recipe(
            lookup_format(key_format, "key_format").name,
            lookup_format(value_format, "value_format").name,
            count(first_tokens, "first_tokens"),
            count(latest_tokens, "latest_tokens"),
            flag(center_keys, "center_keys"),
            flag(search, "search"),
        )
        is_latent = getattr(text_config, "kv_lora_rank", None) is not None
        try:
            layers = DynamicCache(config=config).layers
        except KeyError as unknown:
            # A model's own kinds of layer are registered only once its code has been imported.
            raise _unsupported(f"the type {unknown}") from None
        super().__init__(layers=[_replace(x, recipe, is_latent=is_latent) for x in layers])

    @property
    def nbytes(self) -> int:
        """All the memory that it holds, spare capacity included."""
        return sum(
            layer.nbytes if isinstance(layer, Nvfp4Layer) else count_state_bytes(layer)
            for layer in self.layers
        )

    def crop(self, tokens_to_remove: int) -> None:
        """A crop that one layer refuses changes none."""
        for layer in self.layers:
            if isinstance(layer, Nvfp4Layer):
                layer.length_after_crop(tokens_to_remove)
            if isinstance(layer, usual.LinearAttentionLayer) and not layer.record_past:
                raise ValueError("crop must follow activate_past_recording() in a hybrid model")
        super().crop(tokens_to_remove)


def _replace(layer: Any, recipe: Recipe, *, is_latent: bool) -> Any:
    """Our layer for the one that transformers would use."""
    window = getattr(layer, "sliding_window", None)
    match type(layer):
        case usual.LinearAttentionLayer:
            return layer
        case usual.DynamicLayer if is_latent:
            # The rotary channels are few, and every head's scores depend on them.
            return LatentLayer(recipe._replace(value_format="mxfp8"), None)
        case usual.DynamicIndexedLayer:
            return LatentLayer(recipe, None)
        case usual.DynamicLayer | usual.DynamicSlidingWindowLayer:
            return Nvfp4Layer(recipe, window)
        case (
            usual.LinearAttentionAndFullAttentionLayer
            | usual.LinearAttentionAndSlidingWindowAttentionLayer
        ):
            return HybridLayer(recipe, window, layer.number_of_states)
    raise _unsupported(f"the class {type(layer).__name__}")


def _unsupported(kind: str) -> ValueError:
    return ValueError(
        "config must have only layers that cache keys and values, a latent or a recurrent state, "
        f"got one of {kind}"
    )
