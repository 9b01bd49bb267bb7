// The work plan: how sequences of uneven length become work items. A kernel of
// one CTA makes it, in time linear in the batch, and each item then finds its
// own sequence by a search.

#ifndef FA4_LIB_CONVERSION_FA4TOTILE_PLAN_WORKPLAN_H
#define FA4_LIB_CONVERSION_FA4TOTILE_PLAN_WORKPLAN_H

#include "Sequences/Sequences.h"

namespace mlir::fa4 {

/// A plan has a record of these fields for each sequence, and for the varlen
/// tokens before and after all sequences. The first three count the items of
/// all earlier records, for the two attention kernels and for the merge.
enum PlanField : uint8_t {
  kFirstItem,
  kFirstMergeItem = 2,
  kSplits,
  kBatch,
  kFirstQuery,
  kQueryCount,
  kFirstPart,
  kFirstKey,
  kKeyCount,
  kPlanFields
};

/// Its totals have the items of those three kernels, and then how many CTAs
/// each of the first two gets.
constexpr int64_t kFirstCtas = kFirstMergeItem + 1,
                  kPlanTotals = kFirstCtas + 2;

/// Tensors on the host, or a kernel's views of them.
struct WorkPlan {
  Value records, totals;

  WorkPlan addInputs(Launch &launch) const {
    return {launch.addInput(records), launch.addInput(totals)};
  }
};

/// What a work item learns from the plan.
struct PlannedItem {
  /// Finds item `number` of the kernel whose items `field` counts. There may be
  /// none such, and then the CTA or the warp ends.
  PlannedItem(ScalarBuilder &b, const WorkPlan &plan, int64_t field,
              Value number, bool hasQueryOffsets, bool hasKeyOffsets);

  /// The item's number among those of its sequence.
  Value index;
  /// -1 for varlen rows that are in no sequence.
  Value batch;
  Span queries, keys;
  /// If there are several splits, part `s` of query `i` is token
  /// `firstPart + s * queries.count + i` of the partial results.
  Value splits, firstPart;
};

/// How many parts each row of a merge loads at once.
constexpr int64_t kPartsPerStep = 4;

/// How many adjacent rows of a merge share so many parts of one token.
Value countSharingRows(ScalarBuilder &b, Value parts);
Value countSharingRows(HostBuilder &host, Value parts);

} // namespace mlir::fa4

#endif // FA4_LIB_CONVERSION_FA4TOTILE_PLAN_WORKPLAN_H
