// Expands `qk_format` and `pv_format` into statistics, quantization and exact
// corrections.

#include "fa4/Dialect/FA4/Transforms/Passes.h"

#include "Decompositions.h"
#include "ExactBand.h"
#include "Probes.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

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
static MeanOp buildMean(ImplicitLocOpBuilder &b, Tokens x, Value lengths,
                        bool isMasked) {
  return MeanOp::create(
      b,
      keepAxes(x, {AttentionOp::kBatchAxis, AttentionOp::kHeadAxis,
                   AttentionOp::kDimAxis}),
      x, lengths, /*keywords=*/nullptr, isMasked ? 1 : 0);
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

namespace {
/// A query or a key, and what calibration makes of it. All but the first may be
/// null.
struct Calibrated {
  Tokens exact;
  Value lengths, offsets;
  Value mean = nullptr;
  DequantizeOp rounded = nullptr;
};

template <typename Op>
struct Calibration {
  Calibrated query, key;
  /// The op that has the exact band, or null.
  Op exact = nullptr;
};
} // namespace

/// Quantizes and dequantizes `x`, less its mean.
static Value buildRounded(ImplicitLocOpBuilder &b, Calibrated &x,
                          const FormatInfo &format, bool scalesEachToken) {
  RankedTensorType type = x.exact.getType();
  Type scales;
  if (format.block) {
    SmallVector<int64_t> shape(type.getShape());
    shape.back() /= format.block;
    scales = RankedTensorType::get(shape, format.getScaleType(b.getContext()));
  }
  // It is `[heads, tokens]`, `[batch, heads, tokens]` or `[batch, heads]`.
  SmallVector<unsigned> axes;
  if (format.range != 0)
    axes = x.offsets         ? SmallVector<unsigned>{1, 0}
           : scalesEachToken ? SmallVector<unsigned>{0, 2, 1}
                             : SmallVector<unsigned>{0, 2};
  auto quantize = QuantizeOp::create(
      b, type.clone(format.getCodeType(b.getContext())), scales,
      keepAxes(x.exact, axes), x.exact, /*given_scale=*/nullptr, x.mean,
      x.lengths, x.offsets, /*search=*/nullptr, /*keywords=*/nullptr);
  x.rounded = DequantizeOp::create(b, type, quantize.getResults());
  return x.rounded;
}

template <typename Op>
static bool hasBounds(Op op) {
  return op.getCausal() || op.getWindow() || op.getWindowLeft() ||
         op.getWindowRight();
}

/// Whether any one key may be hidden from a query, whatever its neighbours are.
template <typename Op>
static bool mayHideAnyKey(Op op) {
  return op.getMask() || op.getBias() || op->getNumRegions() > 0;
}

/// Whether the op's `pv_format` is still to be applied.
template <typename Op>
static bool needsRoundedValue(Op op) {
  Value value = op.getValue();
  auto rounded = value.getDefiningOp<FakeQuantizeOp>();
  return op.getPvFormat() &&
         !(rounded && rounded.getFormat() == op.getPvFormat());
}

/// Builds the attention of `op`, with its variants in its regions.
static AttentionOp copyForward(AttentionOp op) {
  return buildRegions(cast<AttentionOp>(OpBuilder(op).clone(*op)));
}

static AttentionOp copyForward(AttentionBackwardOp op) {
  return buildRegions(op.buildForward());
}

/// Replaces the operands by their quantized values, less any means. `op` may
/// become a part of itself, before which `b` then stands.
template <typename Op>
static Calibration<Op> quantizeOperands(ImplicitLocOpBuilder &b, Op &op) {
  Calibration<Op> all{{op.getQuery(), nullptr, op.getCuSeqlensQ()},
                      {op.getKey(), op.getKvLengths(), op.getCuSeqlensK()}};
  auto &[query, key, exact] = all;
  // Every group of keys could then be partly hidden.
  if (needsRoundedValue(op) && mayHideAnyKey(op))
    removePvFormat(op);
  std::optional<QuantFormat> qkFormat = op.getQkFormat();
  bool roundsKey =
      qkFormat && !key.exact.template getDefiningOp<DequantizeOp>();
  bool roundsValue = needsRoundedValue(op),
       isMasked = hasBounds(op) || mayHideAnyKey(op);
  if (roundsKey && !query.offsets && !key.offsets) {
    query.mean = buildMean(b, query.exact, nullptr, isMasked);
    key.mean = buildMean(b, key.exact, key.lengths, isMasked);
  }
  if (isMasked && (query.mean || roundsValue)) {
    OwningOpRef<AttentionOp> forward = copyForward(op);
    if (query.mean) {
      keepExactQueries(query.mean.getDefiningOp()->getRegion(0), *forward,
                       op.getAlign() == Align::TopLeft);
      keepProbedKeys(key.mean.getDefiningOp()->getRegion(0), *forward);
    }
    Parts<Op> parts =
        separateExactBand(op, {query.mean != nullptr, roundsValue}, *forward);
    exact = parts.exact;
    op = parts.rounded;
    b.setInsertionPoint(op);
  }

  op.removeQkFormatAttr();
  if (roundsKey)
    op.getKeyMutable().assign(
        buildRounded(b, key, getInfo(*qkFormat), isMasked));
  if (qkFormat)
    op.getQueryMutable().assign(
        buildRounded(b, query, getInfo(*qkFormat), isMasked));
  if (roundsValue)
    op.getValueMutable().assign(FakeQuantizeOp::create(
        b, op.getValue().getType(), op.getValue(), key.lengths, key.offsets,
        op.getPvFormatAttr(), /*keywords=*/nullptr));
  return all;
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

static void calibrateOp(AttentionOp op) {
  ImplicitLocOpBuilder b(op.getLoc(), op);
  auto [query, key, exact] = quantizeOperands(b, op);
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
         op.getSinks() || op.getDlse() || !op.getLearned().empty();
}

/// Lets `op` go on with a key that lacks its mean, which would add nothing to
/// dQ but rounding errors.
static void keepCentred(AttentionBackwardOp op, const Calibrated &query,
                        const Calibrated &key, Value centred) {
  ImplicitLocOpBuilder b(op.getLoc(), op);
  op.getKeyMutable().assign(centred);
  Value restored = ShiftOp::create(b, key.exact.getType().clone(b.getF32Type()),
                                   centred, key.mean);
  addTerms(b, op, query, nullptr, key, restored);
}

static void calibrateOp(AttentionBackwardOp op) {
  bool keepsLevel = dependsOnLevel(op);
  ImplicitLocOpBuilder b(op.getLoc(), op);
  auto [query, key, exact] = quantizeOperands(b, op);
  if (!query.mean)
    return;
  op.getQueryMutable().assign(restoreMean(b, query));
  if (keepsLevel) {
    op.getKeyMutable().assign(restoreMean(b, key));
    return addTerms(b, op, query, op.getQuery(), key, op.getKey());
  }
  keepCentred(op, query, key, key.rounded);
  if (!exact)
    return;
  // Only over all the keys do a row's gradients cancel the mean.
  b.setInsertionPoint(exact);
  keepCentred(exact, query, key,
              ShiftOp::create(b, key.exact.getType(), key.exact, key.mean,
                              /*negated=*/true));
}

template <typename Op>
static void calibrateEach(Operation *root) {
  SmallVector<Op> ops;
  root->walk([&](Op op) { ops.push_back(op); });
  for (Op op : ops)
    if (op.getQkFormat() || op.getPvFormat())
      calibrateOp(op);
}

void fa4::calibrate(Operation *root) {
  calibrateEach<AttentionOp>(root);
  calibrateEach<AttentionBackwardOp>(root);
}

namespace {
struct Calibrate : fa4::impl::CalibratePassBase<Calibrate> {
  void runOnOperation() override { calibrate(getOperation()); }
};
} // namespace
