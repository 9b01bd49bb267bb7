"""The tuner: `python -m fa4_mlir.tune`. See docs/tuning.md."""

from pathlib import Path

LONG_SEQUENCES = Path(__file__).with_name("long-sequences.json")
"""A table for `FA4_TUNING_TABLE`, of what helps with thousands of queries."""
