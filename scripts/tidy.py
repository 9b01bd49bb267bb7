"""Runs clang-tidy on the built C++ files that have not already passed as they are.

A pass is remembered under ~/.cache/fa4/tidy by a hash of all that decides it:
the file, the project's headers that it includes, its compile command, the
configuration and clang-tidy's version. The hash is the same in every clone.
"""

import argparse
import hashlib
import json
import os
import subprocess
import sys
from collections.abc import Container
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

TIDY = "clang-tidy-22"
ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build"
STAMPS = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "fa4", "tidy")


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, text=True, stdout=subprocess.PIPE).stdout


def compile_commands() -> dict[Path, str]:
    entries = json.loads((BUILD / "compile_commands.json").read_text())
    commands = {Path(entry["file"]).resolve(): entry["command"] for entry in entries}
    return {file: command for file, command in commands.items() if BUILD not in file.parents}


def project_dependencies(sources: Container[Path]) -> dict[Path, list[Path]]:
    """What each source included from the checkout, itself and generated files too."""
    dependencies = {}
    for record in output_of("ninja", "-C", BUILD, "-t", "deps").split("\n\n"):
        names = [line.strip() for line in record.strip().splitlines()[1:]]
        files = [(BUILD / name).resolve() for name in names if not is_system_header(name)]
        dependencies |= {file: files for file in files if file in sources}
    return dependencies


def is_system_header(name: str) -> bool:
    return name.startswith("/usr/") and not name.startswith(str(ROOT))


def fingerprint(settings: list[str], files: list[Path]) -> str:
    sources = [file for file in sorted(files) if file.suffix != ".pch"]
    parts = settings + [f"{file}\n{file.read_text()}" for file in sources]
    return hashlib.sha256("\0".join(parts).replace(str(ROOT), "").encode()).hexdigest()


def check(file: Path, stamp: Path) -> bool:
    result = subprocess.run([TIDY, "--quiet", "-p", BUILD, file], text=True, capture_output=True)
    if result.returncode == 0:
        stamp.touch()
    else:
        print(result.stdout + result.stderr, flush=True)
    return result.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description="Runs clang-tidy on changed C++ files.")
    parser.add_argument("files", nargs="*", type=Path, help="the default is all of them")
    parser.add_argument("--jobs", type=int, default=2)
    arguments = parser.parse_args()

    commands = compile_commands()
    dependencies = project_dependencies(commands)
    files = [file.resolve() for file in arguments.files] or sorted(commands)
    if unbuilt := [str(file) for file in files if file not in dependencies]:
        parser.error(f"expected files that `make build` compiled, but got {', '.join(unbuilt)}")

    version = output_of(TIDY, "--version").splitlines()[0]
    configuration = (ROOT / ".clang-tidy").read_text()
    stamps = {
        file: STAMPS / fingerprint([version, configuration, commands[file]], dependencies[file])
        for file in files
    }
    stale = {file: stamp for file, stamp in stamps.items() if not stamp.exists()}
    print(f"clang-tidy: checking {len(stale)} of {len(files)} files", flush=True)

    STAMPS.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(arguments.jobs) as pool:
        passed = list(pool.map(check, stale, stale.values()))
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
