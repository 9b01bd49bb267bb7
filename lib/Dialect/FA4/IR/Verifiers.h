// Checks that several ops share.

#ifndef FA4_LIB_DIALECT_FA4_IR_VERIFIERS_H
#define FA4_LIB_DIALECT_FA4_IR_VERIFIERS_H

#include "fa4/Dialect/FA4/IR/FA4.h"
#include "mlir/IR/TypeUtilities.h"

namespace mlir::fa4 {

/// An operand or result with the names that the documentation gives it and its
/// axes. Axes of one name have one size, and "n + 1" has one more than "n". A
/// null `value` is skipped.
struct NamedTensor {
  StringRef name;
  Value value;
  SmallVector<StringRef, 4> axes;

  /// For `[batch, heads, dim]`, whose batch may be missing.
  static NamedTensor perHead(StringRef name, Value value, StringRef heads);

  /// The same without its batch axis, if `isPacked`.
  NamedTensor packedIf(bool isPacked) const;

  ArrayRef<int64_t> getShape() const {
    return cast<RankedTensorType>(value.getType()).getShape();
  }
};

/// Checks ranks, and that axes of one name agree.
LogicalResult verifyAgreement(Operation *op, ArrayRef<NamedTensor> tensors);

/// Also checks that heads and dims are what attention's kernels need.
LogicalResult verifyShapes(Operation *op, ArrayRef<NamedTensor> tensors);

/// The format of a quantize or a dequantize op's types, or null.
template <typename Op>
const FormatInfo *lookupFormatOf(Op op) {
  Value scales = op.getScales();
  return lookupFormat(getElementTypeOrSelf(op.getCodes()),
                      scales ? getElementTypeOrSelf(scales) : nullptr);
}

/// Checks that `values` can be rounded to `format` in blocks along their
/// tokens.
LogicalResult verifyAlongTokens(Operation *op, StringRef formatName,
                                QuantFormat format, StringRef dimName,
                                RankedTensorType values);

/// Checks what `op` shares with `fa4.attention`.
LogicalResult verifyAsForward(AttentionBackwardOp op);

} // namespace mlir::fa4

#endif // FA4_LIB_DIALECT_FA4_IR_VERIFIERS_H
