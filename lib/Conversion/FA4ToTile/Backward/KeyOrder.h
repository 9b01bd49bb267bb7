// Orders for work items that are the longer, the earlier their keys are, as
// under a causal mask. A stream is one head's keys, or one split of them. Its
// items read the same queries and add to the same sums, which must stay in L2
// in between.

#ifndef FA4_LIB_CONVERSION_FA4TOTILE_BACKWARD_KEYORDER_H
#define FA4_LIB_CONVERSION_FA4TOTILE_BACKWARD_KEYORDER_H

#include "fa4/Support/ScalarBuilder.h"

namespace mlir::fa4 {

struct OrderedItem {
  Value stream, tile;
  /// Whether it visits the queries from the first to the last.
  Value ascends;
};

/// Some streams with so many `tiles` each, whose longest item has so many
/// `steps`.
struct Streams {
  Value count, tiles, steps;
};

/// Streams go side by side, about two waves of items at a time, and longest
/// first. The first wave starts together, at the last queries. The second
/// starts as that ends, and goes the other way, so it ends together there. All
/// the items of a stream then read the same queries at the same time.
OrderedItem foldStreams(ScalarBuilder &b, Value item, Value tiles,
                        Value streams, int64_t ctasPerItem = 1);

/// For items that add in turn, each a few steps behind the one before it in its
/// stream. Streams go side by side, `window` items at a time, so that about
/// that much time passes between the starts of a stream's items anyway.
OrderedItem interleaveStreams(ScalarBuilder &b, Value item, Value tiles,
                              Value streams, int64_t window);

/// A work plan has each sequence's items together, so long ones would start
/// last. This takes its last items in several passes, each with a share of
/// every sequence's.
class LastPasses {
public:
  LastPasses(ScalarBuilder &b, Value item, Value items);

  /// An item of the plan, in the sequence that this one belongs to.
  Value getPlanned() const { return planned; }
  /// Given that one's `index` in its sequence, finds this one.
  OrderedItem find(Value index, const Streams &streams) const;
  /// The same, but just how many of the sequence's `count` items run earlier.
  Value findRank(Value index, Value count) const;

private:
  ScalarBuilder &b;
  /// The first item that is taken in passes.
  Value start, planned;
};

} // namespace mlir::fa4

#endif // FA4_LIB_CONVERSION_FA4TOTILE_BACKWARD_KEYORDER_H
