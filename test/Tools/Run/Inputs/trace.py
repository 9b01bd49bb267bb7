"""Checks that a trace is in Chrome's format, as Perfetto wants it, and sums up its MMAs."""

import json
import math
import re
import sys
from pathlib import Path

events = json.loads(Path(sys.argv[1]).read_text())["traceEvents"]
ends = {(e["pid"], e["tid"]): 0 for e in events if e["name"] == "thread_name"}
volume = 0
for event in (e for e in events if e["ph"] != "M"):
    track, begin = (event["pid"], event["tid"]), round(1000 * event["ts"])
    assert event["ph"] == "X" and event["dur"] > 0, event
    assert begin >= ends[track], f"slices of a track may not overlap: {event}"
    ends[track] = begin + round(1000 * event["dur"])
    if event["cat"] == "mma":
        volume += math.prod(map(int, re.findall(r"\d+", event["name"])))
print(f"{len(ends)} tracks, {volume / 128**3:g} products of 128 x 128 x 128")
