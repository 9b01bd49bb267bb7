"""PyTorch's `scaled_dot_product_attention`, as a call of fa4's attention."""

import math
from typing import Any

import torch
from torch import Tensor

from . import _dtensor, _eager, _jagged, _modes
from ._padding import needs_padding, padded_attention

_BIAS_DTYPES = torch.bfloat16, torch.float16, torch.float32


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """As `torch.nn.functional.scaled_dot_product_attention`, for bfloat16 and float16.

    Args:
        query: `[..., heads, queries, dim]`. The axes before the last two broadcast.
        key: `[..., kv_heads, keys, dim]`.
        value: `[..., kv_heads, keys, dim_v]`.
        attn_mask: Broadcasts to `[..., heads, queries, keys]`: booleans, where True keeps a
            key, or floats that are added to the scores. Or a CausalBias.
        dropout_p: The share of the weights to drop. The seed comes from PyTorch's generator.
        is_causal: Query i sees the keys up to i, and of those what `attn_mask` keeps.
        scale: By default `1 / sqrt(dim)`.
        enable_gqa: Let `kv_heads` be any divisor of `heads`.

    The tensors may be jagged nested tensors or DTensors, and under `torch.vmap` or `torch.func`.
    """
    arguments = query, key, value, attn_mask, is_causal, scale, enable_gqa
    return _modes.repeat(_attend, arguments) if dropout_p == 0 else _attend(*arguments, dropout_p)


def _attend(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None,
    is_causal: bool,
    scale: float | None,
    enable_gqa: bool,
    dropout_p: float = 0.0,
    shard: int = 0,
) -> Tensor:
    if type(is_causal) is not bool or type(enable_gqa) is not bool:
        name, given = (
            ("enable_gqa", enable_gqa) if type(is_causal) is bool else ("is_causal", is_causal)
        )
        raise TypeError(f"{name} must be a bool, got {type(given).__name__}")
    if not (isinstance(query, Tensor) and isinstance(key, Tensor) and isinstance(value, Tensor)):
        kinds = ", ".join(type(x).__name__ for x in (query, key, value))
        raise TypeError(f"query, key and value must be torch tensors, got {kinds}")
    if query.is_nested or key.is_nested or value.is_nested:
        return _jagged.attend(query, key, value, attn_mask, is_causal, scale, enable_gqa, dropout_p)
    if type(query) is not Tensor and _dtensor.is_dtensor(query):
        tensors = query, key, value, attn_mask
        return _dtensor.attend(_attend, tensors, (is_causal, scale, enable_gqa, dropout_p))

    q_shape, k_shape, v_shape = query.shape, key.shape, value.shape
    leading = None
    if not (
        len(q_shape) == len(k_shape) == len(v_shape) == 4
        and q_shape[0] == k_shape[0] == v_shape[0]
        and k_shape[1] == v_shape[1]
        and (q_shape[1] == k_shape[1] or k_shape[1] == 1 or enable_gqa)
    ):
        query, key, value, leading, has_heads = _to_rank_4(query, key, value, enable_gqa)

    options: dict[str, Any] = {} if scale is None else {"scale": scale}
    if dropout_p != 0:
        options["dropout_p"] = dropout_p
        # Ranks draw the same seed, and each shard counts its sequences and heads from zero.
        options["seed"] = _eager.draw_seed(query) + shard if shard else None
    # In a square the two agree, and the default takes less time to check.
    top_left = is_causal and q_shape[-2] != k_shape[-2]
    if attn_mask is not None and type(attn_mask).__name__ == "CausalBias":
        top_left = _is_top_left(attn_mask, is_causal, q_shape[-2], k_shape[-2])
        is_causal = True
    elif attn_mask is not None:
        outer = q_shape[:2] if leading is None else leading
        _check_mask(attn_mask, (*outer, q_shape[-2], k_shape[-2]))
        if leading is not None:
            attn_mask = _fold_mask(attn_mask, leading, has_heads)
        options["mask" if attn_mask.dtype == torch.bool else "bias"] = attn_mask
    if is_causal:
        options["causal"] = True
    if top_left:
        options["align"] = "top_left"

    if needs_padding(query, value) or torch.compiler.is_dynamo_compiling():
        q, k, v = (x.transpose(1, 2) for x in (query, key, value))
        out: Tensor = padded_attention(q, k, v, options).transpose(1, 2)
    else:
        # Autograd would take longer to record four transposes than the whole call takes.
        out = _eager.attend(query, key, value, None, False, options, heads_first=True)
    if leading is not None:
        out = out.view(*leading, *out.shape[2:])
    return out


def _to_rank_4(
    query: Tensor, key: Tensor, value: Tensor, enable_gqa: bool
) -> tuple[Tensor, Tensor, Tensor, tuple[int, ...], bool]:
    """Also returns the result's axes before its last two, and whether they end with heads."""
    least = 3 if enable_gqa else 2
    for name, x in ("query", query), ("key", key), ("value", value):
        if x.ndim < least:
            raise ValueError(f"{name} must have rank {least} or more, got shape {tuple(x.shape)}")
    shapes = [tuple(x.shape[:-2]) for x in (query, key, value)]
    if enable_gqa:
        heads = query.shape[-3]
        for name, x in ("key", key), ("value", value):
            if not x.shape[-3] or heads % x.shape[-3]:
                raise ValueError(f"{name}'s heads must divide query's {heads}, got {x.shape[-3]}")
        shapes = [(*shape[:-1], heads) for shape in shapes]
    leading = _broadcast(shapes)
    if leading is None:
        raise ValueError(
            "query, key and value must broadcast before their last two axes, with enable_gqa=True "
            f"for fewer key heads, got shapes {tuple(query.shape)}, {tuple(key.shape)} and "
            f"{tuple(value.shape)}"
        )

    # The number of heads is compiled in, so an axis that can be the batch is.
    has_heads = enable_gqa or len(leading) > 1
    if not has_heads:
        query, key, value = query.unsqueeze(-3), key.unsqueeze(-3), value.unsqueeze(-3)
    batch, heads = (leading[:-1], leading[-1]) if has_heads else (leading, 1)
    k_heads, v_heads = (x.shape[-3] if x.ndim > 2 else 1 for x in (key, value))
    kv_heads = k_heads if k_heads == v_heads else math.lcm(k_heads, v_heads)
    q, k, v = _fold(query, batch, heads), _fold(key, batch, kv_heads), _fold(value, batch, kv_heads)
    return q, k, v, leading, has_heads


def _broadcast(shapes: list[tuple[int, ...]]) -> tuple[int, ...] | None:
    result = [1] * max(len(shape) for shape in shapes)
    for shape in shapes:
        for axis in range(-len(shape), 0):
            if result[axis] == 1:
                result[axis] = shape[axis]
            elif shape[axis] != 1 and shape[axis] != result[axis]:
                return None
    return tuple(result)


def _fold(x: Tensor, batch: tuple[int, ...], heads: int) -> Tensor:
    """With one batch axis. It is a view wherever strides can say so."""
    if x.ndim > 2 and x.shape[-3] != 1 and x.shape[-3] != heads:
        x = x.repeat_interleave(heads // x.shape[-3], dim=-3)
    inner = heads, *x.shape[-2:]
    return x.expand(*batch, *inner).reshape(math.prod(batch), *inner)


def _is_top_left(bias: Any, is_causal: bool, queries: int, keys: int) -> bool:
    """For the tensors of `torch.nn.attention.bias`, whose elements mean nothing."""
    if is_causal:
        raise ValueError("is_causal must be False if attn_mask is a CausalBias, got True")
    lengths = bias.seq_len_q, bias.seq_len_kv
    if lengths != (queries, keys):
        raise ValueError(f"attn_mask must be for lengths {(queries, keys)}, got one for {lengths}")
    return bool(bias.variant.name == "UPPER_LEFT")


def _check_mask(mask: Any, scores: tuple[int, ...]) -> None:
    if not isinstance(mask, Tensor):
        raise TypeError(f"attn_mask must be a torch tensor or None, got {type(mask).__name__}")
    if mask.dtype != torch.bool and mask.dtype not in _BIAS_DTYPES:
        raise TypeError(f"attn_mask must be bool, bfloat16, float16 or float32, got {mask.dtype}")
    if _broadcast([tuple(mask.shape), scores]) != scores:
        raise ValueError(f"attn_mask must broadcast to {scores}, got shape {tuple(mask.shape)}")


def _fold_mask(mask: Tensor, leading: tuple[int, ...], has_heads: bool) -> Tensor:
    if mask.ndim <= 2:
        return mask
    if not has_heads:
        return mask.unsqueeze(-3)
    shared = math.prod(mask.shape[:-3]) == 1
    return _fold(mask, mask.shape[:-3] if shared else leading[:-1], mask.shape[-3])
