"""Climbs from a schedule to the best one near it."""

import json
from collections.abc import Iterator

from . import _moves, _table
from ._table import Entry
from ._trials import TrialError, Trials

# A smaller gain is noise, in a measurement or in the estimate.
_LEAST_GAIN = 0.01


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
            candidates = (
                (move, _moves.apply(entry["choices"], move))
                for move in _moves.moves(entry["choices"])
            )
            move, choices = next(((m, c) for m, c in candidates if c not in tried), (None, None))
            if choices is None:
                return
            tried.append(choices)
            candidate = entry | {"choices": choices}
            print(f"  {json.dumps(move)}: ", end="", flush=True)
            try:
                time = self._try(_table.with_entry(self.entries, candidate))
            except TrialError as error:
                print(f"skipped: {str(error).rpartition('error: ')[2]}")
                continue
            timed += 1
            is_gain = time < self.time * (1 - _LEAST_GAIN)
            print(f"{self.describe(time)}, {time / self.time - 1:+.1%}{', kept' * is_gain}")
            if is_gain:
                note = f"{self.describe(time)}, from {self.first_time:.0f}"
                entry, self.time = candidate | {"note": note}, time
                self.entries = _table.with_entry(self.entries, entry)
                yield

    def _try(self, entries: list[Entry]) -> float:
        binary = self._trials.compile(entries)
        if binary.digest in self._seen:
            raise TrialError("the same code as before")
        self._seen.add(binary.digest)
        if binary.warnings > self._warnings:
            raise TrialError("ptxas warns of spills or of serialized products")
        self._trials.check(entries)
        return self._trials.time(entries)
