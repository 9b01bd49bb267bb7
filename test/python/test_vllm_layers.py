"""The part of the vLLM back ends that needs no vLLM. `make test-vllm` runs them in the engine."""

import numpy as np
import pytest
import torch

import fa4_mlir as fa4
import reference
from fa4_mlir.vllm._batch import Batch, Hints
from fa4_mlir.vllm._caches import nvfp4_row_bytes
from fa4_mlir.vllm._layers import LatentLayer, Layer
from reference import gaussian
from serving import int32
from tensors import array, assert_output, capture, one_chip, place, tensor

BLOCK, BLOCKS, HEADS, SCALE, HINTS = 16, 24, 4, 0.25, Hints(draft_queries=4)
TABLE = int32(np.random.default_rng(0).permutation(BLOCKS).reshape(3, -1))
# Each sequence's new tokens in a prefill, a mixed, a draft and a decode step.
STEPS = (9, 70, 0), (1, 20, 33), (4, 3, 4), (1, 1, 1)
# As for a CUDA graph, every step has so many tokens and sequences, used or not.
TOKENS, SEQUENCES = 80, 5


class Server:
    """It keeps buffers as vLLM does, and a float64 copy of the cache."""

    def __init__(self, device, cache_dtype, *, latent=False, by_head=False, **options):
        self.device, self.latent, self.lengths = device, latent, np.zeros(3, int)
        shared = {"heads": HEADS, "scale": 0.1, "cache_dtype": cache_dtype, **options}
        if latent:
            self.layer, self.dims = LatentLayer(dim=576, dim_v=512, **shared), (512, 64)
            shape = BLOCKS, BLOCK, 656 if cache_dtype == "fp8_ds_mla" else 576
        else:
            self.layer, self.dims = Layer(kv_heads=2, dim=64, dim_v=64, **shared), (64, 64)
            row = nvfp4_row_bytes(64, 64) if self.layer.format == "nvfp4" else 128
            shape = (BLOCKS, 2, BLOCK, row) if by_head else (BLOCKS, BLOCK, 2, row)
        where, self.kv_heads = torch.device(place(device)), 1 if latent else 2
        dtype = torch.uint8 if self.layer.format else torch.bfloat16
        self.cache = torch.zeros(shape, dtype=dtype, device=where)
        self.cache = self.cache if latent or by_head else self.cache.transpose(1, 2)
        self.copy = np.zeros((BLOCKS, BLOCK, self.kv_heads, sum(self.dims)))
        self.scale = torch.tensor(SCALE, device=where)

        def zeros(*shape, dtype=torch.bfloat16):
            return torch.zeros(shape, dtype=dtype, device=where)

        self.q, self.slots = zeros(TOKENS, HEADS, self.layer.dim), zeros(TOKENS, dtype=torch.int64)
        self.new = zeros(TOKENS, self.kv_heads, sum(self.dims))
        self.offsets, self.ends = (zeros(SEQUENCES + n, dtype=torch.int32) for n in (1, 0))
        self.table = tensor(np.pad(TABLE, [(0, SEQUENCES - 3), (0, 50)]), device)
        causal = {} if latent else {"causal": True}
        self.layer.precompile(HINTS, torch.bfloat16, where, BLOCK, **causal)

    def load(self, counts):
        """Fills the buffers for a step, and returns its expected output."""
        used, seed = sum(counts), int(self.lengths.sum())
        q, new = (gaussian(x.shape, seed=(seed, n)) for n, x in enumerate((self.q, self.new)))
        sequence = np.repeat(range(3), counts)
        position = np.concatenate(
            [np.arange(n) + a for a, n in zip(self.lengths, counts, strict=True)]
        )
        slots = TABLE[sequence, position // BLOCK] * BLOCK + position % BLOCK
        self.lengths += counts
        offsets = np.cumsum([0, *counts, 0, 0])
        for buffer, values in (
            (self.q, q),
            (self.new, new),
            (self.slots, np.pad(slots, (0, TOKENS - used), constant_values=-1)),
            (self.offsets, offsets),
            (self.ends, np.pad(self.lengths, (0, 2))),
        ):
            buffer.copy_(tensor(values, self.device))
        self.copy.reshape(-1, *self.copy.shape[2:])[slots] = self._round(new[:used])
        k, v = (self.copy, self.copy[..., :512]) if self.latent else np.split(self.copy, 2, -1)
        pages = {"cu_seqlens_q": offsets[:4], "kv_lengths": self.lengths, "page_table": TABLE}
        return lambda **options: reference.attention(
            q[:used], k, v, causal=True, scale=0.1, **pages, **options
        )[0]

    def _round(self, x):
        if self.layer.format == "fp8_block":
            latent = reference.as_multiplied(reference.quantize(x[..., :512], "fp8_block"), x.dtype)
            return np.concatenate([latent, x[..., 512:]], -1)
        format = self.layer.format
        return reference.values(reference.quantize(x, format, SCALE)) if format else x

    def step(self, longest):
        most = int(self.lengths.max())
        batch = Batch(TOKENS, self.offsets, self.ends, self.table, HINTS.round(longest), most)
        first, second = self.new.split(self.dims, -1)
        with fa4.settings(allow_compile=False):
            if self.latent:
                self.layer.append(first[:, 0], second, self.cache, self.scale, self.slots)
                return self.layer.attend(self.q, self.cache, self.scale, batch)
            out, scales = torch.empty_like(self.q), (self.scale, self.scale)
            self.layer.append(first, second, self.cache, scales, self.slots)
            self.layer.attend(self.q, self.cache, scales, batch, out)
            return out


@one_chip
@pytest.mark.usefixtures("no_kernels")
@pytest.mark.parametrize(
    ("cache", "options"),
    [
        ("auto", {}),
        ("fp8", {"by_head": True}),
        ("nvfp4", {}),
        ("auto", {"latent": True}),
        ("fp8", {"latent": True}),
        ("fp8_ds_mla", {"latent": True}),
    ],
    ids=str,
)
def test_every_kind_of_step_runs_on_the_kernels_of_the_warm_up(device, cache, options):
    server = Server(device, cache, **options)
    for counts in STEPS:
        expected = server.load(counts)
        assert_output(server.step(max(counts))[: sum(counts)], expected())


@one_chip
def test_a_window_with_sinks_and_a_softcap(device):
    sinks = gaussian(HEADS, seed=5)
    server = Server(device, "auto", window=12, softcap=1.0, sinks=tensor(sinks, device))
    for counts in STEPS[:2]:
        expected = server.load(counts)(window=(11, None), softcap=1.0, sinks=sinks)
        assert_output(server.step(max(counts))[: sum(counts)], expected)


@one_chip
@pytest.mark.parametrize("latent", [False, True])
def test_batch_invariance(device, latent):
    server = Server(device, "auto", latent=latent, batch_invariant=True)
    server.load(STEPS[0])
    whole = server.step(70)[78].clone()
    # The second sequence's last token again, as a decode step of its own.
    server.q[0], server.offsets[:] = server.q[78].clone(), tensor(int32([0, 0, 1, 1, 1, 1]), device)
    server.slots.fill_(-1)
    assert torch.equal(server.step(1)[0], whole)


@one_chip
def test_four_over_six_rounds_with_less_error(device):
    errors = []
    for cache in "nvfp4_4over6", "nvfp4":
        server = Server(device, cache)
        server._round = lambda x: x
        expected = server.load(STEPS[0])()
        errors.append(np.linalg.norm(array(server.step(70))[:79] - expected))
    assert errors[0] < 0.95 * errors[1]


@pytest.mark.parametrize(
    ("cache", "latent"), [("auto", False), ("nvfp4", False), ("auto", True), ("fp8", True)]
)
@pytest.mark.parametrize("longest", [1, 80])
def test_one_graph_replays_every_kind_of_step_on_the_gpu(gpu, cache, latent, longest):
    server = Server(gpu, cache, latent=latent)
    server.slots.fill_(-1)
    graph, out = capture(lambda: server.step(longest))
    for counts in STEPS:
        expected = server.load(counts)
        graph.replay()
        assert_output(out[: sum(counts)], expected())
