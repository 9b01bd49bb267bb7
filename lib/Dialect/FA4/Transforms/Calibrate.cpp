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
  auto mean = MeanOp::create(
      b,
      keepAxes(x, {AttentionOp::kBatchAxis, AttentionOp::kHeadAxis,
                   AttentionOp::kDimAxis}),
      x);
  if (lengths)
    mean.addKeyword("lengths", lengths);
  return mean;
}

static ProjectOp buildTerm(ImplicitLocOpBuilder &b, Tokens x, Value vectors,
                           int64_t heads) {
  ArrayRef<int64_t> shape = x.getType().getShape();
  auto type = RankedTensorType::get(
      {shape[AttentionOp::kBatchAxis], heads, shape[AttentionOp::kTokenAxis]},
      b.getF32Type());
  return ProjectOp::create(b, type, x, vectors, ValueRange(), nullptr);
}

/// `x - offset`, quantized and dequantized. Any of the values may be null.
static Value buildRounded(ImplicitLocOpBuilder &b, Tokens x, Value offset,
                          Value lengths, Value cuSeqlens,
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
      x, ValueRange(), nullptr);
  for (auto [name, operand] : {std::pair("offset", offset),
                               {"lengths", lengths},
                               {"cu_seqlens", cuSeqlens}})
    if (operand)
      quantize.addKeyword(name, operand);
  return DequantizeOp::create(b, x.getType(), quantize.getResults());
}

void fa4::calibrate(AttentionOp op) {
  std::optional<StringRef> name = op.getQkFormat();
  if (!name)
    return;
  const FormatInfo &format = *lookupFormat(*name);
  op.removeQkFormatAttr();

  ImplicitLocOpBuilder b(op.getLoc(), op);
  Tokens query = op.getQuery(), key = op.getKey();
  bool roundsKey = !key.getDefiningOp<DequantizeOp>();
  Value queryMean, keyMean;
  if (roundsKey && !op.getCuSeqlensQ() && !op.getCuSeqlensK()) {
    queryMean = buildMean(b, query, nullptr);
    keyMean = buildMean(b, key, op.getKvLengths());
    op.addKeyword("query_term", buildTerm(b, query, keyMean, op.getHeads()));
    ProjectOp keyTerm = buildTerm(b, key, queryMean, op.getHeads());
    keyTerm.addKeyword("offset", keyMean);
    op.addKeyword("key_term", keyTerm);
  }
  if (roundsKey)
    op.getKeyMutable().assign(buildRounded(b, key, keyMean, op.getKvLengths(),
                                           op.getCuSeqlensK(), format));
  op.getQueryMutable().assign(
      buildRounded(b, query, queryMean, nullptr, op.getCuSeqlensQ(), format));
}

namespace {

struct Calibrate : fa4::impl::CalibratePassBase<Calibrate> {
  void runOnOperation() override { getOperation()->walk(calibrate); }
};

} // namespace
