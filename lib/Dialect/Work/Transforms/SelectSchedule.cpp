#include "fa4/Dialect/Work/Transforms/Passes.h"

#include "Selection.h"
#include "fa4/Target/KernelModule.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

namespace mlir::fa4::work {
#define GEN_PASS_DEF_SELECTSCHEDULEPASS
#include "fa4/Dialect/Work/Transforms/Passes.h.inc"

namespace {
struct SelectSchedule : impl::SelectSchedulePassBase<SelectSchedule> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    FailureOr<ScheduleSelector> selector = ScheduleSelector::create(
        module.getLoc(), chip, tuningTable, listChoices);
    if (failed(selector))
      return signalPassFailure();
    WalkResult result = module.walk([&](PartialAttentionOp op) -> WalkResult {
      // The module of kernels records the chip that the schedules are for.
      return success(op.getSchedule() ||
                     (getKernelModule(module, op, selector->getChip()) &&
                      succeeded(selectSchedule(op, *selector))));
    });
    if (result.wasInterrupted())
      signalPassFailure();
  }
};
} // namespace
} // namespace mlir::fa4::work
