"""Attention on a request, with its rules for `jax.grad` and `jax.vmap`."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.custom_derivatives import CustomVJPPrimal, SymbolicZero

from .._api import attention, backward
from .._api.options import BATCHED, BROADCAST
from .._api.quantized import QuantizedTensor
from .._api.request import Request
from .._native import simulator
from .._native.simulator import Simulator
from ._staging import Value, replicated, vary_alike

# By name, JAX's arrays, lists of captured ones, and the parts of each quantized operand.
Arrays = dict[str, Any]


class _Static(NamedTuple):
    """All of a call but its arrays."""

    constants: Request
    # The format and the scale layout of each quantized operand.
    forms: dict[str, tuple[str, str]]
    simulator: Simulator | None


def attend(qkv: tuple[Any, ...], request: Request) -> Any:
    """Takes Values, and returns the output and, if the request asks, the log-sum-exp."""
    arrays: Arrays = {}
    static = _Static({}, {}, simulator.current())
    for name, x in (dict(zip("qkv", qkv, strict=True)) | request).items():
        if isinstance(x, QuantizedTensor):
            arrays[name] = tuple(part and part.value for part in x._parts[:4])
            static.forms[name] = x.format, x.scale_layout
        elif name == "captures":
            arrays[name] = [captured.value for captured in x]
        elif isinstance(x, Value):
            arrays[name] = x.value
        else:
            static.constants[name] = x
    return _attend(static, vary_alike(replicated(arrays)))


def _restore(static: _Static, arrays: Arrays) -> Request:
    values: Request = jax.tree.map(Value, arrays)
    for name, form in static.forms.items():
        values[name] = QuantizedTensor._from_parts(*values[name], *form)
    return static.constants | values


def _forward(static: _Static, arrays: Arrays) -> tuple[jax.Array, ...]:
    request = _restore(static, arrays)
    q, k, v = map(request.pop, "qkv")
    with simulator.resumed(static.simulator):
        results = attention.forward(q, k, v, None, request)
    return tuple(x.value for x in (results if "return_lse" in request else [results]))


def _backward(static: _Static, wanted: list[str], arrays: Arrays) -> tuple[jax.Array, ...]:
    request = _restore(static, arrays)
    outputs = tuple(request.pop(name, None) for name in ("dout", "out", "lse", "dlse"))
    qkv = tuple(map(request.pop, "qkv"))
    with simulator.resumed(static.simulator):
        return tuple(x.value for x in backward.backward(outputs, qkv, request, wanted))


def _mapped(function: Callable[[Arrays], Any], *, can_fold: bool) -> Callable[[Arrays], Any]:
    """Under `vmap`, one call on a larger batch if that can be, and otherwise one for each."""
    if not can_fold:
        return function
    mapped = jax.custom_batching.custom_vmap(function)

    @mapped.def_vmap
    def fold(size: int, is_mapped: Any, arrays: Arrays) -> Any:
        (has_axis,) = is_mapped
        if any(has_axis[name] for name in arrays if name not in (*BATCHED, *BROADCAST)):
            axes = {name: 0 if has_axis[name] else None for name in arrays}
            results = jax.vmap(function, [axes])(arrays)
        else:
            batch = arrays["q"].shape[has_axis["q"]]
            folded = {x: _fold(x, y, has_axis[x], size, batch) for x, y in arrays.items()}
            results = tuple(x.reshape(size, batch, *x.shape[1:]) for x in mapped(folded))
        return results, (True,) * len(results)

    return mapped


def _fold(name: str, x: jax.Array, has_axis: bool, size: int, batch: int) -> jax.Array:
    is_shared = name in BROADCAST and not has_axis and x.shape[0] == 1
    if is_shared or name not in (*BATCHED, *BROADCAST):
        return x
    inner = x.shape[1 + has_axis :]
    return jnp.broadcast_to(x, (size, batch, *inner)).reshape(size * batch, *inner)


def _can_fold(static: _Static, arrays: Arrays) -> bool:
    """A region or dropout may read the batch index, and calibration looks at the whole batch."""
    unfit = (
        "score_region",
        "mask_region",
        "qk_format",
        "page_table",
        "cu_seqlens_q",
        "cu_seqlens_k",
        "seed",
    )
    return not static.forms and (static.constants | arrays).keys().isdisjoint(unfit)


def _run_forward(static: _Static, arrays: Arrays) -> Any:
    return _mapped(functools.partial(_forward, static), can_fold=_can_fold(static, arrays))(arrays)


def _attend(static: _Static, arrays: Arrays) -> Any:
    # JAX must know while it traces the forward pass which inputs need a gradient.
    perturbed: list[str] = []

    def forward(primals: dict[str, Any]) -> Any:
        captures = backward.name_captures(primals.get("captures", ()))
        for name, x in (primals | captures).items():
            leaves = jax.tree.leaves(x, is_leaf=lambda y: isinstance(y, CustomVJPPrimal))
            if any(leaf.perturbed for leaf in leaves) and name not in ("captures", *perturbed):
                _check_has_gradient(name, static)
                perturbed.append(name)
        arrays = jax.custom_derivatives.custom_vjp_primal_tree_values(primals)  # type: ignore[no-untyped-call]
        request = _restore(static, arrays)
        backward.check_differentiable([request[name] for name in "qkv"], request)
        with_lse = static._replace(constants=static.constants | {"return_lse": True})
        out, lse = _run_forward(with_lse, arrays)
        return (out, lse) if "return_lse" in static.constants else (out,), (arrays, out, lse)

    def differentiate(saved: Any, gradients: Any) -> Any:
        arrays, out, lse = saved
        dout, dlse = gradients[0], gradients[1] if len(gradients) > 1 else None
        dout = jnp.zeros_like(out) if isinstance(dout, SymbolicZero) else dout
        given = arrays | {"dout": dout.astype(arrays["q"].dtype), "out": out, "lse": lse}
        if dlse is not None and not isinstance(dlse, SymbolicZero):
            given["dlse"] = dlse
        wanted = ["q", "k", "v", *(name for name in perturbed if name not in ("q", "k", "v"))]
        # The gradient of a tensor that the batch shares is a sum over it.
        can_fold = len(wanted) == 3 and _can_fold(static, arrays)
        results = _mapped(functools.partial(_backward, static, wanted), can_fold=can_fold)(given)
        found: Arrays = dict(zip(wanted, results, strict=True))
        if captures := arrays.get("captures"):
            found["captures"] = [found.get(name) for name in backward.name_captures(captures)]
        return ({name: found.get(name) for name in arrays},)

    function = jax.custom_vjp(functools.partial(_run_forward, static))
    function.defvjp(forward, differentiate, symbolic_zeros=True)
    return function(arrays)


def _check_has_gradient(name: str, static: _Static) -> None:
    is_read = f"%{name}[" in static.constants.get("score_region", "")
    if not is_read and name not in (*backward.PRIMALS, "scale_tensor"):
        label = "an array of a mask_mod" if name.startswith("captured") else name
        raise ValueError(
            f"{label} must not be differentiated, since it would get no gradient; "
            "pass it through jax.lax.stop_gradient"
        )
