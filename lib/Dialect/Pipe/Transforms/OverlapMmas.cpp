#include "fa4/Dialect/Pipe/Transforms/Passes.h"

#include <deque>

namespace mlir::fa4::pipe {
#define GEN_PASS_DEF_OVERLAPMMASPASS
#include "fa4/Dialect/Pipe/Transforms/Passes.h.inc"

namespace {
struct InFlight {
  RegisterMmaOp mma;
  SmallVector<ReleaseOp> releases;
};
} // namespace

/// Awaits, before `op`, the oldest `count` MMAs. They finish in order.
static void awaitBefore(Operation *op, std::deque<InFlight> &inFlight,
                        size_t count) {
  OpBuilder b(op);
  for (; count > 0; --count) {
    InFlight oldest = std::move(inFlight.front());
    inFlight.pop_front();
    oldest.mma.setAsync(true);
    auto await =
        AwaitOp::create(b, oldest.mma.getLoc(), oldest.mma, inFlight.size());
    oldest.mma.getResult().replaceAllUsesExcept(await, await);
    for (ReleaseOp release : oldest.releases)
      release->moveBefore(op);
  }
}

static void overlap(Block &block) {
  std::deque<InFlight> inFlight;
  for (Operation &op : llvm::make_early_inc_range(block)) {
    if (auto release = dyn_cast<ReleaseOp>(op);
        release && &op != &block.back()) {
      auto reader =
          llvm::find_if(llvm::reverse(inFlight), [&](InFlight &entry) {
            return usesChannel(entry.mma, Channel::ofSlot(release.getSlot()));
          });
      if (reader != inFlight.rend())
        reader->releases.push_back(release);
      continue;
    }

    // Nothing stays in flight across a loop or out of a block.
    size_t needed = isa<LoopLikeOpInterface>(op) || &op == &block.back()
                        ? inFlight.size()
                        : 0;
    // Terms that are read ahead of the scores they join would all be live.
    Operation *due =
        isa<ReadAcrossOp>(op) && op.hasOneUse() ? *op.user_begin() : &op;
    for (auto [index, entry] : llvm::enumerate(inFlight))
      if (llvm::any_of(entry.mma->getUsers(),
                       [&](Operation *user) { return due->isAncestor(user); }))
        needed = std::max(needed, index + 1);
    awaitBefore(&op, inFlight, needed);

    auto mma = dyn_cast<RegisterMmaOp>(op);
    if (mma && !mma.getAsync())
      inFlight.push_back({mma, {}});
  }
}

namespace {
struct OverlapMmas : impl::OverlapMmasPassBase<OverlapMmas> {
  void runOnOperation() override {
    SetVector<Block *> blocks;
    getOperation().walk([&](RegisterMmaOp mma) {
      if (isAsyncMma(mma))
        blocks.insert(mma->getBlock());
    });
    for (Block *block : blocks)
      overlap(*block);
  }
};
} // namespace
} // namespace mlir::fa4::pipe
