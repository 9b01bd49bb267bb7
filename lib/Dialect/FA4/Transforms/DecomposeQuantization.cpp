// Quantization and dequantization, element by element.

#include "Decompositions.h"
#include "NarrowFloats.h"
#include "Sequences.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::fa4;

/// Indexes a tensor that has one element for every `values` along the last of
/// the `counters`.
static Indexed onePer(int64_t values, Value tensor,
                      SmallVector<AffineExpr> counters) {
  counters.back() = counters.back().floorDiv(values);
  return {tensor, counters};
}

/// Where the scale of a token and block is in the interleaved layout.
static void interleave(Indexed &scales) {
  auto type = cast<ShapedType>(scales.tensor.getType());
  int64_t blocks = std::max<int64_t>(type.getShape().back(), 1);
  AffineExpr &token = scales.indices[1], &block = scales.indices.back();
  AffineExpr j = block * kInterleavedTokens + token % kInterleavedTokens;
  token = token.floorDiv(kInterleavedTokens) * kInterleavedTokens +
          j.floorDiv(blocks);
  block = j % blocks;
}

static Indexed indexGlobalScale(Value tensor, ArrayRef<AffineExpr> counters) {
  if (cast<ShapedType>(tensor.getType()).getRank() == 0)
    return {tensor, {}};
  return {
      tensor,
      {counters[AttentionOp::kBatchAxis], counters[AttentionOp::kHeadAxis]}};
}

/// Moves to the low bits the half of `byte` that belongs to the current index
/// along `axis`.
static Value selectNibble(ReferenceBuilder &b, Value byte, unsigned axis) {
  Value index = arith::IndexCastOp::create(b, b.getI32Type(),
                                           linalg::IndexOp::create(b, axis));
  Value isOdd = arith::AndIOp::create(b, index, b.i32(1));
  return arith::ShRUIOp::create(b, byte,
                                arith::MulIOp::create(b, isOdd, b.i32(4)));
}

Value fa4::decomposeDequantize(DequantizeOp op, Type elementType) {
  ReferenceBuilder b(op);
  Type codeType = getInfo(op.getFormat()).getCodeType(b.getContext());
  SmallVector<OpFoldResult> shape =
      tensor::getMixedSizes(b, b.getLoc(), op.getCodes());
  shape.back() = b.getIndexAttr(op.getType().getShape().back());

  SmallVector<AffineExpr> all = b.getCounters(op.getType().getRank());
  SmallVector<Indexed> inputs = {
      onePer(op.getCodesPerElement(), op.getCodes(), all)};
  if (op.getScales())
    inputs.push_back(onePer(op.getBlockSize(), op.getScales(), all));
  if (op.isInterleaved())
    interleave(inputs.back());
  inputs.push_back(indexGlobalScale(op.getGlobalScale(), all));

  Value result =
      b.generic({b.empty(shape, elementType), all}, inputs, [&](ValueRange x) {
        Value bits = getBits(b, x[0]);
        if (op.getCodesPerElement() == 2)
          bits = selectNibble(b, bits, all.size() - 1);
        Value value = decode(b, bits, codeType);
        if (op.getScales())
          value = arith::MulFOp::create(
              b, value, decode(b, getBits(b, x[1]), x[1].getType()));
        return b.convert(arith::MulFOp::create(b, value, x[inputs.size() - 1]),
                         elementType);
      });
  return b.castShape(result, op.getType().clone(elementType));
}

namespace {

class QuantizeReference {
public:
  explicit QuantizeReference(QuantizeOp op)
      : op(op), b(op), format(getInfo(op.getFormat())),
        shape(tensor::getMixedSizes(b, b.getLoc(), op.getSource())),
        all(b.getCounters(op.getSource().getType().getRank())) {}

  SmallVector<Value> build() {
    values = clearUnowned(getValues());
    global = op.getGivenScale() ? op.getGivenScale() : findGlobalScale();
    Value scales = format.block ? getScales() : nullptr;
    SmallVector<Value> results = {getCodes(scales)};
    if (scales)
      results.push_back(scales);
    results.push_back(global);
    for (auto [result, type] : llvm::zip(results, op.getResultTypes()))
      result = b.castShape(result, type);
    return results;
  }

private:
  /// The shape with one element for every `count` values.
  SmallVector<OpFoldResult> shrink(int64_t count) {
    SmallVector<OpFoldResult> smaller = shape;
    smaller.back() =
        b.getIndexAttr(op.getSource().getType().getShape().back() / count);
    return smaller;
  }

  Value ifZero(Value tested, Value onZero, Value otherwise) {
    return arith::SelectOp::create(b, b.equals(tested, 0), onZero, otherwise);
  }

  /// The source less the offset, in f32, with NaN in place of infinity.
  Value getValues() {
    SmallVector<Indexed> inputs = {{op.getSource(), all}};
    if (op.getOffset())
      inputs.push_back(
          Indexed::byLast(op.getOffset(), {all[0], all.end()[-2], all.back()}));
    return b.generic({b.empty(shape, b.getF32Type()), all}, inputs,
                     [&](ValueRange x) {
                       Value value = b.convert(x[0], b.getF32Type());
                       if (op.getOffset())
                         value = arith::SubFOp::create(b, value, x[1]);
                       return arith::AddFOp::create(
                           b, value, arith::MulFOp::create(b, value, b.f32(0)));
                     });
  }

  /// `tokens` with zeros for those in no sequence.
  Value clearUnowned(Value tokens) {
    if (!op.getLengths() && !op.getCuSeqlens())
      return tokens;
    Sequences sequences(b, tokens,
                        {op.getLengths(), op.getCuSeqlens(), nullptr});
    return sequences.pack(sequences.pad(tokens, AttentionOp::kTokenAxis),
                          AttentionOp::kTokenAxis, 0);
  }

  Value findGlobalScale() {
    SmallVector<OpFoldResult> groups;
    if (op.getGlobalScale().getType().getRank() != 0)
      groups = {shape[AttentionOp::kBatchAxis], shape[AttentionOp::kHeadAxis]};
    if (format.range == 0)
      return b.filled(groups, 1);
    Value largest = b.generic(indexGlobalScale(b.filled(groups, 0), all),
                              {{values, all}}, [&](ValueRange x) {
                                return arith::MaxNumFOp::create(
                                    b, math::AbsFOp::create(b, x[0]), x[1]);
                              });
    auto rank = static_cast<int64_t>(groups.size());
    return b.generic({largest, b.getCounters(rank)}, {}, [&](ValueRange x) {
      Value scale = arith::DivFOp::create(b, x[0], b.f32(format.range));
      return ifZero(scale, b.f32(1), scale);
    });
  }

  Value getScales() {
    // A further counter runs within a block. Its extent must be some tensor's.
    AffineExpr within = b.getAffineDimExpr(all.size());
    SmallVector<AffineExpr> element = all;
    element.back() = all.back() * format.block + within;
    Value block = b.filled({b.getIndexAttr(format.block)}, 0);
    Value largest =
        b.generic({b.filled(shrink(format.block), 0), all},
                  {{values, element}, {block, {within}}}, [&](ValueRange x) {
                    return arith::MaximumFOp::create(
                        b, math::AbsFOp::create(b, x[0]), x[2]);
                  });

    Type type = format.getScaleType(b.getContext());
    return b.generic(
        {b.empty(shrink(format.block), type), all},
        {{largest, all}, indexGlobalScale(global, all)}, [&](ValueRange x) {
          Value top = arith::MulFOp::create(b, b.f32(format.largestCode), x[1]);
          Value scale = arith::DivFOp::create(b, x[0], top);
          return fromBits(b, encode(b, scale, type), type);
        });
  }

  Value getCode(Value value, Value step) {
    Value inverse = arith::DivFOp::create(b, b.f32(1), step);
    // An inverse that overflows must not turn zeros into NaN.
    Value isInfinite = b.equals(inverse, INFINITY);
    Value ratio = arith::MulFOp::create(b, value, inverse);
    ratio = arith::SelectOp::create(b, isInfinite, ifZero(value, value, ratio),
                                    ratio);
    return encode(b, ratio, format.getCodeType(b.getContext()));
  }

  /// `scales` may be null.
  Value getCodes(Value scales) {
    Type type = op.getCodes().getType().getElementType();
    int64_t perElement = type.isInteger(8) ? 2 : 1;
    SmallVector<Indexed> inputs = {indexGlobalScale(global, all)};
    for (int64_t part : llvm::seq(perElement)) {
      inputs.push_back({values, all});
      inputs.back().indices.back() = all.back() * perElement + part;
    }
    if (scales)
      inputs.push_back(onePer(format.block / perElement, scales, all));

    return b.generic(
        {b.empty(shrink(perElement), type), all}, inputs, [&](ValueRange x) {
          Value stored = x[inputs.size() - 1];
          Value scale = scales ? decode(b, getBits(b, stored), stored.getType())
                               : b.f32(1);
          Value step = arith::MulFOp::create(b, scale, x[0]);
          Value bits = getCode(x[1], step);
          if (perElement == 2)
            bits = arith::OrIOp::create(
                b, bits,
                arith::ShLIOp::create(b, getCode(x[2], step), b.i32(4)));
          return fromBits(b, ifZero(scale, b.i32(0), bits), type);
        });
  }

  QuantizeOp op;
  ReferenceBuilder b;
  const FormatInfo &format;
  SmallVector<OpFoldResult> shape;
  SmallVector<AffineExpr> all;
  Value values, global;
};

} // namespace

SmallVector<Value> fa4::decomposeQuantize(QuantizeOp op) {
  return QuantizeReference(op).build();
}
