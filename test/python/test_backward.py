"""fa4.attention_backward against the float64 gradients. Cases share kernels where they can."""

import numpy as np
import pytest

import fa4_mlir as fa4
import gradients
import reference
import serving
from devices import Simulated
from reference import BF16, F16, gaussian, random_qkv, relative_error
from serving import dense, int32, packed

F32 = np.float32


def differentiate(device, dout, q, k, v, out, lse, **options):
    arrays = map(device.put, (dout, q, k, v, out, lse))
    result = fa4.attention_backward(*arrays, **device.put_options(options))
    assert isinstance(result, fa4.Gradients)
    for gradient, x in zip(result, (q, k, v, *map(options.get, ("bias", "sinks"))), strict=True):
        assert gradient is x is None or device.get(gradient).dtype == x.dtype
    return fa4.Gradients(*(None if x is None else device.get(x) for x in result))


def arguments(q, k, v, out_dtype=None, **options):
    """From dout to lse. The reference's forward results save compiling a second kernel."""
    out, lse = reference.attention(q, k, v, **options)
    dout = gaussian(out.shape, q.dtype, seed=3)
    unowned = np.isnan(q[..., 0])
    dout[unowned] = out[unowned] = lse.swapaxes(-1, -2)[unowned] = np.nan
    return dout, q, k, v, out.astype(out_dtype or q.dtype), lse.astype(F32, order="C")


def check(device, q, k, v, *, with_dlse=False, deterministic=False, out_dtype=None, **options):
    given = arguments(q, k, v, out_dtype, **options)
    if with_dlse:
        lse = given[-1]
        options["dlse"] = np.where(np.isnan(lse), lse, gaussian(lse.shape, F32, seed=4))
    actual = differentiate(device, *given, deterministic=deterministic, **options)
    expected = gradients.backward(*given[:4], **options)
    gradients.assert_close(actual, expected, gradients.BOUNDS[q.dtype.type])
    return actual


def check_rows(device, queries, keys, *, dim=64, **options):
    """Rows of no sequence hold NaN, and must get zeros."""
    qkv = serving.operands(queries, keys, dim=dim)
    actual = check(device, *qkv, **queries.keywords, **keys.keywords, **options)
    for gradient, rows in zip(actual[:3], (queries, keys, keys), strict=True):
        assert not gradient[~rows.used].any()
    return actual


@pytest.mark.parametrize(
    ("batch", "queries", "keys"), [(1, 128, 128), (2, 200, 333), (1, 257, 65), (1, 1, 129)]
)
def test_lengths(device, batch, queries, keys):
    check(device, *random_qkv(batch, queries, keys))


@pytest.mark.parametrize(("batch", "queries", "keys"), [(0, 20, 30), (2, 0, 30), (2, 20, 0)])
def test_zero_sizes(device, batch, queries, keys):
    actual = check(device, *random_qkv(batch, queries, keys))
    assert not any(gradient.any() for gradient in actual[:3])


def test_takes_the_results_and_options_of_the_forward_call(device):
    qkv = random_qkv(1, 150, 140)
    options = {"max_seqlen_q": 150, "max_seqlen_k": 140, "l2_order": False}
    out, lse = device.attention(*qkv, **options)
    dout = gaussian(out.shape, seed=3)
    actual = differentiate(device, dout, *qkv, out, lse, num_splits=2, wide_p=True, **options)
    gradients.assert_close(actual, gradients.backward(dout, *qkv), gradients.BOUNDS[BF16])


@pytest.mark.parametrize(("queries", "keys"), [(300, 300), (70, 290), (290, 140)])
def test_causal_with_grouped_heads(device, queries, keys):
    qkv = random_qkv(1, queries, keys, heads=6, kv_heads=2, dim=64, dtype=F16)
    actual = check(device, *qkv, causal=True)
    assert not actual.dq[:, : max(queries - keys, 0)].any()


@pytest.mark.parametrize(
    ("dim", "dim_v", "dtype", "options"),
    [
        (8, 8, BF16, {"causal": True, "align": "top_left"}),
        (72, 72, F16, {"window": (70, 30), "out_dtype": F32}),
        (128, 64, F16, {"softcap": 2.0, "scale": 0.07}),
        (40, 128, BF16, {"with_dlse": True, "scale": np.array(0.15, F32)}),
    ],
)
def test_dims_and_options(device, dim, dim_v, dtype, options):
    qkv = random_qkv(1, 210, 300, kv_heads=2, dim=dim, dim_v=dim_v, dtype=dtype)
    check(device, *qkv, **options)


@pytest.mark.parametrize("dim", [24, 48, 88, 96, 120])
def test_the_other_dims(device, dim):
    check(device, *random_qkv(1, 140, 150, dim=dim))


@pytest.mark.parametrize(
    ("dim", "dim_v", "options"),
    [
        (256, 256, {"causal": True}),
        (192, 128, {"causal": True, "softcap": 3.0, "dropout_p": 0.2, "seed": 5}),
        (136, 200, {"window": (100, 20), "bias": gaussian((2, 1, 270), F32, seed=5)}),
    ],
)
def test_wide_dims(device, dim, dim_v, options):
    check(device, *random_qkv(1, 200, 270, dim=dim, dim_v=dim_v), **options)


@pytest.mark.parametrize(("dim", "dim_v"), [(192, 128), (256, 256)])
def test_wide_dims_of_packed_sequences(device, dim, dim_v):
    """Blackwell runs these on single CTAs, and other batches on pairs."""
    queries, keys = packed([150, 30], "cu_seqlens_q"), packed([140, 70], "cu_seqlens_k")
    qkv = serving.operands(queries, keys, heads=2, kv_heads=1, dim=dim, dim_v=dim_v)
    check(device, *qkv, causal=True, **queries.keywords, **keys.keywords)


def test_wide_dims_with_a_data_mask(device):
    """The CTAs of a pair visit the tiles that either of them needs."""
    blocks = np.array([[1, 0, 0], [0, 0, 1], [0, 1, 1]], bool)
    mask = np.kron(blocks, np.ones((128, 128), bool))[:300, :330].copy()
    check(device, *random_qkv(1, 300, 330, dim=192, dim_v=128), mask=mask)


def count_launches(device, sms, run):
    """What `run()` gives on so many SMs, and how many kernels it launches."""
    if not isinstance(device, Simulated):
        return run(), None
    with fa4.simulator(device.chip, sms=sms) as simulator:
        results = run()
        assert simulator.warnings() == []
        return results, simulator.counters()["launches"]


@pytest.mark.parametrize(
    ("queries", "keys", "heads", "dim", "options"),
    [
        (400, 300, 8, 64, {"causal": True}),
        (2000, 77, 1, 128, {}),
        (450, 70, 3, 256, {"deterministic": True}),
    ],
)
def test_few_tiles_of_keys_are_split(device, queries, keys, heads, dim, options):
    """On one SM nothing is, so the sum of the parts is one more launch."""
    qkv = random_qkv(2, queries, keys, heads=heads, dim=dim)
    launches = [
        count_launches(device, n, lambda: check(device, *qkv, **options))[1] for n in (1, 48)
    ]
    assert launches[0] is None or launches[1] > launches[0]


def test_packed_keys_are_split_by_the_plan(device):
    queries = packed([900, 0, 40, 300], "cu_seqlens_q", before=3, after=5)
    keys = packed([140, 30, 0, 70], "cu_seqlens_k", before=2, after=9)
    count_launches(device, 48, lambda: check_rows(device, queries, keys, causal=True))


@pytest.mark.parametrize(
    "options",
    [
        {"causal": True},
        {
            "deterministic": True,
            "mask_mod": lambda b, h, i, j: (i + fa4.query_offset(b)) % 7 != j % 5,
        },
    ],
)
def test_kv_lengths(device, options):
    """The keys past a length hold NaN, and must get zeros."""
    q, k, v = random_qkv(4, 70, 300, dim=64)
    lengths = int32([130, -1, 400, 256])
    hidden = np.arange(300) >= lengths[:, None]
    k[hidden] = v[hidden] = np.nan
    actual = check(device, q, k, v, kv_lengths=lengths, **options)
    assert not actual.dk[hidden].any() and not actual.dv[hidden].any()


def test_kv_lengths_of_packed_keys(device):
    qkv, offsets = random_qkv(1, 200, 400, dim=64), int32([0, 150, 400])
    indices = {
        "cu_seqlens_q": offsets // 2,
        "cu_seqlens_k": offsets,
        "kv_lengths": int32([20, 135]),
    }
    check(device, *(x[0] for x in qkv), **indices, causal=True)


@pytest.mark.parametrize("device", ["sm_103a"], indirect=True)
@pytest.mark.parametrize(
    ("dim", "options"),
    [
        (128, {}),
        (128, {"causal": True, "deterministic": True}),
        (64, {"bias": gaussian((140, 300), F32, seed=5), "sinks": gaussian(2, F32, seed=6)}),
    ],
)
def test_sm_103a(device, dim, options):
    check(device, *random_qkv(1, 140, 300, dim=dim), **options)


def test_data_mask_with_rows_that_see_no_key(device):
    qkv = random_qkv(2, 192, 270, dim=64)
    mask = np.random.default_rng(0).random((2, 1, 192, 270)) < 0.6
    mask[:, :, 5] = mask[..., 7] = mask[1, :, :128, 128:256] = False
    actual = check(device, *qkv, mask=mask)
    assert not any(x.any() for x in (actual.dq[:, 5], actual.dk[:, 7], actual.dv[:, 7]))

    given = arguments(*qkv, mask=mask)
    mapped = differentiate(device, *given, mask=device.tile_map(*qkv[:2], mask=mask))
    expected = gradients.backward(*given[:4], mask=mask)
    gradients.assert_close(mapped, expected, gradients.BOUNDS[BF16])


def test_logits_far_below_zero(device):
    """exp(0 - lse) overflows, so a hidden or padded key must not be scaled by it."""
    q, k, v = random_qkv(2, 192, 192, dim=64)
    q[..., 0], k[..., 0] = 30, -32
    mask = np.broadcast_to(np.tri(192, dtype=bool), (2, 1, 192, 192))
    given = arguments(q, k, v, mask=mask)
    actual = differentiate(device, *given, mask=mask)
    exact = gradients.backward(*given[:4], mask=mask)
    model = gradients.backward(*given[:4], mask=mask, rounding=BF16)
    for got, wanted, modelled in zip(actual[:3], exact[:3], model[:3], strict=True):
        assert np.isfinite(got).all()
        assert relative_error(got, wanted) <= 2 * relative_error(modelled.astype(BF16), wanted)


def test_score_and_mask_functions(device):
    slopes = np.array([0.01, -0.02], F32)
    documents = int32([0] * 150 + [1] * 130)

    def score_mod(score, b, h, i, j):
        return np.tanh(score) + 0.5 * score + slopes[h] * (j - i)

    def mask_mod(b, h, i, j):
        return documents[i] == documents[j]

    check(device, *random_qkv(1, 280, 280, dim=64), score_mod=score_mod, mask_mod=mask_mod)


def test_the_derivative_of_each_function(device):
    """Each head has its own function, so that one kernel covers them all."""
    functions = [
        lambda s: np.exp(-s * s),
        lambda s: np.exp2(np.minimum(s, 1.0)),
        lambda s: np.log(1 + s * s) - np.log2(2 + np.sin(s)),
        lambda s: np.log1p(np.abs(s)),
        lambda s: np.sqrt(1 + s * s),
        lambda s: s / (2 + np.cos(s)),
        lambda s: (1 + s * s) ** 0.3,
        lambda s: 1.5**s,
        lambda s: np.copysign(np.maximum(s * s, 0.1), -1.0),
    ]

    def score_mod(score, b, h, i, j):
        result = score
        for head, function in enumerate(functions):
            result = np.where(h == head, function(score), result)
        return result

    heads = len(functions)
    qkv = random_qkv(1, 64, 64, heads=heads, kv_heads=heads, dim=32)
    check(device, *qkv, score_mod=score_mod)


@pytest.mark.parametrize(
    ("shape", "dtype", "options"),
    [
        ((2, 2, 140, 150), BF16, {"causal": True, "softcap": 3.0}),
        ((140, 150), F32, {"score_mod": lambda score, b, h, i, j: 0.5 * score}),
        ((2, 1, 1, 150), F32, {}),
    ],
)
def test_bias(device, shape, dtype, options):
    bias = gaussian(shape, dtype, seed=5)
    bias[..., 3] = -np.inf
    actual = check(device, *random_qkv(2, 140, 150, dim=64), bias=bias, **options)
    assert not actual.dbias[..., 3].any()


@pytest.mark.parametrize("shape", [(4, 100, 300), (4, 1, 90)])
def test_bias_of_packed_sequences(device, shape):
    """It may be longer or shorter than they are."""
    queries = packed([130, 0, 70], "cu_seqlens_q", before=3, after=5)
    keys = packed([130, 20, 150], "cu_seqlens_k", after=9)
    check_rows(device, queries, keys, bias=gaussian(shape, F32, seed=5))


@pytest.mark.parametrize(("queries", "keys"), [(150, 200), (200, 60), (20, 0), (0, 20)])
def test_sinks_and_dlse(device, queries, keys):
    qkv = random_qkv(2, queries, keys, heads=4, kv_heads=2, dim=64)
    check(device, *qkv, sinks=np.array([-1, 0.5, 2, 5], F32), causal=True, with_dlse=True)


def test_packed(device):
    queries = packed([0, 130, 7, 150, 40], "cu_seqlens_q", before=3, after=5)
    keys = packed([40, 130, 0, 70, 200], "cu_seqlens_k", before=2, after=9)
    check_rows(device, queries, keys, causal=True)


def test_packed_rows_past_the_last_offset_get_zeros(device, no_plans, monkeypatch):
    library = getattr(device, "torch", np)
    empty, poisoned_shapes = library.empty, []

    def poisoned(*shape, **keywords):
        array = empty(*shape, **keywords)
        if "float" in str(array.dtype):
            array[...] = np.nan
            poisoned_shapes.append(array.shape)
        return array

    monkeypatch.setattr(library, "empty", poisoned)
    queries, keys = (packed([256], name, after=4) for name in ("cu_seqlens_q", "cu_seqlens_k"))
    actual = check_rows(device, queries, keys, causal=True)
    assert poisoned_shapes[:3] == [gradient.shape for gradient in actual[:3]]


def test_only_queries_are_packed(device):
    queries = packed([140, 0, 33], "cu_seqlens_q", after=4)
    check_rows(device, queries, dense(3, 150), sinks=gaussian(4, F32, seed=6), with_dlse=True)


def test_only_keys_are_packed(device):
    keys = packed([140, 0, 33], "cu_seqlens_k", before=1, after=4)
    check_rows(device, dense(3, 70), keys, dim=128, bias=gaussian((4, 70, 144), F32, seed=5))


@pytest.mark.parametrize("extras", [False, True])
def test_deterministic(device, extras):
    qkv = random_qkv(2, 200, 390, dim=64 if extras else 128)
    options = {"causal": True}
    if extras:
        options = {"bias": gaussian((200, 390), F32, seed=5), "sinks": gaussian(2, F32, seed=6)}
    first = check(device, *qkv, deterministic=True, **options)
    given = arguments(*qkv, **options)
    for seed in 1, 2, 3:
        if isinstance(device, Simulated):
            with fa4.simulator(device.chip, sms=3, seed=seed) as simulator:
                again = differentiate(device, *given, deterministic=True, **options)
                assert simulator.warnings() == []
        else:
            again = differentiate(device, *given, deterministic=True, **options)
        for a, b in zip(first, again, strict=True):
            assert a is b is None or a.tobytes() == b.tobytes()


def call_with(dim=64, dim_v=64, **changes):
    given = arguments(*random_qkv(1, 20, 32, dim=dim, dim_v=dim_v))
    named = dict(zip(("dout", "q", "k", "v", "out", "lse"), given, strict=True))
    with fa4.simulator("sm_90a"):
        fa4.attention_backward(**named | changes)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"dim": 584}, "q's dim must be .*576"),
        ({"dropout_p": 0.5}, "seed must be given with a dropout_p"),
        ({"kv_lengths": int32([9]), "page_table": int32([[0]])}, "page_table must be None"),
        ({"qk_format": "int4"}, "qk_format must be one of"),
        ({"dout": np.zeros((1, 21, 2, 64), BF16)}, r"dout must be bfloat16\[1, 20, 2, 64\]"),
        ({"out": np.zeros((1, 20, 2, 32), BF16)}, "out's dim must be 64 as in v, got 32"),
        ({"lse": np.zeros((1, 20, 2), F32)}, "lse's heads must be 2 as in q, got 20"),
        ({"dlse": np.zeros((2, 20), F32)}, r"dlse must be float32\[1, 2, 20\]"),
        ({"softcap": 0}, "softcap must be positive"),
        ({"max_seqlen_k": -1}, "max_seqlen_k must be at least 0"),
        ({"score_mod": lambda score, b, h, i, j: np.floor(score)}, "floor"),
    ],
)
def test_bad_values(changes, message):
    with pytest.raises(ValueError, match=message):
        call_with(**changes)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"dout": np.zeros((1, 20, 2, 64), F32)}, "dout must be bfloat16 or float16, got float32"),
        ({"out": np.zeros((1, 20, 2, 64))}, "out must be bfloat16, float16 or float32"),
        ({"out_dtype": F32}, "out must be float32 as out_dtype says"),
        ({"lse": np.zeros((1, 2, 20))}, "lse must be float32"),
        ({"lse": None}, "lse must be a NumPy array"),
        ({"deterministic": 1}, "deterministic must be a bool"),
    ],
)
def test_bad_types(changes, message):
    with pytest.raises(TypeError, match=message):
        call_with(**changes)


@pytest.mark.parametrize("name", ["q", "k", "v"])
def test_quantized_inputs_are_refused(name):
    x = fa4.QuantizedTensor(np.zeros((1, 32, 1, 64), np.uint8), None, 1.0, "fp8")
    with pytest.raises(ValueError, match=f"{name} must be .* for gradients, got one quantized"):
        call_with(**{name: x})
