"""Head dimensions that are no multiple of 8, which other libraries' interfaces allow."""

from typing import Any

from torch import Tensor
from torch.nn.functional import pad

from ._attention import attention


def padded_attention(q: Tensor, k: Tensor, v: Tensor, *, scale: Any, **options: Any) -> Any:
    """`attention`, on copies with zeros appended where a dim needs them."""
    dim, dim_v = q.shape[-1], v.shape[-1]
    if not (dim % 8 or dim_v % 8):
        return attention(q, k, v, scale=scale, **options)
    if k.shape[-1] != dim:
        raise ValueError(f"k must have q's dim {dim}, got shape {tuple(k.shape)}")
    q, k, v = (pad(x, (0, -x.shape[-1] % 8)) if x.shape[-1] % 8 else x for x in (q, k, v))
    results = attention(q, k, v, scale=dim**-0.5 if scale is None else scale, **options)
    if isinstance(results, tuple):
        return results[0][..., :dim_v], results[1]
    return results[..., :dim_v]
