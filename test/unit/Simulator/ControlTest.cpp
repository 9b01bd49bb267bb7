//===- ControlTest.cpp - Divergence, barriers and deadlocks ---------------===//

#include "KernelTest.h"

#include <set>

namespace {

using ControlTest = KernelTest;

std::string initBarrier(int count) {
  return ptx(R"(@%first mbarrier.init.shared.b64 [bar], $0;
                @%first mbarrier.init.shared.b64 [bar+8], $0;
                fence.mbarrier_init.release.cluster;
                bar.sync 0;)",
             count);
}

TEST_F(ControlTest, LanesReconvergeWhereverBlocksArePlaced) {
  for (int seed = 0; seed < seeds; ++seed) {
    useChip(chip, seed);
    ASSERT_EQ(run(R"(mov.u32 %r0, 0;
                     bra LOOP;
               JOIN: activemask.b32 %r1;
                     and.b32 %r0, %r0, %r1;
                     shfl.sync.bfly.b32 %r0, %r0, 31, 31, -1;
                     st.b32 [%mine], %r0;
                     ret;
               LOOP: add.u32 %r0, %r0, 1;
                     setp.le.u32 %p0, %r0, %t;
                     @%p0 bra LOOP;
                     bra JOIN;)"),
              Success);
    for (uint32_t lane = 0; lane < 32; ++lane)
      ASSERT_EQ(out[lane], 32 - lane);
  }
}

TEST_F(ControlTest, AnIndexedBranchSendsEachLaneItsOwnWay) {
  const char *fragment = R"(rem.u32 %r0, %t, $0;
                     TABLE: .branchtargets ZERO, JOIN, TWO;
                            brx.idx %r0, TABLE;
                       TWO: add.u32 %r0, %r0, 10;
                      ZERO: add.u32 %r0, %r0, 100;
                      JOIN: st.b32 [%mine], %r0;)";
  ASSERT_EQ(run(ptx(fragment, 3)), Success);
  EXPECT_EQ(Words(&out[27], &out[32]), (Words{100, 1, 112, 100, 1}));
  EXPECT_EQ(counter("op:st.b32"), 1U);
  EXPECT_TRUE(fails(IllegalInstruction, "got index 3", ptx(fragment, 4)));
}

TEST_F(ControlTest, SyncInstructionsWaitForLanesThatHaveNotExited) {
  for (int seed = 0; seed < seeds; ++seed) {
    useChip(chip, seed);
    ASSERT_EQ(run(R"(setp.lt.u32 %p0, %t, 8;
                     @%p0 bra VOTE;
                     setp.ge.u32 %p1, %t, 24;
                     @%p1 ret;
               VOTE: vote.sync.ballot.b32 %r0, !%p0, -1;
                     st.b32 [%mine], %r0;)"),
              Success);
    ASSERT_EQ(out[0], 0x00FFFF00U);
  }
}

TEST_F(ControlTest, OneLaneMayWaitForTheRestOfItsWarp) {
  ASSERT_EQ(run(initBarrier(31) + "@!%first bra REST;" + waitFor("bar", 0) +
                R"(REST: @!%first mbarrier.arrive.shared.b64 _, [bar];
                   st.b32 [%mine], 1;)"),
            Success);
  EXPECT_EQ(out[0], 1U);
}

TEST_F(ControlTest, ElectedLanesHandOverThroughMBarriers) {
  for (int seed = 0; seed < seeds; ++seed) {
    useChip(chip, seed);
    ASSERT_EQ(run(initBarrier(1) + R"(
                  elect.sync _|%p0, -1;
                  @!%p0 bra END;
                  mov.u32 %r0, 0;
                  mov.u32 %r5, 0;
                  setp.eq.u32 %p1, %warp, 0;
                  mov.u32 %r1, bar;
                  mad.lo.u32 %r1, %warp, 8, %r1;
                  xor.b32 %r2, %r1, 8;
            LOOP: add.u32 %r3, %r0, %warp;
                  not.b32 %r3, %r3;
                  and.b32 %r3, %r3, 1;
            SPIN: mbarrier.try_wait.parity.shared.b64 %p2, [%r1], %r3;
                  @!%p2 bra SPIN;
                  @%p1 st.shared.b32 [smem], %r0;
                  ld.shared.b32 %r4, [smem];
                  add.u32 %r5, %r5, %r4;
                  mbarrier.arrive.shared.b64 _, [%r2];
                  add.u32 %r0, %r0, 1;
                  setp.lt.u32 %p2, %r0, 100;
                  @%p2 bra LOOP;
                  st.b32 [%mine], %r5;
             END: bar.sync 0;)",
                  64),
              Success);
    ASSERT_EQ(out[32], 99U * 100 / 2);
  }
}

TEST_F(ControlTest, AFailedTestLetsAThreadDoOtherWork) {
  ASSERT_EQ(run(initBarrier(32) +
                "mbarrier.test_wait.parity.shared.b64 %p0, [bar], 0;"
                "mbarrier.arrive.shared.b64 %d0, [bar];"
                "mbarrier.try_wait.shared.b64 %p1, [bar], %d0;"
                "selp.b32 %r0, 1, 0, %p0; selp.b32 %r1, 1, 0, %p1;"
                "st.v2.b32 [%out], {%r0, %r1};"),
            Success);
  EXPECT_EQ(out[0], 0U);
  EXPECT_EQ(out[1], 1U);
}

TEST_F(ControlTest, ShufflesVotesAndTheirCounters) {
  ASSERT_EQ(run(R"(shfl.sync.up.b32 %r0|%p0, %t, 3, 0x1800, -1;
                   shfl.sync.down.b32 %r1, %t, 3, 0x181F, -1;
                   shfl.sync.idx.b32 %r2, %t, 2, 0x1C1F, -1;
                   vote.sync.any.pred %p1, %p0, -1;
                   vote.sync.all.pred %p2, %p0, -1;
                   vote.sync.any.pred %p2, %p2, -1;
                   vote.sync.ballot.b32 %r3, %p0, -1;
                   mad.wide.u32 %d0, %t, 16, %out;
                   st.v4.b32 [%d0], {%r0, %r1, %r2, %r3};)"),
            Success);
  for (uint32_t lane = 0; lane < 32; ++lane) {
    const uint32_t *results = &out[size_t{4} * lane];
    EXPECT_EQ(results[0], lane % 8 >= 3 ? lane - 3 : lane);
    EXPECT_EQ(results[1], lane % 8 < 5 ? lane + 3 : lane);
    EXPECT_EQ(results[2], lane / 4 * 4 + 2);
    EXPECT_EQ(results[3], 0xF8F8F8F8);
  }
  EXPECT_EQ(counter("vote_any_true"), 1U);
  EXPECT_EQ(counter("vote_any_false"), 1U);
  EXPECT_EQ(counter("op:vote.sync.any.pred"), 2U);
  EXPECT_EQ(counter("launches"), 1U);
}

TEST_F(ControlTest, MatricesMoveBetweenRegistersAndSharedMemory) {
  ASSERT_EQ(run(R"(mul.lo.u32 %r0, %t, 0x20002;
                   add.u32 %r0, %r0, 0x10000;
                   add.u32 %r1, %r0, 0x400040;
                   mad.lo.u32 %r2, %t, 16, %smem;
                   stmatrix.sync.aligned.m8n8.x2.shared.b16 [%r2], {%r0, %r1};
                   ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {%r0, %r1}, [%r2];
                   st.b32 [%mine], %r1;
                   ld.shared.u16 %r3, [smem+202];
                   st.b32 [%out+128], %r3;)"),
            Success);
  // Element i of shared memory now holds i.
  EXPECT_EQ(out[32], 101U);
  for (uint32_t lane = 0; lane < 32; ++lane) {
    uint32_t low = 64 + 16 * (lane % 4) + lane / 4;
    EXPECT_EQ(out[lane], (low + 8) << 16 | low);
  }
}

TEST_F(ControlTest, NamedBarriersOrderWarpsAndMayBeLeftOver) {
  for (int seed = 0; seed < seeds; ++seed) {
    useChip(chip, seed);
    ASSERT_EQ(run(R"(setp.eq.u32 %p0, %warp, 0;
                     mov.u32 %r1, 3;
                     mov.u32 %r2, 64;
                     @%p0 st.shared.b32 [smem], 42;
                     @%p0 bar.arrive %r1, %r2;
                     @%p0 ret;
                     barrier.sync %r1, %r2;
                     ld.shared.b32 %r0, [smem];
                     st.b32 [%mine], %r0;
                     bar.sync 0;
                     bar.arrive 4, 64;)",
                  64),
              Success);
    ASSERT_EQ(out[63], 42U);
  }
}

TEST_F(ControlTest, TheSeedAloneChoosesTheInterleaving) {
  auto arrivalOrder = [&](int seed) {
    useChip(chip, seed);
    EXPECT_EQ(
        run("atom.add.u32 %r0, [%out+4000], 1; st.b32 [%mine], %r0;", 256),
        Success);
    return out;
  };
  std::set<Words> orders;
  for (int seed = 0; seed < seeds; ++seed)
    orders.insert(arrivalOrder(seed));
  EXPECT_GT(orders.size(), seeds / 2U);
  EXPECT_EQ(arrivalOrder(5), arrivalOrder(5));
}

TEST_F(ControlTest, ADeadlockSaysWhatEachWarpAwaits) {
  EXPECT_TRUE(fails(LaunchTimeout, "deadlock",
                    initBarrier(2) +
                        "setp.eq.u32 %p0, %warp, 1; @%p0 bar.sync 5, 64;"
                        "@%first mbarrier.arrive.shared.b64 _, [bar];" +
                        waitFor("bar", 0),
                    64));
  EXPECT_TRUE(reportHas("warp 0 at PTX line 29 (mbarrier.try_wait"));
  EXPECT_TRUE(reportHas("in phase 0 with 1 of 2 arrivals"));
  EXPECT_TRUE(reportHas("barrier 5, which has 32 of 64 threads"));
  EXPECT_EQ(run(""), Success);
}

TEST_F(ControlTest, AnEndlessLoopEnds) {
  EXPECT_TRUE(fails(LaunchTimeout, "endless loop", "SPIN: bra SPIN;"));
}

TEST_F(ControlTest, SetmaxnregDrawsOnWhatOthersRelease) {
  directives = ".reqntid 384 .minnctapersm 1";
  const char *fragment = R"(setp.lt.u32 %p0, %warp, 4;
                            @%p0 setmaxnreg.dec.sync.aligned.u32 $0;
                            @!%p0 setmaxnreg.inc.sync.aligned.u32 $1;)";
  EXPECT_EQ(run(ptx(fragment, 40, 232), 384), Success);
  EXPECT_TRUE(
      fails(LaunchTimeout, "waits for registers", ptx(fragment, 32, 240), 384));
  EXPECT_TRUE(fails(IllegalInstruction,
                    "decrease the register count from 168 to 176",
                    ptx(fragment, 176, 232), 384));
  directives = ".maxnreg 240";
  EXPECT_TRUE(fails(LaunchOutOfResources, "384 threads of 232 registers",
                    ptx(fragment, 40, 232), 384));
}

TEST_F(ControlTest, AWarpgroupMustRunOneAndTheSameSetmaxnreg) {
  directives = ".maxnreg 64";
  const char *fragment = R"(setp.lt.u32 %p0, %t, $0;
                            @%p0 setmaxnreg.dec.sync.aligned.u32 40;
                            @!%p0 setmaxnreg.dec.sync.aligned.u32 40;)";
  EXPECT_EQ(run(ptx(fragment, 128), 256), Success);
  EXPECT_TRUE(fails(LaunchFailed, "warps 0 and 2 share a warpgroup",
                    ptx(fragment, 64), 256));
  EXPECT_TRUE(fails(IllegalInstruction, "all 32 lanes", ptx(fragment, 1), 256));
}

TEST_F(ControlTest, APhaseMustBeSeenBeforeTheNextOneHasArrivals) {
  std::string arrive = "mbarrier.arrive.shared.b64 _, [bar];";
  EXPECT_EQ(run(initBarrier(32) + arrive + waitFor("bar", 0) + arrive),
            Success);
  EXPECT_TRUE(fails(LaunchFailed, "before some wait has seen its phase 0 end",
                    initBarrier(32) + arrive + arrive));
}

TEST_F(ControlTest, MisusedBarriersAreReported) {
  EXPECT_TRUE(fails(LaunchFailed, "must be invalidated",
                    initBarrier(1) + initBarrier(1)));
  EXPECT_TRUE(fails(LaunchFailed, "not initialized", waitFor("bar", 0)));
  EXPECT_TRUE(
      fails(LaunchFailed, "overwritten",
            initBarrier(1) + "st.shared.b32 [bar], 0;" + waitFor("bar", 1)));
  EXPECT_TRUE(fails(LaunchFailed, "cannot arrive",
                    initBarrier(1) +
                        "mbarrier.arrive.expect_tx.shared.b64 _, [bar], 16;"));
  EXPECT_TRUE(fails(LaunchFailed, "while other warps count",
                    "mad.lo.u32 %r0, %warp, 32, 64; bar.sync 1, %r0;", 64));
  EXPECT_TRUE(fails(IllegalInstruction, "member mask", "bar.warp.sync 1;"));
  EXPECT_TRUE(fails(LaunchFailed, "trapped", "@%first trap;"));
}

TEST_F(ControlTest, AccessesAreChecked) {
  EXPECT_TRUE(fails(IllegalAddress, "offset 4096 of a buffer of 4096 bytes",
                    "st.global.b8 [%out+4096], 0;"));
  EXPECT_TRUE(fails(IllegalAddress, "outside shared memory",
                    "ld.shared.b32 %r0, [smem+16384];"));
  EXPECT_TRUE(fails(IllegalAddress, "bytes of parameters",
                    "ld.param.b32 %r0, [map+128];"));
  EXPECT_TRUE(fails(MisalignedAddress, "not a multiple of 16",
                    "ld.shared.v4.b32 {%r0, %r1, %r2, %r3}, [smem+8];"));
}

} // namespace
