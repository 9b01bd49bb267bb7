// Dequantization in integer and f32 arithmetic, which every CPU has.

#include "Decompositions.h"

#include "ReferenceBuilder.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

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

static constexpr Encoding kE2M1{2, 1}, kE4M3{4, 3}, kF32{8, 23};

/// The bits of a narrow integer or float, in an i32.
static Value getBits(ReferenceBuilder &b, Value value) {
  if (auto type = dyn_cast<FloatType>(value.getType()))
    value =
        arith::BitcastOp::create(b, b.getIntegerType(type.getWidth()), value);
  return arith::ExtUIOp::create(b, b.getI32Type(), value);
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

static Value decodeScale(ReferenceBuilder &b, Value bits, QuantFormat format) {
  if (format == QuantFormat::NVFP4) {
    Value finite = decodeFinite(b, bits, kE4M3);
    return exceptFor(b, keepBits(b, bits, 0x7f), 0x7f, NAN, finite);
  }
  // E8M0 is an f32's exponent field, with other meanings for its two ends.
  Value power = arith::BitcastOp::create(
      b, b.getF32Type(),
      arith::ShLIOp::create(b, bits, b.i32(kF32.mantissaBits)));
  return exceptFor(b, bits, 0xff, NAN, exceptFor(b, bits, 0, 0x1p-127f, power));
}

/// Moves to the low bits the half of `byte` that belongs to the current index
/// along `axis`.
static Value selectNibble(ReferenceBuilder &b, Value byte, unsigned axis) {
  Value index = arith::IndexCastOp::create(b, b.getI32Type(),
                                           linalg::IndexOp::create(b, axis));
  Value isOdd = keepBits(b, index, 1);
  return arith::ShRUIOp::create(b, byte,
                                arith::MulIOp::create(b, isOdd, b.i32(4)));
}

Value fa4::decomposeDequantize(DequantizeOp op, Type elementType) {
  ReferenceBuilder b(op);
  unsigned rank = op.getType().getRank();
  SmallVector<OpFoldResult> shape =
      tensor::getMixedSizes(b, b.getLoc(), op.getCodes());
  shape.back() = b.getIndexAttr(op.getType().getShape().back());

  // Indexes a tensor that has one element for every `values` of the result.
  auto onePer = [&](int64_t values, Value tensor) {
    SmallVector<AffineExpr> indices(
        b.getMultiDimIdentityMap(rank).getResults());
    indices.back() = indices.back().floorDiv(values);
    return Indexed{tensor, indices};
  };

  Value result = b.generic(
      onePer(1, b.empty(shape, elementType)),
      {onePer(op.getCodesPerElement(), op.getCodes()),
       onePer(op.getBlockSize(), op.getScales()),
       {op.getGlobalScale(), {}}},
      [&](ValueRange x) {
        Value bits = getBits(b, x[0]);
        if (op.getCodesPerElement() == 2)
          bits = selectNibble(b, bits, rank - 1);
        Value code = decodeFinite(b, bits, kE2M1);
        Value scale = decodeScale(b, getBits(b, x[1]), op.getFormat());
        Value scaled = arith::MulFOp::create(b, code, scale);
        return b.convert(arith::MulFOp::create(b, scaled, x[2]), elementType);
      });
  return b.castShape(result, op.getType().clone(elementType));
}
