// The kernel that combines partial results of attention by their LSE.

#ifndef FA4_LIB_CONVERSION_FA4TOTILE_MERGE_MERGE_H
#define FA4_LIB_CONVERSION_FA4TOTILE_MERGE_MERGE_H

#include "Merge/Results.h"
#include "Plan/WorkPlan.h"
#include "fa4/Dialect/FA4/IR/FA4.h"

namespace mlir::fa4 {

/// The tensors on the host.
struct Merging {
  /// One tensor with all the parts, or one for each.
  SmallVector<Value> outs, lses;
  /// If not null, the parts are the results of `fa4_work.partial_attention`:
  /// `lses` has the maxima, and this the sums. Otherwise they are the operands
  /// of `fa4.merge`.
  Value totals;
  /// Those have so many `splits`, unless a `plan` says where each sequence's
  /// are.
  Value splits;
  WorkPlan plan;

  /// May be null. Each head's is one more part, whose output is zero.
  Value sinks;
  /// May be null. It is added to the LSE, times `scale`.
  Value queryTerm;
  float scale = 1;
  /// Nothing is merged unless this holds. It may be null.
  Value when;
  /// Without a plan, these say which packed queries have sinks. May be null.
  Value queryOffsets = nullptr;
};

/// How many work items merge one token of an output, if no rows share its
/// parts.
int64_t countMergeItems(Type output);

/// A merge of partial attentions may start before the last of them has ended.
void launchMerge(Operation *op, const Merging &merging, Results &results,
                 SymbolTable &kernels);

LogicalResult tileMerge(MergeOp op, SymbolTable &kernels);

} // namespace mlir::fa4

#endif // FA4_LIB_CONVERSION_FA4TOTILE_MERGE_MERGE_H
