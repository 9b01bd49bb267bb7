"""Dropout: its pattern, how random that is, and attention with it in both directions."""

import numpy as np
import pytest

import dropout
import fa4_mlir as fa4
import reference
import serving
from reference import BF16, F16, gaussian, random_qkv
from serving import packed
from test_backward import check, check_rows

KEYS = 256


def find_kept(device, batch, queries, seed):
    """The kernel's own pattern, `[batch, heads, queries, keys]`: all weights are equal, and each
    key has a channel of the output to itself."""
    q, k = np.zeros((batch, queries, 4, 8), BF16), np.zeros((batch, KEYS, 2, 8), BF16)
    v = np.broadcast_to(np.eye(KEYS, dtype=BF16)[:, None], (batch, KEYS, 2, KEYS)).copy()
    out, _ = device.attention(q, k, v, dropout_p=0.3, seed=seed)
    return out.swapaxes(1, 2) != 0


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ((0, 0, 0), (0x257A3673, 0xCD26BE2A)),
        ((0xFFFFFFFF,) * 3, (0xAB302C4D, 0x3DC9D239)),
        ((0x243F6A88, 0x85A308D3, 0x13198A2E), (0xBEDBBE6B, 0xE4C770B3)),
    ],
)
def test_the_reference_gives_the_known_answers_of_random123(given, expected):
    assert dropout.philox(*given) == expected


@pytest.mark.parametrize(
    "seed", [7, 2**64 - 3, np.array([2**40], np.int64), np.array(-3, np.int32)]
)
def test_the_pattern_is_the_documented_one(device, seed):
    expected = [dropout.factors(b, (4, 150, KEYS), 0.3, seed) != 0 for b in range(2)]
    np.testing.assert_array_equal(find_kept(device, 2, 150, seed), expected)


def test_the_rate_and_the_independence(device):
    kept = np.stack([find_kept(device, 2, 256, seed) for seed in (0, 1)])
    standard = (kept - 0.7) / np.sqrt(0.21)

    def assert_unbiased(x, axes=None):
        """Each mean of so many independent terms, of variance 1, is within five deviations."""
        means = x.mean(axes)
        assert np.abs(means).max() < 5 / np.sqrt(x.size / means.size)

    for axes in None, (3, 4), (0, 1, 2, 3), (0, 1, 2, 4):
        assert_unbiased(standard, axes)
    # Seeds, sequences, heads, queries and keys. Those 8 apart share a call of the generator.
    for axis, gap in (
        (0, 1),
        (1, 1),
        (2, 1),
        (2, 2),
        *((a, n) for a in (3, 4) for n in (1, 8, 16, 128)),
    ):
        first = standard.swapaxes(0, axis)
        assert_unbiased(first[gap:] * first[:-gap])
    assert_unbiased(np.triu(standard * standard.swapaxes(3, 4), 1))
    corners = (standard[..., i : i + 248, j : j + 248] for i in (0, 8) for j in (0, 8))
    assert_unbiased(np.prod(list(corners), axis=0))


@pytest.mark.parametrize(
    ("dim", "dtype", "options"),
    [
        (128, BF16, {"causal": True}),
        (
            64,
            F16,
            {"sinks": gaussian(4, np.float32, seed=6), "bias": gaussian(270, np.float32, seed=5)},
        ),
    ],
)
def test_both_directions(device, dim, dtype, options):
    qkv = random_qkv(2, 200, 270, heads=4, kv_heads=2, dim=dim, dtype=dtype)
    options = {"dropout_p": 0.25, "seed": 11, **options}
    device.check(*qkv, **options)
    check(device, *qkv, deterministic=dim == 64, **options)


def test_packed_sequences_count_from_their_own_start(device):
    queries = packed([1, 130, 7, 0], "cu_seqlens_q", before=3, after=5)
    keys = packed([600, 130, 20, 70], "cu_seqlens_k", before=2, after=9)
    options = {"causal": True, "dropout_p": 0.1, "seed": 3}
    qkv = serving.operands(queries, keys, dim=64)
    device.check(*qkv, **queries.keywords, **keys.keywords, **options)
    check_rows(device, queries, keys, **options)


def test_one_query_over_a_quantized_cache(device):
    q, k, v = random_qkv(2, 1, 700, heads=4, dim=64)
    k, v = (reference.quantize(x, "nvfp4") for x in (k, v))
    device.check(q, k, v, dropout_p=0.5, seed=1, num_splits=3)


def test_new_seeds_compile_nothing(written):
    with fa4.simulator("sm_90a"):
        for seed in range(3):
            fa4.attention(*random_qkv(1, 20, 20, dim=64), dropout_p=0.5, seed=seed)
    assert len({function.text() for function in written}) == 1


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        *(
            ({"dropout_p": p}, ValueError, r"dropout_p must be in \[0, 1\)")
            for p in (-0.1, 1, np.nan)
        ),
        ({"dropout_p": 1 - 1e-12}, ValueError, r"dropout_p must be in \[0, 1\)"),
        ({"dropout_p": "0.1"}, TypeError, "dropout_p must be a number"),
        ({"seed": None}, ValueError, "seed must be given with a dropout_p"),
        ({"seed": 0.5}, TypeError, "seed must be an int"),
        ({"seed": 2**64}, ValueError, "seed must fit in 64 bits"),
        ({"seed": np.zeros(2, np.int64)}, ValueError, "seed must have one element"),
        ({"seed": np.zeros((), np.float32)}, TypeError, "seed must be int32 or int64, got float32"),
        ({"qk_format": "fp8"}, ValueError, "qk_format must be None with dropout_p"),
    ],
)
def test_refusals(changes, error, message):
    with fa4.simulator("sm_90a"), pytest.raises(error, match=message):
        fa4.attention(*random_qkv(1, 20, 20, dim=64), **{"dropout_p": 0.1, "seed": 0, **changes})
