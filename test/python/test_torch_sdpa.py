"""fa4_mlir.torch.scaled_dot_product_attention, against PyTorch's own in float64."""

import inspect

import numpy as np
import pytest
import torch
from torch.nn.attention.bias import causal_lower_right, causal_upper_left

import fa4_mlir as fa4
from fa4_mlir.torch import scaled_dot_product_attention as sdpa
from gradients import Gradients
from reference import gaussian
from tensors import assert_gradients, assert_output, leaves, one_chip, tensor

torch_sdpa = torch.nn.functional.scaled_dot_product_attention

Q, KV = (2, 2, 20, 64), (2, 1, 30, 64)


def random(*shapes):
    return [gaussian(shape, seed=n) for n, shape in enumerate(shapes)]


def exact(x):
    return torch.from_numpy(x if x.dtype == bool else x.astype(np.float64))


def check(device, arrays, function=sdpa, **options):
    out = function(*(tensor(x, device) for x in arrays), **options)
    assert_output(out, torch_sdpa(*map(exact, arrays), **options).numpy())


def test_signature():
    ours = inspect.signature(sdpa).parameters.values()
    theirs = torch.ops.aten.scaled_dot_product_attention.default._schema.arguments
    assert [(p.name, p.kind is p.KEYWORD_ONLY) for p in ours] == [
        (a.name, a.kwarg_only) for a in theirs
    ]
    assert [p.default for p in ours][3:] == [a.default_value for a in theirs[3:]]


@one_chip
@pytest.mark.parametrize("queries", [20, 30, 40])
def test_causal_is_top_left(device, queries):
    check(device, random((2, 2, queries, 64), KV, KV), is_causal=True, enable_gqa=True)


@one_chip
@pytest.mark.parametrize(
    "shapes",
    [
        [Q, KV, KV],
        [Q, (30, 64), (1, 30, 64)],
        [(1, 2, 20, 64), KV, KV],
        [(3, *Q), KV, (3, 1, 1, 30, 64)],
        [(2, 1, 20, 64), (2, 2, 30, 64), KV],
        [(3, 20, 64), (3, 30, 64), (1, 30, 64)],
        [(20, 64), (30, 64), (30, 64)],
        [(0, 2, 20, 64), (1, 1, 30, 64), (1, 1, 30, 64)],
    ],
    ids=str,
)
def test_broadcasting(device, shapes):
    check(device, random(*shapes))


@one_chip
@pytest.mark.parametrize("batch", [(), (2,)])
def test_keys_and_values_in_different_groups(device, batch):
    shapes = ((*batch, heads, 20, 64) for heads in (8, 2, 4))
    check(device, random(*shapes), enable_gqa=True, scale=0.2)


@one_chip
def test_dims_that_need_padding(device):
    check(device, random((2, 2, 20, 60), (2, 1, 30, 60), (2, 1, 30, 59)))


@one_chip
@pytest.mark.parametrize(
    ("q", "kv", "shape"),
    [
        (Q, KV, (2, 1, 20, 30)),
        ((3, *Q), KV, (3, 1, 1, 20, 30)),
        ((3, 20, 64), (3, 30, 64), (3, 20, 30)),
    ],
    ids=str,
)
def test_boolean_mask(device, q, kv, shape):
    mask = gaussian(shape, seed=9) > 0
    mask[..., 3, :] = False
    check(device, [*random(q, kv, kv), mask])


@one_chip
@pytest.mark.parametrize(("bias", "diagonal"), [(causal_upper_left, 0), (causal_lower_right, 10)])
def test_causal_bias(device, bias, diagonal):
    arrays, mask = random(Q, KV, KV), np.tri(20, 30, diagonal, dtype=bool)
    out = sdpa(*(tensor(x, device) for x in arrays), bias(20, 30))
    assert_output(out, torch_sdpa(*map(exact, (*arrays, mask))).numpy())


@one_chip
def test_a_mask_and_causal_combine(device):
    arrays, mask = random(Q, KV, KV), gaussian((2, 1, 20, 30), seed=9) > 0
    out = sdpa(*(tensor(x, device) for x in (*arrays, mask)), is_causal=True)
    assert_output(out, torch_sdpa(*map(exact, arrays), exact(np.tril(mask))).numpy())


@one_chip
@pytest.mark.parametrize("compile", [False, True])
def test_float_mask_and_gradients(device, compile):
    *arrays, dout = random(Q, (1, 1, 30, 64), KV, (2, 20, 30), Q)
    arrays[3][..., 5] = -np.inf
    ours, theirs = leaves(arrays, device), [exact(x).requires_grad_() for x in arrays]
    function = torch.compile(sdpa, fullgraph=True, backend="aot_eager") if compile else sdpa
    out, expected = function(*ours), torch_sdpa(*theirs)
    assert_output(out, expected.detach().numpy())
    wanted = (x.numpy() for x in torch.autograd.grad(expected, theirs, exact(dout)))
    assert_gradients(torch.autograd.grad(out, ours, tensor(dout, device)), Gradients(*wanted, None))


@pytest.mark.parametrize("shapes", [[Q, KV, KV], [Q, (30, 64), (30, 64)], [Q[1:]] * 3], ids=str)
def test_inputs_are_read_in_place(shapes, passed_addresses):
    inputs = [*map(tensor, random(*shapes))]
    with fa4.simulator("sm_90a"):
        sdpa(*inputs)
    assert passed_addresses[:3] == [x.data_ptr() for x in inputs]


def test_refusals():
    q, k, v = map(tensor, random((2, 4, 20, 64), (2, 2, 30, 64), (2, 2, 30, 64)))
    for changes, error, message in (
        ({"dropout_p": 1.0}, ValueError, r"dropout_p must be in \[0, 1\)"),
        ({"enable_gqa": False}, ValueError, "must broadcast .* enable_gqa=True"),
        ({"attn_mask": causal_upper_left(20, 20)}, ValueError, "attn_mask must be for lengths"),
        ({"is_causal": 1}, TypeError, "is_causal must be a bool, got int"),
        ({"key": None}, TypeError, "must be torch tensors, got Tensor, NoneType"),
        ({"query": q[0, 0]}, ValueError, "query must have rank 3 or more"),
        ({"query": q[0, :3]}, ValueError, "key's heads must divide query's 3, got 2"),
        ({"query": q.float()}, TypeError, "must be bfloat16 or float16, got float32"),
        ({"attn_mask": torch.ones(20, 30).long()}, TypeError, "attn_mask must be bool"),
        ({"attn_mask": torch.ones(20, 31)}, ValueError, r"attn_mask must broadcast to \(2, 4, 20"),
    ):
        with fa4.simulator("sm_90a"), pytest.raises(error, match=message):
            sdpa(**{"query": q, "key": k, "value": v, "enable_gqa": True} | changes)
