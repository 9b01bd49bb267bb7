"""Configures lit, which provides `config` and `lit_config`."""

# ruff: noqa: F821

import os
import shutil
from pathlib import Path

import lit.formats

source = Path(config.fa4_source_dir)
build = Path(config.fa4_binary_dir)
venv = Path(os.environ.get("VIRTUAL_ENV", source / ".venv"))


def find_ptxas() -> str | None:
    """Looks where the compiler does, in the same order."""
    folders = [*venv.glob("lib/python3*/site-packages/nvidia/cu13/bin")]
    folders += [Path(os.environ[v], "bin") for v in ("CUDA_HOME", "CUDA_ROOT") if v in os.environ]
    folders += [*os.get_exec_path(), "/usr/local/cuda/bin"]
    path = os.pathsep.join(map(str, folders))
    return os.environ.get("FA4_PTXAS") or shutil.which("ptxas", path=path)


config.name = "fa4"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir", ".test"]
config.excludes = ["Inputs", "python", "unit"]
config.test_source_root = str(source / "test")
config.test_exec_root = str(build / "test")

ptxas = find_ptxas()
if not ptxas:
    lit_config.fatal("ptxas was not found: run `make build`, or set FA4_PTXAS")

# Tests call fa4-opt, fa4-run, FileCheck, not, split-file, mlir-opt and ptxas by name.
config.environment["PATH"] = os.pathsep.join(
    [str(build / "bin"), config.llvm_tools_dir, str(Path(ptxas).parent), os.environ["PATH"]]
)
config.environment["FA4_PTXAS"] = ptxas
config.environment["XDG_CACHE_HOME"] = str(build / "test" / "cache")

python = venv / "bin" / "python"
config.substitutions += [
    ("%examples", str(source / "examples")),
    ("%include", str(source / "include")),
    ("%llvm_lib", config.llvm_library_dir),
    ("%lib", str(build / "lib")),
    ("%python", str(python) if python.exists() else "python3"),
]

if (build / "lib" / "FA4Plugin.so").exists():
    config.available_features.add("plugin")
