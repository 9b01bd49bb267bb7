// Moves tiles between slots and registers.

#include "Addresses.h"
#include "SwizzledRow.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::pipe;

static void lowerSlot(Emitter &e, SlotOp op) {
  Value ticket = e.scalar(op.getTicket());
  // Otherwise LLVM gives each address derived from it a loop counter of its
  // own.
  if (!matchPattern(ticket, m_Constant()))
    ticket = e.pinWord(ticket);
  e.set(op, {ticket});
}

/// Calls `visit` with each run of a thread's registers that one instruction
/// moves, as a first index and a count, and with its place in the slot.
template <typename Op>
static void forEachRun(Emitter &e, Op op, const Fragment &fragment,
                       function_ref<void(int64_t, int64_t, Value)> visit) {
  for (int64_t row : llvm::seq(fragment.rows)) {
    Value tileRow = e.add(e.getFirstRow(fragment), fragment.getRowOffset(row));
    if (fragment.type.getRank() == 1) {
      Value slot = e.getSlotOffset(op.getSlot());
      visit(row, 1, e.getSharedPointer(e.add(slot, e.mul(tileRow, 4))));
      continue;
    }
    SwizzledRow chunks(e, op.getSlot(), tileRow);
    int64_t firstByte =
        static_cast<int64_t>(op.getColumn()) * fragment.bits / 8;
    for (int64_t word = 0; word < fragment.registersPerRow; word += 4)
      visit(row * fragment.registersPerRow + word, 4,
            chunks.getPointer(firstByte + 4 * word));
  }
}

template <typename Op>
static LogicalResult verifyWholeChunks(Op op, const Fragment &fragment) {
  RankedTensorType whole = op.getSlot().getType().getTile();
  if (ScaleChunks::hold(whole) || ScaleChunks::hold(fragment.type))
    return whole.getShape() == fragment.type.getShape()
               ? success()
               : op.emitOpError("must move all of a tile of block scales");
  int64_t bits =
      fragment.isSpread() || op.getSlot().getType().getSpace() == Space::Tensor
          ? 256
          : 128;
  if (fragment.type.getRank() == 1 ||
      (op.getColumn() * fragment.bits % bits == 0 &&
       fragment.type.getDimSize(1) * fragment.bits % bits == 0))
    return success();
  return op.emitOpError("must move whole chunks of ") << bits / 8 << " bytes";
}

static void lowerReadAcross(Emitter &e, ReadAcrossOp op) {
  Fragment fragment(op);
  Value slot = e.getSlotOffset(op.getSlot());
  Value first = e.add(slot, e.mul(e.getFirstColumn(fragment), 4));
  int64_t count = fragment.isSpread() ? 2 : 4;
  Registers row, results;
  for (int64_t column = 0; column < fragment.columns; column += count) {
    Value pointer =
        e.getSharedPointer(e.add(first, 4 * fragment.getColumnOffset(column)));
    llvm::append_range(row, e.splitVector(LLVM::LoadOp::create(
                                e, VectorType::get(count, e.getF32Type()),
                                pointer, 4 * count)));
  }
  for (int64_t i = 0; i < fragment.rows; ++i)
    llvm::append_range(results, row);
  e.set(op, results);
}

/// Where a chunk of block scales has those of one row.
static Value getScalesPointer(Emitter &e, Value slot, Value row,
                              int64_t chunk) {
  Value lane = e.mul(e.rem(row, 32), 16);
  Value inChunk = e.add(lane, e.mul(e.div(row, 32), 4));
  return e.getSharedPointer(e.add(e.add(inChunk, e.getSlotOffset(slot)),
                                  chunk * ScaleChunks::kBytes));
}

/// An MMA's E4M3 scales have no sign. Of these four, -0 becomes 0 and any other
/// negative one NaN, where hardware would leave the result undefined.
static Value dropSigns(Emitter &e, Value scales) {
  constexpr int64_t kMagnitudes = 0x7F7F7F7F, kSigns = 0x80808080;
  Value magnitudes = e.bitAnd(scales, kMagnitudes);
  Value notZero = e.bitAnd(e.add(magnitudes, kMagnitudes), kSigns);
  return e.bitOr(magnitudes, e.mul(e.shr(e.bitAnd(notZero, scales), 7), 0x7F));
}

/// Fills whole chunks, since `tcgen05.cp` reads them whole.
static void writeScales(Emitter &e, WriteOp op, const Fragment &fragment) {
  Registers words = e.get(op.getValue());
  if (isa<Float8E4M3FNType>(fragment.type.getElementType()))
    for (Value &word : words)
      word = dropSigns(e, word);
  for (int64_t row = 0; fragment.getRowOffset(row) < ScaleChunks::kRows;
       ++row) {
    Value index = e.add(e.getFirstRow(fragment), fragment.getRowOffset(row));
    bool allFit = fragment.getRowOffset(row + 1) <= ScaleChunks::kRows;
    e.buildIf(allFit ? e.i1(true) : e.less(index, ScaleChunks::kRows), [&] {
      for (int64_t chunk : llvm::seq(fragment.registersPerRow)) {
        Value word =
            row < fragment.rows ? fragment.getRow(words, row)[chunk] : e.i32(0);
        LLVM::StoreOp::create(e, word,
                              getScalesPointer(e, op.getSlot(), index, chunk));
      }
    });
  }
}

/// Each ldmatrix or stmatrix moves 16 x 16 elements. Lane l names row l % 16,
/// and the left or right half of it. `move` gets the indices of four registers.
template <typename Op>
static void forEachMatrix(Emitter &e, Op op, const Fragment &fragment,
                          function_ref<void(Value, ArrayRef<int64_t>)> move) {
  Value warpRow = e.mul(e.warpInRole, 16);
  Value row = e.add(warpRow, e.rem(e.lane, 16));
  SwizzledRow chunks(e, op.getSlot(), row, e.div(e.lane, 16));
  for (int64_t top = 0; top < fragment.registersPerRow; top += 2) {
    int64_t byte = 2 * static_cast<int64_t>(op.getColumn()) + 16 * top;
    int64_t bottom = top + fragment.registersPerRow;
    move(chunks.getPointer(byte), {top, bottom, top + 1, bottom + 1});
  }
}

static Registers loadMatrices(Emitter &e, ReadOp op, const Fragment &fragment) {
  Registers results(fragment.size());
  Type type = LLVM::LLVMStructType::getLiteral(
      e.getContext(), SmallVector<Type>(4, e.getI32Type()));
  forEachMatrix(e, op, fragment, [&](Value pointer, ArrayRef<int64_t> words) {
    Value loaded = NVVM::LdMatrixOp::create(
        e, type, pointer, 4, NVVM::MMALayout::row,
        NVVM::LdStMatrixShapeAttr::get(e.getContext(), 8, 8),
        NVVM::LdStMatrixEltType::B16);
    for (int64_t i : llvm::seq<int64_t>(words.size()))
      results[words[i]] = LLVM::ExtractValueOp::create(e, loaded, i);
  });
  return results;
}

static void storeMatrices(Emitter &e, WriteOp op, const Fragment &fragment) {
  Registers registers = e.get(op.getValue());
  forEachMatrix(e, op, fragment, [&](Value pointer, ArrayRef<int64_t> words) {
    NVVM::StMatrixOp::create(
        e, pointer,
        llvm::map_to_vector(words, [&](int64_t i) { return registers[i]; }),
        NVVM::MMALayout::row,
        NVVM::LdStMatrixShapeAttr::get(e.getContext(), 8, 8),
        NVVM::LdStMatrixEltType::B16);
  });
}

static LogicalResult lowerRead(Emitter &e, ReadOp op) {
  Fragment fragment(op);
  if (failed(verifyWholeChunks(op, fragment)))
    return failure();
  if (ScaleChunks::hold(fragment.type))
    return op.emitOpError("cannot read block scales, which only an MMA can");
  if (op.getSlot().getType().getSpace() == Space::Tensor)
    return readTensorMemory(e, op), success();
  if (fragment.isSpread() && fragment.type.getRank() == 2)
    return e.set(op, loadMatrices(e, op, fragment)), success();

  Type word =
      fragment.isPacked ? e.getI32Type() : fragment.type.getElementType();
  Registers results;
  forEachRun(e, op, fragment, [&](int64_t, int64_t count, Value pointer) {
    llvm::append_range(
        results, e.splitVector(LLVM::LoadOp::create(
                     e, VectorType::get(count, word), pointer, 4 * count)));
  });
  e.set(op, results);
  return success();
}

/// A thread has two adjacent words of each group of columns.
static void storePairs(Emitter &e, WriteOp op, const Fragment &fragment) {
  Registers registers = e.get(op.getValue());
  Value tileRow = e.getFirstRow(fragment), skew = e.div(e.rem(e.lane, 4), 2);
  // The swizzle puts a group of rows 2i and 2i + 1 in the same banks, so odd
  // rows store the halves of each panel in the other order.
  constexpr int64_t kPanelColumns = 32, kOwnInHalf = 4, kChunksInHalf = 4;
  if (Panels(Channel::ofSlot(op.getSlot()).getTile()).width ==
          4 * kPanelColumns &&
      op.getColumn() % kPanelColumns == 0 &&
      fragment.type.getDimSize(1) % kPanelColumns == 0) {
    Value swaps = e.equal(e.rem(tileRow, 2), 1);
    skew = e.add(skew, e.mul(e.rem(tileRow, 2), kChunksInHalf));
    Registers own = registers;
    for (auto [i, word] : llvm::enumerate(registers))
      word = e.select(swaps, own[i ^ kOwnInHalf], own[i]);
  }
  SwizzledRow chunks(e, op.getSlot(), tileRow, skew);
  Value inChunk = e.mul(e.rem(e.lane, 2), 8);
  for (int64_t row : llvm::seq(fragment.rows)) {
    for (int64_t column = 0; column < fragment.columns; column += 2) {
      int64_t byte = 4 * (static_cast<int64_t>(op.getColumn()) +
                          fragment.getColumnOffset(column));
      Value chunk = chunks.getPointer(byte, fragment.getRowOffset(row));
      Value pair =
          e.makeVector(fragment.getRow(registers, row).slice(column, 2));
      LLVM::StoreOp::create(e, pair, offsetBy(e, chunk, inChunk), 8);
    }
  }
}

static LogicalResult lowerWrite(Emitter &e, WriteOp op) {
  Fragment fragment(op.getValue());
  if (failed(verifyWholeChunks(op, fragment)))
    return failure();
  if (ScaleChunks::hold(fragment.type))
    return writeScales(e, op, fragment), success();
  if (op.getSlot().getType().getSpace() == Space::Tensor)
    return writeTensorMemory(e, op), success();
  if (fragment.isSpread() && fragment.type.getRank() == 2)
    return (fragment.bits == 32 ? storePairs : storeMatrices)(e, op, fragment),
           success();

  Registers registers = e.get(op.getValue());
  e.buildIf(e.equal(e.getFirstColumn(fragment), 0), [&] {
    forEachRun(e, op, fragment,
               [&](int64_t first, int64_t count, Value pointer) {
                 LLVM::StoreOp::create(
                     e, e.makeVector(ArrayRef(registers).slice(first, count)),
                     pointer, 4 * count);
               });
  });
  // Interleaving a streamed tile's chunks would undo the saving in registers.
  // Widening has some to spare, and needs the overlap.
  if (fragment.type.getRank() == 2 &&
      !op.getValue().getDefiningOp<tile::DequantizeOp>())
    e.fenceScheduler();
  return success();
}

void pipe::populateSlotPatterns(Patterns &patterns) {
  patterns.add(lowerSlot);
  patterns.add(lowerRead);
  patterns.add(lowerReadAcross);
  patterns.add(lowerWrite);
}
