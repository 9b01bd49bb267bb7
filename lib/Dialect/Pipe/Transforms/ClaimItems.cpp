#include "fa4/Dialect/Pipe/Transforms/Passes.h"

#include "ItemLoops.h"

namespace mlir::fa4::pipe {
#define GEN_PASS_DEF_CLAIMITEMSPASS
#include "fa4/Dialect/Pipe/Transforms/Passes.h.inc"

/// The role that claims is an item ahead of the one that stores.
constexpr int64_t kClaimDepth = 2;

static Value buildChannel(tile::KernelOp kernel) {
  auto b =
      ImplicitLocOpBuilder::atBlockBegin(kernel.getLoc(), kernel.getBody());
  Type type = b.getType<ChannelType>(RankedTensorType::get(8, b.getI32Type()),
                                     Space::Shared);
  return RingOp::create(b, type, b.getStrArrayAttr({"item"}), kClaimDepth,
                        /*in_place=*/false, /*offset=*/nullptr,
                        /*barriers=*/nullptr)
      .getResult(0);
}

static Value findNextItem(ScalarBuilder &b, Value slot, bool claims) {
  if (claims) {
    AcquireOp::create(b, slot);
    ClaimOp::create(b, slot);
    CommitOp::create(b, slot, Agent::Threads);
  }
  WaitOp::create(b, slot);
  Value item = ReadItemOp::create(b, slot);
  ReleaseOp::create(b, slot, Agent::Threads);
  return item;
}

/// Whether the loop's first carried value counts its iterations.
static bool countsItems(scf::ForOp loop) {
  if (loop.getNumResults() == 0)
    return false;
  auto next = loop.getYieldedValues()[0].getDefiningOp<arith::AddIOp>();
  return next && next.getLhs() == loop.getRegionIterArg(0) &&
         isOneInteger(next.getRhs()) && isZeroInteger(loop.getInitArgs()[0]);
}

static LogicalResult claimItems(tile::KernelOp kernel) {
  auto loops = llvm::filter_to_vector(
      llvm::map_to_vector(kernel.getOps<RoleOp>(), getItemLoop),
      [](scf::ForOp loop) { return loop; });
  if (loops.empty())
    return success();
  if (countClusterCtas(kernel) > 1)
    return kernel.emitError("a 'dynamic' schedule must have cluster = 1");
  auto *loader = llvm::find_if(
      loops, [](scf::ForOp loop) { return contains<CopyInOp>(loop); });
  if (loader == loops.end())
    return kernel.emitError("a 'dynamic' schedule needs a role that issues "
                            "loads");
  for (scf::ForOp loop : loops)
    if (!countsItems(loop))
      return loop.emitOpError("must carry first a count of its work items");

  Value channel = buildChannel(kernel);
  for (scf::ForOp &loop : loops)
    convertToWhile(loop, [&](ScalarBuilder &b, ValueRange carried) {
      return findNextItem(b, SlotOp::create(b, channel, carried[1]),
                          /*claims=*/&loop == loader);
    });
  return success();
}

namespace {
struct ClaimItems : impl::ClaimItemsPassBase<ClaimItems> {
  void runOnOperation() override {
    BoolAttr dynamic =
        tile::takeFromSchedule(getOperation(), &tile::Schedule::dynamic);
    if (dynamic && dynamic.getValue() && failed(claimItems(getOperation())))
      signalPassFailure();
  }
};
} // namespace
} // namespace mlir::fa4::pipe
