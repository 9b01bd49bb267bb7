#include "fa4/Dialect/Pipe/Transforms/Passes.h"

#include "fa4/Support/ScalarBuilder.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/DynamicAPInt.h"
#include "llvm/Support/CheckedArithmetic.h"

namespace mlir::fa4::pipe {
#define GEN_PASS_DEF_SPLITMASKEDLOOPSPASS
#include "fa4/Dialect/Pipe/Transforms/Passes.h.inc"

namespace {
/// The scalars of a loop that grow by a constant with each iteration.
class Slopes {
public:
  /// `loop` counts in steps of 1.
  explicit Slopes(scf::ForOp loop) : loop(loop) {
    slopes[loop.getInductionVar()] = 1;
    first.map(loop.getInductionVar(), loop.getLowerBound());
    for (Operation &op : *loop.getBody())
      if (isa<arith::AddIOp, arith::SubIOp, arith::MulIOp>(op))
        slopes[op.getResult(0)] = derive(&op);
  }

  std::optional<int32_t> get(Value value) {
    return loop.isDefinedOutsideOfLoop(value) ? 0 : slopes.lookup(value);
  }

  /// Recomputes `value`, which has a slope, for the first iteration.
  Value atFirstIteration(OpBuilder &b, Value value) {
    if (!loop.isDefinedOutsideOfLoop(value) && !first.contains(value)) {
      Operation *op = value.getDefiningOp();
      for (Value operand : op->getOperands())
        atFirstIteration(b, operand);
      b.clone(*op, first);
    }
    return first.lookupOrDefault(value);
  }

private:
  std::optional<int32_t> derive(Operation *op) {
    std::optional<int32_t> lhs = get(op->getOperand(0));
    std::optional<int32_t> rhs = get(op->getOperand(1));
    if (isa<arith::MulIOp>(op))
      rhs = getConstantIntValue(op->getOperand(1));
    if (!lhs || !rhs)
      return std::nullopt;
    if (isa<arith::MulIOp>(op))
      return llvm::checkedMul(*lhs, *rhs);
    return isa<arith::AddIOp>(op) ? llvm::checkedAdd(*lhs, *rhs)
                                  : llvm::checkedSub(*lhs, *rhs);
  }

  scf::ForOp loop;
  DenseMap<Value, std::optional<int32_t>> slopes;
  IRMapping first;
};

/// An upper bound on a scalar, as a linear form.
class UpperBound {
public:
  explicit UpperBound(Value value) { add(value, DynamicAPInt(1), kMaxDepth); }

  bool isNeverPositive() const {
    return constant <= 0 &&
           llvm::all_of(terms, [](auto &term) { return term.second == 0; });
  }

private:
  using DynamicAPInt = llvm::DynamicAPInt;
  /// Shared terms make the search exponential in this.
  static constexpr int kMaxDepth = 8;

  void add(Value value, const DynamicAPInt &factor, int depth) {
    Operation *op = depth > 0 ? value.getDefiningOp() : nullptr;
    APInt number;
    if (matchPattern(value, m_ConstantInt(&number))) {
      constant += factor * number.getSExtValue();
    } else if (isa_and_nonnull<arith::AddIOp, arith::SubIOp>(op)) {
      add(op->getOperand(0), factor, depth - 1);
      add(op->getOperand(1), isa<arith::AddIOp>(op) ? factor : -factor,
          depth - 1);
    } else if (isa_and_nonnull<arith::MulIOp>(op) &&
               matchPattern(op->getOperand(1), m_ConstantInt(&number))) {
      add(op->getOperand(0), factor * number.getSExtValue(), depth - 1);
    } else if (!addTileCount(value, factor)) {
      terms[value] += factor;
    }
  }

  /// The tiles that cover an extent, of which there is at least one, overshoot
  /// it by at most a tile.
  bool addTileCount(Value value, const DynamicAPInt &factor) {
    Value extent;
    APInt roundUp, size;
    auto sum =
        m_Op<arith::AddIOp>(matchers::m_Any(&extent), m_ConstantInt(&roundUp));
    auto tiles = m_Op<arith::DivUIOp>(sum, m_ConstantInt(&size));
    if (!matchPattern(value, m_Op<tile::TripCountOp>(tiles)) ||
        !extent.getDefiningOp<tile::ExtentOp>() || !size.isStrictlyPositive() ||
        roundUp != size - 1 || factor <= 0 || factor % size.getSExtValue() != 0)
      return false;
    terms[extent] += factor / size.getSExtValue();
    constant += factor;
    return true;
  }

  DenseMap<Value, DynamicAPInt> terms;
  DynamicAPInt constant;
};
} // namespace

/// The least of a mask's lengths, or null if it is not a plain scalar.
static Value getShortestLength(tile::PrefixMaskOp mask) {
  Operation *lengths = mask.getLengths().getDefiningOp();
  if (!isa_and_nonnull<tile::IotaOp, tile::BroadcastOp>(lengths) ||
      tile::isTile(lengths->getOperand(0)))
    return nullptr;
  return lengths->getOperand(0);
}

/// Moves the first `trips` iterations of `loop` to a copy of it.
static void peel(ScalarBuilder &b, scf::ForOp loop, Value trips) {
  Value point =
      SplitPointOp::create(b, b.add(loop.getLowerBound(), trips),
                           loop.getLowerBound(), loop.getUpperBound());
  auto first = cast<scf::ForOp>(b.clone(*loop));
  first.setUpperBound(point);
  loop.setLowerBound(point);
  loop.getInitArgsMutable().assign(first.getResults());
}

static bool split(scf::ForOp loop) {
  if (loop.getUpperBound().getDefiningOp<SplitPointOp>() ||
      contains<WarpMmaOp>(loop) ||
      !loop.getUpperBound().getType().isInteger(32) ||
      !matchPattern(loop.getStep(), m_One()))
    return false;

  ScalarBuilder b(loop.getLoc(), loop);
  Slopes slopes(loop);
  SmallVector<tile::PrefixMaskOp> masks;
  Value maskedTrips;
  for (auto mask : loop.getOps<tile::PrefixMaskOp>()) {
    Value shortest = getShortestLength(mask);
    int64_t slope = shortest ? slopes.get(shortest).value_or(0) : 0;
    if (slope <= 0)
      continue;
    Value hidden = b.sub(mask.getType().getDimSize(1),
                         slopes.atFirstIteration(b, shortest));
    masks.push_back(mask);
    // Pipelining may have peeled the only iteration that needs the mask.
    if (UpperBound(hidden).isNeverPositive())
      continue;
    Value trips = b.ceilDiv(b.max(hidden, 0), slope);
    maskedTrips = maskedTrips ? b.max(maskedTrips, trips) : trips;
  }
  if (maskedTrips)
    peel(b, loop, maskedTrips);
  for (tile::PrefixMaskOp mask : masks)
    for (Operation *user : mask->getUsers())
      if (auto select = dyn_cast<arith::SelectOp>(user);
          select && select.getCondition() == mask)
        select.replaceAllUsesWith(select.getTrueValue());
  return !masks.empty();
}

namespace {
struct SplitMaskedLoops : impl::SplitMaskedLoopsPassBase<SplitMaskedLoops> {
  void runOnOperation() override {
    bool changed = false;
    getOperation().walk([&](scf::ForOp loop) { changed |= split(loop); });
    if (changed)
      tile::cleanUp(getOperation());
  }
};
} // namespace
} // namespace mlir::fa4::pipe
