#include "fa4/Dialect/FA4/Transforms/FakeQuantize.h"

#include "Decompositions.h"
#include "Sequences.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace mlir::fa4;

/// Exponents move in such long steps that most groups of a head have the same,
/// and attention seldom has to rescale its output between them. Any two scales
/// have a ratio that f32 holds.
constexpr int64_t kExponentStep = 6, kLeastExponent = -30,
                  kGreatestExponent = 96;

constexpr int64_t kBias = 127, kMantissaBits = 23;

Value fa4::findGroupScale(ScalarBuilder &b, Value largest,
                          const FormatInfo &format) {
  if (format.range == 0)
    return b.f32(1);
  Value usual = arith::DivFOp::create(b, largest, b.f32(format.range));
  Value bits = arith::BitcastOp::create(b, b.getI32Type(), usual);
  Value above = b.shr(b.add(bits, (1 << kMantissaBits) - 1), kMantissaBits);
  Value rise = b.min(b.max(b.sub(above, kBias + kLeastExponent), 0),
                     kGreatestExponent - kLeastExponent);
  rise = b.mul(b.ceilDiv(rise, kExponentStep), kExponentStep);
  return arith::BitcastOp::create(
      b, b.getF32Type(),
      b.shl(b.add(rise, kBias + kLeastExponent), kMantissaBits));
}

Value fa4::saturate(ScalarBuilder &b, Value x, Type type) {
  double limit = APFloat::getLargest(cast<FloatType>(type).getFloatSemantics())
                     .convertToDouble();
  Value capped = arith::MinimumFOp::create(b, x, b.f32(limit));
  return arith::MaximumFOp::create(b, capped, b.f32(-limit));
}

namespace {
/// Lays each group out as a matrix of channels by tokens, for the other ops.
class Reference {
public:
  explicit Reference(FakeQuantizeOp op)
      : op(op), b(op), format(getInfo(op.getFormat())),
        sequences(
            b, op.getSource(),
            {op.getLengths(), op.getCuSeqlens(), nullptr, /*isOrdered=*/true}),
        padded(sequences.pad(op.getSource(), AttentionOp::kTokenAxis)),
        sizes(b.getSizes(padded)),
        groups(arith::CeilDivUIOp::create(b, b.index(sizes[1]),
                                          b.index(kGroup))) {}

  Value build() {
    Value rounded = round(turn());
    Type element = op.getType().getElementType();
    Value result = b.generate(sizes, element, [&](ArrayRef<Value> at) {
      Value group = arith::AddIOp::create(
          b, arith::MulIOp::create(b, at[0], groups),
          arith::DivUIOp::create(b, at[1], b.index(kGroup)));
      Value token = arith::RemUIOp::create(b, at[1], b.index(kGroup));
      Value value = b.read(rounded, {group, at[3], at[2], token});
      ScalarBuilder scalars(b.getLoc(), b);
      return b.convert(saturate(scalars, value, element), element);
    });
    return b.castShape(sequences.pack(result, AttentionOp::kTokenAxis, 0),
                       op.getType());
  }

private:
  static constexpr int64_t kGroup = FakeQuantizeOp::kGroup;

  /// Gives f32 of `[batch * groups, dim, heads, tokens of a group]`.
  Value turn() {
    Value all = arith::MulIOp::create(b, b.index(sizes[0]), groups);
    return b.generate(
        {all, sizes[3], sizes[2], b.getIndexAttr(kGroup)}, b.getF32Type(),
        [&](ArrayRef<Value> at) {
          Value batch = arith::DivUIOp::create(b, at[0], groups);
          Value first = arith::MulIOp::create(
              b, arith::RemUIOp::create(b, at[0], groups), b.index(kGroup));
          Value token = arith::AddIOp::create(b, first, at[3]);
          auto read = [&] {
            return b.convert(b.read(padded, {batch, token, at[2], at[1]}),
                             b.getF32Type());
          };
          return b.onlyIf(b.isBelow(token, b.index(sizes[1])), read, b.f32(0));
        });
  }

  Value findScales(Value turned) {
    SmallVector<AffineExpr> all = b.getCounters(4);
    SmallVector<OpFoldResult> shape = b.getSizes(turned);
    Value largest =
        b.generic({b.filled({shape[0], shape[2]}, 0), {all[0], all[2]}},
                  {{turned, all}}, [&](ValueRange x) {
                    return arith::MaxNumFOp::create(
                        b, math::AbsFOp::create(b, b.keepFinite(x[0])), x[1]);
                  });
    return b.generic({largest, b.getCounters(2)}, {}, [&](ValueRange x) {
      ScalarBuilder scalars(b.getLoc(), b);
      return findGroupScale(scalars, x[0], format);
    });
  }

  Value round(Value turned) {
    auto type = cast<RankedTensorType>(turned.getType());
    Type blockScales;
    if (format.block) {
      SmallVector<int64_t> shape(type.getShape());
      shape.back() /= format.block;
      blockScales = type.clone(shape, format.getScaleType(b.getContext()));
    }
    Value scales = findScales(turned);
    auto quantize = QuantizeOp::create(
        b, type.clone(format.getCodeType(b.getContext())), blockScales,
        scales.getType(), turned, scales, /*offset=*/nullptr,
        /*lengths=*/nullptr, /*cu_seqlens=*/nullptr, /*search=*/nullptr,
        /*keywords=*/nullptr);
    return DequantizeOp::create(b, type, quantize.getResults());
  }

  FakeQuantizeOp op;
  ReferenceBuilder b;
  const FormatInfo &format;
  Sequences sequences;
  Value padded;
  SmallVector<OpFoldResult> sizes;
  /// How many groups each sequence has room for.
  Value groups;
};
} // namespace

Value fa4::decomposeFakeQuantize(FakeQuantizeOp op) {
  return Reference(op).build();
}
