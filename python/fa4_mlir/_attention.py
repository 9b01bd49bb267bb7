"""Forward attention: checks the arguments, picks their variant, and calls it."""

import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from . import _arguments, _fork, _hints, _index_checks, _modifiers, _plan_cache, _replay, _settings
from ._arguments import Operand, flag, optional_flag, optional_integer
from ._formats import lookup_format
from ._geometry import Geometry
from ._kinds import NeedsGradientError, is_symbolic, needs_gradient, specialized, view_of
from ._modifiers import DEFAULT_ALIGN, NO_WINDOW
from ._module import compile_for
from ._quantize import quantize
from ._quantized import QuantizedTensor, storage_of, unpack
from ._sequences import Sequences, check_shapes, view_sequences
from ._variant import Modifiers, Variant, write_mlir
from ._view import View

_MAX_SPLITS = 1024


class Options(NamedTuple):
    """The keywords that are not tensors, before they are checked."""

    causal: Any
    scale: Any
    max_seqlen_q: Any
    num_splits: Any
    qk_format: Any
    calibrate: bool
    wide_p: Any
    l2_order: Any
    l2_hints: Any
    batch_invariant: Any
    out_dtype: Any
    return_lse: Any
    reads_offset: bool


def attention(
    q: Any,
    k: Any,
    v: Any,
    *,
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
    out: Any = None,
    out_dtype: Any = None,
    return_lse: bool = False,
    deterministic: bool = False,
    batch_invariant: bool = False,
) -> Any:
    """`softmax(scale * q @ k.T) @ v` for each sequence and head.

    A score goes through `scale`, `softcap`, `bias` and `score_mod` in that order. A key is
    seen if `causal`, `window`, `mask` and `mask_mod` all keep it. PyTorch's autograd reaches
    q, k, v, `bias` and `sinks`, within the limits of `attention_backward`. The call also works
    under `torch.compile` and `torch.autocast`.

    Args:
        q: `[batch, queries, heads, dim]`, bfloat16, float16 or a QuantizedTensor.
        k: `[batch, keys, kv_heads, dim]`, likewise. Those not quantized share a dtype.
        v: `[batch, keys, kv_heads, dim_v]`, likewise.
        causal: Query i sees the keys up to `i + keys - queries`, by its sequence's lengths.
        scale: By default `1 / sqrt(dim)`. Each number compiles its own kernel; a float32
            array of one element is read at run time.
        window: `(left, right)`: how many keys a query sees before and after its own position.
            None is no bound.
        align: With "top_left", `causal` and `window` put query i at key i.
        softcap: `c` in `c * tanh(score / c)`.
        sinks: float32 `[heads]`: one more logit for each head, with a value of zero.
        bias: Floats that broadcast to `[batch, heads, queries, keys]`, added to the scores.
        mask: Booleans that broadcast likewise, where True keeps a key; or a TileMap.
        score_mod: `(score, b, h, q_index, k_index)` to the new score. It is traced at each
            call, and may index tensors. Indices count from the start of each sequence.
        mask_mod: `(b, h, q_index, k_index)` to whether the key is kept, traced likewise.
        kv_lengths: int32 `[batch]`: how many keys each sequence has.
        page_table: int32 `[batch, max_pages]`. Then k and v are
            `[pages, page_size, kv_heads, dim]`, and `kv_lengths` is needed.
        cu_seqlens_q: int32 `[batch + 1]`: where each sequence starts in q, which is then
            `[tokens, heads, dim]`.
        cu_seqlens_k: The same for k and v.
        max_seqlen_q: A hint of the most queries that a sequence of a packed q has. It picks
            the kernels, so a wrong one only costs time.
        max_seqlen_k: The same for the keys. Only `check_indices` uses it.
        num_splits: Into how many parts to split the keys, from 1 to 1024.
        qk_format: Quantize q and k to this format first. Statistics of the whole sequence
            are used, so later tokens affect the rounding of earlier ones. If k is in
            this format already, q is only quantized, with a scale for each head.
        calibrate: If False, `qk_format` only applies `fa4.quantize` to q and k.
        wide_p: Keep the probabilities in 16 bits, even if q and k are quantized and v is fp8.
        l2_order: Whether to order work so that k and v are reused from the L2 cache.
        l2_hints: Whether loads tell the L2 cache what to evict first.
        out: Where to write the result. One that overlaps an input raises ValueError.
        out_dtype: bfloat16, float16 or float32; by default that of `out`, or of q, or
            bfloat16 if q is quantized.
        return_lse: Also return the float32 log-sum-exp: `[batch, heads, queries]`, or
            `[heads, tokens]` for a packed q.
        deterministic: Have autograd sum the gradients in a fixed order.
        batch_invariant: Make each row's bits depend only on its own query and the keys that it
            sees, and not on the batch, the chunk that it came in, the pages or the hints.

    Returns:
        An array of q's kind and shape but with `dim_v`, or that and the log-sum-exp.
    """
    # Modules that import torch are imported only once it is in use.
    watched = False
    if (torch := sys.modules.get("torch")) is not None:
        if torch.compiler.is_dynamo_compiling():
            from . import _dynamo

            return _dynamo.attention(
                q,
                k,
                v,
                causal=causal,
                scale=scale,
                window=window,
                align=align,
                softcap=softcap,
                sinks=sinks,
                bias=bias,
                mask=mask,
                score_mod=score_mod,
                mask_mod=mask_mod,
                kv_lengths=kv_lengths,
                page_table=page_table,
                cu_seqlens_q=cu_seqlens_q,
                cu_seqlens_k=cu_seqlens_k,
                max_seqlen_q=max_seqlen_q,
                max_seqlen_k=max_seqlen_k,
                num_splits=num_splits,
                qk_format=qk_format,
                calibrate=calibrate,
                wide_p=wide_p,
                l2_order=l2_order,
                l2_hints=l2_hints,
                out=out,
                out_dtype=out_dtype,
                return_lse=return_lse,
                deterministic=deterministic,
                batch_invariant=batch_invariant,
            )
        if torch._C._is_any_autocast_enabled():
            with _fork.imports:
                from . import _autocast

            q, k, v = _autocast.cast(q, k, v, paged=page_table is not None)
        # A dispatch mode, such as that of fake tensors, sees only ops.
        if torch._C._len_torch_dispatch_stack() and isinstance(storage_of(q), torch.Tensor):
            watched = True
            scale, window, softcap = map(specialized, (scale, window, softcap))

    indices = kv_lengths, page_table, cu_seqlens_q, cu_seqlens_k
    # It grows with every step, so it is checked here and kept out of the plan's key.
    if (
        max_seqlen_k is not None
        and (type(max_seqlen_k) is not int or max_seqlen_k < 0)
        and not is_symbolic(max_seqlen_k)
    ):
        max_seqlen_k = _arguments.integer(max_seqlen_k, "max_seqlen_k", 0)
    deterministic = deterministic is not False and flag(deterministic, "deterministic")
    lse = return_lse is not False and flag(return_lse, "return_lse")
    request = None
    if (
        window is not NO_WINDOW
        or align is not DEFAULT_ALIGN
        or not (softcap is sinks is bias is mask is score_mod is mask_mod is None)
        or not (scale is None or type(scale) is float)
    ):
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
            indices=indices,
        )
        if "scale" in request.tensors:
            scale = None
    # K's offset moves all of a row's scores alike, which a plain softmax does not show.
    reads_offset = lse or not (softcap is sinks is score_mod is None)
    options = Options(
        causal,
        scale,
        max_seqlen_q,
        num_splits,
        qk_format,
        calibrate is True or flag(calibrate, "calibrate"),
        wide_p,
        l2_order,
        l2_hints,
        batch_invariant,
        out_dtype,
        lse,
        reads_offset,
    )
    if not (watched or (getattr(q, "requires_grad", False) and needs_gradient(q))):
        replayable = (
            torch is not None
            and type(k) is torch.Tensor
            and kv_lengths is page_table is cu_seqlens_q is cu_seqlens_k is max_seqlen_k is None
            and request is out is None
            and not lse
        )
        # Asking of every tensor first would add a microsecond to every decode step.
        try:
            if replayable:
                return _replay.call(_run_dense, (q, k, v), options)
            return run(q, k, v, indices, out, options, request, max_seqlen_k)
        except NeedsGradientError:
            if not needs_gradient(q, k, v, bias, sinks):
                raise
    with _fork.imports:
        from . import _torch_op

    return _torch_op.attention(
        q,
        k,
        v,
        indices,
        out,
        options,
        request,
        max_seqlen_k,
        deterministic=deterministic,
        watched=watched,
    )


def _run_dense(q: Any, k: Any, v: Any, *options: Any) -> Any:
    return run(q, k, v, (None, None, None, None), None, Options(*options), None, None)


def run(
    q: Any,
    k: Any,
    v: Any,
    indices: tuple[Any, ...],
    out: Any,
    options: Options,
    request: _modifiers.Request | None,
    max_seqlen_k: int | None,
) -> Any:
    """The rest of `attention`, once its functions are traced."""

    def check_and_compile() -> _plan_cache.Call:
        variant, views, output = check(q, k, v, indices, out, options, request, max_seqlen_k)
        entry = compile_for(views[0], "q", write_mlir, variant, _hints.stand_ins(variant))
        return _plan_cache.Call(entry, views, [output, None] if lse else [output])

    if not options.calibrate:
        q, k, options = quantize_plainly(q, k, v, indices, options)
    lse = options.return_lse
    kv_lengths, page_table, cu_seqlens_q, cu_seqlens_k = indices
    inputs, forms = unpack(q, k, v)
    if options.reads_offset and isinstance(k, QuantizedTensor) and k.offset is not None:
        inputs.append(k.offset)
    inputs += [array for array in indices if array is not None]
    if request:
        inputs += request.arrays()
    absent = kv_lengths is None, page_table is None, cu_seqlens_q is None, cu_seqlens_k is None
    results = _plan_cache.call(
        ("attention", forms, absent, request and request.key(), *options),
        inputs,
        (out, None) if lse else (out,),
        check_and_compile,
    )
    return tuple(results) if lse else results[0]


def check(
    q: Any,
    k: Any,
    v: Any,
    indices: tuple[Any, ...],
    out: Any,
    options: Options,
    request: _modifiers.Request | None,
    max_seqlen_k: int | None,
) -> tuple[Variant, list[View], View | None]:
    """Returns the variant, its inputs in order, and `out`."""
    query, key, value, sequences = _view_inputs(q, k, v, indices)
    dtype = _arguments.check_types(q=query, k=key, v=value)
    check_shapes(query, key, value, sequences)
    if options.qk_format is not None:
        _check_qk_format(options.qk_format, query, key, sequences)
    offsets = [key.offset] if key.offset and options.reads_offset else []
    inputs = [*query.views, *key.views, *value.views, *offsets, *filter(None, sequences)]
    modifiers = Modifiers()
    if request:
        modifiers, views = _modifiers.check(request, inputs[0], Geometry.of(query, key, sequences))
        inputs += views

    output = None if out is None else view_of(out, "out")
    out_dtype = result_dtype("bfloat16" if query.format else dtype, output, options.out_dtype)
    if output:
        _check_out(output, (*query.shape[:-1], value.shape[-1]), inputs[0])

    max_seqlen_q = optional_integer(options.max_seqlen_q, "max_seqlen_q", 0)
    variant = Variant(
        dtype=dtype,
        out_dtype=out_dtype,
        heads=query.shape[-2],
        kv_heads=key.shape[-2],
        dim=query.shape[-1],
        dim_v=value.shape[-1],
        k_format=key.format,
        v_format=value.format,
        causal=flag(options.causal, "causal"),
        scale=_arguments.optional_float32(options.scale, "scale"),
        return_lse=options.return_lse,
        q_format=query.format,
        qk_format=options.qk_format,
        wide_p=flag(options.wide_p, "wide_p"),
        k_offset_rank=len(offsets[0].shape) if offsets else 0,
        kv_lengths=bool(sequences.kv_lengths),
        page_size=key.shape[1] if sequences.page_table else None,
        packed_q=bool(sequences.cu_seqlens_q),
        packed_k=bool(sequences.cu_seqlens_k),
        k_interleaved=key.interleaved,
        v_interleaved=value.interleaved,
        max_seqlen_q=_choose_hint(query, key, sequences, max_seqlen_q),
        num_splits=optional_integer(options.num_splits, "num_splits", 1, _MAX_SPLITS),
        l2_order=optional_flag(options.l2_order, "l2_order"),
        l2_hints=optional_flag(options.l2_hints, "l2_hints"),
        batch_invariant=_check_invariance(options),
        modifiers=modifiers,
    )
    if _settings.current.check_indices:
        _index_checks.check_sequences(sequences, query.shape, key.shape, max_seqlen_q, max_seqlen_k)
    return variant, inputs, output


def _view_inputs(
    q: Any, k: Any, v: Any, indices: tuple[Any, ...]
) -> tuple[Operand, Operand, Operand, Sequences]:
    query = _arguments.operand(q, "q")
    key, value = _arguments.operand(k, "k", is_key=True), _arguments.operand(v, "v")
    return query, key, value, view_sequences(indices, query.views[0])


def quantize_plainly(
    q: Any, k: Any, v: Any, indices: tuple[Any, ...], options: Options
) -> tuple[Any, Any, Options]:
    """Applies any `qk_format` without calibration. Returns q, k and the remaining options."""
    _check_invariance(options)
    format, options = options.qk_format, options._replace(qk_format=None, calibrate=True)
    if format is None:
        return q, k, options
    query, key, value, sequences = _view_inputs(q, k, v, indices)
    _arguments.check_types(q=query, k=key, v=value)
    check_shapes(query, key, value, sequences)
    _check_qk_format(format, query, key, sequences)
    ragged_keys = not key.format and (sequences.kv_lengths or sequences.cu_seqlens_k)
    if format in ("nvfp4", "fp8") and (sequences.cu_seqlens_q or ragged_keys):
        raise ValueError(
            f"calibrate must be True for {format} if q or k has unused rows, which would set "
            "the global scale, got False; pass the result of fa4.quantize with a global_scale"
        )
    return quantize(q, format), k if key.format else quantize(k, format), options


def _choose_hint(
    query: Operand, key: Operand, sequences: Sequences, given: int | None
) -> int | None:
    group = query.shape[-2] // key.shape[-2]
    if offsets := sequences.cu_seqlens_q:
        return _hints.for_packed(offsets.shape[0] - 1, query.shape[0], group, given)
    if any(sequences):
        return _hints.for_bound(query.shape[1], group)
    batch, queries, heads, _ = query.shape
    return _hints.for_dense(batch, queries, heads, key.shape[1])


def _check_invariance(options: Options) -> bool:
    if flag(options.batch_invariant, "batch_invariant") and options.qk_format is not None:
        raise ValueError(
            "qk_format must be None with batch_invariant, as its scales depend on other tokens, "
            f"got {options.qk_format!r}; pass the result of fa4.quantize with a global_scale"
        )
    return bool(options.batch_invariant)


def _check_qk_format(format: object, query: Operand, key: Operand, sequences: Sequences) -> None:
    lookup_format(format, "qk_format")
    if query.format:
        raise ValueError(f"qk_format must be None for a quantized q, got {format!r}")
    if key.format not in (None, format):
        raise ValueError(f"qk_format must be k's format, {key.format}, got {format!r}")
    if sequences.page_table and not key.format:
        raise ValueError(
            f"qk_format must be None for a paged 16-bit k, got {format!r}; "
            "keep the cache itself quantized, with fa4.append"
        )
    _arguments.check_dim("q", query.shape[-1], quantized=True)


def result_dtype(default: str, out: View | None, requested: Any) -> str:
    if requested is None:
        return _arguments.float_dtype(out.dtype, "out") if out else default
    dtype = _arguments.float_dtype(requested, "out_dtype")
    if out and out.dtype != dtype:
        raise TypeError(f"out must be {dtype} as out_dtype says, got {out.dtype}")
    return dtype


def _check_out(out: View, shape: tuple[int, ...], q: View) -> None:
    if out.shape != shape:
        raise ValueError(f"out must have shape {shape}, got {out.shape}")
    _arguments.check_device(out, "out", q, "q")
    _arguments.check_writable(out, "out")
    _arguments.check_aligned(out, "out")
