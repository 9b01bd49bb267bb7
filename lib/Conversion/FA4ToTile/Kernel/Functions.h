// Runs an op's `score_mod` and `mask_mod` in a kernel.

#ifndef FA4_LIB_CONVERSION_FA4TOTILE_KERNEL_FUNCTIONS_H
#define FA4_LIB_CONVERSION_FA4TOTILE_KERNEL_FUNCTIONS_H

#include "Kernel/Launch.h"
#include "fa4/Dialect/FA4/IR/FA4.h"

namespace mlir::fa4 {

/// The kernel's view of each captured tensor.
using Captures = DenseMap<Value, Value>;

/// Adds as inputs the tensors that `function`, which may be null, captures.
void addCaptures(Launch &launch, ScalarFunction function, Captures &captures);

/// Views take i32 indices. A greater one becomes -1, which is in no view.
Value narrowIndex(ScalarBuilder &b, Value index);

/// A `tensor.extract` of a function, with the tile of what it reads or with one
/// element of that. Both are null if there is none.
struct TiledRead {
  Operation *op = nullptr;
  Value value = nullptr;
};

/// Loads what `read` takes for the scores of type `scores`, whose
/// first has these four indices.
TiledRead loadTile(ScalarBuilder &b, StringRef anchor, Operation *read,
                   RankedTensorType scores, ValueRange first,
                   const Captures &captures);

/// The scalars that stand for a function's arguments. Those that are not needed
/// may be null.
struct Point {
  Value batch, head, query, key, queryOffset, score;
  TiledRead loaded = {};
};

/// Builds the scalar ops that give `wanted`, a value of `function`, at `point`.
Value evaluate(ScalarBuilder &b, ScalarFunction function, Value wanted,
               const Point &point, const Captures &captures);

/// Builds a `fa4_tile.map`, whose result is a scalar if `shape` is empty.
/// `body` gets a scalar for each of `inputs`, where null stays null, and may
/// use any other scalar or view as it is.
Value buildMap(ScalarBuilder &b, ArrayRef<int64_t> shape,
               ArrayRef<Value> inputs,
               function_ref<Value(ArrayRef<Value> scalars, Value column)> body,
               StringRef anchor = {});

} // namespace mlir::fa4

#endif // FA4_LIB_CONVERSION_FA4TOTILE_KERNEL_FUNCTIONS_H
