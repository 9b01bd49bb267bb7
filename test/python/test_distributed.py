"""Context-parallel attention, on gloo ranks that each run the simulator."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import fa4_mlir as fa4
import gradients
import reference
from reference import BF16

torch = pytest.importorskip("torch", reason="needs PyTorch")

import ranks  # noqa: E402
from tensors import assert_close_to_exact  # noqa: E402


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """Each rank's. They start once for all tests, since importing torch takes seconds."""
    folder = tmp_path_factory.mktemp("ranks")
    environment = os.environ | {
        "CUDA_VISIBLE_DEVICES": "",
        "OMP_NUM_THREADS": "1",
        "PYTHONPATH": str(Path(fa4.__file__).parents[1]),
    }
    processes = [
        subprocess.Popen([sys.executable, ranks.__file__, str(rank), folder], env=environment)
        for rank in range(ranks.RANKS)
    ]
    try:
        assert [process.wait(timeout=600) for process in processes] == [0] * ranks.RANKS
    finally:
        for process in processes:
            process.kill()
    return [torch.load(folder / f"{rank}.pt") for rank in range(ranks.RANKS)]


@pytest.mark.parametrize("case", ranks.CASES)
def test_output_and_gradients_are_those_of_the_whole_sequence(results, case):
    batch, tokens, members, options = ranks.CASES[case]
    dout, *qkv = ranks.inputs(batch, tokens)
    options = dict(options)
    if offsets := options.pop("cu_seqlens", None):
        documents = np.searchsorted(offsets, np.arange(tokens), side="right")
        options["mask"] = (documents[:, None] == documents) & (documents % len(offsets) != 0)
    expected_out, _ = reference.attention(*qkv, **options)
    expected = gradients.backward(dout, *qkv, **options)
    for rank in members:
        assert {x.dtype for x in results[rank][case][:4]} == {torch.bfloat16}
        out, dq, dk, dv, dsinks, *_ = *(x.double().numpy() for x in results[rank][case]), None
        reference.assert_output_close(out, expected_out, reference.BOUNDS[BF16])
        gradients.assert_close([dq, dk, dv, None, dsinks], expected, gradients.BOUNDS[BF16])


def test_dropout_differs_between_blocks_and_agrees_between_directions(results):
    out, *actual = results[0]["dropout"]
    tokens = ranks.DROPOUT_TOKENS
    kept = out[..., :tokens].transpose(1, 2) != 0
    blocks = kept[0, 0].view(6, 10, 6, 10).transpose(1, 2).reshape(36, 100)
    assert len(blocks.unique(dim=0)) == 36 and abs(kept.double().mean() - 0.5) < 0.03

    dout, q, k, _ = (torch.from_numpy(x.astype("f8")) for x in ranks.inputs(1, tokens))
    v = torch.eye(tokens, 64).double()[None, :, None]
    leaves = [x.requires_grad_() for x in (q, k, v)]
    weights = (torch.einsum("bihd,bjkd->bhij", q, k) / 8).softmax(-1) * kept * 2
    expected = torch.einsum("bhij,bjkd->bihd", weights, v)
    assert_close_to_exact([out, *actual], [expected, *torch.autograd.grad(expected, leaves, dout)])


def test_a_rank_holds_a_chunk_from_each_end(results):
    assert [x["positions"] for x in results] == [[0, 1, 10, 11], [2, 3, 8, 9], [4, 5, 6, 7]]


@pytest.mark.parametrize("direction", [0, 1], ids=["forward", "backward"])
def test_causal_work_is_balanced_and_halved(results, direction):
    causal, dense = ([x["flops"][mask][direction] for x in results] for mask in (True, False))
    assert len(set(causal)) == 1
    # Of a rank's 12 pairs of chunks 7 are visible, and its own 4 may be computed whole.
    assert 6 / 12 <= causal[0] / dense[0] <= 8 / 12


def test_kernels_run_while_transfers_are_in_flight(results):
    for x in results:
        *overlapped, last_hop = x["launches"]
        assert len(overlapped) == (ranks.RANKS - 1) + ranks.RANKS
        assert all(overlapped) and last_hop == 0


def test_the_guide(results):
    whole, out = (x.double().numpy() for x in results[0]["guide"])
    expected, _ = reference.attention(*whole, causal=True)
    reference.assert_output_close(out, expected, reference.BOUNDS[BF16])


@pytest.mark.parametrize(
    ("name", "message"),
    {
        "odd": "ValueError: q and k must have the same even number of tokens",
        "packed": "ValueError: q must be [batch, tokens, heads, dim]",
        "float32": "TypeError: q must be bfloat16",
        "offsets": "ValueError: cu_seqlens must be offsets that rise within",
        "length": "ValueError: x must have a multiple of 6 tokens",
        "dim": "ValueError: dim must be an axis",
        "grad": "ValueError: x must not require grad",
        "group": "ValueError: group must include this rank",
    }.items(),
)
def test_refusals(results, name, message):
    assert results[0]["refusals"][name].startswith(message)


@pytest.mark.parametrize(
    ("name", "argument"),
    {
        "shapes": "q",
        "dtypes": "q",
        "causal": "causal",
        "scale": "scale",
        "documents": "cu_seqlens's values",
        "one bad rank": "v",
        "gradients": "requires_grad",
        "backward": "the call",
        "unshard": "x",
        "unshard's dim": "dim",
        "functions": "the call",
    }.items(),
)
@pytest.mark.parametrize("chip", ["sm_100a", "sm_90a"])
def test_ranks_that_disagree_all_get_the_same_error(results, chip, name, argument):
    (error,) = {x["disagreements"][chip][name] for x in results}
    assert error.startswith(f"ValueError: {argument} must be the same on every rank, got ")
    assert error.endswith(" on rank 1")
