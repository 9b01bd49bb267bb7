"""Checks that a compilation can stop after any pass and resume from the printed text.

Usage: resume.py CHIP FILE
"""

import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

# The kernels are finished where the passes over host code begin.
FIRST_HOST_PASS = "fa4-embed-kernels"


def opt(text: str, *flags: str) -> str:
    command = ["fa4-opt", *flags]
    return subprocess.run(command, input=text, stdout=subprocess.PIPE, text=True, check=True).stdout


def kernel_passes(chip: str) -> Iterator[tuple[str, str]]:
    """The name of each pass of the real pipeline, and a pipeline of that pass alone."""
    command = ["fa4-opt", f"--fa4-pipeline=chip={chip} cubin=false", "--dump-pass-pipeline"]
    dump = subprocess.run(command, input="", capture_output=True, text=True, check=True).stderr
    nesting: list[str] = []
    tokens = re.finditer(
        r"([\w.]+\()|(\))|([\w-]+)(\{.*?\})?", dump[dump.index("builtin.module") :]
    )
    for token in tokens:
        opens, closes, name, _ = token.groups()
        if opens:
            nesting.append(opens)
        elif closes:
            nesting.pop()
        elif name == FIRST_HOST_PASS:
            return
        else:
            yield name, "".join(nesting) + token[0] + ")" * len(nesting)
    sys.exit(f"the pipeline has no {FIRST_HOST_PASS}")


def main(chip: str, path: str) -> None:
    text = Path(path).read_text()
    expected = opt(text, f"--chip={chip}", "--emit=ptx")
    for name, pipeline in kernel_passes(chip):
        # Every pass starts from text, so the last one has resumed at all the stops.
        before, text = text, opt(text, f"--pass-pipeline={pipeline}")
        # Once there are kernels, they name the chip.
        flags = [] if "gpu.module" in text else [f"--chip={chip}"]
        if text != before and opt(text, "--emit=ptx", *flags) != expected:
            sys.exit(f"resuming after {name} gives different PTX")
        print(f"same PTX after {name}")


if __name__ == "__main__":
    main(*sys.argv[1:])
