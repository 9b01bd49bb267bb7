"""Breaks the synchronization of our own kernels, and expects the simulator to say so."""

import random
import re
from collections import Counter, defaultdict

import pytest

from kernels import KERNELS
from mutants import mutants_of
from redundancies import REDUNDANCIES

# Of each kernel.
SAMPLE = 16
SURVIVOR_SEEDS = 20
REPORTED, WRONG, REDUNDANT = VERDICTS = "reported", "wrong result", "redundant"


def judge(mutant):
    """Fails if a mutant passes that is not known to be sound."""
    kernel = mutant.kernel
    function = kernel.link(mutant.ptx())
    report, is_right = kernel.run(function, seed=0)
    if report:
        assert re.search(r"warp \d+ (of rank \d )?at PTX line \d+ \(\S+, from \S+:\d+\)", report), (
            report
        )
        return REPORTED
    if not is_right:
        # It reads a slot that is ready and stays put, but holds another tile. That is no hazard.
        assert mutant.kind == "alter ring index", str(mutant)
        return WRONG

    assert any(redundancy.covers(mutant) for redundancy in REDUNDANCIES), str(mutant)
    trapped, _ = kernel.run(kernel.link(mutant.probe()), seed=0)
    assert trapped, f"no problem reaches {mutant}"
    for seed in range(1, SURVIVOR_SEEDS):
        assert kernel.run(function, seed) == (None, True), f"{mutant}, seed {seed}"
    return REDUNDANT


@pytest.mark.parametrize("kernel", KERNELS, ids=str)
def test_a_sample(kernel):
    assert kernel.run(kernel.link(kernel.ptx), seed=0) == (None, True)
    sample = random.Random(0).sample(list(mutants_of(kernel)), SAMPLE)
    assert Counter(map(judge, sample))[REPORTED] >= 0.8 * SAMPLE


def test_all(request, capsys):
    if not request.config.getoption("all_mutants", default=False):
        pytest.skip("takes minutes: run `make test-mutants`")
    by_kind, survivors = defaultdict(Counter), []
    for kernel in KERNELS:
        for mutant in mutants_of(kernel):
            verdict = judge(mutant)
            by_kind[mutant.kind][verdict] += 1
            survivors += [mutant] * (verdict == REDUNDANT)
    total = sum(by_kind.values(), Counter())

    with capsys.disabled():
        print(f"\n| counted | {' | '.join(VERDICTS)} |\n|---|---|---|---|")
        for kind, counts in [*sorted(by_kind.items()), ("all", total)]:
            print(f"| {kind} | {' | '.join(str(counts[verdict]) for verdict in VERDICTS)} |")
    assert total[REPORTED] >= 0.95 * total.total()
    assert [x.reason for x in REDUNDANCIES if not any(map(x.covers, survivors))] == []
