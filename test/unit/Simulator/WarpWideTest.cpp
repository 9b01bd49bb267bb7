//===- WarpWideTest.cpp - redux and match against the host ----------------===//

#include "KernelTest.h"

#include <algorithm>
#include <cmath>
#include <random>
#include <span>

namespace {

class WarpWideTest : public KernelTest {
protected:
  WarpWideTest() {
    in.resize(32);
    std::ranges::generate(in, std::mt19937(1));
  }

  /// The instruction takes in[lane] from %r1 to %r0. %r2 names the lane's half
  /// of the warp.
  void runOnHalves(const std::string &instruction) {
    ASSERT_EQ(run(ptx(R"(mad.wide.u32 %d0, %t, 4, %in; ld.b32 %r1, [%d0];
                         and.b32 %r2, %t, 16; shl.b32 %r2, 0xFFFF, %r2;
                         $0; st.b32 [%mine], %r0;)",
                      instruction)),
              Success);
  }

  template <typename T, typename Combine>
  void checkReduction(const std::string &modifiers, Combine combine) {
    runOnHalves(ptx("redux.sync.$0 %r0, %r1, %r2", modifiers));
    for (size_t lane = 0; lane < 32; ++lane) {
      auto expected = std::bit_cast<T>(in[lane & 16]);
      for (uint32_t bits : std::span(in).subspan((lane & 16) + 1, 15))
        expected = combine(expected, std::bit_cast<T>(bits));
      EXPECT_EQ(out[lane], std::bit_cast<uint32_t>(expected)) << modifiers;
    }
  }
};

TEST_F(WarpWideTest, ReducesIntegers) {
  checkReduction<uint32_t>("add.s32", std::plus<>());
  checkReduction<uint32_t>("xor.b32", std::bit_xor<>());
  checkReduction<int32_t>("min.s32", std::ranges::min);
  checkReduction<uint32_t>("min.u32", std::ranges::min);
  checkReduction<int32_t>("max.s32", std::ranges::max);
  for (uint32_t &word : in)
    word = (word & 0xFF00FF) | 0x100;
  checkReduction<uint32_t>("and.b32", std::bit_and<>());
  checkReduction<uint32_t>("or.b32", std::bit_or<>());
}

TEST_F(WarpWideTest, ReducesFloats) {
  constexpr uint32_t nan = 0x7FFFFFFF;
  in[3] = nan;
  checkReduction<float>("min.f32", std::fminf);
  checkReduction<float>("max.abs.f32", [](float a, float b) {
    return std::fmax(std::abs(a), std::abs(b));
  });
  checkReduction<float>("max.NaN.f32", [](float a, float b) {
    return std::isunordered(a, b) ? floatOf(nan) : std::max(a, b);
  });
  useChip("sm_90a");
  EXPECT_TRUE(
      fails(InvalidPtx, "needs target", "redux.sync.max.f32 %r0, %r1, -1;"));
}

TEST_F(WarpWideTest, MatchesValues) {
  for (size_t lane = 0; lane < 32; ++lane)
    in[lane] = lane < 16 ? lane % 4 : 7;
  runOnHalves("mov.b64 %d1, {0, %r1}; match.any.sync.b64 %r0, %d1, -1");
  for (size_t lane = 0; lane < 32; ++lane)
    EXPECT_EQ(out[lane], lane < 16 ? 0x1111U << lane % 4 : 0xFFFF0000);
  runOnHalves("match.all.sync.b32 %r0|%p0, %r1, %r2; @%p0 add.u32 %r0, %r0, 1");
  for (size_t lane = 0; lane < 32; ++lane)
    EXPECT_EQ(out[lane], lane < 16 ? 0 : 0xFFFF0001);
}

} // namespace
