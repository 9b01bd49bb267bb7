"""Lengths, packed batches, pages and decode, one feature at a time."""

import numpy as np
import pytest

import fa4_mlir as fa4
import reference
import serving
from reference import BF16, BOUNDS, FORMATS, gaussian, random_qkv
from serving import dense, int32, operands, packed, padded, paged

DECODE_AND_PREFILL = pytest.mark.parametrize("queries", [1, 19])


@DECODE_AND_PREFILL
def test_nan_past_each_length_is_as_zeros(device, queries):
    keys = padded([5, 77, 127], 128)
    q, k, v = operands(dense(3, queries), keys)
    with_nan = device.check(q, k, v, **keys.keywords)
    k[~keys.used] = v[~keys.used] = 0
    for actual, expected in zip(with_nan, device.attention(q, k, v, **keys.keywords), strict=True):
        np.testing.assert_array_equal(actual, expected)


@DECODE_AND_PREFILL
def test_fourteen_heads_over_two(device, queries):
    device.check(*random_qkv(2, queries, 300, heads=14, kv_heads=2), causal=True)


def test_packed_sequences_without_queries_or_keys(device):
    queries, keys = packed([0, 130, 7], "cu_seqlens_q"), packed([40, 130, 0], "cu_seqlens_k")
    out, lse = serving.check(device, queries, keys)
    assert not out[130:].any()
    assert np.isneginf(lse[:, 130:]).all()


def test_packed_rows_in_no_sequence_are_zero(device):
    queries = packed([3, 40], "cu_seqlens_q", before=2, after=150)
    keys = packed([50, 9], "cu_seqlens_k", before=1, after=3)
    out, lse = serving.check(device, queries, keys)
    assert not out[~queries.used].any()
    assert np.isneginf(lse[:, ~queries.used]).all()


def test_offsets_are_clamped(device):
    q, k, v = (x[0] for x in random_qkv(1, 60, 200, heads=4, kv_heads=2))
    q_offsets, k_offsets = int32([-5, 3, 30, 2**31 - 1]), int32([-(2**31), 150, 20, 999])
    device.check(q, k, v, cu_seqlens_q=q_offsets, cu_seqlens_k=k_offsets)


@DECODE_AND_PREFILL
def test_lengths_are_clamped(device, queries):
    serving.check(device, dense(4, queries), padded([-3, 0, 101, 2**31 - 1], 100))


def test_lengths_limit_packed_keys_under_dense_queries(device):
    keys = packed([140, 30, 20], "cu_seqlens_k", lengths=[131, 500, 0])
    serving.check(device, dense(3, 2), keys, causal=True)


@pytest.mark.parametrize("format", [None, *FORMATS])
def test_prefill_and_decode_in_one_paged_call(device, format):
    queries = packed([1, 140, 0, 16, 17, 4], "cu_seqlens_q")
    keys = paged([333, 150, 20, 16, 70, 2], 16)
    serving.check(device, queries, keys, (format, format), causal=True)


@pytest.mark.parametrize("page_size", [16, 64, 512])
def test_page_sizes(device, page_size):
    serving.check(device, dense(3, 1), paged([600, 0, 129], page_size), ("nvfp4", "nvfp4"))


def test_pages_out_of_range_hide_their_keys_but_keep_positions(device):
    queries, keys = packed([40, 3, 1], "cu_seqlens_q"), paged([100, 150, 20], 16)
    table = keys.keywords["page_table"]
    table[0, [0, 5]], table[1, 9], table[2] = (-1, len(keys.used)), 2**31 - 1, -(2**31)
    out, _ = serving.check(device, queries, keys, causal=True)
    assert not out[-1].any()


def test_sequences_share_pages(device):
    keys = paged([160, 90], 16)
    keys.keywords["page_table"][1, :4] = keys.keywords["page_table"][0, :4]
    serving.check(device, dense(2, 1), keys, ("nvfp4", "nvfp4"))


@pytest.mark.parametrize("queries", [3, 16])
def test_speculative_decode(device, queries):
    serving.check(device, dense(3, queries), paged([300, 2, 129], 32), causal=True)


@pytest.mark.parametrize("num_splits", [1, 3, 64])
def test_splits(device, num_splits):
    serving.check(device, dense(3, 1), padded([900, 1, 0], 1000), num_splits=num_splits)


def test_long_sequences_among_more_short_ones_than_a_warp_has_lanes(device):
    lengths = [index % 5 * 9 for index in range(70)]
    lengths[3], lengths[40], lengths[69] = 1500, 700, 2100
    serving.check(device, dense(70, 1), paged(lengths, 16))


def test_a_bound_on_packed_queries(device):
    queries, keys = packed([1, 3, 0, 2], "cu_seqlens_q", after=2), paged([200, 3, 9, 1], 16)
    serving.check(device, queries, keys, causal=True, max_seqlen_q=3, max_seqlen_k=200)


def test_a_broken_bound_spares_the_other_sequences(device):
    queries, keys = packed([2, 40, 3], "cu_seqlens_q"), paged([200, 50, 9], 16)
    qkv, options = operands(queries, keys), queries.keywords | keys.keywords | {"causal": True}
    out, _ = device.attention(*qkv, **options, max_seqlen_q=3)
    expected, _ = reference.attention(*qkv, **options)
    others = np.r_[:2, 42:45]
    reference.assert_output_close(out[others], expected[others], BOUNDS[BF16])


@pytest.mark.parametrize("counts", [[], [0, 0]], ids=str)
def test_no_queries(device, counts):
    keys = paged([20] * len(counts), 16)
    out, lse = serving.check(device, packed(counts, "cu_seqlens_q"), keys, causal=True)
    assert (out.shape, lse.shape) == ((0, 4, 128), (4, 0))


def test_no_pages(device):
    q, k, v = operands(dense(2, 1), dense(0, 16))
    out, _ = device.check(q, k, v, kv_lengths=int32([5, 0]), page_table=int32([[0], [0]]))
    assert not out.any()


def test_the_nvfp4_cache_of_vllm(device):
    queries, keys = packed([1, 30], "cu_seqlens_q"), paged([301, 70], 16)
    q, k, v = operands(queries, keys, ("nvfp4", "nvfp4"))
    v = reference.interleave(v)
    device.check(q, k, v, head_major=True, causal=True, **queries.keywords, **keys.keywords)


@pytest.mark.parametrize(("format", "dim"), [("nvfp4", 128), ("mxfp4", 96), ("mxfp8", 32)])
def test_dequantize_honours_interleaved_scales(device, format, dim):
    x = dense(3, 8).fill(2, dim, format, seed=0)
    stored = device.put_operand(reference.interleave(x), head_major=True)
    expected = device.get(device.put_operand(x).dequantize())
    np.testing.assert_array_equal(device.get(stored.dequantize()), expected)


def test_the_reference_interleaves_as_flashinfer_does():
    x = dense(2, 16).fill(3, 128, "nvfp4", seed=0)
    by_head = reference.interleave(x).scales.swapaxes(1, 2).reshape(2, 3, -1)
    for t, s in np.ndindex(16, 8):
        np.testing.assert_array_equal(
            by_head[..., t // 4 * 32 + 4 * s + t % 4], x.scales[:, t, :, s]
        )


def test_the_offset_of_a_paged_k_shows_in_the_lse(device):
    queries, keys = packed([1, 30], "cu_seqlens_q"), paged([100, 70], 16)
    q, k, v = operands(queries, keys, ("nvfp4", None))
    offset, indices = gaussian((2, 128), np.float32, seed=3), queries.keywords | keys.keywords
    parts = device.put(k.codes), device.put(k.scales), k.global_scale, k.format
    out, lse = fa4.attention(
        device.put(q),
        fa4.QuantizedTensor(*parts, offset=device.put(offset)),
        device.put(v),
        return_lse=True,
        **{name: device.put(x) for name, x in indices.items()},
    )
    expected, expected_lse = reference.attention(q, reference.values(k) + offset, v, **indices)
    reference.assert_output_close(device.get(out), expected, BOUNDS[BF16])
    reference.assert_lse_close(device.get(lse), expected_lse)


@pytest.mark.parametrize("layout", ["padded", "packed"])
def test_calibration_sees_only_valid_tokens(device, layout):
    queries, keys = dense(2, 40), padded([150, 70], 200)
    if layout == "packed":
        queries = packed([40, 30], "cu_seqlens_q", after=9)
        keys = packed([150, 90], "cu_seqlens_k", after=20, lengths=[150, 70])
    (q, k, v), indices = operands(queries, keys), queries.keywords | keys.keywords
    with_nan, _ = device.attention(q, k, v, qk_format="nvfp4", **indices)
    assert reference.cosine(with_nan, reference.attention(q, k, v, **indices)[0]) > 0.98
    q[~queries.used] = k[~keys.used] = v[~keys.used] = 1e4
    with_large, _ = device.attention(q, k, v, qk_format="nvfp4", **indices)
    np.testing.assert_array_equal(with_large, with_nan)


@pytest.mark.parametrize("switches", [(False, True), (True, False)], ids=str)
def test_l2_switches_change_no_bit(device, switches):
    qkv = random_qkv(2, 300, 300, heads=4, kv_heads=2)
    out, _ = device.check(*qkv, causal=True, l2_order=switches[0], l2_hints=switches[1])
    np.testing.assert_array_equal(out, device.attention(*qkv, causal=True)[0])
