#include "fa4/Dialect/Work/Transforms/Passes.h"

#include "Switches.h"

namespace mlir::fa4::work {
#define GEN_PASS_DEF_PACKHEADSPASS
#include "fa4/Dialect/Work/Transforms/Passes.h.inc"

static LogicalResult packHeads(PartialAttentionOp op) {
  if (!takeSwitch(op, &tile::Schedule::packHeads))
    return success();
  StringRef obstacle = op.hasUnboundedRows() ? StringRef(kUnboundedRows)
                                             : op.findObstacleToPacking();
  if (!obstacle.empty())
    return emitError(op.getLoc(), "the schedule cannot pack heads, since ")
           << obstacle;
  op.setPackedHeads(op.getGroup());
  op.updateResultTypes();
  return success();
}

namespace {
struct PackHeads : impl::PackHeadsPassBase<PackHeads> {
  void runOnOperation() override {
    getOperation().walk([&](PartialAttentionOp op) {
      if (failed(packHeads(op)))
        signalPassFailure();
    });
  }
};
} // namespace
} // namespace mlir::fa4::work
