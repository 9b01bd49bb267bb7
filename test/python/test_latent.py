"""Heads of up to 576 channels, and values that lie in the keys."""

import numpy as np
import pytest

import fa4_mlir as fa4
import reference
import serving
from devices import InKey, Simulated
from guides import run_guide
from reference import BF16, F16, gaussian, random_qkv
from serving import dense, int32, packed, paged


def latent(queries, keys, format=None, *, heads=16, dim=576, dtype=BF16):
    """Q, K and V, and the keywords of these Rows."""
    q, k = (
        queries.fill(heads, dim, dtype=dtype, seed=0),
        keys.fill(1, dim, format, dtype=dtype, seed=1),
    )
    return (q, k, InKey(512)), queries.keywords | keys.keywords


@pytest.mark.parametrize(
    ("dim", "dim_v", "dtype"), [(512, 512, BF16), (576, 512, F16), (264, 40, BF16), (64, 328, BF16)]
)
def test_prefill(device, dim, dim_v, dtype):
    qkv = random_qkv(2, 150, 200, heads=4, kv_heads=2, dim=dim, dim_v=dim_v, dtype=dtype)
    device.check(*qkv, causal=True)


@pytest.mark.parametrize(("heads", "queries"), [(16, 1), (128, 1), (128, 2), (20, 5)])
def test_latent_decode(device, heads, queries):
    qkv, rows = latent(dense(3, queries), paged([700, 0, 130], 16), heads=heads)
    device.check(*qkv, causal=True, **rows)


def test_latent_prefill_beside_decode(device):
    qkv, rows = latent(
        packed([70, 1, 0, 3], "cu_seqlens_q", after=2), paged([90, 300, 5, 3], 64), heads=4
    )
    device.check(*qkv, causal=True, **rows)


@pytest.mark.parametrize(
    ("options", "cosine"),
    [({"qk_format": "nvfp4"}, 0.98), ({"qk_format": "fp8", "pv_format": "fp8"}, 0.995)],
)
def test_low_precision(device, options, cosine):
    qkv = random_qkv(1, 70, 400, dim=512)
    out, _ = device.attention(*qkv, causal=True, **options)
    assert reference.cosine(out, reference.attention(*qkv, causal=True)[0]) > cosine


def test_pages_of_one_token(device):
    qkv, rows = latent(dense(2, 1), paged([150, 9], 1))
    device.check(*qkv, **rows)


@pytest.mark.parametrize("format", ["nvfp4", "fp8"])
def test_quantized_latent_cache(device, format):
    qkv, rows = latent(dense(2, 1), paged([333, 70], 16), format)
    device.check(*qkv, **rows)


@pytest.mark.parametrize("format", [None, "nvfp4"])
def test_a_value_in_the_key_is_loaded_once(format):
    (q, k, _), rows = latent(dense(1, 1), paged([1024], 64), format)
    copy = (
        k._replace(codes=k.codes[..., :256], scales=k.scales[..., :32]) if format else k[..., :512]
    )

    def count_loads(v):
        """Bytes by TMA, or else instructions that copy."""
        with fa4.simulator("sm_90a", sms=1) as simulator:
            Simulated(simulator).attention(q, k, v, **rows)
            counters = simulator.counters()
        copies = sum(n for name, n in counters.items() if name.startswith("op:cp.async.cg"))
        return counters.get("tma_bytes_loaded") or copies

    assert 0 < count_loads(InKey(512)) < 0.62 * count_loads(copy)


def deepseek_rows(device, rows):
    """K and its tail, as views of rows of 656 or 288 bytes."""
    dtypes = getattr(device, "torch", None)
    if rows.shape[-1] == 288:
        return fa4.QuantizedTensor(rows[..., :256], rows[..., 256:], None, "nvfp4"), None
    scales = rows[..., 512:528].view(dtypes.float32 if dtypes else np.float32)
    tail = rows[..., 528:].view(dtypes.bfloat16 if dtypes else BF16)
    return fa4.QuantizedTensor(rows[..., :512], scales, None, "fp8_block"), tail


@pytest.mark.parametrize(
    ("row_bytes", "format", "dim"), [(656, "fp8_block", 576), (288, "nvfp4", 512)]
)
def test_deepseek_rows_are_appended_to_and_read_in_place(device, row_bytes, format, dim):
    tokens = gaussian((200, 1, dim), seed=0)
    slots = int32(np.random.default_rng(1).permutation(256)[:200])
    rows = device.put(np.full((4, 64, 1, row_bytes), 0xFF, np.uint8))
    k, tail = deepseek_rows(device, rows)
    new = device.put(tokens)
    fa4.append(k, tail, new[..., :512], None if tail is None else new[..., 512:], device.put(slots))

    expected = reference.quantize(tokens[..., :512], format, 1)
    parts = expected.codes, expected.scales, tokens[..., 512:]
    stored = np.full((256, 1, row_bytes), 0xFF, np.uint8)
    stored[slots] = np.concatenate([np.ascontiguousarray(x).view(np.uint8) for x in parts], axis=-1)
    np.testing.assert_array_equal(device.get(rows).reshape(stored.shape), stored)

    q, chosen = (
        gaussian((1, 2, 64, dim), seed=2),
        np.random.default_rng(3).integers(200, size=(1, 2, 150)),
    )
    indices = {
        "key_indices": slots[chosen],
        "page_table": int32([range(4)]),
        "kv_lengths": int32([256]),
    }
    actual = fa4.attention(
        device.put(q), k, k, key_tail=tail, return_lse=True, **device.put_options(indices)
    )
    values = reference.values(reference.as_multiplied(expected, BF16))[None]
    keys = np.concatenate([values, reference.values(tokens[None, ..., 512:])], axis=-1)
    reference.assert_close(
        [*map(device.get, actual)], reference.attention(q, keys, values, key_indices=chosen)
    )


def test_dense_decode_with_a_key_tail(device):
    keys = paged([300, 41], 64)
    k, tail = keys.fill(1, 512, "fp8_block", seed=1), keys.fill(1, 64, seed=2)
    device.check(gaussian((2, 1, 16, 576), seed=0), k, InKey(512), key_tail=tail, **keys.keywords)


def test_append_to_one_cache(device):
    cache, tokens = device.put(np.zeros((2, 16, 1, 576), BF16)), gaussian((3, 1, 576), seed=0)
    fa4.append(cache, None, device.put(tokens), None, device.put(int32([17, -1, 2])))
    expected = np.zeros((32, 1, 576), BF16)
    expected[[17, 2]] = tokens[[0, 2]]
    np.testing.assert_array_equal(device.get(cache).reshape(expected.shape), expected)


def test_fp8_block_quantizes_as_the_reference_does(device):
    x = (
        gaussian((3, 5, 2, 256), np.float32, seed=0)
        * np.exp2(np.arange(-40, 60, 20))[:, None, None]
    )
    x[0, 0, 0, :128] = 0
    x = x.astype(np.float32)
    quantized, expected = (
        fa4.quantize(device.put(x), "fp8_block"),
        reference.quantize(x, "fp8_block"),
    )
    np.testing.assert_array_equal(device.get(quantized.scales), expected.scales)
    np.testing.assert_array_equal(device.get(quantized.codes), expected.codes)
    np.testing.assert_allclose(
        device.get(quantized[..., :128].dequantize()),
        reference.values(expected)[..., :128],
        rtol=1e-6,
    )


def test_precompiled_latent_calls_compile_nothing(device, no_kernels):
    keys = paged([100], 64)
    q, k, tail = (
        gaussian((1, 1, 64, 576), seed=0),
        keys.fill(1, 512, "fp8_block", seed=1),
        keys.fill(1, 64, seed=2),
    )
    arrays = {"key_tail": tail, "key_indices": int32([[range(0, 100, 3)]])}
    fa4.precompile(
        heads=64,
        kv_heads=1,
        dim=576,
        dim_v=512,
        k_format="fp8_block",
        value_in_key=True,
        page_size=64,
        queries=[1],
        return_lse=True,
        **arrays,
    )
    with fa4.settings(allow_compile=False):
        device.check(q, k, InKey(512), **arrays, **keys.keywords)


@pytest.mark.parametrize(
    ("dims", "message"),
    [
        ((584, 512), "q's dim must be a multiple of 8 up to 576, got 584"),
        ((576, 520), "v's dim must be a multiple of 8 up to 512, got 520"),
    ],
)
def test_wider_heads_are_refused(dims, message):
    with fa4.simulator("sm_90a"), pytest.raises(ValueError, match=message):
        fa4.attention(*random_qkv(dim=dims[0], dim_v=dims[1]))


@pytest.mark.parametrize(
    ("index", "error"),
    [(0, TypeError), (np.s_[..., 32:], TypeError), (np.s_[..., :24], ValueError)],
)
def test_a_quantized_tensor_gives_only_its_first_whole_blocks(index, error):
    x = fa4.QuantizedTensor(*reference.quantize(gaussian((2, 64), seed=0), "nvfp4")[:4])
    with pytest.raises(error, match="must be"):
        x[index]


def test_the_guide():
    pytest.importorskip("torch", reason="needs PyTorch")
    found = run_guide("latent.md")
    q, k = (found[name].double().cpu().numpy() for name in ("q", "new"))
    expected, _ = reference.attention(q, k[None], k[None, ..., :512], scale=192**-0.5)
    reference.assert_output_close(
        found["dense"].double().cpu().numpy(), expected, reference.BOUNDS[BF16]
    )


def test_a_value_that_is_only_laid_out_like_the_key_is_read(device):
    """The second call must not repeat the plan of the first."""
    q, k, other = random_qkv(1, 1, 70, heads=16, dim=576)
    query, key = device.put(q), device.put(k)
    for rows, stored in (k, key), (other, device.put(other)):
        actual = fa4.attention(query, key, stored[..., :512], return_lse=True)
        reference.assert_close(
            [*map(device.get, actual)], reference.attention(q, k, rows[..., :512])
        )


@pytest.mark.parametrize("formats", [("mxfp4", None), (None, "mxfp4")])
def test_f16_beside_an_mx_operand(device, formats):
    qkv = serving.operands(dense(1, 20), dense(1, 70), formats, dim=320, dtype=F16)
    device.check(*qkv, causal=True)


@pytest.mark.parametrize("is_latent", [False, True])
def test_batch_invariance(device, is_latent):
    q, k, v = random_qkv(2, 3, 150, dim=512)
    both, _ = device.check(q, k, InKey(512) if is_latent else v, causal=True, batch_invariant=True)
    alone, _ = device.attention(
        q[1:, 2:], k[1:], InKey(512) if is_latent else v[1:], causal=True, batch_invariant=True
    )
    np.testing.assert_array_equal(alone, both[1:, 2:])


def test_decode_with_a_value_apart(device):
    device.check(*random_qkv(2, 1, 150, heads=8, dim=512))
