#include "fa4/Dialect/Tile/Transforms/Passes.h"

#include "fa4/Dialect/Tile/Transforms/Placement.h"

namespace mlir::fa4::tile {
#define GEN_PASS_DEF_CHECKSCHEDULEPASS
#include "fa4/Dialect/Tile/Transforms/Passes.h.inc"

/// A named schedule serves many kernels, and was checked against the anchors of
/// them all when it was selected.
static LogicalResult verifyAnchors(KernelOp kernel) {
  Schedule schedule(kernel.getScheduleAttr());
  if (schedule.name)
    return success();
  DenseSet<StringAttr> anchors;
  kernel.walk([&](Operation *op) { anchors.insert(getAnchor(op)); });
  for (StringAttr name : schedule.getAnchors())
    if (!anchors.contains(name))
      return kernel.emitError("the schedule names ")
             << name << ", which is no anchor of the kernel";
  return success();
}

namespace {
struct CheckSchedule : impl::CheckSchedulePassBase<CheckSchedule> {
  void runOnOperation() override {
    KernelOp kernel = getOperation();
    // A specialized kernel keeps only the fields of later passes.
    bool isSpecialized = llvm::any_of(*kernel.getBody(), [](Operation &op) {
      return op.hasTrait<OpTrait::NoTerminator>();
    });
    if (kernel.getScheduleAttr() && !isSpecialized &&
        (failed(Placement::of(kernel)) || failed(verifyAnchors(kernel))))
      return signalPassFailure();
    markAllAnalysesPreserved();
  }
};
} // namespace
} // namespace mlir::fa4::tile
