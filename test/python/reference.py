"""Attention in float64, a quantizer, and the error bounds. None of it uses fa4."""

from types import SimpleNamespace
from typing import NamedTuple

import ml_dtypes
import numpy as np

import dropout
from closures import rebind

BF16, F16 = ml_dtypes.bfloat16, np.float16

# On the relative L2 error, by the type that probabilities are rounded to.
BOUNDS = {BF16: 4e-3, F16: 6e-4}
FP8_P_BOUND = 4e-2
LSE_BOUND = 1e-3
# From here on neighbouring float32 values are LSE_BOUND apart, so a few of those steps are allowed.
HUGE_LSE, HUGE_LSE_RELATIVE_BOUND = 2**13, 2**-22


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
    global_scale: float | np.ndarray
    format: str
    scale_layout: str = "row_major"
    offset: np.ndarray | None = None


E2M1, E4M3, E8M0 = ml_dtypes.float4_e2m1fn, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e8m0fnu
E5M2 = ml_dtypes.float8_e5m2
# The code, the block scale, the block, and what the default global scale divides by.
FORMATS = {
    "nvfp4": (E2M1, E4M3, 16, 2688),
    "mxfp4": (E2M1, E8M0, 32, None),
    "mxfp8": (E4M3, E8M0, 32, None),
    "fp8": (E4M3, None, 1, 448),
    "fp8_e5m2": (E5M2, None, 1, 57344),
}
# Its blocks are wider than many heads, so only the tests that name it take it.
ALL_FORMATS = FORMATS | {"fp8_block": (E4M3, np.float32, 128, None)}


@np.errstate(all="ignore")
def quantize(x, format, global_scale=None):
    """Step by step in float32. Codes in a block with a NaN scale are arbitrary."""
    code_type, scale_type, block, full_range = ALL_FORMATS[format]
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
    elif scale_type is not np.float32:
        scales = np.minimum(scales, 448) if scale_type else np.ones_like(scales)
    scales = np.where(finite.all(axis=-1), scales, np.nan).astype(scale_type or np.float32)
    rounded = scales.astype(np.float32)[..., None]
    ratios = np.where(blocks == 0, blocks, blocks * (1 / (rounded * global_scale)))
    ratios = np.where(rounded == 0, 0, ratios).clip(-top, top)
    codes = np.where(np.isnan(ratios), np.nan, ratios).astype(code_type)
    # E5M2 has several NaNs.
    nan = np.isnan(codes) if code_type is E5M2 else False
    codes = np.where(nan, np.uint8(0x7F), codes.view(np.uint8)).reshape(x.shape)
    if code_type is E2M1:
        codes = codes[..., 0::2] | codes[..., 1::2] << 4
    stored = scales.view(np.uint8) if scale_type in (E4M3, E8M0) else scales
    return Quantized(codes, scale_type and stored, float(global_scale), format)


def quantize_per_head(x, format, scales=None):
    """With a global scale for each sequence and head, which may broadcast from `[heads]`."""
    batch, _, heads, _ = x.shape
    given = np.broadcast_to(scales, (batch, heads))
    parts = [
        [quantize(x[b, :, h], format, given[b, h]) for h in range(heads)] for b in range(batch)
    ]

    def stack(name):
        return np.array([[getattr(part, name) for part in row] for row in parts])

    blocks = ALL_FORMATS[format][1] and stack("scales").swapaxes(1, 2)
    found = stack("global_scale").astype(np.float32) if scales is None else scales
    return Quantized(stack("codes").swapaxes(1, 2), blocks, found, format)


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
    code_type, scale_type, block, _ = ALL_FORMATS[x.format]
    if code_type is E2M1:
        nibbles = np.stack([x.codes & 15, x.codes >> 4], axis=-1)
        nibbles = nibbles.reshape(*x.codes.shape[:-1], 2 * x.codes.shape[-1])
        magnitudes = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6])[nibbles & 7]
        codes = np.where(nibbles & 8, -magnitudes, magnitudes)
    else:
        codes = x.codes.view(code_type).astype(np.float64)
    if scale_type:
        scales = x.scales
        if x.scale_layout == "interleaved":
            scales = scales[_interleaved_places(scales.shape)]
        codes *= np.repeat(scales.view(scale_type).astype(np.float64), block, axis=-1)
    scaled = codes * (
        x.global_scale[..., None, :, None] if np.ndim(x.global_scale) else x.global_scale
    )
    return scaled if x.offset is None else scaled + x.offset[..., None, :, :]


def as_multiplied(x, dtype):
    """Attention rounds the values of fp8_block to 16 bits, and those of no other format."""
    return values(x).astype(dtype) if getattr(x, "format", None) == "fp8_block" else x


def rotate(x, cos, sin, positions, *, interleaved):
    """A rotary embedding, as a product of complex numbers."""
    pairs, result = cos.shape[1], values(x)
    real, imaginary = (
        (slice(0, 2 * pairs, 2), slice(1, 2 * pairs, 2))
        if interleaved
        else (slice(pairs), slice(pairs, 2 * pairs))
    )
    turns = (values(cos) + 1j * values(sin))[positions][..., None, :]
    turned = (result[..., real] + 1j * result[..., imaginary]) * turns
    result[..., real], result[..., imaginary] = turned.real, turned.imag
    return result.astype(np.float32).astype(x.dtype)


def cosine(actual, expected):
    actual = actual.astype(np.float64)
    return np.vdot(actual, expected) / np.linalg.norm(actual) / np.linalg.norm(expected)


def attention(
    q, k, v, *, kv_lengths=None, page_table=None, cu_seqlens_q=None, cu_seqlens_k=None, **options
):
    """Returns the output and the log-sum-exp."""
    q, k, v = map(values, (q, k, v))
    if (tail := options.pop("key_tail", None)) is not None:
        k = np.concatenate([k, values(tail)], axis=-1)
    key_indices = options.pop("key_indices", None)
    descales = [options.pop(f"{name}_descale", None) for name in "qkv"]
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
        operands = (
            x if factors is None else x * factors[b].repeat(x.shape[1] // len(factors[b]))[:, None]
            for x, factors in zip((q[queries], keys[owned], vals[owned]), descales, strict=True)
        )
        listed = present[owned] * count_listings(key_indices, queries, len(present[owned]))
        out[queries], lse[queries] = _attend(b, *operands, listed, **options)
    return out, lse.swapaxes(-1, -2)


def count_listings(key_indices, queries, keys):
    """How often each of these queries lists each of so many keys."""
    if key_indices is None:
        return np.ones((1, keys))
    return (key_indices[queries][..., None] == np.arange(keys)).sum(axis=1)


@np.errstate(divide="ignore")
def repeat_and_hide(scores, listed, visible):
    return np.where((listed > 0) & visible, scores + np.log(listed), -np.inf)


def _span(offsets, b, tokens):
    start = np.clip(offsets[b], 0, tokens)
    return slice(start, np.clip(offsets[b + 1], start, tokens))


def _gather_pages(cache, pages):
    """The rows of these pages, zero where there is no such page, and which rows exist."""
    exists = (pages >= 0) & (pages < len(cache))
    rows = np.zeros((len(pages), *cache.shape[1:]))
    rows[exists] = cache[pages[exists]]
    return rows.reshape(-1, *cache.shape[2:]), np.repeat(exists, cache.shape[1])


class _Captured:
    """An array as a region reads it: negative indices wrap, and outside it all is zero."""

    def __init__(self, array):
        self._shape = array.shape
        self._padded = np.pad(array if array.dtype.kind in "biu" else values(array), (0, 1))

    def __getitem__(self, indices):
        indices = indices if isinstance(indices, tuple) else (indices,)
        places = (
            np.where((-size <= index) & (index < size), index % max(size, 1), size)
            for index, size in zip(indices, self._shape, strict=True)
        )
        return self._padded[tuple(places)]


class Grid:
    """The `[heads, queries, keys]` scores of sequence `b`."""

    def __init__(self, b, heads, queries, keys):
        self.shape = heads, queries, keys
        self._indices = np.int32(b), *np.indices(self.shape, np.int32, sparse=True)
        self._offset = np.int32(keys - queries)

    def call(self, mod, *score):
        stand_in = SimpleNamespace(query_offset=lambda b: self._offset)
        result = rebind(mod, _Captured, fa4=stand_in)(*score, *self._indices)
        return np.broadcast_to(result, self.shape)

    def read(self, tensor):
        """This sequence's part of what broadcasts to `[batch, heads, queries, keys]`."""
        tensor = np.array(tensor, ndmin=4, copy=None)
        axes = zip(self._indices, tensor.shape, strict=True)
        return _Captured(tensor)[tuple(0 if size == 1 else index for index, size in axes)]

    def visible(
        self, *, causal=False, window=(None, None), align="bottom_right", mask=None, mask_mod=None
    ):
        *_, query, key = self._indices
        ahead = key - query - {"bottom_right": self._offset, "top_left": 0}[align]
        left, right = (np.inf if side is None else side for side in window)
        keep = (-left <= ahead) & (ahead <= (min(right, 0) if causal else right))
        if mask is not None:
            keep = keep & self.read(mask)
        if mask_mod is not None:
            keep = keep & self.call(mask_mod)
        return np.broadcast_to(keep, self.shape)


def _attend(
    b,
    q,
    k,
    v,
    listed,
    *,
    scale=None,
    softcap=None,
    bias=None,
    score_mod=None,
    sinks=None,
    dropout_p=0,
    seed=None,
    **masks,
):
    """One sequence, as `[tokens, heads, dim]`. The log-sum-exp is `[queries, heads]`."""
    (queries, heads, dim), (keys, kv_heads, _) = q.shape, k.shape
    # What no query lists is never read.
    k, v = (np.where(listed.any(axis=0)[:, None, None], x, 0).swapaxes(0, 1) for x in (k, v))
    if kv_heads > 1:
        k, v = (x.repeat(heads // kv_heads, axis=0) for x in (k, v))
    grid = Grid(b, heads, queries, keys)

    scores = q.swapaxes(0, 1) @ k.swapaxes(1, 2) * (dim**-0.5 if scale is None else scale)
    if softcap is not None:
        scores = softcap * np.tanh(scores / softcap)
    # Scores are float32, in which a huge term absorbs the rest.
    if bias is not None:
        scores = values((scores + grid.read(bias)).astype(np.float32))
    if score_mod is not None:
        scores = values(grid.call(score_mod, scores).astype(np.float32))
    scores = repeat_and_hide(scores, listed, grid.visible(**masks))

    weights, lse = _softmax(scores, -np.inf if sinks is None else values(sinks)[:, None, None])
    weights = weights * dropout.factors(b, grid.shape, dropout_p, seed)
    return (weights @ v).swapaxes(0, 1), lse.T


@np.errstate(divide="ignore")
def _softmax(scores, sinks):
    """By the maximum and the sum, since a huge maximum absorbs the logarithm of the sum."""
    top = np.maximum(scores.max(axis=-1, keepdims=True, initial=-np.inf), sinks)
    top = np.where(np.isinf(top), 0, top)
    weights = np.exp(scores - top)
    total = weights.sum(axis=-1, keepdims=True) + np.exp(sinks - top)
    return weights / np.where(total == 0, 1, total), (top + np.log(total))[..., 0]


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
    huge = np.abs(expected) >= HUGE_LSE
    np.testing.assert_allclose(*np.where(huge, 0, [actual, expected]), rtol=0, atol=bound)
    np.testing.assert_allclose(
        actual[huge], expected[huge], rtol=HUGE_LSE_RELATIVE_BOUND, atol=bound
    )


def assert_close(actual, expected):
    """Of two pairs of an output and a log-sum-exp."""
    assert_output_close(actual[0], expected[0], BOUNDS[actual[0].dtype.type])
    assert_lse_close(actual[1], expected[1])
