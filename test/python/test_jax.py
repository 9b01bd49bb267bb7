"""`fa4_mlir.jax.dot_product_attention`, beside JAX's own in float32."""

import contextlib
import functools
import inspect
import os
import re
import subprocess
import sys

import numpy as np
import pytest

import fa4_mlir as fa4
import gradients
import reference
from guides import run_guide
from reference import BF16, BOUNDS, gaussian, random_qkv
from serving import int32

# JAX would else take most of a GPU's memory for good.
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"

import jax
import jax.numpy as jnp

from fa4_mlir.jax import dot_product_attention as ours

theirs = jax.nn.dot_product_attention
QKV = random_qkv(2, 70, 90, heads=4, kv_heads=2, dim=64)
BIAS = gaussian((1, 4, 70, 90), np.float32, seed=4)
one_chip = pytest.mark.parametrize("place", ["sm_90a", "gpu"], indirect=True)


@pytest.fixture(params=["sm_100a", "sm_90a", "gpu"])
def place(request):
    if (request.param == "gpu") != (jax.default_backend() == "gpu"):
        pytest.skip("needs JAX with a GPU" if request.param == "gpu" else "JAX uses the GPU")
    is_gpu = request.param == "gpu"
    with contextlib.nullcontext() if is_gpu else fa4.simulator(request.param, sms=3) as simulator:
        yield simulator


def check(transform, *arrays):
    """Within a few roundings to bf16."""
    actual = jax.jit(transform(ours))(*arrays)
    with jax.default_matmul_precision("highest"):
        expected = transform(theirs)(*(x.astype("f4") if x.dtype == BF16 else x for x in arrays))
    for x, y in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        x, y = np.asarray(x, np.float64), np.asarray(y, np.float64)
        assert x.shape == y.shape
        assert np.linalg.norm(x - y) <= 0.01 * np.linalg.norm(y)
        assert abs(x - y).max() <= 0.02 * abs(y).max()


def with_gradients(attend, count=3, **options):
    def loss(*arrays):
        out = attend(*arrays, **options)
        return jnp.sin(out.astype("f4")).sum(), out

    return jax.grad(loss, range(count), has_aux=True)


def test_it_has_the_signature_of_jaxs():
    own, other = (list(inspect.signature(x).parameters.values()) for x in (ours, theirs))
    describe = [[(x.name, x.kind, x.default) for x in side] for side in (own[: len(other)], other)]
    assert describe[0] == describe[1]


@pytest.mark.parametrize("options", [{}, {"is_causal": True}], ids=str)
def test_results_and_gradients(place, options):
    check(functools.partial(with_gradients, **options), *QKV)
    if place:
        assert place.counters()["launches"] > 1 and place.warnings() == []


@one_chip
@pytest.mark.parametrize(
    "options",
    [
        {"scale": 0.2, "implementation": "xla"},
        {"local_window_size": 25},
        {"local_window_size": (30, 4), "is_causal": True},
        {"mask": BIAS[:, :1] > -1},
        {"key_value_seq_lengths": int32([90, 41]), "query_seq_lengths": int32([50, 70])},
    ],
    ids=lambda options: " ".join(options),
)
def test_jaxs_keywords(place, options):
    check(functools.partial(with_gradients, **options), *QKV)


@one_chip
def test_the_gradient_of_a_bias(place):
    check(functools.partial(with_gradients, count=4), *QKV, BIAS)


@one_chip
def test_no_batch_an_odd_dim_and_the_residual(place):
    qkv = (x[0, ..., :20] for x in QKV)
    check(lambda attend: functools.partial(attend, return_residual=True), *qkv)


@one_chip
def test_decode_gets_a_workspace(place):
    qkv = random_qkv(1, 1, 600, dim=64)
    check(
        lambda attend: functools.partial(attend, num_splits=3) if attend is ours else attend, *qkv
    )


@one_chip
@pytest.mark.parametrize("axes", [(0, 0, 0, None), (0, None, None, 0)], ids=str)
@pytest.mark.parametrize("count", [3, 4])
def test_vmap_of_gradients(place, axes, count):
    arrays = (*QKV, BIAS)
    given = [x if axis is None else np.stack([x, -x]) for x, axis in zip(arrays, axes, strict=True)]
    check(lambda attend: jax.vmap(with_gradients(attend, count), axes), *given)


@one_chip
def test_vmap_is_one_call_and_has_gradients(place):
    check(lambda attend: with_gradients(jax.vmap(attend)), *QKV)
    program = jax.jit(jax.vmap(jax.vmap(ours))).lower(*(np.stack([x] * 3) for x in QKV)).as_text()
    assert program.count("custom_call @fa4") == 1 and "while" not in program


@one_chip
def test_scan_and_checkpoint(place):
    def layers(attend):
        def stack(q, k, v):
            layer = jax.checkpoint(lambda x, _: (x + attend(x, k, v, is_causal=True), None))
            return jax.lax.scan(layer, q, length=2)[0]

        return with_gradients(stack)

    check(layers, *QKV)


@one_chip
def test_fa4s_keywords_and_traced_captures(place):
    ids, slopes = int32([np.arange(90) // 45] * 2), np.float32([0.01, 0.02, 0.03, 0.04])
    sinks, dout = np.float32([3, 4, 2, 3]), gaussian(QKV[0].shape, seed=3)

    def options(ids, slopes):
        return {
            "causal": True,
            "softcap": 5.0,
            "score_mod": lambda s, b, h, i, j: s + slopes[h] * (j - i),
            "mask_mod": lambda b, h, i, j: ids[b, i + 20] == ids[b, j],
        }

    @jax.jit
    def run(q, k, v, sinks, ids, scale):
        def attend(q, k, v, sinks):
            return ours(q, k, v, scale=scale, sinks=sinks, return_lse=True, **options(ids, slopes))

        (out, lse), differentiate = jax.vjp(attend, q, k, v, sinks)
        return (out, lse), differentiate((jnp.asarray(dout), jnp.ones_like(lse)))

    results, (*dqkv, dsinks) = jax.tree.map(np.asarray, run(*QKV, sinks, ids, 0.1))
    meaning = {"scale": 0.1, "sinks": sinks, **options(ids, slopes)}
    reference.assert_close(results, reference.attention(*QKV, **meaning))
    expected = gradients.backward(dout, *QKV, dlse=np.ones_like(results[1]), **meaning)
    gradients.assert_close([*dqkv, None, dsinks], expected, gradients.BOUNDS[BF16])


@one_chip
def test_a_paged_quantized_cache(place):
    q, pages = gaussian((2, 1, 2, 64), seed=0), gaussian((4, 16, 1, 64), seed=1)
    k = reference.quantize(pages, "nvfp4")
    keys = fa4.QuantizedTensor(jnp.asarray(k.codes), jnp.asarray(k.scales), k.global_scale, "nvfp4")
    indices = {"kv_lengths": int32([20, 7]), "page_table": int32([[3, 1], [0, 2]])}
    out = jax.jit(lambda q, v, indices: ours(q, keys, v, **indices))(q, pages, indices)
    expected, _ = reference.attention(q, k, pages, **indices)
    reference.assert_output_close(np.asarray(out), expected, BOUNDS[BF16])


@one_chip
@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        (
            {"query": QKV[0].astype("f4")},
            TypeError,
            "query must be bfloat16 or float16, got float32",
        ),
        ({"key": QKV[1][:1]}, ValueError, "key's batch must be 2 as in query, got 1"),
        ({"value": None}, TypeError, "value must be a JAX or NumPy array, got NoneType"),
        ({"mask": BIAS}, TypeError, "mask must be bool"),
        ({"sinks": 1}, TypeError, "sinks must be a JAX or NumPy array, got int"),
        ({"query_seq_lengths": int32([1])}, ValueError, "query_seq_lengths must have shape (2,)"),
        ({"is_causal": True, "window": (3, 0)}, ValueError, "align must be given to mix"),
        ({"implementation": "flash"}, ValueError, "must be None, xla or cudnn, got 'flash'"),
        ({"qk_format": "fp8", "calibrate": False}, ValueError, "calibrate must be True in JAX"),
        ({"casual": True}, TypeError, "unexpected keyword argument 'casual'"),
    ],
)
def test_bad_arguments_are_refused_while_tracing(place, change, error, message):
    arguments = dict(zip(("query", "key", "value"), QKV, strict=True)) | change
    with pytest.raises(error, match=re.escape(message)):
        jax.eval_shape(lambda: ours(**arguments))


@one_chip
def test_gradients_of_a_scale_and_of_a_captured_array(place):
    def transform(attend):
        def loss(scale, slopes, q, k, v):
            if attend is ours:
                out = ours(
                    q, k, v, scale=scale, score_mod=lambda s, b, h, i, j: s - slopes[h] * abs(i - j)
                )
            else:
                distances = abs(np.arange(70)[:, None] - np.arange(90))
                out = attend(q * scale, k, v, -slopes[None, :, None, None] * distances, scale=1)
            return jnp.square(out.astype("f4")).sum()

        return jax.grad(loss, (0, 1))

    check(transform, np.float32(0.2), np.array([0.1, 0.2, 0.05, 0.3], np.float32), *QKV)


@one_chip
def test_no_gradient_is_lost_in_silence(place):
    def by_limit(limit):
        return ours(*QKV, mask_mod=lambda b, h, i, j: j < limit).sum()

    with pytest.raises(ValueError, match="an array of a mask_mod must not be differentiated"):
        jax.grad(by_limit)(9.0)


@one_chip
def test_dropout(place):
    dout = gaussian(QKV[0].shape, seed=3)
    out, pull_back = jax.vjp(functools.partial(ours, dropout_p=0.2, seed=-7), *QKV)
    expected, _ = reference.attention(*QKV, dropout_p=0.2, seed=-7)
    reference.assert_output_close(np.asarray(out), expected, BOUNDS[BF16])
    expected = gradients.backward(dout, *QKV, dropout_p=0.2, seed=-7)
    actual = *map(np.asarray, pull_back(dout)), None, None
    gradients.assert_close(actual, expected, gradients.BOUNDS[BF16])

    keys = jnp.stack([jax.random.key(n) for n in (0, 1, 0)])
    a, b, c = jax.jit(jax.vmap(lambda key: ours(*QKV, dropout_p=0.2, seed=key)))(keys)
    assert (a == c).all() and (a != b).any()
    for seed, message in (None, "seed must be given"), (2**40, "seed must fit in int32"):
        with pytest.raises(ValueError, match=message):
            ours(*QKV, dropout_p=0.2, seed=seed)


def test_gradients_across_devices():
    environment = {
        "JAX_PLATFORMS": "cpu",
        "JAX_NUM_CPU_DEVICES": "2",
        "PYTHONPATH": os.pathsep.join(sys.path),
    }
    subprocess.run([sys.executable, "-m", "jax_shards"], env=os.environ | environment, check=True)


def test_without_a_gpu_it_says_that_it_simulates():
    if jax.default_backend() == "gpu":
        pytest.skip("JAX uses the GPU")
    with pytest.warns(RuntimeWarning, match="runs on its simulator of sm_100a"):
        check(lambda attend: lambda *qkv: attend(*qkv), *QKV)


@one_chip
def test_the_guide(place):
    names = run_guide("jax.md")
    q, k, v = (np.asarray(names[x]) for x in "qkv")
    expected, _ = reference.attention(q, k, v, causal=True)
    reference.assert_output_close(np.asarray(names["out"]), expected, BOUNDS[BF16])
