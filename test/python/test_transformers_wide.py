"""Models with heads of 512 or with an indexer, against eager attention."""

import pytest

import fa4_mlir as fa4

torch = pytest.importorskip("torch", reason="needs PyTorch")
pytest.importorskip("transformers", reason="needs transformers")

from fa4_mlir.transformers import _sparse  # noqa: E402
from tiny_models import assert_within_bf16_error, padding_mask, place_of, random_ids, tiny_model  # noqa: E402

TOKENS = 40
MODELS = {
    "gemma4_text": {
        "global_head_dim": 512,
        "layer_types": ["sliding_attention", "full_attention"],
        "sliding_window": 16,
        "vocab_size_per_layer_input": 96,
        "hidden_size_per_layer_input": 16,
    },
    "deepseek_v32": {
        "num_key_value_heads": 2,
        "q_lora_rank": 32,
        "kv_lora_rank": 32,
        "index_topk": 12,
        "index_n_heads": 2,
        "num_hidden_layers": 1,
    },
    "deepseek_v4": {
        "head_dim": 512,
        "q_lora_rank": 32,
        "o_groups": 2,
        "o_lora_rank": 32,
        "sliding_window": 8,
        "index_topk": 3,
        "index_n_heads": 2,
        "layer_types": ["compressed_sparse_attention", "heavily_compressed_attention"],
        "compress_rates": {"compressed_sparse_attention": 4, "heavily_compressed_attention": 16},
        "n_routed_experts": 2,
        "num_experts_per_tok": 2,
        "moe_intermediate_size": 32,
        "mlp_layer_types": ["moe", "moe"],
    },
}


@pytest.fixture
def calls(monkeypatch):
    """The dim of each call of fa4, and whether it had indices."""
    seen, attention = [], fa4.attention

    def record(q, k, v, **options):
        seen.append((q.shape[-1], "key_indices" in options))
        return attention(q, k, v, **options)

    monkeypatch.setattr(fa4, "attention", record)
    return seen


def prefill_and_decode(place):
    ids, mask = random_ids(2, TOKENS, place), padding_mask(TOKENS, (0, 0), (0, 4), place=place)

    @torch.no_grad()
    def run(model):
        first = model(ids[:, :-1], attention_mask=mask[:, :-1], use_cache=True)
        last = model(ids[:, -1:], attention_mask=mask, past_key_values=first.past_key_values)
        return torch.cat([first.logits, last.logits], dim=1)[mask.bool()]

    return run


@pytest.mark.parametrize(
    ("kind", "call"),
    [("gemma4_text", (512, False)), ("deepseek_v32", (192, True)), ("deepseek_v4", (512, True))],
)
def test_prefill_and_decode(device, calls, kind, call):
    model = tiny_model(kind, place=place_of(device), **MODELS[kind])
    assert_within_bf16_error(model, prefill_and_decode(place_of(device)), peer="eager")
    assert len(calls) == 2 * model.config.num_hidden_layers
    assert calls[-1] == call
    assert all(has_indices == call[1] for _, has_indices in calls)


def test_a_long_prompt_takes_its_indices_as_a_mask(device, calls, monkeypatch):
    monkeypatch.setattr(_sparse, "_FEW_KEYS", 0)
    model = tiny_model("deepseek_v32", place=place_of(device), **MODELS["deepseek_v32"])
    assert_within_bf16_error(model, prefill_and_decode(place_of(device)), peer="eager")
    assert calls == [(192, False), (192, True)]


@pytest.mark.parametrize("device", ["sm_90a", "gpu"], indirect=True)
def test_training(device):
    model = tiny_model("deepseek_v4", place=place_of(device), **MODELS["deepseek_v4"])
    ids = random_ids(1, TOKENS, place_of(device))

    def run(model):
        weight = model.model.layers[0].self_attn.kv_proj.weight
        return torch.autograd.grad(model(ids, labels=ids).loss, weight)[0]

    assert_within_bf16_error(model, run, peer="eager")
