// The internal `fa4_work` dialect: attention divided into partial results.

#ifndef FA4_DIALECT_WORK_IR_WORK_H
#define FA4_DIALECT_WORK_IR_WORK_H

#include "fa4/Dialect/FA4/Analysis/Stored.h"
#include "fa4/Dialect/Tile/IR/Tile.h"

#include "fa4/Dialect/Work/IR/WorkDialect.h.inc"

#include "fa4/Dialect/Work/IR/WorkEnums.h.inc"

#define GET_OP_CLASSES
#include "fa4/Dialect/Work/IR/WorkOps.h.inc"

namespace mlir::fa4::work {

/// With fewer keys, a split would mostly wait for its first loads.
constexpr int64_t kMinSplitKeys = 64;
constexpr int64_t kMaxSplits = 1024;

/// With `batch_invariant`, every query needs room for all its parts, so there
/// are few.
constexpr int64_t kMaxChunks = 4;

/// The workspace that 16-bit copies of quantized operands may take.
constexpr int64_t kMaxWidenedBytes = 512 << 20;

/// A work plan serves a kernel for short sequences, and one for the rest.
constexpr int64_t kMaxPlanned = 2;

/// `num_splits` applies to varlen sequences of at most so many queries, and a
/// decode schedule that an op brings along takes those.
constexpr int64_t kMaxDecodedQueries = 16;

} // namespace mlir::fa4::work

#endif // FA4_DIALECT_WORK_IR_WORK_H
