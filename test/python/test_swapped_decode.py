"""On Blackwell, decode multiplies with tcgen05, and narrows Q to f16 beside a quantized cache."""

import numpy as np
import pytest

import reference
import serving
from reference import BF16, F16, gaussian

pytestmark = pytest.mark.parametrize("device", ["sm_100a", "sm_103a"], indirect=True)


@pytest.mark.parametrize("format", [None, "fp8", "fp8_e5m2", "nvfp4"])
@pytest.mark.parametrize(("queries", "dtype"), [(1, BF16), (4, F16), (7, BF16)])
def test_pages(device, format, queries, dtype):
    rows = serving.paged([700, 129, 7, 0], 16)
    k, v = (rows.fill(2, 128, format, dtype=dtype, seed=seed) for seed in (1, 2))
    q = gaussian((4, queries, 8, 128), dtype, seed=3)
    device.check(q, k, v, causal=True, window=(500, 0), **rows.keywords)


@pytest.mark.parametrize("format", ["fp8", "nvfp4"])
@pytest.mark.parametrize("exponent", [-100, -30, 30, 100])
def test_queries_outside_the_range_of_f16(device, format, exponent):
    q, k, v = reference.random_qkv(1, 1, 300, heads=4, kv_heads=1, dim=128)
    k, v = (reference.quantize(x, format) for x in (k, v))
    q = np.ldexp(q.astype(np.float32), exponent).astype(BF16)
    device.check(q, k, v, scale=0.1 * 2.0**-exponent)


@pytest.mark.parametrize("format", [None, "fp8", "nvfp4"])
@pytest.mark.parametrize("operand", "qkv")
def test_a_descale_joins_the_scales_of_narrowing(device, format, operand):
    q, *kv = reference.random_qkv(2, 1, 300, heads=8, kv_heads=2, dim=128)
    kv = [reference.quantize(x, format) if format else x for x in kv]
    device.check(q, *kv, **{f"{operand}_descale": np.float32([[0.3, 1.7], [2.5, 0.6]])})
