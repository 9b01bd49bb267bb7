// Widens FP4 codes to 16-bit floats, two to a register.

#include "Emitter.h"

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

/// The block scale in the low byte of `bits`, as f32.
static Value decodeScale(Emitter &e, Value bits, Type format) {
  if (isa<Float8E4M3FNType>(format)) {
    Value bytes = e.bitcast(arith::TruncIOp::create(e, e.getI16Type(), bits),
                            VectorType::get(2, e.getI8Type()));
    Value pair = NVVM::ConvertF8x2ToF16x2Op::create(
        e, VectorType::get(2, e.getF16Type()), bytes, /*relu=*/false, format);
    return arith::ExtFOp::create(e, e.getF32Type(),
                                 e.splitVector(pair).front());
  }
  // Codes 0 and 255 are 2^-127 and NaN, which both set the top mantissa bit.
  Value exponent = e.bitAnd(bits, 0xFF);
  Value isExtreme = e.less(e.bitAnd(e.add(exponent, 1), 0xFF), 2);
  Value mantissa = e.select(isExtreme, 1 << 22, 0);
  return e.bitcast(e.bitOr(e.shl(exponent, 23), mantissa), e.getF32Type());
}

static void lowerDequantize(Emitter &e, tile::DequantizeOp op) {
  auto pairType = VectorType::get(2, op.getType().getElementType());
  Type format = op.getScales().getType().getElementType();
  bool toBf16 = pairType.getElementType().isBF16();
  auto twice = [&](Value value) -> Value {
    return arith::TruncFOp::create(e, pairType, e.makeVector({value, value}));
  };

  Fragment codes(op.getCodes()), scales(op.getScales());
  Registers codeWords = e.get(op.getCodes()),
            scaleWords = e.get(op.getScales());
  Registers factors, results;
  int64_t wordsPerBlock = op.getBlockSize() / 8;
  for (int64_t i : llvm::seq(codes.size())) {
    Widened widened = e.chip.hasFp4Convert
                          ? widenByConversion(e, codeWords[i], toBf16)
                          : widenByPlacement(e, codeWords[i], toBf16);
    if (i % wordsPerBlock == 0) {
      int64_t block = i % codes.registersPerRow / wordsPerBlock;
      Value word =
          scales.getRow(scaleWords, i / codes.registersPerRow)[block / 4];
      Value scale = decodeScale(e, e.shr(word, block % 4 * 8), format);
      if (op.getFactor())
        scale = arith::MulFOp::create(e, scale, e.scalar(op.getFactor()));
      Value correction = e.f32(std::ldexp(1.0, widened.exponent));
      // E4M3 scales are below 2^9, and may leave room for the correction.
      bool isBounded = isa<Float8E4M3FNType>(format) && !op.getFactor();
      int headroom = isBounded ? (toBf16 ? 128 : 16) - 9 : 0;
      if (widened.exponent <= headroom)
        factors = {twice(e.createOrFold<arith::MulFOp>(scale, correction))};
      else
        factors = {twice(correction), twice(scale)};
    }
    for (Value pair : widened.pairs) {
      pair = e.bitcast(pair, pairType);
      for (Value factor : factors)
        pair = arith::MulFOp::create(e, pair, factor);
      results.push_back(e.bitcast(pair, e.getI32Type()));
    }
  }
  e.set(op, results);
}

void pipe::populateDequantizePatterns(Patterns &patterns) {
  patterns.add(lowerDequantize);
}
