// Chooses how finely a work plan splits the keys of one kernel's sequences.

#ifndef FA4_LIB_CONVERSION_FA4TOTILE_PLAN_SPLITS_H
#define FA4_LIB_CONVERSION_FA4TOTILE_PLAN_SPLITS_H

#include "Kernel/Threads.h"

namespace mlir::fa4 {

/// Arithmetic on f32 estimates, which may pass the range of i32.
struct Estimates {
  Value of(Value count) {
    return arith::SIToFPOp::create(b, b.getF32Type(), count);
  }
  /// Rounds a value of at most 2^30 down.
  Value toCount(Value x) {
    return arith::FPToSIOp::create(b, b.getI32Type(), x);
  }
  Value roundUp(Value x) { return toCount(add(x, b.f32(0.999))); }
  Value add(Value x, Value y) { return arith::AddFOp::create(b, x, y); }
  Value mul(Value x, Value y) { return b.createOrFold<arith::MulFOp>(x, y); }
  Value div(Value x, Value y) {
    return arith::DivFOp::create(b, x, y, arith::FastMathFlags::afn);
  }
  Value min(Value x, Value y) { return arith::MinNumFOp::create(b, x, y); }
  Value max(Value x, Value y) { return arith::MaxNumFOp::create(b, x, y); }
  Value less(Value x, Value y) {
    return arith::CmpFOp::create(b, arith::CmpFPredicate::OLT, x, y);
  }

  ScalarBuilder &b;
};

/// The work of one sequence, as i32.
struct Demand {
  Value queries;
  /// Its work items if its keys are not split, or zero if another kernel has
  /// it.
  Value items;
  /// How many tiles of keys they visit, on average and at most.
  Value mean, longest;
};

/// The work of all the sequences of a kernel, and what it has to work with.
struct Workload {
  /// In tiles of keys: the sum over all items as f32, and the longest as i32.
  Value total, longest;
  /// How many items run at once, and the plan's limits on items and on parts.
  Value workers, mostItems, mostParts;
  /// No split is to have fewer tiles.
  int64_t leastTiles;
};

/// Cuts the longest item into so many `pieces`, and others into pieces as long.
class Splitting {
public:
  Splitting(ScalarBuilder &b, Value pieces, Value longest);

  /// For a sequence whose longest item has so many `tiles`.
  Value countSplits(ScalarBuilder &b, Value tiles) const;

private:
  Value pieces, rate;
};

/// Each warp estimates the time of one candidate, over all `records`, and the
/// fastest wins.
Splitting chooseSplitting(ScalarBuilder &b, Threads &threads,
                          const Workload &load, Value records,
                          function_ref<Demand(Value record)> readDemand);

} // namespace mlir::fa4

#endif // FA4_LIB_CONVERSION_FA4TOTILE_PLAN_SPLITS_H
