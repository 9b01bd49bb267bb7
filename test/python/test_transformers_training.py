"""Tiny models of the common families train, with their real head dims and default dropout."""

import pytest

torch = pytest.importorskip("torch", reason="needs PyTorch")
transformers = pytest.importorskip("transformers", reason="needs transformers")

from fa4_mlir._api import backward  # noqa: E402
from fa4_mlir.torch import _autograd  # noqa: E402
from tensors import one_chip  # noqa: E402
from tiny_models import (  # noqa: E402
    VOCABULARY,
    assert_within_bf16_error,
    padding_mask,
    place_of,
    random_ids,
)

TOKENS = 24
SMALL = {
    "hidden_size": 128,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
}
# Each one's class, its sizes, its attention layers, their dims, and their dropout.
MODELS = {
    "gemma3_text": ("CausalLM", SMALL | {"num_key_value_heads": 1}, 2, (256, 256), 0),
    "qwen3_5_text": (
        "CausalLM",
        SMALL
        | {
            "num_key_value_heads": 1,
            "num_hidden_layers": 4,
            "linear_num_key_heads": 1,
            "linear_num_value_heads": 1,
        },
        1,
        (256, 256),
        0,
    ),
    "deepseek_v3": (
        "CausalLM",
        SMALL | {"num_key_value_heads": 2, "q_lora_rank": 32, "kv_lora_rank": 32},
        2,
        (192, 128),
        0,
    ),
    "gpt2": ("CausalLM", {"n_embd": 128, "n_head": 2, "n_layer": 2}, 2, (64, 64), 0.1),
    "bert": ("MaskedLM", SMALL, 2, (64, 64), 0.1),
    "t5": (
        "Seq2SeqLM",
        {"d_model": 64, "d_ff": 64, "num_heads": 2, "num_layers": 1, "decoder_start_token_id": 0},
        3,
        (64, 64),
        0.1,
    ),
}


@pytest.fixture
def calls(monkeypatch):
    """The dims and the dropout of each forward and backward call that reaches fa4."""
    seen = {"forward": [], "backward": []}

    def count(module, name, direction, position):
        function = getattr(module, name)

        def counted(*arguments):
            (q, _, v), request = arguments[position : position + 2]
            seen[direction].append(((q.shape[-1], v.shape[-1]), request.get("dropout_p", 0)))
            return function(*arguments)

        monkeypatch.setattr(module, name, counted)

    count(_autograd, "attend", "forward", 0)
    count(backward, "backward", "backward", 1)
    return seen


@one_chip
@pytest.mark.parametrize("kind", MODELS)
def test_training(device, calls, kind):
    task, sizes, layers, dims, dropout = MODELS[kind]
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, vocab_size=VOCABULARY, **sizes)
    auto_class, place = getattr(transformers, f"AutoModelFor{task}"), place_of(device)
    model = auto_class.from_config(config, attn_implementation="fa4", dtype=torch.bfloat16).to(
        place
    )
    ids, mask = random_ids(2, TOKENS, place), padding_mask(TOKENS, (0, 0), (20, 24), place=place)

    def find_loss(model):
        model.zero_grad()
        return model(ids, attention_mask=mask, labels=ids.masked_fill(mask == 0, -100)).loss

    def all_gradients(model):
        find_loss(model.eval()).backward()
        return torch.cat([x.grad.flatten() for x in model.parameters() if x.grad is not None])

    assert_within_bf16_error(model, all_gradients, peer="eager")
    assert calls["forward"] == calls["backward"] == [(dims, 0)] * layers

    optimizer, losses = torch.optim.Adam(model.parameters(), lr=3e-3), []
    for _ in range(4):
        losses.append(find_loss(model.train()))
        losses[-1].backward()
        optimizer.step()
    assert losses[-1] < 0.95 * losses[0]
    assert calls["forward"][layers:] == calls["backward"][layers:] == [(dims, dropout)] * 4 * layers
