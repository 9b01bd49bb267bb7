// The rounds of which a pipelined tile loop is made.

#ifndef FA4_LIB_DIALECT_PIPE_TRANSFORMS_PIPELINER_H
#define FA4_LIB_DIALECT_PIPE_TRANSFORMS_PIPELINER_H

#include "fa4/Dialect/Pipe/IR/Pipe.h"
#include "fa4/Support/ScalarBuilder.h"
#include "mlir/IR/IRMapping.h"

namespace mlir::fa4::pipe {

/// Each round starts one iteration and finishes the one before. An iteration in
/// progress is a mapping from the old body's values, and from any around it.
class Pipeliner {
public:
  explicit Pipeliner(scf::ForOp loop);

  bool lags() const;

protected:
  LogicalResult verify();

  /// An iteration in which nothing has run but the arithmetic on its counter.
  /// Of that, it already has what is among `kept`, as `values`.
  IRMapping start(IRMapping around, Value counter, ValueRange kept,
                  ValueRange values);
  IRMapping startFirst(const IRMapping &around);

  /// What the step takes from the rest of the loop's body.
  SetVector<Value> getInputs(StepOp step);
  LogicalResult emit(StepOp step, IRMapping &iteration);
  /// Either iteration may be null.
  LogicalResult emitRound(IRMapping *starting, IRMapping *finishing);

  /// What a half-done iteration must keep until the next round.
  SmallVector<Value> getKeptValues();

  /// The rounds from iteration 1 on. If the loop `overruns`, a further one
  /// starts the last iteration again.
  FailureOr<scf::ForOp> emitSteadyLoop(const IRMapping &around, ValueRange kept,
                                       ValueRange values, bool overruns);
  scf::ForOp enterLoop(int64_t first, Value end, ValueRange inits);

  static SmallVector<Value> lookUp(const IRMapping &mapping,
                                   ValueRange values) {
    return llvm::map_to_vector(
        values, [&](Value v) { return mapping.lookupOrDefault(v); });
  }

  ScalarBuilder b;
  scf::ForOp loop;
  /// By position.
  SmallVector<StepOp> steps;
};

} // namespace mlir::fa4::pipe

#endif // FA4_LIB_DIALECT_PIPE_TRANSFORMS_PIPELINER_H
