// Which rows, and which share of the keys, each work item of attention takes.

#ifndef FA4_LIB_CONVERSION_FA4TOTILE_WORKITEM_H
#define FA4_LIB_CONVERSION_FA4TOTILE_WORKITEM_H

#include "AttentionKernel.h"

namespace mlir::fa4 {

struct WorkItem {
  /// -1 for packed rows that are in no sequence.
  Value batch;
  /// With packed heads, `head` is the first of them.
  Value head, kvHead;
  /// Its own, and that of the items which go together.
  Value firstRow, firstOfAll;
  /// Null unless keys are split: which of how many shares the item takes, and
  /// the first two indices of its partial result.
  Value split, splits;
  Value place[2];
  /// An item with nothing to do has no keys.
  Span queries, keys;
};

/// There are `splits * batch * heads * ceil(rows of a head / tiling.rows)`
/// items or, for packed queries whose heads are not packed, one for each head
/// and each tile that `findPackedTile` numbers. With packed heads, each warp
/// has its own, and there may be a few too many. Items that go together are all
/// there, even if some have no rows.
WorkItem findWorkItem(ScalarBuilder &b, AttentionOp op,
                      const AttentionViews &views, const Tiling &tiling);

/// Gives an item's head, and its place among that head's `tiles`. Heads go one
/// at a time, so that concurrent items share L2. But the `last` ones go side by
/// side, so that if earlier tiles are longer, all CTAs end on short ones.
std::pair<Value, Value> orderByHeadThenLength(ScalarBuilder &b, Value item,
                                              Value tiles, Value heads,
                                              Value last);

} // namespace mlir::fa4

#endif // FA4_LIB_CONVERSION_FA4TOTILE_WORKITEM_H
