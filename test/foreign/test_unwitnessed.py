"""Lists what our Blackwell kernels do and no foreign kernel does.

For such a form, only the ISA's text vouches for the simulator.
"""

import re
from pathlib import Path

import ml_dtypes
import numpy as np

import fa4_mlir as fa4
from fa4_mlir._formats import FORMATS
from fa4_mlir._variant import Variant, write_mlir
from forms import CHIP, forms_of_counters, forms_of_opcodes

PAGE = Path(__file__).resolve().parents[2] / "docs" / "verification.md"

# Between them: each schedule, swizzle and type. (dtype, output, dim, dim_v, cache, causal)
VARIANTS = [
    ("bfloat16", "bfloat16", 8, 8, None, False),
    ("float16", "float16", 24, 32, None, True),
    ("float16", "float32", 128, 128, None, False),
    ("bfloat16", "bfloat16", 192, 128, None, True),
    ("float16", "float16", 256, 256, None, False),
    ("bfloat16", "bfloat16", 32, 64, "nvfp4", False),
    ("float16", "float16", 128, 128, "mxfp4", True),
    ("bfloat16", "float32", 256, 256, "nvfp4", True),
]


def make_operand(dim, dtype, cache=None):
    def zeros(width, dtype):
        return np.zeros((1, 16, 1, width), dtype)

    if cache is None:
        return zeros(dim, getattr(ml_dtypes, dtype, dtype))
    codes, scales = zeros(dim // 2, np.uint8), zeros(dim // FORMATS[cache].block, np.uint8)
    return fa4.QuantizedTensor(codes, scales, 1.0, cache)


def our_forms(dtype, out_dtype, dim, dim_v, cache, causal):
    """Opcodes come from the text, whether or not they run, and modes from a run."""
    variant = Variant(dtype, out_dtype, 1, 1, dim, dim_v, cache, cache, causal, None, True)
    q, k, v = (
        make_operand(dim, dtype),
        make_operand(dim, dtype, cache),
        make_operand(dim_v, dtype, cache),
    )
    with fa4.simulator(CHIP) as simulator:
        module = fa4.compile(write_mlir(variant), CHIP)
        module["attention"](q, k, v)
        opcodes = re.findall(r"\b[a-z][a-z0-9]*(?:\.[\w:]+)+", module.ptx)
        return forms_of_opcodes(opcodes) | forms_of_counters(simulator.counters())


def test_the_docs_list_the_forms_that_no_foreign_kernel_uses(witnessed):
    ours = set().union(*(our_forms(*variant) for variant in VARIANTS))
    unwitnessed = sorted(ours - witnessed)
    listing = "".join(f"{form}\n" for form in unwitnessed)
    section = (
        f"Of {len(ours)} forms, these {len(unwitnessed)} have no witness:\n\n```\n{listing}```"
    )
    assert section in PAGE.read_text(), f"{PAGE.name} should say:\n{section}"
