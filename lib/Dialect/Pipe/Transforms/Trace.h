// A role's program, reduced to its synchronization and its use of slots.

#ifndef FA4_LIB_DIALECT_PIPE_TRANSFORMS_TRACE_H
#define FA4_LIB_DIALECT_PIPE_TRANSFORMS_TRACE_H

#include "fa4/Dialect/Pipe/IR/Pipe.h"

namespace mlir::fa4::pipe {

/// One execution of an op that takes a slot or synchronizes.
struct Event {
  Operation *op;
  /// For each operand that is a slot, its ticket.
  SmallVector<int64_t, 4> tickets;
};

/// Runs the integer arithmetic and control flow of `role`, as a CTA that gets
/// one work item for each entry of `trips`, with that trip count. A branch on
/// anything else counts as taken, and is an error if it synchronizes.
FailureOr<SmallVector<Event>> traceRole(RoleOp role, ArrayRef<int64_t> trips);

} // namespace mlir::fa4::pipe

#endif // FA4_LIB_DIALECT_PIPE_TRANSFORMS_TRACE_H
