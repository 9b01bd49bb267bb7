// Decides which functions can become entry points.

#ifndef FA4_LIB_CONVERSION_HOSTTOLLVM_LEGALITY_H
#define FA4_LIB_CONVERSION_HOSTTOLLVM_LEGALITY_H

#include "fa4-c/Runtime.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"

namespace mlir::fa4 {

/// The runtime's name for an element type, if it has one.
std::optional<FA4RtElement> getRuntimeElement(Type type);

/// The tensor that `tensor` is a cast of, or else itself.
Value stripCasts(Value tensor);

/// Whether `tensor` comes from `tensor.empty`.
bool isUninitialized(Value tensor);

bool launchesKernels(Operation *op);

/// The names of the kernel modules that launches within `op` refer to.
SetVector<StringAttr> getLaunchedModules(Operation *op);

/// Why a function cannot become an entry point.
struct Obstacle {
  Location loc;
  std::string reason;
};

std::optional<Obstacle> findObstacle(func::FuncOp func);

/// Whether an entry point holds nothing that a host compiler would have
/// lowered: no views, constant tensors or assertions.
bool isBare(func::FuncOp func);

} // namespace mlir::fa4

#endif // FA4_LIB_CONVERSION_HOSTTOLLVM_LEGALITY_H
