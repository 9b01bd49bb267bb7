"""Writes the sm_100a PTX of FlashAttention-4's forward or backward kernel, in bf16 at dim 128.

It needs no GPU, and runs in the environment that install-flash-attention-4.sh makes.
"""

import argparse
import os
import shutil
import tempfile
import warnings
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

SMS = 148


def compile_kernels(variant: str, dump_folder: str) -> None:
    # The packages read these settings as they are imported.
    os.environ.update(
        CUTE_DSL_ARCH="sm_100a",
        CUTE_DSL_DUMP_DIR=dump_folder,
        CUTE_DSL_KEEP_PTX="1",
        FA_DISABLE_2CTA="0" if variant.endswith("pair") else "1",
        FLASH_ATTENTION_ARCH="sm_100a",
        FLASH_ATTENTION_FAKE_TENSOR="1",
        FLASH_ATTENTION_NUM_SMS=str(SMS),
    )
    import torch
    from flash_attn.cute import flash_attn_func, interface
    from torch._subclasses.fake_tensor import FakeTensorMode

    # The host code asks the driver for the SM count to size its grid. The kernel is unaffected.
    hardware = SimpleNamespace(get_device_multiprocessor_count=lambda: SMS)
    with mock.patch("cutlass.utils.HardwareInfo", return_value=hardware), FakeTensorMode():
        # Any shape of more than 256 queries gives the same kernel.
        q, k, v = (torch.empty(2, 1024, 4, 128, dtype=torch.bfloat16, device="cuda") for _ in "qkv")
        if variant.startswith("backward"):
            out, dout, lse = (
                torch.empty_like(q),
                torch.empty_like(q),
                torch.empty(2, 4, 1024, device="cuda"),
            )
            interface._flash_attn_bwd(q, k, v, out, dout, lse)
        else:
            flash_attn_func(q, k, v, causal=variant == "causal")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("variant", choices=["dense", "causal", "pair", "backward", "backward-pair"])
    parser.add_argument("output", type=Path)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        compile_kernels(arguments.variant, folder)
        (ptx,) = Path(folder).glob("*_sm100*.ptx" if "backward" in arguments.variant else "*.ptx")
        shutil.copyfile(ptx, arguments.output)


if __name__ == "__main__":
    main()
