"""The one implementation of FlashAttention-2, -3 and -4's functions. See docs/flash-attention.md.

Each public function names its arguments as a `Call`, and a `Cache` if it has one.
"""

from .attention import attend
from .cache import Cache, attend_to_cache
from .call import Call
from .combine import combine

__all__ = ["Cache", "Call", "attend", "attend_to_cache", "combine"]
