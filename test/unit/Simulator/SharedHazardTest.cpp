//===- SharedHazardTest.cpp - Races in shared memory ----------------------===//

#include "HazardTest.h"

namespace {

class SharedHazardTest : public HazardTest {
protected:
  SharedHazardTest() { in = Words(64, 5); }

  /// `bar` takes one arrival, and `bar+8` takes `count`.
  static std::string initialize(int count = 1) {
    return ptx(R"(@%first mbarrier.init.shared.b64 [bar], 1;
      @%first mbarrier.init.shared.b64 [bar+8], $0;
      bar.sync 0;
      mad.lo.u32 %r1, %t, 4, %smem;
      )",
               count);
  }

  const std::string load = R"(
      @%first mbarrier.arrive.expect_tx.shared.b64 _, [bar], 256;
      @%first cp.async.bulk.shared::cta.global.mbarrier::complete_tx::bytes [smem], [%in], 256, [bar];
      )";
  const std::string store = R"(
      @%first cp.async.bulk.global.shared::cta.bulk_group [%out], [smem], 256;
      cp.async.bulk.commit_group;
      )";
  const std::string writeOwn = "st.shared.b32 [%r1], %t;\n";
  const std::string readOwn = "ld.shared.b32 %r2, [%r1];\n";
  const std::string proxyFence = "fence.proxy.async;\n";
  const std::string barrier = "bar.sync 1;\n";
  const std::string storeWait = "cp.async.bulk.wait_group.read 0;\n";
};

TEST_F(SharedHazardTest, WarpsNeedABarrierBetweenThem) {
  std::string read = "xor.b32 %r3, %r1, 128; ld.shared.b32 %r2, [%r3];";
  EXPECT_TRUE(isClean(initialize() + writeOwn + barrier + read));
  EXPECT_TRUE(isError("[race]", initialize() + writeOwn + read));
  std::string rewrite = "st.shared.b32 [%r1], -5;";
  std::string firstRound = initialize() + writeOwn + barrier + read;
  EXPECT_TRUE(isClean(firstRound + barrier + rewrite));
  EXPECT_TRUE(isError("[race]", firstRound + rewrite));
}

TEST_F(SharedHazardTest, SoDoLanes) {
  std::string read = "xor.b32 %r3, %r1, 4; ld.shared.b32 %r2, [%r3];";
  EXPECT_TRUE(isClean(initialize() + writeOwn + "bar.warp.sync -1;" + read));
  EXPECT_TRUE(isError("[race]", initialize() + writeOwn + read));
}

TEST_F(SharedHazardTest, AReportNamesBothSides) {
  EXPECT_TRUE(isError("shared memory at 0x400, which warp ",
                      R"(@%w0 st.shared.b32 [smem], 1;
      @%w1 ld.shared.b32 %r2, [smem];)"));
  for (const char *side : {"warp 0 at PTX line 28 (st.shared.b32",
                           "warp 1 at PTX line 29 (ld.shared.b32"})
    EXPECT_TRUE(reportHas(side));
}

TEST_F(SharedHazardTest, NeighbouringBytesAndEqualValuesDoNotRace) {
  EXPECT_TRUE(isClean("add.u32 %r1, %smem, %t; st.shared.b8 [%r1], %t;"));
  EXPECT_TRUE(isClean("st.shared.b32 [smem], 7;"));
  EXPECT_TRUE(isError("[race]", "st.shared.b32 [smem], %warp;"));
}

TEST_F(SharedHazardTest, AtomicsRaceOnlyWithPlainAccesses) {
  std::string count = "@%first st.shared.b32 [smem], 0; bar.sync 0;"
                      "red.shared.add.u32 [smem], 1;";
  std::string read = "ld.shared.b32 %r2, [smem];";
  EXPECT_TRUE(isClean(count + barrier + read));
  EXPECT_TRUE(isError("[race]", count + read));
}

TEST_F(SharedHazardTest, AFlagOrdersWhatPrecedesIt) {
  std::string kernel = R"(@%first st.shared.b32 [smem], 0; bar.sync 0;
      @%first st.shared.b32 [smem+4], 9;
      @%first st.release.cta.shared.b32 [smem], 1;
      SPIN: ld.acquire.cta.shared.b32 %r2, [smem];
      setp.eq.u32 %p0, %r2, 0; @%p0 bra SPIN;
      ld.shared.b32 %r2, [smem+4];)";
  EXPECT_TRUE(isClean(kernel));
  EXPECT_TRUE(isError("[race]", edited(kernel, ".release.cta")));
}

TEST_F(SharedHazardTest, AReductionAcquiresNothing) {
  std::string acquire = "atom.shared.add.u32 %r2, [smem], 0;";
  // Global memory tells the reader when to go on, but orders nothing here.
  std::string kernel = R"(@%first st.shared.b32 [smem], 0; bar.sync 0;
      @%first st.shared.b32 [smem+4], 9;
      @%first st.release.cta.shared.b32 [smem], 1;
      @%first st.volatile.b32 [%out], 1;
      SPIN: ld.volatile.b32 %r2, [%out];
      setp.eq.u32 %p0, %r2, 0; @%p0 bra SPIN;)" +
                       acquire + "ld.shared.b32 %r2, [smem+4];";
  EXPECT_TRUE(isClean(kernel));
  EXPECT_TRUE(isError(
      "[race]", edited(kernel, acquire, "red.shared.add.u32 [smem], 0;")));
}

TEST_F(SharedHazardTest, ANamedBarrierTellsOnlyOfItsOwnPhase) {
  threads = 96;
  std::string kernel =
      only("%w0", "bar.sync 1, 64; ld.shared.b32 %r2, [smem];") +
      only("%w1", "bar.sync 1, 64; bar.sync 2, 64; st.shared.b32 [smem], 1; "
                  "bar.sync 1, 64;") +
      "setp.eq.u32 %p0, %warp, 2;" +
      only("%p0", "bar.sync 2, 64; bar.sync 1, 64;");
  EXPECT_TRUE(isError("[race]", kernel));
}

TEST_F(SharedHazardTest, ACopyHandsOnOnlyItsOwnData) {
  std::string note = "@%first st.shared.b32 [smem+512], 1;";
  std::string read = waitFor("bar", 0) + "ld.shared.b32 %r2, [smem+512];";
  EXPECT_TRUE(isClean(initialize() + note + load + read));
  EXPECT_TRUE(isError(
      "[race]",
      initialize() + edited(load, "@%first cp", note + "@%first cp") + read));
  EXPECT_TRUE(isError(
      "[race]", initialize() + note +
                    "@%first cp.async.mbarrier.arrive.noinc.shared.b64 [bar];" +
                    read));
}

TEST_F(SharedHazardTest, BytesAreAnnouncedBeforeAnArrival) {
  std::string arrive = "@%lead mbarrier.arrive.shared.b64 _, [bar+8];";
  std::string announce = "@%first mbarrier.expect_tx.shared.b64 [bar+8], 16;"
                         "@%first mbarrier.complete_tx.shared.b64 [bar+8], 16;";
  EXPECT_TRUE(isClean(initialize(2) + announce + arrive + waitFor("bar+8", 0)));
  // Global memory holds warp 1 back, but orders nothing here.
  std::string late = R"(@%first st.volatile.b32 [%out], 1;
      SPIN: ld.volatile.b32 %r2, [%out]; setp.eq.u32 %p0, %r2, 0; @%p0 bra SPIN;)";
  EXPECT_TRUE(isError("could end before this",
                      initialize(2) + only("%w0", arrive + announce) + late +
                          only("%w1", arrive)));
}

TEST_F(SharedHazardTest, AllWarpsOfAPhaseReduceOrNone) {
  EXPECT_TRUE(isError("[barrier-count]",
                      only("%w0", "bar.sync 1;") +
                          only("%w1", "bar.red.or.pred %p0, 1, %w1;")));
}

TEST_F(SharedHazardTest, AnElectedLaneSpeaksOnlyForItself) {
  std::string kernel =
      initialize() +
      only("%w0", writeOwn + "bar.warp.sync -1;"
                             "@%lead mbarrier.arrive.shared.b64 _, [bar];") +
      only("%w1", waitFor("bar", 0) + "ld.shared.b32 %r2, [%r1+-128];");
  EXPECT_TRUE(isClean(kernel));
  EXPECT_TRUE(isError("[race]", edited(kernel, "bar.warp.sync -1;")));
}

TEST_F(SharedHazardTest, ALoadIsReadAfterItsBarrier) {
  EXPECT_TRUE(isClean(initialize() + load + waitFor("bar", 0) + readOwn));
  EXPECT_TRUE(isError("[early-read]", initialize() + load + barrier + readOwn +
                                          waitFor("bar", 0)));
  // Another thread's wait is of no use without a barrier after it.
  std::string oneWaits = initialize() + load + only("%w0", waitFor("bar", 0));
  EXPECT_TRUE(isClean(oneWaits + barrier + readOwn));
  EXPECT_TRUE(isError("reads", oneWaits + readOwn));
}

TEST_F(SharedHazardTest, AStoreNeedsAProxyFenceOnTheWay) {
  std::string start = initialize() + writeOwn, end = store + storeWait;
  EXPECT_TRUE(isClean(start + proxyFence + barrier + end));
  EXPECT_TRUE(isClean(start + barrier + proxyFence + end));
  for (const std::string &between :
       {barrier, "@%first fence.proxy.async;" + barrier,
        "fence.proxy.async.global;" + barrier})
    EXPECT_TRUE(isError("[proxy-fence]", start + between + end));
  EXPECT_TRUE(isError("[proxy-fence]",
                      initialize() + proxyFence + writeOwn + barrier + end));
}

TEST_F(SharedHazardTest, SoDoesALoadOverWhatThreadsHaveRead) {
  std::string kernel = initialize() + load + waitFor("bar", 0) + readOwn +
                       proxyFence + barrier + load + waitFor("bar", 1);
  EXPECT_TRUE(isClean(kernel));
  EXPECT_TRUE(isError("[proxy-fence]", edited(kernel, proxyFence)));
}

TEST_F(SharedHazardTest, TheSourceOfAStoreIsKeptUntilItsWait) {
  std::string start = initialize() + writeOwn + proxyFence + barrier + store;
  std::string overwrite = barrier + "st.shared.b32 [%r1], -1;";
  EXPECT_TRUE(isClean(start + storeWait + overwrite));
  EXPECT_TRUE(isError("[operand-overwrite]", start + overwrite + storeWait));
  EXPECT_TRUE(isError("[exit-in-flight]", start));
}

TEST_F(SharedHazardTest, AThreadWaitsOnlyForItsOwnCopies) {
  std::string kernel = initialize() + R"(
      cp.async.ca.shared.global [%r1], [%in], 4;
      cp.async.commit_group; cp.async.wait_group 0;
      bar.sync 1; ld.shared.b32 %r2, [smem+200]; cp.async.wait_all;)";
  EXPECT_TRUE(isClean(kernel));
  EXPECT_TRUE(isError("[early-read]", edited(kernel, "group 0", "group 1")));
  EXPECT_TRUE(isError("reads", edited(kernel, "bar.sync 1;")));
}

TEST_F(SharedHazardTest, AnMBarrierIsUsedOnlyWhileSureToBeLive) {
  std::string kernel = initialize(64) +
                       "mbarrier.arrive.shared.b64 _, [bar+8];" +
                       waitFor("bar+8", 0) + barrier +
                       "@%first mbarrier.inval.shared.b64 [bar+8];";
  EXPECT_TRUE(isClean(kernel));
  EXPECT_TRUE(isError("the mbarrier", edited(kernel, "bar.sync 0;")));
  EXPECT_TRUE(isError("[mbarrier-lifetime]", edited(kernel, barrier)));
}

TEST_F(SharedHazardTest, AProducerMayNotLapItsConsumer) {
  std::string produce = "@%lead mbarrier.arrive.shared.b64 _, [bar];";
  std::string consumed = waitFor("bar+8", 0);
  std::string kernel =
      initialize(32) +
      only("%w0", produce + waitFor("bar", 0) + consumed + produce) +
      only("%w1", waitFor("bar", 0) + "mbarrier.arrive.shared.b64 _, [bar+8];");
  EXPECT_TRUE(isClean(kernel));
  // Either the consumer is found to be at risk, or it really is left behind.
  EXPECT_TRUE(isError("warp 1 at", edited(kernel, consumed)));
}

TEST_F(SharedHazardTest, AWaitMayNotSkipAPhase) {
  std::string produce = "@%lead mbarrier.arrive.shared.b64 _, [bar];";
  // Parity 1 also passes on the fresh barrier.
  std::string kernel = initialize() + only("%w0", produce + waitFor("bar", 0)) +
                       barrier + only("%w0", produce) +
                       only("%w1", waitFor("bar", 1));
  EXPECT_TRUE(isClean(kernel));
  EXPECT_TRUE(isError("warp 1 at", edited(kernel, barrier)));
}

TEST_F(SharedHazardTest, AnArrivalIsBoundToItsPhase) {
  std::string arrive = "@%lead mbarrier.arrive.shared.b64 _, [bar+8];";
  std::string kernel = initialize(2) + arrive + waitFor("bar+8", 0) + arrive;
  EXPECT_TRUE(isClean(kernel));
  std::string hasty = initialize(2) + arrive + arrive;
  EXPECT_TRUE(isError("[phase-overrun]", hasty));
}

TEST_F(SharedHazardTest, SoIsOneOnANamedBarrier) {
  std::string reply = "bar.sync 2, 64;";
  std::string kernel =
      only("%w0", "bar.arrive 1, 64;" + reply + "bar.arrive 1, 64;") +
      only("%w1", "bar.sync 1, 64; bar.arrive 2, 64; bar.sync 1, 64;");
  EXPECT_TRUE(isClean(kernel));
  EXPECT_TRUE(isError("[phase-overrun]", edited(kernel, reply)));
}

TEST_F(SharedHazardTest, UninitializedMemoryMattersOnlyIfItReachesAnOutput) {
  std::string start = initialize() + "@%w0 st.shared.b32 [%r1], %t;" +
                      "ld.shared.b32 %r5, [smem+1024];\n" + readOwn;
  std::string finish = "st.b32 [%mine], %r2;";
  EXPECT_TRUE(isClean(start + "selp.b32 %r2, %r2, 8, %w0;" + finish));
  EXPECT_EQ(Words(&out[30], &out[34]), (Words{30, 31, 8, 8}));
  EXPECT_TRUE(isError("at 0x880, which nothing has written", start + finish));
  // Neither NaN nor zero shows through a maximum.
  EXPECT_TRUE(
      isError("[uninitialized]", start + "max.f32 %r2, %r2, 1.0;" + finish));
  EXPECT_TRUE(isError("[uninitialized]",
                      start + "setp.eq.u32 %p0, %r5, 0; @%p0 " + finish));
}

TEST_F(SharedHazardTest, TheSecondRunLeavesNoTrace) {
  EXPECT_TRUE(isClean("ld.shared.b32 %r2, [smem]; red.add.u32 [%out], 1;"));
  EXPECT_EQ(out[0], threads);
  EXPECT_EQ(counter("op:red.add.u32"), 2U);
}

TEST_F(SharedHazardTest, RulesCanBeAllowedAndChecksTurnedOff) {
  std::string racy = "st.shared.b32 [smem], %warp;";
  allow("proxy-fence,race");
  EXPECT_TRUE(isWarning("[race]", racy));
  allow("proxy-fence");
  EXPECT_TRUE(isError("[race]", racy));
  ASSERT_EQ(fa4sim_set_checks(0, ""), 0);
  EXPECT_TRUE(isClean(racy));
  EXPECT_EQ(fa4sim_set_checks(1, "races"), InvalidValue);
  EXPECT_TRUE(reportHas("there is no rule 'races'"));
}

} // namespace
