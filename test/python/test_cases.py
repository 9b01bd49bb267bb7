"""Inputs that broke other attention kernels."""

import numpy as np
import pytest

import fa4_mlir as fa4
import reference
from reference import BF16, BOUNDS, random_qkv

DECODE_AND_PREFILL = pytest.mark.parametrize("queries", [3, 19])


def test_causal_mask_aligns_bottom_right(device):
    q, k, v = random_qkv(1, 5, 2)
    q[:] = 0
    v[0, 0], v[0, 1] = 1, 2
    out, lse = device.attention(q, k, v, causal=True)
    expected = np.broadcast_to(np.reshape([0, 0, 0, 1, 1.5], (1, 5, 1, 1)), out.shape)
    np.testing.assert_array_equal(out.astype(np.float32), expected)
    np.testing.assert_allclose(lse[0, 0], [-np.inf] * 3 + [0, np.log(2)], atol=1e-3)


@pytest.mark.parametrize("step", [2, -2, 10, -10])
def test_logits_that_drift(device, step):
    """A rise of 2 per tile stays under the threshold of a conditional rescale for a while."""
    keys = 1024
    q, k, v = random_qkv(1, 40, keys)
    q[..., 0] = 8
    k[0, :, 0, 0] = np.arange(keys) / 128 * step * np.sqrt(128) / 8
    device.check(q, k, v)


def needles(keys, targets):
    """Query i matches the key `targets[i]` by about 45 logits, and no other by much."""
    _, k, v = random_qkv(1, 0, keys)
    k = np.where(k > 0, 1, -1).astype(BF16)
    return np.repeat(k[:, targets] * BF16(4), 2, axis=2), k, v


def test_needle_at_every_position(device):
    targets = np.arange(400)[::-1]
    q, k, v = needles(400, targets)
    out, _ = device.check(q, k, v)
    reference.assert_output_close(out[:, :, :1], reference.values(v[:, targets]), BOUNDS[BF16])


@pytest.mark.parametrize("queries", [400, 270])
def test_needle_is_the_last_visible_key(device, queries):
    targets = np.arange(400 - queries, 400)
    q, k, v = needles(400, targets)
    out, _ = device.check(q, k, v, causal=True)
    reference.assert_output_close(out[:, :, :1], reference.values(v[:, targets]), BOUNDS[BF16])


@pytest.mark.parametrize("queries", [400, 270])
def test_needle_is_the_first_hidden_key(device, queries):
    q, k, v = needles(400, np.minimum(np.arange(400 - queries, 400) + 1, 399))
    _, lse = device.check(q, k, v, causal=True)
    assert lse[..., :-1].max() < 30


def test_large_q_over_small_nvfp4_k(device):
    q, k, v = random_qkv(1, 40, 200)
    device.check(q * BF16(1e5), reference.quantize(k * BF16(1e-5), "nvfp4"), v)


@DECODE_AND_PREFILL
def test_lse_of_uniform_attention(device, queries):
    q, k, v = random_qkv(1, queries, 256)
    _, lse = device.attention(np.zeros_like(q), k, v)
    np.testing.assert_allclose(lse, 5.5452, atol=1e-3)


@pytest.mark.parametrize("dim", [72, 104])
def test_guards_around_the_output(device, dim):
    qkv = random_qkv(2, 130, 140, dim=dim)
    inside = np.s_[1:-1, 1:-1, 1:-1, 8 : 8 + dim]
    guarded = device.put(np.full((4, 132, 4, 136), -77, BF16))
    fa4.attention(*map(device.put, qkv), out=guarded[inside])

    after = device.get(guarded)
    reference.assert_output_close(after[inside], reference.attention(*qkv)[0], BOUNDS[BF16])
    after[inside] = -77
    assert (after == -77).all()


@DECODE_AND_PREFILL
def test_offsets_past_two_to_the_31(device, queries):
    q, k, v = random_qkv(1, queries, 2176)
    fused = device.strided((1, 2176, 2, 128), (0, 2**20, 128, 1))
    fused[:, :, :1], fused[:, :, 1:] = device.put(k), device.put(v)
    out, _ = fa4.attention(device.put(q), fused[:, :, :1], fused[:, :, 1:], return_lse=True)
    np.testing.assert_array_equal(device.get(out), device.check(q, k, v)[0])


def test_batch_stride_zero_and_then_an_ordinary_batch(device):
    q, k, v = random_qkv(2, 40, 140)
    shared = (device.broadcast(device.put(x[:1]), x.shape) for x in (k, v))
    out, _ = fa4.attention(device.put(q), *shared, return_lse=True)
    expected, _ = reference.attention(q, k[[0, 0]], v[[0, 0]])
    reference.assert_output_close(device.get(out), expected, BOUNDS[BF16])
    device.check(q, k, v)


def test_memory_past_the_last_key_is_ignored(device):
    q, k, v = random_qkv(2, 40, 200)
    k[:, 77:] = v[:, 77:] = np.nan
    out, _ = fa4.attention(
        device.put(q), device.put(k)[:, :77], device.put(v)[:, :77], return_lse=True
    )
    expected, _ = reference.attention(q, k[:, :77], v[:, :77])
    reference.assert_output_close(device.get(out), expected, BOUNDS[BF16])


@pytest.mark.parametrize("key", range(4, 128, 8))
@DECODE_AND_PREFILL
def test_nan_in_a_key_reaches_the_output(device, key, queries):
    q, k, v = random_qkv(1, queries, 128)
    k[0, key, 0, 5] = np.nan
    out, lse = device.attention(q, k, v)
    assert np.isnan(out.astype(np.float32)).all()
    assert np.isnan(lse).all()
