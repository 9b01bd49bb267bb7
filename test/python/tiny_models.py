"""Seeded transformers models, and the yardstick for "within bf16 error"."""

import copy

import torch
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedModel

import fa4_mlir.transformers  # noqa: F401

VOCABULARY = 96
# Every model has these heads, so that the tests share kernels.
SIZES = {
    "vocab_size": VOCABULARY,
    "hidden_size": 128,
    "intermediate_size": 128,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "head_dim": 64,
    "pad_token_id": 0,
    "bos_token_id": None,
    "eos_token_id": None,
    # With the default, attention is so even that a wrong score would not show.
    "initializer_range": 0.1,
}


def tiny_model(kind="llama", *, place="cpu", auto_class=AutoModelForCausalLM, **settings):
    torch.manual_seed(0)
    config = AutoConfig.for_model(kind, **SIZES | settings)
    model = auto_class.from_config(config, attn_implementation="fa4", dtype=torch.bfloat16)
    return model.to(place).eval()


def place_of(device):
    """Where tensors go for the `device` fixture."""
    return "cuda" if hasattr(device, "torch") else "cpu"


def random_ids(batch, tokens, place="cpu"):
    generator = torch.Generator().manual_seed(1)
    return torch.randint(1, VOCABULARY, (batch, tokens), generator=generator).to(place)


def padding_mask(tokens, *padded_spans, place="cpu"):
    """A row for each `(start, end)` of padding."""
    mask = torch.ones(len(padded_spans), tokens, dtype=torch.long)
    for row, (start, end) in zip(mask, padded_spans, strict=True):
        row[start:end] = 0
    return mask.to(place)


def twin(model, implementation, dtype=None):
    """The same weights with another attention."""
    other = copy.deepcopy(model)
    # T5's stacks have configurations of their own.
    for part in other.modules():
        if isinstance(part, PreTrainedModel):
            part.set_attn_implementation(implementation)
    return other if dtype is None else other.to(dtype)


def assert_within_bf16_error(model, run, peer="sdpa"):
    """`run(model)` may be only a little further from float32's result than the peer's in bf16.

    Both share every rounding outside attention, so their errors should be about equal.
    """
    actual, rounded, exact = (
        run(x).detach().double()
        for x in (model, twin(model, peer), twin(model, peer, torch.float32))
    )
    error, yardstick = (x - exact for x in (actual, rounded))
    assert yardstick.norm() < 0.1 * exact.norm(), "the yardstick is too coarse to show anything"
    assert error.norm() <= 1.5 * yardstick.norm()
    # A pooled norm alone would hide one wrong token.
    assert error.norm(dim=-1).max() <= 3 * yardstick.norm(dim=-1).max()
