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
    for (auto [row, candidate] : llvm::enumerate(candidates))
      any = e.bitOr(
          e.bitOr(isTooFar(getDrop(row, candidate)), falls(row, candidate)),
          any);
    auto stay = [&] {
      Registers ones(previous.size(), e.f32(1));
      return join(previous, ones, scores, previous, peaks);
    };
    return e.buildIfElse(e.inAnyLane(any), [&] { return move(); }, stay);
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
  /// A tile that is all hidden must change nothing.
  Value falls(size_t row, Value max) {
    if (peaks.empty())
      return e.i1(false);
    auto isBelow = [&](Value x, Value y) -> Value {
      return arith::CmpFOp::create(e, arith::CmpFPredicate::OLT, x, y);
    };
    Value drop = getDrop(row, max), fall = e.f32(tile::RunningMaxOp::kFall);
    Value room = e.f32(tile::RunningMaxOp::kFall - tile::RunningMaxOp::kDepth);
    return e.bitAnd(
        e.bitAnd(isBelow(fall, drop), isBelow(drop, e.f32(INFINITY))),
        isBelow(room, getDrop(row, peaks[row])));
  }
  Value isLarge(size_t row, Value max) {
    Value product = arith::MulFOp::create(e, max, factors[row]);
    return arith::CmpFOp::create(e, arith::CmpFPredicate::OGE,
                                 math::AbsFOp::create(e, product),
                                 e.f32(kLargestFused));
  }

  Registers move() {
    // This vote need not wait for the lanes to combine their candidates. It
    // errs only towards the careful path, which tests each row itself.
    Value any = e.i1(false);
    for (auto [row, candidate] : llvm::enumerate(candidates)) {
      Value moves = isTooFar(getDrop(row, candidate));
      any =
          e.bitOr(isLarge(row, e.select(moves, candidate, previous[row])), any);
    }
    Value mayBeLarge = e.inAnyLane(any);

    Registers whole = candidates, maxima, decays, nextPeaks;
    if (auto reduce = op.getCandidate().getDefiningOp<tile::ReduceOp>();
        reduce && isCombinedByUser(reduce))
      whole = combineRowLanes(e, reduce.getKind(), fragment, whole);
    for (auto [row, candidate] : llvm::enumerate(whole)) {
      Value moves = isTooFar(getDrop(row, candidate));
      if (!peaks.empty()) {
        moves = e.bitOr(moves, falls(row, candidate));
        candidate = arith::MaximumFOp::create(e, candidate, getFloor(row));
      }
      maxima.push_back(e.select(moves, candidate, previous[row]));
      decays.push_back(
          raiseTwo(e, e.select(moves, getDrop(row, candidate), e.f32(0))));
      if (!peaks.empty())
        nextPeaks.push_back(
            arith::MaxNumFOp::create(e, peaks[row], maxima.back()));
    }
    // The early vote knows nothing of a fall.
    if (!peaks.empty()) {
      for (auto [row, max] : llvm::enumerate(maxima))
        any = e.bitOr(isLarge(row, max), any);
      mayBeLarge = e.inAnyLane(any);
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
