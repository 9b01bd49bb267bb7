//===- TensorHazardTest.cpp - Races around the tensor cores ---------------===//

#include "HazardTest.h"

#include <cmath>

namespace {

/// %r2 is the first of 64 columns, %r3 the same in the warp's own lanes, and
/// %d0 describes zeros in shared memory.
class TensorHazardTest : public HazardTest {
protected:
  TensorHazardTest() {
    threads = 128;
    in = Words(1024);
  }

  std::string kernel(const std::string &body) const {
    return stageInput() + R"(
      @%first mbarrier.init.shared.b64 [bar], 1;
      @%w0 tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [bar+8], 64;
      bar.sync 0;
      ld.shared.b32 %r2, [bar+8];
      mad.lo.u32 %r3, %warp, 0x200000, %r2;
      mov.b64 %d0, 0x0000401000080080;
      )" + body +
           handOff +
           "@%w0 tcgen05.dealloc.cta_group::1.sync.aligned.b32 %r2, 64;";
  }

  /// 128 x `columns` x 16 in bf16, into the columns from `d`.
  static std::string mma(int d, const std::string &a = "%d0",
                         bool accumulates = false, int columns = 16,
                         const std::string &issuer = "%first") {
    return ptx("setp.eq.u32 %p0, $3, 1; @$4 tcgen05.mma.cta_group::1.kind::f16 "
               "[%r2+$0], $1, %d0, $2, %p0;\n",
               d, a, 0x08000490 | columns << 14, accumulates, issuer);
  }
  static std::string load(int column) {
    return ptx("tcgen05.ld.sync.aligned.32x32b.x1.b32 {%r5}, [%r3+$0];\n",
               column);
  }
  static std::string store(int column) {
    return ptx("tcgen05.st.sync.aligned.32x32b.x8.b32 [%r3+$0], "
               "{%t, %t, %t, %t, %t, %t, %t, %t};\n",
               column);
  }

  const std::string before = "tcgen05.fence::before_thread_sync;\n";
  const std::string after = "tcgen05.fence::after_thread_sync;\n";
  const std::string handOff = before + "bar.sync 0;" + after;
  const std::string loadWait = "tcgen05.wait::ld.sync.aligned;\n";
  const std::string storeWait = "tcgen05.wait::st.sync.aligned;\n";
  const std::string commit =
      "@%first tcgen05.commit.cta_group::1.mbarrier::arrive::one.b64 [bar];\n";
  const std::string finish = commit + waitFor("bar", 0) + after;
  const std::string output = "st.b32 [%mine], %r5;\n";
};

TEST_F(TensorHazardTest, AResultIsReadAfterItsCommit) {
  std::string read = load(0) + loadWait;
  EXPECT_TRUE(isClean(kernel(mma(0) + finish + read + output)));
  EXPECT_TRUE(
      isError("[early-read]", kernel(mma(0) + handOff + read + finish)));
  // A commit covers only what came before it.
  std::string finishAgain = handOff + commit + waitFor("bar", 1);
  EXPECT_TRUE(isError("tensor-memory column",
                      kernel(commit + mma(0) + waitFor("bar", 0) + handOff +
                             read + finishAgain)));
  EXPECT_TRUE(reportHas("[early-read]"));
}

TEST_F(TensorHazardTest, ACommitCoversOnlyItsOwnThread) {
  std::string second = "setp.eq.u32 %p1, %t, 1;";
  EXPECT_TRUE(
      isError("[early-read]", kernel(second + mma(0, "%d0", false, 16, "%p1") +
                                     handOff + finish + load(0) + loadWait)));
}

TEST_F(TensorHazardTest, EveryCommitIsAwaitedBeforeTheExit) {
  std::string wait = waitFor("smem+8192", 0);
  std::string sound =
      kernel("@%first mbarrier.init.shared.b64 [smem+8192], 1;" + handOff +
             edited(commit, "bar]", "smem+8192]") + finish + wait);
  EXPECT_TRUE(isClean(sound));
  EXPECT_TRUE(isWarning("[commit-order]", edited(sound, wait)));
}

TEST_F(TensorHazardTest, OperandsAreKeptUntilTheCommitArrives) {
  for (const std::string &overwrite :
       {store(32) + storeWait, std::string("st.shared.b32 [smem], 1;")}) {
    std::string start =
        store(32) + storeWait + handOff + mma(0, "[%r2+32]") + handOff;
    EXPECT_TRUE(isClean(kernel(start + finish + overwrite)));
    EXPECT_TRUE(
        isError("[operand-overwrite]", kernel(start + overwrite + finish)));
  }
}

TEST_F(TensorHazardTest, AHandOffNeedsItsWaitAndWarnsOfItsFences) {
  std::string stored = kernel(store(32) + storeWait + handOff +
                              mma(0, "[%r2+32]") + finish + storeWait);
  std::string loaded = kernel(store(0) + storeWait + load(0) + loadWait +
                              handOff + mma(0) + finish);
  for (const auto &[sound, wait] :
       {std::pair(stored, storeWait), std::pair(loaded, loadWait)}) {
    EXPECT_TRUE(isClean(sound));
    EXPECT_TRUE(isError("[tcgen05-wait]", edited(sound, wait)));
    EXPECT_TRUE(isWarning("before_thread_sync", edited(sound, before)));
    EXPECT_TRUE(isWarning("after_thread_sync", edited(sound, after)));
  }
  EXPECT_TRUE(isError("[tcgen05-wait]", edited(stored, storeWait, loadWait)));
}

TEST_F(TensorHazardTest, OnlyThePairsOfTheIsaArePipelined) {
  std::string start = store(32) + storeWait + handOff;
  std::string copy = "@%first tcgen05.cp.cta_group::1.128x256b [%r2+32], %d0;";
  std::string readsA = mma(0, "[%r2+32]");
  for (const std::string &pair :
       {mma(0) + mma(0, "%d0", true), readsA + mma(32), copy + readsA,
        copy + readsA + copy,
        store(0) + load(0) + store(0) + storeWait + loadWait})
    EXPECT_TRUE(isClean(kernel(start + pair + finish))) << pair;
  for (const std::string &pair :
       {mma(32) + readsA, mma(0) + mma(8), mma(0) + mma(0, "%d0", false, 32),
        mma(32) + copy, copy + copy})
    EXPECT_TRUE(isError("tensor-memory column", kernel(start + pair + finish)))
        << pair;
}

TEST_F(TensorHazardTest, WarpsShareNoPipeline) {
  std::string other = "setp.eq.u32 %p1, %t, 32;" +
                      mma(0, "%d0", true, 16, "%p1") +
                      edited(commit, "%first", "%p1") + waitFor("bar", 1);
  EXPECT_TRUE(isClean(kernel(mma(0) + finish + handOff + other)));
  EXPECT_TRUE(isError(
      "[race]", kernel(mma(0) + handOff +
                       edited(other, waitFor("bar", 1), waitFor("bar", 0)) +
                       handOff + commit + waitFor("bar", 1))));
}

TEST_F(TensorHazardTest, LanesShareOneOnlyIfTheyAreInOrder) {
  std::string meet = "bar.warp.sync -1;";
  std::string sound =
      kernel(mma(0) + meet + "setp.eq.u32 %p1, %t, 1;" +
             mma(0, "%d0", true, 16, "%p1") + finish + handOff +
             edited(commit, "%first", "%p1") + waitFor("bar", 1));
  EXPECT_TRUE(isClean(sound));
  EXPECT_TRUE(isError("[race]", edited(sound, meet)));
}

TEST_F(TensorHazardTest, DisabledLanesKeepThePipeline) {
  std::string masked =
      edited(mma(0, "%d0", true), ", %p0;", ", {0xFFFF, 0, 0, 0}, %p0;");
  EXPECT_TRUE(isClean(kernel(mma(0) + masked + mma(0) + finish)));
}

TEST_F(TensorHazardTest, AnMmaMayNotOverwriteItsOwnA) {
  EXPECT_TRUE(isError("D overlaps A", kernel(mma(0, "[%r2+8]") + finish)));
}

TEST_F(TensorHazardTest, ScalesAreValidAndApartFromD) {
  auto scaled = [&](uint32_t scales, int column, uint32_t extraBits = 0) {
    std::string fill = edited(store(32), "{%t, %t, %t, %t, %t, %t, %t, %t}",
                              ptx("{$0, $0, $0, $0, $0, 0, 0, 0}", scales));
    std::string product =
        ptx("setp.eq.u32 %p0, 0, 1; @%first "
            "tcgen05.mma.cta_group::1.kind::mxf4nvf4.block_scale.block16 "
            "[%r2], %d0, %d0, $0, [%r2+$1], [%r2+36], %p0;",
            0x08040480 | extraBits, column);
    return kernel(fill + storeWait + handOff + product + finish + load(0) +
                  loadWait + output);
  };
  EXPECT_TRUE(isClean(scaled(0x38383838, 32)));
  EXPECT_EQ(out[0], 0U);
  EXPECT_TRUE(isClean(scaled(0xB8383838, 32)));
  EXPECT_TRUE(std::isnan(floatOf(out[0]))) << "a UE4M3 has no sign";
  EXPECT_TRUE(isError("D overlaps the scales of A", scaled(0, 15)));
  EXPECT_TRUE(isError("must be clear", scaled(0, 32, 1 << 6)));
  EXPECT_TRUE(isError("a scale id must be", scaled(0, 32, 1 << 4)));
  EXPECT_TRUE(
      isError("[scale-copies]", edited(scaled(0, 32), "{0,", "{%warp,")));
}

TEST_F(TensorHazardTest, OnlyThePartOfACopyThatWasReadIsSettledByTheNext) {
  std::string copy = "@%first tcgen05.cp.cta_group::1.128x256b [%r2+32], %d0;";
  // The copies write columns 32 to 39, and the MMA reads from 36 on.
  std::string twice =
      store(40) + storeWait + handOff + copy + mma(0, "[%r2+36]") + copy;
  EXPECT_TRUE(isClean(kernel(twice + mma(0, "[%r2+36]") + finish)));
  EXPECT_TRUE(isError("[race]", kernel(twice + mma(0, "[%r2+32]") + finish)));

  std::string finished = twice + finish + handOff;
  EXPECT_TRUE(isClean(kernel(finished + load(36) + loadWait)));
  EXPECT_TRUE(isError("[race]", kernel(finished + load(32) + loadWait)));
  EXPECT_TRUE(
      isClean(kernel(finished + store(32) + storeWait + load(32) + loadWait)));
}

TEST_F(TensorHazardTest, HalvesOfTheLanesAreApart) {
  auto halfMma = [](int lane, const std::string &issuer) {
    return ptx("setp.eq.u32 %p0, 0, 1; @$1 tcgen05.mma.cta_group::1.kind::f16 "
               "[%r2+$0], %d0, %d0, 0x04040490, %p0;",
               lane << 16, issuer);
  };
  auto twoWarps = [&](int lane) {
    return kernel(halfMma(0, "%first") + "setp.eq.u32 %p1, %t, 32;" +
                  halfMma(lane, "%p1") + finish + handOff +
                  edited(commit, "%first", "%p1") + waitFor("bar", 1));
  };
  EXPECT_TRUE(isClean(twoWarps(16)));
  EXPECT_TRUE(isError("[race]", twoWarps(0)));
}

TEST_F(TensorHazardTest, LoadedRegistersAwaitTheirWait) {
  std::string start = store(0) + storeWait + load(0);
  EXPECT_TRUE(isClean(kernel(start + "mov.b32 %r6, %r5;" + loadWait)));
  EXPECT_TRUE(isWarning("%r5 is read", kernel(start + output + loadWait)));
  EXPECT_TRUE(isWarning(
      "%r6 is read",
      kernel(start + "mov.b32 %r6, %r5; st.b32 [%mine], %r6;" + loadWait)));
  EXPECT_TRUE(isError("[register-in-flight]",
                      kernel(start + "mov.b32 %r5, 0;" + loadWait)));
}

TEST_F(TensorHazardTest, MemoryIsFreedAfterItsLastUse) {
  std::string sound = kernel(store(0) + storeWait);
  EXPECT_TRUE(isClean(sound));
  EXPECT_TRUE(isError("tensor-memory column", edited(sound, handOff)));
}

TEST_F(TensorHazardTest, UninitializedCellsMatterOnlyIfTheyReachAnOutput) {
  auto reading = [&](const std::string &product, const std::string &use) {
    return kernel(product + finish + load(0) + loadWait + use);
  };
  EXPECT_TRUE(isClean(reading(mma(0, "%d0", true), "")));
  for (const std::string &product : {mma(0, "%d0", true), mma(0, "[%r2+32]")})
    EXPECT_TRUE(isError("(tcgen05.mma.cta_group::1.kind::f16): reads "
                        "tensor-memory column",
                        reading(product, output)));
  EXPECT_TRUE(reportHas("[uninitialized]"));
}

TEST_F(TensorHazardTest, EachWarpOfAWgmmaMustKnowItsOperands) {
  useChip("sm_90a");
  std::string barrier = "bar.sync 1;", fence = "fence.proxy.async;\n ";
  std::string wait = "wgmma.wait_group.sync.aligned 0;";
  std::string sound = stageInput() + "@%first st.shared.b32 [smem], 1;" +
                      fence + barrier + R"(
      cvt.u64.u32 %d0, %smem; shr.u64 %d0, %d0, 4;
      or.b64 %d0, %d0, 0x0000001000080000; setp.eq.u32 %p0, 0, 1;
      wgmma.fence.sync.aligned;
      wgmma.mma_async.sync.aligned.m64n8k16.f32.bf16.bf16 {%r4, %r5, %r6, %r7}, %d0, %d0, %p0, 1, 1, 0, 0;
      wgmma.commit_group.sync.aligned;)" +
                      wait + "@%first st.shared.b32 [smem], 2; ret;";
  EXPECT_TRUE(isClean(sound));
  EXPECT_TRUE(isError("[race]", edited(sound, barrier)));
  EXPECT_TRUE(
      isError("[proxy-fence]", edited(sound, fence + barrier, barrier)));
  EXPECT_TRUE(
      isError("(st.shared.b32)", edited(edited(sound, wait), "ret;", wait)));
}

} // namespace
