//===- CopyTest.cpp - TMA and cp.async ------------------------------------===//

#include "KernelTest.h"

#include <numeric>

namespace {

constexpr int uint32Type = 2;

class CopyTest : public KernelTest {
protected:
  /// A tensor of 32-bit words.
  CUresult encode(void *base, std::vector<uint64_t> extents,
                  std::vector<uint64_t> strides, Words box, int swizzle = 0) {
    Words steps(box.size(), 1);
    return cuTensorMapEncodeTiled(&map, uint32Type, extents.size(), base,
                                  extents.data(), strides.data(), box.data(),
                                  steps.data(), 0, swizzle, 0, 0);
  }

  void countInInput(size_t words) {
    in.resize(words);
    std::iota(in.begin(), in.end(), 1);
  }

  static std::string loadBox(int rank, const char *coordinates, int bytes) {
    return ptx(R"(@%first mbarrier.init.shared.b64 [bar], 1;
      bar.sync 0;
      prefetch.tensormap [%map];
      createpolicy.fractional.L2::evict_last.b64 %d0, 1.0;
      @%first mbarrier.arrive.expect_tx.shared.b64 _, [bar], $2;
      @%first cp.async.bulk.tensor.$0d.shared::cluster.global.tile.mbarrier::complete_tx::bytes.L2::cache_hint [smem], [%map, {$1}], [bar], %d0;
      )",
               rank, coordinates, bytes);
  }

  const std::string copyOut = R"(mad.lo.u32 %r0, %t, 4, %smem;
                                 ld.shared.b32 %r0, [%r0];
                                 st.b32 [%mine], %r0;)";
  const std::string storeBox = R"(
      @%first cp.async.bulk.tensor.2d.global.shared::cta.tile.bulk_group [%map, {4, 1}], [smem];
      cp.async.bulk.commit_group;)";
};

TEST_F(CopyTest, LoadsSwizzleAndFillWithZeros) {
  constexpr int rows = 12, columns = 40, boxRows = 16, top = -2;
  countInInput(size_t{rows} * columns);
  for (int swizzle = 0; swizzle < 4; ++swizzle) {
    uint32_t chunks = 1 << swizzle, width = 4 * chunks;
    ASSERT_EQ(encode(in.data(), {columns - 2, rows}, {uint64_t{4} * columns},
                     {width, boxRows}, swizzle),
              Success);
    int left = columns - static_cast<int>(width);
    ASSERT_EQ(run(loadBox(2, ptx("$0, $1", left, top).c_str(),
                          static_cast<int>(4 * width * boxRows)) +
                      waitFor("bar", 0) + copyOut,
                  width * boxRows),
              Success);
    for (int y = 0; y < boxRows; ++y) {
      for (uint32_t x = 0; x < width; ++x) {
        // Chunks are permuted by the number of the 128-byte line they are in.
        uint32_t chunk = x / 4 ^ (y * chunks / 8 % chunks);
        bool isInside = y + top >= 0 && y + top < rows && x < width - 2;
        ASSERT_EQ(out[y * width + 4 * chunk + x % 4],
                  isInside ? (y + top) * columns + left + x + 1 : 0)
            << "swizzle " << swizzle << " at " << y << ", " << x;
      }
    }
  }
  EXPECT_EQ(counter("tma_bytes_loaded"), (16U + 32 + 64 + 128) * boxRows);
}

TEST_F(CopyTest, StridesMayBeZeroOrUnordered) {
  countInInput(64);
  ASSERT_EQ(
      encode(in.data(), {4, 2, 2, 2, 2}, {128, 0, 16, 32}, {4, 2, 2, 2, 1}),
      Success);
  ASSERT_EQ(run(loadBox(5, "0, 0, 0, 0, 1", 128) + waitFor("bar", 0) + copyOut),
            Success);
  for (uint32_t i = 0; i < 32; ++i)
    EXPECT_EQ(out[i], 1 + i % 4 + 32 * (i / 4 % 2) + 4 * (i / 16) + 8);
}

TEST_F(CopyTest, ReadingBeforeTheWaitSeesPoison) {
  countInInput(32);
  ASSERT_EQ(encode(in.data(), {32}, {}, {32}), Success);
  allow("early-read,uninitialized");
  int stale = 0;
  for (int seed = 0; seed < seeds; ++seed) {
    useChip(chip, seed);
    ASSERT_EQ(run(loadBox(1, "0", 128) + copyOut + waitFor("bar", 0)), Success);
    stale += out[0] == 0xFFFFFFFF;
  }
  EXPECT_GT(stale, seeds / 2);
}

TEST_F(CopyTest, AWrongByteCountDeadlocks) {
  countInInput(32);
  ASSERT_EQ(encode(in.data(), {32}, {}, {32}), Success);
  EXPECT_TRUE(fails(LaunchTimeout, "16 bytes pending",
                    loadBox(1, "0", 144) + waitFor("bar", 0)));
}

TEST_F(CopyTest, StoresAreClippedToTheTensor) {
  countInInput(32);
  ASSERT_EQ(encode(out.data(), {10, 3}, {64}, {8, 4}), Success);
  ASSERT_EQ(run(stageInput() + storeBox + "cp.async.bulk.wait_group.read 0;"),
            Success);
  Words expected(out.size());
  for (uint32_t y = 0; y < 2; ++y)
    for (uint32_t x = 0; x < 6; ++x)
      expected[16 * (y + 1) + 4 + x] = 8 * y + x + 1;
  EXPECT_EQ(out, expected);
  EXPECT_EQ(counter("tma_bytes_stored"), 128U);
}

TEST_F(CopyTest, AStoreReadsItsSourceLate) {
  countInInput(32);
  ASSERT_EQ(encode(out.data(), {10, 3}, {64}, {8, 4}), Success);
  allow("operand-overwrite");
  int clobbered = 0;
  for (int seed = 0; seed < seeds; ++seed) {
    useChip(chip, seed);
    ASSERT_EQ(run(stageInput() + storeBox +
                  "cp.async.bulk.wait_group 1; st.shared.b32 [smem], 77;"
                  "cp.async.bulk.wait_group 0;"),
              Success);
    clobbered += out[20] == 77;
    EXPECT_TRUE(
        fails(LaunchFailed, "[exit-in-flight]", stageInput() + storeBox));
  }
  EXPECT_GT(clobbered, seeds / 2);
}

TEST_F(CopyTest, BulkAndPerThreadCopies) {
  countInInput(32);
  allow("uninitialized");
  ASSERT_EQ(run(R"(@%first mbarrier.init.shared.b64 [bar], 33;
      bar.sync 0;
      @%first mbarrier.arrive.expect_tx.shared.b64 _, [bar], 64;
      @%first cp.async.bulk.shared::cta.global.mbarrier::complete_tx::bytes [smem], [%in+64], 64, [bar];
      @%first cp.async.cg.shared.global [smem+64], [%in], 16, 8;
      cp.async.mbarrier.arrive.noinc.shared.b64 [bar];
      @%first cp.async.ca.shared.global [smem+80], [%in+8], 4;
      cp.async.commit_group;
      cp.async.wait_group 0;
      bar.sync 0;)" +
                waitFor("bar", 0) + copyOut),
            Success);
  EXPECT_EQ(Words(&out[14], &out[21]), (Words{31, 32, 1, 2, 0, 0, 3}));
}

TEST_F(CopyTest, BadBoxesAreReported) {
  countInInput(32);
  EXPECT_TRUE(fails(IllegalInstruction, "not made by", loadBox(1, "0", 128)));
  ASSERT_EQ(encode(in.data(), {64}, {}, {32}), Success);
  EXPECT_TRUE(fails(IllegalInstruction, "has rank 1", loadBox(2, "0, 0", 128)));
  EXPECT_TRUE(fails(MisalignedAddress, "innermost", loadBox(1, "1", 128)));
  EXPECT_TRUE(fails(IllegalAddress, "outside global memory",
                    loadBox(1, "4", 128) + waitFor("bar", 0)));
}

TEST_F(CopyTest, EncodingChecksTheDocumentedLimits) {
  void *base = in.data();
  EXPECT_EQ(encode(base, {4, uint64_t{1} << 32}, {16}, {4, 256}), Success);
  EXPECT_EQ(encode(&in[1], {4}, {}, {4}), InvalidValue);
  EXPECT_EQ(encode(base, {0}, {}, {4}), InvalidValue);
  EXPECT_EQ(encode(base, {4, 4}, {24}, {4, 4}), InvalidValue);
  EXPECT_EQ(encode(base, {4, 4}, {uint64_t{1} << 40}, {4, 4}), InvalidValue);
  EXPECT_EQ(encode(base, {4, 4}, {16}, {4, 257}), InvalidValue);
  EXPECT_EQ(encode(base, {4}, {}, {3}), InvalidValue);
  EXPECT_EQ(encode(base, {64}, {}, {64}, 3), InvalidValue);
  EXPECT_TRUE(reportHas("must be 16 to 128, got 256"));
}

TEST_F(CopyTest, ATensorOfDoublesCannotBeReduced) {
  const uint64_t extent = 2, stride = 0;
  const uint32_t box = 2, step = 1;
  ASSERT_EQ(cuTensorMapEncodeTiled(&map, 8, 1, out.data(), &extent, &stride,
                                   &box, &step, 0, 0, 0, 0),
            Success);
  EXPECT_TRUE(fails(IllegalInstruction, "to f64 elements",
                    "@%first "
                    "cp.reduce.async.bulk.tensor.1d.global.shared::cta.add."
                    "bulk_group [%map, {0}], [smem];"
                    "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;"));
}

} // namespace
