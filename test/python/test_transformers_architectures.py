"""Inference, generation and training of each architecture, against eager attention."""

import collections
import itertools

import numpy as np
import pytest

import dropout
import fa4_mlir as fa4

torch = pytest.importorskip("torch", reason="needs PyTorch")
pytest.importorskip("transformers", reason="needs transformers")

from torch.nn import functional  # noqa: E402

from architectures import ARCHITECTURES, build  # noqa: E402
from fa4_mlir.torch import _eager  # noqa: E402
from tensors import one_chip  # noqa: E402
from tiny_models import assert_within_bf16_error, place_of  # noqa: E402

ENCODERS = "bert", "modernbert", "vit", "siglip"
pytestmark = one_chip


class Softmaxes(torch.overrides.TorchFunctionMode):
    """Counts the softmaxes over `[batch, heads, queries, keys]`, however a layer reaches them."""

    def __init__(self, counts):
        super().__init__()
        self.counts = counts

    def __torch_function__(self, function, types, arguments=(), keywords=None):
        keywords = keywords or {}
        if function is functional.scaled_dot_product_attention:
            self.counts["PyTorch"] += 1
        elif function is functional.multi_head_attention_forward:
            self.counts["pooling"] += 1
        elif getattr(function, "__name__", "") == "softmax" and arguments[0].ndim == 4:
            # Every model here has two heads, and DeepSeek-V4 has other softmaxes of rank 4.
            self.counts["PyTorch"] += arguments[0].shape[1] == 2
        return function(*arguments, **keywords)


@pytest.fixture
def compare(monkeypatch):
    """Asserts that `run` agrees with eager attention, and that fa4 ran each of its softmaxes."""
    counts, attention = collections.Counter(), fa4.attention

    def counted(*qkv, **options):
        counts["fa4"] += 1
        return attention(*qkv, **options)

    def check(model, inputs, run):
        tallies = []

        def watched(model):
            counts.clear()
            cast = {n: x.to(model.dtype) if x.is_floating_point() else x for n, x in inputs.items()}
            with Softmaxes(counts):
                result = run(model, cast)
            tallies.append(+counts)
            return result

        assert_within_bf16_error(model, watched, peer="eager")
        ours, eager, _ = tallies
        # SigLIP pools with PyTorch's own module, which no `attn_implementation` reaches.
        assert ours.pop("pooling", 0) == (model.config.model_type == "siglip")
        assert eager["PyTorch"] and ours == {"fa4": eager["PyTorch"]}

    monkeypatch.setattr(fa4, "attention", counted)
    return check


def outputs_of(model, inputs):
    """With a row for each real token or image."""
    output = model(**inputs)
    if "logits" not in output:
        states = output.vision_model_output, output.text_model_output
        return torch.cat([x.last_hidden_state[:, 5:].flatten(0, 1) for x in states])
    is_padded = "attention_mask" in inputs and "decoder_input_ids" not in inputs
    return output.logits[inputs["attention_mask"].bool()] if is_padded else output.logits


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_inference(device, compare, name):
    compare(*build(name, place_of(device)), torch.no_grad()(outputs_of))


@pytest.mark.parametrize("name", [x for x in ARCHITECTURES if x not in ENCODERS])
def test_generation(device, compare, name):
    def run(model, inputs):
        # Every model is made to pick the same tokens, so that a near tie cannot part them.
        output = model.generate(
            **{key: x for key, x in inputs.items() if key != "decoder_input_ids"},
            max_new_tokens=3,
            prefix_allowed_tokens_fn=lambda row, so_far: [len(so_far) + 2],
            output_logits=True,
            return_dict_in_generate=True,
        )
        return torch.stack(output.logits)

    compare(*build(name, place_of(device)), run)


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_training(device, compare, name, monkeypatch):
    def run(model, inputs):
        """Every model drops the same elements: those that fa4 does for the seeds 0, 1, 2..."""
        seeds, generator = itertools.count(), torch.Generator().manual_seed(3)

        def drop(x, p=0.5, training=True, inplace=False):
            if not (p and training):
                return x
            if x.ndim != 4:
                return x * (torch.rand(x.shape, generator=generator) >= p).to(x.device) / (1 - p)
            seed = next(seeds)
            factors = np.stack([dropout.factors(b, x.shape[1:], p, seed) for b in range(len(x))])
            return (x * torch.from_numpy(factors).to(x.device)).to(x.dtype)

        monkeypatch.setattr(functional, "dropout", drop)
        monkeypatch.setattr(_eager, "draw_seed", lambda q: torch.tensor(next(seeds)).to(q.device))
        outputs = outputs_of(model.train(), inputs)
        weights = [x for x in model.parameters() if x.requires_grad and x.ndim == 2]
        dout = torch.randn(outputs.shape, generator=generator).to(outputs)
        found = torch.autograd.grad(outputs, weights, dout, materialize_grads=True)
        return torch.cat([x.flatten() for x in found])

    compare(*build(name, place_of(device)), run)
