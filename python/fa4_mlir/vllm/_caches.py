"""Views of the cache that vLLM allocates, `[blocks, kv_heads, block_size, row]`, as operands."""

from typing import Any

import torch
from torch import Tensor

from .._api.quantized import QuantizedTensor
from .._native.limits import FORMATS

# By each `--kv-cache-dtype`, our format, or None for 16 bits.
CACHE_FORMATS = {
    "auto": None,
    "bfloat16": None,
    "float16": None,
    "fp8": "fp8",
    "fp8_e4m3": "fp8",
    "fp8_e5m2": "fp8_e5m2",
    "nvfp4": "nvfp4",
    "nvfp4_4over6": "nvfp4",
    "fp8_ds_mla": "fp8_block",
}
_ROW_ALIGNMENT = 16


def _count_nvfp4_bytes(dim: int, dim_v: int) -> list[int]:
    """Of K's codes, V's codes, K's scales and V's scales, which a row holds in that order."""
    nvfp4 = FORMATS["nvfp4"]
    return [n // each for each in (nvfp4.codes_per_byte, nvfp4.block) for n in (dim, dim_v)]


def nvfp4_row_bytes(dim: int, dim_v: int) -> int:
    """A token's codes and scales share a row, so vLLM can lay out and move rows as it likes."""
    used = sum(_count_nvfp4_bytes(dim, dim_v))
    return used + -used % _ROW_ALIGNMENT


def _quantized(codes: Tensor, scales: Tensor | None, scale: Tensor, format: str) -> Any:
    """Each call's verifier checks the parts, so a step is spared checking them here."""
    return QuantizedTensor._from_parts(codes, scales, scale.view(()), None, format, "row_major")


def view_keys_and_values(
    cache: Tensor, format: str | None, dim: int, dim_v: int, k_scale: Tensor, v_scale: Tensor
) -> tuple[Any, Any]:
    rows = cache.transpose(1, 2)
    if format is None:
        return rows[..., :dim], rows[..., dim:]
    rows = rows.view(torch.uint8)
    if format != "nvfp4":
        k, v = rows[..., :dim], rows[..., dim:]
        return _quantized(k, None, k_scale, format), _quantized(v, None, v_scale, format)
    sizes = _count_nvfp4_bytes(dim, dim_v)
    k, v, k_blocks, v_blocks, _ = rows.split_with_sizes([*sizes, rows.shape[-1] - sum(sizes)], -1)
    return _quantized(k, k_blocks, k_scale, format), _quantized(v, v_blocks, v_scale, format)


def view_latent(
    cache: Tensor, format: str | None, dim_v: int, scale: Tensor
) -> tuple[Any, Any, Tensor | None]:
    """The key, the value and any `key_tail` in `[blocks, block_size, row]`."""
    rows = cache.unsqueeze(2)
    if format is None:
        return rows, rows[..., :dim_v], None
    rows = rows.view(torch.uint8)
    if format != "fp8_block":
        return (
            _quantized(rows, None, scale, format),
            _quantized(rows[..., :dim_v], None, scale, format),
            None,
        )
    # Such rows have scales of their own, and ignore the layer's.
    tail = dim_v + dim_v // FORMATS[format].block * torch.float32.itemsize
    scales = rows[..., dim_v:tail].view(torch.float32)
    latent = _quantized(rows[..., :dim_v], scales, scales.new_ones(()), format)
    return latent, latent, rows[..., tail:].view(torch.bfloat16)
