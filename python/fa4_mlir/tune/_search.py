"""Climbs from a schedule to the best one near it."""

import json
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

from . import _moves, _table
from ._table import Entry
from ._trials import Binary, TrialError, Trials

# A smaller gain is noise, in a measurement or in the estimate.
_LEAST_GAIN = 0.01
_CORES = len(os.sched_getaffinity(0))


class Search:
    def __init__(self, trials: Trials, entries: list[Entry], limit: int) -> None:
        """It times at most `limit` candidates for each kernel."""
        self._trials, self._limit = trials, limit
        self.entries = entries
        binary = trials.compile(entries)
        self._seen, self._warnings = {binary.digest}, binary.warnings
        trials.check(entries)
        self.first_time = self.time = trials.time(entries)

    def describe(self, time: float) -> str:
        if self._trials.is_measured:
            return f"a measured {time:.1f} microseconds"
        return f"an estimated {time:.0f} clocks"

    def improve(self, entry: Entry) -> Iterator[None]:
        """Pauses after each gain, which `entries` then holds."""
        tried, timed = [entry["choices"]], 0
        while timed < self._limit:
            start = entry["choices"]
            moves = (m for m in _moves.moves(start) if _moves.apply(start, m) not in tried)
            batch = list(islice(moves, min(_CORES, self._limit - timed)))
            if not batch:
                return
            candidates = [entry | {"choices": _moves.apply(start, move)} for move in batch]
            tables = [_table.with_entry(self.entries, candidate) for candidate in candidates]
            # All are ready before any is timed, so that timing has the machine to itself.
            with ThreadPoolExecutor(len(tables)) as pool:
                binaries = [pool.submit(self._prepare, table) for table in tables]

            for move, candidate, table, binary in zip(
                batch, candidates, tables, binaries, strict=True
            ):
                tried.append(candidate["choices"])
                print(f"  {json.dumps(move)}: ", end="", flush=True)
                try:
                    time = self._time(table, binary.result())
                except TrialError as error:
                    print(f"skipped: {str(error).rpartition('error: ')[2]}")
                    continue
                timed += 1
                is_gain = self._is_gain(time)
                print(f"{self.describe(time)}, {time / self.time - 1:+.1%}{', kept' * is_gain}")
                if is_gain:
                    note = f"{self.describe(time)}, from {self.first_time:.0f}"
                    entry, self.time = candidate | {"note": note}, time
                    self.entries = _table.with_entry(self.entries, entry)
                    yield
                    break

    def _is_gain(self, time: float) -> bool:
        return time < self.time * (1 - _LEAST_GAIN)

    def _require_new(self, binary: Binary) -> None:
        if binary.digest in self._seen:
            raise TrialError("the same code as before")

    def _prepare(self, entries: list[Entry]) -> Binary:
        binary = self._trials.compile(entries)
        self._require_new(binary)
        if binary.warnings > self._warnings:
            raise TrialError("ptxas warns of spills or of serialized products")
        self._trials.check(entries)
        return binary

    def _time(self, entries: list[Entry], binary: Binary) -> float:
        self._require_new(binary)
        self._seen.add(binary.digest)
        time = self._trials.time(entries)
        if self._trials.is_measured and self._is_gain(time):
            # A gain must be right on the GPU too, and more than luck.
            self._trials.check_on_gpu(entries)
            time = max(time, self._trials.time(entries))
        return time
