"""A model of `qk_format` for dense Q and K, in float64. None of it uses fa4."""

import numpy as np

import gradients
import reference
from reference import Grid, values

EXACT_TOKENS = 32
_MASKS = "causal", "window", "align", "mask", "mask_mod"


def rounded_by_token(x, format):
    rows = x.reshape(-1, x.shape[-1])
    return np.reshape([values(reference.quantize(row, format)) for row in rows], x.shape)


def _centre(x, counts, format, *, by_token):
    """`counts` is `[batch, tokens, heads]`. Gives the mean, the rest, and that rounded."""
    total = np.sum(values(x), axis=1, keepdims=True, where=counts[..., None])
    mean = (total / counts.sum(axis=1).clip(1)[:, None, :, None]).astype(np.float32)
    centred = x.astype(np.float32) - mean
    if by_token:
        return mean, centred, rounded_by_token(centred, format)
    return mean, centred, values(reference.quantize_per_head(centred, format))


def _as_plain_attention(q, k, v, format, options):
    """The dim is tripled, for three dot products in one, and each key comes twice.

    The first copy is exact. K and V are repeated for each head.
    """
    (batch, queries, heads, dim), keys, group = q.shape, k.shape[1], q.shape[2] // k.shape[2]
    masks = {name: x for name, x in options.items() if name in _MASKS}
    rest = {"scale": dim**-0.5} | {name: x for name, x in options.items() if name not in _MASKS}
    visible = np.array([Grid(b, heads, queries, keys).visible(**masks) for b in range(batch)])
    query, key = np.indices((queries, keys))
    own = query + (0 if options.get("align") == "top_left" else keys - queries)
    is_masked = bool(masks) or "bias" in options
    is_exact = is_masked & (np.minimum.reduce([query, key, abs(key - own)]) < EXACT_TOKENS)
    rest["mask"] = np.concatenate([visible & is_exact, visible & ~is_exact], axis=-1)
    if "bias" in options:
        rest["bias"] = np.tile(options["bias"], 2)

    k, v = (x.repeat(group, axis=2) for x in (k, values(v)))
    of_queries, of_keys = np.ones(q.shape[:3], bool), np.ones(k.shape[:3], bool)
    if is_masked:
        sees_first_or_own = (visible & ((key == 0) | (key == own))).any(axis=-1)
        of_queries = (sees_first_or_own & (query[:, 0] < EXACT_TOKENS)).swapaxes(1, 2)
        probe = visible[:, :, min(queries, EXACT_TOKENS) - 1].reshape(batch, -1, group, keys)
        of_keys = probe.all(axis=2).repeat(group, axis=1).swapaxes(1, 2)
    q_mean, _, q_rounded = _centre(q, of_queries, format, by_token=is_masked)
    k_mean, k_centred, k_rounded = _centre(k, of_keys, format, by_token=is_masked)
    wide_q, exact_k, wide_k = (
        np.concatenate([values(x) for x in np.broadcast_arrays(*side)], axis=-1)
        for side in ((q_rounded, q_mean, q), (0, 0, k), (k_rounded, k_centred, k_mean))
    )
    return (wide_q, np.concatenate([exact_k, wide_k], axis=1), np.tile(v, (2, 1, 1))), rest


def attention(q, k, v, format, **options):
    operands, rest = _as_plain_attention(q, k, v, format, options)
    return reference.attention(*operands, **rest)


def backward(dout, q, k, v, format, **options):
    """Means are constants, so a quantized value stands for its token."""
    operands, rest = _as_plain_attention(q, k, v, format, options)
    dq, dk, dv, dbias, dsinks = gradients.backward(dout, *operands, **rest)
    by_rounded_q, _, by_q = np.split(dq, 3, axis=-1)
    (*_, by_exact_k), (by_rounded_k, by_centred_k, _) = (
        np.split(x, 3, axis=-1) for x in np.split(dk, 2, axis=1)
    )
    dk, dv = (
        x.reshape(*k.shape[:3], -1, x.shape[-1]).sum(axis=3)
        for x in (by_exact_k + by_rounded_k + by_centred_k, sum(np.split(dv, 2, axis=1)))
    )
    dbias = None if dbias is None else sum(np.split(dbias, 2, axis=-1))
    return gradients.Gradients(by_rounded_q + by_q, dk, dv, dbias, dsinks)
