// What the host knows of a work plan before the device has made it.

#ifndef FA4_LIB_CONVERSION_FA4TOTILE_PLAN_LIMITS_H
#define FA4_LIB_CONVERSION_FA4TOTILE_PLAN_LIMITS_H

#include "fa4/Sizes/SequenceOperands.h"

namespace mlir::fa4 {

/// One of the attention kernels that a plan gives work to.
struct PlannedKernel {
  /// An item takes so many rows of a sequence, and so many keys at a time.
  int64_t rows, keys;
  /// So many adjacent rows are heads of one query.
  int64_t rowsPerQuery;
  /// How many items an SM runs at once.
  int64_t resident;
  bool isPersistent;
  /// Whether the plan chooses how to split each sequence's keys.
  bool isBalanced;
  /// Otherwise the number of splits, on the host. It is null for one.
  Value splits;
  /// How many times an item visits each of its tiles of keys.
  int64_t passes = 1;
  /// So many CTAs run each item. A kernel with several has the plan to itself.
  int64_t ctas = 1;
};

struct Planning {
  const SequenceOperands &sequences;
  /// Of two kernels, the first takes the sequences of at most `shortQueries`.
  SmallVector<PlannedKernel> kernels;
  int64_t shortQueries;
  /// Whether keys are split into chunks, and never by the load.
  bool isChunked;
  /// Nothing is planned unless this holds. It may be null.
  Value when;
};

/// Bounds that the plan keeps to, as values on the host.
struct PlanLimits {
  PlanLimits(Operation *op, const Planning &planning);

  Value sms, records, shortQueries;
  /// Sequences with more queries do not get a kernel's fixed `splits`.
  Value splitQueries;
  /// For each kernel, its work items, and the tokens of its partial results.
  SmallVector<Value> items, parts;
};

} // namespace mlir::fa4

#endif // FA4_LIB_CONVERSION_FA4TOTILE_PLAN_LIMITS_H
