// What a work item does after its loop: it leaves a partial result, or
// finishes.

#ifndef FA4_LIB_CONVERSION_FA4TOTILE_FORWARD_EPILOGUES_H
#define FA4_LIB_CONVERSION_FA4TOTILE_FORWARD_EPILOGUES_H

#include "Forward/Loop.h"

namespace mlir::fa4 {

/// Where an item's results go. Any view may be null.
struct Destinations {
  /// The operands and results of `fa4_work.finish`.
  Value sinks, queryTerm, output, lse;
  /// The results of `fa4_work.partial_attention`.
  Value partOutput, partMax, partSum;
};

/// An item that has seen all the keys does the work of `fa4_work.finish`, and
/// any other leaves a part. Where there are views for both, each item decides.
void storeResults(ScalarBuilder &b, Accumulated sums, OnlineSoftmax &softmax,
                  const WorkItem &item, QueryRows &rows,
                  const Destinations &views, double scale);

/// Each row's sink, or minus infinity for a row that is in no sequence.
Value loadSinks(ScalarBuilder &b, Value view, const WorkItem &item,
                QueryRows &rows, int64_t count);

} // namespace mlir::fa4

#endif // FA4_LIB_CONVERSION_FA4TOTILE_FORWARD_EPILOGUES_H
