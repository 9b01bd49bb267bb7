"""Importing this gives transformers `attn_implementation="fa4"`. See docs/transformers.md."""

from transformers import AttentionInterface, AttentionMaskInterface

from ._attention import NAME as _NAME
from ._attention import attention_forward as _attention_forward
from ._cache import Nvfp4Cache
from ._mask import describe_mask as _describe_mask
from ._own_classes import explain_missing_classes as _explain_missing_classes
from ._paged import PAGED_NAME as _PAGED_NAME
from ._paged import paged_attention_forward as _paged_attention_forward

__all__ = ["Nvfp4Cache"]

AttentionInterface.register(_NAME, _attention_forward)
# Without this, transformers would drop the padding mask.
AttentionMaskInterface.register(_NAME, _describe_mask)
AttentionInterface.register(_PAGED_NAME, _paged_attention_forward)
_explain_missing_classes(_NAME, _PAGED_NAME)
