"""`fa4.merge` of partial results."""

import numpy as np
import pytest

import fa4_mlir as fa4
import reference
from reference import BF16, BOUNDS, F16, gaussian, random_qkv

# On the relative L2 error, by the type that the result is rounded to.
MERGE_BOUNDS = BOUNDS | {np.float32: 1e-5}


def random_parts(outer, queries=37, heads=3, dim=128, dtype=BF16):
    outs = gaussian((*outer, queries, heads, dim), dtype, seed=0)
    return outs, 3 * gaussian((*outer, heads, queries), np.float32, seed=1)


def check(device, outs, lses, **options):
    out, lse = map(device.get, fa4.merge(device.put(outs), device.put(lses), **options))
    assert out.dtype == options.get("out_dtype", outs.dtype)
    expected, expected_lse = reference.merge(outs, lses)
    reference.assert_output_close(out, expected, MERGE_BOUNDS[out.dtype.type])
    reference.assert_lse_close(lse, expected_lse)
    return out, lse


def test_parts_of_attention_give_the_whole(device):
    qkv = random_qkv(2, 40, 300)
    q, k, v = map(device.put, qkv)
    parts = [
        fa4.attention(q, k[:, keys], v[:, keys], out_dtype="float32", return_lse=True)
        for keys in (slice(0, 100), slice(100, 100), slice(100, 300))
    ]
    out, lse = map(device.get, fa4.merge(*zip(*parts, strict=True), out_dtype=BF16))
    expected, expected_lse = reference.attention(*qkv)
    assert out.dtype == BF16
    reference.assert_output_close(out, expected, BOUNDS[BF16])
    reference.assert_lse_close(lse, expected_lse)


@pytest.mark.parametrize("parts", [0, 1, 2, 70])
def test_any_number_of_parts(device, parts):
    check(device, *random_parts((parts, 2)))


@pytest.mark.parametrize(("dtype", "dim"), [(F16, 40), (np.float32, 256)])
def test_packed_parts(device, dtype, dim):
    check(device, *random_parts((3,), dim=dim, dtype=dtype))


@pytest.mark.parametrize("outer", [(2, 2), (4,), (5, 1)], ids=str)
def test_a_list_of_parts(device, outer):
    outs, lses = random_parts(outer)
    outs[1], lses[1, ..., ::2] = (
        outs[1] * np.where(np.arange(37) % 2, 1, np.nan)[:, None, None],
        -np.inf,
    )
    out, lse = map(device.get, fa4.merge([*map(device.put, outs)], [*map(device.put, lses)]))
    reference.assert_close((out, lse), reference.merge(outs, lses))


def test_a_part_without_keys_adds_nothing_whatever_it_holds(device):
    outs, lses = random_parts((3, 2))
    outs[1], lses[1] = np.nan, -np.inf
    outs[:, 0, 5], lses[:, 0, :, 5] = np.nan, -np.inf
    out, lse = check(device, outs, lses)
    assert not out[0, 5].any()
    assert np.isneginf(lse[0, :, 5]).all()


@pytest.mark.parametrize("shift", [-3000, 3000])
def test_large_lses_do_not_overflow(device, shift):
    outs, lses = random_parts((3, 2))
    check(device, outs, lses + shift)
