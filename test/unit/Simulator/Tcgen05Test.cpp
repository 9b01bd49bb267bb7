//===- Tcgen05Test.cpp - Blackwell's tensor memory and MMA ----------------===//

#include "MmaTest.h"

namespace {

constexpr uint64_t descriptorVersion = uint64_t{1} << 46;

/// Allocates `columns`. %r1 is their address and %r2 the warp's own part.
std::string allocate(int columns) {
  return ptx(R"(setp.eq.u32 %p7, %warp, 0;
    @%p7 tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [bar+8], $0;
    @%p7 tcgen05.relinquish_alloc_permit.cta_group::1.sync.aligned;
    @%first mbarrier.init.shared.b64 [bar], 1;
    bar.sync 0;
    ld.shared.b32 %r1, [bar+8];
    mad.lo.u32 %r2, %warp, 0x200000, %r1;)",
             columns);
}

std::string deallocate(int columns) {
  return ptx("bar.sync 0;"
             "@%p7 tcgen05.dealloc.cta_group::1.sync.aligned.b32 %r1, $0;",
             columns);
}

uint32_t describe(const Matrix &a, bool isATransposed, const Matrix &b,
                  bool isBTransposed) {
  return 1 << 4 | a.isBFloat << 7 | b.isBFloat << 10 | isATransposed << 15 |
         isBTransposed << 16 | b.rows / 8 << 17 | a.rows / 16 << 24;
}

std::string mma(const char *a, uint32_t shape, bool accumulates) {
  return ptx(R"(setp.ne.u32 %p0, $2, 0;
    @%first tcgen05.mma.cta_group::1.kind::f16 [%r1], $0, %d1, $1, %p0;)",
             a, shape, accumulates);
}

constexpr const char *commit =
    "@%first tcgen05.commit.cta_group::1.mbarrier::arrive::one.shared::cluster."
    "b64 [bar];";

std::string loadRow(int columns) {
  return ptx(R"(tcgen05.fence::after_thread_sync;
                tcgen05.ld.sync.aligned.32x32b.x$0.b32 $1, [%r2];
                tcgen05.wait::ld.sync.aligned;)",
             columns, registerList(100, columns));
}

class Tcgen05Test : public MmaTest {
protected:
  std::string placeBoth(const Matrix &a, const Matrix &b, Layout layout) {
    return place(a, layout, aOffset, "%d0", descriptorVersion) +
           place(b, layout, bOffset, "%d1", descriptorVersion) + stageInput();
  }

  std::string finish(int columns) {
    return commit + waitFor("bar", 0) + loadRow(columns) +
           storeResults(columns) + deallocate(256);
  }

  void expectProduct(const Matrix &a, const Matrix &b, float factor) {
    for (int row = 0; row < a.rows; ++row) {
      int lane = a.rows == 128 ? row : row / 16 * 32 + row % 16;
      for (int column = 0; column < b.rows; ++column)
        ASSERT_EQ(floatOf(out[lane * b.rows + column]),
                  factor * dot(a, row, b, column))
            << "at " << row << ", " << column;
    }
  }

  const Matrix squareA{128, 1, true}, squareB{128, 2, true};
  const uint32_t square = describe(squareA, false, squareB, false);
};

TEST_F(Tcgen05Test, EveryLayoutOfBothOperands) {
  ASSERT_EQ(square, 0x08200490U) << "the value that CUTLASS encodes";
  allow("uninitialized"); // With M = 64, half of the lanes that are stored.
  for (Layout layout : allLayouts()) {
    for (auto [rows, columns] : {std::pair{128, 128}, {128, 16}, {64, 32}}) {
      SCOPED_TRACE(ptx("swizzle $0, transposed $1, M $2, N $3", layout.swizzle,
                       layout.isTransposed, rows, columns));
      Matrix a(rows, 1, columns == 128), b(columns, 2, columns == 128);
      uint32_t shape = describe(a, layout.isTransposed, b, layout.isTransposed);
      ASSERT_EQ(run(placeBoth(a, b, layout) + allocate(256) +
                        mma("%d0", shape, false) + mma("%d0", shape, true) +
                        finish(columns),
                    128),
                Success);
      expectProduct(a, b, 2);
    }
  }
}

TEST_F(Tcgen05Test, AInTensorMemoryNeedsTheWaitForItsStore) {
  allow("all");
  for (int row = 0; row < 128; ++row)
    for (int column = 0; column < 8; ++column)
      in[8 * row + column] = squareA.pair(row, 2 * column);
  auto fragment = [&](const char *wait) {
    return place(squareB, {3, true}, bOffset, "%d1", descriptorVersion) +
           stageInput() + allocate(256) +
           ptx(R"(mad.wide.u32 %d0, %t, 32, %in;
                  ld.v4.b32 $0, [%d0];
                  ld.v4.b32 $1, [%d0+16];
                  tcgen05.st.sync.aligned.32x32b.x8.b32 [%r2+128], $2;
                  $3
                  tcgen05.fence::before_thread_sync;
                  bar.sync 0;)",
               registerList(10, 4), registerList(14, 4), registerList(10, 8),
               wait) +
           mma("[%r1+128]", describe(squareA, false, squareB, true), false) +
           finish(128);
  };
  int wrong = 0;
  for (int seed = 0; seed < seeds; ++seed) {
    useChip(chip, seed);
    ASSERT_EQ(run(fragment("tcgen05.wait::st.sync.aligned;"), 128), Success);
    expectProduct(squareA, squareB, 1);
    Words right = out;
    ASSERT_EQ(run(fragment(""), 128), Success);
    wrong += out != right;
  }
  EXPECT_GE(wrong, seeds / 2);
}

TEST_F(Tcgen05Test, ReadingBeforeTheCommitArrivesSeesPoison) {
  allow("all");
  int stale = 0;
  for (int seed = 0; seed < seeds; ++seed) {
    useChip(chip, seed);
    ASSERT_EQ(run(placeBoth(squareA, squareB, {3, false}) + allocate(128) +
                      mma("%d0", square, false) + commit + loadRow(1) +
                      storeResults(1) + waitFor("bar", 0) + deallocate(128),
                  128),
              Success);
    stale += out[0] == 0xFFFFFFFF;
  }
  EXPECT_GT(stale, seeds / 2);
}

TEST_F(Tcgen05Test, LanesOfOneWarpShareAPipeline) {
  allow("exit-in-flight"); // Lane 1's commit does not cover lane 0's MMA.
  auto passToLane = [](int lane) {
    return ptx("bar.warp.sync -1; setp.eq.u32 %first, %t, $0;", lane);
  };
  for (int seed = 0; seed < seeds; ++seed) {
    useChip(chip, seed);
    ASSERT_EQ(run(placeBoth(squareA, squareB, {3, false}) + allocate(256) +
                      mma("%d0", square, false) + passToLane(1) +
                      mma("%d0", square, true) + finish(128),
                  128),
              Success);
    expectProduct(squareA, squareB, 2);
  }
}

TEST_F(Tcgen05Test, AAndDMustUseTheSameHalfOfTheLanes) {
  uint32_t shape = describe({64, 1, true}, false, squareB, false);
  EXPECT_TRUE(fails(IllegalAddress, "same lane, got 16 and 0",
                    placeBoth(squareA, squareB, {3, false}) + allocate(256) +
                        mma("[%r1+0x100080]", shape, false)));
}

TEST_F(Tcgen05Test, UsingALoadedRegisterWaitsForIt) {
  ASSERT_EQ(
      run(allocate(32) +
              "tcgen05.st.sync.aligned.32x32b.x1.b32 [%r2+3], {%t};"
              "tcgen05.ld.sync.aligned.32x32b.x1.b32 {%r5}, [%r2+3];"
              "st.b32 [%mine], %r5;"
              "tcgen05.wait::ld.sync.aligned; tcgen05.wait::st.sync.aligned;" +
              deallocate(32),
          128),
      Success);
  for (uint32_t t = 0; t < 128; ++t)
    EXPECT_EQ(out[t], t);
}

TEST_F(Tcgen05Test, OnlyAnMmaOnOtherColumnsCountsAsOverlap) {
  auto overlaps = [&](int ownColumn) {
    fa4sim_reset_counters();
    for (int seed = 0; seed < seeds; ++seed) {
      useChip(chip, seed);
      EXPECT_EQ(run(placeBoth(squareA, squareB, {3, false}) + allocate(256) +
                    ptx("tcgen05.st.sync.aligned.32x32b.x1.b32 [%r2+$0], {%t};"
                        "tcgen05.wait::st.sync.aligned;",
                        ownColumn) +
                    mma("%d0", square, false) + "ex2.approx.f32 %r0, 1.0;" +
                    finish(1)),
                Success);
    }
    return counter("ex2_under_other_mma");
  };
  EXPECT_GT(overlaps(128), seeds / 2U);
  EXPECT_EQ(overlaps(127), 0U);
  EXPECT_EQ(counter("mma_flops"), 2U * 128 * 128 * 16 * seeds);
}

TEST_F(Tcgen05Test, MisusedTensorMemoryIsReported) {
  EXPECT_TRUE(fails(LaunchFailed, "64 columns of tensor memory still allocated",
                    allocate(64)));
  EXPECT_TRUE(fails(IllegalInstruction, "power of two", allocate(96)));
  EXPECT_TRUE(
      fails(IllegalInstruction, "relinquished", allocate(64) + allocate(64)));
  EXPECT_TRUE(
      fails(IllegalAddress, "not all allocated", allocate(32) + loadRow(64)));
  EXPECT_TRUE(fails(IllegalAddress, "lanes 32 to 63",
                    allocate(32) + "mov.b32 %r2, %r1;" + loadRow(1), 64));
  EXPECT_TRUE(fails(IllegalAddress, "no allocation of 32 columns",
                    allocate(64) + "add.u32 %r1, %r1, 32;" + deallocate(32)));
}

TEST_F(Tcgen05Test, AlignedInstructionsNeedTheWholeWarp) {
  for (const char *name :
       {"relinquish_alloc_permit.cta_group::1", "wait::ld", "wait::st"})
    EXPECT_TRUE(fails(IllegalInstruction, "all 32 lanes",
                      ptx("@%first tcgen05.$0.sync.aligned;", name)));
}

TEST_F(Tcgen05Test, ExitingWithACommitInFlightIsReported) {
  int reports = 0;
  for (int seed = 0; seed < seeds; ++seed) {
    useChip(chip, seed);
    std::string fragment = allocate(32) + deallocate(32) + commit;
    ASSERT_EQ(run(fragment + waitFor("bar", 0), 128), Success);
    reports += run(fragment, 128) == LaunchFailed && reportHas("CTA exited");
  }
  EXPECT_GT(reports, seeds / 2);
}

TEST_F(Tcgen05Test, InvalidDescriptorsAreReported) {
  std::string setUp = placeBoth(squareA, squareB, {3, false}) + allocate(256);
  EXPECT_TRUE(fails(IllegalInstruction, "must be clear",
                    setUp + mma("%d0", 0xFFFFFFFF, false)));
  EXPECT_TRUE(fails(IllegalInstruction, "M must be",
                    setUp + mma("%d0", square + (1 << 24), false)));
  EXPECT_TRUE(fails(IllegalInstruction, "bits 46 to 48",
                    setUp + ptx("xor.b64 %d1, %d1, $0;", descriptorVersion) +
                        mma("%d0", square, false)));
  EXPECT_TRUE(fails(IllegalAddress, "outside shared memory",
                    setUp + "add.u64 %d1, %d1, 2048;" +
                        mma("%d0", square, false) + finish(1)));
  EXPECT_TRUE(reportHas("(tcgen05.mma"));
}

} // namespace
