// The dynamic sizes of tensors, and the arithmetic on them, as polynomials.

#ifndef FA4_DIALECT_FA4_ANALYSIS_SYMBOLICSIZES_H
#define FA4_DIALECT_FA4_ANALYSIS_SYMBOLICSIZES_H

#include "fa4/Dialect/FA4/Analysis/Polynomial.h"
#include "mlir/IR/AffineExpr.h"
#include "mlir/IR/OpDefinition.h"

namespace mlir::fa4 {

struct TensorAxis {
  Value tensor;
  int64_t number;
};

/// The operand's axis that a dynamic axis of an fa4 op's result is as long as.
/// The tensor is null for any other op, and for `fa4.classify`.
TensorAxis findSourceAxis(OpResult result, int64_t axis);

/// The element of a `tensor.reshape`'s shape that gives this axis, or null.
Value findReshapedSize(TensorAxis axis);

/// Upstream's value bounds are linear, and torch-mlir's reshapes multiply and
/// divide sizes. No op may be erased while this lives.
class SymbolicSizes {
public:
  /// Knows what is asserted in `block`, which may be null, and in those around
  /// it.
  explicit SymbolicSizes(Block *block) : block(block) {}

  Polynomial get(TensorAxis axis);
  Polynomial get(OpFoldResult integer);

private:
  void learnOnce();
  void equate(const Polynomial &x, const Polynomial &y);
  Polynomial substitute(const Polynomial &x) const;
  bool isNonNegative(const Polynomial &x) const;

  /// The axis of a scalar is -1.
  Polynomial lookUp(Value value, int64_t axis);
  std::optional<Polynomial> deriveSize(TensorAxis axis);
  std::optional<Polynomial> deriveInteger(Operation *op);
  std::optional<Polynomial> evaluate(AffineExpr expression, AffineMap map,
                                     ValueRange operands);
  std::optional<bool> isLess(const Polynomial &x, const Polynomial &y) const;

  /// Null once it has been read.
  Block *block;
  DenseMap<std::pair<Value, int64_t>, Polynomial> known;
  struct Unknown {
    bool isSize;
    /// What it has been asserted to be, in terms of other unknowns.
    std::optional<Polynomial> value;
  };
  std::vector<Unknown> unknowns;
};

} // namespace mlir::fa4

#endif // FA4_DIALECT_FA4_ANALYSIS_SYMBOLICSIZES_H
