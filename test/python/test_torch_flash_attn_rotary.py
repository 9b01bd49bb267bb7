"""The rotary embedding of `flash_attn_with_kvcache`, against a product of complex numbers."""

import numpy as np
import pytest
import torch

import reference
from fa4_mlir import flash_attn, flash_attn_interface
from reference import BF16, E4M3, gaussian, random_qkv
from serving import int32
from tensors import array, assert_output, one_chip, tensor


def tables(length, pairs):
    angles = np.random.default_rng(0).uniform(0, 2 * np.pi, (length, pairs))
    return np.cos(angles).astype(BF16), np.sin(angles).astype(BF16)


@pytest.mark.parametrize(
    ("dim", "pairs", "interleaved", "causal", "compile"),
    [(64, 32, True, True, False), (64, 8, False, False, True), (59, 24, False, True, False)],
)
def test_queries_and_new_keys_are_rotated(device, dim, pairs, interleaved, causal, compile):
    (q, k, v), (_, *caches) = random_qkv(2, 3, 3, dim=dim), random_qkv(2, 1, 40, dim=dim, seed=1)
    lengths, (cos, sin) = int32([31, 4]), tables(40, pairs)
    inputs = [tensor(x, device) for x in (q, *caches, k, v, cos, sin, lengths)]
    function = flash_attn.flash_attn_with_kvcache
    if compile:
        function = torch.compile(function, fullgraph=True, dynamic=True, backend="aot_eager")
    out = function(*inputs, causal=causal, rotary_interleaved=interleaved)

    positions = lengths[:, None] + np.arange(3)
    of_queries = positions if causal else lengths[:, None]
    q = reference.rotate(q, cos, sin, of_queries, interleaved=interleaved)
    k = reference.rotate(k, cos, sin, positions, interleaved=interleaved)
    for cache, new, actual in zip(caches, (k, v), inputs[1:], strict=False):
        cache[[[0], [1]], positions] = new
        np.testing.assert_array_equal(array(actual), cache)
    assert_output(out, reference.attention(q, *caches, causal=causal, kv_lengths=lengths + 3)[0])


@one_chip
def test_keys_are_rotated_by_the_append(device, written):
    (q, k, v), (_, *caches) = random_qkv(2, 3, 3, dim=64), random_qkv(2, 1, 40, dim=64, seed=1)
    inputs = [tensor(x, device) for x in (q, *caches, k, v, *tables(32, 32), int32([30, 4]))]
    out = flash_attn.flash_attn_with_kvcache(*inputs, causal=True)
    ops = [[op.name for op in function.ops] for function in written]
    assert ops == [["rotate"], ["rotate", "append", "append"], ["attention"]]
    # The tables end before the first sequence's last token.
    assert out[0].isnan().all() and out[1].isfinite().all()
    np.testing.assert_array_equal(array(inputs[1][0]), caches[0][0])


@one_chip
@pytest.mark.parametrize("stored", [BF16, E4M3])
def test_packed_tokens_in_pages_at_positions_of_their_own(device, stored):
    def rounded(x):
        return x.astype(stored).astype(BF16)

    def put(x):
        return tensor(x, device).to(getattr(torch, np.dtype(stored).name))

    q, k, v = (rounded(gaussian((6, heads, 64), seed=n)) for n, heads in enumerate((2, 1, 1)))
    caches = [rounded(x) for x in random_qkv(9, 1, 4, dim=64, seed=1)[1:]]
    cos, sin = map(rounded, tables(20, 16))
    table, rows = int32([[0, 1, 2], [8, 3, 5], [4, 7, 6]]), int32([2, 1])
    # The last token is in no sequence.
    starts, lengths, first = int32([0, 2, 5]), int32([7, 3]), int32([11, 0])
    indices = {
        "cache_seqlens": lengths,
        "cache_batch_idx": rows,
        "page_table": table,
        "cu_seqlens_q": starts,
        "cu_seqlens_k_new": starts,
        "rotary_seqlens": first,
    }
    given = [put(x) for x in caches]
    out, lse, *_ = flash_attn_interface.flash_attn_with_kvcache(
        *(put(q), *given, put(k), put(v), None, put(cos), put(sin)),
        causal=True,
        return_softmax_lse=True,
        **{name: tensor(x, device) for name, x in indices.items()},
    )

    q, k = (reference.rotate(x, cos, sin, [11, 12, 0, 1, 2, 0], interleaved=True) for x in (q, k))
    for cache, new, actual in zip(caches, (k, v), given, strict=True):
        cache[[7, 6, 8, 3, 3], [3, 0, 3, 0, 1]] = rounded(new[:5])
        np.testing.assert_array_equal(array(actual.bfloat16()), cache)
    pages = {"page_table": table[rows], "kv_lengths": [9, 6], "cu_seqlens_q": starts}
    expected = reference.attention(q, *caches, causal=True, **pages)
    reference.assert_close((array(out), array(lse)), expected)


@one_chip
@pytest.mark.parametrize(("window", "advances"), [((-1, 2), False), ((-1, 1), True)])
def test_version_3_drops_a_side_that_hides_nothing_before_it_places_queries(
    device, window, advances
):
    (q, k, v), (_, *caches) = random_qkv(1, 3, 3, dim=64), random_qkv(1, 1, 40, dim=64, seed=1)
    cos, sin = tables(40, 32)
    inputs = [tensor(x, device) for x in (q, *caches, k, v, cos, sin)]
    out = flash_attn_interface.flash_attn_with_kvcache(
        *inputs[:5], None, *inputs[5:], 7, window_size=window
    )
    q = reference.rotate(q, cos, sin, [7, 8, 9] if advances else [7], interleaved=True)
    caches[0][:, 7:10] = reference.rotate(k, cos, sin, [7, 8, 9], interleaved=True)
    caches[1][:, 7:10] = v
    expected, _ = reference.attention(q, *caches, window=(None, window[1]), kv_lengths=[10])
    assert_output(out, expected)
