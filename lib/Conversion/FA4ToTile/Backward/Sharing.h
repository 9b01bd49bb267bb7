// Work items for the gradient of a tensor that many scores share, as they do a
// broadcast bias. All the tiles of queries that add to one place go to the same
// CTA of a persistent kernel, in a fixed order. Where places are too few to
// fill the chip, there are several copies of them.

#ifndef FA4_LIB_CONVERSION_FA4TOTILE_BACKWARD_SHARING_H
#define FA4_LIB_CONVERSION_FA4TOTILE_BACKWARD_SHARING_H

#include "Backward/OwnTile.h"

namespace mlir::fa4 {

class Sharing {
public:
  /// `extents` are the tensor's along the batch, the heads, the queries and the
  /// keys, or null where it is shared. It adds the kernel's outputs.
  Sharing(Launch &launch, const SequenceOperands &sequences, int64_t rows,
          ArrayRef<Value> extents);

  /// Whether several items add to one place.
  bool isShared() const { return llvm::is_contained(isOwn, false); }
  Value countItems() const { return items; }

  struct Item {
    /// Its batch is -1 if there is nothing to do.
    OwnTile tile;
    /// Where in `sums` its first row is.
    SmallVector<Value> indices;
  };
  Item findItem(Value queries, Value offsets);

  /// The view of f32 `[copies, batch, heads, queries, keys]`. Shared axes have
  /// one element, but for the queries, which have a tile's rows, and the keys,
  /// which are left out.
  Value sums;
  static constexpr int64_t kRowAxis = 3;

private:
  /// A tile of queries has these digits.
  enum Digit : uint8_t { kBatch, kHead, kTile, kDigits };

  void countTiles(ArrayRef<Value> extents);
  bool numbersPackedTiles() const;

  Launch &launch;
  const SequenceOperands &sequences;
  int64_t rows;
  std::array<bool, kDigits> isOwn;
  /// The host's values, which then become the kernel's. A copy of a place gets
  /// so many `turns` of items.
  std::array<Value, kDigits> counts;
  Value copies, turns, ctas, totalItems;
  Value items;
};

} // namespace mlir::fa4

#endif // FA4_LIB_CONVERSION_FA4TOTILE_BACKWARD_SHARING_H
