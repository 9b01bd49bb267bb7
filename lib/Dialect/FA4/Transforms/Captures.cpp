#include "fa4/Dialect/FA4/Transforms/Captures.h"

#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::fa4;

SetVector<Value> fa4::getOuterValues(Region &region) {
  SetVector<Value> values;
  getUsedValuesDefinedAbove(region, values);
  return values;
}

void fa4::copyInto(Region &region, Value value) {
  auto b = OpBuilder::atBlockBegin(&region.front());
  replaceAllUsesInRegionWith(
      value, b.clone(*value.getDefiningOp())->getResult(0), region);
}

static LogicalResult sinkInto(Region &region) {
  StringRef name = ScalarFunction(&region.front()).getName();
  while (true) {
    SetVector<Value> outer = getOuterValues(region);
    const Value *scalar = llvm::find_if(
        outer, [](Value value) { return !isa<TensorType>(value.getType()); });
    if (size_t ops = region.front().getOperations().size(); ops > kMaxRegionOps)
      return emitError(region.getLoc(), "expected a ")
             << name << " of at most " << kMaxRegionOps << " ops, but got "
             << ops << "; compute a tensor beforehand, and read that";
    if (scalar == outer.end())
      return success();
    Operation *op = scalar->getDefiningOp();
    if (!op)
      return emitError(scalar->getLoc(), "a ")
             << name << " cannot capture an argument of type "
             << scalar->getType() << "; pass a tensor of rank 0";
    if (failed(verifyScalarOp(op, name)))
      return failure();
    copyInto(region, *scalar);
    if (op->use_empty())
      op->erase();
  }
}

LogicalResult fa4::sinkScalars(Operation *op) {
  return success(llvm::all_of(op->getRegions(), [](Region &region) {
    return succeeded(sinkInto(region));
  }));
}
