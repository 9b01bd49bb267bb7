//===- ClusterTest.cpp - CTAs that run together ---------------------------===//

#include "HazardTest.h"

#include <numeric>

namespace {

/// Two clusters of two CTAs of one warp. %r1 is the rank and %r2 the other's.
class ClusterTest : public HazardTest {
protected:
  ClusterTest() {
    directives = ".reqnctapercluster 2";
    threads = 32;
    ctas = 4;
    in = Words(32);
    std::iota(in.begin(), in.end(), 100);
  }

  std::string kernel(const std::string &body) const {
    return R"(.reg .pred %even, %leader;
      mov.u32 %r1, %cluster_ctarank; xor.b32 %r2, %r1, 1;
      setp.eq.u32 %even, %r1, 0; and.pred %leader, %even, %lead;
      mad.lo.u32 %r3, %r0, 4, %smem; mov.u32 %r4, bar;
      @%lead mbarrier.init.shared.b64 [bar], 1;
      fence.mbarrier_init.release.cluster;
      )" + meet +
           body;
  }
  /// Whether each thread's output is `expected(cta, lane)`.
  template <typename Expected>
  void expectOutput(Expected expected) {
    for (uint32_t thread = 0; thread < ctas * threads; ++thread)
      ASSERT_EQ(out[thread], expected(thread / 32, thread % 32)) << thread;
  }

  const std::string meet = "barrier.cluster.arrive; barrier.cluster.wait;\n";
  const std::string copyOut = "ld.shared.b32 %r5, [%r3]; st.b32 [%mine], %r5;";
  const std::string expect =
      "@%lead mbarrier.arrive.expect_tx.shared.b64 _, [bar], 128;";
};

TEST_F(ClusterTest, SpecialRegistersPlaceTheCta) {
  EXPECT_TRUE(isClean(R"(mov.u32 %r1, %clusterid.x;
      mov.u32 %r2, %nclusterid.x; mad.lo.u32 %r1, %r1, 10, %r2;
      mov.u32 %r2, %cluster_ctaid.x; mad.lo.u32 %r1, %r1, 10, %r2;
      mov.u32 %r2, %cluster_nctarank; mad.lo.u32 %r1, %r1, 10, %r2;
      getctarank.shared::cluster.u32 %r2, %smem; mad.lo.u32 %r1, %r1, 10, %r2;
      st.b32 [%mine], %r1;)"));
  expectOutput([](uint32_t cta, uint32_t) {
    return cta / 2 * 10000 + 2020 + cta % 2 * 101;
  });
}

TEST_F(ClusterTest, ThreadsReachTheOtherCtasMemory) {
  std::string read = "mapa.shared::cluster.u32 %r6, %r3, %r2;"
                     "ld.shared::cluster.b32 %r5, [%r6]; st.b32 [%mine], %r5;";
  std::string write = "st.shared.b32 [%r3], %t;";
  std::string sound = kernel(write + meet + read + meet);
  EXPECT_TRUE(isClean(sound));
  expectOutput(
      [](uint32_t cta, uint32_t lane) { return (cta ^ 1) * 32 + lane; });
  EXPECT_TRUE(isError("[race]", kernel(write + read + meet)));
  EXPECT_TRUE(isError("[exit-in-flight]", kernel(write + meet + read)));
  EXPECT_TRUE(isError("which this operand cannot reach",
                      edited(sound, "ld.shared::cluster", "ld.shared")));
  EXPECT_TRUE(isError("there is no CTA of rank 2 in a cluster of 2",
                      edited(sound, "%r3, %r2", "%r3, 2")));
}

TEST_F(ClusterTest, ARemoteArrivalOrdersARemoteStore) {
  std::string sound = kernel(R"(cvta.shared.u64 %d1, smem;
      mad.wide.u32 %d1, %r0, 4, %d1; mapa.u64 %d1, %d1, %r2;
      st.b32 [%d1], %t; bar.warp.sync -1;
      mapa.shared::cluster.u32 %r6, %r4, %r2;
      @%lead mbarrier.arrive.release.cluster.shared::cluster.b64 _, [%r6];)" +
                             waitFor("bar", 0) + copyOut);
  EXPECT_TRUE(isClean(sound));
  expectOutput(
      [](uint32_t cta, uint32_t lane) { return (cta ^ 1) * 32 + lane; });
  EXPECT_TRUE(isError("the mbarrier", edited(sound, meet, "bar.sync 0;")));
  EXPECT_TRUE(isError("which this operand cannot reach",
                      edited(sound, "done, [bar]", "done, [%r6]")));
}

TEST_F(ClusterTest, AMulticastFillsAndTellsEveryCta) {
  std::string sound = kernel(expect + R"(mov.b16 %h0, 3;
      @%leader cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster [smem], [%in], 128, [bar], %h0;)" +
                             waitFor("bar", 0) + copyOut);
  EXPECT_TRUE(isClean(sound));
  expectOutput([](uint32_t, uint32_t lane) { return 100 + lane; });
  EXPECT_TRUE(isError("deadlock\n  warp 0 of rank 1 at",
                      edited(sound, "%h0, 3", "%h0, 1")));
}

TEST_F(ClusterTest, OneCtaCopiesToAnother) {
  EXPECT_TRUE(isClean(kernel(expect + R"(st.shared.b32 [%r3+128], %t;
      fence.proxy.async; bar.sync 0;
      mapa.shared::cluster.u32 %r6, %smem, %r2;
      mapa.shared::cluster.u32 %r7, %r4, %r2;
      @%lead cp.async.bulk.shared::cluster.shared::cta.mbarrier::complete_tx::bytes [%r6], [smem+128], 128, [%r7];)" +
                             waitFor("bar", 0) + copyOut + meet)));
  expectOutput(
      [](uint32_t cta, uint32_t lane) { return (cta ^ 1) * 32 + lane; });
  EXPECT_TRUE(
      isError("must go to another CTA",
              kernel("@%lead "
                     "cp.async.bulk.shared::cluster.shared::cta.mbarrier::"
                     "complete_tx::bytes [smem], [smem+128], 128, [bar];")));
}

TEST_F(ClusterTest, AProxyFenceCoversOnlyTheSpaceThatItNames) {
  std::string sound = kernel(R"(mapa.shared::cluster.u32 %r6, %r3, %r2;
      st.shared::cluster.b32 [%r6], %t; fence.proxy.async.shared::cluster;)" +
                             meet + R"(
      @%lead cp.async.bulk.global.shared::cta.bulk_group [%out], [smem], 128;
      cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;)");
  EXPECT_TRUE(isClean(sound));
  std::string local =
      edited(sound, "async.shared::cluster", "async.shared::cta");
  EXPECT_TRUE(isError("[proxy-fence]", local));
  EXPECT_TRUE(isClean(edited(local, "%r3, %r2", "%r3, %r1")));
}

TEST_F(ClusterTest, APairAllocatesAsOneAndFreesAfterBothAreDone) {
  in = Words(1024);
  auto multiply = [](uint32_t rows, uint32_t columns) {
    return ptx(
        "@%leader tcgen05.mma.cta_group::2.kind::f16 [%r5], %d0, %d0, $0, %p0;",
        0x490 | columns << 14 | rows << 20);
  };
  std::string product = multiply(256, 32),
              handshake = "tcgen05.fence::before_thread_sync;" + meet;
  std::string sound =
      stageInput() +
      kernel(R"(
      tcgen05.alloc.cta_group::2.sync.aligned.shared::cta.b32 [bar+8], 32;
      ld.shared.b32 %r5, [bar+8];
      mov.b64 %d0, 0x0000401000080080; setp.eq.u32 %p0, 0, 1; mov.b16 %h0, 3;)" +
             product + R"(
      @%leader tcgen05.commit.cta_group::2.mbarrier::arrive::one.shared::cluster.multicast::cluster.b64 [bar], %h0;)" +
             waitFor("bar", 0) + R"(tcgen05.fence::after_thread_sync;
      tcgen05.ld.sync.aligned.32x32b.x1.b32 {%r6}, [%r5];
      tcgen05.wait::ld.sync.aligned;)" +
             handshake +
             "tcgen05.dealloc.cta_group::2.sync.aligned.b32 %r5, 32;");
  EXPECT_TRUE(isClean(sound));
  EXPECT_TRUE(isError("(tcgen05.dealloc", edited(sound, handshake)));
  // These fill the same cells, but are not of one shape.
  EXPECT_TRUE(isClean(edited(sound, product, product + product)));
  EXPECT_TRUE(
      isError("[race]", edited(sound, product, product + multiply(128, 64))));
}

TEST_F(ClusterTest, BothLoadsOfAPairTellItsLeader) {
  const uint64_t extent = 32, stride = 0;
  const uint32_t box = 32, step = 1;
  ASSERT_EQ(cuTensorMapEncodeTiled(&map, 2, 1, in.data(), &extent, &stride,
                                   &box, &step, 0, 0, 0, 0),
            Success);
  std::string sound = kernel(R"(
      @%leader mbarrier.arrive.expect_tx.shared.b64 _, [bar], 256;
      and.b32 %r6, %r4, 0xFEFFFFFF; mul.lo.u32 %r7, %r1, 4;
      @%lead cp.async.bulk.tensor.1d.cta_group::2.shared::cluster.global.mbarrier::complete_tx::bytes [smem], [%map, {%r7}], [%r6];)" +
                             only("%even", waitFor("bar", 0)) + meet + copyOut);
  EXPECT_TRUE(isClean(sound));
  expectOutput([](uint32_t cta, uint32_t lane) {
    uint32_t index = lane + cta % 2 * 4;
    return index < 32 ? 100 + index : 0;
  });
  EXPECT_TRUE(isError("the data goes to rank 1, but the mbarrier is in rank 0",
                      edited(sound, ".cta_group::2")));
  EXPECT_TRUE(
      isError("which this operand cannot reach",
              edited(sound, "shared::cluster.global", "shared::cta.global")));
}

TEST_F(ClusterTest, TheBarrierCountsOnlyLiveThreads) {
  EXPECT_TRUE(isClean(kernel(only("%even", meet + meet))));
  EXPECT_TRUE(isError("waits for the barrier of the cluster",
                      kernel("barrier.cluster.wait;")));
  EXPECT_TRUE(
      isError("[phase-overrun]", kernel("barrier.cluster.arrive;" + meet)));
}

TEST_F(ClusterTest, ABarrierCanReduce) {
  threads = 64;
  EXPECT_TRUE(isClean(R"(setp.lt.u32 %p0, %r0, 3;
      bar.red.popc.u32 %r1, 0, %p0;
      bar.red.and.pred %p1, 0, 64, %p0; bar.red.or.pred %p2, 0, %w1;
      @%p1 add.u32 %r1, %r1, 100; @%p2 add.u32 %r1, %r1, 10;
      st.b32 [%mine], %r1;)"));
  expectOutput([](uint32_t, uint32_t) { return 16U; });
}

} // namespace
