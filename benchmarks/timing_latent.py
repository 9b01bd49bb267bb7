"""Estimates how fast a B200 runs latent decode: batch 128, 128 heads, 32K keys. Needs no GPU."""

from functools import partial

import torch

import fa4_mlir as fa4
from latent_cases import DIM, DIM_V, Case
from timing import B200, time_launches

GPU, SMS, GIGAHERTZ = B200
CASE = Case(128, 1, 128, 32768, page_size=64)


def estimate(case: Case) -> list[int]:
    """The clocks of each launch. Every page holds the same keys, as only a sample is run."""
    pages = case.batch * case.keys // case.page_size
    q = torch.randn(case.batch, case.queries, case.heads, DIM, dtype=torch.bfloat16)
    k = torch.randn(1, case.page_size, 1, DIM, dtype=torch.bfloat16).repeat(pages, 1, 1, 1)
    indices = {
        "page_table": torch.randperm(pages).view(case.batch, -1).int(),
        "kv_lengths": torch.full((case.batch,), case.keys, dtype=torch.int32),
    }
    with fa4.simulator("sm_100a", sms=SMS):
        reports = time_launches(partial(fa4.attention, q, k, k[..., :DIM_V], **indices))
    return [report["estimated_clocks"] for report in reports]


def main() -> None:
    torch.manual_seed(0)
    clocks = estimate(CASE)
    rate = CASE.flops * GIGAHERTZ / 1e3 / sum(clocks)
    print(f"{GPU}, estimated: {rate:.0f} TFLOP/s, in launches of {clocks} clocks")


if __name__ == "__main__":
    main()
