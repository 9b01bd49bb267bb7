// Passes over roles and channels.

#ifndef FA4_DIALECT_PIPE_TRANSFORMS_PASSES_H
#define FA4_DIALECT_PIPE_TRANSFORMS_PASSES_H

#include "fa4/Dialect/Pipe/IR/Pipe.h"
#include "fa4/Dialect/Tile/Transforms/Passes.h"
#include "fa4/Target/Chip.h"

namespace mlir::fa4::pipe {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "fa4/Dialect/Pipe/Transforms/Passes.h.inc"

/// Checks that the role's tiles are as `fa4-pipe-assign-layouts` leaves them.
LogicalResult verifyLayouts(RoleOp role);

/// What a CTA of an allocated kernel takes.
struct Resources {
  Resources(tile::KernelOp kernel, const Chip &chip);

  int64_t threads = 0;
  /// Per thread, before the roles trade them.
  int64_t entryRegisters = 0;
  int64_t sharedBytes = 0;
  int64_t tensorColumns = 0;
};

} // namespace mlir::fa4::pipe

#endif // FA4_DIALECT_PIPE_TRANSFORMS_PASSES_H
