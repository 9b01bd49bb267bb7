// Rounds the weights of a softmax to FP4, and sums what they have become.

#include "Emitter/Emitter.h"

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::pipe;

constexpr int64_t kMantissaBits = 23;

static void lowerBlockMax(Emitter &e, tile::BlockMaxOp op) {
  Registers source = e.get(op.getSource()), maxima;
  size_t block = source.size() / Fragment(op).size();
  for (ArrayRef<Value> rest = source; !rest.empty();
       rest = rest.drop_front(block))
    llvm::append_range(
        maxima, fold(e, tile::ReduceKind::MaxOrNan, rest.take_front(block), 1));
  e.set(op, maxima);
}

static Registers packScales(Emitter &e, ArrayRef<Value> steps, Type element) {
  if (isa<Float8E4M3FNType>(element))
    return packFp8(e, steps, element);
  // A scale is the exponent's byte, which is 255 in a NaN as well. The steps
  // are whole powers of two, since ex2 is exact at integers.
  Registers words;
  for (; !steps.empty(); steps = steps.drop_front(4)) {
    auto top = [&](size_t i) {
      return e.shl(e.bitcast(steps[i], e.getI32Type()), 1);
    };
    Value low = e.permute(top(0), top(1), 0x73),
          high = e.permute(top(2), top(3), 0x73);
    words.push_back(e.permute(low, high, 0x5410));
  }
  return words;
}

/// E4M3 scales as f32.
static Registers widenScales(Emitter &e, ArrayRef<Value> words) {
  Registers wide;
  for (Value word : words)
    for (Value pair : {word, e.shr(word, 16)})
      llvm::append_range(
          wide,
          unpackPair(e, widenFp8Pair(e, pair, e.getType<Float8E4M3FNType>()),
                     e.getF16Type()));
  return wide;
}

/// The sum of the codes in `words`.
static Value sumBlock(Emitter &e, ArrayRef<Value> words) {
  // Twice each code's value is a whole byte, and the code selects it.
  Value low = e.i32(0x03020100), high = e.i32(0x0C080604), bytes = e.i32(0);
  for (Value word : words)
    for (Value codes : {word, e.shr(word, 16)})
      bytes = e.add(e.permute(low, high, codes), bytes);
  // The lowest bit of this float is worth a half.
  constexpr float kBase = 1 << (kMantissaBits - 1);
  Value total = e.callIntrinsic(
      "llvm.nvvm.idp4a.u.u", e.getI32Type(),
      {bytes, e.i32(0x01010101), e.i32(llvm::bit_cast<int32_t>(kBase))});
  return arith::SubFOp::create(e, e.bitcast(total, e.getF32Type()),
                               e.f32(kBase));
}

/// A group of partial sums for each row, of so many `blocks`.
static Registers sumCodes(Emitter &e, ArrayRef<Value> codes,
                          ArrayRef<Value> scales, size_t blocks) {
  Registers sums(scales.size() / blocks * tile::kColumnGroup);
  size_t words = codes.size() / scales.size();
  for (auto [index, scale] : llvm::enumerate(scales)) {
    Value own = arith::MulFOp::create(
        e, sumBlock(e, codes.slice(index * words, words)), scale);
    Value &sum = sums[index / blocks * tile::kColumnGroup +
                      index % blocks % tile::kColumnGroup];
    sum = sum ? arith::AddFOp::create(e, sum, own) : own;
  }
  for (Value &sum : sums)
    sum = sum ? sum : e.f32(0);
  return sums;
}

static LogicalResult lowerRoundWeights(Emitter &e, tile::RoundWeightsOp op) {
  if (!e.chip.hasFp4Convert)
    return op.emitOpError("needs a conversion to FP4, which ")
           << e.chip.name << " lacks";
  Type element = op.getScales().getType().getElementType();
  Registers steps = e.get(op.getSteps()),
            scales = packScales(e, steps, element);
  Registers codes = packFp4(e, e.get(op.getRatios()), /*rectifies=*/true);
  if (isa<Float8E4M3FNType>(element))
    steps = widenScales(e, scales);
  e.set(op.getCodes(), codes);
  e.set(op.getScales(), scales);
  // Sunk past the wait for a slot, the conversions could not overlap the
  // arithmetic that feeds them.
  e.set(op.getSums(),
        e.pin(sumCodes(e, codes, steps, Fragment(op.getSteps()).columns)));
  return success();
}

void pipe::populateFp4WeightPatterns(Patterns &patterns) {
  patterns.add(lowerBlockMax);
  patterns.add(lowerRoundWeights);
}
