//===- NumberFormats.h - Floating-point formats below 32 bits -------------===//
//
// Everything here is free of loops and tables, so that it vectorizes across the
// lanes of a warp.
//
//===----------------------------------------------------------------------===//

#ifndef FA4_SIMULATOR_SUPPORT_NUMBERFORMATS_H
#define FA4_SIMULATOR_SUPPORT_NUMBERFORMATS_H

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>

namespace fa4sim {

enum class Rounding : uint8_t { Nearest, Zero, Down, Up };

inline uint32_t bitsOf(float value) { return std::bit_cast<uint32_t>(value); }
inline float floatFromBits(uint32_t bits) { return std::bit_cast<float>(bits); }

/// The NaN that f32 instructions produce.
inline float canonicalNaN() { return floatFromBits(0x7FFFFFFF); }

/// The .ftz modifier: subnormals become a zero of the same sign.
inline float flushSubnormal(float value) {
  uint32_t bits = bitsOf(value);
  return floatFromBits(bits & 0x7F800000 ? bits : bits & 0x80000000);
}

/// The .sat modifier: clamps to [0, 1] and turns NaN into zero.
template <typename T>
T saturate(T value) {
  return value > 0 ? std::min<T>(value, 1) : 0;
}

/// min or max as PTX defines them: -0 is below +0, and a NaN is returned only
/// if both operands are NaN or `propagateNaN` is set.
template <typename T>
T extremum(T a, T b, bool isMax, bool propagateNaN) {
  bool aIsLower = a < b || (a == b && std::signbit(a));
  T ordered = aIsLower == isMax ? b : a;
  bool aIsNaN = std::isnan(a), bIsNaN = std::isnan(b);
  if (propagateNaN ? aIsNaN || bIsNaN : aIsNaN && bIsNaN)
    return canonicalNaN();
  return aIsNaN ? b : bIsNaN ? a : ordered;
}

/// Narrows so that rounding the result again, to at most 22 bits, is the same
/// as rounding `value` once: an inexact result is forced to be odd.
inline float roundToOdd(double value) {
  auto nearest = static_cast<float>(value);
  double exact = std::abs(value), rounded = std::abs(double{nearest});
  uint32_t truncated = bitsOf(nearest) - (rounded > exact);
  return floatFromBits(truncated | (rounded > exact || rounded < exact));
}

/// The same for a value of which `nearby` is a neighbouring double, and that is
/// greater than that by `excess`.
inline float roundToOdd(double nearby, double excess) {
  auto bits = std::bit_cast<uint64_t>(nearby);
  if (excess > 0 || excess < 0)
    bits = (bits - (std::signbit(excess) != std::signbit(nearby))) | 1;
  return roundToOdd(std::bit_cast<double>(bits));
}

/// Which codes of the highest exponent are not numbers.
enum class Specials : uint8_t { InfinityAndNaN, NaNOnly, None };

template <int ExponentBits, int MantissaBits, Specials specials>
struct SmallFloat {
  static constexpr unsigned bits = 1 + ExponentBits + MantissaBits;
  static constexpr uint32_t signBit = 1U << (bits - 1);
  static constexpr int bias = (1 << (ExponentBits - 1)) - 1;
  static constexpr uint32_t allOnes = signBit - 1;
  static constexpr uint32_t infinity = allOnes >> MantissaBits << MantissaBits;
  static constexpr uint32_t maxFinite =
      specials == Specials::InfinityAndNaN ? infinity - 1
      : specials == Specials::NaNOnly      ? allOnes - 1
                                           : allOnes;

  /// The value of the code in the low bits of `code`.
  static float decode(uint32_t code) {
    if constexpr (ExponentBits == 8)
      return floatFromBits(code << (32 - bits));
    uint32_t magnitude = code & allOnes;
    // Multiplying rebiases the exponent and normalizes subnormals.
    float value = floatFromBits(magnitude << (23 - MantissaBits)) *
                  floatFromBits(uint32_t{254 - bias} << 23);
    if (magnitude > maxFinite)
      value = magnitude == infinity ? std::numeric_limits<float>::infinity()
                                    : canonicalNaN();
    return floatFromBits(bitsOf(value) | (code & signBit) << (32 - bits));
  }

  /// Rounds to a code. Formats without an infinity always saturate.
  [[gnu::always_inline]] static uint32_t
  encode(float value, Rounding rounding = Rounding::Nearest,
         bool saturateFinite = false) {
    constexpr int leastExponent = 128 - bias;
    bool negative = bitsOf(value) >> 31;
    uint32_t magnitude = bitsOf(value) & 0x7FFFFFFF;
    int exponent = std::max(static_cast<int>(magnitude >> 23), 1);
    uint32_t significand = magnitude - ((exponent - 1) << 23);

    int dropped =
        std::min(23 - MantissaBits + std::max(leastExponent - exponent, 0), 30);
    bool nearest = rounding == Rounding::Nearest;
    bool away = rounding == (negative ? Rounding::Down : Rounding::Up);
    uint32_t droppedMask = (1U << dropped) - 1;
    uint32_t toEven = (droppedMask >> 1) + ((significand >> dropped) & 1);
    uint32_t increment = nearest ? toEven : away ? droppedMask : 0;
    uint32_t code = (std::max(exponent - leastExponent, 0) << MantissaBits) +
                    ((significand + increment) >> dropped);

    bool mayBeInfinite = specials == Specials::InfinityAndNaN &&
                         !saturateFinite &&
                         (nearest || away || magnitude == 0x7F800000);
    code = std::min(code, mayBeInfinite ? infinity : maxFinite);
    return magnitude > 0x7F800000 ? allOnes : code | (negative ? signBit : 0);
  }
};

using Half = SmallFloat<5, 10, Specials::InfinityAndNaN>;
using BFloat = SmallFloat<8, 7, Specials::InfinityAndNaN>;
using E5M2 = SmallFloat<5, 2, Specials::InfinityAndNaN>;
using E4M3 = SmallFloat<4, 3, Specials::NaNOnly>;
using E2M1 = SmallFloat<2, 1, Specials::None>;

/// An unsigned power of two, used for block scales.
struct UE8M0 {
  static constexpr unsigned bits = 8;

  static float decode(uint32_t code) {
    code &= 0xFF;
    if (code == 0xFF)
      return canonicalNaN();
    return floatFromBits(code == 0 ? 1U << 22 : code << 23);
  }

  static uint32_t encode(float value, Rounding rounding, bool saturateFinite) {
    uint32_t magnitude = bitsOf(value) & 0x7FFFFFFF;
    if (magnitude > 0x7F800000)
      return 0xFF;
    uint32_t code = magnitude >> 23;
    if (rounding == Rounding::Up && code < 0xFF &&
        floatFromBits(magnitude) > decode(code))
      ++code;
    return saturateFinite ? std::min(code, 0xFEU) : code;
  }
};

} // namespace fa4sim

#endif // FA4_SIMULATOR_SUPPORT_NUMBERFORMATS_H
