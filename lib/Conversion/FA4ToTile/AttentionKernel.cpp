// The online softmax.

#include "AttentionKernel.h"

#include "AttentionAccess.h"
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

namespace {
/// What the online softmax carries from one key tile to the next.
struct Softmax {
  /// Per row, what has been subtracted from the scores, in powers of two.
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
      : b(b), op(op), views(views), rows(tiling.rows), keysPerTile(tiling.keys),
        element(op.getQuery().getType().getElementType()),
        item(findWorkItem(b, op, views, tiling)),
        access(b, op, views, tiling, item) {}

  void build() {
    findScales();
    Factor query = access.loadQuery();

    // A finite first maximum keeps rows without a visible key free of NaN.
    Softmax state{splat(std::numeric_limits<float>::lowest(), f32Rows()),
                  splat(0.0, f32Tile(kColumnGroup)),
                  splat(0.0, f32Tile(padColumns(op.getDimV(), element)))};
    Value tiles = TripCountOp::create(b, item.tiles);
    Value zero = b.i32(0), one = b.i32(1);
    auto loop = scf::ForOp::create(
        b, zero, tiles, one, ValueRange{state.max, state.sums, state.output});

    // Last keys first, so that the tiles with a mask come first.
    b.setInsertionPointToStart(loop.getBody());
    Value last = b.add(b.sub(tiles, 1), item.firstTile);
    Value firstKey = b.mul(b.sub(last, loop.getInductionVar()), keysPerTile);
    state = update(unpack(loop.getRegionIterArgs()), query, firstKey);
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
  void findScales() {
    dotScale = access.getDotScale();
    // The scale can join the exponent's FMA only if it keeps the scores' order.
    double scale = op.getSoftmaxScale() > 0 ? op.getSoftmaxScale() : 1.0;
    toLog2 = b.f32(scale * llvm::numbers::log2e);
    if (views.keyTerm)
      return;
    toLog2 = b.createOrFold<arith::MulFOp>(dotScale, toLog2);
    // If this underflowed to zero, hidden scores would become NaN.
    Value least = b.f32(std::numeric_limits<float>::min());
    if (Value scales = access.loadRowScales()) {
      toLog2 = arith::MulFOp::create(b, scales, broadcast(toLog2, f32Rows()));
      least = broadcast(least, f32Rows());
    }
    toLog2 = b.createOrFold<arith::MaximumFOp>(toLog2, least);
  }

  /// How many keys from `firstKey` on each row sees.
  Value countVisible(Value firstKey) {
    if (!op.getCausal())
      return broadcast(b.sub(item.keys.count, firstKey),
                       f32Rows().clone(b.getI32Type()));
    Value firstSees = b.add(b.sub(item.keys.count, item.queries.count), 1);
    return access.countQueries(b.sub(firstSees, firstKey));
  }

  /// The scores of one key tile, short of a factor `toLog2` and of the query's
  /// term. Hidden ones are minus infinity.
  Value computeScores(const Factor &query, Value firstKey) {
    RankedTensorType type = f32Tile(keysPerTile);
    TokenRows where = access.locateKeys(firstKey);
    Factor key = access.loadKey(where);
    SmallVector<Value> scales;
    if (key.scales)
      scales = {query.scales, key.scales};
    Value scores = DotOp::create(b, type, "qk", query.tile, key.tile,
                                 /*transposed=*/true, /*acc=*/Value(), scales);
    if (views.keyTerm)
      scores = AddColumnsOp::create(b, "add_term", scores, dotScale,
                                    access.loadKeyTerms(firstKey));
    if (!(op.getSoftmaxScale() > 0))
      scores =
          arith::MulFOp::create(b, scores, splat(op.getSoftmaxScale(), type));
    if (!where.missing.empty())
      scores = HidePiecesOp::create(b, scores, where.missing);

    Value visible = PrefixMaskOp::create(b, type.clone(b.getI1Type()),
                                         countVisible(firstKey));
    return arith::SelectOp::create(
        b, visible, scores,
        splat(-std::numeric_limits<double>::infinity(), type));
  }

  /// One step of the online softmax.
  Softmax update(const Softmax &old, const Factor &query, Value firstKey) {
    Value scores = computeScores(query, firstKey);
    RankedTensorType type = getTileType(scores);

    Value tileMax =
        ReduceOp::create(b, f32Rows(), anchor("max"), ReduceKind::Max, scores);
    tileMax = arith::MulFOp::create(b, tileMax, broadcast(toLog2, f32Rows()));
    bool isFp8 = views.value.globalScale && !views.value.isWidened;
    if (isFp8)
      tileMax = arith::SubFOp::create(b, tileMax, splat(kFp8Boost, f32Rows()));
    Value max = RunningMaxOp::create(
        b, old.max, tileMax, isFp8 ? b.getF32FloatAttr(kFp8Headroom) : nullptr);
    Value decay =
        math::Exp2Op::create(b, arith::SubFOp::create(b, old.max, max));

    Value factor = broadcast(toLog2, type);
    Value shift = broadcast(arith::NegFOp::create(b, max), type);
    Value weights =
        math::Exp2Op::create(b, math::FmaOp::create(b, scores, factor, shift));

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
    Value zeros = splat(0.0, f32Rows());
    Value isEmpty =
        arith::CmpFOp::create(b, arith::CmpFPredicate::OEQ, total, zeros);
    Value inverse = arith::DivFOp::create(
        b, broadcast(access.getValueScale(), f32Rows()), total);
    Value factors = arith::SelectOp::create(b, isEmpty, zeros, inverse);
    Value output =
        ScaleRowsOp::create(b, anchor("normalize"), state.output, factors);

    Value lse;
    if (views.lse) {
      Value log2Sum =
          arith::AddFOp::create(b, state.max, math::Log2Op::create(b, total));
      lse = arith::MulFOp::create(b, log2Sum,
                                  splat(llvm::numbers::ln2, f32Rows()));
    }
    access.storeResults(output, lse);
  }

  ScalarBuilder &b;
  AttentionOp op;
  const AttentionViews &views;
  int64_t rows, keysPerTile;
  Type element;
  WorkItem item;
  AttentionAccess access;

  /// From a dot of stored values to one of the operands; from a score to powers
  /// of two, which may differ by row.
  Value dotScale, toLog2;
};
} // namespace

void fa4::buildAttentionKernel(ScalarBuilder &b, AttentionOp op,
                               const AttentionViews &views,
                               const Tiling &tiling) {
  AttentionBuilder(b, op, views, tiling).build();
}
