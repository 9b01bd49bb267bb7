#include "fa4/Dialect/Work/Transforms/Passes.h"

namespace mlir::fa4::work {
#define GEN_PASS_DEF_DEFERQUERYTERMPASS
#include "fa4/Dialect/Work/Transforms/Passes.h.inc"

static void deferQueryTerm(PartialAttentionOp op) {
  FinishOp finish = op.getFinish();
  if (!op.getQueryTerm() || op.getScoreMod() || finish.getSinks() ||
      finish.getQueryTerm())
    return;
  Value term = take(op.getQueryTermMutable());
  if (finish.getLse())
    finish.getQueryTermMutable().assign(term);
}

namespace {
struct DeferQueryTerm : impl::DeferQueryTermPassBase<DeferQueryTerm> {
  void runOnOperation() override { getOperation().walk(deferQueryTerm); }
};
} // namespace
} // namespace mlir::fa4::work
