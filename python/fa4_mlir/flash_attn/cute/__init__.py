"""FlashAttention-4's functions, computed by fa4. See docs/flash-attention.md."""

from .interface import flash_attn_func, flash_attn_varlen_func

__all__ = ["flash_attn_func", "flash_attn_varlen_func"]
