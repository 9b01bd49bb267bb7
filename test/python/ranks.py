"""One gloo rank of test_distributed.py: `ranks.py RANK FOLDER` saves its results in the folder."""

import datetime
import os
import sys
from pathlib import Path

import torch
import torch.distributed as dist

import fa4_mlir as fa4
import fa4_mlir.distributed as parallel
from guides import run_guide
from reference import gaussian, random_qkv

RANKS = 3
# Its members' numbers within it differ from their global ones.
PAIR = [0, 2]
SCORES = {"scale": 0.1, "softcap": 3.0}
# Batch, tokens, the ranks of its group, and keywords.
CASES = {
    "causal": (2, 6 * 35, range(RANKS), {"causal": True}),
    "dense": (1, 6 * 20, range(RANKS), {}),
    "pair": (1, 4 * 20, PAIR, {"causal": True, **SCORES}),
    "alone": (1, 2 * 20, [1], {"causal": True}),
    "window and sinks": (
        2,
        6 * 35,
        range(RANKS),
        {"causal": True, "window": (20, None), "sinks": gaussian(2, "f4", seed=6)},
    ),
    "documents": (1, 6 * 35, range(RANKS), {"causal": True, "cu_seqlens": [2, 50, 50, 190, 205]}),
    "documents both ways": (
        1,
        6 * 20,
        range(RANKS),
        {"window": (70, 25), "cu_seqlens": [0, 9, 120]},
    ),
}
# A chunk is whole tiles, so that the counters show no padding.
BALANCE_TOKENS = 2 * RANKS * 128
DROPOUT_TOKENS = 60


def inputs(batch, tokens):
    """dout, q, k and v."""
    return gaussian((batch, tokens, 2, 64), seed=3), *random_qkv(batch, tokens, tokens, dim=64)


def shards(batch, tokens, group=None):
    whole = (torch.from_numpy(x.astype("f4")).bfloat16() for x in inputs(batch, tokens))
    dout, *qkv = (parallel.shard(x, group=group) for x in whole)
    return dout, *(x.requires_grad_() for x in qkv)


def run_case(batch, tokens, members, options):
    group = dist.new_group(list(members))
    if dist.get_rank() not in members:
        return None
    dout, q, k, v = shards(batch, tokens, group)
    options, shared = dict(options), []
    if "cu_seqlens" in options:
        options["cu_seqlens"] = torch.tensor(options["cu_seqlens"], dtype=torch.int32)
    if "sinks" in options:
        options["sinks"] = torch.tensor(options["sinks"], requires_grad=True)
        shared.append(options["sinks"])
    with fa4.simulator("sm_90a") as simulator:
        out = parallel.attention(q, k, v, group=group, **options)
    out.backward(dout)
    assert simulator.warnings() == []
    for x in shared:
        dist.all_reduce(x.grad, group=group)
    whole = [parallel.unshard(x, group=group) for x in (out.detach(), q.grad, k.grad, v.grad)]
    return whole + [x.grad for x in shared]


def drop_weights():
    """The output and the gradients, with a V that shows which weights stayed."""
    torch.manual_seed(0)
    dout, q, k, _ = shards(1, DROPOUT_TOKENS)
    v = parallel.shard(torch.eye(DROPOUT_TOKENS, 64).bfloat16()[None, :, None]).requires_grad_()
    with fa4.simulator("sm_90a"):
        out = parallel.attention(q, k, v, dropout_p=0.5)
    out.backward(dout)
    return [parallel.unshard(x) for x in (out.detach(), q.grad, k.grad, v.grad)]


def count_flops(causal):
    dout, *qkv = shards(1, BALANCE_TOKENS)
    with fa4.simulator("sm_90a") as simulator:
        out = parallel.attention(*qkv, causal=causal)
        forward = simulator.counters()["mma_flops"]
        out.backward(dout)
        return forward, simulator.counters()["mma_flops"] - forward


def record_launches():
    """The kernels launched while each batch of transfers was in flight."""
    dout, *qkv = shards(1, 6 * 20)
    simulator, start_transfers, launches = fa4.simulator("sm_90a"), dist.batch_isend_irecv, []

    class Watched:
        def __init__(self, transfers):
            self.transfers, self.before = transfers, simulator.counters().get("launches", 0)

        def wait(self):
            launches.append(simulator.counters().get("launches", 0) - self.before)
            for transfer in self.transfers:
                transfer.wait()

    dist.batch_isend_irecv = lambda operations: [Watched(start_transfers(operations))]
    with simulator:
        parallel.attention(*qkv, causal=True).backward(dout)
    dist.batch_isend_irecv = start_transfers
    return launches


def refusals():
    x, outside = torch.zeros(1, 4, 2, 64, dtype=torch.bfloat16), dist.new_group([1])
    trained = x.clone().requires_grad_()
    calls = {
        "odd": lambda: parallel.attention(x[:, :3], x[:, :3], x[:, :3], causal=True),
        "packed": lambda: parallel.attention(x[0], x, x),
        "float32": lambda: parallel.attention(x.float(), x.float(), x.float()),
        "offsets": lambda: parallel.attention(x, x, x, cu_seqlens=torch.tensor([0, 13]).int()),
        "length": lambda: parallel.shard(x),
        "dim": lambda: parallel.shard(x, 4),
        "grad": lambda: parallel.unshard(trained),
        "group": lambda: parallel.shard(x, group=outside),
    }
    return errors_of(calls)


def disagreements():
    """Calls in which rank 1 differs from the others."""
    odd = dist.get_rank() == 1
    x = torch.zeros(2, 32, 2, 64, dtype=torch.bfloat16)
    other = x.view(1, 64, 2, 64) if odd else x

    def differentiate_another():
        outs = [parallel.attention(x.clone().requires_grad_(), x, x) for _ in range(2)]
        outs[odd].sum().backward()

    calls = {
        "shapes": lambda: parallel.attention(other, other, other),
        "dtypes": lambda: parallel.attention(*[x.half() if odd else x] * 3),
        "causal": lambda: parallel.attention(x, x, x, causal=odd),
        "scale": lambda: parallel.attention(x, x, x, scale=0.5 if odd else None),
        "documents": lambda: parallel.attention(
            x, x, x, cu_seqlens=torch.tensor([0, 5 + odd]).int()
        ),
        "one bad rank": lambda: parallel.attention(x, x, x[0] if odd else x),
        "gradients": lambda: parallel.attention(x.clone().requires_grad_(odd), x, x),
        "backward": differentiate_another,
        "unshard": lambda: parallel.unshard(other),
        "unshard's dim": lambda: parallel.unshard(x, 2 if odd else 1),
        "functions": lambda: parallel.unshard(x) if odd else parallel.attention(x, x, x),
    }
    return {chip: errors_of(calls, chip) for chip in ("sm_100a", "sm_90a")}


def errors_of(calls, chip="sm_90a"):
    errors = {}
    for name, call in calls.items():
        try:
            with fa4.simulator(chip):
                call()
        except (TypeError, ValueError) as error:
            errors[name] = f"{type(error).__name__}: {error}"
    return errors


def main(rank, folder):
    dist.init_process_group(
        "gloo",
        store=dist.FileStore(str(folder / "rendezvous"), RANKS),
        rank=rank,
        world_size=RANKS,
        timeout=datetime.timedelta(minutes=5),
    )
    # First, so that the rest shows that an error leaves no message in flight.
    results = {"refusals": refusals(), "disagreements": disagreements()}
    results |= {name: run_case(*case) for name, case in CASES.items()}
    results["positions"] = parallel.shard(torch.arange(12), 0).tolist()
    results["flops"] = {causal: count_flops(causal) for causal in (True, False)}
    results["launches"] = record_launches()
    results["dropout"] = drop_weights()
    guide = run_guide("context-parallel.md")
    results["guide"] = guide["whole"], guide["whole_out"]
    torch.save(results, folder / f"{rank}.pt")
    dist.destroy_process_group()


if __name__ == "__main__":
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    main(int(sys.argv[1]), Path(sys.argv[2]))
