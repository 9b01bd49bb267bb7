"""The gradients of attention: writes their function, and runs it."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Generic, NamedTuple

from .._native import plans
from .._native.arrays import describe, view_of
from .._native.kind import ArrayT, View
from .._native.placeholder import Placeholder
from . import diagnostics, index_checks, operands, scalars
from .attention import check_out_dtype, quantize_plainly
from .execute import execute
from .mlir import Function, Type
from .options import Use
from .quantized import QuantizedTensor
from .request import Request, prepare
from .sequences import INDICES

PRIMALS = "q", "k", "v", "bias", "sinks"


class Gradients(NamedTuple, Generic[ArrayT]):
    """Each has the shape and dtype of its input, or is None if there is no such input."""

    dq: ArrayT
    dk: ArrayT
    dv: ArrayT
    dbias: ArrayT | None = None
    dsinks: ArrayT | None = None


def name_captures(captures: Sequence[Any]) -> dict[str, Any]:
    """One entry for each captured tensor, by the name that regions read it by."""
    return {f"captured{n}": x for n, x in enumerate(captures)}


def name_inputs(qkv: Sequence[Any], request: Request) -> dict[str, Any]:
    """All that can have a gradient, by the names that `wanted` has. Some may be None."""
    return {
        **dict(zip("qkv", qkv, strict=True)),
        **{name: request.get(name) for name in (*PRIMALS[3:], "scale_tensor")},
        **name_captures(request.get("captures", ())),
    }


def primals_of(request: Request) -> tuple[str, ...]:
    """The inputs whose gradients the op always has a result for."""
    return ("q", "k", "v", *(name for name in PRIMALS[3:] if name in request))


Backward = Callable[[tuple[Any, ...], Sequence[Any], Request, Sequence[str]], Sequence[Any]]


def backward(
    outputs: tuple[Any, ...], qkv: Sequence[Any], request: Request, wanted: Sequence[str]
) -> tuple[Any, ...]:
    """The gradients of the `wanted` inputs. `outputs` is dout, out, lse, and dlse or None."""
    q, k, v = qkv
    refuse_quantized(qkv)
    _refuse_tail(request)
    # The op takes a tile map's mask, but not its classes.
    request = {name: x for name, x in request.items() if name != "tile_classes"}
    request = scalars.choose(q, k, request)
    if "calibrate" in request:
        q, k, request = quantize_plainly(q, k, v, request)
    return plans.repeat(_run, (outputs, (q, k, v), request, tuple(wanted)))


def attention_backward(
    outputs: tuple[Any, ...],
    qkv: Sequence[Any],
    options: Mapping[str, Any],
    run: Backward = backward,
) -> Gradients[Any]:
    request = prepare(qkv[0], options)
    wanted = primals_of(request)
    by_name = dict(zip(wanted, run(outputs, qkv, request, wanted), strict=True))
    return Gradients._make(map(by_name.get, PRIMALS))


def check_differentiable(qkv: Sequence[Any], request: Request) -> None:
    """Refuses during a forward pass what its backward pass would. Sizes may be symbolic."""
    refuse_quantized(qkv)
    _refuse_tail(request)
    names = *INDICES, "key_indices", "deterministic"
    indices = {name: x for name, x in request.items() if name in names}
    diagnostics.verify(_write(None, qkv, indices, "qkv", describe), exact=False)


def refuse_quantized(qkv: Sequence[Any]) -> None:
    for name, x in zip("qkv", qkv, strict=True):
        if isinstance(x, QuantizedTensor):
            raise ValueError(
                f"{name} must be bfloat16 or float16 for gradients, got one quantized to {x.format}"
            )


def _refuse_tail(request: Request) -> None:
    if "key_tail" in request:
        raise ValueError("key_tail must be None for gradients, got one; concatenate it to k")


def _run(
    outputs: tuple[Any, ...], qkv: Sequence[Any], request: Request, wanted: Sequence[str]
) -> tuple[Any, ...]:
    check_out_dtype(view_of(outputs[1], "out").dtype, request)
    function = _write(outputs, qkv, request, wanted, view_of)
    index_checks.check_sequences(function, request)
    return tuple(execute(function))


def _write(
    outputs: tuple[Any, ...] | None,
    qkv: Sequence[Any],
    request: Request,
    wanted: Sequence[str],
    view: Callable[[Any, str], View],
) -> Function:
    """Without `outputs`, it assumes those that the forward pass gives."""
    function = Function("attention_backward")
    call = operands.declare(function, qkv, request, view)
    assumed = {"dout": call.out, "out": call.out, "lse": call.lse}
    if outputs is None:
        for name, type in assumed.items():
            function.argument(name, describe(Placeholder((), ""), name), type)
    else:
        for (name, type), array in zip(
            (assumed | {"dlse": call.lse}).items(), outputs, strict=True
        ):
            if array is not None or name != "dlse":
                given = view_of(array, name)
                function.argument(name, given, Type.of(given, type.static))
    if "dlse" in function.inputs:
        call.keywords["dlse"] = "dlse"

    values = [name.removesuffix("_tensor") for name in wanted]
    learned = [name for name in values if name not in PRIMALS]
    function.always_dynamic.update(f"d{name}" for name in learned)
    function.op(
        "attention_backward",
        {"dout": "dout", **call.positional, "output": "out", "lse": "lse"},
        {f"d{name}": function.types[name] for name in (*primals_of(request), *learned)},
        call.keywords,
        operands.attributes(request, Use.BACKWARD_ATTRIBUTE),
        operands.regions(request),
        learned,
    )
    # A gradient that is not returned is not computed.
    function.results = [f"d{name}" for name in values]
    return function
