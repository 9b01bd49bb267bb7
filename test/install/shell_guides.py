"""Runs the commands of a page in docs/."""

import os
import re
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[2]
BUILD = ROOT / "build"


def llvm_tools():
    cache = (BUILD / "CMakeCache.txt").read_text()
    return Path(re.search(r"^MLIR_DIR:\w+=(.*)", cache, re.MULTILINE)[1]).parents[2] / "bin"


def run_shell_guide(name, folder):
    """Runs in `folder` as if that were the checkout, and returns the output.

    A block that starts with a path in a comment is written to that file.
    """
    for shared in "build", "examples":
        (folder / shared).symlink_to(ROOT / shared)
    commands = []
    text = (ROOT / "docs" / name).read_text()
    for language, block in re.findall(r"^```(\w+)\n(.*?)^```", text, re.MULTILINE | re.DOTALL):
        if language == "sh":
            commands.append(block)
        elif named := re.match(r"(?:#|//) (\w+/[\w.]+)\n", block):
            (folder / named[1]).parent.mkdir(exist_ok=True)
            (folder / named[1]).write_text(block)
    path = os.pathsep.join(map(str, [BUILD / "bin", llvm_tools(), os.environ["PATH"]]))
    return subprocess.run(
        ["bash", "-euo", "pipefail", "-c", "".join(commands)],
        cwd=folder,
        env=os.environ | {"PATH": path, "VIRTUAL_ENV": str(ROOT / ".venv")},
        text=True,
        stdout=subprocess.PIPE,
        check=True,
    ).stdout
