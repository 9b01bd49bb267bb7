"""Global scales that differ by head, or by sequence and head."""

import numpy as np
import pytest

import fa4_mlir as fa4
import reference
from reference import BF16, gaussian, quantize_per_head, random_qkv
from serving import int32
from test_quantize import assert_same_bytes


def uneven(x, seed, spread=1.0):
    """Each sequence and head has its own magnitude."""
    sizes = np.exp(spread * gaussian((len(x), 1, x.shape[2], 1), np.float32, seed=seed))
    return (x.astype(np.float32) * sizes).astype(BF16)


@pytest.mark.parametrize("format", ["fp8", "fp8_e5m2", "nvfp4"])
@pytest.mark.parametrize("given", [None, (3,), (2, 3)], ids=str)
def test_quantize(device, format, given):
    x = uneven(gaussian((2, 150, 3, 64), seed=1), seed=2, spread=3)
    scales = given and np.exp(gaussian(given, np.float32, seed=3)) / 50
    options = {"global_scale": device.put(scales)} if given else {"per_head": True}
    actual, expected = (
        fa4.quantize(device.put(x), format, **options),
        quantize_per_head(x, format, scales),
    )
    assert_same_bytes(device.get_quantized(actual), expected)
    np.testing.assert_allclose(device.get(actual.dequantize()), reference.values(expected), 1e-6)


@pytest.mark.parametrize("queries", [2, 150])
@pytest.mark.parametrize(
    "formats",
    [("fp8", "fp8", "fp8"), (None, "fp8_e5m2", "fp8_e5m2"), (None, "fp8", "nvfp4")],
    ids=str,
)
def test_attention(device, formats, queries):
    qkv = random_qkv(2, queries, 200, heads=4, kv_heads=2, dim=64)
    operands = [
        quantize_per_head(uneven(x, seed, 0.5), format) if format else x
        for seed, (x, format) in enumerate(zip(qkv, formats, strict=True))
    ]
    # Hopper's FP8 MMA sums in few bits, which shows in the LSE of larger scores.
    device.check(*operands, causal=True, kv_lengths=int32([200, 170]), scale=1 / 16)


@pytest.mark.parametrize("queries", [[1, 1, 2], [3, 150, 40]], ids=str)
@pytest.mark.parametrize("q_format", [None, "fp8"])
def test_descales_of_a_paged_batch(device, queries, q_format):
    q, k, v = random_qkv(12, sum(queries), 32, heads=4, kv_heads=2, dim=64)
    q = reference.quantize(q[0], q_format) if q_format else q[0]
    descales = {
        f"{name}_descale": np.exp(gaussian((3, 2), np.float32, seed=seed) / 2)
        for seed, name in enumerate("qkv")
    }
    device.check(
        q,
        reference.quantize(k, "fp8"),
        reference.quantize(v, "fp8"),
        causal=True,
        cu_seqlens_q=int32(np.cumsum([0, *queries])),
        kv_lengths=int32([100, 160, 55]),
        page_table=int32([[3, 1, 4, 0, 0], [5, 9, 2, 6, 7], [11, 8, 0, 0, 0]]),
        **descales,
    )


def test_a_descale_of_the_wrong_shape_is_refused():
    with fa4.simulator("sm_90a"), pytest.raises(ValueError, match="k_descale's batch must be 1"):
        fa4.attention(*random_qkv(), k_descale=np.ones((2, 1), np.float32))


def test_a_paged_cache_with_a_scale_for_each_head(device):
    q, k, v = random_qkv(1, 3, 40, heads=4, kv_heads=2, dim=64)
    empty, table = np.zeros((4, 16, 2, 64), np.float32), int32([[2, 0, 3]])
    scales = np.float32([0.02, 3]), np.float32([50, 0.01])
    caches = [device.put_operand(quantize_per_head(empty, "fp8", x)) for x in scales]
    slots = (16 * table.repeat(16, axis=1) + np.arange(48) % 16)[:, :40].astype(np.int32)
    fa4.append(*caches, device.put(k), device.put(v), device.put(slots))
    indices = device.put_options({"page_table": table, "kv_lengths": int32([40])})
    out = device.get(fa4.attention(device.put(q), *caches, **indices))
    stored = (quantize_per_head(x, "fp8", own) for x, own in zip((k, v), scales, strict=True))
    reference.assert_output_close(out, reference.attention(q, *stored)[0], reference.BOUNDS[BF16])


def test_append_takes_the_scale_and_offset_of_the_page(device):
    k, v = (gaussian((3, 8, 2, 64), seed=seed) for seed in (4, 5))
    scales, offset = (
        np.exp(gaussian((3, 2), np.float32, seed=6)) / 99,
        gaussian((3, 2, 64), np.float32, seed=7),
    )
    empty = quantize_per_head(np.zeros(k.shape, np.float32), "nvfp4", scales)
    caches = device.put_operand(empty._replace(offset=offset)), device.put_operand(empty)
    slots = np.arange(24, dtype=np.int32)[::-1]
    tokens = (device.put(x.reshape(24, 2, 64)[slots]) for x in (k, v))
    fa4.append(*caches, *tokens, device.put(slots))
    for cache, x in zip(caches, (k.astype(np.float32) - offset[:, None], v), strict=True):
        assert_same_bytes(device.get_quantized(cache), quantize_per_head(x, "nvfp4", scales))


@pytest.mark.parametrize(
    ("shape", "options", "message"),
    [
        ((2, 5, 3, 32), {"global_scale": np.ones(2, np.float32)}, r"\[heads\], \[batch, heads\]"),
        ((2, 5, 3, 32), {"global_scale": np.float32([1, -1, 1])}, "must be positive"),
        ((2, 5, 3, 32), {"global_scale": 1.0, "per_head": True}, "per_head must be False"),
        ((5, 3, 32), {"per_head": True}, "x must have rank 4"),
    ],
)
def test_bad_scales_are_refused(shape, options, message):
    with fa4.simulator("sm_90a"), pytest.raises(ValueError, match=message):
        fa4.quantize(np.zeros(shape, BF16), "fp8", **options)
