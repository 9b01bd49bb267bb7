"""Runs a seeded sample of FlashAttention's own tests through fa4's functions. It needs a GPU.

    python scripts/sample_flash_attention_tests.py <a checkout of Dao-AILab/flash-attention>

Each test gets a share of the sample in proportion to its size, or else a minimum. Its cases
are drawn uniformly. One that skips itself or is excepted is counted, and another is drawn.
"""

import argparse
import collections
import contextlib
import functools
import importlib.util
import io
import math
import multiprocessing
import random
import sys
import traceback
import types
from concurrent.futures import FIRST_COMPLETED, ProcessPoolExecutor, wait
from pathlib import Path

import pytest
import torch

FILES = {
    "2": "tests/test_flash_attn.py",
    "3": "hopper/test_flash_attn.py",
    "4": "tests/cute/test_flash_attn.py",
}
MINIMUM = 6
# Whole tests that are excepted, and why.
EXCEPTED = {
    "test_flash3_bw_compatibility": "the schemas of its C++ ops",
    "test_flash_attn_generator_arg_must_be_none": "its C++ functions",
    "test_flash_attn_invalid_head_dim": "the error for dims that fa4 computes",
    "test_flash_attn_kvcache_paged_block_table_bounds": "an error that waits for the GPU",
    "test_flash_attn_varlen_paged_kv_num_splits": "a private function",
    "test_flash_attn_bwd_preallocated_outputs": "a private function",
}
# It takes 70 GiB, so only one runs at a time.
GREEDY = "3", "test_flash_attn_race_condition"


class Excepted(Exception):
    pass


def private(reason):
    def refuse(*arguments, **keywords):
        raise Excepted(reason)

    return refuse


def stand_in(name, source=None, folder=None, **others):
    """Makes the module `name` from one of ours, with any submodules from the checkout."""
    module = sys.modules[name] = types.ModuleType(name)
    module.__path__ = [str(folder)] if folder else []
    public = {x: y for x, y in vars(source).items() if not x.startswith("_")} if source else {}
    vars(module).update(public, **others)


@functools.cache
def load(checkout, version):
    """The test module, in which only the references and the helpers are FlashAttention's."""
    from fa4_mlir import flash_attn, flash_attn_interface
    from fa4_mlir.flash_attn.cute import interface

    if "flash_attn" not in sys.modules:
        hidden = private("a private function")
        stand_in("flash_attn", flash_attn, checkout / "flash_attn")
        stand_in("flash_attn.flash_attn_interface", _get_block_size_n=hidden, USE_TRITON_ROCM=False)
        stand_in("flash_attn_interface", flash_attn_interface)
        stand_in("flash_attn.cute", folder=checkout / "flash_attn/cute")
        stand_in("flash_attn.cute.cache_utils", JITCache=hidden)
        names = "_flash_attn_fwd", "_flash_attn_bwd", "_flash_attn_bwd_sparse_mla"
        stand_in("flash_attn.cute.interface", interface, **dict.fromkeys(names, hidden))
        sys.path.append(str(checkout / "hopper"))
    spec = importlib.util.spec_from_file_location(f"tests{version}", checkout / FILES[version])
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.convert_flash_attn_S_to_softmax = private("its encoding of the dropout mask")
    return module


def marks(test, name):
    return [mark for mark in getattr(test, "pytestmark", []) if mark.name == name]


def count_cases(test):
    return math.prod(len(mark.args[1]) for mark in marks(test, "parametrize"))


def find_case(test, number):
    case = {}
    for mark in marks(test, "parametrize"):
        names, values = [x.strip() for x in mark.args[0].split(",")], mark.args[1]
        number, digit = divmod(number, len(values))
        case |= zip(names, values[digit] if len(names) > 1 else [values[digit]], strict=True)
    return case


def run(checkout, version, name, number):
    """Returns the outcome, and what there is to say of it."""
    test = getattr(load(checkout, version), name)
    case = find_case(test, number)
    if any(mark.args[0] for mark in marks(test, "skipif")):
        return "skipped", ""
    if name in EXCEPTED:
        return "excepted", EXCEPTED[name]
    if case.get("cumsum_mode", "").startswith("metadata"):
        return "excepted", "the fields of its scheduler's metadata"
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            test(**case)
        torch.cuda.synchronize()
    except (pytest.skip.Exception, pytest.xfail.Exception):
        return "skipped", ""
    except Excepted as error:
        return "excepted", str(error)
    except (Exception, pytest.fail.Exception) as error:
        outcome = "out of memory" if "out of memory" in str(error) else "failed"
        return outcome, f"{case}\n{traceback.format_exc(limit=-3)}"
    return "passed", ""


def run_and_free(*arguments):
    try:
        return run(*arguments)
    finally:
        torch.cuda.empty_cache()


def plan(options):
    """For each test, its cases in the order of drawing, and how many of them are to run."""
    draws = {}
    for version in options.versions:
        tests = {
            name: count_cases(test)
            for name, test in vars(load(options.checkout, version)).items()
            if name.startswith("test_") and options.only in name
        }
        for name, cases in tests.items():
            share = max(math.ceil(options.cases * cases / sum(tests.values())), MINIMUM)
            generator = random.Random(f"{options.seed} {version} {name}")
            draws[version, name] = generator.sample(range(cases), min(cases, 50 * share)), share
    return draws


def sample(options, tally):
    def pool(workers):
        return ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"))

    draws, running, cramped = plan(options), {}, []
    with pool(options.jobs) as shared, pool(1) as alone:

        def start(test):
            if draws[test][0]:
                job = *test, draws[test][0].pop()
                lane = alone if test == GREEDY else shared
                running[lane.submit(run_and_free, options.checkout, *job)] = job

        tests = [test for test, (_, share) in draws.items() for _ in range(share)]
        for test in random.Random(0).sample(tests, len(tests)):
            start(test)
        while running:
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                job, (outcome, text) = running.pop(future), future.result()
                if outcome == "out of memory":
                    cramped.append(job)
                    continue
                tally(job, outcome, text)
                if outcome in ("skipped", "excepted"):
                    start(job[:2])
        while cramped:
            job = cramped.pop()
            outcome, text = alone.submit(run_and_free, options.checkout, *job).result()
            tally(job, outcome, text)
            if outcome in ("skipped", "excepted") and draws[job[:2]][0]:
                cramped.append((*job[:2], draws[job[:2]][0].pop()))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--versions", nargs="+", choices=FILES, default=list(FILES))
    parser.add_argument("--cases", type=int, default=500, help="for each file")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", help="a part of the names of the tests to run")
    parser.add_argument("--jobs", type=int, default=multiprocessing.cpu_count())
    options = parser.parse_args()
    counts = collections.defaultdict(collections.Counter)

    def tally(job, outcome, text):
        counts[job[0]][f"excepted for {text}" if outcome == "excepted" else outcome] += 1
        print(outcome, *job, text, flush=True)

    try:
        sample(options, tally)
    finally:
        for version, outcomes in sorted(counts.items()):
            print(f"FlashAttention-{version}: {dict(outcomes)}")
    sys.exit(any(x["failed"] or x["out of memory"] for x in counts.values()))


if __name__ == "__main__":
    main()
