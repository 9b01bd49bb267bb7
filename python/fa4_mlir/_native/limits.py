"""The compiler's chips, formats and limits, as it reports them."""

import json
from typing import NamedTuple

from . import core


class Format(NamedTuple):
    name: str
    codes_per_byte: int
    # How many values share a scale, or 0 if there are no block scales.
    block: int
    # The largest magnitude under a global scale of 1, or 0 if block scales reach any.
    range: float
    # As MLIR spells them.
    code_element: str
    scale_element: str

    @property
    def scale_dtype(self) -> str:
        """Narrow floats are held as bytes."""
        return "float32" if self.scale_element == "f32" else "uint8"


_limits = json.loads(core.get_limits())

CHIPS: list[str] = sorted(_limits["chips"])
FORMATS = {format["name"]: Format(**format) for format in _limits["formats"]}
DIM_MULTIPLE: int = _limits["dim_multiple"]
# Wider heads have a kernel of their own.
MAX_NARROW_DIM: int = _limits["max_narrow_dim"]
MAX_VALUE_DIM: int = _limits["max_value_dim"]
MAX_KEY_TAIL: int = _limits["max_key_tail"]
QUANTIZED_DIM_MULTIPLE: int = _limits["quantized_dim_multiple"]
# How many tokens' scales alternate in the interleaved layout.
INTERLEAVED_TOKENS: int = _limits["interleaved_tokens"]
# A call with a region refuses longer sequences, so sums of a few indices fit in 32 bits.
MAX_TOKENS: int = _limits["max_tokens"]
# Up to this many queries, a call takes the decode kernels.
MAX_DECODED_QUERIES: int = _limits["max_decoded_queries"]
# The most workspace that 16-bit copies of quantized operands take.
MAX_WIDENED_BYTES: int = _limits["max_widened_bytes"]
# Under `batch_invariant`, the most parts that a row's keys are split into.
MAX_INVARIANT_PARTS: int = _limits["max_invariant_parts"]
# So many parts can be merged where they lie.
MAX_SEPARATE_PARTS: int = _limits["max_separate_parts"]
TILE_MAP_BLOCK: int = _limits["tile_map_block"]
# A map of packed queries has this many rows beyond their blocks and one for each sequence.
SPARE_TILE_ROWS: int = _limits["spare_tile_rows"]
# The class that is right for any tile, since the kernel then applies the mask itself.
PARTIAL_TILE: int = _limits["partial_tile"]


def check_chip(chip: object) -> None:
    if not isinstance(chip, str):
        raise TypeError(f"chip must be a str, got {type(chip).__name__}")
    if chip not in CHIPS:
        raise ValueError(f"chip must be one of {', '.join(CHIPS)}, got {chip!r}")
