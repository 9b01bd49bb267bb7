// Moves tiles from views to shared memory by cp.async, 16 bytes at a time.
//
// Each thread finds the address of one row, as in the `rows` layout. Its warp
// then shares those addresses by shuffles, so that adjacent lanes copy adjacent
// bytes.

#include "Channels/SwizzledRow.h"
#include "Copies/Addresses.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::pipe;

constexpr int64_t kChunkBytes = 16;

static Value shufflePointer(Emitter &e, Value pointer, Value lane) {
  Value address = LLVM::PtrToIntOp::create(e, e.getI64Type(), pointer);
  Registers words =
      e.splitVector(e.bitcast(address, VectorType::get(2, e.getI32Type())));
  for (Value &word : words)
    word = e.shuffle(word, lane, NVVM::ShflKind::idx);
  return LLVM::IntToPtrOp::create(
      e, pointer.getType(), e.bitcast(e.makeVector(words), e.getI64Type()));
}

/// Copies `size` bytes if `isThere`, and fills the chunk up with zeros.
static void copyChunk(Emitter &e, Value dest, Value source, Value isThere,
                      Value size, bool isAllOrNothing) {
  if (!isAllOrNothing) {
    NVVM::CpAsyncOp::create(e, dest, source, kChunkBytes,
                            NVVM::LoadCacheModifierKind::CG,
                            e.select(isThere, size, 0));
    return;
  }
  // The op has no `ignore-src`, and a size takes several more instructions.
  Value address = LLVM::PtrToIntOp::create(e, e.getI32Type(), dest);
  Value ignores = e.bitXor(e.bitAnd(isThere, e.less(0, size)), e.i1(true));
  e.inlineAsm("cp.async.cg.shared.global.L2::128B [$0], [$1], 16, $2;",
              "r,l,b,~{memory}", {}, {address, source, ignores},
              /*pinned=*/true);
}

/// Copies `count` rows, which start at `firstRow` of the slot and whose places
/// the lanes from `firstLane` on have. What is out of range becomes zeros.
static void copyRows(Emitter &e, Value slot, Value view, Value firstRow,
                     int64_t count, const RowPlace &own, Value firstColumn,
                     ScalarBuilder::Int firstLane = 0) {
  RankedTensorType tile = getSlotTile(slot);
  Panels panels(tile);
  Value extent = e.getExtent(view, tile::getViewType(view).getRank() - 1);
  Value rowBytes =
      e.mul(e.sub(extent, firstColumn), tile.getElementTypeBitWidth() / 8);
  bool hasWholeChunks =
      getConstantIntValue(rowBytes).value_or(1) % kChunkBytes == 0;
  Value exists = e.bitAnd(isInView(e, view, own.indices), own.isValid);
  Value existing = NVVM::VoteSyncOp::create(e, e.getI32Type(), e.i32(-1),
                                            exists, NVVM::VoteSyncKind::ballot);
  // A copy of no bytes reads nothing, but is still given an address in range.
  Value origin = getAddress(e, view, {}, /*aligned=*/true);
  Value ownStart = LLVM::SelectOp::create(
      e, exists, getAddress(e, view, own.indices, /*aligned=*/true), origin);

  int64_t lanesPerRow = panels.width / kChunkBytes;
  Value ownRow = e.div(e.lane, lanesPerRow);
  Value inPanel = e.mul(e.rem(e.lane, lanesPerRow), kChunkBytes);
  existing = e.shr(existing, e.add(ownRow, firstLane));
  for (int64_t first = 0; first < count; first += kWarpThreads / lanesPerRow) {
    Value row = e.add(ownRow, first);
    Value start = shufflePointer(e, ownStart, e.add(row, firstLane));
    Value isThere = e.differ(e.bitAnd(existing, int64_t{1} << first), 0);
    // The swizzle repeats after 8 rows.
    SwizzledRow dest(e, slot, e.add(e.add(firstRow, ownRow), first % 8),
                     inPanel);
    bool allFit = first + kWarpThreads / lanesPerRow <= count;
    e.buildIf(allFit ? e.i1(true) : e.less(row, count), [&] {
      for (int64_t panel : llvm::seq(panels.count)) {
        Value byte = e.add(inPanel, panel * panels.width);
        Value size = e.min(e.max(e.sub(rowBytes, byte), 0), kChunkBytes);
        Value source = offsetBy(e, start, e.select(e.less(0, size), byte, 0));
        copyChunk(e, dest.getPointer(panel * panels.width, first / 8 * 8),
                  source, isThere, size, hasWholeChunks);
      }
    });
  }
}

static int64_t countThreads(Emitter &e) {
  return static_cast<int64_t>(e.role.getWarps()) * kWarpThreads;
}

/// How many rows a warp copies at a time.
static int64_t countWarpRows(Emitter &e, Value slot) {
  auto warps = static_cast<int64_t>(e.role.getWarps());
  return std::min<int64_t>(getSlotTile(slot).getDimSize(0) / warps,
                           kWarpThreads);
}

/// A role of one warp can do with any number of rows.
static LogicalResult verifyRows(Emitter &e, Operation *op, Value slot) {
  int64_t rows = getSlotTile(slot).getDimSize(0), threads = countThreads(e);
  if (rows % (rows < threads ? threads / kWarpThreads : threads) == 0 ||
      e.role.getWarps() == 1)
    return success();
  return op->emitOpError("needs a multiple of ")
         << threads << " rows in role " << e.role.getNameAttr()
         << ", or fewer that its warps can share equally, got " << rows;
}

void pipe::copyByCpAsync(Emitter &e, CopyInOp op) {
  RankedTensorType tile = getSlotTile(op.getSlot());
  Window window(e, op, tile);
  int64_t rows = tile.getDimSize(0), ofWarp = countWarpRows(e, op.getSlot());
  for (int64_t skipped = 0; skipped < rows; skipped += countThreads(e)) {
    auto getFirstRow = [&] {
      return e.add(e.mul(e.warpInRole, ofWarp), skipped);
    };
    RowPlace own =
        window.locateRow(e, [&] { return e.add(getFirstRow(), e.lane); });
    copyRows(e, op.getSlot(), op.getView(), getFirstRow(),
             std::min(rows - skipped, ofWarp), own, window.indices.back());
  }
}

static LogicalResult lowerCopyIn(Emitter &e, CopyInOp op) {
  if (failed(verifyRows(e, op, op.getSlot())))
    return failure();
  copyByCpAsync(e, op);
  return success();
}

/// Each column of a grid of warps has all the addresses, and copies a share of
/// the rows.
static LogicalResult lowerGatherIn(Emitter &e, GatherInOp op) {
  auto shares = static_cast<int64_t>(e.role.getColumnWarps());
  if (kWarpThreads % shares != 0)
    return op.emitOpError("needs column_warps that divide ") << kWarpThreads;
  Fragment fragment(op.getIndices().front());
  int64_t count = kWarpThreads / shares;
  Value firstLane = e.mul(e.columnWarp, count);
  for (int64_t index : llvm::seq(fragment.rows)) {
    Registers indices = llvm::map_to_vector(
        op.getIndices(), [&](Value vector) { return e.get(vector)[index]; });
    indices.back() =
        e.mul(indices.back(), getSlotTile(op.getSlot()).getDimSize(1));
    Value firstRow =
        e.add(e.mul(e.rowWarp, kWarpThreads), fragment.getRowOffset(index));
    // A tile that is in range has its columns in range, or starts at the first.
    copyRows(e, op.getSlot(), op.getView(), e.add(firstRow, firstLane), count,
             {indices, e.i1(true)}, /*firstColumn=*/e.i32(0), firstLane);
  }
  return success();
}

void pipe::populateCpAsyncPatterns(Patterns &patterns) {
  patterns.add(lowerCopyIn);
  patterns.add(lowerGatherIn);
}
