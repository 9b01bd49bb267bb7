// The online softmax.

#include "AttentionKernel.h"

#include "Scores.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

#include <limits>

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::tile;

/// FP8 probabilities are 2^8 times too large, which keeps their tail above the
/// least code. The maximum may then lag by little, or the largest would pass
/// 448 and saturate.
constexpr double kFp8Boost = 8, kFp8Headroom = 0.75;

/// In powers of two, how far the maximum of true scores may lag.
constexpr double kHeadroom = 8;

namespace {
/// What the online softmax carries from one key tile to the next.
struct Softmax {
  /// Per row, what has been subtracted from the scores: in powers of two,
  /// unless they are the true ones.
  Value max;
  /// Partial row sums of the probabilities.
  Value sums;
  /// The unnormalized output.
  Value output;
};

class AttentionBuilder {
public:
  AttentionBuilder(ScalarBuilder &b, AttentionOp op,
                   const AttentionViews &views, const Tiling &tiling)
      : b(b), op(op), views(views), rows(tiling.rows),
        element(op.getQuery().getType().getElementType()),
        item(findWorkItem(b, op, views, tiling)),
        access(b, op, views, tiling, item),
        source(b, op, views, tiling, item, access), toLog2(source.getFactor()) {
  }

  void build() {
    // A finite first maximum keeps rows without a visible key free of NaN.
    Softmax state{splat(std::numeric_limits<float>::lowest(), f32Rows()),
                  splat(0.0, f32Tile(kColumnGroup)),
                  splat(0.0, f32Tile(padColumns(op.getDimV(), element)))};
    Value tiles = TripCountOp::create(b, source.countTiles());
    Value zero = b.i32(0), one = b.i32(1);
    auto loop = scf::ForOp::create(
        b, zero, tiles, one, ValueRange{state.max, state.sums, state.output});

    b.setInsertionPointToStart(loop.getBody());
    state = update(unpack(loop.getRegionIterArgs()), loop.getInductionVar());
    scf::YieldOp::create(b, ValueRange{state.max, state.sums, state.output});

    b.setInsertionPointAfter(loop);
    finish(unpack(loop.getResults()));
  }

private:
  static Softmax unpack(ValueRange values) {
    return {values[0], values[1], values[2]};
  }
  RankedTensorType f32Rows() {
    return RankedTensorType::get({rows}, b.getF32Type());
  }
  RankedTensorType f32Tile(int64_t columns) {
    return RankedTensorType::get({rows, columns}, b.getF32Type());
  }
  Value broadcast(Value value, Type type) {
    return BroadcastOp::create(b, type, value);
  }
  Value splat(double value, Type type) { return broadcast(b.f32(value), type); }
  StringAttr anchor(const Twine &name) { return b.getStringAttr(name); }

  /// e or 2 to the power of `gap`.
  Value raise(Value gap, bool isNatural) {
    if (isNatural)
      gap = arith::MulFOp::create(b, gap,
                                  splat(llvm::numbers::log2e, gap.getType()));
    return math::Exp2Op::create(b, gap);
  }

  /// One step of the online softmax.
  Softmax update(const Softmax &old, Value iteration) {
    Value firstKey = source.findFirstKey(iteration);
    Value scores = source.compute(iteration, firstKey);
    RankedTensorType type = getTileType(scores);

    Value tileMax =
        ReduceOp::create(b, f32Rows(), anchor("max"), ReduceKind::Max, scores);
    if (toLog2)
      tileMax = arith::MulFOp::create(b, tileMax, broadcast(toLog2, f32Rows()));
    bool isFp8 = views.value.globalScale && !views.value.isWidened;
    double doubling = toLog2 ? 1 : llvm::numbers::ln2;
    if (isFp8)
      tileMax = arith::SubFOp::create(b, tileMax,
                                      splat(kFp8Boost * doubling, f32Rows()));
    FloatAttr headroom;
    if (isFp8 || !toLog2)
      headroom = b.getF32FloatAttr(
          static_cast<float>((isFp8 ? kFp8Headroom : kHeadroom) * doubling));
    Value max = RunningMaxOp::create(b, old.max, tileMax, headroom);
    Value decay = raise(arith::SubFOp::create(b, old.max, max), !toLog2);

    // A true score may be as large as any f32, and must be reduced first.
    Value gaps;
    if (toLog2) {
      Value factor = broadcast(toLog2, type);
      Value shift = broadcast(arith::NegFOp::create(b, max), type);
      gaps = math::FmaOp::create(b, scores, factor, shift);
    } else {
      gaps = arith::SubFOp::create(b, scores, broadcast(max, type));
    }
    Value weights = raise(gaps, !toLog2);

    Type sumsType = old.sums.getType();
    Value tileSums =
        ReduceOp::create(b, sumsType, anchor("sum"), ReduceKind::Add, weights);
    Value sums =
        math::FmaOp::create(b, old.sums, broadcast(decay, sumsType), tileSums);

    Value narrow = ConvertOp::create(
        b, type.clone(isFp8 ? b.getType<Float8E4M3FNType>() : element),
        anchor("p"), weights);
    Value rescaled =
        ScaleRowsOp::create(b, anchor("rescale"), old.output, decay);
    Factor value = access.loadValue(firstKey);
    Value output =
        DotOp::create(b, rescaled.getType(), "pv", narrow, value.tile,
                      /*transposed=*/false, rescaled, ValueRange());
    return {max, sums, output};
  }

  void finish(const Softmax &state) {
    Value total = ReduceOp::create(b, f32Rows(), anchor("total"),
                                   ReduceKind::Add, state.sums);
    Value ln2 = splat(llvm::numbers::ln2, f32Rows());
    Value max = toLog2 ? arith::MulFOp::create(b, state.max, ln2) : state.max;
    Value scale = broadcast(access.getValueScale(), f32Rows());
    if (views.sinks) {
      Value sinks = access.loadSinks(), oldMax = max;
      max = arith::MaxNumFOp::create(b, max, sinks);
      auto weigh = [&](Value x) {
        return raise(arith::SubFOp::create(b, x, max), /*isNatural=*/true);
      };
      Value decay = weigh(oldMax);
      total = math::FmaOp::create(b, total, decay, weigh(sinks));
      scale = arith::MulFOp::create(b, scale, decay);
    }

    Value zeros = splat(0.0, f32Rows());
    Value isEmpty =
        arith::CmpFOp::create(b, arith::CmpFPredicate::OEQ, total, zeros);
    Value inverse = arith::DivFOp::create(b, scale, total);
    Value factors = arith::SelectOp::create(b, isEmpty, zeros, inverse);
    Value output =
        ScaleRowsOp::create(b, anchor("normalize"), state.output, factors);

    Value lse = views.lse ? max : nullptr;
    if (lse && !views.totals)
      lse = math::FmaOp::create(b, math::Log2Op::create(b, total), ln2, max);
    access.storeResults(output, lse, total);
  }

  ScalarBuilder &b;
  AttentionOp op;
  const AttentionViews &views;
  int64_t rows;
  Type element;
  WorkItem item;
  AttentionAccess access;
  Scores source;
  /// If null, scores are the true ones.
  Value toLog2;
};
} // namespace

void fa4::buildAttentionKernel(ScalarBuilder &b, AttentionOp op,
                               const AttentionViews &views,
                               const Tiling &tiling) {
  AttentionBuilder(b, op, views, tiling).build();
}
