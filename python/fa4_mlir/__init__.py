"""FlashAttention-4-class attention, compiled by MLIR. See docs/python.md."""

from ._attention import attention
from ._module import compile
from ._quantize import quantize
from ._quantized import QuantizedTensor
from ._simulator import simulator

__all__ = ["QuantizedTensor", "attention", "compile", "quantize", "simulator"]
