// Which rows, and which share of the keys, each work item of attention takes.

#ifndef FA4_LIB_CONVERSION_FA4TOTILE_FORWARD_WORKORDER_H
#define FA4_LIB_CONVERSION_FA4TOTILE_FORWARD_WORKORDER_H

#include "Forward/Inputs.h"
#include "Plan/WorkPlan.h"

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
  /// The token of the partial results that this share has for the sequence's
  /// first query.
  Value firstPart;
  /// An item with nothing to do has no keys.
  Span queries, keys;
};

/// What an order numbers.
struct WorkSpace {
  const SequenceOperands &sequences;
  const AttentionInputs &inputs;
  Tiling tiling;
  /// On the host and in the kernel, how many shares of the keys all sequences
  /// have. Both are null unless the keys are split so.
  Value hostSplits = {}, splits = {};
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

/// For dense sequences of a few rows, and an item for each warp: adjacent items
/// read the same keys, or those of neighbouring heads.
std::unique_ptr<WorkOrder> orderDecode(const WorkSpace &space);

/// For `key_indices`: an item has some heads of one query. Adjacent items read
/// the same keys.
std::unique_ptr<WorkOrder> orderByQuery(const WorkSpace &space);

/// Which items of a work plan are one kernel's.
struct PlanShare {
  /// The kernel's views.
  WorkPlan plan;
  /// Its number in the plan, and on the host the most items that it may get.
  int64_t kernel;
  Value mostItems;
  bool isSplit;
};

/// Takes the items from a plan. `l2KeyBytes` is as in `orderDense`.
std::unique_ptr<WorkOrder> orderByPlan(const WorkSpace &space,
                                       const PlanShare &share,
                                       std::optional<int64_t> l2KeyBytes);

/// Gives an item's head, and its place among that head's `tiles`. Heads go one
/// at a time, so that concurrent items share L2. But the `last` ones go side by
/// side, so that if earlier tiles are longer, all CTAs end on short ones.
std::pair<Value, Value> orderByHeadThenLength(ScalarBuilder &b, Value item,
                                              Value tiles, Value heads,
                                              Value last);

} // namespace mlir::fa4

#endif // FA4_LIB_CONVERSION_FA4TOTILE_FORWARD_WORKORDER_H
