"""Maps the arguments of `jax.nn.dot_product_attention` to fa4's options."""

import contextlib
import re
import warnings
from collections.abc import Iterator
from typing import Any, Literal, Unpack

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from .._api.arguments import flag, integer
from .._api.options import Options, Use, names_used_as
from .._api.quantized import QuantizedTensor
from .._api.request import prepare
from .._api.tracing import MaskMod
from .._native import simulator
from .._native.limits import DIM_MULTIPLE
from . import _rules
from ._staging import KIND, Value, has_gpu

Operand = ArrayLike | QuantizedTensor[Any]

_DEFAULT_CHIP = "sm_100a"


def dot_product_attention(  # type: ignore[misc]
    query: Operand,
    key: Operand,
    value: Operand,
    bias: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    *,
    scale: float | None = None,
    is_causal: bool = False,
    query_seq_lengths: ArrayLike | None = None,
    key_value_seq_lengths: ArrayLike | None = None,
    local_window_size: int | tuple[int, int] | None = None,
    implementation: Literal["xla", "cudnn"] | None = None,
    return_residual: bool = False,
    return_lse: bool = False,
    **options: Unpack[Options],
) -> jax.Array | tuple[jax.Array, jax.Array]:
    """As `jax.nn.dot_product_attention`, for bfloat16 and float16.

    Args:
        query: `[batch, queries, heads, dim]`, or that without the batch.
        key: `[batch, keys, kv_heads, dim]`, likewise.
        value: `[batch, keys, kv_heads, dim_v]`, likewise.
        bias: Floats that broadcast to `[batch, heads, queries, keys]`, added to the scores.
        mask: Booleans that broadcast likewise, where True keeps a key.
        scale: By default `1 / sqrt(dim)`.
        is_causal: Query i sees the keys up to i.
        query_seq_lengths: int32 `[batch]`. Later queries get zeros.
        key_value_seq_lengths: int32 `[batch]`. Later keys are hidden.
        local_window_size: How many keys query i sees before and after key i.
        implementation: Has no effect, since fa4 is the implementation.
        return_residual: Also return the log-sum-exp as JAX does: `[batch, queries, heads]`, in
            the output's dtype and with no gradient.
        return_lse: Also return it as `fa4.attention` does.
        **options: The other keywords of `fa4.attention`. `seed` may also be a PRNG key.
    """
    if implementation not in (None, "xla", "cudnn"):
        raise ValueError(f"implementation must be None, xla or cudnn, got {implementation!r}")
    if flag(return_residual, "return_residual") & flag(return_lse, "return_lse"):
        raise ValueError("return_lse must be False with return_residual, got both")
    given: dict[str, Any] = {**options, "scale": scale}
    _add_positions(given, flag(is_causal, "is_causal"), local_window_size)
    if not flag(given.get("calibrate", True), "calibrate"):
        raise ValueError("calibrate must be True in JAX, got False; pass quantized operands")
    if given.get("seed") is not None:
        given["seed"] = _as_seed(given["seed"])
    for name, x in ("bias", bias), ("mask", mask):
        given[name] = None if x is None else _with_rank_4(_as_array(x, name))
    if key_value_seq_lengths is not None:
        lengths = _as_array(key_value_seq_lengths, "key_value_seq_lengths")
        given["mask_mod"] = _hide_later_keys(lengths, given.get("mask_mod"))

    is_packed = given.get("cu_seqlens_q") is not None or given.get("cu_seqlens_k") is not None
    q, k, v = (
        x if isinstance(x, QuantizedTensor) else _as_array(x, name)
        for name, x in (("query", query), ("key", key), ("value", value))
    )
    lacks_batch = len(q.shape) == 3 and not is_packed
    if not is_packed:
        q, k, v = (x[None] if isinstance(x, jax.Array) and x.ndim == 3 else x for x in (q, k, v))
    if key_value_seq_lengths is not None:
        _check_lengths(lengths, "key_value_seq_lengths", q.shape)
    if query_seq_lengths is not None:
        rows = _as_array(query_seq_lengths, "query_seq_lengths")
        _check_lengths(rows, "query_seq_lengths", q.shape)
    out, *lse = _attend(q, k, v, given, return_lse=return_lse or return_residual)

    if query_seq_lengths is not None:
        out = jnp.where((jnp.arange(out.shape[1]) < rows[:, None])[..., None, None], out, 0)
    if return_residual:
        lse = [jax.lax.stop_gradient(lse[0]).swapaxes(-1, -2).astype(out.dtype)]
    out, *lse = (x[0] if lacks_batch else x for x in (out, *lse))
    return (out, lse[0]) if lse else out


def _as_array(x: Any, name: str) -> jax.Array:
    if not (KIND.can_adopt(x) or isinstance(x, list | tuple)):
        raise TypeError(f"{name} must be a JAX or NumPy array, got {type(x).__name__}")
    return jnp.asarray(x)


def _as_seed(seed: Any) -> jax.Array:
    """JAX has integers of 64 bits only on request, so a key gives 32."""
    if not KIND.can_adopt(seed):
        limits = np.iinfo(jax.dtypes.canonicalize_dtype(jnp.int64))
        if not limits.min <= integer(seed, "seed") <= limits.max:
            raise ValueError(f"seed must fit in {limits.dtype} in JAX, got {seed}; pass a PRNG key")
    elif jnp.issubdtype(seed.dtype, jax.dtypes.prng_key) or seed.shape == (2,):
        return jax.lax.bitcast_convert_type(jax.random.bits(seed, (), jnp.uint32), jnp.int32)
    return jnp.asarray(seed)


def _with_rank_4(x: jax.Array) -> jax.Array:
    return x.reshape((1,) * (4 - x.ndim) + x.shape)


def _check_lengths(lengths: jax.Array, name: str, q_shape: tuple[int, ...]) -> None:
    if len(q_shape) != 4:
        raise ValueError(f"{name} needs a query with a batch axis, got one of shape {q_shape}")
    batch = q_shape[0]
    if lengths.dtype != jnp.int32:
        raise TypeError(f"{name} must be int32, got {lengths.dtype}")
    if lengths.shape != (batch,):
        raise ValueError(f"{name} must have shape ({batch},), got {lengths.shape}")


def _add_positions(options: dict[str, Any], is_causal: bool, window: Any) -> None:
    """JAX puts query i at key i. The keywords `causal` and `window` keep fa4's own meaning."""
    if not is_causal and window is None:
        return
    if "align" not in options and (options.get("causal") or options.get("window")):
        raise ValueError(
            "align must be given to mix causal or window with is_causal or local_window_size, "
            "which put a query at different keys, got None"
        )
    options.setdefault("align", "top_left")
    if is_causal:
        options["causal"] = True
    if window is not None:
        if options.get("window") is not None:
            raise ValueError("window must be None with a local_window_size, got both")
        options["window"] = window if isinstance(window, tuple | list) else (window, window)


def _hide_later_keys(lengths: jax.Array, also: MaskMod | None) -> MaskMod:
    """Unlike `kv_lengths`, a mask moves no query, and it too skips the hidden tiles."""

    def mask_mod(b: Any, h: Any, query: Any, key: Any) -> Any:
        keep = key < lengths[b]
        return keep if also is None else keep & also(b, h, query, key)

    return mask_mod


def _adopt(x: Any) -> Any:
    if isinstance(x, QuantizedTensor):
        return QuantizedTensor._from_parts(*map(_adopt, x._parts))
    return KIND.adopt(x) if KIND.can_adopt(x) else x


def _attend(q: Any, k: Any, v: Any, options: dict[str, Any], *, return_lse: bool) -> Any:
    dim, dim_v = (x.shape[-1] if x.shape else 0 for x in (q, v))
    if (dim % DIM_MULTIPLE or dim_v % DIM_MULTIPLE) and k.shape[-1:] == (dim,):
        q, k, v = map(_pad, (q, k, v))
        options["scale"] = dim**-0.5 if options["scale"] is None else options["scale"]
    if isinstance(options["scale"], jax.Array):
        options["scale"] = options["scale"].astype(jnp.float32)
    qkv = _adopt(q), _adopt(k), _adopt(v)
    arrays = "scale", *names_used_as(Use.OPERAND)
    request = prepare(qkv[0], {x: _adopt(y) if x in arrays else y for x, y in options.items()})
    for name in names_used_as(Use.OPERAND):
        if name in request and not isinstance(request[name], Value):
            given = type(request[name]).__name__
            raise TypeError(f"{name} must be a JAX or NumPy array, got {given}")
    if return_lse:
        request["return_lse"] = True
    with simulator.resumed(simulator.current() or _default_simulator()), _in_jaxs_words():
        out, *lse = _rules.attend(qkv, request)
    return out if out.shape[-1] == dim_v else out[..., :dim_v], *lse


@contextlib.contextmanager
def _in_jaxs_words() -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError) as error:
        names = {"q": "query", "k": "key", "v": "value"}
        error.args = (re.sub(r"\b[qkv]\b", lambda found: names[found[0]], str(error)),)
        raise


def _pad(x: Any) -> Any:
    if isinstance(x, QuantizedTensor):
        return x
    return jnp.pad(x, [(0, 0)] * (x.ndim - 1) + [(0, -x.shape[-1] % DIM_MULTIPLE)])


def _default_simulator() -> simulator.Simulator | None:
    if has_gpu():
        return None
    warnings.warn(
        f"JAX has no GPU, so fa4 runs on its simulator of {_DEFAULT_CHIP}, which is slow; "
        "`with fa4.simulator(...)` chooses the chip",
        RuntimeWarning,
        stacklevel=4,
    )
    return simulator.simulator(_DEFAULT_CHIP)
