// Rounds f32 to FP4 and FP8 codes and their block scales. Every chip gives the
// same bytes.

#include "Emitter/Emitter.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::pipe;

/// From here on, FP4 would round to a code that it lacks.
constexpr float kFp4Limit = 7;

/// Two FP8 values in an i16, `low` first.
static Value packFp8Pair(Emitter &e, Value low, Value high, Type element) {
  return NVVM::ConvertF32x2ToF8x2Op::create(
      e, e.getI16Type(), high, low, NVVM::FPRoundingMode::RN,
      NVVM::SaturationMode::SATFINITE, /*relu=*/false, element);
}

Registers pipe::packFp8(Emitter &e, ArrayRef<Value> values, Type element) {
  Registers words;
  for (; !values.empty(); values = values.drop_front(4)) {
    Value halves[] = {packFp8Pair(e, values[0], values[1], element),
                      packFp8Pair(e, values[2], values[3], element)};
    words.push_back(e.bitcast(e.makeVector(halves), e.getI32Type()));
  }
  return words;
}

static Value packFp4ByConversion(Emitter &e, ArrayRef<Value> eight,
                                 bool rectifies) {
  // One block, since LLVM has no registers of 8 bits.
  std::string text =
      llvm::formatv("{{ .reg .b8 a, b, c, d; {0} a, $2, $1; {0} b, $4, $3; {0} "
                    "c, $6, $5; {0} d, $8, $7; "
                    "mov.b32 $0, {{a, b, c, d}; }",
                    rectifies ? "cvt.rn.satfinite.relu.e2m1x2.f32"
                              : "cvt.rn.satfinite.e2m1x2.f32");
  return e
      .inlineAsm(text, "=r,f,f,f,f,f,f,f,f", e.getI32Type(), eight,
                 /*pinned=*/false)
      .front();
}

/// As a function of the magnitude a, the code is the least of the lines 2a,
/// a + 2 and a / 2 + 4. Adding 2^23 rounds each to nearest even. It does not
/// saturate, so a must be below `kFp4Limit`.
static Value packFp4ByArithmetic(Emitter &e, ArrayRef<Value> eight) {
  constexpr float kRounder = 0x1p23f;
  Value word = e.i32(0);
  uint32_t excess = 0;
  for (Value value : llvm::reverse(eight)) {
    Value a = LLVM::FAbsOp::create(e, value);
    Value code;
    for (auto [slope, start] : {std::pair(2.0, 0), {1.0, 2}, {0.5, 4}}) {
      Value factor = e.f32(slope);
      Value line = e.bitcast(
          LLVM::FMAOp::create(e, a, factor, e.f32(double{kRounder} + start)),
          e.getI32Type());
      code = code ? e.min(code, line) : line;
    }
    Value bits = e.bitcast(value, e.getI32Type());
    Value withSign = LLVM::FshlOp::create(e, word, bits, e.i32(1));
    word = e.add(e.mul(withSign, 8), code);
    excess = excess * 16 + llvm::bit_cast<uint32_t>(kRounder);
  }
  return e.sub(word, excess);
}

Registers pipe::packFp4(Emitter &e, ArrayRef<Value> values, bool rectifies) {
  Registers words;
  for (; !values.empty(); values = values.drop_front(8))
    words.push_back(
        e.chip.hasFp4Convert
            ? packFp4ByConversion(e, values.take_front(8), rectifies)
            : packFp4ByArithmetic(e, values.take_front(8)));
  return words;
}

static Value compare(Emitter &e, arith::CmpFPredicate predicate, Value x,
                     double y) {
  return arith::CmpFOp::create(e, predicate, x, e.f32(y));
}

static Value infinityToNan(Emitter &e, Value x) {
  return LLVM::FMAOp::create(e, x, e.f32(0), x);
}

/// NaN if any value is.
static Value findLargest(Emitter &e, ArrayRef<Value> values) {
  Value largest;
  for (Value value : values) {
    Value magnitude = LLVM::FAbsOp::create(e, value);
    largest =
        largest ? arith::MaximumFOp::create(e, largest, magnitude) : magnitude;
  }
  return largest;
}

/// The bits of the scale of one block.
static Value findScale(Emitter &e, Value largest, Value global,
                       const FormatInfo &format) {
  Value top = arith::MulFOp::create(e, global, e.f32(format.largestCode));
  Value ratio = arith::DivFOp::create(e, infinityToNan(e, largest), top);
  if (format.format == QuantFormat::NVFP4)
    return arith::ExtUIOp::create(
        e, e.getI32Type(),
        packFp8Pair(e, ratio, e.f32(0), e.getType<Float8E4M3FNType>()));

  Value bits = e.bitcast(ratio, e.getI32Type());
  if (format.hasF32Scales())
    return bits;
  Value above = e.min(e.shr(e.add(bits, (1 << 23) - 1), 23), 254);
  above = e.select(compare(e, arith::CmpFPredicate::OLE, ratio, 0x1p-127), 0,
                   above);
  return e.select(compare(e, arith::CmpFPredicate::UNO, ratio, 0), 255, above);
}

/// `value * inverse`, for any inverse and within the range of the codes.
static Value divideWithCare(Emitter &e, Value value, Value inverse, Value scale,
                            const FormatInfo &format) {
  auto isEqual = [&](Value x, double y) {
    return compare(e, arith::CmpFPredicate::OEQ, x, y);
  };
  Value ratio = arith::MulFOp::create(e, value, inverse);
  Value staysZero =
      arith::AndIOp::create(e, isEqual(value, 0), isEqual(inverse, INFINITY));
  ratio = arith::SelectOp::create(e, staysZero, value, ratio);
  ratio = arith::SelectOp::create(e, isEqual(scale, 0), e.f32(0), ratio);
  if (format.codeBits == 8)
    return ratio;
  // NaN becomes 6, as it does in `cvt`.
  ratio = arith::MinNumFOp::create(e, ratio, e.f32(format.largestCode));
  return arith::MaxNumFOp::create(e, ratio, e.f32(-format.largestCode));
}

/// `values * (1 / (scale * global))`. No magnitude is above `largest`, which
/// only FP4 needs.
static Registers divideByStep(Emitter &e, ArrayRef<Value> values, Value largest,
                              Value scale, Value global,
                              const FormatInfo &format) {
  Value step = e.createOrFold<arith::MulFOp>(global, scale);
  Value inverse = arith::DivFOp::create(e, e.f32(1), step);
  Value isOrdinary =
      format.codeBits == 8
          ? compare(e, arith::CmpFPredicate::OLT, inverse, INFINITY)
          : compare(e, arith::CmpFPredicate::OLT,
                    arith::MulFOp::create(e, largest, inverse), kFp4Limit);
  // The rare side does all the work and leaves a factor of 1, so that the
  // common one moves no registers.
  Registers factors = e.buildIfElse(
      isOrdinary,
      [&] {
        return llvm::to_vector_of<Value>(
            llvm::concat<const Value>(values, ArrayRef(inverse)));
      },
      [&] {
        Registers ratios;
        for (Value value : values)
          ratios.push_back(divideWithCare(e, value, inverse, scale, format));
        ratios = e.pin(ratios);
        ratios.push_back(e.f32(1));
        return ratios;
      });
  Value factor = factors.pop_back_val();
  for (Value &value : factors)
    value = arith::MulFOp::create(e, value, factor);
  return factors;
}

static void lowerQuantize(Emitter &e, tile::QuantizeOp op) {
  Type codeType = getElementTypeOrSelf(op.getCodes());
  Type scaleType =
      op.getScales() ? getElementTypeOrSelf(op.getScales()) : nullptr;
  const FormatInfo &format = *lookupFormat(codeType, scaleType);
  Fragment fragment(op.getSource());
  Registers source = e.get(op.getSource()), codes;
  Registers globals =
      tile::isTile(op.getGlobalScale())
          ? e.getRowValues(op.getGlobalScale(), fragment)
          : Registers(fragment.rows, e.scalar(op.getGlobalScale()));
  if (!scaleType) {
    for (Value &value : source)
      value = infinityToNan(e, value);
    for (int64_t row : llvm::seq(fragment.rows)) {
      Registers ratios = divideByStep(e, fragment.getRow(source, row), nullptr,
                                      e.f32(1), globals[row], format);
      llvm::append_range(codes, packFp8(e, ratios, codeType));
    }
    return e.set(op.getCodes(), codes);
  }

  Fragment layout(op.getScales());
  Registers scales(layout.size(), e.i32(0));
  for (int64_t i : llvm::seq(layout.rows * layout.columns)) {
    auto block = ArrayRef(source).slice(i * format.block, format.block);
    int64_t row = i / layout.columns, column = i % layout.columns;
    Value largest = findLargest(e, block), global = globals[row];
    Value bits = findScale(e, largest, global, format);
    if (op.getSearch() && !format.hasF32Scales())
      bits = searchScale(e, block, largest, bits, global, format);
    Value &word =
        scales[row * layout.registersPerRow + layout.getBit(column) / 32];
    word = format.hasF32Scales() ? e.bitcast(bits, scaleType)
                                 : e.bitOr(e.shl(bits, column % 4 * 8), word);

    Registers ratios = divideByStep(
        e, block, largest, decodeScale(e, bits, scaleType), global, format);
    llvm::append_range(codes, format.codeBits == 4
                                  ? packFp4(e, ratios, /*rectifies=*/false)
                                  : packFp8(e, ratios, codeType));
  }
  e.set(op.getCodes(), codes);
  e.set(op.getScales(), scales);
}

void pipe::populateQuantizePatterns(Patterns &patterns) {
  patterns.add(lowerQuantize);
}
