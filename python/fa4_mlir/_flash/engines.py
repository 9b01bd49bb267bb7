"""The keywords that vLLM's and SGLang's builds of FlashAttention-3 add."""

from typing import Any

from .arguments import as_flag, as_integer, refuse
from .call import Call

# By their keywords, the fields of a `Call`.
_FIELDS = {
    "alibi_slopes": "alibi_slopes",
    "block_table": "page_table",
    "dropout_p": "dropout_p",
    "gather_kv_indices": "key_indices",
    "max_seqlen_k": "max_seqlen_k",
    "out": "out",
    "page_table": "page_table",
    "q_v": "qv",
    "s_aux": "sinks",
    "sinks": "sinks",
}
# These choose or tune their kernels, or describe an argument that is refused.
_IGNORED = (
    *("aux_tensor_leading_dims", "cp_rank", "cp_tot_seqused_k", "fa_version"),
    *("rel_bias_prep_cache", "rel_bias_presheared", "scheduler_metadata", "ver"),
)
_LACKING = (
    *("aux_tensors", "block_sparse_tensors", "dynamic_causal", "gather_kv_valid_length"),
    *("mask_mod", "output_scale", "rel_bias", "score_mod", "sfk", "sfq", "sfv"),
)


def add_engine_keywords(call: Call, keywords: dict[str, Any]) -> None:
    for name, x in keywords.items():
        if name in _FIELDS:
            if x is not None:
                setattr(call, _FIELDS[name], x)
        elif name in _LACKING:
            refuse(**{name: x})
        elif name == "return_softmax_lse":
            call.return_lse = as_flag(x, name) or call.return_lse
        elif name == "cp_world_size":
            if as_integer(x, name) != 1:
                raise ValueError(f"{name} must be 1, since fa4 lacks it, got {x}")
        elif name not in (*_IGNORED, "only_qv"):
            raise TypeError(f"got an unexpected keyword argument {name!r}")
    if as_flag(keywords.get("only_qv"), "only_qv"):
        if call.qv is None:
            raise ValueError("qv must be given with only_qv, got None")
        call.q = call.k = None
