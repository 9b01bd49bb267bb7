"""The package, installed in an empty environment outside the checkout."""

import shutil
import subprocess
import sys

import pytest

from shell_guides import ROOT

# With queries of zero, each token gets the mean of the values up to its own.
PROGRAM = """
import numpy as np, fa4_mlir as fa4
v = np.arange(4, dtype=np.float16).repeat(64).reshape(1, 4, 1, 64)
with fa4.simulator("sm_100a"):
    print(*fa4.attention(0 * v, v, v, causal=True)[0, :, 0, 0], fa4.__file__)
"""


def build_wheel(folder):
    subprocess.run(["make", "-C", ROOT, "wheel", f"WHEEL_FOLDER={folder}"], check=True)
    (wheel,) = folder.glob("*.whl")
    assert wheel.stat().st_size < 64 << 20
    return wheel


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed(source, tmp_path, request):
    if source == "git" and not request.config.getoption("--from-git"):
        pytest.skip("compiles everything again; `make test-install` runs it")
    requirement = build_wheel(tmp_path) if source == "wheel" else f"git+file://{ROOT}"
    programs = tmp_path / "environment" / "bin"
    subprocess.run([sys.executable, "-m", "venv", programs.parent], check=True)
    subprocess.run([programs / "pip", "install", "-q", requirement], check=True)
    shutil.copy(ROOT / "examples/fp4_kv.mlir", tmp_path)

    def run(program, *arguments):
        command, environment = [programs / program, *arguments], {"HOME": str(tmp_path)}
        return subprocess.check_output(command, cwd=tmp_path, env=environment)

    *means, package = run("python", "-c", PROGRAM).decode().split()
    assert means == ["0.0", "0.5", "1.0", "1.5"] and package.startswith(str(tmp_path))
    assert b"tcgen05.mma" in run("fa4-opt", "fp4_kv.mlir", "--emit=ptx")
    assert b": ok" in run("fa4-run", "fp4_kv.mlir", "--simulate", "--check")
    assert run("fa4-opt", "fp4_kv.mlir", "--emit=cubin").startswith(b"\x7fELF")

    # The machine may have a ptxas of its own, which must not be the one that ran.
    (ptxas,) = programs.parent.glob("lib/*/site-packages/nvidia/cu13/bin/ptxas")
    ptxas.rename(ptxas.with_name("real"))
    ptxas.write_text(f'#!/bin/sh\n: > "{tmp_path}/ran"\nexec "{ptxas.with_name("real")}" "$@"\n')
    ptxas.chmod(0o755)
    run("fa4-opt", "fp4_kv.mlir", "--emit=cubin")
    assert (tmp_path / "ran").exists()
