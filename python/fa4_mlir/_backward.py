"""The gradients of attention: checks what the forward pass does not, and calls their variant."""

from collections.abc import Callable
from typing import Any, NamedTuple

from . import _arguments, _attention, _modifiers, _plan_cache
from ._arguments import flag, optional_integer
from ._attention import Options
from ._kinds import view_of
from ._modifiers import DEFAULT_ALIGN, NO_WINDOW, Request
from ._module import compile_for
from ._quantized import QuantizedTensor, unpack
from ._variant import BackwardVariant, write_backward_mlir
from ._view import View

_MAX_DIM = 128


class Gradients(NamedTuple):
    """Each has the shape and dtype of its input, or is None if there is no such input."""

    dq: Any
    dk: Any
    dv: Any
    dbias: Any = None
    dsinks: Any = None


class Outputs(NamedTuple):
    """The forward results and their gradients, in the order of the compiled function's inputs."""

    dout: Any
    out: Any
    lse: Any
    dlse: Any


def attention_backward(
    dout: Any,
    q: Any,
    k: Any,
    v: Any,
    out: Any,
    lse: Any,
    *,
    dlse: Any = None,
    deterministic: bool = False,
    causal: bool = False,
    scale: Any = None,
    window: tuple[int | None, int | None] | None = NO_WINDOW,
    align: str = DEFAULT_ALIGN,
    softcap: float | None = None,
    sinks: Any = None,
    bias: Any = None,
    mask: Any = None,
    score_mod: Callable[..., Any] | None = None,
    mask_mod: Callable[..., Any] | None = None,
    kv_lengths: Any = None,
    page_table: Any = None,
    cu_seqlens_q: Any = None,
    cu_seqlens_k: Any = None,
    max_seqlen_q: int | None = None,
    max_seqlen_k: int | None = None,
    num_splits: int | None = None,
    qk_format: str | None = None,
    calibrate: bool = True,
    wide_p: bool = False,
    l2_order: bool | None = None,
    l2_hints: bool | None = None,
    batch_invariant: bool = False,
    out_dtype: Any = None,
    return_lse: bool = False,
) -> Gradients:
    """The gradients of q, k, v, and any `bias` and `sinks`.

    The arguments not listed here are those of the call to `attention`. Dims above 128,
    quantized inputs, `kv_lengths` and `page_table` are refused. With `qk_format`, q and k are
    quantized as they were then, and their gradients pass straight through the rounding.

    Args:
        dout: The gradient of `out`, in q's dtype.
        out: The output of `attention`.
        lse: Its log-sum-exp.
        dlse: The gradient of `lse`, if the loss uses it.
        deterministic: Sum in a fixed order, so that every run gives the same bits.
    """
    request = _modifiers.request(
        q,
        scale=scale,
        window=window,
        align=align,
        softcap=softcap,
        sinks=sinks,
        bias=bias,
        mask=mask,
        score_mod=score_mod,
        mask_mod=mask_mod,
    )
    options = Options(
        causal=causal,
        scale=None if "scale" in request.tensors else scale,
        max_seqlen_q=max_seqlen_q,
        num_splits=num_splits,
        qk_format=qk_format,
        calibrate=flag(calibrate, "calibrate"),
        wide_p=wide_p,
        l2_order=l2_order,
        l2_hints=l2_hints,
        batch_invariant=batch_invariant,
        out_dtype=out_dtype,
        return_lse=flag(return_lse, "return_lse"),
        reads_offset=False,
    )
    indices = kv_lengths, page_table, cu_seqlens_q, cu_seqlens_k
    check_differentiable(q, k, v, indices)
    return run(
        (q, k, v),
        Outputs(dout, out, lse, dlse),
        indices,
        options,
        request,
        optional_integer(max_seqlen_k, "max_seqlen_k", 0),
        deterministic=flag(deterministic, "deterministic"),
        wanted=("q", "k", "v", *(name for name in ("bias", "sinks") if name in request.tensors)),
    )


def check_differentiable(q: Any, k: Any, v: Any, indices: tuple[Any, ...]) -> None:
    """Refuses what only the forward pass can do."""
    kv_lengths, page_table, *_ = indices
    for name, given in ("page_table", page_table), ("kv_lengths", kv_lengths):
        if given is not None:
            raise ValueError(
                f"{name} must be None for gradients, got one; "
                "pack the sequences and pass cu_seqlens_k"
            )
    for name, x in ("q", q), ("k", k), ("v", v):
        if isinstance(x, QuantizedTensor):
            raise ValueError(
                f"{name} must be bfloat16 or float16 for gradients, got one quantized to {x.format}"
            )
        shape = x.shape if hasattr(x, "shape") else view_of(x, name).shape
        if shape and shape[-1] > _MAX_DIM:
            raise ValueError(
                f"{name}'s dim must be at most {_MAX_DIM} for gradients, got {shape[-1]}"
            )


def run(
    qkv: tuple[Any, Any, Any],
    outputs: Outputs,
    indices: tuple[Any, ...],
    options: Options,
    request: Request,
    max_seqlen_k: int | None,
    *,
    deterministic: bool,
    wanted: tuple[str, ...],
) -> Gradients:
    """For a call that is differentiable. Gradients of the inputs not `wanted` are None."""
    # The op takes a tile map's mask, but not its classes.
    tensors = {name: x for name, x in request.tensors.items() if name != "tile_map"}
    request = request._replace(tensors=tensors)
    has_dlse = outputs.dlse is not None
    if not options.calibrate:
        q, k, options = _attention.quantize_plainly(*qkv, indices, options)
        qkv = q, k, qkv[2]

    def check_and_compile() -> _plan_cache.Call:
        forward, views, _ = _attention.check(*qkv, indices, None, options, request, max_seqlen_k)
        out_dtype = _attention.result_dtype(
            forward.dtype, view_of(outputs.out, "out"), options.out_dtype
        )
        views += _view_outputs(outputs, views[0], forward.dim_v, forward.dtype, out_dtype)
        forward = forward._replace(
            out_dtype=out_dtype,
            return_lse=True,
            wide_p=False,
            max_seqlen_q=None,
            num_splits=None,
            l2_order=None,
            l2_hints=None,
            batch_invariant=False,
        )
        variant = BackwardVariant(forward, has_dlse, deterministic, wanted)
        entry = compile_for(views[0], "q", write_backward_mlir, variant)
        return _plan_cache.Call(entry, views, [None] * len(wanted))

    absent = tuple(array is None for array in indices)
    inputs, forms = unpack(*qkv)
    inputs += [*(array for array in indices if array is not None), *request.arrays()]
    key = forms, absent, request.key(), has_dlse, deterministic, wanted, *options
    results = _plan_cache.call(
        ("attention_backward", *key),
        [*inputs, *(outputs if has_dlse else outputs[:-1])],
        (None,) * len(wanted),
        check_and_compile,
    )
    by_name = {f"d{name}": result for name, result in zip(wanted, results, strict=True)}
    return Gradients(*map(by_name.get, Gradients._fields))


def _view_outputs(outputs: Outputs, q: View, dim_v: int, dtype: str, out_dtype: str) -> list[View]:
    *batch, queries, heads, _ = q.shape
    out_shape, lse_shape = (*batch, queries, heads, dim_v), (*batch, heads, queries)
    needed = {
        "dout": (dtype, out_shape),
        "out": (out_dtype, out_shape),
        "lse": ("float32", lse_shape),
    }
    if outputs.dlse is not None:
        needed["dlse"] = needed["lse"]
    views = []
    for name, (wanted, shape) in needed.items():
        view = view_of(getattr(outputs, name), name)
        if view.dtype != wanted:
            raise TypeError(f"{name} must be {wanted}, got {view.dtype}")
        if view.shape != shape:
            raise ValueError(f"{name} must have shape {shape}, got {view.shape}")
        _arguments.check_device(view, name, q, "q")
        views.append(view)
    return views
