"""Compiles and loads kernels ahead of their first call, by rehearsing it without memory."""

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any, Unpack

from .._native import core, simulator
from .._native.arrays import view_of
from .._native.limits import MAX_DECODED_QUERIES
from .._native.placeholder import Placeholder
from .append import append as append_tokens
from .arguments import flag, float_dtype, integer, lookup_format
from .attention import forward
from .hints import few
from .latent import takes_wide_kernel
from .options import DESCALES, Options
from .quantize import quantize, stored_types
from .quantized import QuantizedTensor
from .request import prepare
from .tile_map import from_traced
from .tiles import TileMap

_EVERY_KERNEL = (1, 2, 4, 8, 16, None)
# Enough that a call has work for each of its kernels.
_KEYS = 1 << 16


def precompile(  # type: ignore[misc]
    *,
    heads: int,
    dim: int,
    kv_heads: int | None = None,
    dim_v: int | None = None,
    dtype: object = "bfloat16",
    q_format: str | None = None,
    k_format: str | None = None,
    v_format: str | None = None,
    k_scale_layout: str = "row_major",
    v_scale_layout: str = "row_major",
    k_offset: bool = False,
    value_in_key: bool = False,
    page_size: int | None = None,
    kv_lengths: bool = False,
    packed_q: bool = False,
    packed_k: bool = False,
    queries: Iterable[int | None] = _EVERY_KERNEL,
    append: bool = False,
    search: bool = False,
    device: int | None = None,
    return_lse: bool = False,
    **keywords: Unpack[Options],
) -> None:
    """Readies `attention` for one configuration, at any batch and any number of keys.

    Args:
        heads, dim, kv_heads, dim_v: The last two default to the first two.
        dtype: Of the operands that are not quantized, and of appended tokens.
        q_format, k_format, v_format: None for `dtype`.
        k_scale_layout, v_scale_layout: As in QuantizedTensor.
        k_offset: Whether a quantized k has an offset of `[kv_heads, dim]`.
        value_in_key: Whether calls pass k, or its first `dim_v` channels, as v.
        page_size: Of a paged cache, which implies `kv_lengths`.
        kv_lengths, packed_q, packed_k: Whether calls pass `kv_lengths`, `cu_seqlens_q` and
            `cu_seqlens_k`.
        queries: The query counts to expect or, for a packed q, the values of `max_seqlen_q`.
            None stands for any above 16, or no bound. The default covers everything.
        append: Also ready `fa4.append` for these caches, with and without a batch axis. With
            `value_in_key`, its second cache is the `key_tail`, or None.
        search: That of the calls to `fa4.append`.
        device: A CUDA ordinal. By default the current simulator, or else device 0.
        return_lse, **keywords: The other keywords that calls pass to `attention`, such as `causal`.
            Tensors are examples: of `bias` and `mask`, only the dtype counts, and which axes
            are 1; of `key_tail`, only the last axis, which `dim` includes. A TileMap also readies
            the `fa4.tile_map` that made it.
    """
    options: dict[str, Any] = dict(keywords)
    options.setdefault("seed", 0)
    if device is None and not simulator.current():
        device = 0
    device = _optional_integer(device, "device", 0)
    if device is not None and device >= 2**31:
        raise ValueError(f"device must be a CUDA ordinal, got {device}")
    heads, dim = integer(heads, "heads", 1), integer(dim, "dim", 1)
    kv_heads = _optional_integer(kv_heads, "kv_heads", 1) or heads
    dim_v = _optional_integer(dim_v, "dim_v", 1) or dim
    page_size = _optional_integer(page_size, "page_size", 1)
    element = float_dtype(dtype, "dtype")
    if not isinstance(queries, Iterable):
        raise TypeError(f"queries must be a list of counts, got {type(queries).__name__}")
    counts = [_optional_integer(count, "each of queries", 0) for count in queries]
    if "max_seqlen_q" in options:
        raise TypeError(f"max_seqlen_q must be listed in queries, got {options['max_seqlen_q']}")
    if flag(k_offset, "k_offset") and k_format is None:
        raise ValueError("k_offset must be False unless k has a format, got True")
    if flag(append, "append") and packed_k:
        raise ValueError("append must be False for a packed k, which is no cache, got True")

    def array(*shape: int, dtype: str = element) -> Placeholder:
        return Placeholder(shape, dtype, device)

    examples = {name: options.pop(name, None) for name in ("bias", "mask")}
    tile_map = examples["mask"] if isinstance(examples["mask"], TileMap) else None
    if tile_map:
        examples["mask"] = tile_map._mask
    views = {name: view_of(x, name) for name, x in examples.items() if x is not None}
    # An axis of 1 would compile as one that broadcasts.
    batch = 2 if any(len(x.shape) == 4 and x.shape[0] != 1 for x in views.values()) else 1

    indices: dict[str, Any] = {}
    for name in DESCALES:
        if options.pop(name, None) is not None:
            options[name] = array(batch, kv_heads, dtype="float32")
    if flag(kv_lengths, "kv_lengths") or page_size:
        indices["kv_lengths"] = array(batch, dtype="int32")
    if page_size:
        indices["page_table"] = array(batch, max(_KEYS // page_size, 1), dtype="int32")
    if flag(packed_q, "packed_q"):
        indices["cu_seqlens_q"] = array(batch + 1, dtype="int32")
    if flag(packed_k, "packed_k"):
        indices["cu_seqlens_k"] = array(batch + 1, dtype="int32")

    rows = (batch, page_size or _KEYS, kv_heads)[packed_k:]
    tail, dim_k = options.get("key_tail"), dim
    if tail is not None:
        tail = options["key_tail"] = array(*rows, *view_of(tail, "key_tail").shape[-1:])
        dim_k -= tail.shape[-1]
    offset = array(kv_heads, dim_k, dtype="float32") if k_offset else None
    k = _operand(array(*rows, dim_k), "k", k_format, k_scale_layout, offset)
    if flag(value_in_key, "value_in_key"):
        v_format, v_scale_layout = k_format, k_scale_layout
    v = _operand(array(*rows, dim_v), "v", v_format, v_scale_layout)
    with _loading_only():
        for count, tokens in _rehearsals(counts, heads // kv_heads, is_packed=packed_q):
            q = _operand(array(*(batch, tokens, heads, dim)[packed_q:]), "q", q_format)
            scores = batch, heads, max(tokens, 2) if packed_q else tokens, _KEYS
            options |= {
                name: array(*_stretch(x.shape, scores), dtype=x.dtype) for name, x in views.items()
            }
            if tile_map:
                mask = {"mask": options["mask"]} if "mask" in views else {}
                options["mask"] = from_traced(q, k, tile_map._traced, indices | mask)
            if options.get("key_indices") is not None:
                options["key_indices"] = array(*q.shape[:-2], _KEYS, dtype="int32")
            request = prepare(q, options | indices | {"max_seqlen_q": count if packed_q else None})
            flags = {
                "return_lse": flag(return_lse, "return_lse"),
                "value_in_key": value_in_key and takes_wide_kernel(q, k, request),
            }
            forward(q, k, v, None, request | {name: True for name, x in flags.items() if x})
        if (format := options.get("qk_format")) and not options.get("calibrate", True):
            # A slice of a fused QKV is quantized by another kernel than a dense array.
            for packed in [packed_q] if k_format else [packed_q, packed_k]:
                quantize(
                    Placeholder((2, 2, 2, dim)[packed:], element, device, gap=dim),
                    format,
                    None,
                    None,
                )
        for slots in [(1,), (1, 1)] if append else []:
            caches = k, tail if value_in_key else v
            new = [x and array(*slots, kv_heads, x.shape[-1]) for x in caches]
            append_tokens(
                *caches, new[0], new[1], array(*slots, dtype="int32"), flag(search, "search")
            )


def _optional_integer(value: object, name: str, low: int) -> int | None:
    return None if value is None else int(integer(value, name, low))


def _rehearsals(
    counts: list[int | None], group: int, *, is_packed: bool
) -> Iterator[tuple[int | None, int]]:
    """The `max_seqlen_q` and the queries of calls that have all the kernels of these counts."""
    for count in counts:
        if count is not None and count <= MAX_DECODED_QUERIES:
            yield count, max(count, 1)
            continue
        for bound in *few(group), MAX_DECODED_QUERIES + 1, _KEYS:
            yield bound, bound
        if count is None and is_packed:
            yield None, 1


def _stretch(shape: tuple[int, ...], full: tuple[int, ...]) -> tuple[int, ...]:
    """The shape that broadcasts to `full` along the same axes."""
    axes = zip(shape, (*shape, *full)[-len(shape) :], strict=False)
    return tuple(1 if extent == 1 else needed for extent, needed in axes)


def _operand(
    values: Placeholder,
    name: str,
    format: str | None,
    scale_layout: str = "row_major",
    offset: Placeholder | None = None,
) -> Any:
    if format is None:
        if scale_layout != "row_major":
            raise ValueError(
                f"{name}_scale_layout must be row_major unless {name} has a format, "
                f"got {scale_layout!r}"
            )
        return values
    info = lookup_format(format, f"{name}_format")
    types = stored_types(values.shape, info)
    codes, scales, *_ = *(Placeholder(*type, values.device) for type in types), None
    scalar = Placeholder((), "float32", values.device)
    if scale_layout not in ("row_major", "interleaved"):
        raise ValueError(
            f"{name}_scale_layout must be row_major or interleaved, got {scale_layout!r}"
        )
    return QuantizedTensor._from_parts(codes, scales, scalar, offset, format, scale_layout)


@contextlib.contextmanager
def _loading_only() -> Iterator[None]:
    """In it, this thread's calls load their kernels and launch none."""
    core.set_load_only(True)
    try:
        yield
    finally:
        core.set_load_only(False)
