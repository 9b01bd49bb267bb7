"""Kernels that run one PTX instruction on edge cases and random operands."""

import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

import ml_dtypes
import numpy as np

import driver

THREADS = 8192

# Each row is `opcode result,operands`. Braces list alternatives, T stands for
# the opcode's last type and R for the one before. A number is an immediate.
_TABLE = """
{add,sub,mul.lo,mul.hi,min,max}.{s16,u16,s32,u32,s64,u64} T,T,T
{add.sat,sub.sat,min.relu,max.relu,mul24.lo,mul24.hi}.s32 T,T,T
{add,min,max}.{s16x2,u16x2} b32,b32,b32
{mad.lo,mad.hi,sad,mad24.lo,mad24.hi}.{s32,u32} T,T,T,T
{dp4a,dp2a.lo,dp2a.hi}.{s32,u32}.{s32,u32} T,T,T,T
mul.wide.{s32,u32} b64,T,T
{abs,neg}.{s16,s32,s64} T,T
{shl.b32,shl.b64,shr.s16,shr.u32,shr.s32,shr.s64} T,T,u32
shf.{l,r}.{wrap,clamp}.b32 T,T,T,T
prmt.b32{,.f4e,.b4e,.rc8,.ecl,.ecr,.rc16} T,T,T,T
bfe.{s32,u32} T,T,T,T
bfi.b32 T,T,T,T,T
{bmsk.clamp.b32,bmsk.wrap.b32,szext.clamp.s32,szext.wrap.u32} T,T,T
{popc.b32,popc.b64,clz.b32,clz.b64,brev.b32,bfind.s32,bfind.u64,bfind.shiftamt.s64} b32,T
{add,sub,mul,div}.{rn,rz,rm,rp}.{f32,ftz.f32,f64} T,T,T
{add,mul}.rn.sat.f32 T,T,T
fma.{rn,rz,rm,rp}.{f32,ftz.f32,sat.f32,f64} T,T,T,T
{rcp,sqrt}.{rn,rz,rm,rp}.{f32,ftz.f32,f64} T,T
{min,max}.{f32,ftz.f32,NaN.f32,xorsign.abs.f32,f64} T,T,T
copysign.{f32,f64} T,T,T
{abs,neg}.{f32,ftz.f32,f64,f16,ftz.f16,bf16x2} T,T
{add.rn,sub.rn,mul.rn,min,max,max.NaN,min.xorsign.abs}.{f16,f16x2,ftz.f16,bf16,bf16x2} T,T,T
fma.rn.{f16,f16x2,ftz.f16,sat.f16,relu.f16,bf16x2,relu.bf16} T,T,T,T
setp.{lt,geu,ne,num}.{f16,bf16,f32,ftz.f32,f64} pred,T,T
set.{le,neu}.{u32.f16x2,bf16x2.bf16x2} b32,T,T
testp.{finite,infinite,normal,subnormal}.{f32,f64} pred,T
cvt.{rn,rz,rm,rp}.{f16,bf16,f32,f64}.{s32,u64} R,T
cvt.{rn,rz,rm,rp}.{f16.f32,bf16.f32,f16.f64,bf16.f64,f32.f64,ftz.f32.f64} R,T
cvt.{f32.f16,f32.bf16,f64.f16,f64.f32,ftz.f64.f32,sat.f32.f32,rn.bf16.f16,rn.f16.bf16} R,T
cvt.{rni,rzi,rmi,rpi}.{s16,u32,s32,s64,u64}.{f16,f32,f64} R,T
cvt.{rni,rzi,rmi,rpi}.{f16.f16,f32.f32,ftz.f32.f32,f64.f64} R,T
cvt.sat.{u16.s32,s16.u64,u32.s64,s32.u32} R,T
cvt.{rn,rz}{,.relu,.satfinite}.{f16x2,bf16x2}.f32 R,T,T
cvt.rn.satfinite{,.relu}.{e4m3x2,e5m2x2}.f32 b16,T,T
cvt.rn.satfinite.{e4m3x2,e5m2x2}.f16x2 b16,T
cvt.rn{,.relu}.f16x2.{e4m3x2,e5m2x2} f16x2,b16
cvt.{rna,rna.satfinite,rn,rz,rn.relu}.tf32.f32 T,T
cvt.pack.sat.{u16,s16}.s32 T,T,T
cvt.pack.sat.{u8,s4,u2}.s32.b32 T,T,T,T
shfl.sync.{up,down,bfly,idx}.b32 T,T,T,T,-1
redux.sync.{add.s32,min.s32,max.u32,and.b32,xor.b32} T,T,-1
match.any.sync.{b32,b64} b32,T,-1
{ex2,lg2,rcp,sqrt,rsqrt}.approx{,.ftz}.f32 T,T
{tanh.approx.f32,ex2.approx.f16x2,ex2.approx.ftz.bf16x2,tanh.approx.f16} T,T
{rcp,rsqrt}.approx.ftz.f64 T,T
div.{approx,full}.f32 T,T,T
"""

_FLOATS = {"f16": np.float16, "bf16": ml_dtypes.bfloat16, "f32": np.float32, "f64": np.float64}


class Instruction(NamedTuple):
    opcode: str
    result: str
    operands: list[str]

    @property
    def is_exact(self) -> bool:
        return not re.search(r"\.(approx|full)\.", self.opcode)


def _expand(row: str) -> Iterator[Instruction]:
    pattern, signature = row.split()
    for parts in itertools.product(*(part.split(",") for part in re.split("[{}]", pattern))):
        opcode = "".join(parts)
        types = re.findall(r"\.((?:[bsuf]|bf)(?:16|32|64)(?:x2)?)\b", opcode)
        meanings = dict(zip("TR", reversed(types), strict=False))
        result, *operands = (meanings.get(name, name) for name in signature.split(","))
        yield Instruction(opcode, result, operands)


INSTRUCTIONS = [each for row in _TABLE.strip().splitlines() for each in _expand(row)]


def _bits(type: str) -> int:
    if type == "pred" or type.endswith("x2"):
        return 32
    return int(type[-2:])


def _dtype(type: str) -> np.dtype:
    return np.dtype(_FLOATS.get(type.removesuffix("x2"), f"u{_bits(type) // 8}"))


def _draw(type: str, rng: np.random.Generator) -> np.ndarray:
    """A third each of edge cases, ordinary numbers and random bits."""
    dtype = _dtype(type)
    random = np.frombuffer(rng.bytes(THREADS * _bits(type) // 8), dtype)
    if dtype.kind == "u":
        top = 1 << (8 * dtype.itemsize - 1)
        edges = np.array([0, 1, top - 1, top, 2 * top - 1], dtype)
        ordinary = rng.integers(-70, 70, random.size).astype(dtype)
    else:
        info = ml_dtypes.finfo(dtype)
        sizes = [0, info.smallest_subnormal, info.tiny, 0.5, 1, 2.5, info.max, np.inf, np.nan]
        edges = np.array([*sizes, *(-size for size in sizes)], dtype)
        ordinary = (4 * rng.standard_normal(random.size)).astype(dtype)
    kinds = [rng.choice(edges, random.size), ordinary, random]
    return np.choose(rng.integers(3, size=random.size), kinds)


def launch(instruction: Instruction, chip: str) -> driver.Launch:
    """Its first argument is the result, and the others are the operands."""
    opcode, result, operands = instruction
    types = [result, *(type for type in operands if type[0].isalpha())]
    rng = np.random.default_rng(0)
    arrays = [_draw(type, rng) for type in types]

    body = []
    for index, bits in enumerate(map(_bits, types)):
        body.append(f""".reg .b{bits} %x{index}; .reg .b64 %a{index};
            ld.param.b64 %a{index}, [p{index}];
            mad.wide.u32 %a{index}, %thread, {bits // 8}, %a{index};
            ld.global.b{bits} %x{index}, [%a{index}];""")
    sources = [f"%x{i}" if type[0].isalpha() else type for i, type in enumerate(operands, 1)]
    if result == "pred":
        body.append(f".reg .pred %p; {opcode} %p, {', '.join(sources)}; selp.b32 %x0, 1, 0, %p;")
    else:
        body.append(f"{opcode} %x0, {', '.join(sources)};")
    parameters = ", ".join(f".param .b64 p{index}" for index in range(len(types)))
    ptx = f""".version 8.7
        .target {chip}
        .address_size 64
        .visible .entry single({parameters}) {{
            .reg .b32 %thread, %cta;
            mov.b32 %thread, %tid.x; mov.b32 %cta, %ctaid.x;
            mad.lo.u32 %thread, %cta, 128, %thread;
            {" ".join(body)}
            st.global.b{_bits(result)} [%a0], %x0;
        }}"""
    return driver.Launch(ptx, "single", arrays, grid=(THREADS // 128,))
