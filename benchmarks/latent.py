"""Times latent, sparse and wide attention, as replays of CUDA graphs. The method is method.py's."""

from functools import partial

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

import fa4_mlir as fa4
from caches import check_rows, describe_gpu, reference
from latent_cases import Case, Operands
from low_precision import gaussian
from method import milliseconds, replay_microseconds
from peers import import_flash

SUITE = [Case(64, 1, 16, 8192), Case(64, 1, 128, 8192)]
NEAR_THE_SUITE = [
    Case(64, 2, 128, 8192),
    Case(64, 1, 64, 8192),
    Case(4, 1, 128, 32768),
    Case(128, 1, 32, 2048, page_size=64),
]
SPARSE = {
    "prefill, bf16": Case(1, 4096, 128, 8192, chosen=2048, page_size=None),
    "decode, rows of 656 bytes": Case(128, 2, 128, 8192, "fp8_block", 2048, 64),
}


def time_decode(case: Case) -> None:
    operands = Operands(case)
    calls = {"bf16": operands.ours()}
    calls |= {x: Operands(case._replace(format=x)).ours() for x in ("fp8", "nvfp4")}
    if module := import_flash("FlashAttention-3"):
        calls["FA3"] = operands.flash_attention_3(module)
    times = zip(calls, replay_microseconds(*calls.values()), strict=True)
    cells = (f"{name} {us:.0f} µs, {case.flops / us / 1e6:.0f} TFLOP/s" for name, us in times)
    print(f"{case[:4]}: {'; '.join(cells)}", flush=True)


def time_sparse(name: str, case: Case) -> None:
    cases = case, case._replace(keys=10 * case.keys)
    short, long = replay_microseconds(*(Operands(x).ours() for x in cases))
    print(
        f"sparse {name}: {short:.0f} µs, {case.flops / short / 1e6:.0f} TFLOP/s; "
        f"{long / short:.2f} times that with ten times the context",
        flush=True,
    )


def sdpa(backend: SDPBackend, *qkv: torch.Tensor) -> torch.Tensor:
    with sdpa_kernel(backend):
        heads_first = (x.transpose(1, 2) for x in qkv)
        return torch.nn.functional.scaled_dot_product_attention(*heads_first, is_causal=True)


def time_wide(batch: int = 4, tokens: int = 8192, heads: int = 4, dim: int = 512) -> None:
    q, k, v = qkv = [gaussian(batch, tokens, heads, dim) for _ in range(3)]
    calls = {"fa4": partial(fa4.attention, *qkv, causal=True)}
    check_rows("fa4 at dim 512", calls["fa4"]()[0, -1:], reference(q[0, -1:], k, v))
    for name in "CUDNN_ATTENTION", "FLASH_ATTENTION", "EFFICIENT_ATTENTION", "MATH":
        call = partial(sdpa, getattr(SDPBackend, name), *qkv)
        try:
            call()
            calls[name] = call
        except RuntimeError:
            print(f"SDPA's {name} does not take dim {dim}")
    flops = 2 * batch * heads * tokens**2 * dim
    for name, ms in zip(calls, milliseconds(*calls.values()), strict=True):
        print(f"causal dim {dim}, {name}: {ms:.2f} ms, {flops / ms / 1e9:.0f} TFLOP/s")


def main() -> None:
    torch.manual_seed(0)
    print(describe_gpu(), "\nLatent decode, by batch, queries, heads and keys", flush=True)
    for case in *SUITE, *NEAR_THE_SUITE:
        time_decode(case)
    for name, case in SPARSE.items():
        time_sparse(name, case)
    time_wide()


if __name__ == "__main__":
    main()
