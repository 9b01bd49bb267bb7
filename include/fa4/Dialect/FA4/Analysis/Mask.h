// A `mask_mod`, solved for the key as far as it can be.

#ifndef FA4_DIALECT_FA4_ANALYSIS_MASK_H
#define FA4_DIALECT_FA4_ANALYSIS_MASK_H

#include "fa4/Dialect/FA4/Analysis/FiniteMask.h"

namespace mlir::fa4 {

/// Which keys a query sees. Values are those of the `mask_mod`.
struct Condition {
  enum Kind : uint8_t {
    /// All of `parts` hold, or any does.
    All,
    Any,
    /// The key is below `value`, or is at least that. It is an i32 that does
    /// not depend on the key, and is monotonic in the query.
    Below,
    From,
    /// `value` is true. Only evaluating it for each key tells.
    Unsolved
  };

  Kind kind = All;
  Value value;
  std::vector<Condition> parts;
};

struct Mask {
  /// Adds the ops of the bounds to `function`. If that is null, all is kept.
  /// `scoreMod` is null unless it is to be classified too.
  explicit Mask(ScalarFunction function,
                ScalarFunction scoreMod = ScalarFunction());

  /// Whether any key may be hidden.
  explicit operator bool() const { return function || finite; }

  /// Whether the keys to visit follow from the bounds, with no tile map.
  bool isSolved() const;
  /// How many bounds it is solved by, or nothing if it is not solved.
  std::optional<int64_t> countBounds() const;

  ScalarFunction function;
  Condition condition;
  std::optional<FiniteMask> finite;
  /// `fa4.query_offset` is no use of the batch entry.
  bool usesBatch = false, usesHead = false;
};

/// The same as `Mask::countBounds`, but `function` is left as it is.
std::optional<int64_t> countBounds(ScalarFunction function);

/// Whether two functions, either of which may be null, compute the same.
bool areEquivalent(ScalarFunction x, ScalarFunction y);

} // namespace mlir::fa4

#endif // FA4_DIALECT_FA4_ANALYSIS_MASK_H
