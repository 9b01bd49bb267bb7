#include "fa4/Dialect/Tile/Transforms/Passes.h"

#include "fa4/Dialect/Tile/Transforms/Placement.h"

namespace mlir::fa4::tile {
#define GEN_PASS_DEF_CHECKSCHEDULEPASS
#include "fa4/Dialect/Tile/Transforms/Passes.h.inc"

namespace {
struct CheckSchedule : impl::CheckSchedulePassBase<CheckSchedule> {
  void runOnOperation() override {
    if (getOperation().getScheduleAttr() &&
        failed(Placement::of(getOperation())))
      return signalPassFailure();
    markAllAnalysesPreserved();
  }
};
} // namespace
} // namespace mlir::fa4::tile
