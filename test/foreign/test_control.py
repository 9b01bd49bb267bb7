"""Loops and branches, uniform and divergent."""

import math

import numpy as np
import triton
import triton.language as tl

from harness import run


@triton.jit
def collatz_steps(n):
    steps = 0
    while n != 1:
        if n % 2 == 0:
            n //= 2
        else:
            n = 3 * n + 1
        steps += 1
    return steps


@triton.jit
def rank_by_steps(X, Out, SIZE: tl.constexpr):
    """Each lane loops for itself; the shuffles that follow need them all back."""
    steps = tl.map_elementwise(collatz_steps, tl.load(X + tl.arange(0, SIZE)))
    tl.store(Out + tl.arange(0, SIZE), tl.cumsum(steps))


def test_divergent_loops_reconverge(device, rng):
    def reference(n):
        return 0 if n == 1 else 1 + reference(3 * n + 1 if n % 2 else n // 2)

    x = rng.integers(1, 1000, 128, np.int32)
    out = np.zeros_like(x)
    run(device, rank_by_steps, (1,), x, out, SIZE=x.size)
    np.testing.assert_array_equal(out, np.cumsum([reference(n) for n in x.tolist()]))


@triton.jit
def count_coprimes(Limits, Out):
    place = (tl.program_id(2) * tl.num_programs(1) + tl.program_id(1)) * 2 + tl.program_id(0)
    limit = tl.load(Limits + place)
    if limit < 0:
        return
    count = 0
    for candidate in range(limit, 0, -1):
        a, b = limit, candidate
        while b != 0:
            a, b = b, a % b
        if a == 1:
            count += 1
    tl.store(Out + place, count)


def test_nested_loops_and_early_return(device, rng):
    limits = rng.integers(-10, 50, 24, np.int32)
    out = np.full_like(limits, -1)
    run(device, count_coprimes, (2, 3, 4), limits, out)
    counts = [sum(math.gcd(n, k + 1) == 1 for k in range(n)) for n in limits]
    np.testing.assert_array_equal(out, np.where(limits < 0, -1, counts))
