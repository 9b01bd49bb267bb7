// Builds views of buffers that stand for copies or for views of tensors.

#ifndef FA4_DIALECT_FA4_TRANSFORMS_STRIDES_H
#define FA4_DIALECT_FA4_TRANSFORMS_STRIDES_H

#include "fa4/Dialect/FA4/Analysis/Views.h"
#include "mlir/IR/Builders.h"

namespace mlir::fa4 {

using MixedSizes = SmallVector<OpFoldResult>;

/// A `linalg.transpose` of `tensor`, unless `axes` are in order.
Value buildTranspose(ImplicitLocOpBuilder &b, Value tensor,
                     ArrayRef<int64_t> axes);

/// The views that give `value` from their first source, in order.
SmallVector<View> findViewsTo(Value value);

/// Applies `views` to `buffer`. Null if strides cannot express that.
Value applyViews(ImplicitLocOpBuilder &b, ArrayRef<View> views, Value buffer);

/// The views through which `value` alone reaches the last of some transposes or
/// copies in its block. Ops for which `ignores` holds may use them too.
SmallVector<View> findViewsFrom(Value value,
                                function_ref<bool(Operation *)> ignores);

/// Those views with their sizes, which then no longer depend on the elements.
class ResultViews {
public:
  /// `sizes` are those of the first source.
  ResultViews(ImplicitLocOpBuilder &b, ArrayRef<View> views,
              const MixedSizes &sizes);

  const MixedSizes &getFinalSizes() const { return sizes.back(); }

  /// The view of `buffer`, which holds the last target, that holds the first
  /// source. Null if strides cannot express that.
  Value undo(ImplicitLocOpBuilder &b, Value buffer) const;

  /// Answers each `dim` of what lies between the first source and the last
  /// target.
  void replaceDims() const;

private:
  SmallVector<View> views;
  SmallVector<MixedSizes> sizes;
};

/// Erases the ops that give `values`, and so on backwards, while they are
/// unused views, sizes, constant tensors or tensors of buffers.
void eraseUnusedViews(ArrayRef<Value> values);

} // namespace mlir::fa4

#endif // FA4_DIALECT_FA4_TRANSFORMS_STRIDES_H
