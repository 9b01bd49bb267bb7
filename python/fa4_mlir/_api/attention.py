"""Forward attention: writes the function for a call, and runs it."""

from collections.abc import Iterator, Mapping
from typing import Any

from .._native import plans
from .._native.arrays import view_of
from .._native.limits import FORMATS
from . import diagnostics, hints, index_checks, latent, operands, scalars
from .arguments import flag, float_dtype
from .execute import execute
from .mlir import ELEMENTS, HEADS_AND_DIM, Function, Type
from .options import Use
from .quantize import quantize
from .quantized import QuantizedTensor
from .request import Request, prepare
from .sequences import extent


def attention(
    q: Any, k: Any, v: Any, out: Any, return_lse: object, options: Mapping[str, Any]
) -> Any:
    request = prepare(q, options)
    if flag(return_lse, "return_lse"):
        request["return_lse"] = True
    return forward(q, k, v, out, request)


def forward(q: Any, k: Any, v: Any, out: Any, request: Request) -> Any:
    """Returns the output, or that and the log-sum-exp if the request has `return_lse`."""
    request = scalars.choose(q, k, request)
    if "calibrate" in request:
        q, k, request = quantize_plainly(q, k, v, request)
    return plans.repeat(_run, (q, k, v, out, request))


def _run(q: Any, k: Any, v: Any, out: Any, request: Request) -> Any:
    given = {} if out is None else {"out": view_of(out, "out")}
    if given:
        request = request | {"out_dtype": check_out_dtype(given["out"].dtype, request)}
    if latent.takes_wide_kernel(q, k, request) and latent.is_value_in_key(k, v):
        request = request | {"value_in_key": True}
    function = write(q, k, v, request)
    index_checks.check_sequences(function, request)
    results = execute(function, given, _stand_ins(q, k, v, request, function))
    return tuple(results) if "return_lse" in request else results[0]


def check_out_dtype(own: object, request: Request) -> str:
    """Returns the name of `own`, the dtype of the argument `out`."""
    dtype = float_dtype(own, "out")
    if request.get("out_dtype", dtype) != dtype:
        raise TypeError(f"out must be {request['out_dtype']} as out_dtype says, got {dtype}")
    return dtype


def write(q: Any, k: Any, v: Any, request: Request) -> Function:
    function = Function("attention")
    call = operands.declare(function, (q, k, v), request)
    if "tile_classes" in request:
        view = view_of(request["tile_classes"], "the tile map")
        call.keywords["tile_map"] = function.argument("tile_map", view, Type.of(view))
        function.always_dynamic.add("tile_map")
    if isinstance(k, QuantizedTensor) and k.offset is not None and _shows_offset(request):
        call.keywords["query_term"] = _project_offset(function, k.offset, call.lse)

    dtype = request.get("out_dtype", "bfloat16" if isinstance(q, QuantizedTensor) else None)
    results = {"out": call.out._replace(element=ELEMENTS[dtype]) if dtype else call.out}
    if "return_lse" in request:
        results["lse"] = call.lse
    attributes = operands.attributes(request, Use.FORWARD_ATTRIBUTE)
    kv_heads = extent(function.types["k"].shape, -2)
    if hint := hints.choose(call.geometry, kv_heads, request.get("max_seqlen_q")):
        attributes["max_seqlen_q"] = hint
    function.results = function.op(
        "attention", call.positional, results, call.keywords, attributes, operands.regions(request)
    )
    return function


def _shows_offset(request: Request) -> bool:
    """K's offset moves all of a row's scores alike, which a plain softmax does not show."""
    shown_by = "return_lse", "softcap", "softcap_tensor", "sinks", "score_region"
    return not request.keys().isdisjoint(shown_by)


def _project_offset(function: Function, offset: Any, result: Type) -> str:
    view, source = view_of(offset, "k's offset"), "q"
    function.argument("k_offset", view, Type.of(view, HEADS_AND_DIM))
    if "q" not in function.inputs:
        exact = {"q_exact": function.types["q"]._replace(element="f32")}
        (source,) = function.op("dequantize", function.ops[0].operands, exact)
    operands = {"source": source, "vectors": "k_offset"}
    return function.op("project", operands, {"query_term": result})[0]


def _stand_ins(q: Any, k: Any, v: Any, request: Request, wanted: Function) -> Iterator[Function]:
    """The same function under other hints."""
    hint: Any = wanted.ops[-1].attributes.get("max_seqlen_q")
    for other in hints.stand_ins(hint, is_packed="cu_seqlens_q" in request):
        function = write(q, k, v, request)
        attributes = {**function.ops[-1].attributes, "max_seqlen_q": other}
        attributes = {name: x for name, x in attributes.items() if x is not None}
        function.ops[-1] = function.ops[-1]._replace(attributes=attributes)
        yield function


def quantize_plainly(q: Any, k: Any, v: Any, request: Request) -> tuple[Any, Any, Request]:
    """Applies any `qk_format` without calibration. Returns q, k and the rest of the request."""
    rest = {name: x for name, x in request.items() if name not in ("qk_format", "calibrate")}
    format = request.get("qk_format")
    if format is None:
        return q, k, rest
    diagnostics.verify(write(q, k, v, request))
    is_stored = isinstance(k, QuantizedTensor)
    ragged_keys = not is_stored and ("kv_lengths" in request or "cu_seqlens_k" in request)
    if FORMATS[format].range and ("cu_seqlens_q" in request or ragged_keys):
        raise ValueError(
            f"calibrate must be True for {format} if q or k has unused rows, which would set "
            "the global scale, got False; pass the result of fa4.quantize with a global_scale"
        )
    return (
        quantize(q, format, None, None),
        k if is_stored else quantize(k, format, None, None),
        rest,
    )
