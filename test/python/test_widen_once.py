"""A prefill with many rows reads 16-bit copies of its quantized operands."""

import numpy as np
import pytest

import calibrated
import fa4_mlir as fa4
import reference
import serving
from reference import BF16, F16, gaussian
from serving import int32
from test_low_precision import quantized_qkv

# 8 heads of one KV head make 1536 rows.
QUERIES, HEADS = 192, 8


@pytest.mark.parametrize(
    ("formats", "dtype"),
    [
        ((None, "nvfp4", "nvfp4"), BF16),
        ((None, "fp8", "nvfp4"), F16),
        ((None, "mxfp4", None), BF16),
        ((None, None, "fp8_e5m2"), F16),
        (("nvfp4", "nvfp4", "nvfp4"), BF16),
        (("nvfp4", "mxfp8", "fp8"), BF16),
    ],
    ids=str,
)
def test_formats(device, formats, dtype):
    qkv = quantized_qkv(formats, 2, QUERIES, 200, heads=HEADS, dim=64, dtype=dtype)
    device.check(*qkv, causal=True, wide_p=True)


def test_scales_for_each_token(device):
    q, k, v = (x[0] for x in reference.random_qkv(1, 2 * QUERIES, 300, heads=HEADS, dim=96))
    options = {"cu_seqlens_q": int32([0, 56, 2 * QUERIES]), "cu_seqlens_k": int32([0, 100, 300])}
    actual = device.attention(q, k, v, qk_format="nvfp4", causal=True, **options)
    rounded = (calibrated.rounded_by_token(x, "nvfp4") for x in (q, k))
    reference.assert_close(actual, reference.attention(*rounded, v, causal=True, **options))


@pytest.mark.parametrize(("page_size", "interleaved"), [(16, True), (1, False)])
def test_a_mixed_batch_over_pages(device, page_size, interleaved):
    queries, rows = [1, 3 * QUERIES, 0], serving.paged([70, 600, 5], page_size)
    k, v = (rows.fill(1, 64, "nvfp4", seed=seed) for seed in (1, 2))
    rows.keywords["page_table"][1, 32 // page_size] = -1
    q = gaussian((sum(queries), HEADS, 64), seed=3)
    offsets = int32(np.cumsum([0, *queries]))
    v = reference.interleave(v) if interleaved else v
    device.check(q, k, v, causal=True, cu_seqlens_q=offsets, **rows.keywords)


def test_rows_past_a_length_are_not_read(device):
    rows = serving.padded([150, 0], 260)
    k, v = (rows.fill(1, 64, "fp8", seed=seed) for seed in (1, 2))
    device.check(gaussian((2, QUERIES, HEADS, 64), seed=3), k, v, **rows.keywords)


@pytest.mark.parametrize(
    ("queries", "keys", "options", "launches"),
    [
        (QUERIES, 64, {}, 3),
        (QUERIES - 1, 64, {}, 1),
        (QUERIES, 4 * QUERIES, {"window": (9, 0)}, 3),
        (QUERIES, 4 * QUERIES + 1, {"window": (9, 0)}, 1),
    ],
)
def test_when_the_copies_are_made(queries, keys, options, launches):
    q, k, v = quantized_qkv((None, "nvfp4", "nvfp4"), 1, queries, keys, heads=HEADS, dim=64)
    with fa4.simulator("sm_90a") as simulator:
        fa4.attention(q, *(fa4.QuantizedTensor(*x[:4]) for x in (k, v)), **options)
        assert simulator.counters()["launches"] == launches
