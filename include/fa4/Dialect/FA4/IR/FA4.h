// The public `fa4` dialect: attention and dequantization on tensors.

#ifndef FA4_DIALECT_FA4_IR_FA4_H
#define FA4_DIALECT_FA4_IR_FA4_H

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpDefinition.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

namespace mlir::fa4 {

/// A block-scaled number format.
enum class QuantFormat {
  /// E2M1 codes with an E4M3 scale per 16.
  NVFP4,
  /// E2M1 codes with a power-of-two scale per 32.
  MXFP4,
};

LogicalResult verifyKnownAttributes(Operation *op);

/// Refuses attributes that are neither the op's own nor prefixed by a dialect.
/// MLIR would ignore a misspelt `causal`, and the result would be wrong.
template <typename Op>
struct KnownAttributes : OpTrait::TraitBase<Op, KnownAttributes> {
  static LogicalResult verifyTrait(Operation *op) {
    return verifyKnownAttributes(op);
  }
};

} // namespace mlir::fa4

#include "fa4/Dialect/FA4/IR/FA4Dialect.h.inc"

#define GET_OP_CLASSES
#include "fa4/Dialect/FA4/IR/FA4Ops.h.inc"

#endif // FA4_DIALECT_FA4_IR_FA4_H
