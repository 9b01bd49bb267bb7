// A builder in which a `linalg.generic` reads like a formula with indices.

#ifndef FA4_LIB_DIALECT_FA4_TRANSFORMS_REFERENCEBUILDER_H
#define FA4_LIB_DIALECT_FA4_TRANSFORMS_REFERENCEBUILDER_H

#include "mlir/IR/Builders.h"

namespace mlir::fa4 {

/// `tensor[indices]`, where the indices are expressions of loop counters.
struct Indexed {
  Value tensor;
  SmallVector<AffineExpr> indices;

  /// `tensor` by the last of `indices`, as many as it has axes.
  static Indexed byLast(Value tensor, ArrayRef<AffineExpr> indices) {
    int64_t rank = cast<ShapedType>(tensor.getType()).getRank();
    return {tensor, SmallVector<AffineExpr>(indices.take_back(rank))};
  }
};

class ReferenceBuilder : public ImplicitLocOpBuilder {
public:
  /// Builds before `op`, at its location.
  explicit ReferenceBuilder(Operation *op)
      : ImplicitLocOpBuilder(op->getLoc(), op) {}

  /// `output = body(inputs..., output)` for every value of the loop counters.
  /// A counter that does not index the output is reduced over.
  Value generic(const Indexed &output, ArrayRef<Indexed> inputs,
                function_ref<Value(ValueRange)> body);

  Value empty(ArrayRef<OpFoldResult> shape, Type elementType);
  Value filled(ArrayRef<OpFoldResult> shape, float value);

  /// `tensor` with as much of its shape static as `type` has.
  Value castShape(Value tensor, Type type);

  Value f32(float value);
  Value i32(int32_t value);

  /// Widens a float to f32, or rounds an f32.
  Value convert(Value value, Type type);
  /// An f32, or zero in place of NaN and infinity.
  Value keepFinite(Value value);

  /// The loop counters of a tensor of this rank, in order.
  SmallVector<AffineExpr> getCounters(int64_t rank);
};

} // namespace mlir::fa4

#endif // FA4_LIB_DIALECT_FA4_TRANSFORMS_REFERENCEBUILDER_H
