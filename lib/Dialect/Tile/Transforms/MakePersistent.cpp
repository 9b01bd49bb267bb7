#include "fa4/Dialect/Tile/Transforms/Passes.h"

namespace mlir::fa4::tile {
#define GEN_PASS_DEF_MAKEPERSISTENTPASS
#include "fa4/Dialect/Tile/Transforms/Passes.h.inc"

namespace {
struct MakePersistent : impl::MakePersistentPassBase<MakePersistent> {
  void runOnOperation() override {
    KernelOp kernel = getOperation();
    BoolAttr persistent = takeFromSchedule(kernel, &Schedule::persistent);
    if (!persistent || !persistent.getValue())
      return;
    if (kernel.walk([](WarpItemOp) { return WalkResult::interrupt(); })
            .wasInterrupted()) {
      kernel.emitOpError("cannot be persistent, as each warp has its own item");
      return signalPassFailure();
    }

    Block *body = kernel.getBody();
    auto b = ImplicitLocOpBuilder::atBlockBegin(kernel.getLoc(), body);
    Value first = WorkItemOp::create(b);
    Value count = WorkCountOp::create(b);
    auto loop = scf::ForOp::create(b, first, count, GridSizeOp::create(b));
    loop.getBody()->getOperations().splice(
        loop.getBody()->begin(), body->getOperations(),
        std::next(loop->getIterator()), body->end());
    loop.walk([](SkipUnlessOp skip) { skip.erase(); });
    loop.walk([&](WorkItemOp item) {
      item.replaceAllUsesWith(loop.getInductionVar());
      item.erase();
    });
  }
};
} // namespace
} // namespace mlir::fa4::tile
