#include "Channels/MatrixDescriptor.h"

using namespace mlir;
using namespace mlir::fa4::pipe;

/// The low word of a descriptor, for a place in `slot`.
static Value describeStart(Emitter &e, Value slot, Value bytes,
                           int64_t leading) {
  Value base = e.shr(e.bitAnd(e.sharedAddress, 0x3FFFF), 4);
  Value offset = e.shr(e.add(e.getSlotOffset(slot), bytes), 4);
  return e.add(e.add(base, leading << 16), offset);
}

static int64_t describeRows(Emitter &e, int64_t width) {
  int64_t swizzle = width == 16 ? 0 : width == 128 ? 1 : width == 64 ? 2 : 3;
  int64_t version = e.role.getMma() == fa4::tile::MmaKind::Tcgen05 ? 1 : 0;
  return 8 * width / 16 | version << 14 | swizzle << 30;
}

static Value join(Emitter &e, Value low, int64_t bytesFurther, int64_t high) {
  // Pinned, since LLVM would hoist dozens of these out of the loop and leave
  // ptxas to spill them.
  Value words[] = {low, e.i32(bytesFurther / 16), e.i32(high)};
  return e
      .inlineAsm(
          "{ .reg .b32 low; add.s32 low, $1, $2; mov.b64 $0, {low, $3}; }",
          "=l,r,n,n", e.getI64Type(), words, /*pinned=*/true)
      .front();
}

MatrixDescriptor::MatrixDescriptor(Emitter &e, Value slot, bool alongColumns,
                                   ScalarBuilder::Int first)
    : e(e), panels(Channel::ofSlot(slot).getTile()), alongColumns(alongColumns),
      elementBytes(Channel::ofSlot(slot).getTile().getElementTypeBitWidth() /
                   8),
      firstByte(getFirstByte(slot)) {
  // Addresses and strides count 16 bytes. The "leading" stride goes from panel
  // to panel, which a K-major instruction never does, and the other one from
  // eight rows to the next eight.
  int64_t leading = alongColumns ? 1 : panels.getBytes() / 16;
  high = describeRows(e, panels.width);
  int64_t step = alongColumns ? panels.width : panels.rows * elementBytes;
  low = describeStart(e, slot, e.mul(first, step), leading);
}

LogicalResult MatrixDescriptor::verifyStart(Operation *op, Value slot,
                                            int64_t shares) {
  RankedTensorType tile = getSlotTile(slot);
  int64_t width = Panels(Channel::ofSlot(slot).getTile()).width;
  int64_t share =
      tile.getDimSize(1) / shares * tile.getElementTypeBitWidth() / 8;
  if (getFirstByte(slot) % width == 0 && (shares == 1 || share % width == 0))
    return success();
  return op->emitOpError("contracts the rows of '")
         << Channel::ofSlot(slot).getName()
         << "', so each instruction's columns must start at a multiple of "
         << width << " bytes";
}

Value MatrixDescriptor::get(int64_t step) {
  int64_t byte = kMmaBytes * step;
  int64_t row = alongColumns ? 0 : byte / elementBytes;
  int64_t inRow = firstByte + (alongColumns ? byte : 0);
  int64_t offset = inRow / panels.width * panels.getBytes() +
                   row * panels.width + inRow % panels.width;
  return join(e, low, offset, high);
}

Value MatrixDescriptor::ofScales(Emitter &e, Value slot, int64_t chunk) {
  return join(e, describeStart(e, slot, e.i32(0), /*leading=*/1),
              chunk * ScaleChunks::kBytes, describeRows(e, /*width=*/16));
}
