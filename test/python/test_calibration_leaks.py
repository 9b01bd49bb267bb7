"""With `qk_format`, tokens that a row cannot see reach it through no statistic."""

import numpy as np
import pytest

import calibrated
import fa4_mlir as fa4
import reference
from reference import BF16, FORMATS, gaussian
from serving import int32
from test_calibration import offset_qkv

TOKENS, CUT = 300, 205
LOWER = np.tril(np.ones((TOKENS, TOKENS), bool))
CAUSAL_MASKS = {
    "causal": {"causal": True},
    "window": {"window": (100, 0)},
    "mask": {"mask": LOWER},
    "mask_mod": {"mask_mod": lambda b, h, i, j: j <= i},
    "bias": {"bias": np.where(LOWER, 0, -np.inf).astype(np.float32)},
    "finite bias": {"bias": np.where(LOWER, 0, -1e30).astype(np.float32)},
}


def redrawn(x, tokens, factor=300, seed=20):
    """With other and far larger values at the index `tokens`."""
    changed = x.copy()
    changed[tokens] = factor * gaussian(x[tokens].shape, np.float32, seed=seed) + factor
    return changed


def assert_same_bits(first, second, rows):
    (out, lse), (other_out, other_lse) = first, second
    assert out[rows].tobytes() == other_out[rows].tobytes()
    assert lse.swapaxes(-1, -2)[rows].tobytes() == other_lse.swapaxes(-1, -2)[rows].tobytes()
    assert out.tobytes() != other_out.tobytes()


@pytest.mark.parametrize(
    ("format", "mask"),
    [*((x, "causal") for x in FORMATS), *(("nvfp4", x) for x in CAUSAL_MASKS if x != "causal")],
)
def test_later_tokens_change_no_bit_of_earlier_rows(device, format, mask):
    q, k, v = offset_qkv(1, 3, 1, TOKENS, TOKENS, dim=64)
    options = {"qk_format": format, **CAUSAL_MASKS[mask]}
    before = device.attention(q, k, v, **options)
    for cut in 1, 31, 32, 63, CUT, TOKENS - 1:
        later = np.s_[:, cut:]
        after = device.attention(redrawn(q, later), redrawn(k, later), v, **options)
        assert_same_bits(before, after, np.s_[:, :cut])


def test_a_longer_call_gives_earlier_rows_the_same_bits(device):
    qkv = offset_qkv(1, 3, 1, TOKENS, TOKENS, dim=64)
    whole, _ = device.attention(*qkv, qk_format="nvfp4", causal=True)
    start, _ = device.attention(*(x[:, :CUT] for x in qkv), qk_format="nvfp4", causal=True)
    assert whole[:, :CUT].tobytes() == start.tobytes()


@pytest.mark.parametrize("queries", [4, 150])
def test_later_queries_over_a_stored_key(device, queries):
    q, k, v = offset_qkv(1, 0, 1, queries, TOKENS, heads=4, kv_heads=2, dim=64)
    k, options = reference.quantize(k, "fp8"), {"causal": True, "kv_lengths": int32([290])}
    # Hopper's FP8 MMA sums in few bits, which shows in the LSE of larger scores.
    options["scale"] = 1 / 16
    before = device.attention(q, k, v, qk_format="fp8", **options)
    after = device.attention(redrawn(q, np.s_[:, -1:]), k, v, qk_format="fp8", **options)
    assert_same_bits(before, after, np.s_[:, :-1])
    expected = reference.attention(calibrated.rounded_by_token(q, "fp8"), k, v, **options)
    reference.assert_close(before, expected)


@pytest.mark.parametrize("format", ["nvfp4", "fp8"])
@pytest.mark.parametrize("causal", [False, True])
def test_packed_sequences_do_not_affect_each_other(device, format, causal):
    q, k, v = (x[0] for x in offset_qkv(0, 0, 1, TOKENS, TOKENS, heads=4, kv_heads=2, dim=96))
    offsets = int32([0, 7, CUT, TOKENS])
    options = {"cu_seqlens_q": offsets, "cu_seqlens_k": offsets, "causal": causal}
    before = device.attention(q, k, v, qk_format=format, **options)
    others = np.r_[:7, CUT:TOKENS]
    after = device.attention(redrawn(q, others), redrawn(k, others), v, qk_format=format, **options)
    assert_same_bits(before, after, np.s_[7:CUT])
    rounded = (calibrated.rounded_by_token(x, format) for x in (q, k))
    reference.assert_close(before, reference.attention(*rounded, v, **options))


@pytest.mark.parametrize("keys", [64, TOKENS])
@pytest.mark.parametrize("given_as", ["mask", "bias"])
def test_keys_that_no_row_sees_count_for_nothing(device, keys, given_as):
    q, k, v = offset_qkv(0, 2, 2, keys, keys, dim=64)
    seen = np.arange(keys) % 4 != 1
    hiding = seen if given_as == "mask" else np.where(seen, 0, -1e4).astype(np.float32)
    options = {"qk_format": "fp8", given_as: hiding}
    small, _ = device.attention(q, k, v, **options)
    large, _ = device.attention(q, redrawn(k, np.s_[:, ~seen], factor=100), v, **options)
    assert small.tobytes() == large.tobytes()
    assert reference.relative_error(large, reference.attention(q, k, v, mask=seen)[0]) < 0.04


def test_a_head_that_sees_ahead_shows_its_group_nothing(device):
    q, k, v = offset_qkv(1, 3, 1, TOKENS, TOKENS, heads=2, kv_heads=1, dim=64)
    options = {"qk_format": "nvfp4", "mask_mod": lambda b, h, i, j: (j <= i) | (h == 0)}
    before = device.attention(q, k, v, **options)
    after = device.attention(q, redrawn(k, np.s_[:, CUT:]), v, **options)
    assert_same_bits(before, after, np.s_[:, :CUT, 1])


@pytest.mark.parametrize("given_as", ["mask", "bias"])
def test_padding_on_the_left_counts_for_nothing(device, given_as):
    q, k, v = offset_qkv(1, 3, 1, TOKENS, TOKENS, dim=64)
    seen, padding = LOWER & (np.arange(TOKENS) >= 8), np.s_[:, :8]
    hiding = seen if given_as == "mask" else np.where(seen, 0, -1e9).astype(np.float32)
    options = {"qk_format": "nvfp4", given_as: hiding}
    before = device.attention(q, k, v, **options)
    after = device.attention(redrawn(q, padding), redrawn(k, padding), v, **options)
    assert before[0][:, 8:].tobytes() == after[0][:, 8:].tobytes()


def test_keys_before_every_window_count_for_nothing(device):
    q, k, v = offset_qkv(1, 3, 1, 100, TOKENS, dim=64)
    options = {"qk_format": "nvfp4", "window": (80, 0)}
    before, _ = device.attention(q, k, v, **options)
    after, _ = device.attention(q, redrawn(k, np.s_[:, :120]), v, **options)
    assert before.tobytes() == after.tobytes()
    expected, _ = calibrated.attention(q, k, v, "nvfp4", window=(80, 0))
    reference.assert_output_close(after, expected, reference.BOUNDS[BF16])


@pytest.mark.parametrize("format", ["nvfp4", "fp8"])
def test_a_huge_token_neither_saturates_nor_flushes_others(device, format):
    q, k, v = offset_qkv(0, 0, 1, TOKENS, TOKENS, dim=64)
    k[:, 100, :, 0], q[..., 0] = 1e6, -abs(q[..., 0]) - 0.5
    out, _ = device.attention(q, k, v, qk_format=format, causal=True)
    assert (
        reference.cosine(out[:, 150:], reference.attention(q, k, v, causal=True)[0][:, 150:]) > 0.99
    )


def test_batch_invariant_is_refused():
    with fa4.simulator("sm_90a"), pytest.raises(ValueError, match=r"qk_format .* batch_invariant"):
        fa4.attention(*offset_qkv(0, 0), qk_format="fp8", batch_invariant=True)
