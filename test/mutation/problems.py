"""The inputs on which a kernel and its mutants run, and the results that they must give."""

from typing import NamedTuple

import numpy as np

import calls
import fa4_mlir as fa4
import gradients
import grouped
import reference
import serving
from reference import BF16

KEY_TILE = 128

# Queries and keys. Seven key tiles take every barrier through both parities and back. With one or
# two, a prologue meets its epilogue. One SM takes all the work items of a persistent kernel.
CAUSAL_SHAPES = [(256, 7 * KEY_TILE - 20), (100, 100), (5 * 128, 5 * 128)]
DENSE_SHAPES = [(2 * 256, 7 * KEY_TILE - 20), (3 * 256, 2 * KEY_TILE), (3 * 256, 90)]
# A cluster takes two work items at once. Of an odd number, both CTAs run the last.
PAIR_SHAPES = [(2 * 256, 7 * KEY_TILE - 20), (5 * 256, 2 * KEY_TILE), (5 * 256, 90)]
# With three tiles of rows in a head, some clusters span two heads and so share no load.
MULTICAST_SHAPES = [(3 * 128, 5 * 80 - 20), (3 * 128, 2 * 80), (3 * 128, 50)]
# The backward kernel's loop is over tiles of 64 queries.
BACKWARD_SHAPES = [(7 * 64 - 20, 7 * 64 - 20), (50, 50)]
# Of each sequence in a paged cache. The first has two masked tiles, and the last is split.
PAGED_LENGTHS = [[6 * KEY_TILE + 10, 2 * KEY_TILE, 90], [30 * KEY_TILE]]
# Decode's rings are deeper, so they take more tiles to go round.
DECODE_LENGTHS = [10 * KEY_TILE - 20, 2 * KEY_TILE, 90]


class Problem(NamedTuple):
    call: calls.Call
    expected: list[np.ndarray]
    # On the relative error of each row.
    bound: float

    def is_solved_by(self, results):
        results = results if isinstance(results, tuple) else [results]
        pairs = zip(results, self.expected, strict=True)
        return all(np.all(reference.relative_error(*x, axis=-1) <= self.bound) for x in pairs)


def _force_rescales(q, k, positions):
    """Keys are visited last to first, so in the even rows each tile raises the maximum.

    In the odd rows every tile matters to the result.
    """
    q[..., 0] = 0
    q[..., ::2, :, 0] = 2 * np.sqrt(q.shape[-1])
    k[..., 0] = -5 * (positions // KEY_TILE)[..., None]


def forward(shapes, formats=(None,) * 3, *, dim=128, heads=1, causal=False, schedule=None):
    """`formats` are those of Q, K and V."""
    bound = reference.FP8_P_BOUND if all(formats) else reference.BOUNDS[BF16]
    for queries, keys in shapes:
        q, k, v = reference.random_qkv(1, queries, keys, heads=heads, kv_heads=heads, dim=dim)
        _force_rescales(q, k, np.arange(keys))
        pairs = zip((q, k, v), formats, strict=True)
        qkv = [reference.quantize(x, format) if format else x for x, format in pairs]
        expected, _ = reference.attention(*qkv, causal=causal)
        qkv = [fa4.QuantizedTensor(*x[:4]) if isinstance(x, tuple) else x for x in qkv]
        yield Problem(calls.forward(*qkv, causal=causal, schedule=schedule), [expected], 4 * bound)


def fp4_products(shapes):
    """The weights are powers of two that NVFP4 holds, so the bound is that of bf16."""
    rng, options = np.random.default_rng(0), {"scale": np.log(2)}
    for queries, keys in shapes:
        tiles = np.arange(keys)[:, None, None] // KEY_TILE
        # Each row's scores are one channel of K. In the even ones, each tile raises the maximum.
        q = np.eye(128)[rng.integers(128, size=(1, queries, 1))].astype(BF16)
        k = rng.integers(3, size=(1, keys, 1, 128))
        k[..., ::2] -= 12 * tiles
        # Neighbouring groups of V get different global scales.
        v = reference.gaussian(k.shape, np.float32, seed=1) * np.where(tiles % 2, 0.1, 1)
        k, v = k.astype(BF16), v.astype(BF16)
        expected, _ = grouped.attention(q[0], k[0], v[0], "nvfp4", **options)
        call = calls.forward(q, k, v, pv_format="nvfp4", **options)
        yield Problem(call, [expected[None]], 4 * reference.BOUNDS[BF16])


def decode(format):
    """Of two queries, over a cache in `format`."""
    for keys in DECODE_LENGTHS:
        q, k, v = reference.random_qkv(2, 2, keys, heads=4, kv_heads=1, dim=128)
        _force_rescales(q, k, np.arange(keys))
        k, v = (reference.quantize(x, format) for x in (k, v))
        expected, _ = reference.attention(q, k, v)
        k, v = (fa4.QuantizedTensor(*x[:4]) for x in (k, v))
        yield Problem(calls.forward(q, k, v, num_splits=1), [expected], 4 * reference.BOUNDS[BF16])


def paged(queries, *, page_size=16):
    """Each sequence has so many `queries`."""
    for lengths in PAGED_LENGTHS:
        rows = serving.packed([queries] * len(lengths), "cu_seqlens_q")
        cache = serving.paged(lengths, page_size)
        q, k, v = serving.operands(rows, cache, heads=2, kv_heads=1)
        positions = np.zeros(cache.used.shape, int)
        for pages, length in zip(cache.keywords["page_table"], lengths, strict=True):
            starts = np.arange(0, length, page_size)
            positions[pages[: len(starts)]] = starts[:, None]
        _force_rescales(q, k, positions)
        options = {"causal": True, **rows.keywords, **cache.keywords}
        expected, _ = reference.attention(q, k, v, **options)
        call = calls.forward(q, k, v, max_seqlen_q=queries, **options)
        yield Problem(call, [expected], 4 * reference.BOUNDS[BF16])


def backward():
    for queries, keys in BACKWARD_SHAPES:
        # With more keys than queries, no row has one key alone, and so a dQ of zero.
        q, k, v = reference.random_qkv(1, queries, keys + 16, heads=1, dim=128)
        out, lse = reference.attention(q, k, v, causal=True)
        dout = reference.gaussian(out.shape, BF16, seed=3)
        saved = out.astype(BF16), lse.astype(np.float32, order="C")
        call = calls.gradients(dout, q, k, v, *saved, causal=True)
        expected = gradients.backward(dout, q, k, v, causal=True)[:3]
        yield Problem(call, list(expected), 4 * gradients.BOUNDS[BF16])
