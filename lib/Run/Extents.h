// What the axes of a function's inputs count, so that random inputs agree.

#ifndef FA4_LIB_RUN_EXTENTS_H
#define FA4_LIB_RUN_EXTENTS_H

#include "mlir/IR/Value.h"

#include <map>

namespace mlir::fa4 {

/// The dynamic extents of random inputs. Those of files take precedence.
struct Sizes {
  int64_t batch;
  int64_t queries;
  int64_t keys;
  /// For any that no fa4 op gives a meaning.
  int64_t other;
};

enum class Extent {
  Batch,
  /// One more than the batch.
  Offsets,
  Heads,
  Queries,
  Keys,
  /// Of all sequences together.
  QueryTokens,
  KeyTokens,
  Pages,
  PageSize,
  MaxPages,
  Parts,
  Other,
};

/// What the first axes of `tensor` count where it goes, perhaps by way of other
/// ops, into an op with index operands or a merge. Otherwise nothing.
SmallVector<Extent> getIndexedAxes(Value tensor);

/// The size of each extent: as noted, or else as follows from the others.
class Extents {
public:
  /// Notes the static sizes of the indexed axes of `inputs`.
  Extents(const Sizes &sizes, ArrayRef<BlockArgument> inputs);

  int64_t get(Extent extent) const;
  int64_t get(BlockArgument input, size_t axis) const;
  void note(BlockArgument input, size_t axis, int64_t size);

private:
  std::map<Extent, int64_t> known;
};

} // namespace mlir::fa4

#endif // FA4_LIB_RUN_EXTENTS_H
