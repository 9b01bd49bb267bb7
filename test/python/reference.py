"""Attention in float64, an FP4 quantizer, and the error bounds. None of it uses fa4."""

from typing import NamedTuple

import ml_dtypes
import numpy as np

BF16, F16 = ml_dtypes.bfloat16, np.float16

# On the relative L2 error, by the type that probabilities are rounded to.
BOUNDS = {BF16: 4e-3, F16: 6e-4}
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
    scales: np.ndarray
    global_scale: float
    format: str


_SCALE_TYPES = {"nvfp4": ml_dtypes.float8_e4m3fn, "mxfp4": ml_dtypes.float8_e8m0fnu}
_BLOCKS = {"nvfp4": 16, "mxfp4": 32}


def quantize(x, format, global_scale=None):
    block = _BLOCKS[format]
    blocks = x.astype(np.float32).reshape(*x.shape[:-1], x.shape[-1] // block, block)
    if global_scale is None:
        largest = np.abs(blocks).max(initial=0)
        global_scale = largest / 2688 if format == "nvfp4" and largest else 1
    global_scale = np.float32(global_scale)

    scales = np.abs(blocks).max(axis=-1) / (6 * global_scale)
    if format == "nvfp4":
        scales = np.minimum(scales, 448)
    else:
        scales = np.exp2(np.ceil(np.log2(np.maximum(scales, 2.0**-127), dtype=np.float64)))
    scales = scales.astype(_SCALE_TYPES[format])

    step = (scales.astype(np.float32) * global_scale)[..., None]
    ratios = np.divide(blocks, step, out=np.zeros_like(blocks), where=step > 0)
    codes = ratios.clip(-6, 6).astype(ml_dtypes.float4_e2m1fn).view(np.uint8).reshape(x.shape)
    packed = codes[..., 0::2] | codes[..., 1::2] << 4
    return Quantized(packed, scales.view(np.uint8), float(global_scale), format)


def values(x):
    """What an array or a Quantized stands for, in float64."""
    if not isinstance(x, Quantized):
        return x.astype(np.float64)
    nibbles = np.stack([x.codes & 15, x.codes >> 4], axis=-1)
    nibbles = nibbles.reshape(*x.codes.shape[:-1], 2 * x.codes.shape[-1])
    magnitudes = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6])[nibbles & 7]
    scales = x.scales.view(_SCALE_TYPES[x.format]).astype(np.float64)
    scales = np.repeat(scales, _BLOCKS[x.format], axis=-1)
    return np.where(nibbles & 8, -magnitudes, magnitudes) * scales * x.global_scale


def attention(q, k, v, *, causal=False, scale=None):
    """Returns the output and the log-sum-exp."""
    q, k, v = (values(x).swapaxes(1, 2) for x in (q, k, v))
    (_, heads, queries, dim), (_, kv_heads, keys, _) = q.shape, k.shape
    k, v = (np.repeat(x, heads // kv_heads, axis=1) for x in (k, v))

    scores = q @ k.swapaxes(2, 3) * (dim**-0.5 if scale is None else scale)
    if causal:
        scores = np.where(np.tri(queries, keys, keys - queries, dtype=bool), scores, -np.inf)
    lse = np.logaddexp.reduce(scores, axis=-1, initial=-np.inf)
    weights = np.exp(scores - np.where(np.isinf(lse), 0, lse)[..., None])
    return (weights @ v).swapaxes(1, 2), lse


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


def assert_lse_close(actual, expected):
    assert (actual.dtype, actual.shape) == (np.float32, expected.shape)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=LSE_BOUND)
