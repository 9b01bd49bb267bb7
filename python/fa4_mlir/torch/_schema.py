"""Maps a request to the arguments of the attention ops, whose schema follows from the options."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch

from .._api.options import OPTIONS, TYPES, Use, names_used_as
from .._api.request import Request
from .._native.kind import dtype_name
from ._arrays import as_tensor
from ._quantized import join, split

# The request's single tensors, which follow q, k and v.
TENSORS = *names_used_as(Use.OPERAND), "scale_tensor", "tile_classes"
# The lists `captures` and `quantization` start here among the positional arguments.
FIRST_LIST = 3 + len(TENSORS)

_SCHEMA_TYPES: dict[object, str] = {
    bool: "bool",
    bool | None: "bool?",
    int | None: "SymInt?",
    float: "float",
    float | None: "float?",
    str: "str",
    str | None: "str?",
}
# The type and the default of each keyword argument.
_CONSTANTS: dict[str, tuple[str, object]] = {
    name: (_SCHEMA_TYPES[type], OPTIONS[name].default)
    for name, type in TYPES.items()
    if type in _SCHEMA_TYPES
} | {
    # These are what `request.py` makes of the other options.
    "scale": ("float?", None),
    "window_left": ("SymInt?", None),
    "window_right": ("SymInt?", None),
    "score_region": ("str?", None),
    "mask_region": ("str?", None),
    "tile_extents": ("SymInt[]?", None),
    "tile_indices": ("str", ""),
    "out_dtype": ("ScalarType?", None),
    # How `join` is to read q, k, v and `quantization`.
    "forms": ("str?", None),
    # If False, the second result is empty, and there are no gradients.
    "return_lse": ("bool", True),
}
PARAMETERS = ", ".join(
    (
        "Tensor q, Tensor k, Tensor v",
        *(f"Tensor? {name}=None" for name in TENSORS),
        "Tensor[]? captures=None, Tensor[]? quantization=None, *",
        *(f"{type} {name}={default!r}" for name, (type, default) in _CONSTANTS.items()),
    )
)


def with_tensors(request: Request) -> Request:
    """With torch's copies of other libraries' arrays."""
    changes: Request = {x: as_tensor(request[x], x) for x in request if x in TENSORS}
    if "captures" in request:
        changes["captures"] = [as_tensor(x, "a captured tensor") for x in request["captures"]]
    return request | changes


def flatten(qkv: Sequence[Any], request: Request) -> tuple[list[Any], dict[str, Any]]:
    """The op's positional and keyword arguments."""
    request = with_tensors(request)
    storages, parts, forms = split(*qkv)
    arguments = [
        *map(as_tensor, storages, "qkv"),
        *map(request.get, TENSORS),
        request.get("captures"),
        [as_tensor(x, "a quantized tensor") for x in parts] or None,
    ]
    keywords = {name: x for name, x in request.items() if name in _CONSTANTS}
    if "out_dtype" in keywords:
        keywords["out_dtype"] = getattr(torch, keywords["out_dtype"])
    return arguments, keywords | {"forms": forms, "return_lse": "return_lse" in request}


def unflatten(arguments: Sequence[Any], keywords: Mapping[str, Any]) -> tuple[Any, Request]:
    """The reverse. The dispatcher leaves out arguments that have their defaults."""
    names = *TENSORS, "captures", "quantization"
    request = {name: x for name, x in zip(names, arguments[3:], strict=False) if x is not None}
    request |= {name: x for name, x in keywords.items() if _differs(x, _CONSTANTS[name][1])}
    if "out_dtype" in request:
        request["out_dtype"] = dtype_name(request["out_dtype"])
    if request.pop("return_lse", True):
        request["return_lse"] = True
    qkv = join(arguments[:3], request.pop("quantization", []), request.pop("forms", None))
    return qkv, request


def _differs(value: object, default: object) -> bool:
    """It never compares a symbolic number, on which PyTorch would then guard."""
    return value is not None if default is None else value != default
