#include "fa4/Dialect/Pipe/Transforms/Passes.h"

#include "fa4/Support/ScalarBuilder.h"

namespace mlir::fa4::pipe {
#define GEN_PASS_DEF_COMMITEARLYPASS
#include "fa4/Dialect/Pipe/Transforms/Passes.h.inc"

/// The ops of one kind on the slot of `op`, in its block.
template <typename Op>
static SmallVector<Op> getNeighbours(Operation *op) {
  return llvm::filter_to_vector(op->getBlock()->getOps<Op>(), [&](Op other) {
    return llvm::is_contained(other->getOperands(), op->getOperand(0));
  });
}

/// The first write that is not within so many columns, if writes go in order.
static WriteOp findLateWrite(CommitOp commit, int64_t columns) {
  int64_t written = 0;
  for (WriteOp write : getNeighbours<WriteOp>(commit)) {
    if (static_cast<int64_t>(write.getColumn()) != written)
      break;
    if (written == columns)
      return write;
    written += write.getValue().getType().getShape().back();
  }
  return nullptr;
}

/// The MMA that alone needs what `wait` waits for, or null.
static MmaOp findReader(WaitOp wait) {
  SmallVector<MmaOp> readers = getNeighbours<MmaOp>(wait);
  if (readers.size() != 1 || !wait->isBeforeInBlock(readers[0]))
    return nullptr;
  MmaOp mma = readers[0];
  bool isPlain = mma.getLhs() == wait.getSlot() && mma.getScales().empty() &&
                 !mma.getContracts();
  return isPlain ? mma : nullptr;
}

static void split(WaitOp wait, int64_t columns) {
  MmaOp rest = findReader(wait);
  ScalarBuilder b(wait.getLoc(), wait);
  WaitEarlyOp::create(b, wait.getSlot());
  b.setInsertionPoint(rest);
  cast<MmaOp>(b.clone(*rest)).setContracts({{0, columns}});
  wait->moveBefore(rest);
  int64_t all = rest.getLhs().getType().getTile().getDimSize(1);
  rest.setContracts({{columns, all - columns}});
  rest.getAccumulateMutable().assign(b.i1(true));
}

static void commitEarly(Channel channel, int64_t columns) {
  SmallVector<WaitOp> waits = channel.getOps<WaitOp>();
  auto lateWrites =
      llvm::map_to_vector(channel.getOps<CommitOp>(), [&](CommitOp commit) {
        return findLateWrite(commit, columns);
      });
  if (lateWrites.empty() || llvm::is_contained(lateWrites, WriteOp()) ||
      waits.empty() || !llvm::all_of(waits, findReader))
    return;
  for (WriteOp write : lateWrites) {
    ImplicitLocOpBuilder b(write.getLoc(), write);
    CommitEarlyOp::create(b, write.getSlot());
  }
  for (WaitOp wait : waits)
    split(wait, columns);
}

namespace {
struct CommitEarly : impl::CommitEarlyPassBase<CommitEarly> {
  void runOnOperation() override {
    tile::KernelOp kernel = getOperation();
    int64_t columns =
        tile::takeFromSchedule(kernel, &tile::Schedule::earlyColumns)
            .value_or(0);
    for (RingOp ring : kernel.getOps<RingOp>())
      if (columns > 0 && ring.getSpace() == Space::Tensor)
        for (Value channel : ring.getChannels())
          commitEarly(Channel(channel), columns);
  }
};
} // namespace
} // namespace mlir::fa4::pipe
