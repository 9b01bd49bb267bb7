"""fa4_mlir.flash_attn, against the reference."""

import inspect

import numpy as np
import pytest
import torch

import fa4_mlir as fa4
import gradients
import reference
from fa4_mlir import flash_attn
from fa4_mlir.flash_attn import flash_attn_func, flash_attn_varlen_func, flash_attn_with_kvcache
from guides import run_guide
from reference import gaussian, random_qkv
from serving import int32
from tensors import array, assert_gradients, assert_output, leaves, one_chip, tensor

SLOPES = np.float32([[0.02, 0.05], [0.1, 0.01]])


def call(function, device, *arrays, **options):
    given = {n: tensor(x, device) if isinstance(x, np.ndarray) else x for n, x in options.items()}
    return function(*(tensor(x, device) for x in arrays), **given)


def alibi(slopes, queries, keys):
    distance = np.abs(np.arange(queries)[:, None] + keys - queries - np.arange(keys))
    return -slopes[..., None, None] * distance


def test_argument_order():
    shared = "dropout_p softmax_scale causal window_size softcap alibi_slopes deterministic"
    for function, names in (
        (flash_attn_func, f"q k v {shared} return_attn_probs"),
        (flash_attn.flash_attn_qkvpacked_func, f"qkv {shared} return_attn_probs"),
        (flash_attn.flash_attn_kvpacked_func, f"q kv {shared} return_attn_probs"),
        (
            flash_attn.flash_attn_varlen_qkvpacked_func,
            f"qkv cu_seqlens max_seqlen {shared} return_attn_probs",
        ),
        (
            flash_attn.flash_attn_varlen_kvpacked_func,
            f"q kv cu_seqlens_q cu_seqlens_k max_seqlen_q max_seqlen_k {shared} return_attn_probs",
        ),
        (
            flash_attn_varlen_func,
            f"q k v cu_seqlens_q cu_seqlens_k max_seqlen_q max_seqlen_k {shared} "
            "return_attn_probs block_table",
        ),
        (
            flash_attn_with_kvcache,
            "q k_cache v_cache k v rotary_cos rotary_sin cache_seqlens cache_batch_idx "
            "cache_leftpad block_table softmax_scale causal window_size softcap "
            "rotary_interleaved alibi_slopes num_splits return_softmax_lse",
        ),
    ):
        assert list(inspect.signature(function).parameters) == names.split()


def test_the_guide():
    with fa4.simulator("sm_90a"):
        guide = run_guide("flash-attention.md")
    expected = reference.attention(*(array(guide[name]) for name in "qkv"), causal=True)[0]
    assert_output(guide["out"], expected)
    assert_output(guide["step"], expected[:, -1:])


def test_causal_with_an_open_window_is_plain_causal(device):
    qkv = random_qkv(1, 40, 50, dim=64)
    out = call(flash_attn_func, device, *qkv, causal=True, window_size=(-1, 0))
    assert_output(out, reference.attention(*qkv, causal=True)[0])
    assert torch.equal(out, call(fa4.attention, device, *qkv, causal=True))


@one_chip
@pytest.mark.parametrize(
    ("options", "window"),
    [
        ({}, (None, None)),
        ({"window_size": (-1, 0)}, (None, 0)),
        ({"window_size": (-1, 3)}, (None, 3)),
        ({"window_size": [0, 5], "causal": True}, (0, 0)),
    ],
    ids=str,
)
def test_windows(device, options, window):
    qkv = random_qkv(1, 40, 50, dim=64)
    out = call(flash_attn_func, device, *qkv, **options)
    assert_output(out, reference.attention(*qkv, window=window)[0])


@one_chip
def test_a_side_as_wide_as_the_keys_is_no_bound(device):
    qkv = random_qkv(1, 50, 6, dim=64)
    for right, meant in (5, 5), (6, None):
        expected = reference.attention(*qkv, window=(None, meant))[0]
        assert_output(call(flash_attn_func, device, *qkv, window_size=(-1, right)), expected)
    packed = *(x[0] for x in qkv), int32([0, 50]), int32([0, 6])
    bounds = {"max_seqlen_q": 50, "max_seqlen_k": np.array(6), "window_size": (-1, 6)}
    assert_output(call(flash_attn_varlen_func, device, *packed, **bounds)[None], expected)


@one_chip
def test_arguments_in_other_forms(device):
    inputs = [tensor(x, device) for x in random_qkv(1, 40, 50, dim=64)]
    expected = flash_attn_func(*inputs, softmax_scale=0.25, window_size=(7, 3))
    pair = tensor(np.int64([7, 3]), device)
    for options in (
        {"window_size": pair},
        {"window_size": pair.cpu().int(), "causal": 0, "deterministic": 1, "dropout_p": 0},
        {"window_size": tuple(pair), "causal": np.False_, "softcap": -1},
        {"window_size": np.array([7, 3]), "softmax_scale": np.float32(0.25), "softcap": 0},
        {"window_size": [np.int32(7), 3], "softmax_scale": torch.tensor(0.25).double()},
    ):
        assert torch.equal(flash_attn_func(*inputs, **{"softmax_scale": 0.25} | options), expected)


@one_chip
@pytest.mark.parametrize("name", ["qkvpacked", "kvpacked", "varlen_qkvpacked", "varlen_kvpacked"])
def test_packed_tensors_with_gradients(device, name):
    qkv, dout = random_qkv(1, 45, 45, kv_heads=2, dim=64), gaussian((1, 45, 2, 64), seed=3)
    apart, offsets, sequences = int("qkv" not in name), {}, []
    if "varlen" in name:
        qkv, dout, starts = [x[0] for x in qkv], dout[0], int32([0, 20, 45])
        offsets = {"cu_seqlens_q": starts, "cu_seqlens_k": starts}
        sequences = [tensor(starts, device)] * (1 + apart) + [25] * (1 + apart)
    inputs = leaves([*qkv[:apart], np.stack(qkv[apart:], -3)], device)
    out = getattr(flash_attn, f"flash_attn_{name}_func")(*inputs, *sequences, 0.0, None, True)
    assert_output(out, reference.attention(*qkv, causal=True, **offsets)[0])
    *dq, stacked = torch.autograd.grad(out, inputs, tensor(dout, device))
    expected = gradients.backward(dout, *qkv, causal=True, **offsets)
    assert_gradients([*dq, *stacked.unbind(-3)], expected)


@one_chip
def test_a_cache_refuses_gradients_only_when_they_are_asked_for(device):
    q, k, v = random_qkv(1, 2, 24, dim=64)
    out = flash_attn_with_kvcache(*leaves([q], device), tensor(k, device), tensor(v, device))
    assert_output(out, reference.attention(q, k, v)[0])
    with pytest.raises(ValueError, match=r"q must not require grad, .* with a cache"):
        out.mul_(2).sum().backward()


@one_chip
@pytest.mark.parametrize(("slopes", "compile"), [(SLOPES, True), (SLOPES[0], False)])
def test_every_option_with_gradients(device, slopes, compile, written):
    qkv, dout = random_qkv(2, 40, 50, dim=60), gaussian((2, 40, 2, 60), seed=3)
    function = flash_attn_func
    if compile:
        function = torch.compile(function, fullgraph=True, dynamic=True, backend="aot_eager")
    inputs = leaves(qkv, device)
    out, lse, pattern = function(
        *inputs, 0.0, 0.1, False, (25, -1), 3.0, tensor(slopes, device), True, True
    )
    meaning = {"scale": 0.1, "window": (25, None), "softcap": 3.0, "bias": alibi(slopes, 40, 50)}
    reference.assert_close((array(out), array(lse)), reference.attention(*qkv, **meaning))
    assert pattern.shape == (0,)
    assert_gradients(
        torch.autograd.grad(out, inputs, tensor(dout, device)),
        gradients.backward(dout, *qkv, **meaning)._replace(dbias=None),
    )
    assert "deterministic" in written[-1].ops[-1].attributes


@one_chip
def test_varlen_with_gradients(device):
    qkv, dout = [x[0] for x in random_qkv(1, 45, 70, dim=64)], gaussian((45, 2, 64), seed=3)
    offsets = {"cu_seqlens_q": int32([0, 20, 45]), "cu_seqlens_k": int32([0, 40, 70])}
    inputs, starts = leaves(qkv, device), [tensor(x, device) for x in offsets.values()]
    out, lse, _ = flash_attn_varlen_func(
        *inputs, *starts, 25, starts[1].diff().max(), causal=True, return_attn_probs=True
    )
    expected = reference.attention(*qkv, causal=True, **offsets)
    reference.assert_close((array(out), array(lse)), expected)
    assert_gradients(
        torch.autograd.grad(out, inputs, tensor(dout, device)),
        gradients.backward(dout, *qkv, causal=True, **offsets),
    )


@one_chip
def test_varlen_over_blocks(device):
    q, (_, k, v) = gaussian((3, 2, 64), seed=3), random_qkv(4, 1, 48, dim=64)
    table, starts = int32([[3, 0], [1, 2]]), int32([0, 2, 3])
    out = call(
        flash_attn_varlen_func,
        device,
        *(q, k, v, starts, int32([0, 60, 67])),
        max_seqlen_q=2,
        max_seqlen_k=60,
        causal=True,
        block_table=table,
    )
    indices = {"cu_seqlens_q": starts, "page_table": table, "kv_lengths": [60, 7]}
    assert_output(out, reference.attention(q, k, v, causal=True, **indices)[0])


@one_chip
@pytest.mark.parametrize(
    ("size", "keyword", "table", "compile"),
    [
        (40, None, [[0], [1]], False),
        (40, "cache_batch_idx", [[3], [1]], False),
        (48, "cache_batch_idx", [[3], [1]], False),
        (16, "block_table", [[4, 0, 2], [1, 3, 5]], False),
        (16, "block_table", [[4, 0, 2], [1, 3, 5]], True),
        (24, "block_table", [[4, 0], [1, 3]], False),
    ],
    ids=str,
)
def test_append_then_attend(device, size, keyword, table, compile):
    (q, k, v), (_, *caches) = random_qkv(2, 2, 2, dim=64), random_qkv(6, 1, size, dim=64, seed=1)
    table, lengths = int32(table), int32([31, 4])
    given = {"cache_batch_idx": table[:, 0], "block_table": table}
    options = {keyword: tensor(given[keyword], device)} if keyword else {}
    function = flash_attn_with_kvcache
    if compile:
        function = torch.compile(function, fullgraph=True, dynamic=True, backend="aot_eager")
    inputs = [tensor(x, device) for x in (q, *caches, k, v, lengths)]
    out, lse = function(
        *inputs[:5], cache_seqlens=inputs[5], causal=True, return_softmax_lse=True, **options
    )

    for cache, new, actual in zip(caches, (k, v), inputs[1:], strict=False):
        for b, token in np.ndindex(2, 2):
            column, row = divmod(lengths[b] + token, size)
            cache[table[b, column], row] = new[b, token]
        np.testing.assert_array_equal(array(actual), cache)
    np.testing.assert_array_equal(array(inputs[5]), lengths)
    expected = reference.attention(
        q, *caches, causal=True, page_table=table, kv_lengths=lengths + 2
    )
    reference.assert_close((array(out), array(lse)), expected)


@one_chip
def test_left_padding_alibi_and_splits(device):
    q, k, v = random_qkv(2, 2, 40, dim=64)
    starts, ends = int32([5, 0]), int32([40, 9])
    options = {"cache_seqlens": ends, "cache_leftpad": starts, "alibi_slopes": SLOPES}
    out = call(flash_attn_with_kvcache, device, q, k, v, num_splits=2, **options)
    for b, (start, end) in enumerate(zip(starts, ends, strict=True)):
        keys = (x[b : b + 1, start:end] for x in (k, v))
        expected = reference.attention(q[b : b + 1], *keys, bias=alibi(SLOPES[b], 2, end - start))
        assert_output(out[b : b + 1], expected[0])


def test_refusals():
    q, k, v = map(tensor, random_qkv(2, 2, 24, dim=64))
    index, before = torch.zeros(2, dtype=torch.int32), k.clone()
    dense, cached = flash_attn_func, flash_attn_with_kvcache
    new = {"k": q[:, :, :1], "v": q[:, :, :1], "cache_seqlens": 0}
    table = torch.ones(24, 32, dtype=q.dtype)
    for function, options, error, message in (
        (dense, {"dropout_p": -0.1}, ValueError, "dropout_p must be in"),
        (dense, {"window_size": (None, 0)}, TypeError, "window_size must be a pair of ints"),
        (dense, {"softcap": "1"}, TypeError, "softcap must be a number"),
        (dense, {"deterministic": "no"}, TypeError, "deterministic must be a bool"),
        (
            dense,
            {"alibi_slopes": torch.ones(3)},
            ValueError,
            r"alibi_slopes must have shape \(2,\)",
        ),
        (dense, {"alibi_slopes": index}, TypeError, "alibi_slopes must be a float32 tensor"),
        (cached, {**new, "rotary_cos": table}, TypeError, "rotary_sin must be a torch tensor"),
        (cached, {"rotary_cos": table, "rotary_sin": table}, ValueError, "k and v must be given"),
        (
            cached,
            {**new, "rotary_cos": table.repeat(1, 2), "rotary_sin": table},
            ValueError,
            "rotary_cos must have at most 32 columns",
        ),
        (
            cached,
            {**new, "rotary_cos": table, "rotary_sin": table[:, :8]},
            ValueError,
            "rotary_sin's pairs must be 32",
        ),
        (cached, {**new, "v": None}, ValueError, "v must be given"),
        (cached, {**new, "cache_seqlens": None}, ValueError, "cache_seqlens must be given"),
        (
            cached,
            {**new, "cache_seqlens": index.long()},
            TypeError,
            "cache_seqlens must be an int32",
        ),
        (cached, {"block_table": index, "cache_batch_idx": index}, ValueError, "got both"),
    ):
        with fa4.simulator("sm_90a"), pytest.raises(error, match=message):
            function(q, k, v, **options)
    assert torch.equal(k, before)
    with pytest.raises(ValueError, match="dropout_p must be in"):
        flash_attn_varlen_func(q[0], k[0], v[0], index, index, 2, 24, 1.5)
