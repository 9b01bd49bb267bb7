"""Attention over jagged nested tensors, which are packed batches."""

from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from ._padding import padded_attention


def attend(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Tensor | None,
    is_causal: bool,
    scale: float | None,
    enable_gqa: bool,
    dropout_p: float,
) -> Tensor:
    """Each is `[batch, heads, tokens, dim]` or `[batch, tokens, dim]`, with ragged tokens."""
    if attn_mask is not None:
        raise ValueError("attn_mask must be None for nested tensors, as in PyTorch, got one")
    q, k, v = _pack(query, "query"), _pack(key, "key"), _pack(value, "value")
    if k.shape[1] not in (1, q.shape[1]) and not enable_gqa:
        raise ValueError(
            f"key must have query's {q.shape[1]} heads unless enable_gqa is True, got {k.shape[1]}"
        )
    # Sizes are equal if they come from the same offsets. Comparing others waits for the device.
    if value.shape[-2] != key.shape[-2] and not _have_equal_lengths(key, value):
        raise ValueError("value must have key's sequences, got other offsets or lengths")
    options = {
        "causal": is_causal,
        "align": "top_left",
        "scale": scale,
        "dropout_p": dropout_p,
        "cu_seqlens_q": query.offsets().int(),
        "cu_seqlens_k": key.offsets().int(),
        # These are given if there are gaps between the sequences.
        "kv_lengths": None if key.lengths() is None else key.lengths().int(),
    }
    out = padded_attention(q, k, v, options)
    # With the query's own offsets, PyTorch knows that the two have one shape.
    nested: Tensor = torch.nested.nested_tensor_from_jagged(
        out if query.ndim == 4 else out.squeeze(1),
        query.offsets(),
        query.lengths(),
        max_seqlen=getattr(query, "_maybe_max_seqlen", None),
    )
    return nested.transpose(1, 2) if query.ndim == 4 else nested


def _have_equal_lengths(a: Any, b: Any) -> bool:
    lengths = (x.offsets().diff() if x.lengths() is None else x.lengths() for x in (a, b))
    return torch.equal(a.offsets(), b.offsets()) and torch.equal(*lengths)


def _pack(x: Any, name: str) -> Tensor:
    """As `[tokens, heads, dim]`."""
    if x.layout != torch.jagged:
        given = "one of layout torch.strided" if x.is_nested else "a plain tensor"
        raise TypeError(f"{name} must be a nested tensor of layout torch.jagged, got {given}")
    # To Dynamo every size is an int. A wrong axis then fails the checks of the values' shapes.
    if x.ndim not in (3, 4) or not (is_dynamo_compiling() or isinstance(x.shape[-2], torch.SymInt)):
        raise ValueError(
            f"{name} must be [batch, heads, tokens, dim] or [batch, tokens, dim] with ragged "
            f"tokens, got shape {tuple(x.shape)}"
        )
    values: Tensor = x.transpose(1, 2).values() if x.ndim == 4 else x.values().unsqueeze(1)
    return values
