#include "fa4/Conversion/TileToPipe/Passes.h"

#include "RoleBuilder.h"
#include "fa4/Dialect/Tile/Transforms/Passes.h"

namespace mlir::fa4 {
#define GEN_PASS_DEF_SPECIALIZEPASS
#include "fa4/Conversion/TileToPipe/Passes.h.inc"

static LogicalResult specialize(tile::KernelOp kernel) {
  tile::cleanUp(kernel);
  auto sequential =
      llvm::to_vector(llvm::make_pointer_range(*kernel.getBody()));
  FailureOr<tile::Placement> placement = tile::Placement::of(kernel);
  ChannelPlan plan;
  if (failed(placement) || failed(plan.build(kernel, *placement)))
    return failure();

  auto builder = OpBuilder::atBlockEnd(kernel.getBody());
  // Idle roles matter only where they keep the warps of later ones in place.
  ArrayRef<tile::RoleAttr> roles = placement->getRoles();
  while (roles.size() > 1 && placement->isIdle(roles.back()))
    roles = roles.drop_back();
  for (tile::RoleAttr role : roles)
    if (failed(buildRole(builder, kernel, role, *placement, plan)))
      return failure();

  for (Operation *op : llvm::reverse(sequential))
    op->erase();
  tile::Schedule applied(kernel.getScheduleAttr()), later;
  later.dynamic = applied.dynamic;
  later.overlapItems = applied.overlapItems;
  later.cluster = applied.cluster;
  later.earlyColumns = applied.earlyColumns;
  tile::setSchedule(kernel, later);
  tile::cleanUp(kernel);
  return success();
}

namespace {
struct Specialize : impl::SpecializePassBase<Specialize> {
  void runOnOperation() override {
    tile::KernelOp kernel = getOperation();
    if (kernel.getOps<pipe::RoleOp>().empty() && failed(specialize(kernel)))
      signalPassFailure();
  }
};
} // namespace
} // namespace mlir::fa4
