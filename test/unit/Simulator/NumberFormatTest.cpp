//===- NumberFormatTest.cpp - Narrow floats against their definitions -----===//

#include "KernelTest.h"

#include <algorithm>
#include <cmath>
#include <random>
#include <utility>

namespace {

/// A format as the sorted list of its finite magnitudes, indexed by code.
struct Format {
  Format(int exponentBits, int mantissaBits, int finiteCodes, bool saturates)
      : signBit(1U << (exponentBits + mantissaBits)), saturates(saturates) {
    int bias = (1 << (exponentBits - 1)) - 1, steps = 1 << mantissaBits;
    // One code past the finite ones stands for infinity.
    for (int code = 0; code < finiteCodes + !saturates; ++code) {
      int exponent = code / steps, mantissa = code % steps;
      magnitudes.push_back(
          std::ldexp(exponent ? steps + mantissa : mantissa,
                     std::max(exponent, 1) - bias - mantissaBits));
    }
  }

  uint32_t finiteCodes() const { return magnitudes.size() - !saturates; }
  double value(uint32_t code) const {
    return (code & signBit ? -1 : 1) * magnitudes.at(code & (signBit - 1));
  }
  uint32_t nearest(double value) const {
    double size = std::abs(value);
    uint32_t code =
        std::ranges::lower_bound(magnitudes, size) - magnitudes.begin();
    if (code == magnitudes.size())
      --code;
    else if (code > 0) {
      double middle = (magnitudes[code - 1] + magnitudes[code]) / 2;
      code -= size < middle || (size == middle && code % 2);
    }
    return code | (std::signbit(value) ? signBit : 0);
  }

  std::vector<double> magnitudes;
  uint32_t signBit;
  bool saturates;
};

const Format f16(5, 10, 0x7C00, false), bf16(8, 7, 0x7F80, false),
    e4m3(4, 3, 0x7F, true), e2m1(2, 1, 8, true);

class NumberFormatTest : public KernelTest {
protected:
  void add(uint32_t a, uint32_t b, uint32_t c, uint32_t result) {
    operands.insert(operands.end(), {a, b, c, 0});
    expected.push_back(result);
  }

  /// Checks that the fragment takes %r1, %r2 and %r3 to %r0 for every case.
  void check(const std::string &fragment) {
    size_t count = expected.size(), ctas = (count + 255) / 256;
    in = std::exchange(operands, {});
    in.resize(1024 * ctas);
    out.resize(256 * ctas);
    ASSERT_EQ(run(ptx(R"(mad.wide.u32 %d0, %t, 16, %in;
                         ld.global.v4.b32 {%r1, %r2, %r3, %r4}, [%d0];
                         $0
                         st.global.b32 [%mine], %r0;)",
                      fragment),
                  256, ctas),
              Success);
    for (size_t index = 0; index < count; ++index)
      ASSERT_EQ(out[index], expected[index])
          << fragment << std::hex << " of " << in[4 * index] << ", "
          << in[4 * index + 1] << ", " << in[4 * index + 2];
    expected.clear();
  }

  /// Adds every tie between neighbouring codes, and the floats beside it.
  void addTies(const Format &format) {
    for (size_t code = 1; code < format.magnitudes.size(); ++code) {
      uint32_t tie = bitsOf(static_cast<float>(
          (format.magnitudes[code - 1] + format.magnitudes[code]) / 2));
      for (uint32_t bits : {tie - 1, tie, tie + 1, tie + (1 << 23)}) {
        float x = std::isnan(floatOf(bits)) ? INFINITY : floatOf(bits);
        add(bitsOf(x), bitsOf(-x), 0,
            format.nearest(x) * 2 * format.signBit | format.nearest(-x));
      }
    }
  }

  /// Adds random finite operands, with `function` of them in the high half.
  template <typename Function>
  void addRandom(const Format &format, Function function) {
    std::mt19937 random(1);
    auto draw = [&] {
      return random() % format.finiteCodes() | (random() & format.signBit);
    };
    for (int index = 0; index < 20000; ++index) {
      uint32_t a = draw(), b = draw(), c = draw();
      double exact =
          function(format.value(a), format.value(b), format.value(c));
      add(a << 16, b << 16, c << 16, format.nearest(exact) << 16);
    }
  }

  Words operands, expected;
};

TEST_F(NumberFormatTest, NarrowingRoundsToNearestEven) {
  addTies(f16);
  check("cvt.rn.f16x2.f32 %r0, %r1, %r2;");
  addTies(bf16);
  check("cvt.rn.bf16x2.f32 %r0, %r1, %r2;");
  addTies(e4m3);
  check("cvt.rn.satfinite.e4m3x2.f32 %h0, %r1, %r2; cvt.u32.u16 %r0, %h0;");
  addTies(e2m1);
  check(".reg .b8 b; cvt.rn.satfinite.e2m1x2.f32 b, %r1, %r2;"
        "cvt.u32.u8 %r0, b;");
}

TEST_F(NumberFormatTest, WideningIsExact) {
  for (uint32_t code = 0; code < 256; ++code)
    add(code, 0, 0,
        f16.nearest(e2m1.value(code >> 4)) << 16 |
            f16.nearest(e2m1.value(code & 15)));
  check(".reg .b8 b; cvt.u8.u32 b, %r1; cvt.rn.f16x2.e2m1x2 %r0, b;");
  for (uint32_t code = 0; code < 256; ++code)
    add(code << 8, 0, 0,
        (code % 128 == 127 ? 0x7FFF : f16.nearest(e4m3.value(code))) << 16);
  check("cvt.u16.u32 %h0, %r1; cvt.rn.f16x2.e4m3x2 %r0, %h0;");
  for (uint32_t code = 0; code < f16.finiteCodes(); ++code)
    add(code, 0, 0, bitsOf(static_cast<float>(f16.value(code))));
  check("cvt.u16.u32 %h0, %r1; cvt.f32.f16 %r0, %h0;");
}

TEST_F(NumberFormatTest, HalfArithmeticRoundsOnceAndKeepsSubnormals) {
  auto product = [](double a, double b, double) { return a * b; };
  addRandom(f16, product);
  check("mul.rn.f16x2 %r0, %r1, %r2;");
  addRandom(bf16, product);
  check("mul.rn.bf16x2 %r0, %r1, %r2;");
  addRandom(bf16, [](double a, double b, double) { return a - b; });
  check("sub.rn.bf16x2 %r0, %r1, %r2;");
  addRandom(f16, [](double a, double b, double c) { return a * b + c; });
  check("fma.rn.f16x2 %r0, %r1, %r2, %r3;");
}

} // namespace
