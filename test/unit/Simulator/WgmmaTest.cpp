//===- WgmmaTest.cpp - Hopper's warpgroup MMA -----------------------------===//

#include "MmaTest.h"

namespace {

class WgmmaTest : public MmaTest {
protected:
  void SetUp() override {
    MmaTest::SetUp();
    useChip("sm_90a");
  }

  /// Issues an MMA into %r100 onwards.
  static std::string mma(const Matrix &b, const std::string &operands) {
    return ptx(R"(wgmma.fence.sync.aligned;
                  wgmma.mma_async.sync.aligned.m64n$0k16.f32.$1.$1 $2, $3;
                  wgmma.commit_group.sync.aligned;)",
               b.rows, b.isBFloat ? "bf16" : "f16",
               registerList(100, b.rows / 2), operands);
  }

  void expectProduct(const Matrix &a, const Matrix &b, float factor) {
    int count = b.rows / 2;
    for (int t = 0; t < 128; ++t) {
      for (int i = 0; i < count; ++i) {
        int row = t / 32 * 16 + t % 32 / 4 + i / 2 % 2 * 8;
        int column = i / 4 * 8 + t % 4 * 2 + i % 2;
        ASSERT_EQ(floatOf(out[t * count + i]), factor * dot(a, row, b, column))
            << "at " << row << ", " << column;
      }
    }
  }

  /// Prepares %d0 and %d1 for one small MMA.
  std::string placeSmall() {
    return place(smallA, {3, false}, aOffset, "%d0") +
           place(smallB, {3, false}, bOffset, "%d1") + stageInput();
  }

  const Matrix smallA{64, 1, true}, smallB{8, 2, true};
  const std::string smallMma = mma(smallB, "%d0, %d1, 0, 1, 1, 0, 0");
  const std::string wait = "wgmma.wait_group.sync.aligned 0;";
};

TEST_F(WgmmaTest, EveryLayoutOfBothOperands) {
  for (Layout layout : allLayouts()) {
    for (int columns : {8, 136, 256}) {
      SCOPED_TRACE(ptx("swizzle $0, transposed $1, N $2", layout.swizzle,
                       layout.isTransposed, columns));
      Matrix a(64, 1, columns == 136), b(columns, 2, columns == 136);
      const char *operands = "%d0, %d1, $0, 1, 1, $1, $1";
      ASSERT_EQ(run(place(a, layout, aOffset, "%d0") +
                        place(b, layout, bOffset, "%d1") + stageInput() +
                        mma(b, ptx(operands, 0, layout.isTransposed)) +
                        mma(b, ptx(operands, 1, layout.isTransposed)) + wait +
                        storeResults(columns / 2),
                    128),
                Success);
      expectProduct(a, b, 2);
    }
  }
  EXPECT_EQ(counter("mma_flops"), 8U * 2 * 2 * 64 * (8 + 136 + 256) * 16);
}

TEST_F(WgmmaTest, NegatedAInRegisters) {
  Matrix a(64, 1, false), b(64, 2, false);
  for (int t = 0; t < 128; ++t)
    for (int i = 0; i < 4; ++i)
      in[4 * t + i] =
          a.pair(t / 32 * 16 + t % 32 / 4 + i % 2 * 8, t % 4 * 2 + i / 2 * 8);
  ASSERT_EQ(run(place(b, {3, true}, bOffset, "%d1") + stageInput() +
                    "mad.wide.u32 %d0, %t, 16, %in;"
                    "ld.v4.b32 {%r0, %r1, %r2, %r3}, [%d0];"
                    "setp.ne.b32 %p0, 0, 0;" +
                    mma(b, "{%r0, %r1, %r2, %r3}, %d1, %p0, -1, 1, 1") + wait +
                    storeResults(32),
                128),
            Success);
  expectProduct(a, b, -1);
}

TEST_F(WgmmaTest, UsingTheAccumulatorEarlyIsReported) {
  EXPECT_TRUE(fails(LaunchFailed, "%r100 is the accumulator of a wgmma",
                    placeSmall() + smallMma +
                        "wgmma.wait_group.sync.aligned 1;" + storeResults(4),
                    128));
}

TEST_F(WgmmaTest, RegistersNeedTheirFenceAndAreKeptUntilTheWait) {
  std::string start = placeSmall() + "add.u32 %r0, %t, 0;";
  std::string fenced = mma(smallB, "{%r0, %r0, %r0, %r0}, %d1, 1, 1, 1, 0");
  std::string unfenced = fenced.substr(fenced.find(';') + 1);
  EXPECT_EQ(run(start + fenced + unfenced + wait, 128), Success);
  EXPECT_TRUE(
      fails(LaunchFailed, "[wgmma-fence]", start + unfenced + wait, 128));
  EXPECT_TRUE(fails(
      LaunchFailed, "%r100 was written since the last wgmma.fence",
      start + fenced + wait + "neg.f32 %r100, %r100;" + unfenced + wait, 128));
  EXPECT_TRUE(fails(LaunchFailed, "[register-in-flight]",
                    start + fenced + "add.u32 %r0, %r0, 1;" + wait, 128));
}

TEST_F(WgmmaTest, AMoveOfTheAccumulatorFollowsTheResult) {
  ASSERT_EQ(
      run(placeSmall() + smallMma +
              "mov.b32 %r5, %r100; mov.b32 %r6, %r5; mov.b32 %r100, %r6;" +
              wait + "mov.b32 %r100, %r6;" + storeResults(4),
          128),
      Success);
  expectProduct(smallA, smallB, 1);
}

TEST_F(WgmmaTest, OperandsAreReadLate) {
  allow("all");
  int clobbered = 0;
  for (int seed = 0; seed < seeds; ++seed) {
    useChip(chip, seed);
    ASSERT_EQ(run(placeSmall() + smallMma +
                      "bar.sync 0; st.shared.b32 [smem+96], -1;" + wait +
                      storeResults(4),
                  128),
              Success);
    clobbered += floatOf(out[0]) != dot(smallA, 0, smallB, 0);
  }
  EXPECT_GT(clobbered, seeds / 2);
}

TEST_F(WgmmaTest, AllFourWarpsMustIssue) {
  EXPECT_TRUE(fails(LaunchTimeout, "the rest of its warpgroup",
                    placeSmall() + "setp.eq.u32 %p0, %warp, 3; @%p0 ret;" +
                        smallMma + wait,
                    128));
}

TEST_F(WgmmaTest, OnlyAnotherWarpgroupsMmaCountsAsOverlap) {
  for (int seed = 0; seed < seeds; ++seed) {
    useChip(chip, seed);
    ASSERT_EQ(run(placeSmall() + "setp.ge.u32 %p0, %warp, 4; @%p0 bra EXP;" +
                      smallMma +
                      "EXP: bar.sync 0; ex2.approx.ftz.f32 %r0, 1.0;" + wait,
                  256),
              Success);
  }
  EXPECT_EQ(counter("op:ex2.approx.ftz.f32"), 8U * seeds);
  EXPECT_GT(counter("ex2_under_other_mma"), 2U * seeds);
  EXPECT_LE(counter("ex2_under_other_mma"), 4U * seeds);
}

} // namespace
