"""Attention in float64, a quantizer, and the error bounds. None of it uses fa4."""

from typing import NamedTuple

import ml_dtypes
import numpy as np

BF16, F16 = ml_dtypes.bfloat16, np.float16

# On the relative L2 error, by the type that probabilities are rounded to.
BOUNDS = {BF16: 4e-3, F16: 6e-4}
FP8_P_BOUND = 4e-2
LSE_BOUND = 1e-3


def gaussian(shape, dtype=BF16, *, seed):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


def random_qkv(
    batch=1, queries=128, keys=128, *, heads=2, kv_heads=1, dim=128, dim_v=None, dtype=BF16, seed=0
):
    return (
        gaussian((batch, queries, heads, dim), dtype, seed=(seed, 0)),
        gaussian((batch, keys, kv_heads, dim), dtype, seed=(seed, 1)),
        gaussian((batch, keys, kv_heads, dim_v or dim), dtype, seed=(seed, 2)),
    )


class Quantized(NamedTuple):
    """The arguments of fa4.QuantizedTensor."""

    codes: np.ndarray
    scales: np.ndarray | None
    global_scale: float
    format: str
    scale_layout: str = "row_major"


E2M1, E4M3, E8M0 = ml_dtypes.float4_e2m1fn, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e8m0fnu
# The code, the block scale, the block, and what the default global scale divides by.
FORMATS = {
    "nvfp4": (E2M1, E4M3, 16, 2688),
    "mxfp4": (E2M1, E8M0, 32, None),
    "mxfp8": (E4M3, E8M0, 32, None),
    "fp8": (E4M3, None, 1, 448),
}


@np.errstate(all="ignore")
def quantize(x, format, global_scale=None):
    """Step by step in float32. Codes in a block with a NaN scale are arbitrary."""
    code_type, scale_type, block, full_range = FORMATS[format]
    top = np.float32(ml_dtypes.finfo(code_type).max)
    blocks = x.astype(np.float32).reshape(*x.shape[:-1], x.shape[-1] // block, block)
    finite = np.isfinite(blocks)
    if global_scale is None:
        largest = np.abs(blocks).max(initial=0, where=finite)
        global_scale = (full_range and largest / np.float32(full_range)) or 1
    global_scale = np.float32(global_scale)

    scales = np.abs(blocks).max(axis=-1) / (top * global_scale)
    if scale_type is E8M0:
        exponents = np.ceil(np.log2(scales.astype(np.float64))).clip(-127, 127)
        scales = np.exp2(exponents)
    else:
        scales = np.minimum(scales, 448) if scale_type else np.ones_like(scales)
    scales = np.where(finite.all(axis=-1), scales, np.nan).astype(scale_type or np.float32)
    rounded = scales.astype(np.float32)[..., None]
    ratios = np.where(blocks == 0, blocks, blocks * (1 / (rounded * global_scale)))
    ratios = np.where(rounded == 0, 0, ratios).clip(-top, top)
    codes = np.where(np.isnan(ratios), np.nan, ratios).astype(code_type)
    codes = codes.view(np.uint8).reshape(x.shape)
    if code_type is E2M1:
        codes = codes[..., 0::2] | codes[..., 1::2] << 4
    return Quantized(codes, scale_type and scales.view(np.uint8), float(global_scale), format)


def _interleaved_places(shape):
    """Where each scale of a paged cache is stored."""
    page, token, head, scale = np.indices(shape)
    j = 4 * scale + token % 4
    return page, token // 4 * 4 + j // shape[3], head, j % shape[3]


def interleave(x):
    """The same values, with their scales in the interleaved layout."""
    scales = np.empty_like(x.scales)
    scales[_interleaved_places(scales.shape)] = x.scales
    return x._replace(scales=scales, scale_layout="interleaved")


def values(x):
    """What an array or a Quantized stands for, in float64."""
    if not isinstance(x, Quantized):
        return x.astype(np.float64)
    code_type, scale_type, block, _ = FORMATS[x.format]
    if code_type is E2M1:
        nibbles = np.stack([x.codes & 15, x.codes >> 4], axis=-1)
        nibbles = nibbles.reshape(*x.codes.shape[:-1], 2 * x.codes.shape[-1])
        magnitudes = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6])[nibbles & 7]
        codes = np.where(nibbles & 8, -magnitudes, magnitudes)
    else:
        codes = x.codes.view(E4M3).astype(np.float64)
    if scale_type:
        scales = x.scales
        if x.scale_layout == "interleaved":
            scales = scales[_interleaved_places(scales.shape)]
        codes *= np.repeat(scales.view(scale_type).astype(np.float64), block, axis=-1)
    return codes * x.global_scale


def cosine(actual, expected):
    actual = actual.astype(np.float64)
    return np.vdot(actual, expected) / np.linalg.norm(actual) / np.linalg.norm(expected)


def attention(
    q,
    k,
    v,
    *,
    causal=False,
    scale=None,
    kv_lengths=None,
    page_table=None,
    cu_seqlens_q=None,
    cu_seqlens_k=None,
):
    """Returns the output and the log-sum-exp."""
    q, k, v = map(values, (q, k, v))
    out, lse = np.zeros((*q.shape[:-1], v.shape[-1])), np.full(q.shape[:-1], -np.inf)
    for b in range(len(q) if cu_seqlens_q is None else len(cu_seqlens_q) - 1):
        queries = b if cu_seqlens_q is None else _span(cu_seqlens_q, b, len(q))
        if page_table is None:
            rows = b if cu_seqlens_k is None else _span(cu_seqlens_k, b, len(k))
            keys, vals = k[rows], v[rows]
            present = np.ones(len(keys), bool)
        else:
            (keys, present), (vals, _) = (_gather_pages(x, page_table[b]) for x in (k, v))
        owned = slice(None if kv_lengths is None else max(kv_lengths[b], 0))
        out[queries], lse[queries] = _attend(
            q[queries], keys[owned], vals[owned], present[owned], causal, scale
        )
    return out, lse.swapaxes(-1, -2)


def _span(offsets, b, tokens):
    start = np.clip(offsets[b], 0, tokens)
    return slice(start, np.clip(offsets[b + 1], start, tokens))


def _gather_pages(cache, pages):
    """The rows of these pages, zero where there is no such page, and which rows exist."""
    exists = (pages >= 0) & (pages < len(cache))
    rows = np.zeros((len(pages), *cache.shape[1:]))
    rows[exists] = cache[pages[exists]]
    return rows.reshape(-1, *cache.shape[2:]), np.repeat(exists, cache.shape[1])


def _attend(q, k, v, present, causal, scale):
    """One sequence, as `[tokens, heads, dim]`. The log-sum-exp is `[queries, heads]`."""
    (queries, heads, dim), (keys, kv_heads, _) = q.shape, k.shape
    k, v = (np.repeat(x.swapaxes(0, 1), heads // kv_heads, axis=0) for x in (k, v))

    scores = q.swapaxes(0, 1) @ k.swapaxes(1, 2) * (dim**-0.5 if scale is None else scale)
    visible = present & (np.tri(queries, keys, keys - queries, dtype=bool) if causal else True)
    scores = np.where(visible, scores, -np.inf)
    lse = np.logaddexp.reduce(scores, axis=-1, initial=-np.inf)
    weights = np.exp(scores - np.where(np.isinf(lse), 0, lse)[..., None])
    return (weights @ v).swapaxes(0, 1), lse.T


def merge(outs, lses):
    """Of stacked parts. Returns the output and the log-sum-exp."""
    lses = lses.astype(np.float64)
    lse = np.logaddexp.reduce(lses, axis=0, initial=-np.inf)
    weights = np.exp(lses - np.where(np.isinf(lse), 0, lse)).swapaxes(-1, -2)[..., None]
    return np.where(weights == 0, 0, weights * outs.astype(np.float64)).sum(axis=0), lse


def relative_error(actual, expected, axis=None):
    """L2, and absolute where `expected` is zero."""
    error = np.sqrt(np.square(actual.astype(np.float64) - expected).sum(axis))
    norm = np.sqrt(np.square(expected).sum(axis))
    return error / np.where(norm == 0, 1, norm)


def assert_output_close(actual, expected, bound):
    assert actual.shape == expected.shape
    # A pooled norm alone would hide one row's dropped key.
    rows = relative_error(actual, expected, axis=-1)
    wrong = np.argwhere(~(rows <= 4 * bound))
    assert not len(wrong), (
        f"{len(wrong)} of {rows.size} rows are wrong in an output of shape {actual.shape}; "
        f"the first, at [batch, query, head] {wrong[0]}, by {rows[tuple(wrong[0])]:.2e}"
    )
    if actual.size >= 1024:
        assert relative_error(actual, expected) <= bound


def assert_lse_close(actual, expected, bound=LSE_BOUND):
    assert (actual.dtype, actual.shape) == (np.float32, expected.shape)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=bound)
