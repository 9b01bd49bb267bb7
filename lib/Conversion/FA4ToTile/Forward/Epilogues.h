// What a work item does after its loop: it leaves a partial result, or
// finishes.

#ifndef FA4_LIB_CONVERSION_FA4TOTILE_FORWARD_EPILOGUES_H
#define FA4_LIB_CONVERSION_FA4TOTILE_FORWARD_EPILOGUES_H

#include "Forward/Loop.h"

namespace mlir::fa4 {

/// Views of the results of `fa4_work.partial_attention`.
struct PartialViews {
  Value output, max, sum;
};

void storePartial(ScalarBuilder &b, const Accumulated &sums,
                  const WorkItem &item, QueryRows &rows,
                  const PartialViews &views);

/// Views of the operands and results of `fa4_work.finish`. All but `output` may
/// be null.
struct FinishViews {
  Value sinks, queryTerm, output, lse;
};

/// Does the work of `fa4_work.finish`, for an item that has seen all the keys.
void storeFinished(ScalarBuilder &b, Accumulated sums, OnlineSoftmax &softmax,
                   const WorkItem &item, QueryRows &rows,
                   const FinishViews &views, double scale);

/// Each row's sink, or minus infinity for a row that is in no sequence.
Value loadSinks(ScalarBuilder &b, Value view, const WorkItem &item,
                QueryRows &rows, int64_t count);

} // namespace mlir::fa4

#endif // FA4_LIB_CONVERSION_FA4TOTILE_FORWARD_EPILOGUES_H
