"""Runs --fa4-decompose's output on the CPU and compares it with NumPy."""

import numpy as np
import pytest

import reference
from programs import BF16, E2M1, E4M3, E8M0, MLIR_NAMES, Program, tensor_type

BLOCK_SIZES = {E4M3: 16, E8M0: 32}


def attention(
    q: np.ndarray, k: np.ndarray, v: np.ndarray, causal: bool, scale: float | None
) -> tuple[np.ndarray, np.ndarray]:
    batch, queries, heads, dim = q.shape
    keys, group = k.shape[1], heads // k.shape[2]
    q, k, v = (x.astype(np.float64) for x in (q, k, v))
    out = np.zeros((batch, queries, heads, v.shape[3]))
    lse = np.full((batch, heads, queries), -np.inf)
    for n, i, h in np.ndindex(batch, queries, heads):
        seen = i + keys - queries + 1 if causal else keys
        if seen > 0:
            scores = k[n, :seen, h // group] @ q[n, i, h] * (dim**-0.5 if scale is None else scale)
            lse[n, h, i] = np.logaddexp.reduce(scores)
            out[n, i, h] = np.exp(scores - lse[n, h, i]) @ v[n, :seen, h // group]
    return out, lse


def dequantize(codes: np.ndarray, scales: np.ndarray, global_scale: np.ndarray) -> np.ndarray:
    block = BLOCK_SIZES[scales.dtype.type]
    return codes.astype(np.float64) * np.repeat(scales.astype(np.float64), block, -1) * global_scale


def pack(codes: np.ndarray) -> np.ndarray:
    bits = codes.view(np.uint8)
    return bits[..., 0::2] | bits[..., 1::2] << 4


@pytest.mark.parametrize(
    ("batch", "queries", "keys", "causal", "scale", "dtype", "dynamic"),
    [
        (2, 5, 9, False, None, BF16, True),
        (2, 5, 9, True, None, np.float16, False),
        (1, 7, 3, True, -0.5, BF16, True),  # The first four queries see no key.
        (1, 4, 6, False, 40.0, BF16, False),  # exp would overflow without the shift.
        (1, 3, 0, False, None, BF16, True),
        (1, 3, 0, True, None, BF16, False),
        (1, 0, 3, True, None, BF16, True),
        (0, 3, 3, False, None, BF16, False),
    ],
)
def test_attention(
    batch: int, queries: int, keys: int, causal: bool, scale: float, dtype: type, dynamic: bool
) -> None:
    random = np.random.default_rng(0)
    shapes = (batch, queries, 6, 16), (batch, keys, 2, 16), (batch, keys, 2, 8)
    q, k, v = (random.standard_normal(shape).astype(dtype) for shape in shapes)
    n, i = ("?", "?") if dynamic else (batch, queries)
    attributes = ["causal"] * causal + [f"scale = {scale} : f32"] * (scale is not None)

    program = Program()
    results = program.fa4(
        "attention",
        [program.constant(x, dynamic_axes=2 * dynamic) for x in (q, k, v)],
        tensor_type([n, i, 6, 8], "f32"),
        tensor_type([n, 6, i], "f32"),
        attributes=", ".join(attributes),
    )
    expected = attention(q, k, v, causal, scale)
    for got, want in zip(program.run(*results), expected, strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-5)


def test_causal_mask_aligns_bottom_right() -> None:
    q, k = np.zeros((1, 5, 1, 8), BF16), np.ones((1, 2, 1, 8), BF16)
    v = k * np.array([1, 2], BF16).reshape(1, 2, 1, 1)
    program = Program()
    operands = [program.constant(x) for x in (q, k, v)]
    [out] = program.run(*program.fa4("attention", operands, operands[0][1], attributes="causal"))
    np.testing.assert_array_equal(out.ravel(), np.repeat([0, 0, 0, 1, 1.5], 8))


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("scale_type", [E4M3, E8M0])
@pytest.mark.parametrize("dtype", [np.float32, BF16])
def test_every_code_with_every_scale(packed: bool, scale_type: type, dtype: type) -> None:
    scales = np.arange(256, dtype=np.uint8).view(scale_type).reshape(128, 2)
    shape = (128, 2 * BLOCK_SIZES[scale_type])
    codes = np.resize(np.arange(16, dtype=np.uint8), shape).view(E2M1)
    global_scale = np.array(1.7, np.float32)

    program = Program()
    operands = [program.constant(pack(codes) if packed else codes, dynamic_axes=1)]
    operands += [program.constant(scales), program.constant(global_scale)]
    [got] = program.run(*program.fa4("dequantize", operands, tensor_type(shape, MLIR_NAMES[dtype])))
    with np.errstate(over="ignore", invalid="ignore"):
        want = dequantize(codes, scales, global_scale).astype(np.float32).astype(dtype)
    # Some CPUs flush subnormal numbers when they round to bf16.
    flushed = 2.0**-126 if dtype is BF16 else 0
    np.testing.assert_allclose(got, want.astype(np.float32), rtol=0, atol=flushed)


@pytest.mark.parametrize("scale_type", [E4M3, E8M0])
def test_attention_sees_unrounded_values(scale_type: type) -> None:
    """Rounding K or V to bf16 would miss the tolerance a hundredfold."""
    random = np.random.default_rng(1)
    q = random.standard_normal((1, 3, 2, 32)).astype(BF16)
    codes = random.integers(16, size=(1, 5, 1, 32), dtype=np.uint8).view(E2M1)
    scales = random.uniform(0.5, 2, (1, 5, 1, 32 // BLOCK_SIZES[scale_type])).astype(scale_type)
    global_scale = np.array(0.3, np.float32)

    program = Program()
    parts = [program.constant(x) for x in (codes, scales, global_scale)]
    [kv] = program.fa4("dequantize", parts, tensor_type(codes.shape, "bf16"))
    out = program.fa4("attention", [program.constant(q), kv, kv], tensor_type(q.shape, "f32"))
    exact = dequantize(codes, scales, global_scale)
    want, _ = attention(q, exact, exact, causal=False, scale=None)
    np.testing.assert_allclose(program.run(*out)[0], want, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("format", reference.FORMATS)
@pytest.mark.parametrize("global_scale", [None, 1, 2.0**-140])
def test_quantize_and_back(format: str, global_scale: float | None) -> None:
    """Every bf16, in sorted blocks and in mixed ones."""
    x = np.arange(1 << 16, dtype=np.uint16).view(BF16)
    x = np.stack([x, np.random.default_rng(2).permutation(x)]).reshape(-1, 32)
    code_type, scale_type, block, _ = reference.FORMATS[format]
    types = [tensor_type(x.shape, MLIR_NAMES[code_type]), "tensor<f32>"]
    if scale_type:
        types.insert(1, tensor_type([len(x), 32 // block], MLIR_NAMES[scale_type]))

    program = Program()
    (source, source_type), keyword = program.constant(x, dynamic_axes=1), ""
    if global_scale:
        given, given_type = program.constant(np.array(global_scale, np.float32))
        keyword, source_type = f"global_scale({given})", f"{source_type}, {given_type}"
    op = f"fa4.quantize {source} {keyword} : ({source_type}) -> ({', '.join(types)})"
    [got] = program.run(
        *program.fa4("dequantize", program.add(op, *types), tensor_type(x.shape, "f32"))
    )
    want = reference.quantize(x, format, global_scale)
    with np.errstate(all="ignore"):
        unscaled = reference.values(want._replace(global_scale=1)).astype(np.float32)
        np.testing.assert_array_equal(got, unscaled * np.float32(want.global_scale))
