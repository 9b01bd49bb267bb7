"""PyTorch's streams, graphs and memory."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import fa4_mlir as fa4
import gradients
import reference
from guides import run_guide
from reference import BF16, BOUNDS, gaussian, random_qkv
from tensors import array, assert_gradients, assert_output, capture, leaves


def assert_matches(gpu, out, qkv):
    reference.assert_output_close(gpu.get(out), reference.attention(*qkv)[0], BOUNDS[BF16])


def test_cpu_tensors_run_on_the_simulator():
    qkv = random_qkv(1, 40, 140)
    with fa4.simulator("sm_90a"):
        out = fa4.attention(*(torch.from_numpy(x.astype("f4")).bfloat16() for x in qkv))
    assert (out.dtype, out.device.type) == (torch.bfloat16, "cpu")
    reference.assert_output_close(out.float().numpy(), reference.attention(*qkv)[0], BOUNDS[BF16])


def test_gradients_are_not_dropped_silently():
    x = torch.zeros(1, 1, 1, 64, dtype=torch.bfloat16, requires_grad=True)
    with fa4.simulator("sm_90a"), pytest.raises(ValueError, match="q must not require grad"):
        fa4.attention_backward(x.detach(), x, x, x, x.detach(), torch.zeros(1, 1, 1))


def test_the_guide():
    with fa4.simulator("sm_90a"):
        guide = run_guide("pytorch.md")
    qkv = [array(guide[name]) for name in "qkv"]
    expected = reference.attention(*qkv, causal=True)[0]
    for name in "out", "compiled_out", "autocast_out":
        assert_output(guide[name], expected)
    assert_output(guide["sdpa_out"].transpose(1, 2), expected)


def test_runs_on_the_current_stream(gpu):
    qkv = random_qkv(1, 200, 300)
    q, k, v = map(gpu.put, qkv)
    late_q = torch.zeros_like(q)
    fa4.attention(q, k, v)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(100_000_000)
        late_q.copy_(q)
        out = fa4.attention(late_q, k, v)
    torch.cuda.synchronize()
    assert_matches(gpu, out, qkv)


def test_graph_replay_reads_new_inputs(gpu):
    tensors = [*map(gpu.put, random_qkv(1, 200, 300))]
    fa4.attention(*tensors)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        out = fa4.attention(*tensors)
    qkv = random_qkv(1, 200, 300, seed=1)
    for tensor, values in zip(tensors, qkv, strict=True):
        tensor.copy_(gpu.put(values))
    graph.replay()
    assert_matches(gpu, out, qkv)


@pytest.mark.parametrize("attend", ["attention", "sdpa", "flash_attn"])
def test_graph_of_a_training_step_on_a_side_stream(gpu, attend):
    def sdpa(*qkv):
        heads_first = (x.transpose(1, 2) for x in qkv)
        out = fa4.torch.scaled_dot_product_attention(*heads_first, enable_gqa=True)
        return out.transpose(1, 2)

    function = {
        "attention": fa4.attention,
        "sdpa": sdpa,
        "flash_attn": fa4.flash_attn.flash_attn_func,
    }[attend]
    inputs, dout = leaves(random_qkv(1, 200, 220), gpu), gaussian((1, 200, 2, 128), seed=3)
    outer = gpu.put(dout)

    def step():
        out = function(*inputs)
        return out.detach(), torch.autograd.grad(out, inputs, outer)

    graph, (out, actual) = capture(step)

    qkv = random_qkv(1, 200, 220, seed=1)
    for tensor, values in zip(inputs, qkv, strict=True):
        tensor.detach().copy_(gpu.put(values))
    graph.replay()
    assert torch.equal(out, step()[0])
    assert_output(out, reference.attention(*qkv)[0])
    assert_gradients(actual, gradients.backward(dout, *qkv))


def test_graph_replay_finds_new_scales(gpu):
    """A capture fails on any round trip to the host."""

    def attend(q, k, v):
        return fa4.attention(q, k, fa4.quantize(v, "fp8"), qk_format="nvfp4")

    tensors = [*map(gpu.put, random_qkv(1, 200, 300))]
    attend(*tensors)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        out = attend(*tensors)
    graph.replay()
    for tensor in tensors:
        tensor *= 0.3
    graph.replay()
    assert torch.equal(out, attend(*tensors))


def test_thread_without_a_context(gpu):
    qkv = random_qkv(1, 200, 300)
    q, k, v = map(gpu.put, qkv)
    out = torch.empty_like(q)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(fa4.attention, q, k, v, out=out).result()
    assert_matches(gpu, out, qkv)


def test_allocates_only_the_output(gpu):
    q, k, v = (gpu.put(x.swapaxes(1, 2)).swapaxes(1, 2) for x in random_qkv(2, 256, 512))
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    out = fa4.attention(q, k, v)
    assert torch.cuda.max_memory_allocated() - before == out.nbytes


def test_gpu_and_simulator_in_one_process(gpu):
    qkv = random_qkv(1, 40, 140)
    with fa4.simulator("sm_100a"):
        simulated = fa4.attention(*qkv)
        assert_matches(gpu, fa4.attention(*map(gpu.put, qkv)), qkv)
    reference.assert_output_close(simulated, reference.attention(*qkv)[0], BOUNDS[BF16])


def test_mixed_devices(gpu):
    q, k, v = map(gpu.put, random_qkv())
    with pytest.raises(ValueError, match="k must be on CUDA device 0 with q, got the host"):
        fa4.attention(q, k.cpu(), v)
