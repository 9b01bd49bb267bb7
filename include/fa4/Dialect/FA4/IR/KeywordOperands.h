// Optional operands that are written with their keyword, in any order.

#ifndef FA4_DIALECT_FA4_IR_KEYWORDOPERANDS_H
#define FA4_DIALECT_FA4_IR_KEYWORDOPERANDS_H

#include "mlir/IR/OpImplementation.h"

namespace mlir::fa4 {

/// An op's operands, in the order in which ODS declares them.
struct OperandNames {
  size_t positional;
  ArrayRef<StringLiteral> keywords;
  /// The keyword that may be given several times, if there is one.
  StringRef repeated;
};

/// If `op` names its optional operands in the attribute `keywords`, as stored
/// IR does, moves each to its own operand segment and removes that attribute.
LogicalResult bindKeywords(Operation *op, const OperandNames &names);

/// The reverse: the keywords of the optional operands that `op` has, or null.
ArrayAttr getKeywordsInUse(Operation *op, const OperandNames &names);

/// Removes an optional operand from its op, and gives its value or null.
inline Value take(MutableOperandRange operand) {
  Value value = operand.empty() ? Value() : operand[0].get();
  operand.clear();
  return value;
}

ParseResult parseKeywordOp(OpAsmParser &parser, OperationState &state,
                           const OperandNames &names);
void printKeywordOp(OpAsmPrinter &printer, Operation *op,
                    const OperandNames &names);

/// MLIR's parser has no hook for an op in the generic form. Verifying is the
/// first thing that every tool does with one, so its keywords are bound then.
template <typename Op>
struct KeywordOperands : OpTrait::TraitBase<Op, KeywordOperands> {
  static LogicalResult verifyTrait(Operation *op) {
    return bindKeywords(op, Op::kOperandNames);
  }
};

} // namespace mlir::fa4

#endif // FA4_DIALECT_FA4_IR_KEYWORDOPERANDS_H
