"""`search=True`, against the errors of all the scales in float64."""

import ml_dtypes
import numpy as np
import pytest

import fa4_mlir as fa4
import reference
from reference import E4M3, FORMATS, gaussian
from serving import int32

blocked_formats = pytest.mark.parametrize("format", ["nvfp4", "mxfp4", "mxfp8"])


def in_blocks(x, format):
    return x.astype(np.float64).reshape(-1, FORMATS[format][2])


def errors_of(quantized, x):
    misses = reference.values(quantized) - x.astype(np.float64)
    return np.square(in_blocks(misses, quantized.format)).sum(axis=1)


def least_errors(x, format, global_scale):
    """Of each block, over every positive scale that the format has."""
    code_type, scale_type, _, _ = FORMATS[format]
    top = float(ml_dtypes.finfo(code_type).max)
    scales = np.arange(1, 127 if scale_type is E4M3 else 255, dtype=np.uint8).view(scale_type)
    steps = scales.astype(np.float64)[:, None, None] * global_scale
    blocks = in_blocks(x, format)
    codes = (blocks / steps).clip(-top, top).astype(code_type).astype(np.float64)
    return np.square(codes * steps - blocks).sum(axis=2).min(axis=0)


def searched(device, x, format, global_scale=None):
    return device.get_quantized(fa4.quantize(device.put(x), format, global_scale, search=True))


@blocked_formats
@pytest.mark.parametrize("size", [1e-30, 1, 1e30])
def test_no_scale_leaves_a_block_less_error(device, format, size):
    x = size * gaussian((50, 3, 96), np.float32, seed=1)
    x[::2] *= gaussian((25, 3, 96), np.float32, seed=2)
    actual = searched(device, x, format, 0.01 * size)
    least = least_errors(x, format, actual.global_scale)
    np.testing.assert_allclose(errors_of(actual, x), least, rtol=1e-4)


def test_gaussian_error_of_nvfp4(device):
    x = gaussian((512, 128), seed=3)
    exact = x.astype(np.float64)
    assert reference.relative_error(reference.values(reference.quantize(x, "nvfp4")), exact) > 0.094
    assert reference.relative_error(reference.values(searched(device, x, "nvfp4")), exact) < 0.083


@blocked_formats
def test_it_is_never_worse_and_spoils_nothing(device, format):
    x = gaussian((64, 64), np.float32, seed=4) * np.logspace(-9, 4, 64, dtype=np.float32)[:, None]
    x[5], x[40, 3], x[50, 60] = 0, np.nan, np.inf
    usual = errors_of(reference.quantize(x, format, 1), x)
    actual = errors_of(searched(device, x, format, 1), x)
    np.testing.assert_array_equal(np.isnan(actual), np.isnan(usual))
    assert not np.any(actual > usual * (1 + 1e-5))


def test_every_chip_picks_the_same_scales():
    x, results = gaussian((64, 64), seed=5), set()
    for chip in "sm_90a", "sm_100a":
        with fa4.simulator(chip):
            found = fa4.quantize(x, "nvfp4", search=True)
        results.add(found.codes.tobytes() + found.scales.tobytes())
    assert len(results) == 1


def test_append_searches_each_cache_that_has_blocks(device):
    k, v = (gaussian((1, 20, 2, 64), seed=seed) for seed in (6, 7))
    empty = np.zeros((2, 16, 2, 64), np.float32)
    caches = [device.put_operand(reference.quantize(empty, x, 0.01)) for x in ("fp8", "nvfp4")]
    fa4.append(*caches, device.put(k), device.put(v), device.put(int32([range(20)])), search=True)
    keys, values = (device.get(x.dequantize()).reshape(1, 32, 2, 64)[:, :20] for x in caches)
    np.testing.assert_allclose(keys, reference.values(reference.quantize(k, "fp8", 0.01)), 1e-6)
    errors = np.square(in_blocks(values - v.astype(np.float64), "nvfp4")).sum(axis=1)
    np.testing.assert_allclose(errors, least_errors(v, "nvfp4", 0.01), rtol=1e-4)
