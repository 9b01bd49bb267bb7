#include "fa4/Dialect/Pipe/Transforms/Passes.h"

#include "fa4/Support/ScalarBuilder.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"

namespace mlir::fa4::pipe {
#define GEN_PASS_DEF_SPLITMASKEDLOOPSPASS
#include "fa4/Dialect/Pipe/Transforms/Passes.h.inc"

/// How much `value` grows with each iteration, if by a constant.
static std::optional<int64_t> getSlope(Value value, scf::ForOp loop) {
  if (value == loop.getInductionVar())
    return getConstantIntValue(loop.getStep());
  if (loop.isDefinedOutsideOfLoop(value))
    return 0;
  Operation *op = value.getDefiningOp();
  if (!isa_and_nonnull<arith::AddIOp, arith::SubIOp, arith::MulIOp>(op))
    return std::nullopt;
  std::optional<int64_t> lhs = getSlope(op->getOperand(0), loop);
  std::optional<int64_t> rhs = isa<arith::MulIOp>(op)
                                   ? getConstantIntValue(op->getOperand(1))
                                   : getSlope(op->getOperand(1), loop);
  if (!lhs || !rhs)
    return std::nullopt;
  if (isa<arith::MulIOp>(op))
    return *lhs * *rhs;
  return isa<arith::AddIOp>(op) ? *lhs + *rhs : *lhs - *rhs;
}

/// Recomputes `value`, which has a slope, for the loop's first iteration.
static Value atFirstIteration(OpBuilder &b, Value value, scf::ForOp loop) {
  if (value == loop.getInductionVar())
    return loop.getLowerBound();
  if (loop.isDefinedOutsideOfLoop(value))
    return value;
  Operation *op = value.getDefiningOp();
  IRMapping operands;
  for (Value operand : op->getOperands())
    operands.map(operand, atFirstIteration(b, operand, loop));
  return b.clone(*op, operands)->getResult(0);
}

/// The least of a mask's lengths, or null if it is not a plain scalar.
static Value getShortestLength(tile::PrefixMaskOp mask) {
  Operation *lengths = mask.getLengths().getDefiningOp();
  if (!isa_and_nonnull<tile::IotaOp, tile::BroadcastOp>(lengths) ||
      tile::isTile(lengths->getOperand(0)))
    return nullptr;
  return lengths->getOperand(0);
}

static bool split(scf::ForOp loop) {
  if (loop.getUpperBound().getDefiningOp<SplitPointOp>() ||
      !loop.getUpperBound().getType().isInteger(32) ||
      !matchPattern(loop.getStep(), m_One()))
    return false;

  ScalarBuilder b(loop.getLoc(), loop);
  SmallVector<tile::PrefixMaskOp> masks;
  Value maskedTrips;
  for (auto mask : loop.getOps<tile::PrefixMaskOp>()) {
    Value shortest = getShortestLength(mask);
    int64_t slope = shortest ? getSlope(shortest, loop).value_or(0) : 0;
    if (slope <= 0)
      continue;
    Value hidden = b.sub(mask.getType().getDimSize(1),
                         atFirstIteration(b, shortest, loop));
    Value trips = b.ceilDiv(b.max(hidden, 0), slope);
    maskedTrips = maskedTrips ? b.max(maskedTrips, trips) : trips;
    masks.push_back(mask);
  }
  if (masks.empty())
    return false;
  Value point =
      SplitPointOp::create(b, b.add(loop.getLowerBound(), maskedTrips),
                           loop.getLowerBound(), loop.getUpperBound());

  auto masked = cast<scf::ForOp>(b.clone(*loop));
  masked.setUpperBound(point);
  loop.setLowerBound(point);
  loop.getInitArgsMutable().assign(masked.getResults());
  for (tile::PrefixMaskOp mask : masks)
    for (Operation *user : mask->getUsers())
      if (auto select = dyn_cast<arith::SelectOp>(user);
          select && select.getCondition() == mask)
        select.replaceAllUsesWith(select.getTrueValue());
  return true;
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
