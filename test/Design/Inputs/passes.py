"""Checks that each pass has a lit test that runs it alone.

Usage: passes.py REFERENCE TESTS
"""

import re
import sys
from pathlib import Path


def main(reference: str, tests: str) -> None:
    passes = set(re.findall(r"^## `-([\w-]+)`", Path(reference).read_text(), re.MULTILINE))
    alone = set()
    for path in [*Path(tests).rglob("*.mlir"), *Path(tests).rglob("*.test")]:
        text = re.sub(r"\\\n.*?RUN:", "", path.read_text())
        for command in re.findall(r"RUN:.*?fa4-opt([^|\n]*)", text):
            named = set(re.findall(r"fa4-[\w-]+", command))
            if len(named) == 1:
                alone |= named
    if not passes or passes - alone:
        sys.exit(f"no test runs these alone: {sorted(passes - alone)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
