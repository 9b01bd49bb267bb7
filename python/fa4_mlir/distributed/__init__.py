"""Attention over a sequence that is split between ranks. See docs/context-parallel.md."""

from ._attention import attention
from ._zigzag import shard, unshard

__all__ = ["attention", "shard", "unshard"]
