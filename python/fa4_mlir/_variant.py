"""One compiled form of attention or of its gradients, and its MLIR."""

from typing import NamedTuple

from ._mlir import ELEMENTS, Function, quantized_types, scale_layout, tensor


class Modifiers(NamedTuple):
    """What changes scores or hides keys, beyond `causal` and a constant scale."""

    window: tuple[int | None, int | None] = None, None
    top_left: bool = False
    softcap: float | None = None
    # The text of the regions.
    score_mod: str | None = None
    mask_mod: str | None = None
    # The name and MLIR type of each keyword operand, such as bias.
    operands: tuple[tuple[str, str], ...] = ()
    # The MLIR types of the tensors that the regions read.
    captures: tuple[str, ...] = ()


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
    kv_lengths: bool = False
    # None if K and V are not paged.
    page_size: int | None = None
    packed_q: bool = False
    packed_k: bool = False
    k_interleaved: bool = False
    v_interleaved: bool = False
    # One of a few values, which select the kernels.
    max_seqlen_q: int | None = None
    num_splits: int | None = None
    l2_order: bool | None = None
    l2_hints: bool | None = None
    batch_invariant: bool = False
    modifiers: Modifiers = Modifiers()


class BackwardVariant(NamedTuple):
    """All that decides the kernels of the gradients."""

    # Without the options that only tune the forward kernel.
    forward: Variant
    dlse: bool
    deterministic: bool
    # The operands whose gradients are returned, in the op's order. Others are not computed.
    wanted: tuple[str, ...]


def offset_type(rank: int, heads: int | None, dim: int) -> str:
    return tensor((None, heads, dim)[-rank:], "f32")


def write_mlir(variant: Variant) -> str:
    function = Function()
    qkv, keywords = _write_inputs(function, variant)
    results = {"out": _out_type(variant, variant.out_dtype)}
    if variant.return_lse:
        results["lse"] = _lse_type(variant)
    regions = variant.modifiers.score_mod, variant.modifiers.mask_mod
    outputs = function.op("attention", qkv, results, _attributes(variant), regions, **keywords)
    return function.text("attention", outputs)


def write_backward_mlir(backward: BackwardVariant) -> str:
    """The inputs: those of the forward function, then dout, out, lse and any dlse."""
    function, variant = Function(), backward.forward
    qkv, keywords = _write_inputs(function, variant)
    dout = function.argument("dout", _out_type(variant, variant.dtype))
    out = function.argument("out", _out_type(variant, variant.out_dtype))
    lse = function.argument("lse", _lse_type(variant))
    if backward.dlse:
        keywords["dlse"] = function.argument("dlse", _lse_type(variant))

    sources = *qkv, *(name for name in ("bias", "sinks") if name in keywords)
    results = {f"d{name}": function.type_of(name) for name in sources}
    attributes = _attributes(variant) + (["deterministic"] if backward.deterministic else [])
    regions = variant.modifiers.score_mod, variant.modifiers.mask_mod
    operands = [dout, *qkv, out, lse]
    function.op("attention_backward", operands, results, attributes, regions, **keywords)
    return function.text("attention_backward", [f"d{name}" for name in backward.wanted])


def _query_axes(variant: Variant) -> tuple[int | None, ...]:
    return (None, None, variant.heads)[variant.packed_q :]


def _out_type(variant: Variant, dtype: str) -> str:
    return tensor((*_query_axes(variant), variant.dim_v), ELEMENTS[dtype])


def _lse_type(variant: Variant) -> str:
    return tensor((None, variant.heads, None)[variant.packed_q :], "f32")


def _write_inputs(function: Function, variant: Variant) -> tuple[list[str], dict[str, str]]:
    """Returns Q, K and V, and the op's keyword operands.

    The inputs: Q's, K's and V's parts, K's offset, the index tensors, then the modifiers'.
    """
    element = ELEMENTS[variant.dtype]
    queries = _query_axes(variant)
    keys = (None, variant.page_size, variant.kv_heads)[variant.packed_k :]

    def operand(
        name: str, outer: tuple[int | None, ...], dim: int, format: str | None, interleaved: bool
    ) -> tuple[str, list[str]]:
        type = tensor((*outer, dim), element)
        if format is None:
            return function.argument(name, type), []
        types = quantized_types(outer, dim, format)
        parts = [function.argument(f"{name}_{part}", types[part]) for part in types]
        return function.op("dequantize", parts, {name: type}, scale_layout(interleaved))[0], parts

    q, q_parts = operand("q", queries, variant.dim, variant.q_format, False)
    k, _ = operand("k", keys, variant.dim, variant.k_format, variant.k_interleaved)
    v, _ = operand("v", keys, variant.dim_v, variant.v_format, variant.v_interleaved)

    keywords = {}
    if variant.k_offset_rank:
        type = offset_type(variant.k_offset_rank, variant.kv_heads, variant.dim)
        offset, exact = function.argument("k_offset", type), q
        if q_parts:
            type = tensor((*queries, variant.dim), "f32")
            (exact,) = function.op("dequantize", q_parts, {"q_exact": type})
        (keywords["query_term"],) = function.op(
            "project", [exact, offset], {"query_term": _lse_type(variant)}
        )
    for name, rank, present in (
        ("kv_lengths", 1, variant.kv_lengths),
        ("page_table", 2, variant.page_size is not None),
        ("cu_seqlens_q", 1, variant.packed_q),
        ("cu_seqlens_k", 1, variant.packed_k),
    ):
        if present:
            keywords[name] = function.argument(name, tensor((None,) * rank, "i32"))
    modifiers = variant.modifiers
    keywords |= {name: function.argument(name, type) for name, type in modifiers.operands}
    function.captures(modifiers.captures)
    return [q, k, v], keywords


def _attributes(variant: Variant) -> list[str]:
    attributes = [
        flag for flag in ("causal", "wide_p", "batch_invariant") if getattr(variant, flag)
    ]
    if variant.scale is not None:
        attributes.append(f"scale = {variant.scale:.17e} : f32")
    if variant.qk_format:
        attributes.append(f'qk_format = "{variant.qk_format}"')
    for name in "max_seqlen_q", "num_splits", "l2_order", "l2_hints":
        if (value := getattr(variant, name)) is not None:
            attributes.append(f"{name} = {str(value).lower()}")
    modifiers = variant.modifiers
    if modifiers.window != (None, None):
        left, right = (-1 if side is None else side for side in modifiers.window)
        attributes.append(f"window = array<i64: {left}, {right}>")
    if modifiers.top_left:
        attributes.append('align = "top_left"')
    if modifiers.softcap is not None:
        attributes.append(f"softcap = {modifiers.softcap:.17e} : f32")
    return attributes
