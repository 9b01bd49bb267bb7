#include "fa4/Dialect/Pipe/Transforms/Passes.h"

#include "Protocol.h"

namespace mlir::fa4::pipe {
#define GEN_PASS_DEF_ELIDEWAITSPASS
#include "fa4/Dialect/Pipe/Transforms/Passes.h.inc"

namespace {
struct ElideWaits : impl::ElideWaitsPassBase<ElideWaits> {
  void runOnOperation() override {
    tile::KernelOp kernel = getOperation();
    // The samples try one split point, so they can miss what a piece of a split
    // loop reuses.
    if (contains<SplitPointOp>(kernel))
      return;
    FailureOr<Protocol> protocol = Protocol::of(kernel);
    if (failed(protocol))
      return signalPassFailure();

    // Two waits may imply each other, so each is tried without the earlier
    // ones.
    SmallVector<Channel> implied;
    for (RingOp ring : kernel.getOps<RingOp>()) {
      // The check sees one CTA, and nothing else tells the other what is free.
      if (isMulticast(ring))
        continue;
      for (Value value : ring.getChannels()) {
        if (Channel(value).getOps<ReleaseOp>().empty())
          continue;
        implied.emplace_back(value);
        if (!protocol->holdsWithoutReleases(implied))
          implied.pop_back();
      }
    }

    DenseSet<Operation *> reuse = protocol->findSlotReuse();
    kernel.walk([&](Operation *op) {
      if (!isa<AcquireOp, ReleaseOp>(op))
        return;
      Channel channel = Channel::ofSlot(op->getOperand(0));
      if (!reuse.contains(op) ||
          llvm::is_contained(implied, isa<AcquireOp>(op)
                                          ? channel.getPredecessor().first
                                          : channel))
        op->erase();
    });
    tile::cleanUp(kernel);
  }
};
} // namespace
} // namespace mlir::fa4::pipe
