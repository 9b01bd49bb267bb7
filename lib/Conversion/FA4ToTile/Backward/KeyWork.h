// Divides the work of dK and dV. Where tiles of keys are too few to fill the
// chip, several work items share the queries of each. They leave parts in f32,
// which another kernel sums in a fixed order.

#ifndef FA4_LIB_CONVERSION_FA4TOTILE_BACKWARD_KEYWORK_H
#define FA4_LIB_CONVERSION_FA4TOTILE_BACKWARD_KEYWORK_H

#include "Backward/Backward.h"
#include "Backward/KeyOrder.h"
#include "Backward/OwnTile.h"
#include "Plan/Planner.h"

namespace mlir::fa4 {

class KeyWork {
public:
  /// `transposed`, `mask` and `kernel` have the keys as their queries. Packed
  /// keys get a work plan. For others the host chooses one number of splits. So
  /// many CTAs have the `kernel`'s rows `together`, as one item.
  KeyWork(const Backward &backward, const SequenceOperands &transposed,
          const Mask &mask, Longest longest, const PlannedKernel &kernel,
          int64_t together);

  Value countItems() const { return items; }

  void addInputs(Launch &launch);
  /// Adds an output for the parts of the gradient of `primal`.
  Value addParts(Launch &launch, Value primal) const;
  /// It adds the last output. `inTurns` says that each item adds after the one
  /// that `findPlace` names.
  OwnTile findItem(Launch &launch, Value keys, Value offsets, bool inTurns);
  /// The token of the parts at which that item's tile starts.
  Value locatePart(ScalarBuilder &b, const OwnTile &tile) const;

  /// Numbers for that item, and for the one with the tile of keys before its
  /// own and the same queries. That is an earlier item, or else -1.
  struct Place {
    Value own, previous;
  };
  Place findPlace(ScalarBuilder &b, const OwnTile &tile) const;

  /// Launches the sum, and gives the finished gradients.
  ValueRange sumParts(ValueRange gradients, ValueRange parts);

private:
  void makePlan(const Mask &mask);
  Value chooseSplits(HostBuilder &host, Value wholeItems) const;
  OwnTile describe(ScalarBuilder &b, const OrderedItem &item, Value batch,
                   Span keys, Value shares) const;
  OwnTile findPlannedItem(ScalarBuilder &b, bool inTurns);
  int64_t getWindow() const;
  int64_t countRunsPerToken() const;

  AttentionBackwardOp op;
  /// Its heads are the KV heads.
  SequenceOperands sequences;
  Longest longest;
  PlannedKernel kernel;
  int64_t together;
  SymbolTable &kernels;
  /// As in `Backward`.
  Value when;

  /// On the host: the plan or the splits, and the most items and part tokens.
  WorkPlan plan;
  Value splits, items, room;
  /// In the kernel.
  WorkPlan planViews;
  Value firstPart, firstOfStream;
};

} // namespace mlir::fa4

#endif // FA4_LIB_CONVERSION_FA4TOTILE_BACKWARD_KEYWORK_H
