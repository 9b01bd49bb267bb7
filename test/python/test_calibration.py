"""`qk_format`, and a cache with a fixed offset."""

import numpy as np
import pytest

import calibrated
import fa4_mlir as fa4
import reference
from reference import BF16, F16, FORMATS, cosine, gaussian, random_qkv


def shifted(x, deviations, seed):
    """Every channel of every head is offset, up or down."""
    signs = np.sign(gaussian(x.shape[2:], np.float32, seed=seed))
    return (x.astype(np.float32) + deviations * signs).astype(x.dtype)


def offset_qkv(q_offset, k_offset, *lengths, **options):
    q, k, v = random_qkv(*lengths, **options)
    return shifted(q, q_offset, seed=10), shifted(k, k_offset, seed=11), v


@pytest.mark.parametrize(
    ("q_offset", "k_offset", "least"), [(0, 0, 0.989), (0, 8, 0.985), (2, 0, 0.985)]
)
def test_nvfp4_accuracy(device, q_offset, k_offset, least):
    qkv = offset_qkv(q_offset, k_offset, 1, 1024, 1024, heads=8, kv_heads=8)
    expected, expected_lse = reference.attention(*qkv)
    out, lse = device.attention(*qkv, qk_format="nvfp4")
    assert cosine(out, expected) >= least
    if not q_offset:
        reference.assert_lse_close(lse, expected_lse, 0.1)

    plain, _ = device.attention(*qkv, qk_format="nvfp4", calibrate=False)
    assert (cosine(plain, expected) >= least) == (not q_offset and not k_offset)


@pytest.mark.parametrize(("q_offset", "k_offset"), [(0, 0), (2, 8)])
def test_nvfp4_accuracy_of_the_last_causal_rows(device, q_offset, k_offset):
    """Those have the fewest exact scores. Means of the whole sequence would give 0.136."""
    qkv = offset_qkv(q_offset, k_offset, 1, 1024, 1024, heads=2, kv_heads=2)
    out, _ = device.attention(*qkv, qk_format="nvfp4", causal=True)
    expected, _ = reference.attention(*qkv, causal=True)
    assert 0.05 < reference.relative_error(out[:, 512:], expected[:, 512:]) < 1.1 * 0.136


@pytest.mark.parametrize(
    ("format", "v_format", "dim", "dtype", "causal", "scale"),
    [
        ("nvfp4", None, 128, BF16, True, 0.09),
        ("nvfp4", "fp8", 128, BF16, False, 0.09),
        ("nvfp4", "nvfp4", 96, BF16, False, -0.1),
        ("nvfp4", None, 256, BF16, True, 0.06),
        ("mxfp4", None, 64, F16, True, 0.1),
        ("mxfp8", "mxfp8", 128, BF16, False, 0.09),
        ("mxfp8", "fp8", 192, BF16, True, 0.07),
        ("fp8", None, 64, BF16, False, 0.1),
        ("fp8", None, 256, F16, True, 0.06),
        ("fp8", "fp8", 128, BF16, True, 0.09),
        ("fp8", "fp8", 256, BF16, False, 0.06),
    ],
)
def test_against_a_model_of_it(device, format, v_format, dim, dtype, causal, scale):
    # With lengths that are powers of two, means in float32 are exact, or nearly so.
    q, k, v = offset_qkv(1, 2, 2, 128, 512, heads=4, kv_heads=2, dim=dim, dtype=dtype)
    v = reference.quantize(v, v_format) if v_format else v
    options = {"scale": scale, "causal": True} if causal else {"scale": scale}
    out, lse = device.attention(q, k, v, qk_format=format, **options)
    expected, expected_lse = calibrated.attention(q, k, v, format, **options)
    assert out.dtype == dtype
    bound = reference.FP8_P_BOUND if v_format == "fp8" else reference.BOUNDS[BF16]
    reference.assert_output_close(out, expected, bound)
    reference.assert_lse_close(lse, expected_lse)


@pytest.mark.parametrize(
    "lengths", [(1, 3, 0), (1, 0, 3), (0, 3, 3), (1, 1, 1), (1, 1, 4500)], ids=str
)
def test_one_query_or_key_loses_nothing(device, lengths):
    """It is its own mean, so all of each score is in the float32 terms."""
    qkv = offset_qkv(1, 3, *lengths)
    out, lse = device.attention(*qkv, qk_format="nvfp4", causal=True)
    expected, expected_lse = reference.attention(*qkv, causal=True)
    reference.assert_output_close(out, expected, reference.BOUNDS[BF16])
    reference.assert_lse_close(lse, expected_lse)


@pytest.mark.parametrize("format", FORMATS)
def test_sequences_and_heads_do_not_affect_each_other(device, format):
    q, k, v = offset_qkv(1, 3, 2, 70, 150, heads=2, kv_heads=2)
    before, _ = device.attention(q, k, v, qk_format=format)
    for x in q, k:
        x[1] *= 1000
        x[0, :, 1] = np.nan
    after, _ = device.attention(q, k, v, qk_format=format)
    assert before[0, :, 0].tobytes() == after[0, :, 0].tobytes()


def test_nan_spoils_only_the_rows_that_see_it(device):
    q, k, v = offset_qkv(1, 3, 1, 150, 150)
    q[0, 7, :, 3], k[0, 140, :, 5] = np.nan, np.nan
    out, _ = device.attention(q, k, v, qk_format="nvfp4", causal=True)
    spoiled = np.isnan(out.astype(np.float32)).any(axis=(0, 2, 3))
    assert np.flatnonzero(spoiled).tolist() == [7, *range(140, 150)]


@pytest.mark.parametrize("query", ["bfloat16", "qk_format", "quantized"])
def test_cache_with_a_fixed_offset(device, query):
    q, k, v = offset_qkv(0, 8, 2, 100, 1024, heads=4, kv_heads=2)
    # As a server would: from a few tokens, for every sequence.
    offset = device.put(k[0, :256].astype(np.float32).mean(axis=0))
    options = {"qk_format": "nvfp4"} if query == "qk_format" else {}
    q = reference.quantize(q, "nvfp4") if query == "quantized" else q
    expected, expected_lse = reference.attention(q, k, v)

    def attend(cache):
        operands = device.put_operand(q), cache, device.put(v)
        return map(device.get, fa4.attention(*operands, return_lse=True, **options))

    out, lse = attend(fa4.quantize(device.put(k), "nvfp4", offset=offset))
    assert cosine(out, expected) >= 0.985
    reference.assert_lse_close(lse, expected_lse, 0.1)
    plain, _ = attend(fa4.quantize(device.put(k), "nvfp4"))
    assert cosine(plain, expected) < 0.9
