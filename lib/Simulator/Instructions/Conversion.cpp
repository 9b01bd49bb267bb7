//===- Conversion.cpp - cvt -----------------------------------------------===//

#include "Instructions/InstructionSet.h"
#include "Instructions/Lanewise.h"

namespace fa4sim {
namespace {

bool isF32(Type type) { return type.kind == Type::Float && type.bits == 32; }

//===----------------------------------------------------------------------===//
// Conversions to and from the formats below 32 bits, which are vectorized
//===----------------------------------------------------------------------===//

template <typename Format>
using PairOf = std::conditional_t<
    Format::bits == 4, uint8_t,
    std::conditional_t<Format::bits == 8, uint16_t, uint32_t>>;

/// Calls `visit` with a value of the format of one element of `type`.
template <typename Visit>
void withSmallFormat(Decoder &d, Type type, Visit visit) {
  if (type.kind == Type::E2M1 || type.kind == Type::UE8M0)
    d.require(Feature::BlackwellSpecific);
  switch (type.kind) {
  case Type::Half:
    return visit(Half());
  case Type::BFloat:
    return visit(BFloat());
  case Type::E5M2:
    return visit(E5M2());
  case Type::E4M3:
    return visit(E4M3());
  case Type::E2M1:
    return visit(E2M1());
  case Type::UE8M0:
    return visit(UE8M0());
  default:
    d.refuse("unsupported conversion");
  }
}

/// The modifiers of a conversion to a small format.
struct Narrowing {
  Narrowing(Decoder &d, Type to)
      : saturates(d.accept("satfinite")), rectifies(d.accept("relu")) {
    if (to.kind == Type::UE8M0)
      rounding = d.expectOneOf({"rz", "rp"}) ? Rounding::Up : Rounding::Zero;
    else if (to.isHalfPrecision())
      rounding = static_cast<Rounding>(d.expectOneOf({"rn", "rz"}));
    else
      d.expect("rn");
    if (!to.isHalfPrecision() && to.kind != Type::UE8M0 && !saturates)
      d.refuse("expected the modifier .satfinite");
  }

  /// The first argument goes to the high half.
  template <typename Format>
  [[gnu::always_inline]] PairOf<Format> pack(float high, float low) const {
    high = rectifies && high <= 0 ? 0 : high;
    low = rectifies && low <= 0 ? 0 : low;
    return Format::encode(high, rounding, saturates) << Format::bits |
           Format::encode(low, rounding, saturates);
  }

  Rounding rounding = Rounding::Nearest;
  bool saturates, rectifies;
};

void bindPairFromF32(Decoder &d, Type to) {
  Narrowing narrowing(d, to);
  withSmallFormat(d, to, [&]<typename Format>(Format) {
    lanewise(d, [=](float high, float low) {
      return narrowing.pack<Format>(high, low);
    });
  });
}

void bindPairFromPair(Decoder &d, Type to, Type from) {
  Type wide = to.isHalfPrecision() ? to : from;
  Type narrow = to.isHalfPrecision() ? from : to;
  withSmallFormat(d, narrow, [&]<typename Narrow>(Narrow) {
    // Scales pair with bf16, whose range they share, and all else with f16.
    constexpr bool isScale = std::is_same_v<Narrow, UE8M0>;
    using Wide = std::conditional_t<isScale, BFloat, Half>;
    if (wide.kind != (isScale ? Type::BFloat : Type::Half) ||
        narrow.isHalfPrecision())
      d.refuse("unsupported conversion");
    Narrowing narrowing(d, to);
    if (to.isHalfPrecision())
      lanewise(d, [=](PairOf<Narrow> pair) {
        return narrowing.pack<Wide>(Narrow::decode(pair >> Narrow::bits),
                                    Narrow::decode(pair));
      });
    else
      lanewise(d, [=](uint32_t pair) {
        return narrowing.pack<Narrow>(Wide::decode(pair >> 16),
                                      Wide::decode(pair));
      });
  });
}

//===----------------------------------------------------------------------===//
// Conversions between scalars
//===----------------------------------------------------------------------===//

/// Wide enough for every integer type, signed or not.
using Integer = __int128_t;

double roundToIntegral(double value, Rounding rounding) {
  switch (rounding) {
  case Rounding::Zero:
    return std::trunc(value);
  case Rounding::Down:
    return std::floor(value);
  case Rounding::Up:
    return std::ceil(value);
  default:
    return std::nearbyint(value);
  }
}

/// Converts the bits of one scalar type to those of another, by way of an
/// Integer or a double, which holds the source exactly.
struct ScalarConversion {
  uint64_t operator()(uint64_t bits) const {
    return from.isInteger() ? fromInteger(extend(bits, from))
                            : fromReal(readReal(bits));
  }

  static Integer extend(uint64_t bits, Type type) {
    unsigned unused = 64 - type.bits;
    if (type.kind == Type::Signed)
      return static_cast<int64_t>(bits << unused) >> unused;
    return bits << unused >> unused;
  }

  double readReal(uint64_t bits) const {
    if (from.kind == Type::Half)
      return Half::decode(bits);
    if (from.kind == Type::BFloat)
      return BFloat::decode(bits);
    if (from.bits == 64)
      return std::bit_cast<double>(bits);
    return flushes ? flushSubnormal(floatFromBits(bits)) : floatFromBits(bits);
  }

  uint64_t clampToDestination(Integer value) const {
    bool isSigned = to.kind == Type::Signed;
    Integer limit = Integer{1} << (to.bits - isSigned);
    return std::clamp(value, isSigned ? -limit : 0, limit - 1);
  }

  uint64_t fromInteger(Integer value) const {
    if (to.isInteger())
      return saturates ? clampToDestination(value)
                       : static_cast<uint64_t>(extend(value, to));
    // Going through a double could round a 64-bit integer twice.
    auto exact = static_cast<long double>(value);
    auto nearby = static_cast<double>(exact);
    if (to.isHalfPrecision())
      return fromReal(roundToOdd(nearby, static_cast<double>(exact - nearby)));
    return fromReal(isF32(to) ? static_cast<float>(exact) : nearby);
  }

  uint64_t fromReal(double value) const {
    if (isIntegral)
      value = roundToIntegral(value, rounding);
    if (to.isInteger() && std::isnan(value))
      return from.bits == 64 || to.bits == 64 ? uint64_t{1} << (to.bits - 1)
                                              : 0;
    if (to.isInteger())
      return clampToDestination(
          static_cast<Integer>(std::clamp(value, -0x1p64, 0x1p64)));

    value = saturates ? saturate(value) : rectifies && value <= 0 ? 0 : value;
    if (to.kind == Type::Half)
      return Half::encode(roundToOdd(value), rounding, saturatesFinite);
    if (to.kind == Type::BFloat)
      return BFloat::encode(roundToOdd(value), rounding, saturatesFinite);
    if (to.bits == 64)
      return std::bit_cast<uint64_t>(value);
    auto single = static_cast<float>(value);
    return bitsOf(flushes ? flushSubnormal(single) : single);
  }

  Type to, from;
  Rounding rounding;
  bool isIntegral, flushes, saturates, saturatesFinite, rectifies;
};

void bindScalar(Decoder &d, Type to, Type from) {
  std::optional<unsigned> integral =
      d.acceptOneOf({"rni", "rzi", "rmi", "rpi"});
  if (to.isInteger() && !from.isInteger() && !integral)
    d.refuse("expected the modifier .rni, .rzi, .rmi or .rpi");
  Rounding rounding = integral ? static_cast<Rounding>(*integral)
                               : d.acceptRounding().value_or(Rounding::Nearest);
  ScalarConversion convert{.to = to,
                           .from = from,
                           .rounding = rounding,
                           .isIntegral = integral.has_value(),
                           .flushes = d.accept("ftz"),
                           .saturates = d.accept("sat"),
                           .saturatesFinite = d.accept("satfinite"),
                           .rectifies = d.accept("relu")};

  // A register wider than the destination type receives the extended value.
  bool isWideTarget = d.peek().bits == 64;
  Slot target = d.destination(d.next(), to.bits, Fit::MayBeWider);
  Slot source = d.source(d.next(), from, Fit::MayBeWider);
  d.bind([=](Step &step) {
    forEachLane(step.active, [&](unsigned lane) {
      uint64_t result =
          convert(from.bits == 64 ? step.read<uint64_t>(source, lane)
                                  : step.read<uint32_t>(source, lane));
      if (isWideTarget)
        step.write(target, lane, result);
      else
        step.write(target, lane, static_cast<uint32_t>(result));
    });
  });
  if (to.kind == Type::Float)
    applyRounding(d, rounding);
}

/// tf32 is an f32 whose 13 lowest bits are zero.
void bindTf32(Decoder &d) {
  using Tf32 = SmallFloat<8, 10, Specials::InfinityAndNaN>;
  enum : uint8_t { TiesAway, TiesToEven, TowardsZero };
  unsigned mode = d.expectOneOf({"rna", "rn", "rz"});
  bool saturates = d.accept("satfinite");
  bool rectifies = mode != TiesAway && d.accept("relu");
  if (saturates && mode != TiesAway)
    d.require(Feature::Sm100);
  d.expect("f32");
  lanewise(d, [=](float a) {
    // The lowest bit changes nothing but a tie.
    if (mode == TiesAway && std::isfinite(a))
      a = floatFromBits(bitsOf(a) | 1);
    return Tf32::encode(rectifies && a <= 0 ? 0 : a,
                        mode == TowardsZero ? Rounding::Zero
                                            : Rounding::Nearest,
                        saturates)
           << (32 - Tf32::bits);
  });
}

/// Saturates two integers and shifts them in below a third.
void decodePack(Decoder &d) {
  d.expect("sat");
  unsigned type =
      d.expectOneOf({"u2", "s2", "u4", "s4", "u8", "s8", "u16", "s16"});
  d.expect("s32");
  int bits = 2 << type / 2, least = type % 2 ? -(1 << (bits - 1)) : 0;
  int mask = (1 << bits) - 1;
  auto pack = [=](int32_t a, int32_t b) {
    auto field = [=](int32_t x) -> uint32_t {
      return std::clamp(x, least, least + mask) & mask;
    };
    return field(a) << bits | field(b);
  };
  if (bits == 16)
    return lanewise(d, pack);
  d.expect("b32");
  lanewise(d, [=](int32_t a, int32_t b, uint32_t rest) {
    return rest << (2 * bits) | pack(a, b);
  });
}

void decodeCvt(Decoder &d) {
  if (d.accept("tf32"))
    return bindTf32(d);
  Type to = d.takeType(), from = d.takeType();
  if (to.isPair && isF32(from))
    bindPairFromF32(d, to);
  else if (to.isPair && from.isPair)
    bindPairFromPair(d, to, from);
  else if (to.isPair || from.isPair || to.bits == 1 || from.bits == 1)
    d.refuse("unsupported conversion");
  else
    bindScalar(d, to, from);
}

} // namespace

InstructionTable conversionInstructions() {
  return {{"cvt", decodeCvt}, {"cvt.pack", decodePack}};
}

} // namespace fa4sim
