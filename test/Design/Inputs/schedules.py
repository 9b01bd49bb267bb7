"""Compiles one attention under many schedules, and runs each against the reference.

Usage: schedules.py CHIP FILE [SMS]

Each `// CASE: fields` line of FILE takes the place of FIELDS in turn, as does each
`// CASE CHIP:` line. If there are `// WITH: fields` lines, every case runs with each of them.
"""

import itertools
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

# By default one SM takes every work item, and seven key tiles go round every ring.
SIZES = ["--queries=520", "--keys=420"]


def list_cases(template: str, chip: str) -> list[str]:
    cases = re.findall(rf"^// CASE(?: {chip})?: (.*)", template, re.MULTILINE)
    additions = re.findall(r"^// WITH: (.*)", template, re.MULTILINE)
    return [", ".join(pair) for pair in itertools.product(additions, cases)] or cases


def main(chip: str, path: str, sms: str = "1") -> None:
    template = Path(path).read_text()
    cases: dict[bytes, str] = {}
    for seed, fields in enumerate(list_cases(template, chip)):
        print(fields, flush=True)
        with tempfile.NamedTemporaryFile("w", suffix=".mlir") as file:
            file.write(template.replace("FIELDS", fields))
            file.flush()
            ptx = subprocess.check_output(["fa4-opt", file.name, f"--chip={chip}", "--emit=ptx"])
            if ptx in cases:
                sys.exit(f"the PTX is the same as with {cases[ptx]}")
            cases[ptx] = fields
            run = ["fa4-run", file.name, f"--chip={chip}", "--simulate", "--check", *SIZES]
            seeded = {"FA4_SIM_SMS": sms, "FA4_SIM_SEED": str(seed)}
            subprocess.run(run, check=True, env={**os.environ, **seeded})
    if not cases:
        sys.exit(f"{path} has no cases")


if __name__ == "__main__":
    main(*sys.argv[1:])
