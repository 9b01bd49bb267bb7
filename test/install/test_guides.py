"""The routes into fa4 from other compilers and from C, as their guides give them."""

import pytest

from shell_guides import run_shell_guide


def test_outside_project_plugin_and_runner(tmp_path):
    output = run_shell_guide("embedding.md", tmp_path)
    assert float(output.split()[-1]) == pytest.approx(0.75, abs=1e-3)
    programs = [(tmp_path / f"{name}.mlir").read_text() for name in ("from-cpp", "from-c")]
    assert programs[0].split() == programs[1].split()
    assert ".target sm_90a" in programs[0] and "linalg.matmul" not in programs[0]


def test_c_program(tmp_path):
    assert run_shell_guide("c-abi.md", tmp_path).split() == ["0", "0.5", "1", "1.5"]


def test_lit_suite(tmp_path):
    assert "Passed: 2 (100.00%)" in run_shell_guide("lit.md", tmp_path)
