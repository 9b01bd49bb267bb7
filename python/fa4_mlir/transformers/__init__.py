"""Importing this gives transformers `attn_implementation="fa4"`. See docs/transformers.md."""

from transformers import AttentionInterface, AttentionMaskInterface

from ._attention import NAME as _NAME
from ._attention import attention_forward as _attention_forward
from ._cache import Nvfp4Cache
from ._mask import describe_mask as _describe_mask

__all__ = ["Nvfp4Cache"]

AttentionInterface.register(_NAME, _attention_forward)
# Without this, transformers would drop the padding mask.
AttentionMaskInterface.register(_NAME, _describe_mask)
