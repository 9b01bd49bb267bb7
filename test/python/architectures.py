"""Architectures of transformers, tiny but with their real head dims and their default dropout."""

import torch
import transformers

from tiny_models import SIZES, VOCABULARY, random_ids

TOKENS = 24
BATCH = 2
IMAGE_TOKEN = VOCABULARY - 1

_EXPERTS = {"num_experts_per_tok": 2, "moe_intermediate_size": 32}
_WINDOWED = {"sliding_window": 8, "layer_types": ["sliding_attention", "full_attention"]}
_LINEAR = {
    "head_dim": 256,
    "layer_types": ["linear_attention", "full_attention"],
    "linear_num_key_heads": 1,
    "linear_num_value_heads": 2,
}
_LATENT = {"num_key_value_heads": 2, "q_lora_rank": 32}
_ENCODER = {"hidden_size": 128, "intermediate_size": 128, "num_hidden_layers": 2}
_IMAGES = _ENCODER | {"num_attention_heads": 2, "image_size": 32, "patch_size": 8}
_GEMMA = {"head_dim": 256, **_WINDOWED}
_QWEN_VL = {"image_token_id": IMAGE_TOKEN, "vision_start_token_id": IMAGE_TOKEN - 1}
_QWEN_TEXT = SIZES | {"head_dim": 128, "hidden_size": 256}
_QWEN_IMAGES = {"depth": 2, "num_heads": 2, "intermediate_size": 64, "out_hidden_size": 256}

# The settings beyond `SIZES`.
DECODERS = {
    "llama": {"head_dim": 128},
    "llama4_text": {
        "head_dim": 128,
        "intermediate_size_mlp": 64,
        "num_local_experts": 1,
        "attention_chunk_size": 10,
        "no_rope_layers": [1, 0],
    },
    "qwen3": {"head_dim": 128},
    "mistral": {"head_dim": 128, "sliding_window": 8},
    "phi3": {"head_dim": 96, "hidden_size": 192},
    "glm4_moe": {"head_dim": 128, "n_routed_experts": 2, **_EXPERTS},
    "gpt_oss": {"num_local_experts": 2, "num_experts_per_tok": 2, **_WINDOWED},
    "qwen3_next": {"num_experts": 2, "shared_expert_intermediate_size": 32, **_EXPERTS, **_LINEAR},
    "qwen3_5_text": _LINEAR,
    "gemma2": _GEMMA,
    "gemma3_text": _GEMMA,
    "glm4_moe_lite": {"n_routed_experts": 2, **_EXPERTS, **_LATENT},
    "deepseek_v3": _LATENT,
    "gpt2": {"num_key_value_heads": 2},
    "gemma4_text": {
        **_GEMMA,
        "global_head_dim": 512,
        "vocab_size_per_layer_input": VOCABULARY,
        "hidden_size_per_layer_input": 16,
    },
    "deepseek_v32": {
        **_LATENT,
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
        "mlp_layer_types": ["moe", "moe"],
        **_EXPERTS,
    },
}


def _pixels(*shape):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(2))


def _text(name="input_ids"):
    """The second sequence is padded on the left."""
    mask = torch.ones(BATCH, TOKENS, dtype=torch.long)
    mask[1, :5] = 0
    return {name: random_ids(BATCH, TOKENS).clamp(max=IMAGE_TOKEN - 2), "attention_mask": mask}


def _with_image(tokens, **inputs):
    text = _text()
    text["input_ids"][:, 7], text["input_ids"][:, 8 : 8 + tokens] = IMAGE_TOKEN - 1, IMAGE_TOKEN
    return text | inputs


def _qwen_image(patch):
    inputs = _with_image(6, pixel_values=_pixels(BATCH * 24, 6 * patch**2))
    types = (inputs["input_ids"] == IMAGE_TOKEN).long()
    return inputs | {
        "image_grid_thw": torch.tensor([[1, 4, 6]] * BATCH),
        "mm_token_type_ids": types,
    }


def _gemma_image():
    inputs = _with_image(4, pixel_values=_pixels(BATCH, 3, 32, 32))
    return inputs | {"token_type_ids": (inputs["input_ids"] == IMAGE_TOKEN).long()}


def _decoded():
    return {"decoder_input_ids": random_ids(BATCH, 9)}


def _rope(sections):
    return {"rope_parameters": {"rope_type": "default", "mrope_section": sections}}


_VISION_AND_TEXT = transformers.AutoModelForImageTextToText
# The automatic class, the settings and the inputs.
ARCHITECTURES = {
    **{x: (transformers.AutoModelForCausalLM, SIZES | y, _text) for x, y in DECODERS.items()},
    "bert": (transformers.AutoModelForMaskedLM, SIZES, _text),
    "modernbert": (transformers.AutoModelForMaskedLM, SIZES | {"local_attention": 8}, _text),
    "t5": (
        transformers.AutoModelForSeq2SeqLM,
        {"vocab_size": VOCABULARY, "d_model": 128, "d_ff": 64, "num_layers": 2, "num_heads": 2}
        | {"decoder_start_token_id": 0, "eos_token_id": None}
        # As in T5 1.1. With ReLU, a few signs that rounding flips would decide the comparison.
        | {"feed_forward_proj": "gated-gelu"},
        lambda: _text() | _decoded(),
    ),
    "whisper": (
        transformers.AutoModelForSpeechSeq2Seq,
        {"vocab_size": VOCABULARY, "d_model": 128, "max_source_positions": 20, "init_std": 0.1}
        | {f"{x}_{y}": 2 for x in ("encoder", "decoder") for y in ("layers", "attention_heads")}
        | {f"{x}_token_id": 1 for x in ("pad", "bos", "eos", "decoder_start")}
        | {"begin_suppress_tokens": None},
        lambda: {"input_features": _pixels(BATCH, 80, 40)} | _decoded(),
    ),
    "vit": (
        transformers.AutoModelForImageClassification,
        _IMAGES | {"initializer_range": 0.1, "num_labels": VOCABULARY},
        lambda: {"pixel_values": _pixels(BATCH, 3, 32, 32)},
    ),
    "siglip": (
        transformers.AutoModel,
        {
            "vision_config": _IMAGES | {"hidden_size": 144},
            "text_config": SIZES | {"hidden_size": 144},
        },
        lambda: _text() | {"pixel_values": _pixels(BATCH, 3, 32, 32)},
    ),
    "gemma3": (
        _VISION_AND_TEXT,
        {"text_config": SIZES | _GEMMA, "mm_tokens_per_image": 4, "image_token_index": IMAGE_TOKEN}
        | {"vision_config": _IMAGES | {"hidden_size": 144, "vision_use_head": False}},
        _gemma_image,
    ),
    "qwen2_5_vl": (
        _VISION_AND_TEXT,
        _QWEN_VL
        | {"text_config": _QWEN_TEXT | _rope([16, 24, 24])}
        | {
            "vision_config": _QWEN_IMAGES
            | {"hidden_size": 160, "window_size": 56, "fullatt_block_indexes": [1]}
        },
        lambda: _qwen_image(14),
    ),
    "qwen3_vl": (
        _VISION_AND_TEXT,
        _QWEN_VL
        | {"text_config": _QWEN_TEXT | _rope([24, 20, 20])}
        | {"vision_config": _QWEN_IMAGES | {"hidden_size": 144, "deepstack_visual_indexes": [0]}},
        lambda: _qwen_image(16),
    ),
}


def build(name, place="cpu"):
    """The model, in bfloat16 and with fa4, and its inputs."""
    auto_class, settings, make_inputs = ARCHITECTURES[name]
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(name, **settings)
    model = auto_class.from_config(config, attn_implementation="fa4", dtype=torch.bfloat16)
    for key, weight in model.named_parameters():
        # Gemma 3 starts the projection of its images at zero, which would hide them.
        if key.endswith("mm_input_projection_weight"):
            torch.nn.init.normal_(weight, std=0.1)
        # Gemma 4 leaves the scale to this weight. At 1, each query would see a single key.
        if name == "gemma4_text" and key.endswith("q_norm.weight"):
            torch.nn.init.constant_(weight, 0.1)
    return model.to(place).eval(), {name: x.to(place) for name, x in make_inputs().items()}
