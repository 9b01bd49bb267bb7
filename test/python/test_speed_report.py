"""The parts of benchmarks/speed.py that need no GPU."""

import json
import subprocess
import sys
import types
from pathlib import Path

import peers

ROOT = Path(__file__).parents[2]


def show(figures, plot):
    command = [sys.executable, ROOT / "benchmarks/speed.py", "--load", figures, "--plot", plot]
    return subprocess.check_output(command, text=True)


def test_a_peer_is_compared_on_the_cases_that_it_ran(tmp_path):
    rows = [
        [128, 1024, False, {"fa4": 400, "cuDNN": 100, "FlashAttention-4": 800}, 0],
        [256, 8192, True, {"fa4": 300, "cuDNN": 300}, 0],
    ]
    (tmp_path / "run.json").write_text(json.dumps(["A GPU", {"forward": rows}]))
    text = show(tmp_path / "run.json", tmp_path / "plot.svg")
    assert "| 128 | 1024 | dense | 400 | 100 (4.00) | 800 (0.50) |" in text
    assert "| 256 | 8192 | causal | 300 | 300 (1.00) |  |" in text
    assert "| geometric mean |  |  |  | (2.000) | (0.500) |" in text
    assert "FlashAttention-4" in (tmp_path / "plot.svg").read_text()


def test_the_docs_have_the_tables_of_the_saved_run(tmp_path):
    text = show(ROOT / "benchmarks/speed_measured.json", tmp_path / "plot.svg")
    rows = [line for line in text.splitlines() if line.startswith("|")]
    page = (ROOT / "docs/performance.md").read_text().splitlines()
    assert len(rows) == 22 and [row for row in rows if row not in page] == []


def test_only_installed_peers_are_found(monkeypatch):
    with_lse = types.SimpleNamespace(flash_attn_func=lambda q, k, v, causal: (q + causal, "lse"))
    monkeypatch.setitem(sys.modules, "flash_attn_interface", with_lse)
    monkeypatch.setitem(sys.modules, "flash_attn.cute", None)
    found = peers.find_installed()
    assert "FlashAttention-4" not in found
    assert found["FlashAttention-3"](1, 0, 0, causal=True) == 2
