// Verifiers of the ops that each thread runs on scalars.

#include "fa4/Dialect/Tile/IR/Tile.h"

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::tile;

LogicalResult ThreadsOp::verifyRegions() {
  WalkResult result = getRegion().walk([](Operation *op) -> WalkResult {
    if (touchesTiles(op))
      return op->emitOpError("cannot work on tiles in 'fa4_tile.threads'");
    return success();
  });
  return failure(result.wasInterrupted());
}

static LogicalResult verifyInThreads(Operation *op) {
  if (op->getParentOfType<ThreadsOp>())
    return success();
  return op->emitOpError("must be inside 'fa4_tile.threads'");
}

template <typename Op>
static LogicalResult verifyAccess(Op op) {
  ViewType view = op.getView().getType();
  if (!view.getElementType().isInteger(32) ||
      view.getShape().size() != op.getIndices().size())
    return op.emitOpError("expected a view of i32 with ")
           << op.getIndices().size() << " axes, got " << view;
  return verifyInThreads(op);
}

LogicalResult ThreadIdOp::verify() { return verifyInThreads(*this); }
LogicalResult SortOp::verify() { return verifyInThreads(*this); }
LogicalResult SyncOp::verify() { return verifyInThreads(*this); }
LogicalResult ReadScalarOp::verify() { return verifyAccess(*this); }
LogicalResult WriteScalarOp::verify() { return verifyAccess(*this); }

LogicalResult ScanOp::verify() {
  if (getKind() == ReduceKind::MaxOrNan)
    return emitOpError("expected the kind 'add' or 'max'");
  return verifyInThreads(*this);
}
