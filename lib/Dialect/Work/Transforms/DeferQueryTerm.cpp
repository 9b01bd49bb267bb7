#include "fa4/Dialect/Work/Transforms/Passes.h"

namespace mlir::fa4::work {
#define GEN_PASS_DEF_DEFERQUERYTERMPASS
#include "fa4/Dialect/Work/Transforms/Passes.h.inc"

static void deferQueryTerm(FinishOp finish) {
  PartialAttentionOp first = finish.getPartials().front();
  Value term = first.getQueryTerm();
  if (!term || first.getScoreMod() || finish.getSinks() ||
      finish.getQueryTerm())
    return;
  for (PartialAttentionOp op : finish.getPartials())
    op.getQueryTermMutable().clear();
  if (finish.getLse())
    finish.getQueryTermMutable().assign(term);
}

namespace {
struct DeferQueryTerm : impl::DeferQueryTermPassBase<DeferQueryTerm> {
  void runOnOperation() override { getOperation().walk(deferQueryTerm); }
};
} // namespace
} // namespace mlir::fa4::work
