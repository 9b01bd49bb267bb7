"""Models with heads of 512 or with an indexer, against eager attention."""

import pytest

import fa4_mlir as fa4

torch = pytest.importorskip("torch", reason="needs PyTorch")
pytest.importorskip("transformers", reason="needs transformers")

from architectures import DECODERS  # noqa: E402
from fa4_mlir.transformers import _sparse  # noqa: E402
from tiny_models import assert_within_bf16_error, padding_mask, place_of, random_ids, tiny_model  # noqa: E402

TOKENS = 40
MODELS = DECODERS | {"deepseek_v32": DECODERS["deepseek_v32"] | {"kv_lora_rank": 32}}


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
