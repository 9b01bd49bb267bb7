#include "fa4/Dialect/Work/Transforms/Passes.h"

namespace mlir::fa4::work {
#define GEN_PASS_DEF_SEPARATEDECODEPASS
#include "fa4/Dialect/Work/Transforms/Passes.h.inc"

/// A sequence of at most so many queries is decoded.
constexpr uint64_t kMaxDecodedQueries = 16;

static std::optional<uint64_t> findQueryBound(PartialAttentionOp op) {
  int64_t queries = op.getStoredQuery().getType().getShape().end()[-3];
  if (!op.getCuSeqlensQ() && ShapedType::isStatic(queries))
    return queries;
  return op.getMaxSeqlenQ();
}

static void dropUnusedSchedule(PartialAttentionOp op, StringRef name,
                               StringRef absentKernel) {
  if (op->removeAttr(name))
    emitWarning(op.getLoc()) << "'" << name << "' has no effect, as the op "
                             << "needs no " << absentKernel << " kernel";
}

/// Leaves to `op` the short sequences, and gives the others to a copy.
static void addPrefill(PartialAttentionOp op) {
  FinishOp finish = op.getFinish();
  OpBuilder b(finish);
  IRMapping mapping;
  auto prefill = cast<PartialAttentionOp>(b.clone(*op, mapping));
  prefill.setMinQueries(kMaxDecodedQueries + 1);
  prefill->removeAttr(tile::kDecodeScheduleAttrName);
  op->removeAttr(tile::kScheduleAttrName);
  finish.getIntoMutable().assign(b.clone(*finish, mapping)->getResults());
}

static void separateDecode(PartialAttentionOp op) {
  if (op.getUsualQueries() || op.getMinQueries() || op.getSchedule())
    return;
  std::optional<uint64_t> bound = findQueryBound(op);
  bool hasOnlyFew = bound && *bound <= kMaxDecodedQueries;
  if (!op.findObstacleToPacking().empty() ||
      (!hasOnlyFew && !op.getCuSeqlensQ()))
    return dropUnusedSchedule(op, tile::kDecodeScheduleAttrName, "decode");

  if (hasOnlyFew)
    dropUnusedSchedule(op, tile::kScheduleAttrName, "prefill");
  else
    addPrefill(op);
  uint64_t most =
      hasOnlyFew ? std::max<uint64_t>(*bound, 1) : kMaxDecodedQueries;
  op.setUsualQueries(hasOnlyFew ? most : 1);
  if (op.getCuSeqlensQ())
    op.setMaxQueries(most);
}

namespace {
struct SeparateDecode : impl::SeparateDecodePassBase<SeparateDecode> {
  void runOnOperation() override { getOperation().walk(separateDecode); }
};
} // namespace
} // namespace mlir::fa4::work
