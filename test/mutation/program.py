"""Reads a kernel's fa4_pipe IR and its PTX, and ties each instruction to its op."""

import re
from dataclasses import dataclass, field, replace

_SLOT = re.compile(r"(%\w+) = fa4_pipe\.slot (%\w+)\[(%[\w#]+)\] : (.*)")
_RING = re.compile(r"(.*) = fa4_pipe\.ring .* depth (\d+)")
_ROLE = re.compile(r'fa4_pipe\.role "(\w+)"')
_STEP = re.compile(
    r"fa4_pipe\.(acquire|commit|wait|release|take_turn|pass_turn|await"
    r"|commit_early|wait_early|claim|read_item|copy_in|copy_out|read_across|read_transposed|read"
    r"|write|mma|register_mma)\b"
)


@dataclass(frozen=True)
class Slot:
    value: str
    channel: str
    ticket: str
    channel_type: str
    depth: int


@dataclass
class Op:
    """An op that synchronizes or uses a slot, a ring, a role, or the kernel."""

    line: int
    name: str
    role: str = "cta"
    slots: list[Slot] = field(default_factory=list)
    # The first lines of the loops and branches that hold it, outermost first.
    inside: tuple[int, ...] = ()
    # Its place in the role, as in "... wait k; mma q k qk; <commit qk>; }; ...".
    context: str = ""

    def __str__(self):
        return " ".join([self.name, *(slot.channel.lstrip("%") for slot in self.slots)])


@dataclass(frozen=True)
class Instruction:
    line: int
    text: str
    op: Op | None

    @property
    def opcode(self):
        return re.search(r"^(?:.*RETRY: )?(?:@\S+ )?([^\s;]+)", self.text)[1]


def _lines_of_kernel(pipe_ir, kind):
    """The first of its kind. A second reads operands that were widened once."""
    kernel = re.search(rf"^( *)fa4_tile.kernel @fa4_{kind}_(?s:.*?)^\1}}", pipe_ir, re.M)
    first = pipe_ir.count("\n", 0, kernel.start())
    return enumerate(map(str.strip, kernel[0].splitlines()), first)


def read_ops(pipe_ir, kind):
    """Those of one kernel. Lines count from 0."""
    ops, depths, slots, inside, outline, role = [], {}, {}, [], [], None
    in_map = False
    for line, text in _lines_of_kernel(pipe_ir, kind):
        if in_map or "fa4_tile.map" in text:
            in_map = text != "}"
            continue
        # Sibling regions reuse names.
        slots.pop(text.split(" ")[0], None)
        if text.startswith("fa4_tile.kernel"):
            ops.append(Op(line, "kernel", context="<kernel>"))
        elif ring := _RING.match(text):
            depths |= dict.fromkeys(ring[1].split(", "), int(ring[2]))
            ops.append(Op(line, "ring", context=f"<ring {ring[1].replace('%', '')}>"))
        elif start := _ROLE.match(text):
            role = Op(line, "role", start[1])
            ops.append(role)
            outline = [role]
        elif role is None or text in ("} else {", "} do {"):
            continue
        elif slot := _SLOT.match(text):
            slots[slot[1]] = Slot(*slot.groups(), depths[slot[2]])
        elif step := _STEP.search(text):
            operands = re.findall(r"%\w+", text[step.end() :])
            used = [slots[value] for value in operands if value in slots]
            ops.append(Op(line, step[1], role.role, used, tuple(inside)))
            outline.append(ops[-1])
        elif reduction := re.search(r"fa4_tile\.(reduce|running_max)\b", text):
            # Warps that share a row meet at named barriers. No other op's place names these.
            ops.append(Op(line, reduction[1], role.role, context=f"<{reduction[1]}>"))
        elif region := re.search(r"scf\.(for|if|while)\b", text):
            inside.append(line)
            outline.append(f"{region[1]} {{")
        elif text == "}" and inside:
            inside.pop()
            outline.append("}")
        elif text == "}":
            _set_contexts(outline)
            role, slots = None, {}
    return ops


def _set_contexts(outline):
    for op in outline:
        if isinstance(op, Op):
            op.context = "; ".join(f"<{x}>" if x is op else str(x) for x in outline)


def read_instructions(ptx, ops, kind):
    by_line = {op.line: op for op in ops}
    instructions, op, is_inside = [], None, False
    for line, text in enumerate(map(str.strip, ptx.splitlines())):
        if ".entry " in text:
            is_inside = f".entry fa4_{kind}_" in text and not instructions
        elif text.startswith(".loc"):
            op = by_line.get(int(text.split()[2]) - 1)
        elif is_inside and text.endswith((";", "; }")) and not text.startswith("."):
            instructions.append(Instruction(line, text, op))
    return [_with_op_of_signal(x, instructions) for x in instructions]


def _with_op_of_signal(instruction, instructions):
    """A `mapa` may have no line of its own. It belongs to the first signal that uses it."""
    if instruction.op or not instruction.opcode.startswith("mapa"):
        return instruction
    address = re.search(r"%\w+", instruction.text)[0]
    return replace(instruction, op=next(x.op for x in instructions if f"[{address}]" in x.text))
