// Decides which tensors of a function share memory, and which are copied.

#ifndef FA4_LIB_CONVERSION_HOSTTOLLVM_STORAGE_H
#define FA4_LIB_CONVERSION_HOSTTOLLVM_STORAGE_H

#include "mlir/IR/Value.h"

namespace mlir::fa4 {

/// The first tensor to live in the memory of `tensor`. A launch's result takes
/// over the memory of an earlier result if it is the last to need it.
Value getStorage(Value tensor);

/// The launch operand that `tensor` must start as a copy of, or null.
OpOperand *getCopiedOperand(Value tensor);

/// Whether nothing else reads the elements that `use` refers to, in its own op
/// or after it.
bool isLastRead(OpOperand &use);

} // namespace mlir::fa4

#endif // FA4_LIB_CONVERSION_HOSTTOLLVM_STORAGE_H
