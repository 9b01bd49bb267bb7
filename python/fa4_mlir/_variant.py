"""One compiled form of attention, and its MLIR."""

from typing import NamedTuple

from ._mlir import ELEMENTS, Function, quantized_types, tensor


class Variant(NamedTuple):
    """All that decides the kernel. Batch and lengths do not."""

    dtype: str
    out_dtype: str
    heads: int
    kv_heads: int
    dim: int
    dim_v: int
    k_format: str | None
    v_format: str | None
    causal: bool
    scale: float | None
    return_lse: bool
    q_format: str | None = None
    qk_format: str | None = None
    wide_p: bool = False
    # The rank of a quantized K's offset, or 0 if it has none.
    k_offset_rank: int = 0


def offset_type(rank: int, heads: int | None, dim: int) -> str:
    return tensor((None, heads, dim)[-rank:], "f32")


def write_mlir(variant: Variant) -> str:
    """The inputs are the parts of Q, K and V, and then K's offset."""
    function = Function()
    element = ELEMENTS[variant.dtype]

    def operand(name: str, heads: int, dim: int, format: str | None) -> tuple[str, list[str]]:
        type = tensor((None, None, heads, dim), element)
        if format is None:
            return function.argument(name, type), []
        types = quantized_types((None, None, heads), dim, format)
        parts = [function.argument(f"{name}_{part}", types[part]) for part in types]
        return function.op("dequantize", parts, {name: type})[0], parts

    q, q_parts = operand("q", variant.heads, variant.dim, variant.q_format)
    k, _ = operand("k", variant.kv_heads, variant.dim, variant.k_format)
    v, _ = operand("v", variant.kv_heads, variant.dim_v, variant.v_format)

    per_query = tensor((None, variant.heads, None), "f32")
    query_term = None
    if variant.k_offset_rank:
        type = offset_type(variant.k_offset_rank, variant.kv_heads, variant.dim)
        offset, exact = function.argument("k_offset", type), q
        if q_parts:
            type = tensor((None, None, variant.heads, variant.dim), "f32")
            (exact,) = function.op("dequantize", q_parts, {"q_exact": type})
        (query_term,) = function.op("project", [exact, offset], {"query_term": per_query})

    out = tensor((None, None, variant.heads, variant.dim_v), ELEMENTS[variant.out_dtype])
    results = {"out": out} | ({"lse": per_query} if variant.return_lse else {})
    attributes = [flag for flag in ("causal", "wide_p") if getattr(variant, flag)]
    if variant.scale is not None:
        attributes.append(f"scale = {variant.scale:.17e} : f32")
    if variant.qk_format:
        attributes.append(f'qk_format = "{variant.qk_format}"')
    outputs = function.op("attention", [q, k, v], results, attributes, query_term=query_term)
    return function.text("attention", outputs)
