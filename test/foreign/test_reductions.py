"""Kernels whose threads combine values: by shuffles, shared memory and atomics."""

import ml_dtypes
import numpy as np
import pytest
import triton
import triton.language as tl

from harness import run


@triton.jit
def softmax(X, Out, width, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    offsets = tl.program_id(0) * width + columns
    x = tl.load(X + offsets, columns < width, -float("inf"))
    weights = tl.exp(x - tl.max(x))
    tl.store(Out + offsets, weights / tl.sum(weights), columns < width)


def test_softmax(device, rng):
    x = rng.standard_normal((5, 777), np.float32)
    out = np.zeros_like(x)
    run(device, softmax, (5,), x, out, 777, BLOCK=1024)
    weights = np.exp(x.astype(np.float64))
    np.testing.assert_allclose(out, weights / weights.sum(1, keepdims=True), rtol=2e-6)


@triton.jit
def layer_norm(X, Gain, Out, WIDTH: tl.constexpr):
    columns = tl.arange(0, WIDTH)
    x = tl.load(X + tl.program_id(0) * WIDTH + columns).to(tl.float32)
    centered = x - tl.sum(x) / WIDTH
    normal = centered * tl.rsqrt(tl.sum(centered * centered) / WIDTH + 1e-5)
    gain = tl.load(Gain + columns, eviction_policy="evict_last")
    tl.store(Out + tl.program_id(0) * WIDTH + columns, normal * gain, cache_modifier=".cs")


def test_layer_norm(device, rng):
    x, gain = (rng.standard_normal(shape).astype(ml_dtypes.bfloat16) for shape in ((3, 1024), 1024))
    out = np.zeros(x.shape, np.float32)
    run(device, layer_norm, (3,), x, gain, out, WIDTH=1024)
    x, gain = x.astype(np.float64), gain.astype(np.float64)
    normal = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5)
    np.testing.assert_allclose(out, normal * gain, rtol=1e-6, atol=1e-7)


@triton.jit
def summarize(X, Out, SIZE: tl.constexpr):
    x = tl.load(X + tl.arange(0, SIZE))
    results = tl.sum(x), tl.min(x), tl.max(x), tl.argmin(x, 0), tl.argmax(x, 0)
    for index in tl.static_range(len(results)):
        tl.store(Out + index, results[index])


@pytest.mark.parametrize("dtype", [np.int32, np.uint32, np.int64, np.float32, np.float64])
def test_sums_extremes_and_their_places(device, rng, dtype):
    x = rng.integers(-100, 100, 512).astype(dtype)
    out = np.zeros(5, dtype)
    run(device, summarize, (1,), x, out, SIZE=x.size)
    np.testing.assert_array_equal(
        out, [x.sum(dtype=dtype), x.min(), x.max(), x.argmin(), x.argmax()]
    )


@triton.jit
def either(a, b):
    return a | b


@triton.jit
def both(a, b):
    return a & b


@triton.jit
def reduce_bits(X, Out):
    x = tl.load(X + tl.arange(0, 64))
    tl.store(Out, tl.xor_sum(x))
    tl.store(Out + 1, tl.reduce(x, 0, either))
    tl.store(Out + 2, tl.reduce(x, 0, both))


def test_bitwise_reductions(device, rng):
    x = rng.integers(2**32, size=64, dtype=np.uint32) & 0xF0FF0FFF | 0x10010001
    out = np.zeros(3, np.uint32)
    run(device, reduce_bits, (1,), x, out, num_warps=2)
    operations = np.bitwise_xor, np.bitwise_or, np.bitwise_and
    np.testing.assert_array_equal(out, [operation.reduce(x) for operation in operations])


@triton.jit
def compose(scale, offset, next_scale, next_offset):
    return scale * next_scale, offset * next_scale + next_offset


@triton.jit
def scan(Scale, Offset, Out, SIZE: tl.constexpr):
    places = tl.arange(0, SIZE)
    scale, offset = tl.load(Scale + places), tl.load(Offset + places)
    tl.store(Out + places, tl.cumsum(offset, reverse=True))
    tl.store(Out + SIZE + places, tl.associative_scan((scale, offset), 0, compose)[1])


def test_scans(device, rng):
    scale, offset = rng.integers(2**32, size=(2, 512), dtype=np.uint32) | 1
    out = np.zeros((2, 512), np.uint32)
    run(device, scan, (1,), scale, offset, out, SIZE=512)
    state = 0
    recurrence = [
        state := (state * int(a) + int(b)) % 2**32 for a, b in zip(scale, offset, strict=True)
    ]
    np.testing.assert_array_equal(out, [offset[::-1].cumsum(dtype=np.uint32)[::-1], recurrence])


@triton.jit
def sort(X, SIZE: tl.constexpr):
    places = X + tl.arange(0, SIZE)
    tl.store(places, tl.sort(tl.load(places)))


def test_sort(device, rng):
    x = rng.standard_normal(128, np.float32)
    expected = np.sort(x)
    run(device, sort, (1,), x, SIZE=x.size, num_warps=2)
    np.testing.assert_array_equal(x, expected)


@triton.jit
def count_and_look_up(X, Counts, Frequencies, SIZE: tl.constexpr, BINS: tl.constexpr):
    x = tl.load(X + tl.arange(0, SIZE))
    counts = tl.histogram(x, BINS)
    tl.store(Counts + tl.arange(0, BINS), counts)
    tl.store(Frequencies + tl.arange(0, SIZE), tl.gather(counts, x, 0))


def test_histogram_and_gather(device, rng):
    x = rng.integers(64, size=512, dtype=np.int32)
    counts, frequencies = np.zeros(64, np.int32), np.zeros_like(x)
    run(device, count_and_look_up, (1,), x, counts, frequencies, SIZE=512, BINS=64)
    np.testing.assert_array_equal(counts, np.bincount(x, minlength=64))
    np.testing.assert_array_equal(frequencies, counts[x])


@triton.jit
def add_atomically(X, Total, SIZE: tl.constexpr):
    places = tl.arange(0, SIZE)
    tl.atomic_add(Total + places, tl.load(X + tl.program_id(0) * SIZE + places), sem="relaxed")


@pytest.mark.parametrize(
    ("dtype", "size"),
    [(np.float32, 512), (np.float64, 128), (np.float16, 128), (ml_dtypes.bfloat16, 1024)],
)
def test_atomic_sums_of_floats(device, rng, dtype, size):
    x = rng.integers(-20, 20, (6, size)).astype(dtype)
    total = np.zeros(size, dtype)
    run(device, add_atomically, (6,), x, total, SIZE=size)
    np.testing.assert_array_equal(total, x.sum(0))


@triton.jit
def update_bins(X, Out, SIZE: tl.constexpr):
    places = tl.program_id(0) * SIZE + tl.arange(0, SIZE)
    x, bins = tl.load(X + places), Out + places % 64
    tl.atomic_add(bins, x)
    tl.atomic_min(bins + 64, x)
    tl.atomic_max(bins + 128, x, sem="release")
    tl.atomic_and(bins + 192, x, sem="acquire")
    tl.atomic_or(bins + 256, x, scope="sys")
    tl.atomic_xor(bins + 320, x)


@pytest.mark.parametrize("dtype", [np.int32, np.uint64])
def test_atomics_on_integers(device, rng, dtype):
    x = rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, (5, 64), dtype)
    out = np.tile(x[0], (6, 1))
    run(device, update_bins, (2,), x[1:], out, SIZE=128)
    operations = np.add, np.minimum, np.maximum, np.bitwise_and, np.bitwise_or, np.bitwise_xor
    np.testing.assert_array_equal(out, [each.reduce(x, dtype=dtype) for each in operations])


@triton.jit
def add_under_a_lock(X, Total, Lock, SIZE: tl.constexpr):
    places = tl.arange(0, SIZE)
    x = tl.load(X + tl.program_id(0) * SIZE + places)
    while tl.atomic_cas(Lock, 0, 1) == 1:
        pass
    tl.store(Total + places, tl.load(Total + places, volatile=True) + x)
    tl.debug_barrier()
    tl.atomic_xchg(Lock, 0)


def test_spin_lock(device, rng):
    x = rng.integers(1000, size=(6, 128), dtype=np.int32)
    total, lock = np.zeros(128, np.int32), np.zeros(1, np.int32)
    run(device, add_under_a_lock, (6,), x, total, lock, SIZE=128)
    np.testing.assert_array_equal(total, x.sum(0))
