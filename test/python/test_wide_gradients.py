"""The gradients of wide heads and of `key_indices`."""

import math

import numpy as np
import pytest

import fa4_mlir as fa4
from fa4_mlir._api.precompile import _loading_only
from fa4_mlir._native.placeholder import Placeholder
from reference import F16, gaussian, random_qkv
from serving import packed
from test_backward import arguments, check, check_rows
from test_key_indices import random_indices


def test_dim_512(device):
    check(
        device,
        *random_qkv(2, 100, 150, dim=512),
        causal=True,
        sinks=gaussian(2, np.float32, seed=5),
    )


def test_dim_576_with_a_bias(device):
    qkv = random_qkv(1, 70, 90, dim=576, dim_v=512, dtype=F16)
    check(
        device, *qkv, bias=gaussian((1, 2, 70, 90), F16, seed=5), softcap=20.0, deterministic=True
    )


def test_packed_wide_heads(device):
    check_rows(
        device,
        packed([40, 0, 70], "cu_seqlens_q", after=3),
        packed([50, 9, 70], "cu_seqlens_k"),
        dim=320,
    )


def test_key_indices(device):
    qkv = random_qkv(2, 5, 150, heads=40, dim=576, dim_v=512)
    sinks = gaussian(40, np.float32, seed=5)
    check(device, *qkv, key_indices=random_indices((2, 5), 70, 150), causal=True, sinks=sinks)


def test_key_indices_of_packed_sequences(device):
    queries, keys = (
        packed([6, 0, 3], "cu_seqlens_q", after=2),
        packed([90, 9, 40], "cu_seqlens_k", before=2),
    )
    check_rows(
        device, queries, keys, key_indices=random_indices(queries.used.shape, 40, 90), softcap=20.0
    )


def test_key_indices_under_huge_scores(device):
    """So the statistics are computed again."""
    bias = np.full((1, 1, 1, 1), -1e4, np.float32)
    qkv, options = (
        random_qkv(1, 4, 60, heads=6),
        {"score_mod": lambda s, b, h, i, j: s + bias[0, 0, 0, 0]},
    )
    check(device, *qkv, key_indices=random_indices((1, 4), 40, 60), **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"deterministic": True}, "deterministic"),
        ({"bias": np.zeros((4, 60), np.float32)}, "bias"),
        ({"key_tail": gaussian((1, 60, 1, 64), seed=0)}, "key_tail must be None for gradients"),
    ],
)
def test_what_key_indices_cannot_have_is_refused(options, message):
    given = arguments(*random_qkv(1, 4, 60))
    with fa4.simulator("sm_90a"), pytest.raises(ValueError, match=message):
        fa4.attention_backward(*given, key_indices=random_indices((1, 4), 8, 60), **options)


@pytest.mark.parametrize("is_sparse", [False, True])
def test_memory_grows_with_the_tokens(monkeypatch, is_sparse):
    sizes, empty = [], Placeholder._kind.empty

    def record(shape, dtype, like):
        sizes.append(math.prod(shape) * np.dtype(dtype).itemsize)
        return empty(shape, dtype, like)

    def count_bytes(tokens):
        sizes.clear()
        x, kv = (Placeholder((1, tokens, heads, 512), "bfloat16") for heads in (2, 1))
        indices = Placeholder((1, tokens, 2048), "int32") if is_sparse else None
        with fa4.simulator("sm_90a"), _loading_only():
            lse = Placeholder((1, 2, tokens), "float32")
            fa4.attention_backward(x, x, kv, kv, x, lse, key_indices=indices)
        return sum(sizes)

    monkeypatch.setattr(Placeholder._kind, "empty", record)
    assert 2**15 * 4096 <= count_bytes(2**15) < 2**15 * 3 * 4096
    assert count_bytes(2**18) <= 8.01 * count_bytes(2**15)
