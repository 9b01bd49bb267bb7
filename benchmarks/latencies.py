"""Measures, on a Hopper GPU, the clocks behind lib/Simulator/Timing/Costs.cpp.

A probe is a loop around a few PTX instructions. The table gives the clocks of one round, for the
first warp of each warpgroup, and the clocks from the start of a round to its MARK.
"""

import ctypes
from collections.abc import Iterator
from dataclasses import dataclass

ROUNDS = 200
SHARED_BYTES = 160 << 10
SMS = 132
# The tensor is K of 16 heads of 128, and a box is half a head wide.
ROW_BYTES, BOX_BYTES, BOX_ROWS = 4096, 128, 32
TENSOR_ROWS = 1 << 20

KERNEL = """
.version 8.7
.target sm_90a
.address_size 64
.extern .shared .align 1024 .b8 tiles[];
.entry probe(.param .u64 clocks, .param .u64 zeros, .param .align 64 .b8 map[128]) .maxntid 256 {
  .reg .b32 x<128>, a<4>, thread, warp, round, parity, start, top, now, marked;
  .reg .b32 base, mine, other, cta;
  .reg .b64 data, out, matrix, offset, tensor;
  .reg .b16 half;
  .reg .pred p, leader, first;
  mov.u32 thread, %tid.x;
  shr.u32 warp, thread, 5;
  shfl.sync.idx.b32 warp, warp, 0, 31, -1;
  setp.lt.u32 first, warp, 4;
  mov.u32 base, tiles;
  mad.lo.u32 mine, warp, 8, base;
  xor.b32 other, mine, 8;
  mov.b64 matrix, 0x4000004000010080;
  ld.param.u64 data, [zeros];
  mov.u32 cta, %ctaid.x;
  cvta.param.u64 tensor, map;
  LOAD_REGISTERS
  st.shared.b32 [base + 512], 0;
  elect.sync _|leader, -1;
  @leader mbarrier.init.shared.b64 [mine], 1;
  fence.proxy.async;
  bar.sync 0;
  mov.u32 round, 0;
  mov.u32 marked, 0;
  mov.u32 start, %clock;
LOOP:
  .pragma "nounroll";
  and.b32 parity, round, 1;
  BODY
  add.u32 round, round, 1;
  setp.lt.u32 p, round, ROUNDS;
  @p bra LOOP;
  mov.u32 now, %clock;
  sub.u32 now, now, start;
  ld.param.u64 out, [clocks];
  mad.wide.u32 offset, warp, 8, out;
  st.global.v2.u32 [offset], {now, marked};
  STORE_REGISTERS
}
"""
MARK = "mov.u32 now, %clock; sub.u32 now, now, top; add.u32 marked, marked, now;"


@dataclass(frozen=True)
class Probe:
    name: str
    body: str
    warps: int = 1
    ctas: int = 1

    def ptx(self) -> str:
        body = self.body
        if "MARK" in body:
            body = "mov.u32 top, %clock;" + body.replace("MARK", MARK)
        names = [f"x{i}" for i in range(128)] + [f"a{i}" for i in range(4)]
        loads = "".join(f"ld.volatile.global.b32 {name}, [data];" for name in names)
        # Adding the lane's zero keeps the values out of the uniform registers.
        loads += "mov.u32 top, %tid.y;"
        loads += "".join(f"add.u32 {name}, {name}, top;" for name in names)
        stores = "".join(f"st.volatile.global.b32 [out + 512], {name};" for name in names)
        text = KERNEL.replace("LOAD_REGISTERS", loads).replace("STORE_REGISTERS", stores)
        return text.replace("BODY", body).replace("ROUNDS", str(ROUNDS))


def wait(barrier: str) -> str:
    test = f"mbarrier.try_wait.parity.shared.b64 p, [{barrier}], parity;"
    return f"{{ RETRY: {test} @!p bra RETRY; }}"


def each(instruction: str) -> str:
    return "".join(instruction.replace("X", f"x{64 + i}") for i in range(64))


def wgmmas(count: int, columns: int, *, from_registers: bool = False) -> str:
    accumulator = ", ".join(f"x{i}" for i in range(columns // 2))
    a, flags = ("{a0, a1, a2, a3}", "0") if from_registers else ("matrix", "0, 0")
    opcode = f"wgmma.mma_async.sync.aligned.m64n{columns}k16.f32.bf16.bf16"
    mma = f"{opcode} {{{accumulator}}}, {a}, matrix, 1, 1, 1, {flags};"
    return (
        f"wgmma.fence.sync.aligned; {mma * count} wgmma.commit_group.sync.aligned; MARK "
        "wgmma.wait_group.sync.aligned 0;"
    )


def load(rows: int, *, sharers: int = 1, cached: bool = True) -> str:
    """Loads rows of one head. So many CTAs read the same, and each round does if it is `cached`."""
    text = f"""
      div.u32 a1, cta, {sharers}; rem.u32 a0, a1, 16; shl.b32 a0, a0, 7; shr.u32 a1, a1, 4;
      mad.lo.u32 a1, a1, {ROUNDS}, {0 if cached else "round"}; mul.lo.u32 a1, a1, {rows};
      @leader mbarrier.arrive.expect_tx.shared.b64 _, [mine], {2 * rows * BOX_BYTES};"""
    for box in range(2 * rows // BOX_ROWS):
        text += f"""
          add.u32 a2, a0, {box % 2 * 64}; add.u32 a3, a1, {box // 2 * BOX_ROWS};
          @leader cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes
            [base + {65536 + box * BOX_ROWS * BOX_BYTES}], [tensor, {{a2, a3}}], [mine];"""
    return text + wait("mine")


def beside(first: str, second: str) -> str:
    """The first warpgroup runs one body, and the other warps another."""
    return f"@!first bra SECOND; {first.replace('MARK', '')} bra DONE; SECOND: {second} DONE:"


def probes() -> Iterator[Probe]:
    fma, ex2 = "fma.rn.f32 X, X, a0, a1;", "ex2.approx.ftz.f32 X, X;"
    maximum, to_bf16 = "max.f32 X, X, a0;", "cvt.rn.bf16x2.f32 X, X, a0;"
    yield Probe("an empty round", "xor.b32 x0, x0, round;")
    for name, instruction in {
        "fma": fma,
        "ex2": ex2,
        "shfl": "shfl.sync.bfly.b32 X, X, 1, 31, -1;",
        "ld.shared": "add.u32 X, X, base; ld.volatile.shared.b32 X, [X + 512];",
        "ld.global from L2": "mad.wide.u32 offset, X, 1, data; ld.global.cg.b32 X, [offset];",
    }.items():
        yield Probe(f"64 dependent {name}", instruction.replace("X", "x0") * 64)
    for name, instruction in {
        "fma": fma,
        "max": maximum,
        "ex2": ex2,
        "cvt to bf16x2": to_bf16,
        "cvt to bf16x2, and max": to_bf16 + maximum,
        "cvt to e4m3x2": "cvt.rn.satfinite.e4m3x2.f32 half, X, a0; mov.b32 X, {half, half};",
        "fma.bf16x2": "fma.rn.bf16x2 X, X, a0, a1;",
    }.items():
        yield Probe(f"64 independent {name}", each(instruction))

    yield Probe("8 waits that pass", "mov.u32 parity, 1;" + wait("mine") * 8)
    yield Probe("8 bar.sync", "bar.sync 1;" * 8, warps=8)
    yield Probe(
        "8 stores and proxy fences",
        "st.shared.b32 [base + 512], 0; fence.proxy.async.shared::cta;" * 8,
    )
    arrive = "@leader mbarrier.arrive.shared.b64 _, [other];"
    yield Probe(
        "an mbarrier there and back",
        f"setp.eq.u32 first, warp, 0; {beside(arrive + wait('mine'), wait('mine') + arrive)}",
        warps=2,
    )
    for cached in True, False:
        for ctas, sharers in (1, 1), (SMS, 1), (SMS, 32):
            for rows in 32, 128, 256:
                name = f"a load of {rows // 4} KiB from {'L2' if cached else 'memory'}"
                body = load(rows, sharers=sharers, cached=cached)
                yield Probe(f"{name}, {ctas} SMs, {sharers} to a tile", body, ctas=ctas)

    for from_registers in False, True:
        place = "registers" if from_registers else "shared"
        for count, columns in (
            (1, 128),
            (2, 128),
            (4, 128),
            (8, 128),
            (16, 128),
            (8, 64),
            (16, 64),
            (16, 32),
        ):
            body = wgmmas(count, columns, from_registers=from_registers)
            yield Probe(f"{count} wgmma, N {columns}, A in {place}", body, warps=4)
        body = wgmmas(8, 128, from_registers=from_registers)
        yield Probe(f"the same 8 in two warpgroups, A in {place}", f"{body} bar.sync 1;", warps=8)

    # The first warpgroup takes longer, so the second never has the SM to itself.
    for name, work in {
        "nothing": "",
        "512 fma": each(fma) * 8,
        "512 add": each("add.f32 X, X, a0;") * 8,
        "128 dependent fma": fma.replace("X", "x64") * 128,
        "256 fma in two chains": (fma.replace("X", "x64") + fma.replace("X", "x65")) * 128,
        "256 max": each(maximum) * 4,
        "256 max and fma": each(maximum + fma) * 4,
        "128 ex2": each(ex2) * 2,
        "128 fma, ex2 and add": each(fma + ex2 + "add.f32 a2, a2, X;") * 2,
    }.items():
        yield Probe(f"{name}, alone", beside("", work), warps=8)
        for count, columns in (32, 128), (64, 64):
            busy = wgmmas(count, columns, from_registers=True)
            yield Probe(f"{count} wgmma, N {columns}, beside {name}", beside(busy, work), warps=8)
            yield Probe(f"{name} beside {count} wgmma, N {columns}", beside(work, busy), warps=8)
    yield Probe("64 wgmma, N 32", wgmmas(64, 32), warps=4)
    yield Probe(
        "64 wgmma, N 32, beside loads of 64 KiB", beside(wgmmas(64, 32), load(256)), warps=5
    )


def main() -> None:
    cuda = ctypes.CDLL("libcuda.so.1")

    def call(name: str, *arguments: object) -> None:
        if status := getattr(cuda, name)(*arguments):
            raise SystemExit(f"{name} failed with CUDA error {status}")

    context, module, kernel, clocks, zeros = (ctypes.c_void_p() for _ in range(5))
    call("cuInit", 0)
    call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
    call("cuCtxSetCurrent", context)
    size = ctypes.c_size_t(TENSOR_ROWS * ROW_BYTES)
    call("cuMemAlloc_v2", ctypes.byref(clocks), ctypes.c_size_t(1024))
    call("cuMemAlloc_v2", ctypes.byref(zeros), size)
    storage = ctypes.create_string_buffer(256)
    tensor_map = ctypes.c_void_p((ctypes.addressof(storage) + 127) & -128)
    extents, strides = (
        (ctypes.c_uint64 * 2)(ROW_BYTES // 2, TENSOR_ROWS),
        (ctypes.c_uint64 * 1)(ROW_BYTES),
    )
    box, steps = (ctypes.c_uint32 * 2)(BOX_BYTES // 2, BOX_ROWS), (ctypes.c_uint32 * 2)(1, 1)
    uint16, swizzle_128, promote_128 = 1, 3, 2
    layout = extents, strides, box, steps, 0, swizzle_128, promote_128, 0
    call("cuTensorMapEncodeTiled", tensor_map, uint16, 2, zeros, *layout)
    parameters = (ctypes.c_void_p * 3)(
        ctypes.addressof(clocks), ctypes.addressof(zeros), tensor_map
    )

    print("| probe | measured clocks | to the mark |\n|---|---|---|")
    for probe in probes():
        call("cuModuleLoadData", ctypes.byref(module), probe.ptx().encode())
        call("cuModuleGetFunction", ctypes.byref(kernel), module, b"probe")
        call("cuFuncSetAttribute", kernel, 8, SHARED_BYTES)  # The limit of dynamic shared memory.
        shape = probe.ctas, 1, 1, 32 * probe.warps, 1, 1
        for _ in range(2):
            call("cuMemsetD8_v2", zeros, 0, size)  # This also empties L2.
            call("cuLaunchKernel", kernel, *shape, SHARED_BYTES, None, parameters, None)
        words = (ctypes.c_uint32 * (2 * probe.warps))()
        call("cuMemcpyDtoH_v2", words, clocks, ctypes.c_size_t(ctypes.sizeof(words)))
        total, marked = (", ".join(f"{n / ROUNDS:.0f}" for n in words[i::8]) for i in (0, 1))
        print(f"| {probe.name} | {total} | {marked} |", flush=True)


if __name__ == "__main__":
    main()
