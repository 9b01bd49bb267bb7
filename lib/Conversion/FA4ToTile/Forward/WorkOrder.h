// Which rows, and which share of the keys, each work item of attention takes.

#ifndef FA4_LIB_CONVERSION_FA4TOTILE_FORWARD_WORKORDER_H
#define FA4_LIB_CONVERSION_FA4TOTILE_FORWARD_WORKORDER_H

#include "Forward/Inputs.h"

#include <memory>

namespace mlir::fa4 {

struct WorkItem {
  /// -1 for varlen rows that are in no sequence.
  Value batch;
  /// With packed heads, `head` is the first of them.
  Value head, kvHead;
  /// Its own first row, and that of the items which go together.
  Value firstRow, firstOfAll;
  /// Which of how many shares of the keys the item takes. Both are null if it
  /// takes them all.
  Value split, splits;
  /// The first three indices of its partial result.
  Value place[3];
  /// An item with nothing to do has no keys.
  Span queries, keys;
};

/// The partial results that a kernel leaves for a merge.
struct Parts {
  /// The sizes of `[parts, sequences, heads, rows]`, on the host.
  SmallVector<Size> sizes;
  /// The kernel's view of a tensor of that shape. Null if it leaves no parts.
  Value view;
};

/// What an order numbers.
struct WorkSpace {
  const SequenceOperands &sequences;
  const AttentionInputs &inputs;
  Tiling tiling;
  Parts parts = {};
};

/// A numbering of the work items, on the host and in the kernel.
class WorkOrder {
public:
  virtual ~WorkOrder() = default;

  /// The launch's items. If each warp has its own, these count CTAs.
  virtual Value countItems(HostBuilder &host) const = 0;
  virtual WorkItem findItem(ScalarBuilder &b) const = 0;
};

/// For sequences with equally many queries, and an item for each CTA. Masked
/// work goes longest first. Given the `l2KeyBytes` of a key with its value,
/// concurrent items share keys that fit in L2.
std::unique_ptr<WorkOrder> orderDense(const WorkSpace &space,
                                      std::optional<int64_t> l2KeyBytes);

/// For varlen sequences of at least `minQueries`, whose heads are not packed.
/// Adjacent items have so many `adjacentHeads` of one tile.
std::unique_ptr<WorkOrder>
orderVarlen(const WorkSpace &space, int64_t minQueries, int64_t adjacentHeads);

/// For sequences of a few rows: adjacent items read the same keys, or those of
/// neighbouring heads. It takes the varlen sequences of at most `maxQueries`.
/// The splits are shared out by the lengths `balancedBy`, unless that is null.
std::unique_ptr<WorkOrder> orderDecode(const WorkSpace &space,
                                       int64_t maxQueries, Value balancedBy);

/// Gives an item's head, and its place among that head's `tiles`. Heads go one
/// at a time, so that concurrent items share L2. But the `last` ones go side by
/// side, so that if earlier tiles are longer, all CTAs end on short ones.
std::pair<Value, Value> orderByHeadThenLength(ScalarBuilder &b, Value item,
                                              Value tiles, Value heads,
                                              Value last);

} // namespace mlir::fa4

#endif // FA4_LIB_CONVERSION_FA4TOTILE_FORWARD_WORKORDER_H
