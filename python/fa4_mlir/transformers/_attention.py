"""The function that transformers' attention layers call."""

from typing import Any

import torch
from transformers.utils import output_capturing

import fa4_mlir as fa4

from ..torch._arrays import needs_gradient
from ._cached_attention import attend_cached
from ._documents import documents_of
from ._mask import Mask
from ._nvfp4_layer import CachedStates
from ._padded import attend_padded
from ._sparse import attend_chosen, has_indexer

NAME = "fa4"
# Models pass on any keyword that they were given, so only those known to change attention
# can be refused: head masks, and choices of blocks.
_UNSUPPORTED = "head_mask", "block_indices", "block_table"
_CANNOT_PACK = "cu_seq_lens_q must be None with an Nvfp4Cache or a position_bias, got one"


def attention_forward(
    module: torch.nn.Module,
    query: torch.Tensor,
    key: torch.Tensor | CachedStates,
    value: torch.Tensor | CachedStates,
    attention_mask: Mask | torch.Tensor | None,
    dropout: float = 0.0,
    scaling: float | None = None,
    is_causal: bool | None = None,
    *,
    sliding_window: int | None = None,
    softcap: float | None = None,
    s_aux: torch.Tensor | None = None,
    position_bias: torch.Tensor | None = None,
    cu_seq_lens_q: torch.Tensor | None = None,
    cu_seq_lens_k: torch.Tensor | None = None,
    indices: torch.Tensor | None = None,
    **others: Any,
) -> tuple[torch.Tensor, None]:
    """Takes `[batch, heads, tokens, dim]` and returns `[batch, tokens, heads, dim]`.

    As in transformers' eager attention, a mask already holds `is_causal` and `sliding_window`.
    """
    refuse_unsupported(others, ("cache",))
    q = as_operand(query, "query")
    sinks = None if s_aux is None else s_aux.float().flatten()
    scores: dict[str, Any] = {
        "scale": scaling,
        "softcap": softcap,
        "sinks": sinks,
        "bias": position_bias,
        "dropout_p": dropout,
    }

    mask = attention_mask
    if indices is not None and not (torch.is_tensor(mask) and torch.is_tensor(key)):
        raise ValueError("indices must come with a tensor as the mask, and without an Nvfp4Cache")
    if mask is None:
        causal = bool(getattr(module, "is_causal", True) if is_causal is None else is_causal)
        side = None if sliding_window is None else sliding_window - 1
        shape = q.shape[0], 1, q.shape[1], key.shape[2]
        mask = Mask(shape, causal, window=(side, None if causal else side))

    has_offsets = cu_seq_lens_q is not None or cu_seq_lens_k is not None
    if isinstance(mask, Mask):
        if mask.is_opaque and mask.real is None and cu_seq_lens_k is not None:
            # Such a mask goes by places in the row, so the rows stay whole.
            mask, has_offsets = (
                mask.split(documents_of(cu_seq_lens_k.to(q.device), q.shape[0], key.shape[2])),
                False,
            )
        elif not has_offsets:
            mask = mask.with_documents(others.get("position_ids"))
        _check_fits(mask, key.shape[2])
    elif not isinstance(mask, torch.Tensor) or mask.ndim != 4:
        came = f"shape {tuple(mask.shape)}" if torch.is_tensor(mask) else type(mask).__name__
        raise ValueError(f"attention_mask must be [batch, heads, queries, keys], got {came}")

    if isinstance(key, CachedStates):
        contents = key.contents
        if isinstance(mask, Mask) and mask.real is not None and mask.pads_new_tokens:
            contents = key.store_again(mask.real[:, -q.shape[1] :])
        if key.prompt is None:
            if has_offsets:
                raise ValueError(_CANNOT_PACK)
            if dropout:
                raise ValueError(
                    f"dropout must be 0 over an Nvfp4Cache, got {dropout}; call model.eval()"
                )
            return attend_cached(q, contents, key.sliding_window, mask, scores), None

    k, v = as_operand(key, "key"), as_operand(value, "value")
    if isinstance(mask, Mask) and mask.lengths is not None:
        k, v = _cut_off_free_rows(q, k, v, mask, scores)
    can_pack = position_bias is None and "kv_lengths" not in scores
    if has_offsets:
        if not can_pack:
            raise ValueError(_CANNOT_PACK)
        return _attend_packed(q, k, v, mask, cu_seq_lens_q, cu_seq_lens_k, scores), None

    if isinstance(mask, Mask):
        if can_pack and (offsets := mask.document_offsets) is not None:
            return _attend_packed(q, k, v, mask, offsets, offsets, scores), None
        if mask.real is not None:
            return attend_padded(q, k, v, mask, mask.real[:, : k.shape[1]], scores), None
        scores.update(mask.keywords(q, k, scores.get("kv_lengths")))
    elif mask.dtype == torch.bool:
        scores["mask"] = mask
    else:
        scores["bias"] = mask if position_bias is None else mask + position_bias
    is_sparse = indices is not None or has_indexer(getattr(module, "config", None))
    if is_sparse and not isinstance(mask, Mask):
        return attend_chosen(q, k, v, mask, indices, scores), None
    return fa4.attention(q, k, v, **scores), None


def refuse_unsupported(others: dict[str, Any], also: tuple[str, ...]) -> None:
    if others.get("output_attentions") or _is_recording_attentions():
        raise ValueError(
            "output_attentions must be False for fa4, which never stores the probabilities, "
            'got True; use attn_implementation="eager"'
        )
    if others.get("deterministic") and not torch.are_deterministic_algorithms_enabled():
        raise ValueError(
            "deterministic must be False for fa4 unless "
            "torch.use_deterministic_algorithms(True) is on, got True"
        )
    for name in *_UNSUPPORTED, *also:
        if others.get(name) is not None:
            raise ValueError(f"{name} must be None for fa4, got {type(others[name]).__name__}")


def _is_recording_attentions() -> bool:
    """Some models, such as GPT-2, do not pass `output_attentions` on."""
    collector = getattr(output_capturing, "_active_collector", None)
    return collector is not None and "attentions" in (collector.get() or ())


def as_operand(states: torch.Tensor | CachedStates, name: str) -> Any:
    if isinstance(states, CachedStates):
        assert states.prompt is not None
        states = states.prompt
    # Norms and rotary embeddings give float32 under autocast, which SDPA too would round.
    if torch.is_autocast_enabled(states.device.type):
        states = states.to(torch.get_autocast_dtype(states.device.type))
    if states.dtype not in (torch.bfloat16, torch.float16):
        raise TypeError(
            f"{name} must be bfloat16 or float16 for fa4, got {states.dtype}; "
            "load the model with dtype=torch.bfloat16, or run it under torch.autocast"
        )
    return states.transpose(1, 2)


def _check_fits(mask: Mask, keys: int) -> None:
    """`causal` and `window` fit any lengths, but what else a mask holds goes by position."""
    if (mask.mask_mod is not None or mask.lengths is not None) and mask.shape[3] != keys:
        raise ValueError(
            f"attention_mask must cover the layer's {keys} keys, got one for {mask.shape[3]}"
        )


def _cut_off_free_rows(
    q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, mask: Mask, scores: dict[str, Any]
) -> tuple[torch.Tensor, torch.Tensor]:
    """Those of a static cache. It may also change `scores`."""
    if torch.compiler.is_compiling() and not needs_gradient(q, k, v, *scores.values()):
        # With the same shapes at every step, one graph serves them all.
        scores["kv_lengths"] = mask.lengths
        return k, v
    keys = mask.count_used_keys()
    if scores["bias"] is not None:
        scores["bias"] = scores["bias"][..., :keys]
    return k[:, :keys], v[:, :keys]


def _attend_packed(
    q: torch.Tensor,
    k: torch.Tensor,
    v: torch.Tensor,
    mask: Mask | torch.Tensor,
    cu_seq_lens_q: torch.Tensor | None,
    cu_seq_lens_k: torch.Tensor | None,
    scores: dict[str, Any],
) -> torch.Tensor:
    if cu_seq_lens_q is None or cu_seq_lens_k is None:
        raise ValueError("cu_seq_lens_q and cu_seq_lens_k must be given together, got only one")
    if not isinstance(mask, Mask) or (
        mask.mask_mod is not None and not mask.only_separates_documents
    ):
        raise ValueError(
            "attention_mask must be causal or a window with cu_seq_lens_q, "
            "got one with padding or another pattern"
        )
    out: torch.Tensor = fa4.attention(
        *(x.flatten(0, 1) for x in (q, k, v)),
        causal=mask.causal,
        window=mask.window,
        cu_seqlens_q=cu_seq_lens_q.to(q.device, torch.int32),
        cu_seqlens_k=cu_seq_lens_k.to(q.device, torch.int32),
        **scores,
    )
    return out.view(*q.shape[:3], v.shape[3])
