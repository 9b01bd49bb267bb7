//===- Bits.cpp - Logic, shifts and bit fields ----------------------------===//

#include "Instructions/InstructionSet.h"
#include "Instructions/Lanewise.h"

#include <functional>

namespace fa4sim {
namespace {

/// The low `count` bits, for any count.
template <typename T>
T lowBits(uint32_t count) {
  return count >= registerBits<T> ? static_cast<T>(-1) : (T{1} << count) - 1;
}

template <typename T>
T shiftLeft(T a, uint32_t count) {
  return count >= registerBits<T> ? 0 : a << count;
}

template <typename T>
T shiftRight(T a, uint32_t count) {
  if constexpr (std::is_signed_v<T>)
    return a >> std::min(count, registerBits<T> - 1);
  return count >= registerBits<T> ? 0 : a >> count;
}

template <typename Logic>
void decodeLogic(Decoder &d) {
  if (d.accept("pred"))
    return lanewise(d, [](bool a, bool b) -> bool { return Logic()(a, b); });
  withUnsignedType(d, [&]<typename T>(T) {
    lanewise(d, [](T a, T b) -> T { return Logic()(a, b); });
  });
}

void decodeNot(Decoder &d) {
  if (d.accept("pred"))
    return lanewise(d, [](bool a) { return !a; });
  withUnsignedType(
      d, [&]<typename T>(T) { lanewise(d, [](T a) -> T { return ~a; }); });
}

void decodeLop3(Decoder &d) {
  d.expect("b32");
  lanewise(d, [](uint32_t a, uint32_t b, uint32_t c, uint32_t table) {
    uint32_t result = 0;
#pragma GCC unroll 8
    for (unsigned row = 0; row < 8; ++row)
      if (table >> row & 1)
        result |= (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c);
    return result;
  });
}

void decodeShl(Decoder &d) {
  withUnsignedType(d, [&]<typename T>(T) {
    lanewise(d, [](T a, uint32_t count) { return shiftLeft(a, count); });
  });
}

void decodeShr(Decoder &d) {
  withIntegerType(d, [&]<typename T>(T) {
    lanewise(d, [](T a, uint32_t count) { return shiftRight(a, count); });
  });
}

/// Takes .clamp or .wrap and returns what it does to a bit count.
auto takeCountLimit(Decoder &d) {
  bool wraps = d.expectOneOf({"clamp", "wrap"}) == 1;
  return [wraps](uint32_t count) {
    return wraps ? count % 32 : std::min(count, 32U);
  };
}

void decodeFunnelShift(Decoder &d) {
  bool isLeft = d.expectOneOf({"r", "l"}) == 1;
  auto limit = takeCountLimit(d);
  d.expect("b32");
  lanewise(d, [=](uint32_t low, uint32_t high, uint32_t count) -> uint32_t {
    uint64_t both = uint64_t{high} << 32 | low;
    return both >> (isLeft ? 32 - limit(count) : limit(count));
  });
}

void decodeBitMask(Decoder &d) {
  auto limit = takeCountLimit(d);
  d.expect("b32");
  lanewise(d, [=](uint32_t start, uint32_t count) {
    return shiftLeft(lowBits<uint32_t>(limit(count)), limit(start));
  });
}

void decodeExtend(Decoder &d) {
  auto limit = takeCountLimit(d);
  bool isSigned = d.expectOneOf({"u32", "s32"}) == 1;
  lanewise(d, [=](uint32_t a, uint32_t count) {
    auto mask = lowBits<uint32_t>(limit(count));
    bool isNegative = isSigned && a & (mask ^ mask >> 1);
    return isNegative ? a | ~mask : a & mask;
  });
}

void decodeExtractField(Decoder &d) {
  withIntegerType(d, [&]<typename T>(T) {
    using Unsigned = std::make_unsigned_t<T>;
    lanewise(d, [](T a, uint32_t start, uint32_t count) -> Unsigned {
      auto mask = lowBits<Unsigned>(count & 0xFF);
      Unsigned field = shiftRight(a, start & 0xFF);
      bool isNegative = std::is_signed_v<T> && field & (mask ^ mask >> 1);
      return isNegative ? field | ~mask : field & mask;
    });
  });
}

void decodeInsertField(Decoder &d) {
  withUnsignedType(d, [&]<typename T>(T) {
    lanewise(d, [](T field, T base, uint32_t start, uint32_t count) -> T {
      T mask = shiftLeft(lowBits<T>(count & 0xFF), start & 0xFF);
      return (base & ~mask) | (shiftLeft(field, start & 0xFF) & mask);
    });
  });
}

uint32_t permute(uint32_t low, uint32_t high, uint32_t selectors) {
  uint32_t result = 0;
#pragma GCC unroll 4
  for (unsigned index = 0; index < 4; ++index) {
    uint32_t selector = selectors >> (4 * index);
    uint32_t byte = (selector & 4 ? high : low) >> (8 * (selector & 3));
    // The top bit of a selector asks for the byte's sign, replicated.
    if (selector & 8)
      byte = byte & 0x80 ? 0xFF : 0;
    result |= (byte & 0xFF) << (8 * index);
  }
  return result;
}

void decodePermute(Decoder &d) {
  d.expect("b32");
  std::optional<unsigned> mode =
      d.acceptOneOf({"f4e", "b4e", "rc8", "ecl", "ecr", "rc16"});
  if (!mode)
    return lanewise(d, [](uint32_t low, uint32_t high, uint32_t selectors) {
      return permute(low, high, selectors);
    });
  // Each mode is a menu of four sets of selectors, the first lowest.
  constexpr uint64_t menus[] = {0x6543'5432'4321'3210, 0x0123'7012'6701'5670,
                                0x3333'2222'1111'0000, 0x3333'3222'3211'3210,
                                0x3210'2210'1110'0000, 0x3232'1010'3232'1010};
  lanewise(d,
           [menu = menus[*mode]](uint32_t low, uint32_t high, uint32_t choice) {
             return permute(low, high, menu >> (16 * (choice & 3)));
           });
}

void decodePopulationCount(Decoder &d) {
  withUnsignedType(d, [&]<typename T>(T) {
    lanewise(d, [](T a) { return std::popcount(a); });
  });
}

void decodeLeadingZeros(Decoder &d) {
  withUnsignedType(d, [&]<typename T>(T) {
    lanewise(d, [](T a) { return std::countl_zero(a); });
  });
}

void decodeFindBit(Decoder &d) {
  bool wantsShift = d.accept("shiftamt");
  withIntegerType(d, [&]<typename T>(T) {
    lanewise(d, [=](T a) -> int {
      std::make_unsigned_t<T> bits = a < 0 ? ~a : a;
      int zeros = std::countl_zero(bits), top = registerBits<T> - 1;
      return !bits ? -1 : wantsShift ? zeros : top - zeros;
    });
  });
}

void decodeReverse(Decoder &d) {
  withUnsignedType(d, [&]<typename T>(T) {
    lanewise(d, [](T a) {
      T reversed = 0;
      for (unsigned bit = 0; bit < registerBits<T>; ++bit, a >>= 1)
        reversed = reversed << 1 | (a & 1);
      return reversed;
    });
  });
}

} // namespace

InstructionTable bitInstructions() {
  return {
      {"and", decodeLogic<std::bit_and<>>},
      {"or", decodeLogic<std::bit_or<>>},
      {"xor", decodeLogic<std::bit_xor<>>},
      {"not", decodeNot},
      {"lop3", decodeLop3},
      {"shl", decodeShl},
      {"shr", decodeShr},
      {"shf", decodeFunnelShift},
      {"bmsk", decodeBitMask},
      {"szext", decodeExtend},
      {"bfe", decodeExtractField},
      {"bfi", decodeInsertField},
      {"prmt", decodePermute},
      {"popc", decodePopulationCount},
      {"clz", decodeLeadingZeros},
      {"bfind", decodeFindBit},
      {"brev", decodeReverse},
  };
}

} // namespace fa4sim
