"""Attention as the PyTorch op `fa4::attention`, for autograd and for whatever traces a model.

Dispatch takes several times as long as a launch, so only a call that PyTorch traces goes through
it. Any other that needs gradients runs the same functions directly.
"""

import contextvars
import operator
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from . import _arguments, _attention, _backward, _kinds, _modifiers
from ._arguments import flag, optional_flag, optional_float32
from ._attention import Options
from ._backward import Outputs
from ._formats import lookup_format
from ._geometry import Geometry
from ._kinds import needs_gradient, view_of
from ._modifiers import DEFAULT_ALIGN, Request
from ._quantized import QuantizedTensor, storage_of
from ._torch_operands import join, split
from ._variant import Modifiers

_NO_REQUEST = Request(Modifiers(), {}, [], None)
_shared_options = operator.attrgetter(*Options._fields[:-1])


class _Tensors(NamedTuple):
    """The op's positional arguments, which begin with the differentiable ones."""

    q: Tensor
    k: Tensor
    v: Tensor
    bias: Tensor | None = None
    sinks: Tensor | None = None
    mask: Tensor | None = None
    kv_lengths: Tensor | None = None
    page_table: Tensor | None = None
    cu_seqlens_q: Tensor | None = None
    cu_seqlens_k: Tensor | None = None
    scale_tensor: Tensor | None = None
    tile_classes: Tensor | None = None
    # What the regions read.
    captures: list[Tensor] | None = None
    # The other parts of each quantized operand in turn, as `split` lists them.
    quantization: list[Tensor] | None = None

    @property
    def indices(self) -> tuple[Tensor | None, ...]:
        return self.kv_lengths, self.page_table, self.cu_seqlens_q, self.cu_seqlens_k


_SINGLE_TENSORS = _Tensors._fields.index("captures")


class _Constants(NamedTuple):
    """The op's keyword arguments."""

    causal: bool = False
    scale: float | None = None
    window_left: int | None = None
    window_right: int | None = None
    align: str = DEFAULT_ALIGN
    softcap: float | None = None
    # The MLIR of `score_mod` and `mask_mod`.
    score_region: str | None = None
    mask_region: str | None = None
    # The Geometry of a tile map.
    tile_extents: list[int] | None = None
    tile_indices: str = ""
    # How `join` is to read q, k, v and `quantization`.
    forms: str | None = None
    max_seqlen_q: int | None = None
    max_seqlen_k: int | None = None
    num_splits: int | None = None
    qk_format: str | None = None
    calibrate: bool = True
    wide_p: bool = False
    l2_order: bool | None = None
    l2_hints: bool | None = None
    out_dtype: torch.dtype | None = None
    # If False, the second result is empty, and there are no gradients.
    return_lse: bool = True
    deterministic: bool = False
    batch_invariant: bool = False


_SCHEMA_TYPES: dict[object, str] = {
    Tensor: "Tensor",
    Tensor | None: "Tensor?",
    list[Tensor] | None: "Tensor[]?",
    bool: "bool",
    bool | None: "bool?",
    int | None: "SymInt?",
    list[int] | None: "SymInt[]?",
    float | None: "float?",
    str: "str",
    str | None: "str?",
    torch.dtype | None: "ScalarType?",
}


def _parameters(record: Any) -> str:
    defaults = {name: f"={value!r}" for name, value in record._field_defaults.items()}
    fields = record.__annotations__.items()
    return ", ".join(f"{_SCHEMA_TYPES[t]} {name}{defaults.get(name, '')}" for name, t in fields)


_PARAMETERS = f"{_parameters(_Tensors)}, *, {_parameters(_Constants)}"


def attention(
    q: Any,
    k: Any,
    v: Any,
    indices: tuple[Any, ...],
    out: Any,
    options: Options,
    request: Request | None,
    max_seqlen_k: int | None,
    *,
    deterministic: bool,
    watched: bool,
) -> Any:
    """Like `_attention.run`. It refuses now what would fail in the backward pass."""
    request = request or _NO_REQUEST
    given = request.tensors
    differentiable = needs_gradient(q, k, v, given.get("bias"), given.get("sinks"))
    if differentiable:
        if out is not None:
            raise ValueError("out must be None if an input requires grad, got an array")
        _backward.check_differentiable(q, k, v, indices)
    if not isinstance(storage_of(q), Tensor):
        raise TypeError(
            f"q must be a torch tensor if an input requires grad, got {type(q).__name__}"
        )
    # A tile map may have been traced while autograd was off.
    captures = [view_of(view.array, "a captured tensor").array for view in request.captures]
    (q, k, v), quantization, forms = split(q, k, v)
    arrays = (
        *(q, k, v, given.get("bias"), given.get("sinks"), given.get("mask"), *indices),
        *(given.get("scale"), given.get("tile_map")),
    )
    tensors = _Tensors._make(
        [
            *map(_as_tensor, arrays, _Tensors._fields),
            [_as_tensor(x, "a captured tensor") for x in captures] or None,
            [_as_tensor(x, "a quantized tensor") for x in quantization] or None,
        ]
    )
    constants = _check_constants(
        options,
        request,
        forms=forms,
        max_seqlen_k=max_seqlen_k,
        out_dtype=_requested_dtype(out, options.out_dtype),
        return_lse=options.return_lse or differentiable,
        deterministic=deterministic,
    )
    if watched:
        result, lse = torch.ops.fa4.attention(*tensors, **constants._asdict())
    else:
        result, lse = _Undispatched.apply(*tensors[:5], (tensors, constants))  # type: ignore[no-untyped-call]
    if out is not None:
        if out.shape != result.shape:
            raise ValueError(f"out must have shape {tuple(result.shape)}, got {tuple(out.shape)}")
        result = out.copy_(result)
    return (result, lse) if options.return_lse else result


def _as_tensor(array: Any, name: str) -> Tensor | None:
    if array is None or isinstance(array, Tensor):
        return array
    view = view_of(array, name)
    if not isinstance(array, np.ndarray):
        # Autograd cannot see its library change it later, so it saves a finished copy.
        snapshot = torch.utils.dlpack.from_dlpack(array).clone()
        if snapshot.is_cuda:
            torch.cuda.current_stream(snapshot.device).synchronize()
        return snapshot
    # PyTorch takes neither NumPy's narrow floats nor every layout, but it takes a copy's bits.
    bits = np.array(array, order="C").view(f"i{array.itemsize}")
    return torch.from_numpy(bits).view(getattr(torch, view.dtype))


def _check_constants(options: Options, request: Request, **checked: Any) -> _Constants:
    """The dispatcher would convert some bad values, and refuse others in its own words."""

    def optional_integer(value: Any, name: str, low: int) -> Any:
        return value if _kinds.is_symbolic(value) else _arguments.optional_integer(value, name, low)

    if options.qk_format is not None:
        lookup_format(options.qk_format, "qk_format")
    modifiers, geometry = request.modifiers, request.geometry
    return _Constants(
        causal=flag(options.causal, "causal"),
        scale=optional_float32(options.scale, "scale"),
        window_left=modifiers.window[0],
        window_right=modifiers.window[1],
        align="top_left" if modifiers.top_left else DEFAULT_ALIGN,
        softcap=modifiers.softcap,
        score_region=modifiers.score_mod,
        mask_region=modifiers.mask_mod,
        tile_extents=list(geometry[:-1]) if geometry else None,
        tile_indices=" ".join(geometry.indices) if geometry else "",
        max_seqlen_q=optional_integer(options.max_seqlen_q, "max_seqlen_q", 0),
        num_splits=optional_integer(options.num_splits, "num_splits", 1),
        qk_format=options.qk_format,
        calibrate=options.calibrate,
        wide_p=flag(options.wide_p, "wide_p"),
        l2_order=optional_flag(options.l2_order, "l2_order"),
        l2_hints=optional_flag(options.l2_hints, "l2_hints"),
        batch_invariant=flag(options.batch_invariant, "batch_invariant"),
        **checked,
    )


def _requested_dtype(out: Any, out_dtype: Any) -> torch.dtype | None:
    name = _attention.result_dtype("", None if out is None else view_of(out, "out"), out_dtype)
    return getattr(torch, name) if name else None


def _restore(tensors: _Tensors, constants: _Constants) -> tuple[Options, Request]:
    """The inverse of what `attention` does to its arguments."""
    request = _modifiers.request(
        tensors.q,
        scale=tensors.scale_tensor,
        window=(constants.window_left, constants.window_right),
        align=constants.align,
        softcap=constants.softcap,
        sinks=tensors.sinks,
        bias=tensors.bias,
        mask=tensors.mask,
        score_mod=None,
        mask_mod=None,
    )
    modifiers = request.modifiers._replace(
        score_mod=constants.score_region, mask_mod=constants.mask_region
    )
    if tensors.tile_classes is not None:
        request.tensors["tile_map"] = tensors.tile_classes
    captures = [view_of(x, "a captured tensor") for x in tensors.captures or ()]
    extents = constants.tile_extents
    geometry = (
        Geometry._make([*extents, tuple(constants.tile_indices.split())]) if extents else None
    )
    shown_by = constants.softcap, tensors.sinks, constants.score_region
    reads_offset = constants.return_lse or any(x is not None for x in shown_by)
    options = Options._make([*_shared_options(constants), reads_offset])
    return options, Request(modifiers, request.tensors, captures, geometry)


def _forward(tensors: _Tensors, constants: _Constants) -> Any:
    q, k, v = join(tensors[:3], tensors.quantization or [], constants.forms)
    options, request = _restore(tensors, constants)
    results = _attention.run(
        q, k, v, tensors.indices, None, options, request, constants.max_seqlen_k
    )
    return results if constants.return_lse else (results, _no_lse(tensors.q))


def _forward_shapes(tensors: _Tensors, constants: _Constants) -> Any:
    q, _, v = join(tensors[:3], tensors.quantization or [], constants.forms)
    for name, x in ("q", q), ("v", v):
        if len(x.shape) not in (3, 4):
            raise ValueError(f"{name} must have rank 4, or 3 if packed, got shape {x.shape}")
    dtype = constants.out_dtype or (torch.bfloat16 if isinstance(q, QuantizedTensor) else q.dtype)
    *batch, queries, heads, _ = q.shape
    out = tensors.q.new_empty((*batch, queries, heads, v.shape[-1]), dtype=dtype)
    if not constants.return_lse:
        return out, _no_lse(out)
    return out, out.new_empty((*batch, heads, queries), dtype=torch.float32)


def _no_lse(like: Tensor) -> Tensor:
    return like.new_empty(0, dtype=torch.float32)


def _gradients(outputs: Outputs, wanted: str, tensors: _Tensors, constants: _Constants) -> Any:
    """Those of the inputs that `wanted` names."""
    gradients = _backward.run(
        (tensors.q, tensors.k, tensors.v),
        outputs,
        tensors.indices,
        *_restore(tensors, constants),
        constants.max_seqlen_k,
        deterministic=constants.deterministic or torch.are_deterministic_algorithms_enabled(),
        wanted=tuple(wanted.split()),
    )
    return [x for x in gradients if x is not None]


def _gradient_shapes(outputs: Outputs, wanted: str, tensors: _Tensors, _: _Constants) -> Any:
    return [x.new_empty(x.shape) for x in (getattr(tensors, name) for name in wanted.split())]


def _save(ctx: Any, tensors: _Tensors, constants: _Constants, results: Any) -> None:
    # Only what is saved this way is checked for changes, and freed or offloaded on time.
    ctx.save_for_backward(*results, *tensors[:_SINGLE_TENSORS], *(tensors.captures or ()))
    ctx.constants = constants
    # The backward pass may come after the simulator's `with` block, or on another thread.
    ctx.context = contextvars.copy_context()
    ctx.set_materialize_grads(False)


@torch.autograd.function.once_differentiable
def _differentiate(ctx: Any, dout: Any, dlse: Any) -> Any:
    out, lse, *saved = ctx.saved_tensors
    tensors = _Tensors._make([*saved[:_SINGLE_TENSORS], saved[_SINGLE_TENSORS:] or None, None])
    dtype = tensors.q.dtype
    dout = torch.zeros_like(out, dtype=dtype) if dout is None else dout.to(dtype)
    # One kernel serves whichever of q, k and v are frozen, but dbias is costly.
    needs = dict(zip(_Tensors._fields, ctx.needs_input_grad, strict=False))
    wanted = ["q", "k", "v", *(name for name in ("bias", "sinks") if needs.get(name))]
    outputs, names, run = Outputs(dout, out, lse, dlse), " ".join(wanted), ctx.context.copy().run
    if torch._C._len_torch_dispatch_stack():
        op = torch.ops.fa4.attention_backward
        results = run(op, *outputs, names, *tensors, **ctx.constants._asdict())
    else:
        results = run(_gradients, outputs, names, tensors, ctx.constants)
    gradients = dict(zip(wanted, results, strict=True))
    return tuple(
        [None] * len(need) if isinstance(need, list) else gradients.get(name)
        for name, need in needs.items()
    )


class _Undispatched(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, q: Any, k: Any, v: Any, bias: Any, sinks: Any, call: Any) -> Any:
        """The call holds the five tensors too, but autograd sees only arguments."""
        tensors, constants = call
        results = _forward(tensors, constants)
        _save(ctx, tensors, constants, results)
        return results

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> Any:
        return _differentiate(ctx, *gradients)


def _set_up(ctx: Any, inputs: Any, keyword_only_inputs: Any, output: Any) -> None:
    tensors, constants = _Tensors(*inputs), _Constants(**keyword_only_inputs)
    if not constants.return_lse:
        raise ValueError("return_lse must be True if an input of the op requires grad, got False")
    q, k, v = join(tensors[:3], tensors.quantization or [], constants.forms)
    _backward.check_differentiable(q, k, v, tensors.indices)
    _save(ctx, tensors, constants, output)


def _define(name: str, schema: str, bind: Any, compute: Any, find_shapes: Any) -> None:
    """`bind(function, ...)` calls either function with the op's arguments."""
    torch.library.define(name, schema, tags=[torch.Tag.pt2_compliant_tag])
    torch.library.impl(name, "default", torch.no_grad()(lambda *a, **k: bind(compute, *a, **k)))
    torch.library.register_fake(name, lambda *a, **k: bind(find_shapes, *a, **k))


def _bind_forward(function: Any, *arguments: Any, **keywords: Any) -> Any:
    return function(_Tensors(*arguments), _Constants(**keywords))


def _bind_backward(function: Any, *arguments: Any, **keywords: Any) -> Any:
    dout, out, lse, dlse, wanted, *rest = arguments
    return function(Outputs(dout, out, lse, dlse), wanted, _Tensors(*rest), _Constants(**keywords))


_define(
    "fa4::attention",
    f"({_PARAMETERS}) -> (Tensor, Tensor)",
    _bind_forward,
    _forward,
    _forward_shapes,
)
_define(
    "fa4::attention_backward",
    f"(Tensor dout, Tensor out, Tensor lse, Tensor? dlse, str wanted, {_PARAMETERS}) -> Tensor[]",
    _bind_backward,
    _gradients,
    _gradient_shapes,
)
torch.library.register_autograd("fa4::attention", _differentiate, setup_context=_set_up)
