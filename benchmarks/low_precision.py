"""Times quantization and low-precision attention, on the GPU that PyTorch finds.

A figure covers every kernel that the call launches. Data and method are those of method.py.
"""

from functools import partial

import torch

import fa4_mlir as fa4
from method import TOKENS, WIDTH, milliseconds
from peers import cudnn, import_flash

FP8_PEER = "FlashAttention-3"
DIM, LENGTH = 128, 8192
SHAPE = (TOKENS // LENGTH, LENGTH, WIDTH // DIM, DIM)
FORMATS = ["nvfp4", "mxfp4", "mxfp8", "fp8"]


def gaussian(*shape: int, device: str = "cuda") -> torch.Tensor:
    return torch.randn(shape, dtype=torch.bfloat16, device=device)


def time_quantize() -> None:
    # Large enough that neither L2 nor the launch hides the bandwidth.
    x = gaussian(4 * SHAPE[0], *SHAPE[1:])
    copy, scale = torch.empty_like(x), torch.full((), 0.01, device="cuda")
    print(
        "| quantize | GB/s, given scale | of a copy's | time with the default scale | with search |"
    )
    print("|---|---|---|---|---|")
    for format in FORMATS:
        given = partial(fa4.quantize, x, format, scale)
        result = given()
        moved = x.nbytes + result.codes.nbytes + getattr(result.scales, "nbytes", 0)
        ours, default, searching, copying = milliseconds(
            given,
            partial(fa4.quantize, x, format),
            partial(given, search=True),
            partial(copy.copy_, x),
        )
        share = moved / ours / (2 * x.nbytes / copying)
        costs = f"{default / ours:.2f} times | {searching / ours:.2f} times"
        print(f"| {format} | {moved / ours / 1e6:.0f} | {share:.0%} | {costs} |")


def time_attention() -> None:
    q, k, v = (gaussian(*SHAPE) for _ in range(3))
    fp8, nvfp4 = ([fa4.quantize(x, format) for x in (q, k, v)] for format in ("fp8", "nvfp4"))
    calls = {
        "cuDNN, bf16": partial(cudnn, q, k, v),
        "bf16": partial(fa4.attention, q, k, v),
        "fp8 Q, K and V": partial(fa4.attention, *fp8),
        "fp8 Q and K": partial(fa4.attention, *fp8[:2], v),
        '`qk_format="fp8"`, fp8 V': partial(fa4.attention, q, k, fp8[2], qk_format="fp8"),
        "fp8 K and V": partial(fa4.attention, q, *fp8[1:]),
        "nvfp4 K and V": partial(fa4.attention, q, *nvfp4[1:]),
    }
    if peer := import_flash(FP8_PEER):
        narrow = [x.to(torch.float8_e4m3fn) for x in (q, k, v)]
        calls[f"{FP8_PEER}, fp8"] = partial(peer.flash_attn_func, *narrow)
    speeds = []
    for causal in False, True:
        gigaflop = 4 * TOKENS * LENGTH * WIDTH / (2e9 if causal else 1e9)
        times = milliseconds(*(partial(call, causal=causal) for call in calls.values()))
        speeds.append([gigaflop / ms for ms in times])
    print("| dense / causal | TFLOP/s | of cuDNN's | of our bf16 |\n|---|---|---|---|")
    for row, name in enumerate(calls):
        absolute = " / ".join(f"{run[row]:.0f}" for run in speeds)
        ratios = (" / ".join(f"{run[row] / run[base]:.2f}" for run in speeds) for base in (0, 1))
        print(f"| {name} | {absolute} | {' | '.join(ratios)} |")


def main() -> None:
    print(f"{torch.cuda.get_device_name()}, cuDNN {torch.backends.cudnn.version()}; measured\n")
    time_quantize()
    print()
    time_attention()


if __name__ == "__main__":
    main()
