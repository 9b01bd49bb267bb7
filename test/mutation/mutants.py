"""Makes the faulty versions of a kernel, each with one change.

Most are edits to one line of the PTX. A ring index or a release is many instructions, so those
are edits to the fa4_pipe op that the instructions come from.
"""

import re
from dataclasses import dataclass

from kernels import Kernel, lower
from program import Instruction, read_instructions, read_ops

DELETIONS = {
    "delete mbarrier wait": r"mbarrier\.(try|test)_wait",
    "delete mbarrier arrive": r"mbarrier\.arrive",
    "delete named barrier": r"bar(rier)?\.(cta\.)?(sync|arrive)",
    "delete cluster barrier": r"barrier\.cluster",
    "delete warp barrier": r"bar\.warp\.sync",
    "delete wgmma commit or wait": r"wgmma\.(commit|wait)_group",
    "delete wgmma fence": r"wgmma\.fence",
    "delete tcgen05 commit": r"tcgen05\.commit",
    "delete tcgen05 wait": r"tcgen05\.wait",
    "delete tcgen05 fence": r"tcgen05\.fence",
    "delete bulk commit or wait": r"cp\.async\.bulk\.(commit|wait)_group",
    "delete proxy or init fence": r"fence\.",
}

# Each alters the last operand.
ALTERATIONS = [
    ("flip parity", r"mbarrier\.try_wait\.parity", "xor.b32", [1]),
    ("alter arrival count", r"mbarrier\.init", "add.s32", [1, -1]),
    ("alter arrival count", r"bar(rier)?\.(sync|arrive)\s.*,", "add.s32", [32, -32]),
    ("alter byte count", r"mbarrier\.arrive\.expect_tx", "add.s32", [16, -16]),
    ("signal another CTA", r"mapa\.", "xor.b32", [1]),
    ("signal another CTA", r"tcgen05\.commit.*multicast", "xor.b16", [1, 2]),
]

_READERS = (
    "read",
    "read_across",
    "read_transposed",
    "read_item",
    "mma",
    "register_mma",
    "copy_out",
)
_HAS_EFFECT = r"mbarrier|tcgen05|wgmma|cp\.async|(ld|st)\.shared|stmatrix"


@dataclass(frozen=True)
class Mutant:
    kernel: Kernel
    kind: str
    change: str
    # For an edit to an op, one of the op's instructions.
    site: Instruction
    # Replacements for lines of the PTX, or else of the fa4_pipe IR.
    edits: dict[int, str]
    edits_ptx: bool = True

    def __str__(self):
        op = self.site.op
        return f"{self.kernel}, {op.role}, {op} (line {op.line + 1}): {self.kind}, {self.change}"

    def ptx(self):
        if self.edits_ptx:
            return _edit(self.kernel.ptx, self.edits)
        return lower(_edit(self.kernel.pipe_ir, self.edits))

    def probe(self):
        """The kernel, but trapping if it gets to the site."""
        return _edit(self.kernel.ptx, {self.site.line: "trap;"})


def _edit(text, edits):
    return "\n".join(edits.get(number, line) for number, line in enumerate(text.splitlines()))


def mutants_of(kernel):
    ops = read_ops(kernel.pipe_ir, kernel.kind)
    instructions = read_instructions(kernel.ptx, ops, kernel.kind)
    yield from _delete(kernel, instructions)
    yield from _alter(kernel, instructions)

    lines = kernel.pipe_ir.splitlines()
    sites = {x.op.line: x for x in instructions if x.op and re.match(_HAS_EFFECT, x.opcode)}
    for op in ops:
        for change, edits in _neighbouring_slots(op, lines):
            yield Mutant(kernel, "alter ring index", change, sites[op.line], edits, False)
        for change, edits in _early_releases(op, ops, lines):
            yield Mutant(kernel, "release early", change, sites[op.line], edits, False)


def _delete(kernel, instructions):
    for site in instructions:
        for kind, pattern in DELETIONS.items():
            if re.match(pattern, site.opcode):
                yield Mutant(kernel, kind, site.opcode, site, {site.line: ""})


def _alter(kernel, instructions):
    for site in instructions:
        for kind, pattern, operation, amounts in ALTERATIONS:
            if not re.search(pattern, site.text):
                continue
            operand = re.search(r", (%?\w+);", site.text)
            for amount in amounts:
                # No barrier can have a count of 0, so that would be too easy.
                if amount == -1 and f"mov.b32 \t{operand[1]}, 1;" in kernel.ptx:
                    continue
                compute = (
                    f".reg .b{operation[-2:]} altered; {operation} altered, {operand[1]}, {amount};"
                )
                use = site.text.replace(operand[0], ", altered;")
                change = f"{site.opcode} {amount:+}"
                yield Mutant(kernel, kind, change, site, {site.line: f"{{ {compute} {use} }}"})


def _neighbouring_slots(op, lines):
    """Gives `op` the slot of the next ticket, or of the one before."""
    for slot in op.slots:
        # Tickets are unsigned, and slots and parities repeat after twice the depth.
        steps = {"next": 1, "previous": 2 * slot.depth - 1} if slot.depth > 1 else {}
        for name, step in steps.items():
            new_slot = (
                f"%step = arith.constant {step} : i32\n"
                f"%other = arith.addi {slot.ticket}, %step : i32\n"
                f"%wrong = fa4_pipe.slot {slot.channel}[%other] : {slot.channel_type}\n"
            )
            use = re.sub(rf"{slot.value}\b", "%wrong", lines[op.line])
            yield f"{name} slot of {slot.channel[1:]}", {op.line: new_slot + use}


def _early_releases(release, ops, lines):
    """Moves `release` ahead of its last reader, and of the wait for one that is asynchronous."""
    if release.name != "release":
        return
    earlier = [op for op in ops if op.role == release.role and op.line < release.line]
    reader = [op for op in earlier if op.name in _READERS and release.slots[0] in op.slots][-1]
    targets = [reader]
    if result := re.match(r"\s*(%\w+) = fa4_pipe.register_mma async", lines[reader.line]):
        awaits = (op for op in earlier if f"await {result[1]} " in lines[op.line])
        targets.append(next(op for op in awaits if op.line > reader.line))

    # A reader in a loop or branch that does not hold the release is passed as a whole.
    depth = len(release.inside)
    places = {(*op.inside, op.line)[depth]: op for op in reversed(targets)}
    for line, op in places.items():
        yield f"before {op.name}", {line: f"{lines[release.line]}\n{lines[line]}", release.line: ""}
