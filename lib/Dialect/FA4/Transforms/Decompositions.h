// Each public op in terms of simpler ones.

#ifndef FA4_LIB_DIALECT_FA4_TRANSFORMS_DECOMPOSITIONS_H
#define FA4_LIB_DIALECT_FA4_TRANSFORMS_DECOMPOSITIONS_H

#include "fa4/Dialect/FA4/IR/FA4.h"
#include "fa4/Support/ScalarBuilder.h"

namespace mlir::fa4 {

/// Replaces each `qk_format` within `root` by other fa4 ops, and rounds the
/// value for each `pv_format`.
void calibrate(Operation *root);

using MaskBuilder = function_ref<Value(ScalarBuilder &, ScalarFunction)>;

/// Makes the op's mask keep only what `build` also does, and gives the op that
/// replaces it.
template <typename Op>
Op narrowMask(Op op, MaskBuilder build);

/// The key that the region's query stands at, moved by `shift` unless that is
/// null.
Value findPosition(ScalarBuilder &b, ScalarFunction function, bool isTopLeft,
                   Value shift = nullptr);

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
Value decomposeAdd(AddOp op);
Value decomposeRotate(RotateOp op);
/// The same, except that these may build an `fa4.quantize` and an
/// `fa4.dequantize`.
Value decomposeFakeQuantize(FakeQuantizeOp op);
SmallVector<Value> decomposeAppend(AppendOp op);

} // namespace mlir::fa4

#endif // FA4_LIB_DIALECT_FA4_TRANSFORMS_DECOMPOSITIONS_H
