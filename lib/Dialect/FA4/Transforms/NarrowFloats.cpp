#include "NarrowFloats.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

#include <cmath>

using namespace mlir;
using namespace mlir::fa4;

namespace {

/// The fields of a float with a sign bit and subnormals.
struct Encoding {
  int exponentBits;
  int mantissaBits;

  constexpr int getBias() const { return (1 << (exponentBits - 1)) - 1; }
  constexpr int getSignBit() const {
    return 1 << (exponentBits + mantissaBits);
  }
};

} // namespace

static constexpr Encoding kE2M1{2, 1}, kE4M3{4, 3}, kE5M2{5, 2}, kF32{8, 23};

Value fa4::getBits(ReferenceBuilder &b, Value value) {
  if (auto type = dyn_cast<FloatType>(value.getType()))
    value =
        arith::BitcastOp::create(b, b.getIntegerType(type.getWidth()), value);
  return value.getType().isInteger(32)
             ? value
             : arith::ExtUIOp::create(b, b.getI32Type(), value);
}

Value fa4::fromBits(ReferenceBuilder &b, Value bits, Type type) {
  Value narrow = arith::TruncIOp::create(
      b, b.getIntegerType(type.getIntOrFloatBitWidth()), bits);
  return b.createOrFold<arith::BitcastOp>(type, narrow);
}

static Value keepBits(ReferenceBuilder &b, Value bits, int mask) {
  return arith::AndIOp::create(b, bits, b.i32(mask));
}

/// `bits == pattern ? special : value`.
static Value exceptFor(ReferenceBuilder &b, Value bits, int pattern,
                       float special, Value value) {
  Value matches =
      arith::CmpIOp::create(b, arith::CmpIPredicate::eq, bits, b.i32(pattern));
  return arith::SelectOp::create(b, matches, b.f32(special), value);
}

/// Reads the low bits of `bits` as a finite number.
static Value decodeFinite(ReferenceBuilder &b, Value bits, Encoding encoding) {
  Value magnitude = keepBits(b, bits, encoding.getSignBit() - 1);

  // A normal number has the fields of an f32, but for their place and bias.
  Value placed = arith::ShLIOp::create(
      b, magnitude, b.i32(kF32.mantissaBits - encoding.mantissaBits));
  Value rebiased = arith::AddIOp::create(
      b, placed,
      b.i32((kF32.getBias() - encoding.getBias()) << kF32.mantissaBits));
  Value normal = arith::BitcastOp::create(b, b.getF32Type(), rebiased);

  // A subnormal one is a count of the smallest step.
  Value steps = arith::UIToFPOp::create(b, b.getF32Type(), magnitude);
  float step = std::ldexp(1.0f, 1 - encoding.getBias() - encoding.mantissaBits);
  Value subnormal = arith::MulFOp::create(b, steps, b.f32(step));

  Value isNormal =
      arith::CmpIOp::create(b, arith::CmpIPredicate::uge, magnitude,
                            b.i32(1 << encoding.mantissaBits));
  Value absolute = arith::SelectOp::create(b, isNormal, normal, subnormal);
  Value sign =
      exceptFor(b, keepBits(b, bits, encoding.getSignBit()), 0, 1, b.f32(-1));
  return arith::MulFOp::create(b, sign, absolute);
}

Value fa4::decode(ReferenceBuilder &b, Value bits, Type type) {
  if (type.isF32())
    return arith::BitcastOp::create(b, type, bits);
  if (isa<Float4E2M1FNType>(type))
    return decodeFinite(b, bits, kE2M1);
  if (isa<Float8E4M3FNType>(type)) {
    Value finite = decodeFinite(b, bits, kE4M3);
    return exceptFor(b, keepBits(b, bits, 0x7f), 0x7f, NAN, finite);
  }
  // E5M2 is the upper half of an f16.
  if (isa<Float8E5M2Type>(type)) {
    Value half =
        fromBits(b, arith::ShLIOp::create(b, bits, b.i32(8)), b.getF16Type());
    return b.convert(half, b.getF32Type());
  }
  // E8M0 is an f32's exponent field, with other meanings for its two ends.
  Value power = arith::BitcastOp::create(
      b, b.getF32Type(),
      arith::ShLIOp::create(b, bits, b.i32(kF32.mantissaBits)));
  return exceptFor(b, bits, 0xff, NAN, exceptFor(b, bits, 0, 0x1p-127f, power));
}

static Value getExponentField(ReferenceBuilder &b, Value magnitude) {
  return arith::ShRUIOp::create(
      b, arith::BitcastOp::create(b, b.getI32Type(), magnitude),
      b.i32(kF32.mantissaBits));
}

static Value encodeFinite(ReferenceBuilder &b, Value value, Encoding encoding,
                          float largest) {
  Value magnitude = arith::MinNumFOp::create(b, math::AbsFOp::create(b, value),
                                             b.f32(largest));
  // Subnormals have the steps of the least normal exponent.
  Value least = b.i32(kF32.getBias() + 1 - encoding.getBias());
  Value exponent =
      arith::MaxUIOp::create(b, getExponentField(b, magnitude), least);
  Value stepBits = arith::ShLIOp::create(
      b, arith::SubIOp::create(b, exponent, b.i32(encoding.mantissaBits)),
      b.i32(kF32.mantissaBits));
  Value step = arith::BitcastOp::create(b, b.getF32Type(), stepBits);
  // The sum has no bits left for a fraction, so it rounds to nearest even.
  Value rounded = arith::AddFOp::create(
      b, arith::DivFOp::create(b, magnitude, step), b.f32(0x1p23f));
  Value steps =
      keepBits(b, arith::BitcastOp::create(b, b.getI32Type(), rounded), 0xff);
  Value binades =
      arith::ShLIOp::create(b, arith::SubIOp::create(b, exponent, least),
                            b.i32(encoding.mantissaBits));

  Value isNegative = arith::CmpIOp::create(
      b, arith::CmpIPredicate::slt,
      arith::BitcastOp::create(b, b.getI32Type(), value), b.i32(0));
  Value sign = arith::SelectOp::create(b, isNegative,
                                       b.i32(encoding.getSignBit()), b.i32(0));
  return arith::OrIOp::create(b, sign,
                              arith::AddIOp::create(b, binades, steps));
}

static Value encodePowerOfTwo(ReferenceBuilder &b, Value value) {
  Value clamped = arith::MinNumFOp::create(b, value, b.f32(0x1p127f));
  Value below = getExponentField(b, clamped);
  Value isAbove =
      arith::CmpFOp::create(b, arith::CmpFPredicate::OGT, clamped,
                            decode(b, below, b.getType<Float8E8M0FNUType>()));
  return arith::AddIOp::create(
      b, below, arith::ExtUIOp::create(b, b.getI32Type(), isAbove));
}

Value fa4::encode(ReferenceBuilder &b, Value value, Type type) {
  auto unlessNan = [&](int nan, Value bits) -> Value {
    Value isNan =
        arith::CmpFOp::create(b, arith::CmpFPredicate::UNO, value, value);
    return arith::SelectOp::create(b, isNan, b.i32(nan), bits);
  };
  if (isa<Float4E2M1FNType>(type))
    return unlessNan(0x7, encodeFinite(b, value, kE2M1, 6));
  if (isa<Float8E4M3FNType>(type))
    return unlessNan(0x7f, encodeFinite(b, value, kE4M3, 448));
  if (isa<Float8E5M2Type>(type))
    return unlessNan(0x7f, encodeFinite(b, value, kE5M2, 57344));
  return unlessNan(0xff, encodePowerOfTwo(b, value));
}
