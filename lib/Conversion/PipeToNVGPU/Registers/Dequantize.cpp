// Widens FP4 and FP8 codes, and applies their block scales.

#include "Registers/Widener.h"

#include "mlir/IR/Matchers.h"

#include <cmath>

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::pipe;

/// Gives pairs of f16.
static Registers widenByConversion(Emitter &e, Value codes) {
  // One block, as ptxas then picks the bytes out for free.
  return e.inlineAsm("{ .reg .b8 a, b, c, d; mov.b32 {a, b, c, d}, $4; "
                     "cvt.rn.f16x2.e2m1x2 $0, a; cvt.rn.f16x2.e2m1x2 $1, b; "
                     "cvt.rn.f16x2.e2m1x2 $2, c; cvt.rn.f16x2.e2m1x2 $3, d; }",
                     "=r,=r,=r,=r,r", SmallVector<Type>(4, e.getI32Type()),
                     codes,
                     /*pinned=*/false);
}

/// There is no conversion to bf16, but the f16 fields fit its own. They read
/// as 2^-112 of the value.
static Value moveFields(Emitter &e, Value pair) {
  Value magnitudes = e.bitAnd(e.shr(pair, 3), 0x0FC00FC0);
  return e.bitOr(magnitudes, e.bitAnd(pair, 0x80008000));
}

/// The same in one instruction, for 2^-128 of the value. The least floats of
/// both types are their bits times a constant.
static Value makeSubnormal(Emitter &e, Value pair) {
  auto type = VectorType::get(2, e.getF16Type());
  Value factor = arith::ConstantOp::create(
      e, DenseElementsAttr::get(type, e.getF16FloatAttr(0x1p-19f)));
  return e.bitcast(arith::MulFOp::create(e, e.bitcast(pair, type), factor),
                   e.getI32Type());
}

namespace {
/// A code's three magnitude bits, set around the bottom of the exponent field,
/// read as its value at the format's least exponent, the subnormal one
/// included.
struct Placement {
  explicit Placement(bool toBf16)
      : lowestBit(toBf16 ? 6 : 9), exponent(toBf16 ? 126 : 14),
        fields((0x8000 | 0x7 << lowestBit) * int64_t{0x10001}) {}

  int lowestBit, exponent;
  int64_t fields;
};
} // namespace

static Registers placeNeighbours(Emitter &e, Value codes, bool toBf16) {
  Placement placement(toBf16);
  int lowestBit = placement.lowestBit;
  Value even = e.bitAnd(codes, 0x0F0F0F0F);
  Value odd = e.bitAnd(e.shr(codes, 4), 0x0F0F0F0F);
  Registers pairs;
  for (int64_t byte : llvm::seq(4)) {
    // A selector of 8 repeats a sign bit, which here is zero.
    Value spread = e.permute(even, odd, 0x8480 + byte * 0x101);
    // For bf16 the two copies do not overlap, so one multiplication makes both.
    Value copies = toBf16
                       ? e.mul(spread, 1 << 12 | 1 << lowestBit)
                       : e.bitOr(e.shl(spread, 12), e.shl(spread, lowestBit));
    pairs.push_back(e.bitAnd(copies, placement.fields));
  }
  return pairs;
}

/// Two shifts and one choice of bits part the signs from the magnitudes of two
/// pairs at once: one in place, and one a further shift away.
static Registers placeHalves(Emitter &e, Value codes, bool toBf16) {
  Placement placement(toBf16);
  auto shift = [&](int64_t left) {
    return left >= 0 ? e.shl(codes, left) : e.shr(codes, -left);
  };
  // The nearest code whose fields then miss this one's.
  int64_t distance = toBf16 ? 1 : 2;
  Registers pairs(4);
  for (int64_t code : {distance, int64_t{3}}) {
    // LLVM would make three instructions of this choice.
    Value operands[] = {
        shift(placement.lowestBit - 4 * code), shift(12 - 4 * code),
        e.i32((0x8000 | 0x8000 >> 4 * distance) * int64_t{0x10001})};
    Value parted = e.inlineAsm("lop3.b32 $0, $1, $2, $3, 0xD8;", "=r,r,r,n",
                               e.getI32Type(), operands, /*pinned=*/false)
                       .front();
    pairs[code] = e.bitAnd(parted, placement.fields);
    pairs[code - distance] =
        e.bitAnd(e.shl(parted, 4 * distance), placement.fields);
  }
  return pairs;
}

/// The two FP8 values in the low half of `bits`, as a word of f16.
Value pipe::widenFp8Pair(Emitter &e, Value bits, Type element) {
  // E5M2 is the upper half of an f16.
  if (isa<Float8E5M2Type>(element))
    return e.permute(bits, e.i32(0), 0x1404);
  Value bytes = e.bitcast(arith::TruncIOp::create(e, e.getI16Type(), bits),
                          VectorType::get(2, e.getI8Type()));
  Value pair = NVVM::ConvertF8x2ToF16x2Op::create(
      e, VectorType::get(2, e.getF16Type()), bytes, /*relu=*/false, element);
  return e.bitcast(pair, e.getI32Type());
}

Value pipe::packPair(Emitter &e, Value low, Value high, Type element,
                     bool rectifies) {
  if (rectifies)
    return e.bitcast(e.callIntrinsic(element.isBF16()
                                         ? "llvm.nvvm.ff2bf16x2.rn.relu"
                                         : "llvm.nvvm.ff2f16x2.rn.relu",
                                     VectorType::get(2, element), {high, low}),
                     e.getI32Type());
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

Registers pipe::splitPair(Emitter &e, ArrayRef<Value> pair) {
  Type bf16 = e.getBF16Type();
  Value leading = packPair(e, pair[0], pair[1], bf16);
  Registers rest = unpackPair(e, leading, bf16);
  for (auto [part, whole] : llvm::zip(rest, pair))
    part = arith::SubFOp::create(e, whole, part);
  return {leading, packPair(e, rest[0], rest[1], bf16)};
}

Value pipe::decodeScale(Emitter &e, Value bits, Type format) {
  if (format.isF32())
    return e.bitcast(bits, format);
  if (isa<Float8E4M3FNType>(format))
    return unpackPair(e, widenFp8Pair(e, bits, format), e.getF16Type()).front();
  // Codes 0 and 255 are 2^-127 and NaN, which both set the top mantissa bit.
  Value exponent = e.bitAnd(bits, 0xFF);
  Value isExtreme = e.less(e.bitAnd(e.add(exponent, 1), 0xFF), 2);
  Value mantissa = e.select(isExtreme, 1 << 22, 0);
  return e.bitcast(e.bitOr(e.shl(exponent, 23), mantissa), e.getF32Type());
}

Widener::Widener(Emitter &e, Value codes, Value scales, Value factor,
                 Type element)
    : isFp4(getElementTypeOrSelf(codes).isInteger(8)), e(e), scales(scales),
      factor(factor), code(getElementTypeOrSelf(codes)), element(element) {
  if (scales)
    valuesPerScale =
        Fragment(codes).columns * (isFp4 ? 2 : 1) / Fragment(scales).columns;
}

Widener::Unscaled Widener::widenFp4(Value word, bool toBf16) {
  if (!e.chip.hasFp4Convert)
    return {placeNeighbours(e, word, toBf16), Placement(toBf16).exponent};
  Registers pairs = widenByConversion(e, word);
  if (!toBf16)
    return {pairs, 0};
  bool hasRoom = getLargestScale() < 1;
  for (Value &pair : pairs)
    pair = (hasRoom ? makeSubnormal : moveFields)(e, pair);
  return {pairs, hasRoom ? 128 : 112};
}

double Widener::getLargestScale() const {
  APFloat known(1.0f);
  if (!isa<Float8E4M3FNType>(getElementTypeOrSelf(scales)) ||
      (factor && !matchPattern(factor, m_ConstantFloat(&known))))
    return INFINITY;
  return 448 * std::abs(known.convertToDouble());
}

/// What multiplies a code, times `correction`, as f32.
Value Widener::getScale(int64_t row, int64_t column, double correction) {
  int64_t block = column / valuesPerScale;
  Value &scale = decodedScales[{row, block}];
  if (!scale) {
    Fragment fragment(scales);
    int64_t bit = fragment.getBit(block);
    Value word = fragment.getRow(e.get(scales), row)[bit / 32];
    Type format = getElementTypeOrSelf(scales);
    // One conversion serves two neighbours.
    scale = isa<Float8E4M3FNType>(format)
                ? unpackPair(e, widenFp8Pair(e, e.shr(word, bit & 16), format),
                             e.getF16Type())[bit / 8 % 2]
            : format.isF32() ? word
                             : decodeScale(e, e.shr(word, bit % 32), format);
  }
  // The correction alone may be more than f32 holds.
  Value product = e.f32(correction);
  if (APFloat known(1.0f);
      factor && matchPattern(factor, m_ConstantFloat(&known)))
    product = e.f32(correction * known.convertToDouble());
  else if (factor)
    product = e.createOrFold<arith::MulFOp>(e.scalar(factor), product);
  return e.createOrFold<arith::MulFOp>(scale, product);
}

/// An FP4 code times a scale is exact in 16 bits, so pairs can be multiplied.
Registers Widener::scaleInPairs(const Unscaled &unscaled, Origin origin) {
  auto pairType = VectorType::get(2, element);
  Registers &factors = pairFactors[getKey(origin)];
  auto addFactor = [&](Value low, Value high) {
    factors.push_back(
        arith::TruncFOp::create(e, pairType, e.makeVector({low, high})));
  };
  if (factors.empty()) {
    double correction = std::ldexp(1.0, unscaled.exponent);
    // The scale may leave room for the correction.
    if (unscaled.exponent != 0 &&
        getLargestScale() * correction >=
            std::ldexp(1.0, element.isBF16() ? 128 : 16)) {
      Value apart = e.f32(std::exchange(correction, 1));
      addFactor(apart, apart);
    }
    Value low = getScale(origin.lowRow, origin.column, correction);
    addFactor(low, getScale(origin.highRow, origin.column, correction));
  }
  return llvm::map_to_vector(unscaled.pairs, [&](Value pair) {
    pair = e.bitcast(pair, pairType);
    for (Value factor : factors)
      pair = arith::MulFOp::create(e, pair, factor);
    return e.bitcast(pair, e.getI32Type());
  });
}

/// Takes pairs of f16.
Registers Widener::scaleInF32(const Unscaled &unscaled, Origin origin) {
  Value correction = e.f32(std::ldexp(1.0, unscaled.exponent));
  Registers results;
  for (Value pair : unscaled.pairs) {
    Registers values = unpackPair(e, pair, e.getF16Type());
    for (auto [value, row] :
         llvm::zip(values, std::array{origin.lowRow, origin.highRow})) {
      value = e.createOrFold<arith::MulFOp>(value, correction);
      if (scales)
        value =
            arith::MulFOp::create(e, value, getScale(row, origin.column, 1));
    }
    if (element.isF32())
      llvm::append_range(results, values);
    else
      results.push_back(packPair(e, values[0], values[1], element));
  }
  return results;
}

Registers Widener::widen(Value word, Origin origin) {
  if (isFp4 && !element.isF32())
    return scaleInPairs(widenFp4(word, element.isBF16()), origin);
  if (isFp4)
    return scaleInF32(widenFp4(word, /*toBf16=*/false), origin);
  Registers pairs = {widenFp8Pair(e, word, code),
                     widenFp8Pair(e, e.shr(word, 16), code)};
  return element.isF16() && !scales ? pairs : scaleInF32({pairs, 0}, origin);
}

Registers Widener::widenHalves(Value word, Origin origin) {
  bool toBf16 = element.isBF16();
  return scaleInPairs(
      {placeHalves(e, word, toBf16), Placement(toBf16).exponent}, origin);
}

void Widener::prepareHalves(Origin origin) {
  if (!isFp4 || pairFactors.contains(getKey(origin)))
    return;
  scaleInPairs({{}, Placement(element.isBF16()).exponent}, origin);
  Value &scale = pairFactors[getKey(origin)].back();
  scale = e.pinWord(scale);
}

static LogicalResult lowerDequantize(Emitter &e, tile::DequantizeOp op) {
  Fragment codes(op.getCodes());
  if (codes.packedRun % 4 != 0)
    return op.emitOpError("needs whole words of codes in each thread");
  Widener widener(e, op.getCodes(), op.getScales(), op.getFactor(),
                  op.getType().getElementType());
  Registers words = e.get(op.getCodes()), results;
  for (int64_t i : llvm::seq(codes.size())) {
    int64_t row = i / codes.registersPerRow;
    int64_t column = i % codes.registersPerRow * (widener.isFp4 ? 8 : 4);
    llvm::append_range(results, widener.widen(words[i], {row, row, column}));
  }
  e.set(op, results);
  return success();
}

static LogicalResult lowerSplit(Emitter &e, tile::SplitOp op) {
  Fragment source(op.getSource());
  if (source.isInWarp())
    return op.emitOpError("cannot run in one warp, whose MMA splits by itself");
  Registers values, results;
  for (Value word : e.get(op.getSource()))
    llvm::append_range(values, source.isPacked
                                   ? unpackPair(e, word, e.getF16Type())
                                   : Registers{word});
  size_t group = tile::kSplitColumns / source.threadsPerRow;
  for (size_t first = 0; first < values.size(); first += group) {
    Registers remainders;
    for (size_t i = first; i < first + group; i += 2) {
      Registers parts = splitPair(e, ArrayRef(values).slice(i, 2));
      results.push_back(parts[0]);
      remainders.push_back(parts[1]);
    }
    results.append(remainders);
  }
  e.set(op, results);
  return success();
}

void pipe::populateDequantizePatterns(Patterns &patterns) {
  patterns.add(lowerSplit);
  patterns.add(lowerDequantize);
}
