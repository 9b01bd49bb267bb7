#include "fa4/Dialect/Pipe/Transforms/Passes.h"

namespace mlir::fa4::pipe {
#define GEN_PASS_DEF_ALLOCATEPASS
#include "fa4/Dialect/Pipe/Transforms/Passes.h.inc"

constexpr int64_t kMaxThreads = 1024;
constexpr int64_t kMaxEntryRegisters = 248;

static int64_t getSize(RingOp ring) {
  return ring.getSlotSize() * static_cast<int64_t>(ring.getDepth());
}

Resources::Resources(tile::KernelOp kernel, const Chip &chip) {
  int64_t mostRegisters = 0;
  for (RoleOp role : kernel.getOps<RoleOp>()) {
    threads += static_cast<int64_t>(role.getWarps()) * kWarpThreads;
    mostRegisters = std::max<int64_t>(mostRegisters, role.getRegisters());
  }
  threads =
      llvm::alignToPowerOf2(std::max<int64_t>(threads, 1), kWarpGroupThreads);
  entryRegisters =
      std::min(chip.registers / threads / 8 * 8, kMaxEntryRegisters);
  // Taking no more than any role needs lets several small CTAs share an SM.
  if (mostRegisters > 0)
    entryRegisters = std::min(entryRegisters, mostRegisters);

  sharedBytes = kSharedHeaderBytes;
  if (contains<tile::ThreadsOp>(kernel))
    sharedBytes += threads * kThreadScratchBytes;
  for (RingOp ring : kernel.getOps<RingOp>()) {
    int64_t &end =
        ring.getSpace() == Space::Shared ? sharedBytes : tensorColumns;
    end = std::max<int64_t>(end, ring.getOffset().value_or(0) + getSize(ring));
    sharedBytes = std::max<int64_t>(sharedBytes,
                                    ring.getBarriers().value_or(0) +
                                        ring.getBarrierCount() * kBarrierBytes);
  }
  kernel.walk([&](MmaOp mma) {
    tensorColumns = std::max<int64_t>(
        tensorColumns, mma.getStaging().value_or(0) + mma.getStagingColumns());
  });
}

/// One role's copies and MMAs are ordered, so they can reuse the same columns.
static void placeScales(tile::KernelOp kernel, int64_t column) {
  for (RoleOp role : kernel.getOps<RoleOp>()) {
    int64_t size = 0;
    role.walk([&](MmaOp mma) {
      if (!mma.getScales().empty())
        mma.setStaging(column);
      size = std::max(size, mma.getStagingColumns());
    });
    column += size;
  }
}

static void placeRings(tile::KernelOp kernel) {
  auto rings = llvm::to_vector(kernel.getOps<RingOp>());
  int64_t shared = kSharedHeaderBytes, columns = 0;
  for (RoleOp role : kernel.getOps<RoleOp>())
    if (exchangesRows(role))
      shared = getExchangeOffset(role) + kExchangeBytes;
  for (RingOp ring : rings) {
    ring.setBarriers(shared);
    shared += ring.getBarrierCount() * kBarrierBytes;
  }
  // In shared memory small things fill the gap before the first aligned tile.
  // Tensor memory has no such gap, so there they go last.
  auto rank = [](RingOp ring) {
    return ring.getSlotAlignment() *
           (ring.getSpace() == Space::Shared ? 1 : -1);
  };
  llvm::stable_sort(
      rings, [&](RingOp lhs, RingOp rhs) { return rank(lhs) < rank(rhs); });
  for (RingOp ring : rings) {
    int64_t &next = ring.getSpace() == Space::Shared ? shared : columns;
    next = llvm::alignToPowerOf2(next, ring.getSlotAlignment());
    ring.setOffset(next);
    next += getSize(ring);
  }
  placeScales(kernel, columns);
}

static LogicalResult verifyFits(tile::KernelOp kernel, const Chip &chip,
                                Space space, int64_t needed,
                                int64_t available) {
  if (needed <= available)
    return success();
  InFlightDiagnostic diag = emitError(kernel.getLoc(), "the schedule needs ");
  diag << needed << (space == Space::Shared ? " bytes" : " columns") << " of "
       << stringifySpace(space) << " memory, but " << chip.name << " has "
       << available << ":";
  llvm::ListSeparator separator(",");
  for (RingOp ring : kernel.getOps<RingOp>())
    if (ring.getSpace() == space)
      diag << StringRef(separator) << " " << ring.getDepth() << " x "
           << ring.getSlotSize() << " for " << ring.getNames();
  return diag;
}

/// Registers are granted to whole warpgroups, from what the CTA starts with.
static LogicalResult verifyRegisters(tile::KernelOp kernel,
                                     const Resources &resources) {
  if (resources.threads > kMaxThreads)
    return emitError(kernel.getLoc(), "the schedule needs ")
           << resources.threads << " threads, but a CTA has at most "
           << kMaxThreads;
  SmallVector<RoleOp> owners(resources.threads / kWarpGroupThreads);
  int64_t needed = 0;
  for (RoleOp role : kernel.getOps<RoleOp>()) {
    for (int64_t warp : llvm::seq<int64_t>(role.getWarps())) {
      RoleOp &owner = owners[(role.getFirstWarp() + warp) / kWarpsPerGroup];
      if (!owner) {
        owner = role;
        needed += static_cast<int64_t>(role.getRegisters()) * kWarpGroupThreads;
      }
      if (owner.getRegisters() != role.getRegisters())
        return emitError(role.getLoc(), "roles ")
               << owner.getNameAttr() << " and " << role.getNameAttr()
               << " share a warpgroup, so they need equal registers, got "
               << owner.getRegisters() << " and " << role.getRegisters();
    }
  }
  int64_t available = resources.threads * resources.entryRegisters;
  if (needed > available)
    return emitError(kernel.getLoc(), "the schedule needs ")
           << needed << " registers, but a CTA of " << resources.threads
           << " threads has " << available;
  return success();
}

namespace {
struct Allocate : impl::AllocatePassBase<Allocate> {
  void runOnOperation() override {
    tile::KernelOp kernel = getOperation();
    const Chip *chip = getChip(kernel);
    if (!chip)
      return signalPassFailure();
    placeRings(kernel);
    Resources resources(kernel, *chip);
    if (failed(verifyFits(kernel, *chip, Space::Shared, resources.sharedBytes,
                          chip->sharedBytes)) ||
        failed(verifyFits(kernel, *chip, Space::Tensor, resources.tensorColumns,
                          chip->tensorMemoryColumns)) ||
        failed(verifyRegisters(kernel, resources)))
      signalPassFailure();
  }
};
} // namespace
} // namespace mlir::fa4::pipe
