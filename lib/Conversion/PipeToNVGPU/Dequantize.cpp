// Widens FP4 and FP8 codes, and applies their block scales.

#include "Emitter.h"

#include "mlir/IR/Matchers.h"

#include <cmath>

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::pipe;

namespace {
/// Eight codes as four pairs of 16-bit floats, each 2^exponent too small.
struct Widened {
  Registers pairs;
  int exponent;
};
} // namespace

static Widened widenByConversion(Emitter &e, Value codes, bool toBf16) {
  // One block, as ptxas then picks the bytes out for free.
  Registers pairs =
      e.inlineAsm("{ .reg .b8 a, b, c, d; mov.b32 {a, b, c, d}, $4; "
                  "cvt.rn.f16x2.e2m1x2 $0, a; cvt.rn.f16x2.e2m1x2 $1, b; "
                  "cvt.rn.f16x2.e2m1x2 $2, c; cvt.rn.f16x2.e2m1x2 $3, d; }",
                  "=r,=r,=r,=r,r", SmallVector<Type>(4, e.getI32Type()), codes,
                  /*pinned=*/false);
  if (!toBf16)
    return {pairs, 0};
  // There is no conversion to bf16, but the f16 fields fit its own.
  for (Value &pair : pairs) {
    Value magnitudes = e.bitAnd(e.shr(pair, 3), 0x0FC00FC0);
    pair = e.bitOr(magnitudes, e.bitAnd(pair, 0x80008000));
  }
  return {pairs, 127 - 15};
}

/// A code's three magnitude bits, set around the bottom of the exponent field,
/// read as its value at the format's least exponent, the subnormal one
/// included.
static Widened widenByPlacement(Emitter &e, Value codes, bool toBf16) {
  int lowestBit = toBf16 ? 6 : 9;
  int64_t fields = (0x8000 | 0x7 << lowestBit) * int64_t{0x10001};
  Value even = e.bitAnd(codes, 0x0F0F0F0F);
  Value odd = e.bitAnd(e.shr(codes, 4), 0x0F0F0F0F);
  Registers pairs;
  for (int64_t byte : llvm::seq(4)) {
    // A selector of 8 repeats a sign bit, which here is zero.
    Value spread = NVVM::PermuteOp::create(e, e.getI32Type(), even, odd,
                                           e.i32(0x8480 + byte * 0x101),
                                           NVVM::PermuteMode::DEFAULT);
    // For bf16 the two copies do not overlap, so one multiplication makes both.
    Value copies = toBf16
                       ? e.mul(spread, 1 << 12 | 1 << lowestBit)
                       : e.bitOr(e.shl(spread, 12), e.shl(spread, lowestBit));
    pairs.push_back(e.bitAnd(copies, fields));
  }
  return {pairs, toBf16 ? 126 : 14};
}

static Widened widenFp4(Emitter &e, Value codes, bool toBf16) {
  return e.chip.hasFp4Convert ? widenByConversion(e, codes, toBf16)
                              : widenByPlacement(e, codes, toBf16);
}

/// The two E4M3 values in the low half of `bits`, as a word of f16.
static Value widenFp8Pair(Emitter &e, Value bits) {
  Value bytes = e.bitcast(arith::TruncIOp::create(e, e.getI16Type(), bits),
                          VectorType::get(2, e.getI8Type()));
  Value pair = NVVM::ConvertF8x2ToF16x2Op::create(
      e, VectorType::get(2, e.getF16Type()), bytes, /*relu=*/false,
      e.getType<Float8E4M3FNType>());
  return e.bitcast(pair, e.getI32Type());
}

Value pipe::packPair(Emitter &e, Value low, Value high, Type element) {
  Value pair = e.makeVector({low, high});
  return e.bitcast(
      arith::TruncFOp::create(e, VectorType::get(2, element), pair),
      e.getI32Type());
}

Registers pipe::unpackPair(Emitter &e, Value word, Type element) {
  // A conversion of the upper half would take two instructions.
  if (element.isBF16())
    return {e.bitcast(e.shl(word, 16), e.getF32Type()),
            e.bitcast(e.bitAnd(word, 0xFFFF0000), e.getF32Type())};
  Registers pair = e.splitVector(e.bitcast(word, VectorType::get(2, element)));
  for (Value &value : pair)
    value = arith::ExtFOp::create(e, e.getF32Type(), value);
  return pair;
}

Value pipe::decodeScale(Emitter &e, Value bits, Type format) {
  if (isa<Float8E4M3FNType>(format))
    return unpackPair(e, widenFp8Pair(e, bits), e.getF16Type()).front();
  // Codes 0 and 255 are 2^-127 and NaN, which both set the top mantissa bit.
  Value exponent = e.bitAnd(bits, 0xFF);
  Value isExtreme = e.less(e.bitAnd(e.add(exponent, 1), 0xFF), 2);
  Value mantissa = e.select(isExtreme, 1 << 22, 0);
  return e.bitcast(e.bitOr(e.shl(exponent, 23), mantissa), e.getF32Type());
}

static double getLargestScale(tile::DequantizeOp op) {
  APFloat factor(1.0f);
  if (!isa<Float8E4M3FNType>(getElementTypeOrSelf(op.getScales())) ||
      (op.getFactor() &&
       !matchPattern(op.getFactor(), m_ConstantFloat(&factor))))
    return INFINITY;
  return 448 * std::abs(factor.convertToDouble());
}

/// What multiplies the codes of one block, times `correction`, as f32.
static Value getScale(Emitter &e, tile::DequantizeOp op, int64_t row,
                      int64_t block, Value correction) {
  Value word =
      Fragment(op.getScales()).getRow(e.get(op.getScales()), row)[block / 4];
  Value scale = decodeScale(e, e.shr(word, block % 4 * 8),
                            getElementTypeOrSelf(op.getScales()));
  if (op.getFactor())
    correction =
        e.createOrFold<arith::MulFOp>(e.scalar(op.getFactor()), correction);
  return e.createOrFold<arith::MulFOp>(scale, correction);
}

/// An FP4 code times a scale is exact in 16 bits, so pairs can be multiplied.
static Registers widenInPairs(Emitter &e, tile::DequantizeOp op,
                              ArrayRef<Value> words, int64_t row,
                              int64_t block) {
  auto pairType = VectorType::get(2, op.getType().getElementType());
  bool toBf16 = pairType.getElementType().isBF16();
  auto twice = [&](Value value) -> Value {
    return arith::TruncFOp::create(e, pairType, e.makeVector({value, value}));
  };
  Registers factors, results;
  for (Value word : words) {
    Widened widened = widenFp4(e, word, toBf16);
    if (factors.empty()) {
      Value correction = e.f32(std::ldexp(1.0, widened.exponent));
      // The scale may leave room for the correction.
      if (widened.exponent == 0 ||
          std::ldexp(getLargestScale(op), widened.exponent) <
              std::ldexp(1.0, toBf16 ? 128 : 16))
        factors = {twice(getScale(e, op, row, block, correction))};
      else
        factors = {twice(correction),
                   twice(getScale(e, op, row, block, e.f32(1)))};
    }
    for (Value pair : widened.pairs) {
      pair = e.bitcast(pair, pairType);
      for (Value factor : factors)
        pair = arith::MulFOp::create(e, pair, factor);
      results.push_back(e.bitcast(pair, e.getI32Type()));
    }
  }
  return results;
}

/// `scale` may be null.
static Registers widenThroughF32(Emitter &e, ArrayRef<Value> words, bool isFp4,
                                 Value scale, Type element) {
  Registers results;
  for (Value word : words) {
    Widened widened =
        isFp4
            ? widenFp4(e, word, /*toBf16=*/false)
            : Widened{{widenFp8Pair(e, word), widenFp8Pair(e, e.shr(word, 16))},
                      0};
    Value correction = e.f32(std::ldexp(1.0, widened.exponent));
    for (Value pair : widened.pairs) {
      Registers values = unpackPair(e, pair, e.getF16Type());
      for (Value &value : values) {
        value = e.createOrFold<arith::MulFOp>(value, correction);
        if (scale)
          value = arith::MulFOp::create(e, value, scale);
      }
      if (element.isF32())
        llvm::append_range(results, values);
      else if (element.isF16() && !isFp4 && !scale)
        results.push_back(pair);
      else
        results.push_back(packPair(e, values[0], values[1], element));
    }
  }
  return results;
}

static void lowerDequantize(Emitter &e, tile::DequantizeOp op) {
  Fragment codes(op.getCodes());
  Type element = op.getType().getElementType();
  bool isFp4 = codes.type.getElementType().isInteger(8);
  int64_t blocks = op.getScales() ? Fragment(op.getScales()).columns : 1;
  int64_t wordsPerBlock = codes.registersPerRow / blocks;
  Registers all = e.get(op.getCodes()), results;
  for (int64_t i : llvm::seq(codes.rows * blocks)) {
    auto words = ArrayRef(all).slice(i * wordsPerBlock, wordsPerBlock);
    int64_t row = i / blocks, block = i % blocks;
    if (isFp4 && !element.isF32()) {
      llvm::append_range(results, widenInPairs(e, op, words, row, block));
      continue;
    }
    Value scale =
        op.getScales() ? getScale(e, op, row, block, e.f32(1)) : nullptr;
    llvm::append_range(results,
                       widenThroughF32(e, words, isFp4, scale, element));
  }
  e.set(op, results);
}

void pipe::populateDequantizePatterns(Patterns &patterns) {
  patterns.add(lowerDequantize);
}
