"""Traces `score_mod` and `mask_mod` into MLIR regions."""

from ._tracer import TracedMask, Tracer, query_offset

__all__ = ["TracedMask", "Tracer", "query_offset"]
