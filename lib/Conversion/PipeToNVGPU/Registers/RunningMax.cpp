// The reference of an online softmax. In most tiles no row's maximum moves and
// none is large, so one vote skips all the work on them.

#include "Emitter/Emitter.h"

#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::pipe;

/// Below this, rounding changes a product by at most 2^-14.
constexpr double kLargestFused = 0x1p11;

bool pipe::isCombinedByUser(tile::ReduceOp reduce) {
  auto user = reduce->hasOneUse()
                  ? dyn_cast<tile::RunningMaxOp>(*reduce->user_begin())
                  : nullptr;
  return user && user.getCandidate() == reduce.getResult() &&
         reduce.getKind() != tile::ReduceKind::Add;
}

namespace {
/// Branches give several results as one list of registers.
class RunningMax {
public:
  RunningMax(Emitter &e, tile::RunningMaxOp op)
      : e(e), op(op), fragment(op.getScores()), scores(e.get(op.getScores())),
        previous(e.get(op.getPrevious())), factors(e.get(op.getFactors())),
        candidates(e.get(op.getCandidate())),
        peaks(op.getPeak() ? e.get(op.getPeak()) : Registers()) {}

  /// Gives the op's results, one after the other.
  Registers build() {
    if (!op.getLag())
      return move();
    Value any = e.i1(false);
    for (auto [row, own] : llvm::enumerate(previous))
      any = e.bitOr(isLarge(row, own), any);
    for (auto [row, candidate] : llvm::enumerate(candidates)) {
      Value drop = getDrop(row, candidate);
      any = e.bitOr(peaks.empty() ? isTooFar(drop)
                                  : e.bitOr(isTooFar(drop), isFarBelow(drop)),
                    any);
    }
    auto stay = [&] {
      Registers ones(previous.size(), e.f32(1));
      return join(previous, ones, scores, previous, peaks);
    };
    return e.buildIfElse(
        inAnyRow(e, fragment, any), [&] { return move(); }, stay);
  }

private:
  template <typename... Lists>
  static Registers join(const Lists &...lists) {
    Registers all;
    (all.append(lists), ...);
    return all;
  }

  Value getDrop(size_t row, Value max) {
    return arith::MulFOp::create(
        e, arith::SubFOp::create(e, previous[row], max), factors[row]);
  }
  Value isTooFar(Value drop) {
    double lag = op.getLagAttr() ? op.getLagAttr().getValueAsDouble() : 0;
    return arith::CmpFOp::create(e, arith::CmpFPredicate::ULT, drop,
                                 e.f32(-lag));
  }
  Value getFloor(size_t row) {
    Value depth = arith::DivFOp::create(e, e.f32(tile::RunningMaxOp::kDepth),
                                        factors[row]);
    return arith::SubFOp::create(e, peaks[row], depth);
  }
  Value isFarBelow(Value drop) {
    return arith::CmpFOp::create(e, arith::CmpFPredicate::OGT, drop,
                                 e.f32(tile::RunningMaxOp::kFall));
  }
  /// A tile that is all hidden must change nothing.
  Value falls(Value candidate, Value drop) {
    return e.bitAnd(isFarBelow(drop),
                    Value(arith::CmpFOp::create(e, arith::CmpFPredicate::OGT,
                                                candidate, e.f32(-INFINITY))));
  }
  Value isLarge(size_t row, Value max, double margin = 0) {
    Value product = arith::MulFOp::create(e, max, factors[row]);
    return arith::CmpFOp::create(e, arith::CmpFPredicate::OGE,
                                 math::AbsFOp::create(e, product),
                                 e.f32(kLargestFused - margin));
  }

  Registers move() {
    // This vote need not wait for the lanes to combine their candidates. It
    // errs only towards the careful path, which tests each row itself.
    Value any = e.i1(false);
    double margin = peaks.empty() ? 0 : 2 * tile::RunningMaxOp::kDepth;
    for (auto [row, candidate] : llvm::enumerate(candidates)) {
      Value moves = isTooFar(getDrop(row, candidate));
      any = e.bitOr(
          isLarge(row, e.select(moves, candidate, previous[row]), margin), any);
    }
    Value mayBeLarge = inAnyRow(e, fragment, any);

    Registers whole = candidates, maxima, decays, nextPeaks;
    if (auto reduce = op.getCandidate().getDefiningOp<tile::ReduceOp>();
        reduce && isCombinedByUser(reduce))
      whole = combineRowLanes(e, reduce.getKind(), fragment, whole);
    for (auto [row, candidate] : llvm::enumerate(whole)) {
      Value moves = isTooFar(getDrop(row, candidate));
      if (!peaks.empty()) {
        moves = e.bitOr(moves, falls(candidate, getDrop(row, candidate)));
        candidate = arith::MaximumFOp::create(e, candidate, getFloor(row));
      }
      maxima.push_back(e.select(moves, candidate, previous[row]));
      decays.push_back(
          raiseTwo(e, e.select(moves, getDrop(row, candidate), e.f32(0))));
      if (!peaks.empty())
        nextPeaks.push_back(
            arith::MaxNumFOp::create(e, peaks[row], maxima.back()));
    }
    return join(maxima, decays, reduceLargeRows(mayBeLarge, maxima), nextPeaks);
  }

  /// Gives the results `reduced` and `rest`.
  Registers reduceLargeRows(Value mayBeLarge, const Registers &maxima) {
    auto subtract = [&] {
      Registers reduced, rest;
      for (auto [row, max] : llvm::enumerate(maxima)) {
        Value large = isLarge(row, max), zero = e.f32(0);
        Value subtrahend = e.select(large, max, zero);
        for (Value score : fragment.getRow(scores, static_cast<int64_t>(row)))
          reduced.push_back(arith::SubFOp::create(e, score, subtrahend));
        rest.push_back(e.select(large, zero, max));
      }
      // Pinned, or LLVM would do without the branch.
      return join(e.pin(reduced), rest);
    };
    return e.buildIfElse(mayBeLarge, subtract,
                         [&] { return join(scores, maxima); });
  }

  Emitter &e;
  tile::RunningMaxOp op;
  Fragment fragment;
  Registers scores, previous, factors, candidates;
  /// Empty unless the reference may fall.
  Registers peaks;
};
} // namespace

static void lowerRunningMax(Emitter &e, tile::RunningMaxOp op) {
  Registers all = RunningMax(e, op).build();
  ArrayRef<Value> rest = all;
  for (Value result : op.getResults()) {
    int64_t size = Fragment(result).size();
    e.set(result, Registers(rest.take_front(size)));
    rest = rest.drop_front(size);
  }
}

void pipe::populateRunningMaxPatterns(Patterns &patterns) {
  patterns.add(lowerRunningMax);
}
