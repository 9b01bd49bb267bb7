//===- ScalarTest.cpp - Single instructions on chosen operands ------------===//

#include "KernelTest.h"

namespace {

struct Case {
  /// Leaves its result in %d0, %r0, %h0 or %p0.
  const char *fragment;
  uint64_t expected;
};

class ScalarTest : public KernelTest {
protected:
  void check(std::initializer_list<Case> cases) {
    for (const Case &test : cases) {
      std::string fragment = test.fragment;
      auto mentions = [&](const char *name) {
        return fragment.find(name) != std::string::npos;
      };
      const char *widen = mentions("%d0")   ? ""
                          : mentions("%r0") ? "cvt.u64.u32 %d0, %r0;"
                          : mentions("%h0") ? "cvt.u64.u16 %d0, %h0;"
                                            : "selp.b64 %d0, 1, 0, %p0;";
      ASSERT_EQ(run(ptx("$0; $1 st.b64 [%out], %d0;", fragment, widen), 1),
                Success)
          << fragment;
      EXPECT_EQ(uint64_t{out[1]} << 32 | out[0], test.expected) << fragment;
    }
  }
};

TEST_F(ScalarTest, IntegerArithmetic) {
  check({
      {"add.s32 %r0, 0x7FFFFFFF, 1", 0x80000000},
      {"add.s64 %d0, 0xFFFFFFFF, 1", 0x100000000},
      {"sub.s16 %h0, 1, 2", 0xFFFF},
      {"mul.lo.s16 %h0, -1, -1", 1},
      {"mul.hi.s32 %r0, -2, 0x40000000", 0xFFFFFFFF},
      {"mul.hi.u32 %r0, -2, 0x40000000", 0x3FFFFFFF},
      {"mul.hi.u64 %d0, -1, 16", 15},
      {"mul.wide.s32 %d0, -3, 4", uint64_t(-12)},
      {"mul.wide.u16 %r0, 0xFFFF, 0xFFFF", 0xFFFE0001},
      {"mad.lo.s32 %r0, 6, 7, -2", 40},
      {"mad.wide.u32 %d0, 0x80000000, 4, 1", 0x200000001},
      {"div.s32 %r0, -7, 2", uint32_t(-3)},
      {"div.u64 %d0, -1, 2", INT64_MAX},
      {"div.s32 %r0, 0x80000000, -1", 0x80000000},
      {"rem.s32 %r0, -7, 2", uint32_t(-1)},
      {"min.s32 %r0, -1, 1", uint32_t(-1)},
      {"min.u32 %r0, -1, 1", 1},
      {"max.s16 %h0, -5, 3", 3},
      {"min.relu.s32 %r0, -1, 1", 0},
      {"abs.s32 %r0, -9", 9},
      {"neg.s64 %d0, 1", UINT64_MAX},
  });
}

// As an H200 computes them.
TEST_F(ScalarTest, SixteenBitResultsAreRoundedOnce) {
  check({
      {"cvt.rz.bf16.u64 %h0, -1", 0x5F7F},
      {"mov.b16 %h1, 0xD09E; mov.b16 %h2, 0xC020; mov.b16 %h3, 0x3775;"
       "fma.rn.bf16 %h0, %h1, %h2, %h3",
       0x5146},
      {"mov.b16 %h1, 0x0400; mov.b16 %h2, 0x8FFF;"
       "fma.rn.ftz.f16 %h0, %h1, %h2, %h1",
       0},
  });
}

TEST_F(ScalarTest, RarerIntegerArithmetic) {
  check({
      {"add.sat.s32 %r0, 0x7FFFFFFF, 1", INT32_MAX},
      {"sub.sat.s32 %r0, -2, 0x7FFFFFFF", uint32_t(INT32_MIN)},
      {"mul24.lo.s32 %r0, 0x12FFFFFE, 3", uint32_t(-2 * 3)},
      {"mul24.hi.u32 %r0, -1, -1", 0xFFFFFFULL * 0xFFFFFF >> 16},
      {"mad24.hi.s32 %r0, -65536, 7, 1", uint32_t(-7 + 1)},
      {"sad.s32 %r0, -3, 4, 10", 7 + 10},
      {"sad.u32 %r0, -3, 4, 0", uint32_t(-3) - 4},
      {"add.s16x2 %r0, 0x0001FFFF, 0x00020003", 0x00030002},
      {"min.s16x2 %r0, 0x0001FFFF, 0x80000003", 0x8000FFFF},
      {"min.u16x2 %r0, 0x0001FFFF, 0x80000003", 0x00010003},
      {"max.relu.s16x2 %r0, 0xFFF0FFFF, 0x80000003", 3},
      {"min.s16x2.relu %r0, 0x0005FFFF, 0x00060003", 0x00050000},
      {"dp4a.s32.u32 %r0, 0xFF020304, 0xFF010203, 9",
       uint32_t(-255 + 2 + 6 + 12 + 9)},
      {"dp2a.hi.u32.s32 %r0, 0xFFFF0002, 0xFE030000, 0",
       uint32_t(-2 * 0xFFFF + 2 * 3)},
  });
}

TEST_F(ScalarTest, CarryChains) {
  check({
      {"add.cc.u32 %r1, -1, 2; addc.u32 %r2, 5, 6; mov.b64 %d0, {%r1, %r2}",
       0x5'FFFFFFFF + 0x6'00000002},
      {"sub.cc.u32 %r1, 1, 2; subc.u32 %r2, 9, 3; mov.b64 %d0, {%r1, %r2}",
       0x9'00000001 - 0x3'00000002},
      {"add.cc.u64 %d1, -1, 1; addc.cc.u64 %d1, -1, 0; addc.u64 %d0, 0, 0", 1},
      {"sub.cc.u64 %d1, 0, 1; subc.cc.u64 %d1, 0, -1; subc.u64 %d0, 5, 0", 4},
      // Without .cc an instruction leaves the flag alone.
      {"add.cc.u32 %r1, -1, 1; addc.u32 %r1, 0, 0; addc.u32 %r0, 0, 0", 1},
      {"mad.lo.cc.u32 %r1, -3, -5, -1; madc.hi.u32 %r2, -3, -5, 1; mov.b64 "
       "%d0, {%r1, %r2}",
       0xFFFFFFFDULL * 0xFFFFFFFB + 0x1'FFFFFFFF},
      {"mad.lo.cc.s32 %r1, -3, 5, 20; madc.hi.s32 %r2, -3, 5, 0; mov.b64 %d0, "
       "{%r1, %r2}",
       -3 * 5 + 20},
      {"mad.hi.cc.u64 %d0, -1, 16, 1", 15 + 1},
  });
}

TEST_F(ScalarTest, PermutationModes) {
  check({
      {"prmt.b32.f4e %r0, 0x33221100, 0x77665544, 7", 0x66554433},
      {"prmt.b32.b4e %r0, 0x33221100, 0x77665544, 1", 0x66770011},
      {"prmt.b32.rc8 %r0, 0x33221100, 0x77665544, 2", 0x22222222},
      {"prmt.b32.ecl %r0, 0x33221100, 0x77665544, 1", 0x33221111},
      {"prmt.b32.ecr %r0, 0x33221100, 0x77665544, 2", 0x22221100},
      {"prmt.b32.rc16 %r0, 0x33221100, 0x77665544, 3", 0x33223322},
  });
}

TEST_F(ScalarTest, Bits) {
  check({
      {"xor.b32 %r0, 0xF0, 0x3C", 0xCC},
      {"not.b16 %h0, 1", 0xFFFE},
      {"lop3.b32 %r0, 0xF0, 0xCC, 0xAA, 0x6A", 0x6A},
      {"shl.b32 %r0, 1, 32", 0},
      {"shl.b64 %d0, 1, 40", uint64_t{1} << 40},
      {"shr.s32 %r0, -8, 100", 0xFFFFFFFF},
      {"shr.u16 %h0, 0x8000, 15", 1},
      {"shr.s16 %h0, 0x8000, 14", 0xFFFE},
      {"shf.l.wrap.b32 %r0, 0x12345678, 0x9ABCDEF0, 40", 0xBCDEF012},
      {"shf.r.clamp.b32 %r0, 0x12345678, 0x9ABCDEF0, 40", 0x9ABCDEF0},
      {"bfe.u32 %r0, 0xABCD, 4, 8", 0xBC},
      {"bfe.s32 %r0, 0xABCD, 4, 8", 0xFFFFFFBC},
      {"bfe.s32 %r0, 0x80000000, 28, 8", 0xFFFFFFF8},
      {"bfe.s32 %r0, -1, 3, 0", 0},
      {"bfi.b32 %r0, 0xFF5, 0x1234, 4, 4", 0x1254},
      {"bmsk.clamp.b32 %r0, 4, 40", 0xFFFFFFF0},
      {"bmsk.wrap.b32 %r0, 33, 2", 6},
      {"szext.clamp.s32 %r0, 0x1F8, 4", 0xFFFFFFF8},
      {"prmt.b32 %r0, 0x33221100, 0x77665544, 0x7250", 0x77225500},
      {"prmt.b32 %r0, 0x00007F80, 0, 0x9810", 0x00FF7F80},
      {"popc.b64 %r0, -1", 64},
      {"clz.b32 %r0, 0x10000", 15},
      {"bfind.u32 %r0, 0x10000", 16},
      {"brev.b32 %r0, 6", 0x60000000},
  });
}

TEST_F(ScalarTest, Predicates) {
  check({
      {"setp.lt.s32 %p0, -1, 0", 1},
      {"setp.lt.u32 %p0, -1, 0", 0},
      {"setp.hs.u64 %p0, 0x100000000, 5", 1},
      {"setp.ne.b16 %p0, 3, 3", 0},
      {"setp.ne.f32 %p0, 0f7FC00000, 1.0", 0},
      {"setp.neu.f32 %p0, 0f7FC00000, 1.0", 1},
      {"setp.geu.f32 %p0, 0.5, 1.0", 0},
      {"setp.nan.f32 %p0, 0f7FC00000, 1.0", 1},
      {"setp.eq.ftz.f32 %p0, 0f00000001, 0.0", 1},
      {"setp.eq.and.s32 %p0, 1, 1, !%first", 0},
      {"setp.eq.or.s32 %p0, 1, 2, %first", 1},
      {"mov.b16 %h1, 0xBC00; mov.b16 %h2, 0; setp.lt.f16 %p0, %h1, %h2", 1},
      {"mov.pred %p1, -1; xor.pred %p0, %p1, %first", 0},
      {"set.lt.u32.f16x2 %r0, 0xBC003C00, 0", 0xFFFF0000},
      {"set.neu.bf16x2.bf16x2 %r0, 0x80007FFF, 0", bitsOf(1) >> 16},
      {"selp.f32 %r0, 1.5, 2.5, %first", bitsOf(1.5)},
      {"testp.subnormal.f32 %p0, 0f00000001", 1},
  });
}

TEST_F(ScalarTest, Floats) {
  check({
      {"add.rn.f32 %r0, 1.0, 0f33800000", 0x3F800000},
      {"add.rp.f32 %r0, 1.0, 0f00000001", 0x3F800001},
      {"add.rp.ftz.f32 %r0, 1.0, 0f00000001", 0x3F800000},
      {"sub.rz.f32 %r0, 1.0, 0f00000001", 0x3F7FFFFF},
      {"add.rm.f32 %r0, -0.25, 12582912.0", bitsOf(12582911)},
      {"add.sat.f32 %r0, 1.0, 1.0", bitsOf(1)},
      {"mul.f32 %r0, 0f00800000, 0.5", 0x00400000},
      {"mul.ftz.f32 %r0, 0f80800000, 0.5", 0x80000000},
      {"fma.rn.f32 %r0, 0f3F800001, 0f3F800001, 0fBF800002", bitsOf(0x1p-46)},
      {"div.rn.f32 %r0, 1.0, 3.0", 0x3EAAAAAB},
      {"div.rz.f32 %r0, 1.0, 3.0", 0x3EAAAAAA},
      {"div.rn.f64 %d0, 1.0, 3.0", 0x3FD5555555555555},
      {"rcp.approx.ftz.f32 %r0, 4.0", bitsOf(0.25)},
      {"sqrt.rn.f32 %r0, 6.25", bitsOf(2.5)},
      {"lg2.approx.f32 %r0, 0.125", bitsOf(-3)},
      {"ex2.approx.f32 %r0, -130.0", bitsOf(0x1p-130)},
      {"ex2.approx.ftz.f32 %r0, -130.0", 0},
      {"ex2.approx.ftz.f32 %r0, 0fFF800000", 0},
      {"ex2.approx.ftz.f32 %r0, 1.0e+3", 0x7F800000},
      {"max.f32 %r0, 0f7FC00000, -2.0", bitsOf(-2)},
      {"max.NaN.f32 %r0, 0f7FC00000, -2.0", 0x7FFFFFFF},
      {"max.f32 %r0, 0f80000000, 0.0", 0},
      {"min.f32 %r0, 0.0, 0f80000000", 0x80000000},
      {"max.f32 %r0, 1.0, 2.0, 3.0", bitsOf(3)},
      {"min.xorsign.abs.f32 %r0, -3.0, 2.0", bitsOf(-2)},
      {"max.xorsign.abs.bf16x2 %r0, 0xC0403F80, 0xC000C000", 0x4040C000},
      {"rcp.approx.ftz.f64 %d0, 0d40080000FFFFFFFF", 0x3FD5555500000000},
      {"rsqrt.approx.ftz.f64 %d0, 0d0008000000000000", 0x7FF0000000000000},
      {"sub.rz.f32.f16 %r0, 0x3C00, 0f00000001", bitsOf(1) - 1},
      {"fma.rn.f32.bf16 %r0, 0x4000, 0x4040, 0.5", bitsOf(2 * 3 + 0.5)},
      {"copysign.f32 %r0, -1.0, 3.0", bitsOf(-3)},
      {"mov.b64 %d1, {0f3F800000, 0f40000000}; fma.rn.f32x2 %d0, %d1, %d1, %d1",
       0x40C00000'40000000},
      {"mov.b64 %d1, 0x3F8000003F800000; mov.b64 %d2, 0x0000000180000001;"
       "add.rm.f32x2 %d0, %d1, %d2",
       0x3F800000'3F7FFFFF},
      // The product is a tie, which an addend far below any double bit breaks.
      {"mov.b16 %h1, 0x3FC0; mov.b16 %h2, 0x3F83; mov.b16 %h3, 0x0080;"
       "fma.rn.bf16 %h0, %h1, %h2, %h3",
       0x3FC5},
  });
}

TEST_F(ScalarTest, Conversions) {
  check({
      {"cvt.s64.s32 %d0, -2", uint64_t(-2)},
      {"cvt.u64.u32 %d0, -2", 0xFFFFFFFE},
      {"cvt.u32.u64 %r0, 0x123456789", 0x23456789},
      {"mov.b32 %r1, 0x180; cvt.s32.s8 %r0, %r1", 0xFFFFFF80},
      {"cvt.sat.u16.s32 %h0, -5", 0},
      {"cvt.rn.f32.s32 %r0, -3", bitsOf(-3)},
      {"cvt.rn.f32.u32 %r0, 0xFFFFFFFF", bitsOf(0x1p32)},
      {"cvt.rz.f32.u32 %r0, 0xFFFFFFFF", bitsOf(0x1p32) - 1},
      {"cvt.rni.s32.f32 %r0, 2.5", 2},
      {"cvt.rmi.s32.f32 %r0, -2.5", uint32_t(-3)},
      {"cvt.rzi.s32.f32 %r0, 1e20", INT32_MAX},
      {"cvt.rzi.u32.f32 %r0, -1.0", 0},
      {"cvt.rzi.s32.f32 %r0, 0f7FC00000", 0},
      {"cvt.rpi.f32.f32 %r0, 1.25", bitsOf(2)},
      {"cvt.f64.f32 %d0, 1.5", 0x3FF8000000000000},
      {"cvt.rn.f16.f32 %h0, 65520.0", 0x7C00},
      {"cvt.rz.f16.f32 %h0, 1e9", 0x7BFF},
      {"mov.b16 %h1, 1; cvt.f32.f16 %r0, %h1", bitsOf(0x1p-24)},
      {"cvt.rna.tf32.f32 %r0, 0fBF801000", 0xBF802000},
      {"cvt.rna.tf32.f32 %r0, 0f3F800FFF", 0x3F800000},
      {"cvt.rn.tf32.f32 %r0, 0f3F801000", 0x3F800000},
      {"cvt.rz.tf32.f32 %r0, 0f3F803FFF", 0x3F802000},
      {"cvt.rna.satfinite.tf32.f32 %r0, 0f7F800000", 0x7F7FE000},
      {"cvt.pack.sat.s16.s32 %r0, -70000, 70000", 0x80007FFF},
      {"cvt.pack.sat.u8.s32.b32 %r0, 300, -1, 0xABCD", 0xABCDFF00},
      {"cvt.pack.sat.s4.s32.b32 %r0, -2, 9, 1", 0x1E7},
      {"cvt.rn.bf16x2.f32 %r0, 1.0, -2.0", 0x3F80C000},
      {"cvt.rn.relu.f16x2.f32 %r0, 1.0, -2.0", 0x3C000000},
      {"cvt.rn.satfinite.e4m3x2.f32 %h0, 1e9, 0f7FC00000", 0x7E7F},
      {"cvt.rp.satfinite.ue8m0x2.f32 %h0, 1.0, 1.5", 0x7F80},
      {"mov.b16 %h1, 0xFF00; cvt.rn.bf16x2.ue8m0x2 %r0, %h1", 0x7FFF0040},
      {"{ .reg .b8 a, b; mov.b16 %h1, 0x00F1; mov.b16 {a, b}, %h1;"
       "cvt.rn.f16x2.e2m1x2 %r0, a; } not.b32 %r1, 0",
       0xC6003800},
  });
}

TEST_F(ScalarTest, MovesAndMemory) {
  check({
      {"mov.b64 {_, %r0}, 0x1234567800000000", 0x12345678},
      {"mov.b32 %r1, 0xAAAABBBB; mov.b32 {%h1, %h2}, %r1;"
       "mov.b32 %r0, {%h2, %h1}",
       0xBBBBAAAA},
      {"st.shared.b8 [smem+1], 0x80; ld.shared.s8 %r0, [%smem+1]", 0xFFFFFF80},
      {"st.shared.v4.b32 [smem], {1, 2, 3, 4}; ld.shared.v2.b64 {%d1, %d0}, "
       "[smem]",
       0x4'00000003},
      {"st.shared.b32 [smem+4], 7; mov.u64 %d1, smem+8; cvta.shared.u64 %d1, "
       "%d1; ld.u32 %d0, [%d1+-4]",
       7},
      {".local .align 4 .b8 depot[8]; st.local.b32 [depot+4], 9; mov.u64 %d1, "
       "depot; cvta.local.u64 %d1, %d1; ld.b32 %r0, [%d1+4]",
       9},
      // Only in global memory does an f32 sum flush subnormals.
      {"red.add.f32 [%out], 0f00000001; ld.b32 %r0, [%out]", 0},
      {"st.shared.b32 [smem], 1; red.shared.add.f32 [smem], 0f00000001;"
       "ld.shared.b32 %r0, [smem]",
       2},
      {"st.shared.b32 [smem], 5; red.shared.max.s32 [smem], -1;"
       "atom.shared.cas.b32 %r1, [smem], 5, 6;"
       "atom.shared.add.u32 %r0, [smem], 1",
       6},
  });
}

TEST_F(ScalarTest, Atomics) {
  check({
      {"st.b32 [%out], 3; red.inc.u32 [%out], 3; ld.b32 %r0, [%out]", 0},
      {"red.dec.u32 [%out], 7; ld.b32 %r0, [%out]", 7},
      {"atom.cas.b64 %d1, [%out], 1, 2; ld.b64 %d0, [%out]", 0},
      {"red.min.s64 [%out], -4; atom.exch.b64 %d0, [%out], 1", uint64_t(-4)},
      {"st.b32 [%out], 0x3C000001; red.add.noftz.f16x2 [%out], 0x3C000001;"
       "ld.b32 %r0, [%out]",
       0x40000002},
      {"red.global.max.noftz.v2.bf16 [%out], {0xBF80, 0x3F80}; ld.b32 %r0, "
       "[%out]",
       0x3F800000},
      {"red.add.v2.f32 [%out], {1.0, 2.0};"
       "atom.add.v2.f32 {%r1, %r2}, [%out], {4.0, 4.0}; mov.b64 %d0, {%r1, "
       "%r2}",
       uint64_t{bitsOf(2)} << 32 | bitsOf(1)},
  });
  EXPECT_TRUE(fails(InvalidPtx, "not defined", "red.min.f32 [%out], 1.0;"));
  EXPECT_TRUE(fails(InvalidPtx, ".noftz", "red.add.f16 [%out], %h0;"));
  EXPECT_TRUE(fails(IllegalAddress, "needs global memory",
                    "red.add.v2.f32 [smem], {1.0, 1.0};"));
}

} // namespace
