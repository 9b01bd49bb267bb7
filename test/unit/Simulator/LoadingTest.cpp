//===- LoadingTest.cpp - What a module may and may not contain ------------===//

#include "KernelTest.h"

#include <random>

extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

namespace {

using LoadingTest = KernelTest;

TEST_F(LoadingTest, ErrorsNameTheLine) {
  const std::pair<const char *, const char *> cases[] = {
      {"frobnicate.b32 %r0;", "unknown instruction"},
      {"add.fast.s32 %r0, 1, 2;", "unsupported modifier '.fast'"},
      {"add.s32 %r0, 1;", "expected more than 2 operands"},
      {"add.s32 %r0, 1, 2, 3;", "expected 3 operands, got 4"},
      {"add.s64 %d0, %r0, 1;", "expected a 64-bit register"},
      {"add.s32 %r300, 1, 2;", "'%r300' is not declared"},
      {"add.s32 5, 1, 2;", "expected a register"},
      {"mov.b32 %r0, 12z;", "malformed number"},
      {"ld.v4.b32 {%r0, %r1}, [%in];", "a vector of 4 elements"},
      {"ld.global.b32 %r0, [smem];", "another state space"},
      {"{ INNER: } bra INNER;", "not a label in scope"},
      {"A: A:", "declared twice"},
      {"wgmma.fence.sync.aligned;", "needs target sm_90a"},
      {"tcgen05.mma.cta_group::1.kind::f16.collector::a::use [%r0], %d0, %d0, "
       "%r0, %p0;",
       "unsupported modifier '.collector::a::use'"},
      {"setmaxnreg.inc.sync.aligned.u32 100;", "multiple of 8"},
  };
  for (auto [fragment, message] : cases) {
    EXPECT_TRUE(fails(InvalidPtx, message, fragment));
    EXPECT_TRUE(reportHas("PTX line 25: "));
  }
}

TEST_F(LoadingTest, HopperLacksBlackwellsInstructions) {
  useChip("sm_90a");
  for (const char *fragment :
       {"tcgen05.fence::after_thread_sync;", "add.f32x2 %d0, %d0, %d0;",
        "max.f32 %r0, %r0, %r0, %r0;", "cvt.rn.bf16x2.ue8m0x2 %r0, %h0;",
        ".reg .b8 b; cvt.rn.f16x2.e2m1x2 %r0, b;"})
    EXPECT_TRUE(fails(InvalidPtx, "got sm_90a", fragment));
}

TEST_F(LoadingTest, TheTargetMustFitTheChip) {
  auto loadFor = [](const char *target) {
    return load(ptx(".version 8.8\n.target $0\n.address_size 64", target));
  };
  useChip("sm_103a");
  EXPECT_EQ(loadFor("sm_103a"), Success);
  EXPECT_EQ(loadFor("sm_100f"), Success);
  EXPECT_EQ(loadFor("sm_90"), Success);
  EXPECT_EQ(loadFor("sm_120"), NoBinaryForGpu);
  EXPECT_EQ(loadFor("sm_100a"), NoBinaryForGpu);
  EXPECT_TRUE(reportHas("PTX line 2: target sm_100a does not run on sm_103a"));
  EXPECT_EQ(load("\177ELF"), NoBinaryForGpu);
}

TEST_F(LoadingTest, InnerNamesHideOuterOnes) {
  ASSERT_EQ(run(R"(mov.u32 %r0, 1;
             SKIP: { .reg .b32 %r0; mov.u32 %r0, 2; bra SKIP; trap; SKIP: }
                   .global .align 4 .u32 table[3] = {10, 20};
                   ld.global.u32 %r1, [table+4];
                   /* a comment */ .pragma "nounroll";
                   add.u32 %r0, %r0, %r1;
                   st.b32 [%out], %r0;)"),
            Success);
  EXPECT_EQ(out[0], 21U);
}

TEST_F(LoadingTest, ReportsNameTheSourcePosition) {
  void *loaded = nullptr, *function = nullptr;
  ASSERT_EQ(cuModuleLoadData(&loaded, R"(.version 8.8
      .target sm_100a, debug
      .address_size 64
      .entry quiet() { }
      .entry loud() {
        .loc 1 17 3
        trap;
      }
      .file 1 "attention.mlir"
      .section .debug_info { .b8 1, 2 })"),
            Success);
  ASSERT_EQ(cuModuleGetFunction(&function, loaded, "loud"), Success);
  EXPECT_EQ(
      cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, nullptr),
      LaunchFailed);
  EXPECT_TRUE(reportHas("PTX line 7 (trap, from attention.mlir:17)"));
  EXPECT_EQ(cuModuleUnload(loaded), Success);
}

TEST_F(LoadingTest, DamagedTextGivesAnErrorOrLoads) {
  const std::string text = module(
      stageInput() + waitFor("bar", 0) +
      "mov.b64 {%r0, _}, %d0; setp.lt.and.f32 %p0, %r0, 1.5e-3, !%p1;"
      "cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%map, {%r0, 1}], "
      "[smem+128]; shfl.sync.up.b32 %r0|%p0, %t, 3, 0, -1;");
  std::mt19937 random(1);
  int refused = 0;
  testing::internal::CaptureStderr();
  for (size_t at = 0; at < text.size(); ++at) {
    std::string changed = text;
    changed[at] = text[random() % text.size()];
    for (const std::string &damaged :
         {text.substr(0, at), changed, std::string(text).erase(at, 4)}) {
      // This aborts unless the text loads or an error names a line.
      LLVMFuzzerTestOneInput(reinterpret_cast<const uint8_t *>(damaged.data()),
                             damaged.size());
      refused += load(damaged) != Success;
    }
  }
  testing::internal::GetCapturedStderr();
  EXPECT_GT(refused, std::ssize(text));
  EXPECT_TRUE(fails(InvalidPtx, "nest deeper", std::string(100000, '{')));
}

} // namespace
