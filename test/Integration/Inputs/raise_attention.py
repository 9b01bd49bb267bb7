"""Runs functions before and after --fa4-raise."""

import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from torch_mlir import fx
from transformers.models.bert.modeling_bert import BertSelfAttention
from transformers.models.gemma2.modeling_gemma2 import Gemma2Attention
from transformers.models.gpt2.modeling_gpt2 import GPT2Attention
from transformers.models.gpt_oss.modeling_gpt_oss import GptOssAttention
from transformers.models.llama.modeling_llama import LlamaAttention
from transformers.models.qwen3.modeling_qwen3 import Qwen3Attention

from programs import BF16, MLIR_NAMES, ON_CPU, ON_SIMULATOR, call, pipe, tensor_type
from reference import relative_error

HAND_WRITTEN = Path(__file__).parents[2] / "Conversion/LinalgToFA4/raise.mlir"
DTYPES = {name: dtype for dtype, name in MLIR_NAMES.items()}
BATCH, TOKENS, KEYS, HEADS, DIM = 2, 24, 40, 4, 32
# The functions round scores, weights and results to bf16 or better, by 2.3e-3 each at most.
BOUND = 7e-3

sdpa = torch.nn.functional.scaled_dot_product_attention


def check(module, arrays, expected=None):
    raised = pipe(["fa4-opt", "--fa4-raise"], module)
    assert raised.count("fa4.attention") == 1
    assert "math.exp" not in raised and "linalg.softmax" not in raised
    before = call(module, arrays, [])
    assert np.isfinite(before).all() and before.std() > 0.01
    for passes in ON_CPU, ON_SIMULATOR:
        after = call(raised, arrays, passes)
        assert relative_error(after, before) < BOUND
        # The rest of a layer rounds too, so this is as close as the export itself, plus ours.
        if expected is not None:
            assert (
                relative_error(after, expected)
                < min(relative_error(before, expected), BOUND) + BOUND
            )
    return raised


@pytest.mark.parametrize("number", range(6))
def test_hand_written(number):
    module = pipe(["fa4-opt"], HAND_WRITTEN.read_text().split("// -----")[number])
    rng, arrays = np.random.default_rng(number), []
    for axes in re.findall(r"%arg\d+: tensor<(\S+?)>", re.search("func.func.*", module)[0]):
        *shape, element = axes.split("x")
        # The batch, and then fewer queries than keys.
        dynamic = [BATCH, KEYS if arrays else TOKENS]
        values = rng.standard_normal([dynamic.pop(0) if n == "?" else int(n) for n in shape])
        arrays.append(values > 0 if element == "i1" else np.asarray(values, DTYPES[element]))
    check(module, arrays)


class Wrapped(torch.nn.Module):
    def __init__(self, function, layer=None):
        super().__init__()
        self.function, self.layer = function, layer

    def forward(self, *inputs):
        return self.function(*([self.layer] if self.layer else []), *inputs)


def gaussian(*shape):
    return torch.randn(shape).bfloat16()


def export(function, *inputs, layer=None, **options):
    wrapped = Wrapped(function, layer).bfloat16().eval()
    return str(
        fx.export_and_import(
            wrapped, *inputs, output_type="linalg-on-tensors", func_name="block", **options
        )
    )


def check_export(function, *inputs, layer=None, dynamic=None):
    """Compares with PyTorch in float64. `dynamic` has the axes of each input that may vary."""
    arrays = [x.float().numpy().astype(bool if x.dtype == torch.bool else BF16) for x in inputs]
    shapes = dynamic and [tuple(dict.fromkeys(axes, torch.export.Dim.AUTO) for axes in dynamic)]
    module = export(function, *inputs, layer=layer, dynamic_shapes=shapes)
    assert ("x?x" in module) == bool(dynamic)
    exact = Wrapped(function, layer).double()
    expected = exact(*(x if x.dtype == torch.bool else x.double() for x in inputs))
    return check(module, arrays, expected.detach().numpy())


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def qkv(kv_heads=HEADS):
    shapes = (HEADS, TOKENS), (kv_heads, KEYS), (kv_heads, KEYS)
    return [gaussian(BATCH, *shape, DIM) for shape in shapes]


def test_causal_sdpa_over_grouped_heads():
    raised = check_export(lambda *x: sdpa(*x, is_causal=True, enable_gqa=True), *qkv(kv_heads=2))
    assert 'align = "top_left", causal' in raised and "_mod" not in raised
    assert tensor_type([BATCH, KEYS, 2, DIM], "bf16") in raised


def test_sdpa_with_a_mask_that_hides_a_row():
    mask = torch.rand(TOKENS, KEYS) > 0.5
    mask[3] = False
    raised = check_export(sdpa, *qkv(), mask)
    assert "mask_mod" in raised and "score_mod" not in raised


def test_dynamic_batch_and_lengths():
    raised = check_export(
        lambda *x: sdpa(*x, is_causal=True, enable_gqa=True), *qkv(kv_heads=2), dynamic=[(0, 2)] * 3
    )
    assert "causal" in raised and "_mod" not in raised


def test_a_dynamic_mask():
    mask = torch.rand(BATCH, 1, TOKENS, KEYS) > 0.5
    check_export(sdpa, *qkv(), mask, dynamic=[(0, 2)] * 3 + [(0, 2, 3)])


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("causal", [False, True])
def test_a_bare_sdpa_is_an_object_for_c(tmp_path, causal, dynamic):
    inputs = qkv(kv_heads=2 if causal else HEADS)
    shapes = [(dict.fromkeys((0, 2), torch.export.Dim.AUTO),) * 3] if dynamic else None

    def function(*x):
        return sdpa(*x, is_causal=causal, enable_gqa=causal)

    raised = pipe(["fa4-opt", "--fa4-raise"], export(function, *inputs, dynamic_shapes=shapes))
    for kind, name in ("obj", "block.o"), ("header", "block.h"):
        pipe(["fa4-opt", "--chip=sm_100a", f"--emit={kind}", "-o", tmp_path / name], raised)
    libraries = Path(os.environ["FA4_RUNTIME"]).parent
    sources = [Path(__file__).with_name("call_sdpa.c"), tmp_path / "block.o"]
    links = [f"-L{libraries}", f"-Wl,-rpath,{libraries}", "-lfa4rt", "-lfa4sim"]
    subprocess.run(["clang", *sources, f"-I{tmp_path}", *links, "-o", tmp_path / "a"], check=True)

    data = b"".join(x.view(torch.int16).numpy().tobytes() for x in inputs)
    sizes = map(str, [*inputs[0].shape, *inputs[1].shape])
    output = subprocess.check_output([tmp_path / "a", *sizes], input=data)
    expected = function(*(x.double() for x in inputs)).numpy()
    assert relative_error(np.frombuffer(output, BF16).reshape(expected.shape), expected) < BOUND


def test_a_window_needs_no_classifying():
    def windowed(q, k, v):
        distance = torch.arange(TOKENS)[:, None] - torch.arange(KEYS)
        return sdpa(q, k, v, (distance >= 0) & (distance < 7))

    raised = check_export(windowed, *(x[:1] for x in qkv()))
    assert pipe(["fa4-opt", "--fa4-tile"], raised).count("fa4_host.launch") == 1


def test_heads_folded_into_queries_under_a_finite_window():
    def as_jax_does(q, k, v):
        rows = q.reshape(BATCH, 2, 2 * TOKENS, DIM)
        scores = (rows @ k.mT).reshape(BATCH, 2, 2, TOKENS, KEYS) * DIM**-0.5
        distance = torch.arange(TOKENS)[:, None] - torch.arange(KEYS)
        weights = torch.where((distance >= 0) & (distance < 7), scores, -2e38).softmax(-1)
        return (weights.reshape(BATCH, 2, 2 * TOKENS, KEYS) @ v).reshape(q.shape)

    raised = check_export(as_jax_does, *qkv(kv_heads=2))
    assert "window = array<i64: 6, 0>" in raised and "mask_mod" not in raised
    assert tensor_type([BATCH, TOKENS, HEADS, DIM], "bf16") in raised


def test_a_softmax_by_exp2():
    def by_exp2(q, k, v):
        scores = (q @ k.mT).float() * 0.25
        weights = (scores - scores.amax(-1, keepdim=True)).exp2()
        return (weights / weights.sum(-1, keepdim=True)).to(v.dtype) @ v

    assert "_mod" not in check_export(by_exp2, *qkv())


def test_weights_that_a_gradient_needs_get_a_remark(capfd):
    def value_gradient(q, k, v):
        weights = (q @ k.mT).softmax(-1)
        return weights.mT @ (weights @ v)

    assert "fa4.attention" not in pipe(["fa4-opt", "--fa4-raise"], export(value_gradient, *qkv()))
    assert "their softmax are also used elsewhere" in capfd.readouterr().err


def test_a_mask_that_skips_no_tile_gets_a_remark(capfd):
    def capped_after_masking(q, k, v, keep):
        return (torch.where(keep, q @ k.mT, -1e9) / 8).tanh().softmax(-1) @ v

    check_export(capped_after_masking, *qkv(), torch.rand(TOKENS, KEYS) > 0.5)
    assert "skip" in capfd.readouterr().err


def test_one_query_and_a_bias():
    q, k, v = qkv(kv_heads=1)
    bias = gaussian(HEADS, 1, KEYS)
    raised = check_export(lambda *x: sdpa(*x, enable_gqa=True), q[:, :, :1], k, v, bias)
    assert tensor_type([BATCH, 1, HEADS, DIM], "bf16") in raised


def left_padded_causal_bias():
    """The padding's own rows are hidden altogether, but only by a finite value."""
    keeps = torch.ones(BATCH, 1, TOKENS, TOKENS, dtype=torch.bool).tril()
    keeps[1, :, :, :5] = False
    return torch.where(keeps, 0, torch.finfo(torch.bfloat16).min).bfloat16()


def test_gpt2():
    config = transformers.GPT2Config(n_embd=HEADS * DIM, n_head=HEADS, attn_implementation="eager")
    check_export(
        lambda layer, x, bias: layer(x, attention_mask=bias)[0],
        gaussian(BATCH, TOKENS, HEADS * DIM) * 4,
        left_padded_causal_bias(),
        layer=GPT2Attention(config, layer_idx=0),
    )


DECODERS = {
    "llama": (transformers.LlamaConfig, LlamaAttention),
    "qwen3": (transformers.Qwen3Config, Qwen3Attention),
    "gemma2": (transformers.Gemma2Config, Gemma2Attention),
    "gpt_oss": (transformers.GptOssConfig, GptOssAttention),
}


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    "model,implementation", [("llama", "sdpa"), *((name, "eager") for name in DECODERS)]
)
def test_decoders(model, implementation, dynamic):
    configure, make = DECODERS[model]
    config = configure(
        hidden_size=HEADS * DIM,
        num_attention_heads=HEADS,
        num_key_value_heads=2,
        head_dim=DIM,
        attn_implementation=implementation,
    )
    layer = make(config, layer_idx=0)
    if model == "gpt_oss":
        torch.nn.init.normal_(layer.sinks)
    angles = gaussian(1, TOKENS, DIM // 2 if model == "gpt_oss" else DIM)
    # torch-mlir cannot export a projection whose batch and length both vary.
    batch = slice(1, 2) if dynamic else slice(None)
    inputs = [gaussian(BATCH, TOKENS, HEADS * DIM)[batch] * 2, angles.cos(), angles.sin()]
    inputs += [left_padded_causal_bias()[batch]] if implementation == "eager" else []
    raised = check_export(
        lambda layer, x, cos, sin, bias=None: layer(x, (cos, sin), bias)[0],
        *inputs,
        layer=layer,
        dynamic=[(1,), (1,), (1,), (2, 3)][: len(inputs)] if dynamic else None,
    )
    assert ("causal" if implementation == "sdpa" else "finite_mask") in raised
    assert ("sinks(" in raised) == (model == "gpt_oss")


@pytest.mark.parametrize("dynamic", [False, True])
def test_bert(dynamic):
    config = transformers.BertConfig(
        hidden_size=HEADS * DIM, num_attention_heads=HEADS, attn_implementation="eager"
    )
    check_export(
        lambda layer, x, bias: layer(x, attention_mask=bias)[0],
        gaussian(1, TOKENS, HEADS * DIM) * 2,
        left_padded_causal_bias()[1:, :, -1:].contiguous(),
        layer=BertSelfAttention(config),
        dynamic=[(1,), (3,)] if dynamic else None,
    )
