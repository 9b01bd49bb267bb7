#include "fa4/Dialect/Tile/Transforms/Passes.h"

#include "fa4/Support/ScalarBuilder.h"

namespace mlir::fa4::tile {
#define GEN_PASS_DEF_MAKEPERSISTENTPASS
#include "fa4/Dialect/Tile/Transforms/Passes.h.inc"

/// Moves before `loop` what computes `value`, unless that depends on the item.
static bool hoist(scf::ForOp loop, Value value) {
  if (loop.isDefinedOutsideOfLoop(value))
    return true;
  Operation *op = value.getDefiningOp();
  if (!op || !isPure(op) ||
      !llvm::all_of(op->getOperands(), [&](Value x) { return hoist(loop, x); }))
    return false;
  op->moveBefore(loop);
  return true;
}

/// Takes the loop's bounds from `limit`, which is inside it.
static LogicalResult applyLimit(scf::ForOp loop, LimitItemsOp limit) {
  if (!hoist(loop, limit.getItems()) || !hoist(loop, limit.getCtas()))
    return limit.emitOpError("must not depend on the work item");
  ScalarBuilder b(limit.getLoc(), loop);
  Type i32 = b.getI32Type();
  loop.setUpperBound(WorkCountOp::create(b, i32, limit.getItems()));
  loop.setStep(GridSizeOp::create(b, i32, limit.getCtas()));
  // Later passes count on each CTA that runs the loop having an item.
  SkipUnlessOp::create(b, b.less(loop.getLowerBound(),
                                 b.min(limit.getItems(), limit.getCtas())));
  return success();
}

static LogicalResult loopOverItems(KernelOp kernel) {
  if (kernel.walk([](WarpItemOp) { return WalkResult::interrupt(); })
          .wasInterrupted())
    return kernel.emitOpError(
        "cannot be persistent, as each warp has its own item");

  Block *body = kernel.getBody();
  auto b = ImplicitLocOpBuilder::atBlockBegin(kernel.getLoc(), body);
  Value first = WorkItemOp::create(b);
  Value count = WorkCountOp::create(b);
  auto loop = scf::ForOp::create(b, first, count, GridSizeOp::create(b));
  loop.getBody()->getOperations().splice(
      loop.getBody()->begin(), body->getOperations(),
      std::next(loop->getIterator()), body->end());
  loop.walk([&](WorkItemOp item) {
    item.replaceAllUsesWith(loop.getInductionVar());
    item.erase();
  });
  for (SkipUnlessOp skip : llvm::to_vector(loop.getOps<SkipUnlessOp>())) {
    if (hoist(loop, skip.getNeeded()))
      skip->moveBefore(loop);
    else
      skip.erase();
  }
  auto limits = llvm::to_vector(loop.getOps<LimitItemsOp>());
  return limits.empty() ? success() : applyLimit(loop, limits.front());
}

namespace {
struct MakePersistent : impl::MakePersistentPassBase<MakePersistent> {
  void runOnOperation() override {
    KernelOp kernel = getOperation();
    BoolAttr persistent = takeFromSchedule(kernel, &Schedule::persistent);
    if (persistent && persistent.getValue() && failed(loopOverItems(kernel)))
      return signalPassFailure();
    kernel.walk([](LimitItemsOp limit) { limit.erase(); });
  }
};
} // namespace
} // namespace mlir::fa4::tile
