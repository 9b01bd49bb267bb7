"""The low-precision formats."""

from typing import NamedTuple

# Kernels need a quantized axis to be a multiple of this.
DIM_MULTIPLE = 32


class Format(NamedTuple):
    codes_per_byte: int
    # How many values share a scale, or 0 if there are no block scales.
    block: int
    scale_dtype: str
    # The same type, as MLIR spells it.
    scale_element: str

    @property
    def code_dtype(self) -> str:
        return "float4_e2m1fn_x2" if self.codes_per_byte == 2 else "float8_e4m3fn"

    @property
    def code_element(self) -> str:
        return "f4E2M1FN" if self.codes_per_byte == 2 else "f8E4M3FN"


FORMATS = {
    "nvfp4": Format(2, 16, "float8_e4m3fn", "f8E4M3FN"),
    "mxfp4": Format(2, 32, "float8_e8m0fnu", "f8E8M0FNU"),
    "mxfp8": Format(1, 32, "float8_e8m0fnu", "f8E8M0FNU"),
    "fp8": Format(1, 0, "", ""),
}
FORMAT_NAMES = ", ".join(FORMATS)


def lookup_format(format: object, name: str) -> Format:
    if not isinstance(format, str) or format not in FORMATS:
        raise ValueError(f"{name} must be one of {FORMAT_NAMES}, got {format!r}")
    return FORMATS[format]
