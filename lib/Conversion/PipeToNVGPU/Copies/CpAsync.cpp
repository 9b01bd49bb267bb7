// Moves tiles from views to shared memory by cp.async, 16 bytes at a time.
//
// Each thread finds the address of one row, as in the `rows` layout. Its warp
// then shares those addresses by shuffles, so that adjacent lanes copy adjacent
// bytes.

#include "Channels/SwizzledRow.h"
#include "Copies/Addresses.h"

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::pipe;

constexpr int64_t kChunkBytes = 16;

namespace {
/// Where one row of a tile starts in its view, and whether the row exists.
struct SourceRow {
  Registers indices;
  Value isValid;
};
} // namespace

static Value shufflePointer(Emitter &e, Value pointer, Value lane) {
  Value address = LLVM::PtrToIntOp::create(e, e.getI64Type(), pointer);
  Registers words =
      e.splitVector(e.bitcast(address, VectorType::get(2, e.getI32Type())));
  for (Value &word : words)
    word = e.shuffle(word, lane, NVVM::ShflKind::idx);
  return LLVM::IntToPtrOp::create(
      e, pointer.getType(), e.bitcast(e.makeVector(words), e.getI64Type()));
}

/// Copies the 32 rows of a warp, which start at `firstRow` of the slot. What is
/// out of range becomes zeros.
static void copyRows(Emitter &e, Value slot, Value view, Value firstRow,
                     const SourceRow &own) {
  RankedTensorType tile = getSlotTile(slot);
  int64_t bytes = tile.getElementTypeBitWidth() / 8;
  int64_t chunks = tile.getDimSize(1) * bytes / kChunkBytes;
  Value extent = e.getExtent(view, tile::getViewType(view).getRank() - 1);
  Value columns = e.min(e.sub(extent, own.indices.back()), tile.getDimSize(1));
  Value exists = e.bitAnd(isInView(e, view, own.indices), own.isValid);
  Value ownBytes = e.select(exists, e.mul(columns, bytes), 0);
  Value ownStart = getAddress(e, view, own.indices, /*aligned=*/true);
  Value origin = getAddress(e, view, {}, /*aligned=*/true);

  for (int64_t step : llvm::seq(chunks)) {
    Value chunk = e.add(e.lane, step * kWarpThreads);
    Value row = e.div(chunk, chunks);
    Value byte = e.mul(e.rem(chunk, chunks), kChunkBytes);
    Value left = e.sub(e.shuffle(ownBytes, row, NVVM::ShflKind::idx), byte);
    Value size = e.min(e.max(left, 0), kChunkBytes);
    Value source = offsetBy(e, shufflePointer(e, ownStart, row), byte);
    // A copy of no bytes reads nothing, but is still given an address in range.
    source = LLVM::SelectOp::create(e, e.less(0, size), source, origin);
    Value dest = SwizzledRow(e, slot, e.add(firstRow, row), byte).getPointer(0);
    NVVM::CpAsyncOp::create(e, dest, source, kChunkBytes,
                            NVVM::LoadCacheModifierKind::CG, size);
  }
}

/// `locate` gets the index of one of the thread's rows, and that row's place in
/// the tile.
template <typename Op>
static LogicalResult copyTile(Emitter &e, Op op,
                              function_ref<SourceRow(int64_t, Value)> locate) {
  int64_t rows = getSlotTile(op.getSlot()).getDimSize(0);
  auto threads = static_cast<int64_t>(e.role.getWarps()) * kWarpThreads;
  if (rows % threads != 0)
    return op.emitOpError("needs a multiple of ")
           << threads << " rows in role " << e.role.getNameAttr() << ", got "
           << rows;
  for (int64_t index : llvm::seq(rows / threads)) {
    Value first = e.add(e.mul(e.warpInRole, kWarpThreads), index * threads);
    copyRows(e, op.getSlot(), op.getView(), first,
             locate(index, e.add(first, e.lane)));
  }
  return success();
}

static LogicalResult lowerCopyIn(Emitter &e, CopyInOp op) {
  Window window(e, op, getSlotTile(op.getSlot()));
  return copyTile(e, op, [&](int64_t, Value row) {
    Registers indices = window.getStart(e, e.div(row, window.pieceRows));
    indices[window.axis] =
        e.add(indices[window.axis], e.rem(row, window.pieceRows));
    return SourceRow{indices,
                     window.valid ? e.less(row, window.valid) : e.i1(true)};
  });
}

static LogicalResult lowerGatherIn(Emitter &e, GatherInOp op) {
  return copyTile(e, op, [&](int64_t index, Value) {
    Registers indices = llvm::map_to_vector(
        op.getIndices(), [&](Value vector) { return e.get(vector)[index]; });
    indices.back() =
        e.mul(indices.back(), getSlotTile(op.getSlot()).getDimSize(1));
    return SourceRow{indices, e.i1(true)};
  });
}

void pipe::populateCpAsyncPatterns(Patterns &patterns) {
  patterns.add(lowerCopyIn);
  patterns.add(lowerGatherIn);
}
