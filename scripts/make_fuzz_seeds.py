"""Writes a corpus and a dictionary for the PTX fuzzer.

A whole kernel is too long to mutate well, so each opcode that our compiler emits
becomes a module of one instruction. So do those of the foreign kernels, if their
tests have run, and the simulator's other instructions get made-up operands.
"""

import argparse
import hashlib
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
SIMULATOR = ROOT / "lib/Simulator"
CHIPS = ("sm_90a", "sm_100a")

REGISTER_TYPES = {"p": "pred", "rs": "b16", "r": "b32", "rd": "b64"}
STATEMENT = re.compile(r"^\s*((?:@\S+\s+)?([a-z][\w.:]*)(?:\s[^;]*)?;)", re.MULTILINE)
OPERANDS = ["_", "!%p1", "%r1|%p1", "{%r1,%r2}", "[%rd1+8]", "[s]", "L", "%tid.x", "0f3F800000"]
NUMBERS = ["0", "-1", "255", "65536", "2147483648", "4294967295", "0xFFFFFFFFFFFFFFFF", "1e308"]

# What compilers emit around instructions.
DIRECTIVES = """.version 8.8
.target sm_100a, debug
.address_size 64
.extern .shared .align 1024 .b8 dynamic[];
.global .align 4 .f32 table[2][2] = {1.5, -0f3F800000};
.func (.param .b32 r) f(.param .b32 a) { .reg .b32 x; ld.param.b32 x, [a]; ret; }
.visible .entry k(.param .u64 .ptr .global .align 16 p) .reqntid 128, 1 .minnctapersm 1
.maxnreg 64 .explicitcluster .reqnctapercluster 2 {
.reg .b32 %r<4>; .local .b8 stack[8]; .pragma "nounroll";
.loc 1 9 3, function_name name+1, inlined_at 1 2 3
A: T: .branchtargets A, B; brx.idx %r0, T;
B: { .param .b32 a; .param .b32 r; call.uni (r), f, (a); } /* done */ ret; }
.file 1 "k.mlir", 1, 2
.section .debug_str { name: .b8 0 }
"""


def compiled_modules() -> Iterator[str]:
    for example in sorted(ROOT.glob("examples/*.mlir")):
        for chip in CHIPS:
            command = [ROOT / "build/bin/fa4-opt", example, f"--chip={chip}", "--emit=ptx"]
            yield subprocess.run(command, check=True, text=True, stdout=subprocess.PIPE).stdout
    for folder in ("triton-cache", "flash-attention-4"):
        for pattern in ("*.ptx", "*/*.ptx"):
            yield from map(Path.read_text, sorted((ROOT / "build" / folder).glob(pattern)))


def small_module(chip: str, statement: str) -> str:
    statement = re.sub(r"\$\w+", "L", re.sub(r"\s+", " ", statement))
    statement = re.sub(r"(%(?:p|rs|rd|r))\d*(\d)", r"\1\2", statement)
    registers = "".join(f".reg .{type} %{name}<10>;" for name, type in REGISTER_TYPES.items())
    header = f".version 8.8 .target {chip} .address_size 64"
    return f"{header} .entry k{{.shared .b8 s[8];{registers}L:{statement}}}"


def source_strings(pattern: str) -> list[str]:
    sources = "".join(map(Path.read_text, sorted(SIMULATOR.glob("[IP]*/*.cpp"))))
    return sorted(set(re.findall(pattern, sources)))


def seeds() -> list[str]:
    by_opcode = {
        name: small_module("sm_100a", f"{name}.b32 %r1,%r2,%r3;")
        for name in source_strings(r'\{"([\w.:]+)",\s+decode')
    }
    for text in compiled_modules():
        (chip,) = re.findall(r"^\.target (\w+)", text, re.MULTILINE)
        for statement, opcode in STATEMENT.findall(text):
            by_opcode[opcode] = small_module(chip, statement)
    return [DIRECTIVES, *by_opcode.values()]


def dictionary() -> list[str]:
    names = source_strings(r'"([%.]?[a-zA-Z0-9][\w.:]*)"')
    words = [name if name[0] in "%." else f".{name}" for name in names]
    return words + [form for text in OPERANDS + NUMBERS for form in (text, f",{text}")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="gets corpus/ and ptx.dict")
    folder = parser.parse_args().folder
    (folder / "corpus").mkdir(parents=True, exist_ok=True)
    for seed in seeds():
        (folder / "corpus" / hashlib.sha1(seed.encode()).hexdigest()).write_text(seed)
    (folder / "ptx.dict").write_text("".join(f'"{word}"\n' for word in dictionary()))


if __name__ == "__main__":
    main()
