"""Run-time scales, softcap, bias, score_mod and sinks, alone and with other features."""

import ml_dtypes
import numpy as np
import pytest

import calibrated
import fa4_mlir as fa4
import reference
import serving
from reference import BF16, BOUNDS, F16, gaussian, random_qkv
from serving import dense, int32, operands, packed, paged

F32 = np.float32
SINKS = F32([3, -1, 6, 0.5])


def mixed_batch():
    """Rows for the decode and the prefill kernel, with and without keys, and in no sequence."""
    queries = packed([1, 140, 0, 16, 40, 4, 17], "cu_seqlens_q", before=2, after=3)
    return queries, paged([333, 200, 20, 140, 25, 0, 0], 16)


@pytest.mark.parametrize("scale", [0.05, -0.2, 0, 1.5])
def test_run_time_scale(device, scale):
    serving.check(device, *mixed_batch(), causal=True, scale=np.array(scale, F32))


def test_a_new_run_time_scale_compiles_nothing(device):
    serving.check(device, *mixed_batch(), causal=True, scale=np.array(0.1, F32))
    with fa4.settings(allow_compile=False):
        serving.check(device, *mixed_batch(), causal=True, scale=np.array(0.07, F32))


@pytest.mark.parametrize("deviation", [1, 30, 3000])
def test_softcap_of_scores_below_near_and_far_beyond_the_cap(device, deviation):
    queries, keys = mixed_batch()
    q, k, v = operands(queries, keys, dtype=F16)
    options = queries.keywords | keys.keywords
    device.check(q * F16(deviation), k, v, **options, causal=True, softcap=30.0)


@pytest.mark.parametrize(
    ("dtype", "queries", "num_splits"),
    [(F32, 40, None), (BF16, 40, None), (F32, 40, 3), (F32, 6, 3), (BF16, 6, 3)],
)
def test_only_minus_infinity_in_a_bias_hides_a_key(device, dtype, queries, num_splits):
    """Three parts of 900 keys are unequal, and their log-sum-exps cannot tell by how much."""
    q, k, v = random_qkv(1, queries, 900)
    lowest = ml_dtypes.finfo(dtype).min
    bias = gaussian((1, 2, queries, 900), dtype, seed=3)
    bias[:, :, 0] = bias[:, :, 2, 500:] = bias[:, :, 5, :700] = -np.inf
    bias[:, :, 1] = bias[:, :, 2, :500] = bias[:, :, 3, :700] = bias[:, :, 4, 100:] = lowest
    out, lse = device.check(q, k, v, bias=bias, num_splits=num_splits)

    assert not out[:, 0].any()
    assert np.isneginf(lse[..., 0]).all()
    for row, keys in (1, 900), (2, 500):
        mean = reference.values(v[:, :keys]).mean(axis=1).repeat(2, axis=1)
        reference.assert_output_close(out[:, row], mean, BOUNDS[BF16])


@pytest.mark.parametrize(
    ("bias_shape", "dtype", "mask_shape"),
    [
        ((2, 1, 1, 203), F32, (2, 150, 203)),
        ((150, 203), F16, (2, 1, 1, 203)),
        ((2, 2, 150, 1), BF16, (150, 1)),
        ((203,), BF16, (2, 2, 150, 203)),
    ],
    ids=str,
)
def test_bias_and_mask_broadcast(device, bias_shape, dtype, mask_shape):
    bias, mask = gaussian(bias_shape, dtype, seed=3), gaussian(mask_shape, F32, seed=4) < 0.5
    device.check(*random_qkv(2, 150, 203), bias=bias, mask=mask)


def test_a_bias_with_strides_of_zero(device):
    qkv, row = random_qkv(2, 40, 200), gaussian((200,), F32, seed=3)
    bias = device.broadcast(device.put(row), (2, 2, 40, 200))
    results = fa4.attention(*map(device.put, qkv), bias=bias, return_lse=True)
    reference.assert_close(list(map(device.get, results)), reference.attention(*qkv, bias=row))


@pytest.mark.parametrize(
    "sinks", [SINKS, F32([1e4, np.finfo(F32).max, -np.inf, 30]), F32([-1e4] * 4)], ids=str
)
@pytest.mark.parametrize("num_splits", [None, 3])
def test_sinks(device, sinks, num_splits):
    queries, keys = mixed_batch()
    out, lse = serving.check(device, queries, keys, causal=True, sinks=sinks, num_splits=num_splits)
    without_keys = slice(*queries.keywords["cu_seqlens_q"][[5, 7]])
    assert not out[without_keys].any()
    reference.assert_lse_close(lse[:, without_keys], sinks[:, None].repeat(21, axis=1))
    assert np.isneginf(lse[:, ~queries.used]).all()


@pytest.mark.parametrize("scale", [0.3, -0.3])
def test_the_order_is_scale_softcap_bias_score_mod_mask(device, scale):
    """The score_mod would revive a key that had been masked before it, and a sink tops the cap."""
    queries, keys = mixed_batch()
    capacity = 16 * keys.keywords["page_table"].shape[1]
    serving.check(
        device,
        queries,
        keys,
        scale=np.array(scale, F32),
        softcap=2.0,
        bias=gaussian((7, 4, 140, capacity), F32, seed=3),
        score_mod=lambda score, b, h, i, j: np.maximum(1.5 * score, -1.0),
        mask_mod=lambda b, h, i, j: j != i,
        causal=True,
        sinks=SINKS,
    )


def test_minus_infinity_from_a_score_mod_hides_a_key(device):
    def score_mod(score, b, h, i, j):
        return np.where((j >= 2 * i + h) & (i != 7), 3 * np.tanh(score) - np.abs(score), -np.inf)

    out, _ = device.check(*random_qkv(1, 200, 300), score_mod=score_mod)
    assert not out[:, [7, *range(150, 200)]].any()


def relative_bias(table):
    """Distances below zero wrap, and those beyond the table read zero."""
    return lambda score, b, h, i, j: score + table[h, i - j]


@pytest.mark.parametrize("queries", [3, 150])
def test_a_score_mod_reads_zero_beyond_its_tensors(device, queries):
    """The simulator faults on any read outside a tensor."""
    table = gaussian((3, 37), F32, seed=3)
    qkv = random_qkv(2, queries, 203, heads=4, kv_heads=2)
    device.check(*qkv, score_mod=relative_bias(table))
    with fa4.settings(allow_compile=False):
        device.check(*qkv, score_mod=relative_bias(-2 * table))


def test_a_paged_nvfp4_cache(device):
    slopes, prefixes = F32([1 / 2, 1 / 8, 1 / 32, 1 / 128]), int32([4, 70, 0, 1, 9, 3, 3])
    serving.check(
        device,
        *mixed_batch(),
        ("nvfp4", "nvfp4"),
        softcap=3.0,
        score_mod=lambda s, b, h, i, j: s - slopes[h] * abs(i + fa4.query_offset(b) - j),
        mask_mod=lambda b, h, i, j: (j < prefixes[b]) | (abs(i + fa4.query_offset(b) - j) < 50),
        sinks=SINKS,
    )


@pytest.mark.parametrize("formats", [("fp8",) * 3, ("nvfp4", "nvfp4", None)], ids=str)
def test_quantized_queries_and_keys(device, formats):
    qkv = (
        dense(1, tokens).fill(heads, 128, format, seed=seed)
        for seed, (tokens, heads, format) in enumerate(
            zip((150, 400, 400), (4, 2, 2), formats, strict=True)
        )
    )
    bias = gaussian((150, 400), BF16, seed=3)
    device.check(*qkv, softcap=3.0, bias=bias, window=(200, 10), sinks=SINKS)


def test_what_calibration_removes_counts_under_a_softcap_and_against_sinks(device):
    # With lengths that are powers of two, means in float32 are exact, or nearly so.
    q, k, v = random_qkv(1, 128, 256, heads=4, kv_heads=2)
    q += gaussian((4, 128), seed=3)
    k += gaussian((2, 128), seed=4) * BF16(2)
    options = {"causal": True, "softcap": 4.0, "sinks": SINKS}
    reference.assert_close(
        device.attention(q, k, v, qk_format="nvfp4", **options),
        calibrated.attention(q, k, v, "nvfp4", **options),
    )


@pytest.mark.parametrize("options", [{"softcap": 4.0}, {"sinks": SINKS}], ids=["softcap", "sinks"])
def test_the_offset_of_k_changes_the_output(device, options):
    """Without these options it moves a row's scores alike, and so shows only in the LSE."""
    queries, keys = mixed_batch()
    q, k, v = operands(queries, keys, ("nvfp4", None))
    k = k._replace(offset=2 * gaussian((2, 128), F32, seed=3))
    options = options | queries.keywords | keys.keywords
    out = fa4.attention(*map(device.put_operand, (q, k, v)), **device.put_options(options))
    expected, _ = reference.attention(q, k, v, **options)
    reference.assert_output_close(device.get(out), expected, BOUNDS[BF16])
