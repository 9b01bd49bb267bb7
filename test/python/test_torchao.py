"""torchao's NVFP4 tensors, read as they are."""

import numpy as np
import pytest

import fa4_mlir as fa4
import reference
from reference import BF16, BOUNDS, gaussian, random_qkv

torch = pytest.importorskip("torch", reason="needs PyTorch and torchao")
nvfp4 = pytest.importorskip("torchao.prototype.mx_formats.nvfp4_tensor", reason="needs torchao")

simulated = pytest.mark.parametrize("device", ["sm_100a", "sm_90a"], indirect=True)

SHAPE = (2, 300, 2, 128)
SMALLEST_NORMAL_SCALE = 0x08  # 2^-6, below which torchao does not go.


def to_torch(x):
    return torch.from_numpy(x.astype(np.float32)).bfloat16()


def to_nvfp4(x, global_scale="amax"):
    # torchao takes rank 2 or 3.
    rows = to_torch(x).reshape(-1, x.shape[-1])
    if global_scale == "amax":
        global_scale = nvfp4.per_tensor_amax_to_scale(rows.abs().max())
    elif global_scale is not None:
        global_scale = torch.tensor(global_scale)
    return nvfp4.NVFP4Tensor.to_nvfp4(rows, per_tensor_scale=global_scale, is_swizzled_scales=False)


def wrap(theirs, shape):
    codes, scales = (x.view(*shape[:-1], -1) for x in (theirs.qdata, theirs.scale))
    return fa4.QuantizedTensor(codes, scales, theirs.per_tensor_scale, "nvfp4")


def their_values(theirs, shape):
    return theirs.dequantize(torch.float32).reshape(shape).numpy()


def blocks(tensor):
    """The scale's byte and the 16 codes of each block."""
    pairs = tensor.codes.numpy().reshape(-1, 8)
    codes = np.stack([pairs & 15, pairs >> 4], axis=-1).reshape(-1, 16)
    return tensor.scales.numpy().ravel().astype(int), codes.astype(int)


def test_wrapping_copies_nothing():
    theirs = to_nvfp4(gaussian(SHAPE, seed=0))
    ours = wrap(theirs, SHAPE)
    assert ours.shape == SHAPE
    assert ours.codes.data_ptr() == theirs.qdata.data_ptr()
    assert ours.scales.data_ptr() == theirs.scale.data_ptr()
    assert ours.global_scale.data_ptr() == theirs.per_tensor_scale.data_ptr()


# torchao multiplies the scales first, so it rounds twice where fa4 rounds once.
@pytest.mark.parametrize(("global_scale", "ulps"), [(None, 0), (2.0**-8, 0), ("amax", 1)])
def test_dequantize(global_scale, ulps):
    theirs = to_nvfp4(gaussian(SHAPE, seed=0), global_scale)
    values = wrap(theirs, SHAPE).dequantize().numpy()
    np.testing.assert_array_max_ulp(values, their_values(theirs, SHAPE), ulps)


@simulated
@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("quantized", ["kv", "qk", "qkv"])
def test_attention(device, quantized, causal):
    operands, values = [], []
    for name, x in zip("qkv", random_qkv(2, 200, 300, heads=4, kv_heads=2), strict=True):
        theirs = to_nvfp4(x)
        operands.append(wrap(theirs, x.shape) if name in quantized else to_torch(x))
        values.append(their_values(theirs, x.shape) if name in quantized else x)
    out, lse = fa4.attention(*operands, causal=causal, return_lse=True)
    expected, expected_lse = reference.attention(*values, causal=causal)
    reference.assert_output_close(out.float().numpy(), expected, BOUNDS[BF16])
    reference.assert_lse_close(lse.numpy(), expected_lse)


@simulated
@pytest.mark.parametrize("global_scale", [1.0, 2.0**-8])
def test_same_bytes_under_a_power_of_two(device, global_scale):
    """It multiplies exactly, so the order of the arithmetic does not matter."""
    x = gaussian(SHAPE, seed=0)
    ours = fa4.quantize(to_torch(x), "nvfp4", global_scale)
    theirs = wrap(to_nvfp4(x, global_scale), SHAPE)
    assert torch.equal(ours.scales, theirs.scales)
    assert torch.equal(ours.codes, theirs.codes)


@simulated
def test_neighbouring_bytes_under_the_default_scale(device):
    """The float32 quotients can differ in their last bits, and so fall either side of a tie."""
    x = gaussian(SHAPE, seed=0)
    ours, theirs = fa4.quantize(to_torch(x), "nvfp4"), wrap(to_nvfp4(x), SHAPE)
    assert ours.global_scale.item() == theirs.global_scale.item()
    (our_scales, our_codes), (their_scales, their_codes) = blocks(ours), blocks(theirs)
    assert np.abs(our_scales - their_scales).max() <= 1
    assert np.abs(our_codes - their_codes)[our_scales == their_scales].max() <= 1


@simulated
def test_only_fa4_uses_subnormal_scales(device):
    x = gaussian(SHAPE, seed=0) * BF16(2**-6)
    ours, theirs = fa4.quantize(to_torch(x), "nvfp4", 1.0), wrap(to_nvfp4(x, None), SHAPE)
    assert ours.scales.min() < SMALLEST_NORMAL_SCALE
    assert torch.equal(ours.scales.clamp(min=SMALLEST_NORMAL_SCALE), theirs.scales)
