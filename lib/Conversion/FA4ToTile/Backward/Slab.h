// For the kernels in which each thread takes runs of channels.

#ifndef FA4_LIB_CONVERSION_FA4TOTILE_BACKWARD_SLAB_H
#define FA4_LIB_CONVERSION_FA4TOTILE_BACKWARD_SLAB_H

#include "Kernel/Functions.h"

namespace mlir::fa4 {

/// Some of a work item's runs, as the rows of a tile.
struct Slab {
  /// A row vector of what `build` makes of each run's number in the item.
  Value map(function_ref<Value(Value number)> build) const {
    return buildMap(b, rows, numbers,
                    [&](ArrayRef<Value> x, Value) { return build(x[0]); });
  }
  Value splat(Value scalar) const {
    return tile::BroadcastOp::create(b, numbers.getType(), scalar);
  }
  RankedTensorType getType(int64_t columns, Type element) const {
    return RankedTensorType::get({rows, columns}, element);
  }

  ScalarBuilder &b;
  int64_t rows;
  Value numbers;
  /// It tells the anchors of different slabs apart.
  std::string suffix;
};

} // namespace mlir::fa4

#endif // FA4_LIB_CONVERSION_FA4TOTILE_BACKWARD_SLAB_H
