// Passes on the public dialect.

#ifndef FA4_DIALECT_FA4_TRANSFORMS_PASSES_H
#define FA4_DIALECT_FA4_TRANSFORMS_PASSES_H

#include "fa4/Dialect/FA4/IR/FA4.h"
#include "mlir/Pass/Pass.h"

namespace mlir::fa4 {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "fa4/Dialect/FA4/Transforms/Passes.h.inc"

/// Applies `--fa4-build-regions` to one op, and gives the op that replaces it.
AttentionOp buildRegions(AttentionOp op);
ClassifyOp buildRegions(ClassifyOp op);

/// Moves only `causal` and `window` to the `mask_mod`. They then see each query
/// `shift` further on, which is an i32 from outside the op.
AttentionOp buildWindow(AttentionOp op, Value shift = nullptr);

/// Classifies the mask of `op`, and its `scoreMod` unless that is null.
ClassifyOp buildClassify(OpBuilder &b, AttentionOp op, ScalarFunction scoreMod);

/// The `score_mod` of `op` if a `tile_map` can speak for it, or else null.
ScalarFunction getSharedScoreMod(AttentionOp op);

/// A tensor that gets its gradient through the scores.
struct Learned {
  /// A `tensor.extract` of it in the `score_mod`, and the derivative of the
  /// result by that, which is an f32. Null stands for 1.
  struct Read {
    Operation *op;
    Value slope;
  };

  /// The tensor, and the backward op's result for it.
  Value tensor, gradient;
  SmallVector<Read> reads;
};

/// The attention that a backward op differentiates, with all in its regions.
struct Differentiated {
  AttentionOp forward;
  /// A value of its `score_mod`: the derivative of the result by the score that
  /// it takes. Null stands for 1.
  Value byScore;
  /// The tensor of a run-time scale, or null. `byScore` leaves it out, since it
  /// could take a score's gradient out of the range of f16.
  Value scale;
  /// The bias and the `learned` operands whose gradients are used.
  SmallVector<Learned> learned;
};

/// Builds that before `op`. The caller erases it. `check` sees it before its
/// built-in variants are rewritten.
FailureOr<Differentiated>
differentiate(AttentionBackwardOp op,
              function_ref<void(AttentionOp)> check = nullptr);

} // namespace mlir::fa4

#endif // FA4_DIALECT_FA4_TRANSFORMS_PASSES_H
