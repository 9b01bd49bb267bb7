// The internal `fa4_work` dialect: attention divided into partial results.

#ifndef FA4_DIALECT_WORK_IR_WORK_H
#define FA4_DIALECT_WORK_IR_WORK_H

#include "fa4/Dialect/FA4/Analysis/Stored.h"
#include "fa4/Dialect/Tile/IR/Tile.h"

#include "fa4/Dialect/Work/IR/WorkDialect.h.inc"

#define GET_OP_CLASSES
#include "fa4/Dialect/Work/IR/WorkOps.h.inc"

namespace mlir::fa4::work {

/// With fewer keys, a split would mostly wait for its first loads.
constexpr int32_t kMinSplitKeys = 128;

/// Why rows that are the tokens of many sequences cannot be packed, split or
/// given to one warp.
constexpr StringLiteral kUnboundedRows =
    "varlen sequences may have more than 16 queries";

} // namespace mlir::fa4::work

#endif // FA4_DIALECT_WORK_IR_WORK_H
