// Expands `qk_format` into statistics, quantization and exact corrections.

#include "fa4/Dialect/FA4/Transforms/Passes.h"

#include "Decompositions.h"

namespace mlir::fa4 {
#define GEN_PASS_DEF_CALIBRATEPASS
#include "fa4/Dialect/FA4/Transforms/Passes.h.inc"
} // namespace mlir::fa4

using namespace mlir;
using namespace mlir::fa4;

using Tokens = TypedValue<RankedTensorType>;

/// An f32 tensor with the sizes of `x` along `axes`.
static RankedTensorType keepAxes(Tokens x, ArrayRef<unsigned> axes) {
  auto size = [&](unsigned axis) { return x.getType().getDimSize(axis); };
  return RankedTensorType::get(llvm::map_to_vector(axes, size),
                               Float32Type::get(x.getContext()));
}

/// `lengths` may be null.
static Value buildMean(ImplicitLocOpBuilder &b, Tokens x, Value lengths) {
  return MeanOp::create(
      b,
      keepAxes(x, {AttentionOp::kBatchAxis, AttentionOp::kHeadAxis,
                   AttentionOp::kDimAxis}),
      x, lengths, /*keywords=*/nullptr);
}

/// `offset` may be null.
static Value buildTerm(ImplicitLocOpBuilder &b, Tokens x, Value offset,
                       Value vectors, int64_t heads) {
  ArrayRef<int64_t> shape = x.getType().getShape();
  auto type = RankedTensorType::get(
      {shape[AttentionOp::kBatchAxis], heads, shape[AttentionOp::kTokenAxis]},
      b.getF32Type());
  return ProjectOp::create(b, type, x, vectors, offset, /*keywords=*/nullptr);
}

/// `x - offset`, quantized and dequantized. Any of the values may be null.
static DequantizeOp buildRounded(ImplicitLocOpBuilder &b, Tokens x,
                                 Value offset, Value lengths, Value cuSeqlens,
                                 const FormatInfo &format) {
  Type scales;
  if (format.block) {
    SmallVector<int64_t> shape(x.getType().getShape());
    shape.back() /= format.block;
    scales = RankedTensorType::get(shape, format.getScaleType(b.getContext()));
  }
  Type global =
      cuSeqlens
          ? keepAxes(x, {})
          : keepAxes(x, {AttentionOp::kBatchAxis, AttentionOp::kHeadAxis});
  auto quantize = QuantizeOp::create(
      b, x.getType().clone(format.getCodeType(b.getContext())), scales, global,
      x, /*given_scale=*/nullptr, offset, lengths, cuSeqlens,
      /*search=*/nullptr, /*keywords=*/nullptr);
  return DequantizeOp::create(b, x.getType(), quantize.getResults());
}

namespace {
/// A query or a key, and what calibration makes of it. The last two may be
/// null.
struct Calibrated {
  Tokens exact;
  Value mean;
  DequantizeOp rounded;
};
} // namespace

/// Replaces the query and the key by their quantized values, less any means.
template <typename Op>
static std::array<Calibrated, 2> quantizeOperands(ImplicitLocOpBuilder &b,
                                                  Op op) {
  const FormatInfo &format = getInfo(*op.getQkFormat());
  op.removeQkFormatAttr();
  Calibrated query{op.getQuery(), {}, {}}, key{op.getKey(), {}, {}};
  Value lengths = op.getKvLengths();
  Value queryOffsets = op.getCuSeqlensQ();
  Value keyOffsets = op.getCuSeqlensK();
  bool roundsKey = !key.exact.getDefiningOp<DequantizeOp>();
  if (roundsKey && !queryOffsets && !keyOffsets) {
    query.mean = buildMean(b, query.exact, nullptr);
    key.mean = buildMean(b, key.exact, lengths);
  }
  if (roundsKey) {
    key.rounded =
        buildRounded(b, key.exact, key.mean, lengths, keyOffsets, format);
    op.getKeyMutable().assign(key.rounded);
  }
  query.rounded =
      buildRounded(b, query.exact, query.mean, nullptr, queryOffsets, format);
  op.getQueryMutable().assign(query.rounded);
  return {query, key};
}

/// Each side's term is what it has beyond its offset, times the other's mean.
template <typename Op>
static void addTerms(ImplicitLocOpBuilder &b, Op op, const Calibrated &query,
                     Value queryOffset, const Calibrated &key,
                     Value keyOffset) {
  int64_t heads = query.exact.getType().getDimSize(AttentionOp::kHeadAxis);
  op.getQueryTermMutable().assign(
      buildTerm(b, query.exact, queryOffset, key.mean, heads));
  op.getKeyTermMutable().assign(
      buildTerm(b, key.exact, keyOffset, query.mean, heads));
}

void fa4::calibrate(AttentionOp op) {
  if (!op.getQkFormat())
    return;
  ImplicitLocOpBuilder b(op.getLoc(), op);
  auto [query, key] = quantizeOperands(b, op);
  if (query.mean)
    addTerms(b, op, query, nullptr, key, key.mean);
}

static Value restoreMean(ImplicitLocOpBuilder &b, Calibrated x) {
  x.rounded.getResult().setType(x.exact.getType().clone(b.getF32Type()));
  return ShiftOp::create(b, x.exact.getType(), x.rounded, x.mean);
}

/// Whether the loss would notice if all of a query's scores rose alike.
static bool dependsOnLevel(AttentionBackwardOp op) {
  return op.getSoftcap() || op.getRuntimeSoftcap() || op.getScoreMod() ||
         op.getSinks() || op.getDlse();
}

void fa4::calibrate(AttentionBackwardOp op) {
  if (!op.getQkFormat())
    return;
  ImplicitLocOpBuilder b(op.getLoc(), op);
  auto [query, key] = quantizeOperands(b, op);
  if (!query.mean)
    return;
  op.getQueryMutable().assign(restoreMean(b, query));
  if (dependsOnLevel(op)) {
    op.getKeyMutable().assign(restoreMean(b, key));
    return addTerms(b, op, query, op.getQuery(), key, op.getKey());
  }
  // The key's mean would add nothing to dQ but rounding errors.
  Value restored = ShiftOp::create(b, key.exact.getType().clone(b.getF32Type()),
                                   key.rounded, key.mean);
  addTerms(b, op, query, nullptr, key, restored);
}

namespace {

struct Calibrate : fa4::impl::CalibratePassBase<Calibrate> {
  void runOnOperation() override {
    getOperation()->walk([](AttentionOp op) { calibrate(op); });
    getOperation()->walk([](AttentionBackwardOp op) { calibrate(op); });
  }
};

} // namespace
