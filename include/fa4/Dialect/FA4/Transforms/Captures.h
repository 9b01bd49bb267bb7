// The values that a `score_mod` or a `mask_mod` takes from outside.

#ifndef FA4_DIALECT_FA4_TRANSFORMS_CAPTURES_H
#define FA4_DIALECT_FA4_TRANSFORMS_CAPTURES_H

#include "fa4/Dialect/FA4/IR/FA4.h"
#include "llvm/ADT/SetVector.h"

namespace mlir::fa4 {

SetVector<Value> getOuterValues(Region &region);

/// Gives `region` its own copy of the op that defines `value`.
void copyInto(Region &region, Value value);

/// Copies into the regions of `op` the scalars that they take from outside, so
/// that they capture only tensors.
LogicalResult sinkScalars(Operation *op);

} // namespace mlir::fa4

#endif // FA4_DIALECT_FA4_TRANSFORMS_CAPTURES_H
