#include "fa4/Dialect/Tile/Transforms/Passes.h"

#include "fa4/Support/ScalarBuilder.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"

namespace mlir::fa4::tile {
#define GEN_PASS_DEF_QUANTIZEEXPONENTSPASS
#include "fa4/Dialect/Tile/Transforms/Passes.h.inc"

constexpr double kLargestCode = 6;
/// E8M0 has no zero, so a block that is all hidden needs codes of zero, and for
/// those a finite level.
constexpr double kLowestLevel = -126;

namespace {
/// `slope * x + intercept` in place of `2^x`.
struct Line {
  double slope, intercept;
};
/// From scripts/fit_exp2_line.py. A power of two as the scale leaves a block's
/// largest code anywhere from 3 to 6.
constexpr Line kLineForE4M3{1.45, 1.4}, kLineForE8M0{1.4, 1.75};

/// The weights of an online softmax, `exp2(reduced * factors + shifts)`.
struct Weights {
  math::Exp2Op exp;
  RunningMaxOp running;
  ReduceOp max;
  /// Row vectors.
  Value factors, shifts;
};

class Rewriter {
public:
  Rewriter(QuantizeOp op, Weights weights)
      : op(op), weights(weights), b(op.getLoc(), weights.max),
        blocks(op.getScales().getType().clone(b.getF32Type())),
        isE8M0(
            isa<Float8E8M0FNUType>(op.getScales().getType().getElementType())) {
  }

  void run() {
    Value maxima = BlockMaxOp::create(b, blocks, weights.running.getScores());
    weights.max.getSourceMutable().assign(maxima);

    b.setInsertionPoint(weights.exp);
    Value levels = findLevels(maxima);
    Value steps = math::Exp2Op::create(b, levels);
    auto rounded = RoundWeightsOp::create(
        b, op.getCodes().getType(), op.getScales().getType(),
        withExtent(blocks, 1, kColumnGroup), op.getAnchor(), divide(levels),
        steps);
    op->replaceAllUsesWith(ValueRange{rounded.getCodes(), rounded.getScales()});
    op.erase();
    for (Operation *sum : weights.exp->getUsers())
      sum->getResult(0).replaceAllUsesWith(rounded.getSums());
  }

private:
  Value spread(Value x, Type type) { return BroadcastOp::create(b, type, x); }
  Value perBlock(double constant) { return spread(b.f32(constant), blocks); }

  /// The logarithm of each block's scale.
  Value findLevels(Value maxima) {
    // These are the maxima of `reduced`, exactly.
    Value lost = arith::SubFOp::create(b, weights.running.getMax(),
                                       weights.running.getRest());
    maxima = arith::SubFOp::create(b, maxima, spread(lost, blocks));
    Value shifts = arith::SubFOp::create(
        b, weights.shifts,
        spread(b.f32(std::log2(kLargestCode)), lost.getType()));
    Value factors = spread(weights.factors, blocks);
    Value levels =
        math::FmaOp::create(b, maxima, factors, spread(shifts, blocks));
    if (!isE8M0)
      return levels;
    return math::CeilOp::create(
        b, arith::MaximumFOp::create(b, levels, perBlock(kLowestLevel)));
  }

  /// Each weight over its block's scale.
  Value divide(Value levels) {
    Type type = weights.exp.getType();
    Value factors = weights.factors;
    Value shifts =
        arith::SubFOp::create(b, spread(weights.shifts, blocks), levels);
    bool isLinear = arith::bitEnumContainsAll(weights.exp.getFastmath(),
                                              arith::FastMathFlags::afn);
    if (isLinear) {
      Line line = isE8M0 ? kLineForE8M0 : kLineForE4M3;
      auto times = [&](double x) {
        return spread(b.f32(x), factors.getType());
      };
      factors = arith::MulFOp::create(b, factors, times(line.slope));
      factors = arith::MinimumFOp::create(
          b, factors, times(std::numeric_limits<float>::max()));
      Value slopes = perBlock(line.slope);
      shifts = math::FmaOp::create(b, shifts, slopes, perBlock(line.intercept));
    }
    factors = spread(factors, type);
    Value x = math::FmaOp::create(b, weights.running.getReduced(), factors,
                                  spread(shifts, type));
    return isLinear ? x : math::Exp2Op::create(b, x);
  }

  QuantizeOp op;
  Weights weights;
  ScalarBuilder b;
  /// An f32 for each block.
  RankedTensorType blocks;
  bool isE8M0;
};
} // namespace

/// The row vector that `tile` repeats, or null.
static Value findRowVector(Value tile) {
  auto broadcast = tile.getDefiningOp<BroadcastOp>();
  Value source = broadcast ? broadcast.getSource() : tile;
  return isTile(source) && getTileType(source).getRank() == 1 ? source
                                                              : nullptr;
}

static std::optional<Weights> matchWeights(QuantizeOp op) {
  auto exp = op.getSource().getDefiningOp<math::Exp2Op>();
  auto gaps = exp ? exp.getOperand().getDefiningOp<math::FmaOp>() : nullptr;
  auto running = gaps ? gaps.getA().getDefiningOp<RunningMaxOp>() : nullptr;
  auto max =
      running ? running.getCandidate().getDefiningOp<ReduceOp>() : nullptr;
  if (!max || max.getSource() != running.getScores() || op.getSearch() ||
      !op.getCodes().getType().getElementType().isInteger(8) ||
      !matchPattern(op.getGlobalScale(), m_OneFloat()))
    return std::nullopt;
  Weights weights{exp, running, max, findRowVector(gaps.getB()),
                  findRowVector(gaps.getC())};
  bool isOnlySummed = llvm::all_of(exp->getUsers(), [&](Operation *user) {
    auto sum = dyn_cast<ReduceOp>(user);
    return user == op || (sum && sum.getKind() == ReduceKind::Add &&
                          sum.getType().getRank() == 2);
  });
  return weights.factors && weights.shifts && isOnlySummed
             ? std::optional(weights)
             : std::nullopt;
}

namespace {
struct QuantizeExponents : impl::QuantizeExponentsPassBase<QuantizeExponents> {
  void runOnOperation() override {
    SmallVector<std::pair<QuantizeOp, Weights>> found;
    getOperation().walk([&](QuantizeOp op) {
      if (std::optional<Weights> weights = matchWeights(op))
        found.emplace_back(op, *weights);
    });
    for (auto [op, weights] : found)
      Rewriter(op, weights).run();
    if (!found.empty())
      cleanUp(getOperation());
  }
};
} // namespace
} // namespace mlir::fa4::tile
