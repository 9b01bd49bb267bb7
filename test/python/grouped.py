"""A model of `pv_format`, in float64. None of it uses fa4."""

import numpy as np

import reference
from reference import E2M1, FORMATS, Grid, values

GROUP = 128


def round_values(v, format):
    """One sequence, `[tokens, heads, dim]`, with its blocks along the tokens."""
    full_range = FORMATS[format][3]
    padded = np.pad(v.astype(np.float32), ((0, -len(v) % GROUP), (0, 0), (0, 0)))
    rounded = np.empty(padded.shape)
    for first, head in np.ndindex(len(padded) // GROUP, v.shape[1]):
        place = np.s_[first * GROUP : (first + 1) * GROUP, head]
        largest = np.abs(padded[place]).max(initial=0, where=np.isfinite(padded[place]))
        powers = (2.0**x for x in range(-30, 97, 6))
        scale = next(x for x in powers if x >= largest / full_range) if full_range else 1
        rounded[place] = values(reference.quantize(padded[place].T, format, scale)).T
    return rounded[: len(v)]


def is_exact(queries, keys, *, causal=False, window=(None, None), align="bottom_right"):
    """`[queries, keys]`: the groups in which a row's window ends."""
    query, key = np.indices((queries, keys))
    own = query + (0 if align == "top_left" else keys - queries)
    left, right = window[0], 0 if causal else window[1]
    ends = [own + sign * side for sign, side in ((-1, left), (1, right)) if side is not None]
    return np.any([key // GROUP == end // GROUP for end in ends], axis=0) | (key < 0)


def as_plain_attention(q, k, v, format, **masks):
    """Of one sequence. Each key comes twice: with its exact value, and with the rounded one."""
    visible = Grid(0, 1, len(q), len(k)).visible(**masks)[0]
    exact = is_exact(len(q), len(k), **masks)
    both = np.concatenate([values(k)] * 2), np.concatenate([values(v), round_values(v, format)])
    mask = np.concatenate([visible & exact, visible & ~exact], axis=-1)
    return (q[None], *(x[None] for x in both)), mask


def attention(q, k, v, format, *, masks=None, **options):
    """Of one sequence, with exact probabilities."""
    operands, mask = as_plain_attention(q, k, v, format, **masks or {})
    return tuple(x[0] for x in reference.attention(*operands, mask=mask, **options))


def with_nvfp4_weights(q, k, v, exp2=np.exp2):
    """Of one dense head, but that the block scales of P are not rounded.

    How they round depends on the running maximum, and so on the order of the tiles.
    """
    scores = values(q) @ values(k).T / np.sqrt(q.shape[-1]) / np.log(2)
    blocks = (scores - scores.max(axis=-1, keepdims=True)).reshape(len(q), -1, 16)
    levels = blocks.max(axis=-1, keepdims=True) - np.log2(6)
    codes = exp2(blocks - levels).clip(0, 6).astype(E2M1)
    weights = (values(codes) * np.exp2(levels)).reshape(scores.shape)
    return weights / weights.sum(axis=-1, keepdims=True) @ round_values(v[:, None], "nvfp4")[:, 0]
