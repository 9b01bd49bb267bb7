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
    auto select = [&](PartialAttentionOp op, const ScheduleSelector &selector) {
      // The module of kernels records the chip that the schedules are for.
      return success(op.getSchedule() ||
                     (getKernelModule(module, op, selector.getChip()) &&
                      succeeded(selectSchedule(op, selector))));
    };
    if (failed(rewriteWithSelector(module, chip, tuningTable, listChoices,
                                   select)))
      signalPassFailure();
  }
};
} // namespace
} // namespace mlir::fa4::work
