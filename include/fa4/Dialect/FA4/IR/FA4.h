// The public `fa4` dialect: attention and quantization on tensors.

#ifndef FA4_DIALECT_FA4_IR_FA4_H
#define FA4_DIALECT_FA4_IR_FA4_H

#include "fa4/Dialect/FA4/IR/Formats.h"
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

/// Optional operands that follow the others, each named in `keywords`.
template <typename Op>
struct KeywordOperands : OpTrait::TraitBase<Op, KeywordOperands> {
  /// The operand of this name, or null.
  Value getKeyword(StringRef name) {
    auto op = cast<Op>(this->getOperation());
    if (ArrayAttr keywords = op.getKeywordsAttr())
      for (auto [keyword, operand] : llvm::zip(keywords, op.getExtras()))
        if (cast<StringAttr>(keyword) == name)
          return operand;
    return nullptr;
  }

  /// Gives the op an operand that it does not have yet.
  void addKeyword(StringRef name, Value operand) {
    auto op = cast<Op>(this->getOperation());
    SmallVector<Attribute> keywords;
    if (op.getKeywordsAttr())
      llvm::append_range(keywords, op.getKeywordsAttr());
    keywords.push_back(StringAttr::get(op.getContext(), name));
    op.setKeywordsAttr(ArrayAttr::get(op.getContext(), keywords));
    op.getExtrasMutable().append(operand);
  }

  /// Removes and gives the operand of this name, or null.
  Value takeKeyword(StringRef name) {
    auto op = cast<Op>(this->getOperation());
    Value operand = getKeyword(name);
    if (!operand)
      return nullptr;
    SmallVector<Attribute> keywords(op.getKeywordsAttr().getValue());
    auto *found = llvm::find(keywords, StringAttr::get(op.getContext(), name));
    op.getExtrasMutable().erase(found - keywords.begin());
    keywords.erase(found);
    op.setKeywordsAttr(
        keywords.empty() ? nullptr : ArrayAttr::get(op.getContext(), keywords));
    return operand;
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

} // namespace mlir::fa4

#include "fa4/Dialect/FA4/IR/FA4Dialect.h.inc"

#define GET_OP_CLASSES
#include "fa4/Dialect/FA4/IR/FA4Ops.h.inc"

#endif // FA4_DIALECT_FA4_IR_FA4_H
