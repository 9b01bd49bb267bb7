#include "fa4/Dialect/Pipe/Transforms/Passes.h"

#include "fa4/Support/ScalarBuilder.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"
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
} // namespace

/// What `value` never exceeds, if that is plain to see.
static std::optional<int64_t> findUpperBound(Value value) {
  int64_t added = 0;
  while (Operation *op = value.getDefiningOp()) {
    if (std::optional<int64_t> constant = getConstantIntValue(value))
      return *constant + added;
    if (!isa<arith::AddIOp, arith::SubIOp, arith::MinSIOp>(op))
      break;
    std::optional<int64_t> constant = getConstantIntValue(op->getOperand(1));
    if (!constant)
      break;
    if (isa<arith::MinSIOp>(op))
      return *constant + added;
    added += isa<arith::AddIOp>(op) ? *constant : -*constant;
    value = op->getOperand(0);
  }
  return std::nullopt;
}

/// Clones, at `b`, all the work on tiles that gives `tile`.
static void recompute(OpBuilder &b, Value tile, IRMapping &copies) {
  Operation *op = tile.getDefiningOp();
  if (!tile::isTile(tile) || copies.contains(tile) || !op ||
      !(isa<tile::MapOp, tile::PrefixMaskOp, tile::IotaOp, tile::BroadcastOp>(
            op) ||
        op->hasTrait<OpTrait::Elementwise>()))
    return;
  for (Value operand : op->getOperands())
    recompute(b, operand, copies);
  b.clone(*op, copies);
}

static void branchAround(tile::MaskOp mask) {
  ScalarBuilder b(mask.getLoc(), mask);
  auto branch =
      scf::IfOp::create(b, mask.getType(), b.less(0, mask.getPending()),
                        /*withElseRegion=*/true);
  b.setInsertionPointToStart(branch.elseBlock());
  scf::YieldOp::create(b, mask.getSource());
  b.setInsertionPointToStart(branch.thenBlock());
  IRMapping copies;
  recompute(b, mask.getKeep(), copies);
  scf::YieldOp::create(b, b.clone(*mask, copies)->getResult(0));
  mask.replaceAllUsesWith(branch.getResult(0));
}

static void branchAround(tile::ShortcutOp op) {
  OpBuilder b(op);
  auto branch = scf::IfOp::create(b, op.getLoc(), op.getType(), op.getNeeded(),
                                  /*withElseRegion=*/true);
  b.setInsertionPointToStart(branch.elseBlock());
  scf::YieldOp::create(b, op.getLoc(), op.getUsual());
  b.setInsertionPointToStart(branch.thenBlock());
  IRMapping copies;
  copies.map(op.getUsual(), op.getUsual());
  recompute(b, op.getGeneral(), copies);
  scf::YieldOp::create(b, op.getLoc(), copies.lookupOrDefault(op.getGeneral()));
  op.replaceAllUsesWith(branch.getResult(0));
}

/// Moves the first `trips` iterations of `loop` to a copy of it.
static scf::ForOp peel(ScalarBuilder &b, scf::ForOp loop, Value trips) {
  Value point =
      SplitPointOp::create(b, b.add(loop.getLowerBound(), trips),
                           loop.getLowerBound(), loop.getUpperBound());
  auto first = cast<scf::ForOp>(b.clone(*loop));
  first.setUpperBound(point);
  loop.setLowerBound(point);
  loop.getInitArgsMutable().assign(first.getResults());
  return first;
}

/// Removes what only the iterations with a mask need, where its `pending` has
/// this slope.
static void unmask(scf::ForOp loop, int32_t slope) {
  Slopes slopes(loop);
  for (auto mask : loop.getOps<tile::MaskOp>())
    if (slopes.get(mask.getPending()) == slope)
      mask.replaceAllUsesWith(mask.getSource());
  for (auto shortcut : loop.getOps<tile::ShortcutOp>())
    if (slopes.get(shortcut.getPending()) == slope)
      shortcut.replaceAllUsesWith(shortcut.getUsual());
}

static bool split(scf::ForOp loop) {
  auto masks = llvm::to_vector(loop.getOps<tile::MaskOp>());
  if (contains<WarpMmaOp>(loop)) {
    for (tile::MaskOp mask : masks)
      branchAround(mask);
    return !masks.empty();
  }
  if (loop.getUpperBound().getDefiningOp<SplitPointOp>() ||
      !loop.getUpperBound().getType().isInteger(32) ||
      !matchPattern(loop.getStep(), m_One()))
    return false;

  ScalarBuilder b(loop.getLoc(), loop);
  Slopes slopes(loop);
  if (masks.size() == 1 && slopes.get(masks[0].getPending()) == 1 &&
      !loop.getLowerBound().getDefiningOp<SplitPointOp>()) {
    Value pending = slopes.atFirstIteration(b, masks[0].getPending());
    unmask(peel(b, loop, b.sub(1, pending)), 1);
    return true;
  }
  llvm::erase_if(masks, [&](tile::MaskOp mask) {
    return slopes.get(mask.getPending()) != -1;
  });
  Value maskedTrips;
  for (tile::MaskOp mask : masks) {
    Value trips = slopes.atFirstIteration(b, mask.getPending());
    // Pipelining may have peeled the only iteration that needs the mask.
    if (findUpperBound(trips).value_or(1) > 0)
      maskedTrips = maskedTrips ? b.max(maskedTrips, trips) : trips;
  }
  if (maskedTrips)
    peel(b, loop, maskedTrips);
  if (!masks.empty())
    unmask(loop, -1);
  return !masks.empty();
}

namespace {
struct SplitMaskedLoops : impl::SplitMaskedLoopsPassBase<SplitMaskedLoops> {
  void runOnOperation() override {
    bool changed = false;
    getOperation().walk([&](scf::ForOp loop) { changed |= split(loop); });
    getOperation().walk([&](tile::ShortcutOp op) {
      changed = true;
      if (!op->use_empty())
        branchAround(op);
    });
    if (changed)
      tile::cleanUp(getOperation());
  }
};
} // namespace
} // namespace mlir::fa4::pipe
