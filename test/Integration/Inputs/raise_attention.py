"""Runs functions before and after --fa4-raise."""

import re
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from torch_mlir import fx
from transformers.models.gpt2.modeling_gpt2 import GPT2Attention
from transformers.models.llama.modeling_llama import LlamaAttention

from programs import BF16, MLIR_NAMES, ON_CPU, ON_SIMULATOR, Program, pipe, tensor_type
from reference import relative_error

HAND_WRITTEN = Path(__file__).parents[2] / "Conversion/LinalgToFA4/raise.mlir"
DTYPES = {name: dtype for dtype, name in MLIR_NAMES.items()}
BATCH, TOKENS, KEYS, HEADS, DIM = 2, 24, 40, 4, 32
# The functions round scores, weights and results to bf16 or better, by 2.3e-3 each at most.
BOUND = 7e-3

sdpa = torch.nn.functional.scaled_dot_product_attention


def call(module, arrays, passes):
    name, inputs, result = re.search(r"func.func @(\w+)\((.*)\) -> (\S+)", module).groups()
    types = re.findall(r"tensor<\S+?>", inputs)
    program, names = Program(module), []
    for array, type_ in zip(arrays, types, strict=True):
        value, static = program.constant(array)
        names += [program.add(f"tensor.cast {value} : {static} to {type_}", type_)[0][0]]
    signature = f"({', '.join(types)}) -> {result}"
    outputs = program.add(f"func.call @{name}({', '.join(names)}) : {signature}", result)
    return program.run(*outputs, passes=passes)[0]


def check(module, arrays):
    raised = pipe(["fa4-opt", "--fa4-raise"], module)
    assert raised.count("fa4.attention") == 1
    assert "math.exp" not in raised and "linalg.softmax" not in raised
    before = call(module, arrays, [])
    assert np.isfinite(before).all() and before.std() > 0.01
    for passes in ON_CPU, ON_SIMULATOR:
        assert relative_error(call(raised, arrays, passes), before) < BOUND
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


def check_export(function, *inputs, layer=None):
    arrays = [x.float().numpy().astype(bool if x.dtype == torch.bool else BF16) for x in inputs]
    return check(export(function, *inputs, layer=layer), arrays)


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


def test_a_dynamic_export_is_left_with_a_remark(capfd):
    batch, queries, keys = (torch.export.Dim(name) for name in ("batch", "queries", "keys"))
    shapes = [({0: batch, 2: queries}, {0: batch, 2: keys}, {0: batch, 2: keys})]
    module = export(sdpa, *qkv(), dynamic_shapes=shapes)
    assert pipe(["fa4-opt", "--fa4-raise"], module) == pipe(["fa4-opt"], module)
    assert "'tensor.reshape' hides which dynamic axis is which" in capfd.readouterr().err


def test_a_window_needs_no_classifying():
    def windowed(q, k, v):
        distance = torch.arange(TOKENS)[:, None] - torch.arange(KEYS)
        return sdpa(q, k, v, (distance >= 0) & (distance < 7))

    raised = check_export(windowed, *(x[:1] for x in qkv()))
    assert pipe(["fa4-opt", "--fa4-tile"], raised).count("fa4_host.launch") == 1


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


@pytest.mark.parametrize("implementation", ["eager", "sdpa"])
def test_llama(implementation):
    config = transformers.LlamaConfig(
        hidden_size=HEADS * DIM,
        num_attention_heads=HEADS,
        num_key_value_heads=2,
        attn_implementation=implementation,
    )
    angles = gaussian(1, TOKENS, DIM)
    raised = check_export(
        lambda layer, x, cos, sin, bias=None: layer(x, (cos, sin), bias)[0],
        gaussian(BATCH, TOKENS, HEADS * DIM) * 2,
        angles.cos(),
        angles.sin(),
        *([left_padded_causal_bias()] if implementation == "eager" else []),
        layer=LlamaAttention(config, layer_idx=0),
    )
    assert ("{causal" in raised) == (implementation == "sdpa")
