"""A warmed serving step on the GPU: CUDA graphs capture it, and it never synchronizes."""

import numpy as np
import pytest

import fa4_mlir as fa4
import reference
import serving
from reference import BF16, BOUNDS, gaussian
from serving import int32

PAGES, PAGE_SIZE, BATCH, HEADS, KV_HEADS = 400, 16, 3, 8, 2


def random_step(seed, counts):
    """The inputs of a step whose sequences have these numbers of new tokens."""
    rng = np.random.default_rng(seed)
    table = rng.permutation(PAGES)[: BATCH * 128].reshape(BATCH, -1)
    lengths = counts + rng.integers(0, [50, 500, 2000])
    new = [(b, t) for b in range(BATCH) for t in range(lengths[b] - counts[b], lengths[b])]
    return {
        "q": gaussian((len(new), HEADS, 128), seed=(seed, 0)),
        "new": gaussian((2, len(new), KV_HEADS, 128), seed=(seed, 1)),
        "slots": int32([table[b, t // PAGE_SIZE] * PAGE_SIZE + t % PAGE_SIZE for b, t in new]),
        "kv_lengths": int32(lengths),
        "page_table": int32(table),
        "cu_seqlens_q": int32(np.cumsum([0, *counts])),
    }


def run_step(caches, bound, q, new, slots, **indices):
    fa4.append(*caches, *new, slots)
    return fa4.attention(q, *caches, causal=True, max_seqlen_q=bound, **indices)


def expect_step(caches, q, new, slots, **indices):
    """Updates the host's `caches` too."""
    for cache, tokens in zip(caches, new, strict=True):
        rounded = reference.quantize(tokens, cache.format, cache.global_scale)
        cache.codes[divmod(slots, PAGE_SIZE)] = rounded.codes
        cache.scales[divmod(slots, PAGE_SIZE)] = rounded.scales
    return reference.attention(q, *caches, causal=True, **indices)[0]


def random_caches():
    return [serving.dense(PAGES, PAGE_SIZE).fill(KV_HEADS, 128, "nvfp4", seed=i) for i in (0, 1)]


@pytest.mark.parametrize(
    ("bound", "steps"),
    [(1, [[1, 1, 1]] * 3), (None, [[1, 1, 40], [20, 22, 0], [38, 3, 1]])],
    ids=["decode", "mixed"],
)
def test_a_graph_reads_new_lengths_and_tables_at_each_replay(gpu, bound, steps):
    host_caches = random_caches()
    caches = list(map(gpu.put_operand, host_caches))
    inputs = {name: gpu.put(x) for name, x in random_step(9, steps[0]).items()}
    # The capture holds the very first calls.
    fa4.precompile(
        heads=HEADS,
        kv_heads=KV_HEADS,
        dim=128,
        k_format="nvfp4",
        v_format="nvfp4",
        page_size=PAGE_SIZE,
        packed_q=True,
        queries=[bound],
        append=True,
        causal=True,
    )
    graph = gpu.torch.cuda.CUDAGraph()
    with fa4.settings(allow_compile=False), gpu.torch.cuda.graph(graph):
        out = run_step(caches, bound, **inputs)

    for seed, counts in enumerate(steps):
        step = random_step(seed, counts)
        for name, tensor in inputs.items():
            tensor.copy_(gpu.put(step[name]))
        graph.replay()
        reference.assert_output_close(gpu.get(out), expect_step(host_caches, **step), BOUNDS[BF16])


def test_a_warmed_step_does_not_wait_for_the_gpu(gpu):
    torch, step, host_caches = gpu.torch, random_step(0, [1, 30, 2]), random_caches()
    caches = list(map(gpu.put_operand, host_caches))
    inputs = {name: gpu.put(x) for name, x in step.items()}
    run_step(caches, None, **inputs)
    torch.cuda.synchronize()

    # The debug mode sees only PyTorch's own waits, and the event any others.
    torch.cuda._sleep(1_000_000_000)
    slept = torch.cuda.current_stream().record_event()
    torch.cuda.set_sync_debug_mode("error")
    try:
        out = run_step(caches, None, **inputs)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert not slept.query()
    reference.assert_output_close(gpu.get(out), expect_step(host_caches, **step), BOUNDS[BF16])


def test_index_tensors_must_be_on_the_gpu(gpu):
    q, k, v = map(gpu.put, reference.random_qkv())
    with pytest.raises(
        ValueError, match="kv_lengths must be on CUDA device 0 with q, got the host"
    ):
        fa4.attention(q, k, v, kv_lengths=int32([5]))
