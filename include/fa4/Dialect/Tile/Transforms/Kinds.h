// Which kinds of MMA and copy a role uses, and whether they can run an op.

#ifndef FA4_DIALECT_TILE_TRANSFORMS_KINDS_H
#define FA4_DIALECT_TILE_TRANSFORMS_KINDS_H

#include "fa4/Dialect/Tile/IR/Tile.h"
#include "fa4/Target/Chip.h"

namespace mlir::fa4::tile {

/// The kind that `role` names, or else the chip's first that suits its warps.
/// Null if the chip has no such kind.
const Mma *getMma(RoleAttr role, const Chip &chip);

/// The kind that runs the dot `anchor`, whose rows need not be split into parts
/// yet. It is the chip's first if the schedule does not say.
const Mma &getMma(const Schedule &schedule, StringRef anchor, const Chip &chip);

/// How many work items an SM runs at once.
int64_t countResidentItems(const Schedule &schedule, const Chip &chip);

/// The kind that `role` names, or else TMA for an issuer and direct accesses
/// for any other role.
CopyKind getCopy(RoleAttr role);

/// Whether `op` is a load that cp.async moves to shared memory, in `role`.
bool isCpAsync(Operation *op, RoleAttr role);

/// Checks that the role's kinds can run the anchor `op`.
LogicalResult verifyCanRun(Operation *op, RoleAttr role, const Chip &chip);

} // namespace mlir::fa4::tile

#endif // FA4_DIALECT_TILE_TRANSFORMS_KINDS_H
