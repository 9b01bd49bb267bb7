"""Attention as Triton compiles it: wgmma on Hopper, tcgen05 on Blackwell."""

import ml_dtypes
import numpy as np
import pytest
import triton
import triton.language as tl

from harness import Descriptor, run

LOG2_E = tl.constexpr(1.4426950408889634)
TILE = tl.constexpr(128)
KEY_TILE = tl.constexpr(64)


@triton.jit
def absorb(scores, v, top, total, out):
    """One step of the online softmax, in base 2."""
    new_top = tl.maximum(top, tl.max(scores, 1))
    weights = tl.exp2(scores - new_top[:, None])
    decay = tl.exp2(top - new_top)
    out = tl.dot(weights.to(v.dtype), v, out * decay[:, None])
    return new_top, total * decay + tl.sum(weights, 1), out


@triton.jit
def start(DIM: tl.constexpr):
    top = tl.full([TILE], -float("inf"), tl.float32)
    return top, tl.zeros([TILE], tl.float32), tl.zeros([TILE, DIM], tl.float32)


@triton.jit
def masked_scores(q, k, rows, first_key, length, scale, CAUSAL: tl.constexpr):
    keys = first_key + tl.arange(0, KEY_TILE)[None, :]
    visible = keys <= rows[:, None] if CAUSAL else keys < length
    return tl.where(visible, tl.dot(q, k.T) * (scale * LOG2_E), -float("inf"))


@triton.jit
def attend_through_pointers(Q, K, V, Out, length, scale, DIM: tl.constexpr, CAUSAL: tl.constexpr):
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)
    channels = tl.program_id(1) * length * DIM + tl.arange(0, DIM)[None, :]
    q = tl.load(Q + rows[:, None] * DIM + channels, rows[:, None] < length, 0)
    top, total, out = start(DIM)
    end = tl.minimum(length, (tl.program_id(0) + 1) * TILE) if CAUSAL else length
    for first_key in range(0, end, KEY_TILE):
        keys = first_key + tl.arange(0, KEY_TILE)[:, None]
        k = tl.load(K + keys * DIM + channels, keys < length, 0)
        v = tl.load(V + keys * DIM + channels, keys < length, 0)
        scores = masked_scores(q, k, rows, first_key, length, scale, CAUSAL)
        top, total, out = absorb(scores, v, top, total, out)
    tl.store(Out + rows[:, None] * DIM + channels, out / total[:, None], rows[:, None] < length)


@triton.jit
def attend_through_tma(Q, K, V, Out, length, scale, CAUSAL: tl.constexpr):
    """The tensors are [batch, length, heads, dim]."""
    DIM: tl.constexpr = Q.block_shape[3]
    first_row, head, batch = tl.program_id(0) * TILE, tl.program_id(1), tl.program_id(2)
    rows = first_row + tl.arange(0, TILE)
    q = Q.load([batch, first_row, head, 0]).reshape(TILE, DIM)
    top, total, out = start(DIM)
    end = tl.minimum(length, first_row + TILE) if CAUSAL else length
    for first_key in range(0, end, KEY_TILE):
        k = K.load([batch, first_key, head, 0]).reshape(KEY_TILE, DIM)
        v = V.load([batch, first_key, head, 0]).reshape(KEY_TILE, DIM)
        scores = masked_scores(q, k, rows, first_key, length, scale, CAUSAL)
        top, total, out = absorb(scores, v, top, total, out)
    out = (out / total[:, None]).to(Out.dtype)
    Out.store([batch, first_row, head, 0], out.reshape(Out.block_shape))


@triton.jit
def attend_with_specialized_warps(Q, K, V, Out, length, scale):
    first_row = tl.program_id(0) * TILE
    q = Q.load([first_row, 0])
    top, total, out = start(Q.block_shape[1])
    for first_key in tl.range(0, length, KEY_TILE, warp_specialize=True):
        scores = tl.dot(q, K.load([first_key, 0]).T) * (scale * LOG2_E)
        top, total, out = absorb(scores, V.load([first_key, 0]), top, total, out)
    Out.store([first_row, 0], (out / total[:, None]).to(Out.dtype))


def make_operands(rng, shape, dtype):
    """Q, K, V and the output."""
    return *(rng.standard_normal(shape).astype(dtype) for _ in "qkv"), np.zeros(shape, dtype)


def assert_is_attention(q, k, v, out, scale, causal):
    """The last two axes are tokens and channels."""
    half_ulp = float(ml_dtypes.finfo(out.dtype).eps) / 2
    q, k, v, out = (x.astype(np.float64) for x in (q, k, v, out))
    weights = np.exp(scale * q @ k.mT)
    weights = np.tril(weights) if causal else weights
    weights /= weights.sum(-1, keepdims=True)
    # The kernels round twice: each weight, and the result.
    np.testing.assert_array_less(abs(out - weights @ v), 2 * half_ulp * (weights @ abs(v)))


VARIANTS = pytest.mark.parametrize(
    ("causal", "dtype", "dim"),
    [(False, np.float16, 64), (True, ml_dtypes.bfloat16, 128)],
    ids=["dense-f16-64", "causal-bf16-128"],
)


@VARIANTS
@pytest.mark.breaks("proxy-fence")
def test_attention_through_pointers(device, rng, causal, dtype, dim):
    operands = make_operands(rng, (2, 200, dim), dtype)
    options = {"DIM": dim, "CAUSAL": causal, "num_warps": 8}
    run(device, attend_through_pointers, (2, 2), *operands, 200, dim**-0.5, **options)
    assert_is_attention(*operands, dim**-0.5, causal)


@VARIANTS
def test_attention_through_tma(device, rng, causal, dtype, dim):
    operands = make_operands(rng, (2, 200, 2, dim), dtype)
    rows = (TILE.value, KEY_TILE.value, KEY_TILE.value, TILE.value)
    tiles = [Descriptor(x, (1, n, 1, dim)) for x, n in zip(operands, rows, strict=True)]
    run(device, attend_through_tma, (2, 2, 2), *tiles, 200, dim**-0.5, CAUSAL=causal, num_warps=8)
    assert_is_attention(*(x.swapaxes(1, 2) for x in operands), dim**-0.5, causal)


@pytest.mark.chips("sm_100a")
@pytest.mark.breaks("proxy-fence", "mbarrier-lifetime", "exit-in-flight", "setmaxnreg")
def test_attention_with_specialized_warps(device, rng):
    operands = make_operands(rng, (384, 64), np.float16)
    rows = (TILE.value, KEY_TILE.value, KEY_TILE.value, TILE.value)
    tiles = [Descriptor(x, (n, 64)) for x, n in zip(operands, rows, strict=True)]
    launch = run(device, attend_with_specialized_warps, (3,), *tiles, 384, 0.125)
    assert "setmaxnreg" in launch.ptx
    assert_is_attention(*operands, 0.125, causal=False)
