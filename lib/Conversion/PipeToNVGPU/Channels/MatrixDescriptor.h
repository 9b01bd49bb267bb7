// The 64-bit words with which wgmma and tcgen05.mma find a tile in shared
// memory.

#ifndef FA4_LIB_CONVERSION_PIPETONVGPU_CHANNELS_MATRIXDESCRIPTOR_H
#define FA4_LIB_CONVERSION_PIPETONVGPU_CHANNELS_MATRIXDESCRIPTOR_H

#include "Emitter/Contraction.h"
#include "Emitter/Emitter.h"

namespace mlir::fa4::pipe {

class MatrixDescriptor {
public:
  /// The contraction runs along the tile's columns if `alongColumns` (K-major),
  /// and otherwise along its rows (MN-major). Along the other axis it starts at
  /// `first`, which for columns is at the start of a panel.
  MatrixDescriptor(Emitter &e, Value slot, bool alongColumns,
                   ScalarBuilder::Int first = 0);

  /// Checks that the columns of an MN-major factor start at a panel, as do
  /// those of each of its equal `shares`.
  static LogicalResult verifyStart(Operation *op, Value slot,
                                   int64_t shares = 1);

  /// The descriptor for the `step`-th instruction of the contraction.
  Value get(int64_t step);

  /// The descriptor with which `tcgen05.cp` finds a chunk of block scales.
  static Value ofScales(Emitter &e, Value slot, int64_t chunk);

private:
  Emitter &e;
  Panels panels;
  bool alongColumns;
  int64_t elementBytes, firstByte;
  Value low;
  int64_t high;
};

} // namespace mlir::fa4::pipe

#endif // FA4_LIB_CONVERSION_PIPETONVGPU_CHANNELS_MATRIXDESCRIPTOR_H
