"""Records the Q, K and V that a language model's layers give to attention."""

from pydoc_data.topics import topics
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np
import numpy.typing as npt
import torch
from transformers import AttentionInterface, AutoModel, AutoTokenizer
from transformers.integrations.sdpa_attention import sdpa_attention_forward

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
# A chapter of Python's language reference, which comes with the interpreter.
TEXT = topics["execmodel"]

Array = npt.NDArray[np.generic]


class Operands(NamedTuple):
    """bfloat16 `[batch, tokens, heads, dim]`."""

    q: Array
    k: Array
    v: Array
    causal: bool


def capture(tokens: int) -> list[Operands]:
    """Each layer's operands after RoPE, for the first `tokens` tokens of the text."""
    layers = []

    def record(module: Any, q: Any, k: Any, v: Any, *rest: Any, **options: Any) -> Any:
        q16, k16, v16 = (x.transpose(1, 2).numpy().astype(ml_dtypes.bfloat16) for x in (q, k, v))
        layers.append(Operands(q16, k16, v16, causal=True))
        return sdpa_attention_forward(module, q, k, v, *rest, **options)

    AttentionInterface.register("record", record)
    model = AutoModel.from_pretrained(MODEL, attn_implementation="record", dtype=torch.float32)
    # The manual's line breaks and indentation are not part of its prose.
    ids = AutoTokenizer.from_pretrained(MODEL).encode(" ".join(TEXT.split()))
    if len(ids) < tokens:
        raise ValueError(f"tokens must be at most the text's {len(ids)}, got {tokens}")
    with torch.no_grad():
        model(torch.tensor([ids[:tokens]]))
    return layers
