"""FlashAttention-4-class attention, compiled by MLIR. See docs/python.md."""

import importlib
from types import ModuleType

from . import _uncompiled
from ._append import append
from ._attention import attention
from ._backward import Gradients, attention_backward
from ._merge import merge
from ._module import compile
from ._persist import persist
from ._precompile import precompile
from ._quantize import quantize
from ._quantized import QuantizedTensor
from ._settings import settings
from ._simulator import simulator
from ._tile_map import TileMap, tile_map
from ._tracing import query_offset

__all__ = [
    "Gradients",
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

_uncompiled.mark(append, attention_backward, merge, quantize, tile_map, QuantizedTensor.__init__)


def __getattr__(name: str) -> ModuleType:
    """These modules import torch, so they are loaded on first use."""
    if name in ("flash_attn", "torch"):
        return importlib.import_module(f".{name}", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
