// A `score_mod` that hides keys behind very low, finite scores.

#ifndef FA4_DIALECT_FA4_ANALYSIS_FINITEMASK_H
#define FA4_DIALECT_FA4_ANALYSIS_FINITEMASK_H

#include "fa4/Dialect/FA4/IR/FA4.h"

namespace mlir::fa4 {

struct FiniteMask {
  /// A key whose term is at most `kHidden` has no weight beside one whose term
  /// is at least `kOrdinary`, unless their scores are 2^100 apart.
  static constexpr double kHidden = -0x1p101, kOrdinary = -0x1p100;

  /// Nothing unless `function`, which may be null, is small and ends in such
  /// steps.
  static std::optional<FiniteMask> find(ScalarFunction function);

  /// Adds `term` to the score. With a condition, it keeps the score where that
  /// equals `keeps`, and elsewhere replaces it by a constant of at most
  /// `kHidden`.
  struct Step {
    Value term, condition;
    bool keeps;
  };

  ScalarFunction function;
  /// In the order of the function.
  SmallVector<Step> steps;
  /// Whether they start from the function's own argument.
  bool isAll;
};

} // namespace mlir::fa4

#endif // FA4_DIALECT_FA4_ANALYSIS_FINITEMASK_H
