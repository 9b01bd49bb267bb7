"""The functions of `_api/functions.py`, for a program that uses PyTorch."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from .._api import functions
from .._api.arguments import float_dtype
from .._api.quantized import QuantizedTensor
from .._api.rotary import Rotary
from .._native import settings
from .._native.arrays import refusal_of_gradient
from . import _attention_ops, _eager, _modes, _other_ops
from ._arrays import needs_gradient


def attention(q: Any, k: Any, v: Any, out: Any, return_lse: object, options: dict[str, Any]) -> Any:
    if is_dynamo_compiling():
        # That takes a second to import, so a program that never compiles is spared it.
        from . import _dynamo

        return _dynamo.attention(q, k, v, out, return_lse, options)
    # This hint grows with every step, which would keep any call from repeating another.
    bound = options.get("max_seqlen_k")
    if type(bound) is int and bound >= 0 and not settings.current.check_indices:
        del options["max_seqlen_k"]
    # No such call repeats another, as each has a seed of its own.
    if options.get("dropout_p"):
        return _eager.attend(q, k, v, out, return_lse, options)
    return _modes.repeat(_eager.attend, (q, k, v, out, return_lse, options))


def attention_backward(
    outputs: tuple[Any, ...], qkv: Sequence[Any], options: Mapping[str, Any]
) -> Any:
    if is_dynamo_compiling():
        from . import _dynamo

        return _dynamo.attention_backward(outputs, qkv, options)
    if not _modes.is_watched((*outputs, *qkv)):
        return functions.attention_backward(outputs, qkv, options)
    return functions.attention_backward(outputs, qkv, options, _attention_ops.call_backward)


def tile_map(q: Any, k: Any, mask_mod: Any, operands: Mapping[str, Any]) -> Any:
    if is_dynamo_compiling():
        from . import _dynamo

        return _dynamo.tile_map(q, k, mask_mod, operands)
    if not _modes.is_watched((q, k)):
        return functions.tile_map(q, k, mask_mod, operands)
    return functions.tile_map(q, k, mask_mod, operands, _other_ops.call_classify)


def quantize(x: Any, format: str, global_scale: Any, offset: Any, *flags: bool) -> Any:
    if not _modes.is_watched((x,)):
        return _untraced(functions.quantize)(x, format, global_scale, offset, *flags)
    _refuse_gradients(x=x, global_scale=global_scale, offset=offset)
    scales = (global_scale, None) if isinstance(global_scale, Tensor) else (None, global_scale)
    codes, *block_scales, found = torch.ops.fa4.quantize(x, format, *scales, offset, *flags)
    parts = codes, block_scales[0] if block_scales else None, found, offset
    return QuantizedTensor._from_parts(*parts, format, "row_major")


def append(
    k_cache: Any,
    v_cache: Any,
    k: Any,
    v: Any,
    slots: Any,
    search: bool,
    rotary: Rotary | None = None,
) -> None:
    if not _modes.is_watched((k_cache, v_cache, k, v)):
        _untraced(functions.append)(k_cache, v_cache, k, v, slots, search, rotary)
        return
    _refuse_gradients(k_cache=k_cache, v_cache=v_cache, k=k, v=v)
    if is_dynamo_compiling():
        from . import _dynamo

        _dynamo.append(k_cache, v_cache, k, v, slots, search, rotary)
    else:
        _other_ops.call_append(k_cache, v_cache, k, v, slots, search, rotary)


def rotate(x: Tensor, rotary: Rotary) -> Any:
    if not _modes.is_watched((x,)):
        return functions.rotate(x, rotary)
    return torch.ops.fa4.rotate(x, *rotary)


def merge(outs: Any, lses: Any, out_dtype: Any) -> Any:
    if not _modes.is_watched(outs if isinstance(outs, (list, tuple)) else (outs,)):
        return _untraced(functions.merge)(outs, lses, out_dtype)
    outs, lses = [torch.stack(x) if isinstance(x, (list, tuple)) else x for x in (outs, lses)]
    _refuse_gradients(outs=outs, lses=lses)
    if not (out_dtype is None or isinstance(out_dtype, torch.dtype)):
        out_dtype = getattr(torch, float_dtype(out_dtype, "out_dtype"))
    return torch.ops.fa4.merge(outs, lses, out_dtype)


def _untraced(function: Callable[..., Any]) -> Callable[..., Any]:
    """Arrays of other libraries run between the graphs of `torch.compile`."""
    if not is_dynamo_compiling():
        return function
    from . import _dynamo

    return _dynamo.UNTRACED[function.__name__]


def _refuse_gradients(**arrays: Any) -> None:
    for name, x in arrays.items():
        if needs_gradient(x):
            raise refusal_of_gradient(name)
