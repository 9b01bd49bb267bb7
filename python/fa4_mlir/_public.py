"""The public functions on arrays. Once a program has imported PyTorch, they go through it."""

import sys
from collections.abc import Sequence
from types import ModuleType
from typing import Literal, TypeAlias, Unpack, overload

from ._api import functions
from ._api.arguments import flag
from ._api.backward import Gradients
from ._api.options import Options, show_in_signature
from ._api.quantized import QuantizedTensor
from ._api.tiles import TileMap
from ._api.tracing import MaskMod
from ._native import arrays, fork
from ._native.kind import Array, ArrayT, Kind

Operand: TypeAlias = ArrayT | QuantizedTensor[ArrayT]

_with_torch: ModuleType | None = None


def _implementation() -> ModuleType:
    """Whoever holds a torch tensor has imported torch, so fa4 never needs to."""
    global _with_torch
    torch = sys.modules.get("torch")
    if torch is None:
        return functions
    if torch.compiler.is_dynamo_compiling():
        from .torch import _functions as traced

        return traced
    if _with_torch is None:
        with fork.imports:
            from .torch import _functions
        _with_torch = _functions
    return _with_torch


def _find_torch_kind(array_type: type) -> Kind | None:
    torch = sys.modules.get("torch")
    if torch is None or not issubclass(array_type, torch.Tensor):
        return None
    with fork.imports:
        from .torch._arrays import kind_of
    return kind_of(array_type)


arrays.finders.append(_find_torch_kind)


@overload
def attention(
    q: Operand[ArrayT],
    k: Operand[ArrayT],
    v: Operand[ArrayT],
    *,
    out: ArrayT | None = None,
    return_lse: Literal[False] = False,
    **options: Unpack[Options],
) -> ArrayT: ...
@overload
def attention(
    q: Operand[ArrayT],
    k: Operand[ArrayT],
    v: Operand[ArrayT],
    *,
    out: ArrayT | None = None,
    return_lse: Literal[True],
    **options: Unpack[Options],
) -> tuple[ArrayT, ArrayT]: ...
@overload
def attention(
    q: Operand[ArrayT],
    k: Operand[ArrayT],
    v: Operand[ArrayT],
    *,
    out: ArrayT | None = None,
    return_lse: bool,
    **options: Unpack[Options],
) -> ArrayT | tuple[ArrayT, ArrayT]: ...
@show_in_signature
def attention(
    q: Operand[ArrayT],
    k: Operand[ArrayT],
    v: Operand[ArrayT],
    *,
    out: ArrayT | None = None,
    return_lse: bool = False,
    **options: Unpack[Options],
) -> ArrayT | tuple[ArrayT, ArrayT]:
    """`softmax(scale * q @ k.T) @ v` for each sequence and head.

    A score goes through `scale`, `softcap`, `bias` and `score_mod` in that order. A key is
    seen if `causal`, `window`, `mask` and `mask_mod` all keep it. PyTorch's autograd reaches
    q, k, v, `bias`, `sinks`, a tensor `scale` and the tensors that `score_mod` reads, within the
    limits of `attention_backward`. The call also works under `torch.compile` and `torch.autocast`.

    Args:
        q: `[batch, queries, heads, dim]`, bfloat16, float16 or a QuantizedTensor.
        k: `[batch, keys, kv_heads, dim]`, likewise. Those not quantized share a dtype.
        v: `[batch, keys, kv_heads, dim_v]`, likewise. For latent attention, pass `k` or
            `k[..., :dim_v]`.
        causal: Query i sees the keys up to `i + keys - queries`, by its sequence's lengths.
        scale: By default `1 / sqrt(dim)`. A number, or a float32 array of one element that
            each call reads.
        window: `(left, right)`: how many keys a query sees before and after its own position.
            None is no bound, and a side may be negative.
        align: With "top_left", `causal` and `window` put query i at key i.
        softcap: `c` in `c * tanh(score / c)`.
        sinks: float32 `[heads]`: one more logit for each head, with a value of zero.
        bias: Floats that broadcast to `[batch, heads, queries, keys]`, added to the scores.
        mask: Booleans that broadcast likewise, where True keeps a key; or a TileMap.
        score_mod: `(score, b, h, q_index, k_index)` to the new score. It is traced at each
            call, and may index tensors. Indices count from the start of each sequence.
        mask_mod: `(b, h, q_index, k_index)` to whether the key is kept, traced likewise.
        kv_lengths: int32 `[batch]`: how many keys each sequence has.
        page_table: int32 `[batch, max_pages]`. Then k and v are
            `[pages, page_size, kv_heads, dim]`, and `kv_lengths` is needed.
        cu_seqlens_q: int32 `[batch + 1]`: where each sequence starts in q, which is then
            `[tokens, heads, dim]`.
        cu_seqlens_k: The same for k and v.
        max_seqlen_q: A hint of the most queries that a sequence of a packed q has. It picks
            the kernels, so a wrong one only costs time.
        max_seqlen_k: The same for the keys. Only `check_indices` uses it.
        num_splits: Into how many parts to split the keys, from 1 to 1024.
        q_descale: Positive float32 `[batch, kv_heads]`, by which each sequence's q is multiplied.
        k_descale: The same for k, even if that is packed or paged.
        v_descale: The same for v.
        dropout_p: The share of the weights that become zero, in `[0, 1)`. The others grow to
            make up for them.
        seed: An int, or an int32 or int64 array of one element that each call reads. Which
            weights are dropped depends only on it and on their sequence, head, query and key.
            For torch tensors it defaults to a draw from PyTorch's generator.
        key_indices: int32 `[batch, queries, n]`, or `[tokens, n]` for a packed q: the only keys
            that each query may see, counted from the start of its sequence. An index that is no
            key, such as -1, is skipped, and a key that is listed twice counts twice.
        key_tail: Up to 64 further channels of each key, laid out like k and of q's dtype.
        qk_format: Quantize q and k to this format first. Under a mask, the first and the
            nearest keys stay in 16 bits, and later tokens do not affect earlier rows. If k is
            in this format already, q is only quantized.
        pv_format: Round a 16-bit v and the probabilities to nvfp4, mxfp4 or fp8 for the second
            product. Keys that a row sees only part of a group of stay in 16 bits, as do all under
            a `mask`, a `bias` or a function. Only fp8 has gradients.
        fast_softmax: With an FP4 `pv_format`, allow a coarser exponential.
        calibrate: If False, `qk_format` only applies `fa4.quantize` to q and k.
        wide_p: Keep the probabilities in 16 bits, even if q and k are quantized and v is fp8.
        l2_order: Whether to order work so that k and v are reused from the L2 cache.
        l2_hints: Whether loads tell the L2 cache what to evict first.
        out: Where to write the result. One that overlaps an input raises ValueError.
        out_dtype: bfloat16, float16 or float32; by default that of `out`, or of q, or
            bfloat16 if q is quantized.
        return_lse: Also return the float32 log-sum-exp: `[batch, heads, queries]`, or
            `[heads, tokens]` for a packed q.
        deterministic: Have autograd sum the gradients in a fixed order.
        batch_invariant: Make each row's bits depend only on its own query and the keys that it
            sees, and not on the batch, the chunk that it came in, the pages or the hints.

    Returns:
        An array of q's kind and shape but with `dim_v`, or that and the log-sum-exp.
    """
    result: ArrayT = _implementation().attention(q, k, v, out, return_lse, options)
    return result


@show_in_signature
def attention_backward(
    dout: ArrayT,
    q: ArrayT,
    k: ArrayT,
    v: ArrayT,
    out: ArrayT,
    lse: ArrayT,
    *,
    dlse: ArrayT | None = None,
    return_lse: bool = False,
    **options: Unpack[Options],
) -> Gradients[ArrayT]:
    """The gradients of q, k, v, and any `bias` and `sinks`.

    The arguments not listed here are those of the call to `attention`, with its `seed`.
    Quantized inputs, `page_table` and `key_tail` are refused. With `qk_format`, q and k are
    quantized as they were then, and their gradients pass straight through the rounding.

    Args:
        dout: The gradient of `out`, in q's dtype.
        out: The output of `attention`.
        lse: Its log-sum-exp.
        dlse: The gradient of `lse`, if the loss uses it.
        deterministic: Sum in a fixed order, so that every run gives the same bits.
    """
    flag(return_lse, "return_lse")
    outputs = dout, out, lse, dlse
    result: Gradients[ArrayT] = _implementation().attention_backward(outputs, (q, k, v), options)
    return result


def tile_map(
    q: Operand[ArrayT],
    k: Operand[ArrayT],
    *,
    mask_mod: MaskMod | None = None,
    mask: Array | None = None,
    kv_lengths: Array | None = None,
    page_table: Array | None = None,
    cu_seqlens_q: Array | None = None,
    cu_seqlens_k: Array | None = None,
) -> TileMap:
    """Finds the tiles that a mask hides or keeps whole, which `attention` else does in each call.

    The arguments are those of `attention`, and only the shapes of q and k matter. The result
    has its own copies of `mask` and of the tensors that `mask_mod` captures, so later changes
    to those do not reach it. A call whose index tensors have other values skips no tiles.
    """
    operands = {
        "mask": mask,
        "kv_lengths": kv_lengths,
        "page_table": page_table,
        "cu_seqlens_q": cu_seqlens_q,
        "cu_seqlens_k": cu_seqlens_k,
    }
    result: TileMap = _implementation().tile_map(q, k, mask_mod, operands)
    return result


def quantize(
    x: ArrayT,
    format: str,
    global_scale: float | ArrayT | None = None,
    *,
    offset: ArrayT | None = None,
    search: bool = False,
    per_head: bool = False,
) -> QuantizedTensor[ArrayT]:
    """Rounds `x` to codes and scales, in blocks along its last axis.

    Args:
        x: bfloat16, float16 or float32, with a last axis that is a multiple of 32.
        format: "nvfp4", "mxfp4", "mxfp8", "fp8", "fp8_e5m2", or "fp8_block" for a last axis that
            is a multiple of 128.
        global_scale: A positive number, or a float32 array beside `x`: of one element,
            or `[heads]` or `[batch, heads]` for `[batch, tokens, heads, dim]`. By default it
            is found on the device, or is 1 for the mx formats and "fp8_block".
        offset: For keys, `[batch, tokens, heads, dim]`: float32 `[heads, dim]` or
            `[batch, heads, dim]` that is subtracted first and kept in the result.
        search: Give each block the scale that leaves it the least error, in the same format.
        per_head: Find a global scale for each sequence and head.
    """
    flags = flag(search, "search"), flag(per_head, "per_head")
    result: QuantizedTensor[ArrayT] = _implementation().quantize(
        x, format, global_scale, offset, *flags
    )
    return result


def append(
    k_cache: Operand[ArrayT],
    v_cache: Operand[ArrayT] | None,
    k: ArrayT,
    v: ArrayT | None,
    slots: Array,
    *,
    search: bool = False,
) -> None:
    """Writes each token of `k` and `v` to its slot, in place and in one kernel.

    Args:
        k_cache: `[pages, page_size, kv_heads, dim]`: bfloat16, float16, or a QuantizedTensor,
            to whose format, global scale and offset the tokens are rounded.
        v_cache: `[pages, page_size, kv_heads, dim_v]`, likewise. For a latent cache it is
            None, or else holds the `key_tail`.
        k: `[tokens, kv_heads, dim]` or `[batch, tokens, kv_heads, dim]`, of the cache's dtype
            or, if that is quantized, bfloat16, float16 or float32.
        v: The same with `dim_v`, or None without a `v_cache`.
        slots: int32 `[tokens]` or `[batch, tokens]`: `page * page_size + row`. A slot that
            is negative or past the cache is skipped.
        search: As in `quantize`, for each cache that has block scales.

    Raises:
        ValueError: If a cache overlaps the other, itself or an input.
    """
    _implementation().append(k_cache, v_cache, k, v, slots, flag(search, "search"))


def merge(
    outs: ArrayT | Sequence[ArrayT], lses: ArrayT | Sequence[ArrayT], *, out_dtype: object = None
) -> tuple[ArrayT, ArrayT]:
    """Attention over all the keys, from its results over each part of them.

    Args:
        outs: A list or tuple of outputs of `attention`, or those stacked on a new first
            axis, which saves a copy of more than four. bfloat16, float16 or float32.
        lses: Their log-sum-exps, in the same way.
        out_dtype: bfloat16, float16 or float32; by default that of `outs`.

    Returns:
        The output and its log-sum-exp.
    """
    result: tuple[ArrayT, ArrayT] = _implementation().merge(outs, lses, out_dtype)
    return result
