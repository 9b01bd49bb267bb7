// The upstream ops that only rearrange or select elements, on tensors or
// buffers.

#ifndef FA4_DIALECT_FA4_ANALYSIS_VIEWS_H
#define FA4_DIALECT_FA4_ANALYSIS_VIEWS_H

#include "mlir/Dialect/Utils/ReshapeOpsUtils.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/Interfaces/ViewLikeInterface.h"

namespace mlir::fa4 {

struct View {
  /// A copy is a transpose that moves no axis.
  enum Kind : uint8_t { Cast, Transpose, Expand, Collapse, Reshape, Slice };

  /// `op` may be null.
  static std::optional<View> match(Operation *op);
  static std::optional<View> of(Value result) {
    return match(result.getDefiningOp());
  }

  Value getSource() const { return op->getOperand(0); }
  /// The result, or the buffer that is written.
  Value getTarget() const {
    return isCopy() ? op->getOperand(1) : op->getResult(0);
  }
  ShapedType getType() const { return cast<ShapedType>(getTarget().getType()); }

  /// Whether it writes a buffer, and so is no alias of its source.
  bool isCopy() const { return op->getNumResults() == 0; }
  /// Whether it keeps all elements in their order.
  bool isReshape() const { return kind != Transpose && kind != Slice; }
  /// Kernels need the last stride to be 1.
  bool keepsLastAxis() const;

  /// Of `Expand` and `Collapse`.
  SmallVector<ReassociationIndices> getGroups() const;
  OffsetSizeAndStrideOpInterface getSlice() const {
    return cast<OffsetSizeAndStrideOpInterface>(op);
  }

  Kind kind;
  Operation *op;
  /// Of `Transpose` and `Slice`: the source's axis for each of the target's.
  SmallVector<int64_t> axes = {};
};

/// What `value` is a view of, through any number of them, or else itself.
Value stripViews(Value value);

/// Builds the slice of `tensor` that has the first `count` elements of each
/// row.
Value sliceChannels(ImplicitLocOpBuilder &b, Value tensor, int64_t count);

/// The elements of a constant tensor or of a constant global buffer, or null.
ElementsAttr findElements(Value value);

/// The same elements in a form that can be read, or null if they were elided.
DenseElementsAttr readElements(ElementsAttr elements);

} // namespace mlir::fa4

#endif // FA4_DIALECT_FA4_ANALYSIS_VIEWS_H
