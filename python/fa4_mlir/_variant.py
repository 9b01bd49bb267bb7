"""One compiled form of attention, and its MLIR."""

from typing import NamedTuple

from ._quantized import FORMATS

ELEMENTS = {"bfloat16": "bf16", "float16": "f16", "float32": "f32"}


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


def write_mlir(variant: Variant) -> str:
    def tokens(heads: int, dim: int, element: str) -> str:
        return f"tensor<?x?x{heads}x{dim}x{element}>"

    element = ELEMENTS[variant.dtype]
    operands = {"%q": tokens(variant.heads, variant.dim, element)}
    arguments = dict(operands)
    body = []
    for name, dim, format in (
        ("%k", variant.dim, variant.k_format),
        ("%v", variant.dim_v, variant.v_format),
    ):
        operands[name] = tokens(variant.kv_heads, dim, element)
        if format is None:
            arguments[name] = operands[name]
            continue
        block, _, scale_element = FORMATS[format]
        parts = {
            f"{name}_codes": tokens(variant.kv_heads, dim, "f4E2M1FN"),
            f"{name}_scales": tokens(variant.kv_heads, dim // block, scale_element),
            f"{name}_global_scale": "tensor<f32>",
        }
        arguments |= parts
        body.append(_write_op("dequantize", parts, [], {name: operands[name]}))

    results = {"%out": tokens(variant.heads, variant.dim_v, ELEMENTS[variant.out_dtype])}
    if variant.return_lse:
        results["%lse"] = f"tensor<?x{variant.heads}x?xf32>"
    attributes = ["causal"] if variant.causal else []
    if variant.scale is not None:
        attributes.append(f"scale = {variant.scale:.17e} : f32")
    body.append(_write_op("attention", operands, attributes, results))

    result_types = ", ".join(results.values())
    body.append(f"return {', '.join(results)} : {result_types}")
    signature = ", ".join(f"{name}: {type}" for name, type in arguments.items())
    return f"func.func @attention({signature}) -> ({result_types}) {{\n" + "\n".join(body) + "\n}\n"


def _write_op(
    name: str, operands: dict[str, str], attributes: list[str], results: dict[str, str]
) -> str:
    """Operands and results map value names to types."""
    return (
        f"{', '.join(results)} = fa4.{name} {', '.join(operands)} {{{', '.join(attributes)}}} "
        f": ({', '.join(operands.values())}) -> ({', '.join(results.values())})"
    )
