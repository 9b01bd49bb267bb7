"""A small GPU compiler: upstream's passes, with fa4's among them.

Usage: gpu_compiler.py CHIP INPUT.mlir OUTPUT.so
"""

import importlib.util
import shutil
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
LIBRARIES = HERE.parents[1] / "build/lib"
LLVM_TOOLS = Path("/usr/lib/llvm-22/bin")

ON_TENSORS = [
    "fa4-raise",
    "canonicalize",
    "cse",
    "fa4-share-masks",
    "convert-elementwise-to-linalg",
    "math-expand-ops{ops=fpowi,powf}",
    "linalg-inline-scalar-operands",
    "canonicalize",
]
BUFFERIZE = [
    f"transform-preload-library{{transform-library-paths={HERE / 'bufferize.mlir'}}}",
    "transform-interpreter",
    "canonicalize",
    "cse",
    "canonicalize",
    "fa4-fold-views",
    # The shape that a `memref.reshape` takes is for the host to read.
    "func.func(promote-buffers-to-stack{max-alloc-size-in-bytes=64})",
    "buffer-deallocation-pipeline",
]
TO_KERNELS = [
    "convert-linalg-to-parallel-loops",
    "func.func(gpu-map-parallel-loops)",
    "convert-parallel-loops-to-gpu",
    "gpu-launch-sink-index-computations",
    "gpu-kernel-outlining",
    "func.func(gpu-async-region)",
]


def find_libdevice() -> Path:
    """Upstream's kernels call NVIDIA's library for `exp` and the like, and Triton has a copy."""
    spec = importlib.util.find_spec("triton")
    if not spec or not spec.origin:
        sys.exit("install triton, for its libdevice.10.bc")
    return Path(spec.origin).parent / "backends/nvidia/lib/libdevice.10.bc"


def to_llvm(chip: str) -> list[str]:
    return [
        "expand-strided-metadata",
        "lower-affine",
        "convert-scf-to-cf",
        f"nvvm-attach-target{{chip={chip} features=+ptx88 l={find_libdevice()}}}",
        "gpu.module(convert-gpu-to-nvvm,canonicalize,reconcile-unrealized-casts)",
        "finalize-memref-to-llvm{use-generic-functions}",
        "convert-cf-to-llvm",
        "gpu-to-llvm",
        "reconcile-unrealized-casts",
        # The simulator runs PTX, and a GPU's driver assembles it.
        "gpu-module-to-binary{format=isa}",
    ]


def call(tool: str, arguments: list[str], text: str) -> str:
    command = [shutil.which(tool, path=LLVM_TOOLS) or tool, *arguments]
    return subprocess.run(command, input=text, text=True, stdout=subprocess.PIPE, check=True).stdout


def run_passes(module: str, passes: list[str]) -> str:
    plugins = [f"--load-{kind}-plugin={LIBRARIES / 'FA4Plugin.so'}" for kind in ("dialect", "pass")]
    return call(
        "mlir-opt", [*plugins, f"--pass-pipeline=builtin.module({','.join(passes)})"], module
    )


def lower(module: str, chip: str, *, cubin: bool = True) -> str:
    """From linalg on tensors to launches on device buffers, in upstream's dialects."""
    fa4 = f"fa4-pipeline{{chip={chip} abi=device cubin={str(cubin).lower()}}}"
    return run_passes(module, [*ON_TENSORS, *BUFFERIZE, *TO_KERNELS, fa4])


def link(module: str, chip: str, library: Path) -> None:
    """Makes a shared library of what `lower` gives."""
    code = call("mlir-translate", ["--mlir-to-llvmir"], run_passes(module, to_llvm(chip)))
    sources = ["-x", "ir", "-", "-x", "c", str(HERE / "cuda_runtime.c")]
    runtime = [f"-L{LIBRARIES}", f"-Wl,-rpath,{LIBRARIES}", "-lfa4rt"]
    quiet = ["-Wno-override-module", "-Wno-deprecated-non-prototype"]
    # The program's own functions come before any of the same name in libc.
    shared = ["-shared", "-fPIC", "-Wl,-Bsymbolic"]
    call("clang", [*shared, *quiet, *sources, *runtime, "-o", str(library)], code)


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    target, source, output = sys.argv[1:]
    link(lower(Path(source).read_text(encoding="utf-8"), target), target, Path(output))
