// Tiles a partial attention and its finish.

#ifndef FA4_LIB_CONVERSION_FA4TOTILE_FORWARD_FORWARD_H
#define FA4_LIB_CONVERSION_FA4TOTILE_FORWARD_FORWARD_H

#include "fa4/Dialect/Work/IR/Work.h"
#include "fa4/Target/Chip.h"

namespace mlir::fa4 {

/// Replaces `finish` and its partial attention by launches. They become one
/// kernel if each work item sees all the keys of its rows. Otherwise a merge
/// follows.
LogicalResult tileForward(work::FinishOp finish, const Chip &chip,
                          SymbolTable &kernels);

} // namespace mlir::fa4

#endif // FA4_LIB_CONVERSION_FA4TOTILE_FORWARD_FORWARD_H
