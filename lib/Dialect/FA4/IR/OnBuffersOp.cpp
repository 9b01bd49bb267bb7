// The verifier and the control flow of `fa4.on_buffers`.

#include "fa4/Dialect/FA4/IR/FA4.h"

using namespace mlir;
using namespace mlir::fa4;

static LogicalResult verifyPairs(Operation *op, StringRef what,
                                 TypeRange buffers, TypeRange tensors) {
  if (buffers.size() != tensors.size())
    return op->emitOpError("expected a tensor for each of its ")
           << buffers.size() << " " << what << "s, but got " << tensors.size();
  for (auto [index, buffer, tensor] : llvm::enumerate(buffers, tensors)) {
    auto type = cast<MemRefType>(buffer);
    Type expected =
        RankedTensorType::get(type.getShape(), type.getElementType());
    if (tensor != expected)
      return op->emitOpError("expected the tensor for ")
             << what << " " << index << " to be " << expected << ", but got "
             << tensor;
  }
  return success();
}

LogicalResult OnBuffersOp::verifyRegions() {
  Block &body = getBody().front();
  if (!isa<ReturnOp>(body.back()))
    return emitOpError("expected its body to end in 'fa4.return'");
  for (Type type : getResultTypes())
    if (!cast<MemRefType>(type).getLayout().isIdentity())
      return emitOpError("expected dense results, but got ") << type;
  return success(succeeded(verifyPairs(*this, "operand", getOperandTypes(),
                                       body.getArgumentTypes())) &&
                 succeeded(verifyPairs(*this, "result", getResultTypes(),
                                       body.back().getOperandTypes())));
}

/// The body runs once. No value enters or leaves it as it is.
void OnBuffersOp::getSuccessorRegions(
    RegionBranchPoint point, SmallVectorImpl<RegionSuccessor> &regions) {
  if (point.isParent())
    regions.emplace_back(&getBody());
  else
    regions.emplace_back(getOperation(), getResults().take_front(0));
}

MutableOperandRange
fa4::ReturnOp::getMutableSuccessorOperands(RegionSuccessor) {
  return {*this, /*start=*/0, /*length=*/0};
}
