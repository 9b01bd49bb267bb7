// The integers of a `mask_mod` as sums, and how they depend on the indices.

#ifndef FA4_LIB_DIALECT_FA4_ANALYSIS_LINEARFORM_H
#define FA4_LIB_DIALECT_FA4_ANALYSIS_LINEARFORM_H

#include "fa4/Dialect/FA4/Analysis/Ranges.h"
#include "llvm/ADT/MapVector.h"

namespace mlir::fa4 {

/// `constant + sum(factor * value)`, in integers of unlimited size.
struct LinearForm {
  LinearForm(int64_t constant = 0) : constant(constant) {}
  explicit LinearForm(Value value) { terms[value] = 1; }

  /// Both forms and `factor` must be small.
  LinearForm plus(const LinearForm &other, int64_t factor = 1) const;
  LinearForm times(int64_t factor) const {
    return LinearForm().plus(*this, factor);
  }
  LinearForm without(Value value) const;

  /// Whether it has few terms, and its numbers can be multiplied in 64 bits.
  bool isSmall() const;
  static bool isSmallFactor(int64_t factor) {
    return factor >= -(1 << 20) && factor <= 1 << 20;
  }

  llvm::SmallMapVector<Value, int64_t, 4> terms;
  int64_t constant = 0;
};

/// A division by a positive constant that rounds down.
struct Quotient {
  LinearForm dividend;
  int64_t divisor;
};

class LinearForms {
public:
  explicit LinearForms(ScalarFunction function);

  /// What depends on neither the query nor the key is one term, and so is the
  /// result of an op that may wrap.
  LinearForm get(Value integer) const;
  IntRange getRange(const LinearForm &form) const;
  bool isExact(Value integer) const { return ranges.isExact(integer); }
  std::optional<Quotient> asQuotient(Value integer) const;

  bool usesKey(Value value) const { return ofKey.contains(value); }
  bool varies(Value value) const {
    return usesKey(value) || ofQuery.contains(value);
  }

  /// Whether `form` has no key in it, and never turns as the query grows.
  bool isMonotonic(const LinearForm &form) const {
    return getDirection(form).has_value();
  }

private:
  std::optional<LinearForm> derive(Operation *op) const;
  /// 1, 0 or -1.
  std::optional<int64_t> getDirection(const LinearForm &form) const;

  Ranges ranges;
  DenseSet<Value> ofQuery, ofKey;
  DenseMap<Value, LinearForm> forms;
  DenseMap<Value, std::optional<int64_t>> directions;
};

} // namespace mlir::fa4

#endif // FA4_LIB_DIALECT_FA4_ANALYSIS_LINEARFORM_H
