"""FlashAttention-4-class attention, compiled by MLIR. See docs/python.md."""

import importlib
from types import ModuleType

from ._api.backward import Gradients
from ._api.module import compile
from ._api.options import Options
from ._api.persist import persist
from ._api.precompile import precompile
from ._api.quantized import QuantizedTensor
from ._api.tiles import TileMap
from ._api.tracing import query_offset
from ._native.kind import Array
from ._native.settings import settings
from ._native.simulator import simulator
from ._public import append, attention, attention_backward, merge, quantize, tile_map

__all__ = [
    "Array",
    "Gradients",
    "Options",
    "QuantizedTensor",
    "TileMap",
    "append",
    "attention",
    "attention_backward",
    "compile",
    "merge",
    "persist",
    "precompile",
    "quantize",
    "query_offset",
    "settings",
    "simulator",
    "tile_map",
]


def __getattr__(name: str) -> ModuleType:
    """These modules import a framework, so they are loaded on first use."""
    if name in ("flash_attn", "flash_attn_interface", "jax", "torch"):
        return importlib.import_module(f".{name}", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
