// Loops over work items in which the next item need not be a step away.

#ifndef FA4_LIB_DIALECT_PIPE_TRANSFORMS_ITEMLOOPS_H
#define FA4_LIB_DIALECT_PIPE_TRANSFORMS_ITEMLOOPS_H

#include "fa4/Dialect/Pipe/IR/Pipe.h"
#include "fa4/Support/ScalarBuilder.h"

namespace mlir::fa4::pipe {

/// Replaces `loop` by one that carries the item, and then what `loop` did.
/// `findNext` is given those at the end of the body.
inline scf::WhileOp
convertToWhile(scf::ForOp loop,
               function_ref<Value(ScalarBuilder &, ValueRange)> findNext) {
  ScalarBuilder b(loop.getLoc(), loop);
  SmallVector<Value> inits = {loop.getLowerBound()};
  llvm::append_range(inits, loop.getInitArgs());
  auto test = [&](OpBuilder &, Location, ValueRange carried) {
    scf::ConditionOp::create(b, b.less(carried.front(), loop.getUpperBound()),
                             carried);
  };
  auto converted = scf::WhileOp::create(b, ValueRange(inits).getTypes(), inits,
                                        test, /*afterBuilder=*/nullptr);
  converted.getAfter().takeBody(loop.getRegion());
  b.setInsertionPoint(converted.getYieldOp());
  converted.getYieldOp()->insertOperands(
      0, findNext(b, converted.getAfterArguments()));
  loop.replaceAllUsesWith(converted.getResults().drop_front());
  loop.erase();
  return converted;
}

/// Whether `op` gives a CTA's next work item.
inline bool givesNextItem(Operation *op) {
  return isa<ReadItemOp>(op) ||
         (isa<arith::AddIOp>(op) &&
          op->getOperand(1).getDefiningOp<tile::GridSizeOp>());
}

} // namespace mlir::fa4::pipe

#endif // FA4_LIB_DIALECT_PIPE_TRANSFORMS_ITEMLOOPS_H
