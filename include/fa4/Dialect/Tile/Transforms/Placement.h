// Which role runs each op of a scheduled kernel, and when.

#ifndef FA4_DIALECT_TILE_TRANSFORMS_PLACEMENT_H
#define FA4_DIALECT_TILE_TRANSFORMS_PLACEMENT_H

#include "fa4/Dialect/Tile/Transforms/Kinds.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::fa4::tile {

/// Whether `loop` counts from 0 to a `fa4_tile.trip_count` in steps of 1.
bool countsTrips(scf::ForOp loop);

/// A kernel in the shape that can be scheduled:
///
///   [for each work item]  { before; [for each tile { inside }]; after }
struct LoopNest {
  static FailureOr<LoopNest> of(KernelOp kernel);

  enum Segment : uint8_t { Before, Inside, After };
  /// The segment of an op that runs for each work item.
  Segment getSegment(Operation *op) const;

  /// Either loop may be null.
  scf::ForOp itemLoop, tileLoop;
  /// What runs once for each work item.
  Block *item = nullptr;
};

/// One entry of a role's `steps`.
struct Step {
  RoleAttr role;
  StringAttr name;
  int64_t position = 0;
  bool lagging = false;

  /// The order of a role's steps as one iteration experiences it.
  bool operator<(const Step &other) const {
    return std::tie(lagging, position) <
           std::tie(other.lagging, other.position);
  }
};

/// Anchors run where the schedule says. Any other op on tiles runs in the last
/// step that leaves one of its operands in registers or, failing that, in the
/// first step that needs its result. Ops that depend on no anchor, like masks
/// and scalars, are not placed: each role computes its own.
class Placement {
public:
  /// Fails, with a diagnostic, if the schedule cannot run the kernel.
  static FailureOr<Placement> of(KernelOp kernel);

  const LoopNest &getNest() const { return nest; }
  ArrayRef<RoleAttr> getRoles() const { return roles; }

  const Chip &getChip() const { return *chip; }
  /// As `Schedule::isPerWarp`. Dots then take both factors from registers.
  bool isPerWarp() const { return perWarp; }

  bool isIdle(RoleAttr role) const;

  /// Whether the placed `op` writes its result to a slot, and not to registers.
  bool fillsSlot(Operation *op) const;
  /// Whether `op` transposes a product in tensor memory, in a role whose warps
  /// each take the columns that their own lanes of it become. That is only a
  /// read.
  bool readsTransposed(Operation *op) const;

  /// The step of `op`, or null if it is not placed.
  const Step *lookup(Operation *op) const;
  /// The step that produces `value`, looking through the tile loop's carried
  /// values and results. Null if there is none.
  const Step *lookupProducer(Value value) const;

  /// The placed ops of one role in one segment, in the order they run.
  SmallVector<Operation *> getOps(RoleAttr role,
                                  LoopNest::Segment segment) const;

private:
  LogicalResult placeAnchors(KernelOp kernel);
  LogicalResult placeOthers();
  LogicalResult verifyOrder() const;

  const Chip *chip = nullptr;
  bool perWarp = false;
  LoopNest nest;
  SmallVector<RoleAttr> roles;
  /// The work item's ops on tiles, in program order.
  SmallVector<Operation *> tileOps;
  DenseMap<Operation *, Step> steps;
};

} // namespace mlir::fa4::tile

#endif // FA4_DIALECT_TILE_TRANSFORMS_PLACEMENT_H
