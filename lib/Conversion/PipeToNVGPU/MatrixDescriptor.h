// The 64-bit words with which wgmma and tcgen05.mma find a tile in shared
// memory.

#ifndef FA4_LIB_CONVERSION_PIPETONVGPU_MATRIXDESCRIPTOR_H
#define FA4_LIB_CONVERSION_PIPETONVGPU_MATRIXDESCRIPTOR_H

#include "Emitter.h"

namespace mlir::fa4::pipe {

/// One instruction contracts this many 16-bit elements.
constexpr int64_t kMmaDepth = 16;

class MatrixDescriptor {
public:
  /// The contraction runs along the tile's columns if `alongColumns` (K-major),
  /// and otherwise along its rows (MN-major). It starts at `firstRow`.
  MatrixDescriptor(Emitter &e, Value slot, bool alongColumns,
                   ScalarBuilder::Int firstRow = 0);

  /// The descriptor for the `step`-th instruction of the contraction.
  Value get(int64_t step);

private:
  Emitter &e;
  Panels panels;
  bool alongColumns;
  Value low;
  int64_t high;
};

} // namespace mlir::fa4::pipe

#endif // FA4_LIB_CONVERSION_PIPETONVGPU_MATRIXDESCRIPTOR_H
