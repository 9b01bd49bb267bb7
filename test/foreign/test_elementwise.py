"""Arithmetic, conversions and libdevice, as LLVM spells them in PTX."""

import math

import ml_dtypes
import numpy as np
import pytest
import triton
import triton.language as tl
from triton.language.extra import libdevice

from harness import run

COUNT = 2048


@triton.jit
def map_elements(A, B, Out, count, FUNCTION: tl.constexpr):
    places = tl.program_id(0) * 64 + tl.arange(0, 64)
    results = FUNCTION(tl.load(A + places), tl.load(B + places))
    for index in tl.static_range(len(results)):
        tl.store(Out + index * count + places, results[index])


def evaluate(device, function, a, b, results, dtype):
    """A row for each of the `results` that `function(a, b)` returns. Threads take two elements."""
    out = np.zeros((results, a.size), dtype)
    run(device, map_elements, (a.size // 64,), a, b, out, a.size, FUNCTION=function, num_warps=1)
    return out


def assert_exact(device, function, a, b, expected, dtype=None):
    """Zeros must have the same sign; NaNs may have any bits."""
    expected = np.array([np.asarray(row).astype(dtype or a.dtype) for row in expected])
    out = evaluate(device, function, a, b, len(expected), expected.dtype)
    bits = f"u{out.itemsize}"
    wrong = (out.view(bits) != expected.view(bits)) & ((out == out) | (expected == expected))
    for row, place in np.argwhere(wrong)[:1]:
        got, wanted = out[row, place], expected[row, place]
        pytest.fail(f"result {row} of {a[place]} and {b[place]} is {got}, not {wanted}")


def random_bits(rng, dtype):
    """Two operands, with every bit pattern as likely as any other."""
    return rng.integers(256, size=(2, COUNT * np.dtype(dtype).itemsize), dtype=np.uint8).view(dtype)


@pytest.fixture(autouse=True)
def allow_overflow_and_nan():
    with np.errstate(all="ignore"):
        yield


@triton.jit
def integer_arithmetic(a, b):
    shift = b & (a.dtype.primitive_bitwidth - 1)
    divisor = b >> shift | 2
    return (
        a + b,
        a * b - a,
        a // divisor,
        a % divisor,
        a // 7,
        tl.minimum(a, b),
        tl.maximum(a, b),
        tl.abs(a),
        a << shift,
        a >> shift,
        a >> 3 & 15,
        ~a & b | a ^ 85,
        (a < b) ^ (a & 1 == 0),
    )


@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.int32, np.uint32, np.int64, np.uint64])
def test_integer_arithmetic(device, rng, dtype):
    a, b = random_bits(rng, dtype)
    a[a == np.iinfo(dtype).min] = 0  # Dividing it by -1 is undefined.
    shift = b & (8 * a.itemsize - 1)
    divisor = b >> shift | 2

    def truncated_quotient(divisor):
        return (a - np.fmod(a, divisor)) // divisor

    expected = [a + b, a * b - a, truncated_quotient(divisor), np.fmod(a, divisor)]
    expected += [truncated_quotient(7), np.minimum(a, b), np.maximum(a, b), abs(a)]
    expected += [a << shift, a >> shift, a >> 3 & 15, ~a & b | a ^ 85, (a < b) ^ (a & 1 == 0)]
    assert_exact(device, integer_arithmetic, a, b, expected)


@triton.jit
def bit_tricks(a, b):
    x, y = a.to(tl.uint32), b.to(tl.uint32)
    return (
        libdevice.popc(a),
        libdevice.clz(a >> (b & 31)),
        libdevice.ffs(a << (b & 31)),
        libdevice.brev(a),
        libdevice.byte_perm(a, b, 0x3614),
        libdevice.mulhi(a, b),
        libdevice.mul24(a, b),
        libdevice.sad(a, b, y),
        libdevice.hadd(a, b),
        tl.umulhi(x, y),
        x << (y & 31) | x >> (-y & 31),
    )


def test_bit_tricks(device, rng):
    def reference(a, b):
        x, y, shift = a % 2**32, b % 2**32, b & 31
        shifted, both = (x << shift) % 2**32, (y << 32 | x).to_bytes(8, "little")
        low_a, low_b = ((value + 2**23) % 2**24 - 2**23 for value in (a, b))
        return (
            x.bit_count(),
            32 - ((a >> shift) % 2**32).bit_length(),
            (shifted & -shifted).bit_length(),
            int(f"{x:032b}"[::-1], 2),
            int.from_bytes([both[3], both[6], both[1], both[4]]),
            a * b >> 32,
            low_a * low_b,
            abs(a - b) + y,
            (a + b) >> 1,
            x * y >> 32,
            shifted | x >> (32 - shift),
        )

    a, b = random_bits(rng, np.int32)
    assert_exact(
        device, bit_tricks, a, b, np.transpose(list(map(reference, a.tolist(), b.tolist())))
    )


@triton.jit
def random_words(counter, seed):
    return tl.randint4x(seed, counter)


def test_philox(device, rng):
    counter, seed = random_bits(rng, np.uint32)
    words = [counter.astype(np.uint64), *np.zeros((3, COUNT), np.uint64)]
    for turn in range(10):
        keys = seed.astype(np.uint64) + turn * 0x9E3779B9, turn * 0xBB67AE85
        first, second = words[2] * 0xCD9E8D57, words[0] * 0xD2511F53
        words = first >> 32 ^ words[1] ^ keys[0], first, second >> 32 ^ words[3] ^ keys[1], second
        words = [word % 2**32 for word in words]
    assert_exact(device, random_words, counter, seed, words)


@triton.jit
def float_arithmetic(a, b):
    return (
        a + b,
        a - b,
        a * b,
        tl.abs(a),
        tl.minimum(a, b),
        tl.maximum(a, b, propagate_nan=tl.PropagateNan.ALL),
        tl.where(a < b, a, b),
        tl.where(a != b, 1.0, 2.0),
    )


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float32, np.float64])
def test_float_arithmetic(device, rng, dtype):
    a, b = random_bits(rng, dtype)
    a[:500], b[:500] = rng.standard_normal((2, 500))
    a, b = (np.where(x == x, x, dtype(np.nan)) for x in (a, b))  # NumPy's fmin needs quiet NaNs.
    expected = [a + b, a - b, a * b, abs(a), np.fmin(a, b), np.maximum(a, b)]
    expected += [np.where(a < b, a, b), np.where(a != b, 1, 2)]
    assert_exact(device, float_arithmetic, a, b, expected)


@triton.jit
def exactly_rounded(a, b):
    return (
        tl.div_rn(a, b),
        tl.sqrt_rn(tl.abs(a)),
        tl.fma(a, b, a),
        tl.clamp(a, -tl.abs(b), tl.abs(b)),
        tl.floor(a),
        tl.ceil(a),
        libdevice.rint(a),
        libdevice.trunc(a),
        libdevice.copysign(a, b),
        libdevice.fmod(a, b),
        libdevice.saturatef(a),
        libdevice.mul_rd(a, b),
        libdevice.mul_ru(a, b),
        libdevice.add_rz(a, b),
    )


def round_towards(exact, target, dtype):
    """The value of `dtype` nearest to `exact` on the side of `target`."""
    nearest = exact.astype(dtype)
    overshot = np.where(target > exact, nearest < exact, nearest > exact)
    return np.where(overshot, np.nextafter(nearest, dtype(target)), nearest)


def test_exactly_rounded_functions(device, rng):
    a, b = 4 * rng.standard_normal((2, COUNT), np.float32)
    product, total = a.astype(np.float64) * b, a.astype(np.float64) + b
    expected = [a / b, np.sqrt(abs(a)), product + a, np.clip(a, -abs(b), abs(b))]
    expected += [np.floor(a), np.ceil(a), np.rint(a), np.trunc(a), np.copysign(a, b)]
    expected += [np.fmod(a, b), np.clip(a, 0, 1)]
    expected += [round_towards(product, target, np.float32) for target in (-np.inf, np.inf)]
    assert_exact(device, exactly_rounded, a, b, [*expected, round_towards(total, 0, np.float32)])


@triton.jit
def narrow(a, b):
    formats: tl.constexpr = (tl.float16, tl.bfloat16, tl.float8e4nv, tl.float8e5)
    return (
        a.to(formats[0]).to(tl.float32),
        a.to(formats[1]).to(tl.float32),
        a.to(formats[2]).to(tl.float32),
        a.to(formats[3]).to(tl.float32),
    )


def saturated(x, dtype):
    limit = float(ml_dtypes.finfo(dtype).max)
    return np.clip(x.astype(np.float32), -limit, limit).astype(dtype)


@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16])
def test_narrowing_floats(device, rng, dtype):
    x = np.ldexp(rng.uniform(-1, 1, COUNT), rng.integers(-27, 19, COUNT)).astype(dtype)
    expected = [x.astype(np.float32).astype(to) for to in (np.float16, ml_dtypes.bfloat16)]
    expected += [saturated(x, to) for to in (ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2)]
    assert_exact(device, narrow, x, x, expected, np.float32)


@triton.jit
def narrow_towards_zero(a, b):
    return a.to(tl.float16, "rtz").to(tl.float32), a.to(tl.bfloat16, "rtz").to(tl.float32)


def test_narrowing_towards_zero(device, rng):
    x = np.ldexp(rng.uniform(-1, 1, COUNT), rng.integers(-27, 19, COUNT)).astype(np.float32)
    expected = [
        np.sign(x) * round_towards(abs(x), 0, to) for to in (np.float16, ml_dtypes.bfloat16)
    ]
    assert_exact(device, narrow_towards_zero, x, x, expected)


@triton.jit
def widen(a, b):
    return a.to(tl.float16).to(tl.float32), a.to(tl.bfloat16).to(tl.float32), a.to(tl.float32)


@pytest.mark.parametrize("dtype", [ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2])
def test_widening_fp8(device, dtype):
    codes = np.arange(256, dtype=np.uint8).view(dtype)
    # Triton's conversion to bf16 moves bits, and so makes numbers of the other codes.
    x = np.where(np.isfinite(codes), codes, dtype(0))
    assert_exact(device, widen, x, x, [x] * 3, np.float32)


@triton.jit
def between_integers_and_floats(real, whole):
    return (
        real.to(tl.int16),
        real.to(tl.int32),
        tl.abs(real).to(tl.uint64),
        whole.to(real.dtype),
        whole.to(tl.uint32).to(real.dtype),
        whole.to(tl.int8).to(real.dtype),
        real.to(tl.float16),
    )


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_conversions_of_integers(device, rng, dtype):
    real = rng.uniform(-30000, 30000, COUNT).astype(dtype)
    whole = random_bits(rng, np.int64)[0] >> rng.integers(64, size=COUNT)
    expected = [real.astype(np.int16), real.astype(np.int32), abs(real).astype(np.uint64)]
    expected += [whole.astype(via).astype(dtype) for via in (np.int64, np.uint32, np.int8)]
    expected += [real.astype(np.float16)]
    assert_exact(device, between_integers_and_floats, real, whole, expected, np.float64)


@triton.jit
def library_functions(a, b):
    return (
        libdevice.exp(a),
        libdevice.expm1(a),
        libdevice.log(b),
        libdevice.log1p(b),
        libdevice.pow(b, a),
        libdevice.cbrt(a),
        libdevice.hypot(a, b),
        libdevice.tanh(a),
        libdevice.asinh(a),
        libdevice.atan2(a, b),
        libdevice.erf(a),
        libdevice.rsqrt(b),
        libdevice.sin(b),
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_libdevice(device, rng, dtype):
    # The largest take the sine's slow path, which has a table and local memory.
    a, b = rng.uniform(-3, 3, COUNT).astype(dtype), np.exp(rng.uniform(-5, 25, COUNT)).astype(dtype)
    out = evaluate(device, library_functions, a, b, 13, dtype)
    a, b = a.astype(np.longdouble), b.astype(np.longdouble)
    expected = [np.exp(a), np.expm1(a), np.log(b), np.log1p(b), b**a, np.cbrt(a), np.hypot(a, b)]
    expected += [np.tanh(a), np.arcsinh(a), np.arctan2(a, b), list(map(math.erf, a))]
    expected += [1 / np.sqrt(b), np.sin(b)]
    # CUDA's programming guide promises at most 4 ulp for each.
    np.testing.assert_array_max_ulp(out, np.array(expected).astype(dtype), 4)


@triton.jit
def fast_functions(a, b):
    return tl.exp2(a), tl.sigmoid(a), tl.sqrt(b), tl.rsqrt(b), a / b, libdevice.fast_log2f(b + 2)


def test_approximate_instructions(device, rng):
    a, b = (
        rng.uniform(-2, 2, COUNT).astype(np.float32),
        rng.uniform(0.1, 99, COUNT).astype(np.float32),
    )
    out = evaluate(device, fast_functions, a, b, 6, np.float32)
    a, b = a.astype(np.float64), b.astype(np.float64)
    expected = [np.exp2(a), 1 / (1 + np.exp(-a)), np.sqrt(b), b**-0.5, a / b, np.log2(b + 2)]
    np.testing.assert_allclose(out, expected, rtol=2**-21)
