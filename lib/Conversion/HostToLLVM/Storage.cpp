// Decides which tensors of a function share memory, and which are copied.

#include "Storage.h"

#include "Legality.h"
#include "fa4/Dialect/Host/IR/Host.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::fa4;

/// Whether `use` is a launch's output that gives only a shape.
static bool isCleared(OpOperand &use) {
  auto launch = dyn_cast<host::LaunchOp>(use.getOwner());
  return launch && launch.getCleared() &&
         use.getOperandNumber() >= launch.getOutputs().getBeginOperandIndex();
}

static bool hasLaterRead(Value tensor, OpOperand &use) {
  return llvm::any_of(tensor.getUses(), [&](OpOperand &other) {
    Operation *user = other.getOwner();
    if (auto cast = dyn_cast<tensor::CastOp>(user))
      return hasLaterRead(cast, use);
    return &other != &use && !isa<tensor::DimOp>(user) && !isCleared(other) &&
           !user->isBeforeInBlock(use.getOwner());
  });
}

bool fa4::isLastRead(OpOperand &use) {
  return !hasLaterRead(stripCasts(use.get()), use);
}

/// The launch operand whose elements `tensor` starts with, or null.
static OpOperand *getStart(Value tensor) {
  auto launch = tensor.getDefiningOp<host::LaunchOp>();
  if (!launch || launch.getCleared())
    return nullptr;
  OpOperand &start =
      launch.getOutputsMutable()[cast<OpResult>(tensor).getResultNumber()];
  return isUninitialized(start.get()) ? nullptr : &start;
}

static bool givesUpMemory(OpOperand &start) {
  return stripCasts(start.get()).getDefiningOp<host::LaunchOp>() &&
         isLastRead(start);
}

Value fa4::getStorage(Value tensor) {
  tensor = stripCasts(tensor);
  OpOperand *start = getStart(tensor);
  return start && givesUpMemory(*start) ? getStorage(start->get()) : tensor;
}

OpOperand *fa4::getCopiedOperand(Value tensor) {
  OpOperand *start = getStart(tensor);
  return start && !givesUpMemory(*start) ? start : nullptr;
}
