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

/// Late, so that items go to the CTAs that will be free first.
static void claimAfterLoads(scf::ForOp loop, Value channel) {
  Operation &load =
      *llvm::find_if(llvm::reverse(*loop.getBody()),
                     [](Operation &op) { return contains<CopyInOp>(&op); });
  Operation *next = load.getNextNode();
  ScalarBuilder b(loop.getLoc(),
                  isa<CommitOp>(next) ? next->getNextNode() : next);
  Value slot = SlotOp::create(b, channel, loop.getRegionIterArg(0));
  AcquireOp::create(b, slot);
  ClaimOp::create(b, slot, loop.getUpperBound(), loop.getStep());
  CommitOp::create(b, slot, Agent::Threads);
}

static Value readClaim(ScalarBuilder &b, Value slot) {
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
  // The CTAs of a cluster must stay in step.
  if (loops.empty() || countClusterCtas(kernel) > 1)
    return success();
  auto *loader = llvm::find_if(loops, [](scf::ForOp loop) {
    return contains<CopyInOp>(loop) &&
           loop->getParentOfType<RoleOp>().isIssuer();
  });
  if (loader == loops.end())
    return kernel.emitError("a 'dynamic' schedule needs a role that issues "
                            "loads");
  for (scf::ForOp loop : loops)
    if (!countsItems(loop))
      return loop.emitOpError("must carry first a count of its work items");

  Value channel = buildChannel(kernel);
  claimAfterLoads(*loader, channel);
  for (scf::ForOp loop : loops)
    convertToWhile(loop, [&](ScalarBuilder &b, ValueRange carried) {
      return readClaim(b, SlotOp::create(b, channel, carried[1]));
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
