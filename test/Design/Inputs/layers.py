"""Checks that the subfolders of a folder include each other in no cycle.

Usage: layers.py FOLDER
"""

import re
import sys
from graphlib import TopologicalSorter
from pathlib import Path


def main(root: str) -> None:
    folders = {path.name: path for path in Path(root).iterdir() if path.is_dir()}
    graph = {}
    for name, folder in folders.items():
        text = "".join(path.read_text() for path in folder.iterdir())
        included = set(re.findall(r'^#include "(\w+)/', text, re.MULTILINE))
        graph[name] = included & folders.keys() - {name}
    print(*TopologicalSorter(graph).static_order())


if __name__ == "__main__":
    main(*sys.argv[1:])
