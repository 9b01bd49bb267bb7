"""The kernels of quantize and dequantize, byte for byte against ml_dtypes."""

import ml_dtypes
import numpy as np
import pytest

import fa4_mlir as fa4
import reference
from reference import BF16, E2M1, E4M3, E5M2, F16, FORMATS, gaussian

every_format = pytest.mark.parametrize("format", FORMATS)


def assert_same_bytes(actual, expected):
    np.testing.assert_array_equal(*map(np.float32, (actual.global_scale, expected.global_scale)))
    np.testing.assert_array_equal(actual.scales, expected.scales)
    _, scale_type, _, _ = FORMATS[expected.format]
    settled = np.ones(expected.codes.shape, bool)
    if scale_type and expected.codes.size:
        bytes_per_block = expected.codes.shape[-1] // expected.scales.shape[-1]
        settled = ~np.isnan(expected.scales.view(scale_type)).repeat(bytes_per_block, axis=-1)
    np.testing.assert_array_equal(actual.codes[settled], expected.codes[settled])


def check(device, x, format, global_scale=None):
    actual = device.get_quantized(fa4.quantize(device.put(x), format, global_scale))
    assert_same_bytes(actual, reference.quantize(x, format, global_scale))
    return actual


@every_format
@pytest.mark.parametrize("dtype", [BF16, F16, np.float32])
def test_gaussian_rows_of_many_magnitudes(device, format, dtype):
    x = gaussian((3, 101, 2, 96), np.float32, seed=1) * np.logspace(-6, 3, 101)[:, None, None]
    check(device, x.astype(dtype), format)
    check(device, x.astype(dtype), format, 0.37)


@every_format
def test_ties_and_their_neighbours(device, format):
    code_type, *_ = FORMATS[format]
    codes = np.arange(8 if code_type is E2M1 else 127, dtype=np.uint8)
    grid = codes.view(code_type).astype(np.float32)
    grid = grid[np.isfinite(grid)]
    ties = (grid[1:] + grid[:-1]) / 2
    points = np.concatenate([grid, ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf)])
    # The largest code in each block makes its scale 1.
    x = np.full((len(points), 32), grid[-1], np.float32)
    x[:, 1], x[:, 18] = points, -points
    check(device, x, format, 1)


def test_ties_between_block_scales(device):
    grid = np.arange(127, dtype=np.uint8).view(E4M3).astype(np.float32)
    ties = 3 * (grid[1:] + grid[:-1])
    maxima = np.concatenate([ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf)])
    check(device, maxima[:, None] * np.linspace(-1, 1, 32, dtype=np.float32), "nvfp4", 1)


@every_format
@pytest.mark.parametrize("global_scale", [None, 1, 2.0**-140, 1e-3, 3e38])
def test_every_bf16(device, format, global_scale):
    x = np.arange(1 << 16, dtype=np.uint16).view(BF16)
    check(device, x.reshape(-1, 64), format, global_scale)
    check(device, np.random.default_rng(0).permutation(x).reshape(-1, 64), format, global_scale)


@every_format
@pytest.mark.parametrize("global_scale", [None, 1])
def test_powers_of_two_across_float32(device, format, global_scale):
    top = float(ml_dtypes.finfo(FORMATS[format][0]).max)
    with np.errstate(over="ignore"):
        edges = (top * np.exp2(np.arange(-158.0, 126))).astype(np.float32)
    maxima = np.concatenate([edges, np.nextafter(edges, 0), np.nextafter(edges, np.inf)])
    x = maxima[np.isfinite(maxima), None] * np.linspace(-1, 1, 32, dtype=np.float32)
    check(device, x, format, global_scale)


@every_format
@pytest.mark.parametrize("poison", [np.nan, np.inf, -np.inf])
def test_nan_and_infinity_stay_in_their_block(device, format, poison):
    x = gaussian((5, 64), seed=2)
    x[3, 40] = poison
    values = reference.values(check(device, x, format))
    block = FORMATS[format][2]
    expected = np.zeros(x.shape, bool)
    expected[3, 40 // block * block :][:block] = True
    np.testing.assert_array_equal(np.isnan(values), expected)
    assert reference.relative_error(values[~expected], x[~expected].astype(np.float64)) < 0.15


@every_format
def test_every_chip_gives_the_same_codes_beside_a_nan(format):
    x = gaussian((4, 32), seed=3)
    x[1, 5], x[2, 20] = np.nan, -np.inf
    results = []
    for chip in "sm_90a", "sm_100a", "sm_103a":
        with fa4.simulator(chip):
            results.append(fa4.quantize(x, format).codes.tobytes())
    assert len(set(results)) == 1


@every_format
@pytest.mark.parametrize("global_scale", [None, 1e-3])
def test_zeros_stay_zeros(device, format, global_scale):
    x = np.zeros((2, 64), BF16)
    x[1] = -0.0
    assert not reference.values(check(device, x, format, global_scale)).any()


def test_nvfp4_saturates(device):
    x = np.zeros((1, 32), np.float32)
    x[0, :2] = 6000, -6000
    assert reference.values(check(device, x, "nvfp4", 1))[0, :2].tolist() == [2688, -2688]


@pytest.mark.parametrize("shape", [(32,), (0, 64), (2, 0, 3, 32), (3, 4096), (2, 3, 1, 5, 7, 32)])
def test_shapes(device, shape):
    check(device, gaussian(shape, seed=4), "nvfp4")


@pytest.mark.parametrize("columns", [slice(0, 64), slice(1, 65), slice(0, 128, 2)])
def test_strided_input(device, columns):
    x = gaussian((2, 9, 5, 128), seed=5)
    window = slice(None), slice(1, 8), slice(0, 5, 2), columns
    actual = fa4.quantize(device.put(x)[window].swapaxes(1, 2), "nvfp4")
    expected = reference.quantize(x[window].swapaxes(1, 2), "nvfp4")
    assert_same_bytes(device.get_quantized(actual), expected)


def test_a_given_scale_is_read_on_the_device(device):
    x, scale = gaussian((3, 32), seed=6), np.array([0.02], np.float32)
    actual = fa4.quantize(device.put(x), "fp8", device.put(scale))
    assert_same_bytes(device.get_quantized(actual), reference.quantize(x, "fp8", scale[0]))


@pytest.mark.parametrize("offset_shape", [(3, 64), (2, 3, 64)])
def test_offset(device, offset_shape):
    # Far larger than what is left, so that padding would show in the global scale.
    offset = 50 * gaussian(offset_shape, np.float32, seed=7)
    x = (gaussian((2, 37, 3, 64), np.float32, seed=8) + offset[..., None, :, :]).astype(F16)
    actual = fa4.quantize(device.put(x), "nvfp4", offset=device.put(offset))
    expected = reference.quantize(x.astype(np.float32) - offset[..., None, :, :], "nvfp4")
    assert_same_bytes(device.get_quantized(actual), expected)
    assert np.abs(device.get(actual.dequantize()) - x).max() < 1


def dequantizer(format, element, chip):
    code_type, scale_type, block, _ = FORMATS[format]
    code = {E2M1: "f4E2M1FN", E4M3: "f8E4M3FN", E5M2: "f8E5M2"}[code_type]
    types = [f"tensor<?x?x96x{code}>"]
    if scale_type:
        types.append(f"tensor<?x?x{96 // block}x{'f8E4M3FN' if block == 16 else 'f8E8M0FNU'}>")
    types.append("tensor<f32>")
    names = [f"%x{index}" for index in range(len(types))]
    result = f"tensor<?x?x96x{element}>"
    text = f"""
      func.func @f({", ".join(map("{}: {}".format, names, types))}) -> {result} {{
        %y = fa4.dequantize {", ".join(names)} : ({", ".join(types)}) -> {result}
        return %y : {result}
      }}"""
    return fa4.compile(text, chip)["f"]


@every_format
@pytest.mark.parametrize(("element", "dtype"), [("bf16", BF16), ("f16", F16), ("f32", np.float32)])
def test_dequantize_kernel_on_every_code_and_scale(device, format, element, dtype):
    code_type, scale_type, block, _ = FORMATS[format]
    random = np.random.default_rng(9)
    codes = random.integers(256, size=(5, 171, 48 if code_type is E2M1 else 96), dtype=np.uint8)
    scales = scale_type and np.resize(np.arange(256, dtype=np.uint8), (5, 171, 96 // block))
    x = reference.Quantized(codes, scales, 0.3, format)
    with np.errstate(all="ignore"):
        exact = reference.values(x._replace(global_scale=1)).astype(np.float32)
        expected = (exact * np.float32(0.3)).astype(dtype).astype(np.float32)
        results = [dequantizer(format, element, device.chip)(device.put_operand(x))]
        if element == "f32":
            results.append(device.put_operand(x).dequantize())
    for result in results:
        np.testing.assert_array_equal(device.get(result).astype(np.float32), expected)
