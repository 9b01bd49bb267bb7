// Decides which tensors of a function share memory, and which are copied.

#ifndef FA4_LIB_CONVERSION_HOSTTOLLVM_STORAGE_H
#define FA4_LIB_CONVERSION_HOSTTOLLVM_STORAGE_H

#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace mlir::fa4 {

/// The first tensor to live in the memory of `tensor`. A launch's result takes
/// over the memory of an earlier result if it is the last to need it.
Value getStorage(Value tensor);

/// The launch operand that `tensor` must start as a copy of, or null.
OpOperand *getCopiedOperand(Value tensor);

/// Whether nothing else reads the elements that `use` refers to, in its own op
/// or after it.
bool isLastRead(OpOperand &use);

/// What `tensor` is a rearrangement of, with all of its elements.
Value stripRearrangements(Value tensor);

/// Whether two slices of one tensor are known to share no element.
bool areDisjoint(OffsetSizeAndStrideOpInterface x,
                 OffsetSizeAndStrideOpInterface y);

/// What lies in the memory of a function's result.
struct Returned {
  explicit Returned(Value result);

  /// What kernels write there.
  SmallVector<Value> getParts() const;

  /// The argument that the whole starts as, or null.
  BlockArgument getOrigin() const;

  /// Whether `use` is the start of a part, and is already where that part goes.
  bool restores(OpOperand &use) const;
  /// Whether nothing needs the old elements that the `inserts` replace.
  bool canUpdateStart() const;

  /// The result before it was rearranged.
  Value whole;
  /// The slices that make it up, from the last on, and what the first goes
  /// into.
  SmallVector<tensor::InsertSliceOp> inserts;
  Value start;
};

} // namespace mlir::fa4

#endif // FA4_LIB_CONVERSION_HOSTTOLLVM_STORAGE_H
