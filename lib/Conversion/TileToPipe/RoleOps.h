// Translates each op of the sequential program into those of its role.

#ifndef FA4_LIB_CONVERSION_TILETOPIPE_ROLEOPS_H
#define FA4_LIB_CONVERSION_TILETOPIPE_ROLEOPS_H

#include "RoleChannels.h"

namespace mlir::fa4 {

class RoleOps {
public:
  RoleOps(RoleState &state, RoleChannels &channels)
      : state(state), channels(channels), b(state.b) {}

  /// Builds `op`, with the waits for its operands and the signals of its
  /// result.
  void build(Operation *op);

  /// A value that this role has computed, or can compute by itself.
  Value getInRegisters(Value value);

  /// The dot before which a warpgroup waits for its turn, or null.
  StringAttr takesTurn;

private:
  Value getInRegisters(Value value, IRMapping &recomputed);
  Value getFactor(tile::DotOp dot, OpOperand &factor,
                  const IRMapping &operands);

  Value locateCounter(Value index);
  void copyIn(Operation *op, const IRMapping &operands);
  void issue(Operation *op, const IRMapping &operands);
  void updateInPlace(Accumulator &accumulator, const IRMapping &operands);
  void transpose(tile::TransposeOp op, Value source);
  void compute(Operation *op, IRMapping &operands);

  Value multiply(tile::DotOp dot, const IRMapping &operands);
  Value anyFactorIsNotOne(Value factors);
  void enterIf(Value condition);
  Value scaleIfNeeded(Value source, Value factors);
  Value branchOn(arith::SelectOp select, const IRMapping &operands);

  RoleState &state;
  RoleChannels &channels;
  ScalarBuilder &b;
};

} // namespace mlir::fa4

#endif // FA4_LIB_CONVERSION_TILETOPIPE_ROLEOPS_H
