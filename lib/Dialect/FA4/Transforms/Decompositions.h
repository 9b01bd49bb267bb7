// The linalg form of each public op.

#ifndef FA4_LIB_DIALECT_FA4_TRANSFORMS_DECOMPOSITIONS_H
#define FA4_LIB_DIALECT_FA4_TRANSFORMS_DECOMPOSITIONS_H

#include "fa4/Dialect/FA4/IR/FA4.h"

namespace mlir::fa4 {

/// Builds, before `op`, values equal to its results. The operands are given
/// apart because they may be wider than the op's own.
SmallVector<Value> decomposeAttention(AttentionOp op, Value query, Value key,
                                      Value value);

/// Builds, before `op`, its result rounded to `elementType`.
Value decomposeDequantize(DequantizeOp op, Type elementType);

} // namespace mlir::fa4

#endif // FA4_LIB_DIALECT_FA4_TRANSFORMS_DECOMPOSITIONS_H
