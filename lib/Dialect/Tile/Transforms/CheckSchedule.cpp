#include "fa4/Dialect/Tile/Transforms/Passes.h"

#include "fa4/Dialect/Tile/Transforms/Placement.h"

namespace mlir::fa4::tile {
#define GEN_PASS_DEF_CHECKSCHEDULEPASS
#include "fa4/Dialect/Tile/Transforms/Passes.h.inc"

namespace {
struct CheckSchedule : impl::CheckSchedulePassBase<CheckSchedule> {
  void runOnOperation() override {
    KernelOp kernel = getOperation();
    // A specialized kernel keeps only the fields of later passes.
    bool isSpecialized = llvm::any_of(*kernel.getBody(), [](Operation &op) {
      return op.hasTrait<OpTrait::NoTerminator>();
    });
    if (kernel.getScheduleAttr() && !isSpecialized &&
        failed(Placement::of(kernel)))
      return signalPassFailure();
    markAllAnalysesPreserved();
  }
};
} // namespace
} // namespace mlir::fa4::tile
