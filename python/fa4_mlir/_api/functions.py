"""The functions that an integration may do in its own way, as they are without one."""

from .append import append
from .attention import attention
from .backward import attention_backward
from .merge import merge
from .quantize import quantize
from .rotary import rotate
from .tile_map import tile_map

__all__ = ["append", "attention", "attention_backward", "merge", "quantize", "rotate", "tile_map"]
