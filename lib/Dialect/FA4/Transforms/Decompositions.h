// Each public op in terms of simpler ones.

#ifndef FA4_LIB_DIALECT_FA4_TRANSFORMS_DECOMPOSITIONS_H
#define FA4_LIB_DIALECT_FA4_TRANSFORMS_DECOMPOSITIONS_H

#include "fa4/Dialect/FA4/IR/FA4.h"
#include "fa4/Support/ScalarBuilder.h"

namespace mlir::fa4 {

/// Replaces the `qk_format` of `op`, if it has one, by other fa4 ops.
void calibrate(AttentionOp op);
void calibrate(AttentionBackwardOp op);

/// An i32 difference of two positions, in a form that is known not to wrap.
Value boundOffset(ScalarBuilder &b, Value offset);

/// Moves the terms of `op`, whose regions are built, into its `score_mod`.
AttentionOp buildTerms(AttentionOp op);

/// Builds, before `op`, values equal to its results. The operands are given
/// apart because they may be wider than the op's own.
SmallVector<Value> decomposeAttention(AttentionOp op, Value query, Value key,
                                      Value value);

FailureOr<SmallVector<Value>> decomposeBackward(AttentionBackwardOp op);

/// Builds, before `op`, its result rounded to `elementType`.
Value decomposeDequantize(DequantizeOp op, Type elementType);

/// Each of these builds, before `op`, values equal to its results.
SmallVector<Value> decomposeQuantize(QuantizeOp op);
SmallVector<Value> decomposeMerge(MergeOp op);
Value decomposeClassify(ClassifyOp op);
Value decomposeMean(MeanOp op);
Value decomposeProject(ProjectOp op);
Value decomposeShift(ShiftOp op);
/// The same, except that it may build an `fa4.quantize`.
SmallVector<Value> decomposeAppend(AppendOp op);

} // namespace mlir::fa4

#endif // FA4_LIB_DIALECT_FA4_TRANSFORMS_DECOMPOSITIONS_H
