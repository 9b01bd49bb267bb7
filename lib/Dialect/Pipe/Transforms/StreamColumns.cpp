#include "fa4/Dialect/Pipe/Transforms/Passes.h"

#include "fa4/Support/ScalarBuilder.h"
#include "mlir/Dialect/Utils/StructuredOpsUtils.h"

namespace mlir::fa4::pipe {
#define GEN_PASS_DEF_STREAMCOLUMNSPASS
#include "fa4/Dialect/Pipe/Transforms/Passes.h.inc"

constexpr int64_t kChunkColumns = 32;

/// Whether `read` finds the same tile at `sink`, if its release moves there
/// too.
static bool canDelay(ReadOp read, Operation *sink) {
  RingOp ring = Channel::ofSlot(read.getSlot()).getRing();
  for (Operation *op = read; op != sink; op = op->getNextNode()) {
    bool isOwn =
        isa<ReadOp, ReleaseOp>(op) && op->getOperand(0) == read.getSlot();
    if (!isOwn && llvm::any_of(ring.getChannels(), [&](Value channel) {
          return usesChannel(op, Channel(channel));
        }))
      return false;
  }
  return true;
}

/// Whether the op behind `value` can run in pieces at `sink`, its only use.
static bool isStreamable(Value value, Operation *sink) {
  Operation *op = value.getDefiningOp();
  if (!op || !value.hasOneUse() || op->getBlock() != sink->getBlock())
    return false;
  // Shared memory is read at once, to free the slot for the next copy.
  if (auto read = dyn_cast<ReadOp>(op))
    return read.getSlot().getType().getSpace() == Space::Tensor &&
           canDelay(read, sink);
  return isa<tile::ConvertOp, tile::DequantizeOp, tile::ScaleRowsOp>(op);
}

namespace {
/// Replaces a write or a store by one for each chunk of columns.
class Streamer {
public:
  Streamer(Operation *sink, Value value)
      : b(sink->getLoc(), sink), sink(sink), value(value) {}

  void run() {
    findChain(value);
    int64_t columns = tile::getTileType(value).getDimSize(1);
    for (int64_t first = 0; first < columns; first += kChunkColumns)
      emitSink(
          emitChunk(value, first, std::min(kChunkColumns, columns - first)),
          first);

    for (Operation *op : chain)
      if (auto read = dyn_cast<ReadOp>(op))
        delayRelease(read);
    sink->erase();
    for (Operation *op : chain)
      op->erase();
  }

private:
  void findChain(Value tile) {
    if (!isStreamable(tile, sink))
      return;
    Operation *op = tile.getDefiningOp();
    chain.push_back(op);
    if (isa<tile::ConvertOp, tile::ScaleRowsOp>(op))
      findChain(op->getOperand(0));
  }

  Value emitChunk(Value whole, int64_t first, int64_t width) {
    RankedTensorType type =
        tile::withExtent(tile::getTileType(whole), 1, width);
    Operation *op = whole.getDefiningOp();
    if (!llvm::is_contained(chain, op))
      return tile::SliceOp::create(b, type, whole, first);
    if (auto read = dyn_cast<ReadOp>(op))
      return ReadOp::create(b, type, read.getSlot(), read.getColumn() + first);

    SmallVector<Value> operands(op->getOperands());
    if (auto dequantize = dyn_cast<tile::DequantizeOp>(op)) {
      int64_t block = dequantize.getBlockSize();
      operands[0] = emitChunk(operands[0], first / 2, width / 2);
      operands[1] = emitChunk(operands[1], first / block, width / block);
    } else {
      operands[0] = emitChunk(operands[0], first, width);
    }
    return mlir::clone(b, op, type, operands)->getResult(0);
  }

  void emitSink(Value chunk, int64_t first) {
    if (auto write = dyn_cast<WriteOp>(sink)) {
      WriteOp::create(b, chunk, write.getSlot(), write.getColumn() + first);
      return;
    }
    auto store = cast<tile::StoreOp>(sink);
    SmallVector<Value> indices(store.getIndices());
    indices.back() = b.add(indices.back(), first);
    tile::StoreOp::create(b, store.getAnchor(), chunk, store.getView(), indices,
                          store.getAxis());
  }

  void delayRelease(ReadOp read) {
    for (Operation *op = read; op != sink; op = op->getNextNode())
      if (auto release = dyn_cast<ReleaseOp>(op);
          release && release.getSlot() == read.getSlot())
        return release->moveBefore(sink);
  }

  ScalarBuilder b;
  Operation *sink;
  Value value;
  /// The ops that are repeated for each chunk, last first.
  SmallVector<Operation *> chain;
};

struct StreamColumns : impl::StreamColumnsPassBase<StreamColumns> {
  void runOnOperation() override {
    SmallVector<Operation *> sinks;
    getOperation().walk([&](Operation *op) {
      if (isa<WriteOp, tile::StoreOp>(op))
        sinks.push_back(op);
    });
    for (Operation *sink : sinks) {
      Value value = sink->getOperand(0);
      RankedTensorType type = tile::getTileType(value);
      if (type.getRank() == 2 && type.getDimSize(1) > kChunkColumns &&
          isStreamable(value, sink))
        Streamer(sink, value).run();
    }
  }
};
} // namespace
} // namespace mlir::fa4::pipe
