"""Estimates the clocks of raised attention beside those of the op that one would write.

Usage: raised.py, with fa4-opt and fa4-run on the PATH.
"""

import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import torch
from torch_mlir import fx
from transformers.models.llama.modeling_llama import eager_attention_forward

TOKENS, HEADS, KV_HEADS, DIM = 4096, 32, 8, 128
BY_HAND = f"""
!q = tensor<1x{TOKENS}x{HEADS}x{DIM}xbf16>
!k = tensor<1x{TOKENS}x{KV_HEADS}x{DIM}xbf16>
func.func @f(%q: !q, %k: !k, %v: !k) -> !q {{
  %o = fa4.attention %q, %k, %v {{causal}} : (!q, !k, !k) -> !q
  return %o : !q
}}"""


class Eager(torch.nn.Module):
    """Llama's eager attention, whose mask is known only at run time."""

    num_key_value_groups = HEADS // KV_HEADS

    def forward(self, mask: torch.Tensor, *qkv: torch.Tensor) -> torch.Tensor:
        return eager_attention_forward(self, *qkv, mask, scaling=DIM**-0.5)[0]


def estimate(module: str, chip: str, *flags: str) -> int:
    command = ["fa4-run", "-", f"--chip={chip}", "--report", *flags]
    report = subprocess.check_output(command, input=module, text=True)
    return sum(map(int, re.findall(r"^kernel.*?(\d+) clocks", report, re.MULTILINE)))


def main() -> None:
    keeps = torch.ones(1, 1, TOKENS, TOKENS, dtype=torch.bool).tril()
    mask = torch.where(keeps, 0, torch.finfo(torch.bfloat16).min).bfloat16()
    qkv = [torch.empty(1, n, TOKENS, DIM).bfloat16() for n in (HEADS, KV_HEADS, KV_HEADS)]
    exported = fx.export_and_import(
        Eager().eval(), mask, *qkv, output_type="linalg-on-tensors", func_name="f"
    )
    raised = subprocess.check_output(["fa4-opt", "--fa4-raise"], input=str(exported), text=True)
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "mask.npy")
        np.save(file, mask.float().numpy())
        for chip in ("sm_100a", "sm_90a"):
            ours, by_hand = estimate(raised, chip, f"--input={file}"), estimate(BY_HAND, chip)
            print(f"{chip}: an estimated {ours} clocks, {ours / by_hand:.3f} times {by_hand}")


if __name__ == "__main__":
    main()
