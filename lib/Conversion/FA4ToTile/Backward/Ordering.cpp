#include "Backward/Ordering.h"

#include "fa4/Dialect/FA4/Analysis/Mask.h"

using namespace mlir;
using namespace mlir::fa4;

/// The bound, if it is the whole condition.
static const Condition *findSoleBound(const Condition &condition) {
  if (condition.parts.size() == 1)
    return findSoleBound(condition.parts.front());
  return condition.value ? &condition : nullptr;
}

/// Under one lower bound, every tile of keys starts at the last queries. That
/// tile gets no mask, so no function may see the zeros past their end.
bool fa4::canOrderAdditions(const Backward &backward) {
  OwningOpRef<AttentionOp> op = copyTransposed(backward);
  if (!op->getMaskMod())
    return true;
  Mask mask(op->getMaskMod());
  const Condition *bound = findSoleBound(mask.condition);
  return bound && bound->kind == Condition::From && !op->getScoreMod();
}

/// Ordered additions take five products for each tile, not seven. That must
/// repay their sums, and the time for a turn to pass through all the keys.
Value fa4::isOrderingFaster(const Backward &backward, int64_t stepQueries) {
  constexpr int64_t kLeastKeys = 2048, kLeastStepsPerSm = 6;
  HostBuilder host(backward.op);
  const SequenceOperands &sequences = backward.sizes.sequences;
  Value batch = host.atLeastOne(sequences.batch.value);
  Value queries = sequences.queries.value, keys = sequences.capacity.value;
  if (sequences.index.queryOffsets)
    queries = host.div(queries, batch);
  if (sequences.index.keyOffsets)
    keys = host.div(keys, batch);
  // Each tile of keys takes so many steps, on average and over all heads.
  Value steps = host.mul(host.mul(host.ceilDiv(queries, stepQueries), batch),
                         sequences.heads);
  if (AttentionOp(backward.function.forward).getMaskMod()) {
    keys = host.createOrFold<arith::SubIOp>(
        keys, host.div(host.min(queries, keys), host.index(2)));
    steps = host.ceilDiv(steps, 2);
  }
  Value sms = host::SmCountOp::create(host);
  return arith::AndIOp::create(
      host, host.less(host.index(kLeastKeys - 1), keys),
      host.less(host.mul(sms, kLeastStepsPerSm), steps));
}
