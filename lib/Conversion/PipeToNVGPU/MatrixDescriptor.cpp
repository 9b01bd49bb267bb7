#include "MatrixDescriptor.h"

using namespace mlir;
using namespace mlir::fa4::pipe;

MatrixDescriptor::MatrixDescriptor(Emitter &e, Value slot, bool alongColumns,
                                   ScalarBuilder::Int firstRow)
    : e(e), panels(Channel::ofSlot(slot).getTile()),
      alongColumns(alongColumns) {
  // Addresses and strides count 16 bytes. The "leading" stride goes from panel
  // to panel, which a K-major instruction never does, and the other one from
  // eight rows to the next eight.
  int64_t leading = alongColumns ? 1 : panels.getBytes() / 16;
  int64_t stride = 8 * panels.width / 16;
  int64_t swizzle = panels.width == 128 ? 1 : panels.width == 64 ? 2 : 3;
  int64_t version = e.chip.hasTensorMemory() ? 1 : 0;
  high = stride | version << 14 | swizzle << 30;

  Value base = e.shr(e.bitAnd(e.sharedAddress, 0x3FFFF), 4);
  Value slotOffset = e.getSlotOffset(slot);
  Value offset = e.shr(e.add(slotOffset, e.mul(firstRow, panels.width)), 4);
  low = e.add(e.add(base, leading << 16), offset);
}

Value MatrixDescriptor::get(int64_t step) {
  int64_t byte = 2 * kMmaDepth * step;
  int64_t offset = alongColumns ? byte / panels.width * panels.getBytes() +
                                      byte % panels.width
                                : kMmaDepth * step * panels.width;
  // Pinned, since LLVM would hoist dozens of these out of the loop and leave
  // ptxas to spill them.
  Value words[] = {low, e.i32(offset / 16), e.i32(high)};
  return e
      .inlineAsm(
          "{ .reg .b32 low; add.s32 low, $1, $2; mov.b64 $0, {low, $3}; }",
          "=l,r,n,n", e.getI64Type(), words, /*pinned=*/true)
      .front();
}
