// Quantization and dequantization, element by element.

#include "Decompositions.h"
#include "NarrowFloats.h"
#include "Sequences.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"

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

static Indexed indexGlobalScale(Value tensor, Value values,
                                ArrayRef<AffineExpr> counters) {
  auto counter = [&](unsigned axis) { return counters[axis]; };
  return {tensor, llvm::map_to_vector(getScaledAxes(tensor, values), counter)};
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
  inputs.push_back(indexGlobalScale(op.getGlobalScale(), op.getCodes(), all));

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
    for (unsigned axis : getScaledAxes(op.getGlobalScale(), values))
      groups.push_back(shape[axis]);
    if (format.range == 0)
      return b.filled(groups, 1);
    Value largest =
        b.generic(indexGlobalScale(b.filled(groups, 0), values, all),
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

  /// Folds `body` over the values of each block. It gets one of those, the
  /// elements of `others` and the result so far.
  Value reduceBlocks(ArrayRef<Indexed> others,
                     function_ref<Value(ValueRange)> body) {
    // A further counter runs within a block. Its extent must be some tensor's.
    AffineExpr within = b.getAffineDimExpr(all.size());
    SmallVector<Indexed> inputs = {{values, all}};
    inputs[0].indices.back() = all.back() * format.block + within;
    llvm::append_range(inputs, others);
    inputs.push_back({b.filled({b.getIndexAttr(format.block)}, 0), {within}});
    return b.generic({b.filled(shrink(format.block), 0), all}, inputs, body);
  }

  Value mapBlocks(Type element, ArrayRef<Indexed> inputs,
                  function_ref<Value(ValueRange)> body) {
    return b.generic({b.empty(shrink(format.block), element), all}, inputs,
                     body);
  }

  Value getScales() {
    Value largest = reduceBlocks({}, [&](ValueRange x) {
      return arith::MaximumFOp::create(b, math::AbsFOp::create(b, x[0]),
                                       x.back());
    });
    Type type = format.getScaleType(b.getContext());
    Value usual = mapBlocks(
        type, {{largest, all}, indexGlobalScale(global, values, all)},
        [&](ValueRange x) {
          Value top = arith::MulFOp::create(b, b.f32(format.largestCode), x[1]);
          Value scale = arith::DivFOp::create(b, x[0], top);
          return type.isF32() ? scale
                              : fromBits(b, encode(b, scale, type), type);
        });
    return op.getSearch() && !type.isF32() ? search(usual, largest) : usual;
  }

  /// Each block's squared error, in units of its largest magnitude.
  Value getErrors(Value scales, Value largest) {
    auto times = [&](Value x, Value y) -> Value {
      return arith::MulFOp::create(b, x, y);
    };
    auto invert = [&](Value x) {
      return arith::DivFOp::create(b, b.f32(1), x);
    };
    Type code = format.getCodeType(b.getContext());
    return reduceBlocks(
        {{scales, all}, {largest, all}, indexGlobalScale(global, values, all)},
        [&](ValueRange x) {
          Value unit = invert(x[2]);
          Value scale = decode(b, getBits(b, x[1]), x[1].getType());
          Value step = times(times(scale, x[3]), unit);
          Value exact = times(math::AbsFOp::create(b, x[0]), unit);
          Value ratio = arith::MinNumFOp::create(b, times(exact, invert(step)),
                                                 b.f32(format.largestCode));
          Value miss =
              math::FmaOp::create(b, decode(b, encode(b, ratio, code), code),
                                  step, arith::NegFOp::create(b, exact));
          return math::FmaOp::create(b, miss, miss, x.back());
        });
  }

  Value search(Value usual, Value largest) {
    Type type = getElementTypeOrSelf(usual);
    Value best = usual, least = getErrors(usual, largest);
    auto [first, last] = format.getSearchedSteps();
    for (int steps : llvm::seq_inclusive(first, last)) {
      Value trial = mapBlocks(type, {{usual, all}}, [&](ValueRange x) {
        Value bits = arith::AddIOp::create(b, getBits(b, x[0]), b.i32(steps));
        bits = arith::MinSIOp::create(b, bits,
                                      b.i32(format.getLargestScaleBits()));
        return fromBits(b, arith::MaxSIOp::create(b, bits, b.i32(0)), type);
      });
      Value errors = getErrors(trial, largest);
      auto choose = [&](Value ifBetter, Value otherwise) {
        return mapBlocks(
            getElementTypeOrSelf(otherwise),
            {{errors, all}, {least, all}, {ifBetter, all}, {otherwise, all}},
            [&](ValueRange x) {
              Value isBetter = arith::CmpFOp::create(
                  b, arith::CmpFPredicate::OLT, x[0], x[1]);
              return arith::SelectOp::create(b, isBetter, x[2], x[3]);
            });
      };
      best = choose(trial, best);
      least = choose(errors, least);
    }
    return best;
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
    SmallVector<Indexed> inputs = {indexGlobalScale(global, values, all)};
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
