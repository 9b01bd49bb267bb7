#include "fa4/Dialect/Pipe/Transforms/Passes.h"

#include "fa4/Support/ScalarBuilder.h"
#include "mlir/Dialect/Utils/StructuredOpsUtils.h"

#include <deque>

namespace mlir::fa4::pipe {
#define GEN_PASS_DEF_STREAMCOLUMNSPASS
#include "fa4/Dialect/Pipe/Transforms/Passes.h.inc"

constexpr int64_t kChunkColumns = 32;

static int64_t countColumnWarps(Operation *op) {
  auto role = op->getParentOfType<RoleOp>();
  return role ? static_cast<int64_t>(role.getColumnWarps()) : 1;
}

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

/// How many bytes of codes may wait in the registers of `op`'s role: a quarter
/// of them, as long as that leaves enough to widen with.
static int64_t getRoomForCodes(Operation *op) {
  constexpr int64_t kWorkingRegisters = 48;
  auto role = op->getParentOfType<RoleOp>();
  if (!role)
    return INT64_MAX;
  auto registers = static_cast<int64_t>(role.getRegisters());
  return std::min(registers / 4, registers - kWorkingRegisters) * 4 *
         kWarpThreads * static_cast<int64_t>(role.getWarps());
}

/// Whether `read` frees a slot that another channel is waiting for, and its
/// tile fits in half of the registers.
static bool isUrgent(ReadOp read) {
  auto role = read->getParentOfType<RoleOp>();
  RingOp ring = Channel::ofSlot(read.getSlot()).getRing();
  return role && ring.getInPlace() && ring.getNumResults() > 1 &&
         getTileBytes(read.getType()) <=
             static_cast<int64_t>(role.getRegisters() / 2 * role.getWarps()) *
                 kWarpThreads * 4;
}

/// Whether the op behind `value` can run in pieces at `sink`, its only use.
static bool isStreamable(Value value, Operation *sink) {
  Operation *op = value.getDefiningOp();
  if (!op || !value.hasOneUse() || op->getBlock() != sink->getBlock())
    return false;
  // Codes are fetched at once if they fit, so as to wait for them once.
  bool isBulkyCodes =
      tile::isWidening(*value.user_begin()) &&
      getTileBytes(tile::getTileType(value)) > getRoomForCodes(sink);
  if (auto read = dyn_cast<ReadOp>(op))
    return (read.getSlot().getType().getSpace() == Space::Tensor
                ? !isUrgent(read)
                : isBulkyCodes) &&
           canDelay(read, sink);
  if (isa<tile::LoadOp>(op))
    return isBulkyCodes;
  // FP8 takes few registers, so it is made early, beside other work.
  if (isa<tile::ConvertOp>(op))
    return tile::getTileType(value).getElementTypeBitWidth() > 8;
  auto scale = dyn_cast<tile::ScaleRowsOp>(op);
  return isa<tile::DequantizeOp, tile::SplitOp, tile::UnzipOp>(op) ||
         (scale && !scale.getAddend());
}

/// Gives `use` a read and a scaling of its own, if it shares those of a tile in
/// tensor memory. Reading twice takes fewer registers than holding the tile.
static void unshare(OpOperand &use) {
  if (auto convert = use.get().getDefiningOp<tile::ConvertOp>())
    return unshare(convert.getSourceMutable());
  auto scale = use.get().getDefiningOp<tile::ScaleRowsOp>();
  if (scale && scale->hasOneUse())
    return unshare(scale.getSourceMutable());
  auto read = scale ? scale.getSource().getDefiningOp<ReadOp>() : nullptr;
  if (!read || read.getSlot().getType().getSpace() != Space::Tensor)
    return;
  IRMapping copies;
  OpBuilder(read).clone(*read, copies);
  use.set(OpBuilder(scale).clone(*scale, copies)->getResult(0));
}

namespace {
/// Replaces a write or a store by one for each chunk of columns.
class Streamer {
public:
  Streamer(Operation *sink, Value value)
      : b(sink->getLoc(), sink), sink(sink), value(value),
        shares(countColumnWarps(sink)), chunkColumns(kChunkColumns * shares) {}

  bool canRun() {
    findChain(value);
    int64_t columns = tile::getTileType(value).getDimSize(1);
    return !chain.empty() && columns > chunkColumns && columns % shares == 0;
  }

  void run() {
    int64_t columns = tile::getTileType(value).getDimSize(1);
    for (int64_t first = 0; first < columns; first += chunkColumns) {
      fetchCodes(columns);
      emitSink(emitChunk(value, first, std::min(chunkColumns, columns - first)),
               first);
    }

    // Even codes that were read at once are released last. The release's fence
    // would otherwise wait for loads that are meant to run under this work.
    if (auto read = chain.back()->getOperand(0).getDefiningOp<ReadOp>();
        read && !isUrgent(read) && read->getBlock() == sink->getBlock() &&
        canDelay(read, sink))
      delayRelease(read);
    if (auto read = dyn_cast<ReadOp>(chain.back()))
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
    if (!isa<ReadOp, tile::LoadOp>(op))
      findChain(op->getOperand(0));
  }

  /// Streamed codes are fetched as far ahead as there is room for them. No load
  /// can be moved above a store later, so each would otherwise be waited for.
  void fetchCodes(int64_t columns) {
    if (chain.size() != 2 || !tile::isWidening(chain.front()))
      return;
    Value codes = chain.back()->getResult(0);
    int64_t chunks = columns / chunkColumns;
    int64_t width = tile::getTileType(codes).getDimSize(1) / chunks;
    int64_t room =
        getRoomForCodes(sink) * chunks / getTileBytes(tile::getTileType(codes));
    while (numFetched < chunks &&
           static_cast<int64_t>(fetched.size()) < std::max<int64_t>(room, 1))
      fetched.push_back(emitChunk(codes, width * numFetched++, width));
  }

  /// Where a chunk starts in a view, as this warp must see it to find its own
  /// share.
  Value locateChunk(Value whole, int64_t first, int64_t width) {
    if (shares == 1)
      return b.i32(first);
    int64_t gap = (tile::getTileType(whole).getDimSize(1) - width) / shares;
    return b.add(b.mul(Value(ColumnWarpOp::create(b)), gap), first / shares);
  }

  Value emitChunk(Value whole, int64_t first, int64_t width) {
    RankedTensorType type =
        tile::withExtent(tile::getTileType(whole), 1, width);
    Operation *op = whole.getDefiningOp();
    if (!llvm::is_contained(chain, op))
      return tile::SliceOp::create(b, type, whole, first, shares);
    if (auto read = dyn_cast<ReadOp>(op))
      return ReadOp::create(b, type, read.getSlot(), read.getColumn() + first,
                            shares);

    SmallVector<Value> operands(op->getOperands());
    if (auto load = dyn_cast<tile::LoadOp>(op)) {
      Value &column = operands[load.getIndices().size()];
      column = b.add(column, locateChunk(whole, first, width));
    } else if (isa<tile::DequantizeOp, tile::SplitOp>(op)) {
      int64_t columns = tile::getTileType(whole).getDimSize(1);
      for (Value &part : llvm::make_filter_range(operands, tile::isTile)) {
        int64_t values = columns / tile::getTileType(part).getDimSize(1);
        if (part == op->getOperand(0) && !fetched.empty()) {
          part = fetched.front();
          fetched.pop_front();
        } else {
          // A block of f32 scales is wider than a chunk.
          part = emitChunk(part, first / shares / values * shares,
                           std::max(width / values, shares));
        }
      }
    } else {
      operands[0] = emitChunk(operands[0], first, width);
    }
    Operation *chunk = b.clone(*op);
    chunk->setOperands(operands);
    chunk->getResult(0).setType(type);
    return chunk->getResult(0);
  }

  void emitSink(Value chunk, int64_t first) {
    if (auto write = dyn_cast<WriteOp>(sink)) {
      WriteOp::create(b, chunk, write.getSlot(), write.getColumn() + first,
                      shares);
      return;
    }
    ValueRange indices = cast<tile::StoreOp>(sink).getIndices();
    Value column = b.add(
        indices.back(),
        locateChunk(value, first, tile::getTileType(chunk).getDimSize(1)));
    auto store = cast<tile::StoreOp>(b.clone(*sink));
    store.getValueMutable().assign(chunk);
    store.getIndicesMutable()[indices.size() - 1].assign(column);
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
  /// Each column of the grid of warps has a share of each chunk.
  int64_t shares, chunkColumns;
  /// The ops that are repeated for each chunk, last first.
  SmallVector<Operation *> chain;
  std::deque<Value> fetched;
  int64_t numFetched = 0;
};

struct StreamColumns : impl::StreamColumnsPassBase<StreamColumns> {
  void runOnOperation() override {
    SmallVector<Operation *> sinks;
    getOperation().walk<WalkOrder::PreOrder>([&](Operation *op) {
      if (isa<WriteOp, tile::StoreOp>(op))
        sinks.push_back(op);
      // Its runs of columns cannot be sliced.
      bool isWarpRole = isa<RoleOp>(op) && contains<WarpMmaOp>(op);
      return isWarpRole ? WalkResult::skip() : WalkResult::advance();
    });
    for (Operation *sink : sinks) {
      unshare(sink->getOpOperand(0));
      Value value = sink->getOperand(0);
      if (Streamer streamer(sink, value);
          tile::getTileType(value).getRank() == 2 && streamer.canRun())
        streamer.run();
    }
  }
};
} // namespace
} // namespace mlir::fa4::pipe
