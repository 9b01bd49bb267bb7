//===- Integer.cpp - Integer arithmetic -----------------------------------===//

#include "Instructions/InstructionSet.h"
#include "Instructions/Lanewise.h"

namespace fa4sim {
namespace {

/// The type of the same signedness and twice the width.
template <typename T>
struct Widen;
template <>
struct Widen<uint16_t> : std::type_identity<uint32_t> {};
template <>
struct Widen<int16_t> : std::type_identity<int32_t> {};
template <>
struct Widen<uint32_t> : std::type_identity<uint64_t> {};
template <>
struct Widen<int32_t> : std::type_identity<int64_t> {};
template <>
struct Widen<uint64_t> : std::type_identity<__uint128_t> {};
template <>
struct Widen<int64_t> : std::type_identity<__int128_t> {};

template <typename T>
auto wideProduct(T a, T b) {
  return static_cast<typename Widen<T>::type>(a) * b;
}

template <typename T>
std::make_unsigned_t<T> highProduct(T a, T b) {
  return wideProduct(a, b) >> registerBits<T>;
}

/// Wraps around, where negating the most negative value would be undefined.
template <typename T>
T negate(T a) {
  return static_cast<T>(-static_cast<std::make_unsigned_t<T>>(a));
}

template <typename Operator>
void decodeSum(Decoder &d) {
  if (d.accept("sat")) {
    d.expect("s32");
    return lanewise(d, [](int32_t a, int32_t b) -> int32_t {
      return std::clamp<int64_t>(Operator()(int64_t{a}, b), INT32_MIN,
                                 INT32_MAX);
    });
  }
  withUnsignedType(d, [&]<typename T>(T) {
    lanewise(d, [](T a, T b) -> T { return Operator()(a, b); });
  });
}

/// mul, or mad if `Adds`.
template <bool Adds>
void decodeMultiply(Decoder &d) {
  auto bind = [&]<typename T, typename Product>(T, Product product) {
    using Result = std::make_unsigned_t<decltype(product(T{}, T{}))>;
    if constexpr (Adds)
      lanewise(d,
               [=](T a, T b, Result c) -> Result { return product(a, b) + c; });
    else
      lanewise(d, [=](T a, T b) -> Result { return product(a, b); });
  };
  if (d.accept("lo"))
    return withUnsignedType(d, [&]<typename T>(T type) {
      bind(type, [](T a, T b) -> T { return wideProduct(a, b); });
    });

  bool isWide = d.expectOneOf({"hi", "wide"}) == 1;
  withIntegerType(d, [&]<typename T>(T type) {
    if (!isWide)
      bind(type, [](T a, T b) { return highProduct(a, b); });
    else if constexpr (sizeof(T) < 8)
      bind(type, [](T a, T b) { return wideProduct(a, b); });
    else
      d.refuse("a wide product needs operands of 16 or 32 bits");
  });
}

/// mul24, or mad24 if `Adds`.
template <bool Adds>
void decodeMultiply24(Decoder &d) {
  unsigned shift = 16 * d.expectOneOf({"lo", "hi"});
  bool isSigned = d.expectOneOf({"u32", "s32"}) == 1;
  auto product = [=](uint32_t a, uint32_t b) -> uint32_t {
    auto low24 = [=](uint32_t x) -> int64_t {
      return isSigned ? int64_t{static_cast<int32_t>(x << 8) >> 8}
                      : x & 0xFFFFFF;
    };
    return low24(a) * low24(b) >> shift;
  };
  if constexpr (Adds)
    lanewise(d, [=](uint32_t a, uint32_t b, uint32_t c) {
      return product(a, b) + c;
    });
  else
    lanewise(d, product);
}

void decodeAbsoluteDifference(Decoder &d) {
  withIntegerType(d, [&]<typename T>(T) {
    using Unsigned = std::make_unsigned_t<T>;
    lanewise(d, [](T a, T b, Unsigned c) -> Unsigned {
      Unsigned larger = std::max(a, b), smaller = std::min(a, b);
      return larger - smaller + c;
    });
  });
}

// Division by zero does not trap on the GPU; its result is unspecified.
template <bool WantsRemainder>
void decodeDivide(Decoder &d) {
  withIntegerType(d, [&]<typename T>(T) {
    lanewise(d, [](T a, T b) -> T {
      if (b == 0)
        return static_cast<T>(-1);
      if (std::is_signed_v<T> && b == static_cast<T>(-1))
        return WantsRemainder ? 0 : negate(a);
      return WantsRemainder ? a % b : a / b;
    });
  });
}

template <bool IsMax>
void decodeExtremum(Decoder &d) {
  bool relu = d.accept("relu");
  withIntegerType(d, [&]<typename T>(T) {
    lanewise(d, [relu](T a, T b) -> T {
      T result = IsMax ? std::max(a, b) : std::min(a, b);
      return relu ? std::max<T>(result, 0) : result;
    });
  });
}

void decodeAbs(Decoder &d) {
  withUnsignedType(d, [&]<typename T>(T) {
    lanewise(d, [](std::make_signed_t<T> a) { return a < 0 ? negate(a) : a; });
  });
}

void decodeNeg(Decoder &d) {
  withUnsignedType(
      d, [&]<typename T>(T) { lanewise(d, [](T a) { return negate(a); }); });
}

} // namespace

InstructionTable integerInstructions() {
  return {
      {"add", decodeSum<std::plus<>>},
      {"sub", decodeSum<std::minus<>>},
      {"mul", decodeMultiply<false>},
      {"mad", decodeMultiply<true>},
      {"mul24", decodeMultiply24<false>},
      {"mad24", decodeMultiply24<true>},
      {"sad", decodeAbsoluteDifference},
      {"div", decodeDivide<false>},
      {"rem", decodeDivide<true>},
      {"min", decodeExtremum<false>},
      {"max", decodeExtremum<true>},
      {"abs", decodeAbs},
      {"neg", decodeNeg},
  };
}

} // namespace fa4sim
