// The public `fa4` dialect: attention and quantization on tensors.

#ifndef FA4_DIALECT_FA4_IR_FA4_H
#define FA4_DIALECT_FA4_IR_FA4_H

#include "fa4/Dialect/FA4/IR/Formats.h"
#include "fa4/Dialect/FA4/IR/KeywordOperands.h"
#include "fa4/Dialect/FA4/IR/ScalarFunction.h"
#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpDefinition.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/ControlFlowInterfaces.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

namespace mlir::fa4 {

LogicalResult verifyKnownAttributes(Operation *op);

/// Refuses attributes that are neither the op's own nor prefixed by a dialect.
/// MLIR would ignore a misspelt `causal`, and the result would be wrong.
template <typename Op>
struct KnownAttributes : OpTrait::TraitBase<Op, KnownAttributes> {
  static LogicalResult verifyTrait(Operation *op) {
    return verifyKnownAttributes(op);
  }
};

/// At most one `score_mod` and one `mask_mod`, in any order.
template <typename Op>
struct ScalarFunctions : OpTrait::TraitBase<Op, ScalarFunctions> {
  /// Either may be null.
  ScalarFunction getScoreMod() { return find(/*isScore=*/true); }
  ScalarFunction getMaskMod() { return find(/*isScore=*/false); }

private:
  ScalarFunction find(bool isScore) {
    for (Region &region : this->getOperation()->getRegions())
      if (ScalarFunction function(&region.front());
          function.isScore() == isScore)
        return function;
    return ScalarFunction();
  }
};

/// Read and write `score_mod(arguments) { ... }`, and the same for `mask_mod`.
ParseResult parseFunctions(OpAsmParser &parser,
                           SmallVectorImpl<std::unique_ptr<Region>> &regions);
void printFunctions(OpAsmPrinter &printer, Operation *op,
                    MutableArrayRef<Region> regions);

/// Checks the regions of an op that has `ScalarFunctions`.
LogicalResult verifyScalarFunctions(Operation *op);

} // namespace mlir::fa4

#include "fa4/Dialect/FA4/IR/FA4Dialect.h.inc"

#define GET_OP_CLASSES
#include "fa4/Dialect/FA4/IR/FA4Ops.h.inc"

#endif // FA4_DIALECT_FA4_IR_FA4_H
