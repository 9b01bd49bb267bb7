"""The sm_90a schedules and shapes on which the timing estimate is compared with a GPU."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

import fa4_mlir as fa4

OVERLAPPED = (
    '["qk", "pv", "max", "sum", "rescale", "p", "total", "normalize", "o"], lagging = ["pv"]'
)
IN_ORDER = '["qk", "max", "sum", "rescale", "p", "pv", "total", "normalize", "o"]'


def schedule(
    *,
    warpgroups: int = 2,
    keys: int = 128,
    depth: int = 2,
    overlap: bool = True,
    ping_pong: bool = True,
    more: str = "",
) -> str:
    steps = (OVERLAPPED if overlap else IN_ORDER) + (", ping_pong = true" if ping_pong else "")
    lagging = ', lagging = ["v"]' if overlap else ""
    role = "#fa4_tile.role<name ="
    return f"""rows = {64 * warpgroups}, keys = {keys}, {more}
      roles = [{role} "compute", warps = {4 * warpgroups}, registers = 240, steps = {steps}>,
               {role} "load", warps = 1, registers = 24, steps = ["q", "k", "v"]{lagging}>,
               {role} "store", warps = 1, registers = 24, steps = ["store"]>],
      rings = [#fa4_tile.ring<members = ["k"], depth = {depth}>,
               #fa4_tile.ring<members = ["v"], depth = {depth}>]"""


SCHEDULES = {
    "built-in": "",
    "no ping-pong": schedule(ping_pong=False),
    "ring depth 1": schedule(depth=1),
    "no overlap": schedule(overlap=False, ping_pong=False),
    "no overlap, ring depth 1": schedule(overlap=False, ping_pong=False, depth=1),
    "always rescaling": schedule(more="rescale_slack = 0,"),
    "64 keys": schedule(keys=64),
    "64 keys, ring depth 1": schedule(keys=64, depth=1),
    "32 keys": schedule(keys=32),
    "32 keys, ring depth 1": schedule(keys=32, depth=1),
    "16 keys": schedule(keys=16),
    "one warpgroup": schedule(warpgroups=1, ping_pong=False),
    "one warpgroup, no overlap": schedule(warpgroups=1, ping_pong=False, overlap=False),
    "one warpgroup, no overlap, 32 keys": schedule(
        warpgroups=1, ping_pong=False, overlap=False, keys=32
    ),
}


@dataclass(frozen=True)
class Shape:
    batch: int
    length: int
    dim: int
    causal: bool = False
    nvfp4: bool = False
    heads: int = 16

    @property
    def flops(self) -> float:
        return self.batch * self.heads * self.length**2 * self.dim * (2 if self.causal else 4)

    def __str__(self) -> str:
        notes = ", causal" * self.causal + ", NVFP4" * self.nvfp4
        return f"{self.batch} x {self.length} x {self.heads} x {self.dim}{notes}"


def source(shape: Shape, name: str) -> str:
    attributes = ["causal"] * shape.causal
    if fields := SCHEDULES[name]:
        attributes.append(f"fa4_tile.schedule = #fa4_tile.schedule<{fields}>")
    return f"""
      !x = tensor<?x?x{shape.heads}x{shape.dim}xbf16>
      func.func @attention(%q: !x, %k: !x, %v: !x) -> !x {{
        %o = fa4.attention %q, %k, %v {{{", ".join(attributes)}}} : (!x, !x, !x) -> !x
        return %o : !x
      }}"""


DENSE = Shape(2, 4096, 128)
CASES = [
    *(
        (shape, name)
        for shape in (DENSE, Shape(1, 8192, 128, causal=True), Shape(4, 2048, 64))
        for name in SCHEDULES
    ),
    *(
        (shape, "built-in")
        for shape in (
            Shape(1, 128, 128),
            Shape(32, 256, 128),
            Shape(16, 1024, 128),
            Shape(16, 1024, 128, causal=True),
            Shape(1, 16384, 128),
            Shape(1, 4096, 256),
            Shape(2, 4096, 128, nvfp4=True),
            Shape(2, 4096, 64, nvfp4=True),
            Shape(1, 4096, 256, nvfp4=True),
        )
    ),
]
# Schedules of clearly different speed on DENSE, fastest first. No constant was fitted to them.
SIX = [
    "built-in",
    "no overlap",
    "ring depth 1",
    "one warpgroup, no overlap",
    "64 keys, ring depth 1",
    "16 keys",
]
# The cases that constants were fitted to.
FITTED = [
    (DENSE, "no overlap, ring depth 1"),
    (DENSE, "32 keys, ring depth 1"),
    (Shape(1, 128, 128), "built-in"),
    (Shape(16, 1024, 128, causal=True), "built-in"),
]


def every_head(shape: Shape, head: NDArray[Any]) -> NDArray[Any]:
    return np.tile(head[None, :, None], (shape.batch, 1, shape.heads, 1))


def gaussian(shape: Shape, random: np.random.Generator) -> NDArray[Any]:
    return every_head(shape, random.standard_normal((shape.length, shape.dim), np.float32))


def prepare(
    shape: Shape, name: str, convert: Callable[[NDArray[Any]], Any]
) -> Callable[[], object]:
    """A call of the case. `convert` makes operands of float32 and uint8 arrays."""
    random = np.random.default_rng(0)

    def operand(*, nvfp4: bool) -> Any:
        if not nvfp4:
            return convert(gaussian(shape, random))
        codes = random.integers(256, size=(shape.length, shape.dim // 2), dtype=np.uint8)
        # The E4M3 codes of 0.25 to 0.5.
        scales = random.integers(0x28, 0x30, (shape.length, shape.dim // 16), np.uint8)
        codes, scales = (convert(every_head(shape, head)) for head in (codes, scales))
        return fa4.QuantizedTensor(codes, scales, None, "nvfp4")

    operands = [operand(nvfp4=False), operand(nvfp4=shape.nvfp4), operand(nvfp4=shape.nvfp4)]
    if SCHEDULES[name]:
        return partial(fa4.compile(source(shape, name), "sm_90a")["attention"], *operands)
    return partial(fa4.attention, *operands, causal=shape.causal)
