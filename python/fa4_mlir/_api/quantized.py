"""FP4 and FP8 tensors."""

import functools
import math
import sys
from numbers import Real
from types import EllipsisType
from typing import Any, Generic

import numpy as np
from numpy.typing import NDArray

from .._native import plans
from .._native.arrays import view_of
from .._native.kind import ArrayT, Shape, View
from .._native.limits import FORMATS, INTERLEAVED_TOKENS, Format
from . import diagnostics
from .arguments import FORMAT_NAMES, lookup_format
from .diagnostics import NARROW_DTYPES
from .mlir import Function, Type


class QuantizedTensor(plans.Record, Generic[ArrayT]):
    """The values `code * block_scale * global_scale + offset`, in existing memory.

    `codes` is `[..., dim / 2]` bytes of two FP4 codes, the even one low, or
    `[..., dim]` of FP8. `scales` is `[..., dim / 16]` for "nvfp4", `[..., dim / 32]`
    for "mxfp4" and "mxfp8", float32 `[..., dim / 128]` for "fp8_block", and None for "fp8" and
    "fp8_e5m2". `global_scale` is a positive number, None for 1, or a float32 array beside the
    codes, which is read on every use: of one element, or `[heads]` or `[batch, heads]` for four
    axes. `offset`, which only keys may have, is float32 `[heads, dim]` or `[batch, heads, dim]`.
    Nothing is copied. `x[..., :n]` is a view of the first `n` channels.

    `scale_layout="interleaved"` is for a paged cache, `[pages, page_size, heads, dim]`.
    With `S` scales to a row and `j = 4 * s + t % 4`, scale `s` of token `t` is then at
    `[page, t // 4 * 4 + j // S, head, j % S]`.
    """

    def __init__(
        self,
        codes: ArrayT,
        scales: ArrayT | None,
        global_scale: float | ArrayT | None,
        format: str,
        *,
        offset: ArrayT | None = None,
        scale_layout: str = "row_major",
    ) -> None:
        info = lookup_format(format, "format")
        if not isinstance(scale_layout, str) or scale_layout not in ("row_major", "interleaved"):
            raise ValueError(f"scale_layout must be row_major or interleaved, got {scale_layout!r}")
        self._global_scale: Any = 1.0 if global_scale is None else global_scale
        torch = sys.modules.get("torch")
        if torch is not None and torch.compiler.is_dynamo_compiling():
            parts = _traced_parts(torch, codes, scales, self._global_scale, info)
            self._parts: tuple[Any, ...] = *parts, offset, format, scale_layout
            return
        code_view = _view_stored(codes, "codes", info.code_element)
        scalar = global_array(self._global_scale, code_view, "the codes")
        scale_bytes = _check_scales(scales, code_view, info)
        self._parts = code_view.array, scale_bytes, scalar, offset, format, scale_layout
        _verify(self)

    @classmethod
    def _from_parts(cls, *parts: Any) -> "QuantizedTensor[Any]":
        """The codes, scales, global scale, offset, format and layout. They are not checked."""
        self = object.__new__(cls)
        self._parts, self._global_scale = parts, parts[2]
        return self

    @property
    def codes(self) -> ArrayT:
        """As uint8."""
        codes: ArrayT = self._parts[0]
        return codes

    @property
    def scales(self) -> ArrayT | None:
        """As uint8, as float32 for "fp8_block", or None for a format without blocks."""
        scales: ArrayT | None = self._parts[1]
        return scales

    @property
    def global_scale(self) -> float | ArrayT:
        given: float | ArrayT = self._global_scale
        return given

    @property
    def offset(self) -> ArrayT | None:
        offset: ArrayT | None = self._parts[3]
        return offset

    @property
    def format(self) -> str:
        return str(self._parts[4])

    @property
    def scale_layout(self) -> str:
        return str(self._parts[5])

    @property
    def shape(self) -> Shape:
        """The shape of the values, not of their bytes."""
        stored = tuple(self._parts[0].shape)
        return (*stored[:-1], *[n * FORMATS[self.format].codes_per_byte for n in stored[-1:]])

    def __getitem__(self, index: tuple[EllipsisType, slice]) -> "QuantizedTensor[ArrayT]":
        """Takes only `[..., :n]`, where `n` is a whole number of blocks."""
        is_prefix = (
            isinstance(index, tuple)
            and len(index) == 2
            and index[0] is ...
            and isinstance(index[1], slice)
            and not index[1].start
            and index[1].step in (None, 1)
        )
        if not is_prefix:
            raise TypeError(f"a QuantizedTensor's index must be [..., :n], got {index!r}")
        info, count = FORMATS[self.format], index[1].indices(self.shape[-1])[1]
        if count == self.shape[-1]:
            return self
        if count % (multiple := max(info.block, info.codes_per_byte)):
            raise ValueError(f"n must be a multiple of {multiple} for {info.name}, got {count}")
        if self.scale_layout != "row_major":
            raise ValueError("scale_layout must be row_major to take channels, got interleaved")
        codes, scales, global_scale, offset, *form = self._parts
        return QuantizedTensor._from_parts(
            codes[..., : count // info.codes_per_byte],
            None if scales is None else scales[..., : count // info.block],
            global_scale,
            None if offset is None else offset[..., :count],
            *form,
        )

    def dequantize(self) -> ArrayT:
        """The values, as float32 of the codes' kind."""
        codes, scales, global_scale, offset, format, scale_layout = self._parts
        info, kind = FORMATS[format], view_of(codes, "codes").kind
        table = _code_pairs() if info.codes_per_byte == 2 else _byte_values(info.code_element)
        values = kind.take(table, codes)
        if info.block:
            factors = scales
            if info.scale_dtype == "uint8":
                factors = kind.take(_byte_values(info.scale_element), scales)
            if scale_layout == "interleaved":
                factors = _deinterleave(factors)
            values = values.reshape((*factors.shape, info.block)) * factors[..., None]
        values = values.reshape(self.shape)
        values = values * (global_scale[..., None, :, None] if global_scale.ndim else global_scale)
        result: ArrayT = values if offset is None else values + offset[..., None, :, :]
        return result

    def __repr__(self) -> str:
        return f"QuantizedTensor(shape={self.shape}, format={self.format!r})"


def storage_of(tensor: Any) -> Any:
    """The codes of a QuantizedTensor, or else the array itself."""
    return tensor._parts[0] if isinstance(tensor, QuantizedTensor) else tensor


def declare_parts(
    function: Function, name: str, tensor: QuantizedTensor[Any], static: tuple[int, ...]
) -> dict[str, str]:
    """Adds the codes, any scales and the global scale as arguments, and gives their names."""
    info = FORMATS[tensor.format]
    arrays = dict(zip(("codes", "scales", "global_scale"), tensor._parts, strict=False))
    parts = {}
    for part, type in Type(tensor.shape, "f32", static).quantized(info).items():
        label = f"{name}_{part}" if name else part
        view = view_of(arrays[part], label)
        own = type if part == "codes" else type._replace(shape=view.shape)
        parts[part] = function.argument(label, view, own)
    return parts


def layout_attributes(tensor: QuantizedTensor[Any]) -> dict[str, object]:
    return {} if tensor.scale_layout == "row_major" else {"scale_layout": tensor.scale_layout}


def _verify(tensor: QuantizedTensor[Any]) -> None:
    """Lets the verifiers of the ops that read and write such a tensor check its shapes."""
    function, values = Function("check"), Type(tensor.shape, "f32")
    function.labels = {"values": "the values of codes", "keys": "the values with an offset"}
    parts = declare_parts(function, "", tensor, ())
    # FP8 codes alone may have any shape.
    if len(parts) > 2 or tensor._parts[2].ndim or layout_attributes(tensor):
        function.op("dequantize", parts, {"values": values}, {}, layout_attributes(tensor))
    if tensor.offset is not None:
        codes, offset = function.inputs["codes"], view_of(tensor.offset, "offset")
        _check_beside(offset, "offset", codes, "the codes")
        source = {"source": function.argument("keys", codes, values)}
        results = {f"new_{x}": y for x, y in values.quantized(FORMATS[tensor.format]).items()}
        keywords = {"offset": function.argument("offset", offset, Type.of(offset))}
        function.op("quantize", source, results, keywords)
    function.results = ["codes"]
    diagnostics.verify(function)


def _traced_parts(
    torch: Any, codes: Any, scales: Any, global_scale: Any, info: Format
) -> tuple[Any, Any, Any]:
    """`torch.compile` can follow only PyTorch's own functions. A kernel checks the parts later."""
    if not isinstance(global_scale, torch.Tensor):
        global_scale = codes.new_full((), global_scale, dtype=torch.float32)
    if codes.dtype != torch.uint8:
        codes = codes.view(torch.uint8)
    if scales is not None and info.scale_element != "f32" and scales.dtype != torch.uint8:
        scales = scales.view(torch.uint8)
    return codes, scales, global_scale.reshape(()) if global_scale.numel() == 1 else global_scale


def _deinterleave(scales: Any) -> Any:
    pages, page_size, heads, row = scales.shape
    groups = pages * page_size // INTERLEAVED_TOKENS
    stored = scales.reshape((groups, INTERLEAVED_TOKENS, heads, row))
    by_head = stored.swapaxes(1, 2).reshape((groups, heads * row, INTERLEAVED_TOKENS))
    return by_head.swapaxes(1, 2).reshape(scales.shape)


def _view_stored(array: Any, name: str, element: str) -> View:
    view = view_of(array, name)
    if element == "f32" and view.dtype != "float32":
        raise TypeError(f"{name} must be float32, got {view.dtype}")
    if element == "f32" or view.dtype == "uint8":
        return view
    native_dtype = NARROW_DTYPES[element]
    if view.dtype not in ("int8", native_dtype):
        raise TypeError(f"{name} must be uint8 or {native_dtype}, got {view.dtype}")
    return view_of(view.kind.as_bytes(array), name)


def _check_scales(scales: Any, codes: View, info: Format) -> Any:
    """Returns them as the format's `scale_dtype`."""
    formats = f"; the formats are {FORMAT_NAMES}"
    if not info.block:
        if scales is not None:
            raise ValueError(
                f"scales must be None for {info.name}, got {type(scales).__name__}{formats}"
            )
        return None
    try:
        view = _view_stored(scales, "scales", info.scale_element)
    except TypeError as error:
        raise TypeError(f"{error}, for {info.name}{formats}") from None
    _check_beside(view, "scales", codes, "the codes")
    return view.array


def _check_beside(view: View, name: str, other: View, other_name: str) -> None:
    view.check_beside(name, other, other_name)
    if view.kind is not other.kind:
        raise TypeError(
            f"{name} must be of the kind of {other_name}, {type(other.array).__name__}, "
            f"got {type(view.array).__name__}"
        )


def global_array(scale: Any, other: View, other_name: str) -> Any:
    """The global scale as a kernel reads it: float32 beside `other`, of rank 0 if it is one."""
    if isinstance(scale, Real):
        _check_positive(scale)
        return other.kind.scalar(float(scale), "float32", other.array)
    view = view_of(scale, "global_scale")
    _check_beside(view, "global_scale", other, other_name)
    if view.dtype != "float32":
        raise TypeError(f"global_scale must be a number or a float32 array, got {view.dtype}")
    if len(view.shape) and math.prod(view.shape) == 1:
        scale = scale.reshape(())
    elif len(view.shape) > 2 or (view.shape and len(other.shape) != 4):
        raise ValueError(
            f"global_scale must have one element, or be [heads] or [batch, heads] if {other_name} "
            f"have four axes, got shape {view.shape}"
        )
    if view.device is None and not view.kind.is_traced:  # Reading a GPU's value would synchronize.
        for number in scale.reshape(-1).tolist():
            _check_positive(number)
    return scale


def _check_positive(scale: Any) -> None:
    # Compared first, since an int may be too large for any float.
    with np.errstate(over="ignore"):
        if not (0 < scale < 2.0**128 and 0 < np.float32(scale) < math.inf):
            raise ValueError(f"global_scale must be positive and finite in float32, got {scale}")


@functools.cache
def _byte_values(element: str) -> NDArray[np.float32]:
    return np.arange(256, dtype=np.uint8).view(NARROW_DTYPES[element]).astype(np.float32)


@functools.cache
def _code_pairs() -> NDArray[np.float32]:
    """For each byte, the values of its low and its high code."""
    values = np.arange(16, dtype=np.uint8).view("float4_e2m1fn").astype(np.float32)
    byte = np.arange(256)
    return np.stack([values[byte % 16], values[byte // 16]], axis=1)
