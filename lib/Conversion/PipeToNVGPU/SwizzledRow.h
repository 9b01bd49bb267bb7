// Where threads find a tile's bytes in shared memory.

#ifndef FA4_LIB_CONVERSION_PIPETONVGPU_SWIZZLEDROW_H
#define FA4_LIB_CONVERSION_PIPETONVGPU_SWIZZLEDROW_H

#include "Emitter.h"

namespace mlir::fa4::pipe {

/// Addresses the 16-byte chunks of one row of a slot.
class SwizzledRow {
public:
  /// `skew` flips bits in the number of each chunk asked for, within its panel.
  SwizzledRow(Emitter &e, Value slot, Value row, ScalarBuilder::Int skew = 0)
      : e(e), panels(Channel::ofSlot(slot).getTile()),
        base(e.getSlotOffset(slot)) {
    Value start = e.mul(row, panels.width);
    Value pattern = e.bitAnd(e.shr(start, 7), panels.width / 16 - 1);
    firstChunk = e.bitXor(start, e.shl(e.bitXor(pattern, skew), 4));
  }

  /// `rowsBelow` is a multiple of 8, after which the swizzle repeats.
  Value getPointer(int64_t byte, int64_t rowsBelow = 0) {
    Value inPanel = e.add(base, e.bitXor(firstChunk, byte % panels.width));
    return e.getSharedPointer(
        e.add(inPanel, byte / panels.width * panels.getBytes() +
                           rowsBelow * panels.width));
  }

private:
  Emitter &e;
  Panels panels;
  Value base, firstChunk;
};

} // namespace mlir::fa4::pipe

#endif // FA4_LIB_CONVERSION_PIPETONVGPU_SWIZZLEDROW_H
