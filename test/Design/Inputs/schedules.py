"""Compiles one attention under many schedules, and runs each against the reference.

Usage: schedules.py CHIP FILE

Each `// CASE: fields` line of FILE takes the place of FIELDS in turn.
"""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

# One SM takes every work item, and seven key tiles go round every ring.
SIZES = ["--queries=520", "--keys=420"]
ENVIRONMENT = {**os.environ, "FA4_SIM_SMS": "1"}


def main(chip: str, path: str) -> None:
    template = Path(path).read_text()
    cases: dict[bytes, str] = {}
    for seed, fields in enumerate(re.findall(r"^// CASE: (.*)", template, re.MULTILINE)):
        print(fields, flush=True)
        with tempfile.NamedTemporaryFile("w", suffix=".mlir") as file:
            file.write(template.replace("FIELDS", fields))
            file.flush()
            ptx = subprocess.check_output(["fa4-opt", file.name, f"--chip={chip}", "--emit=ptx"])
            if ptx in cases:
                sys.exit(f"the PTX is the same as with {cases[ptx]}")
            cases[ptx] = fields
            run = ["fa4-run", file.name, f"--chip={chip}", "--simulate", "--check", *SIZES]
            subprocess.run(run, check=True, env={**ENVIRONMENT, "FA4_SIM_SEED": str(seed)})
    if not cases:
        sys.exit(f"{path} has no cases")


if __name__ == "__main__":
    main(*sys.argv[1:])
