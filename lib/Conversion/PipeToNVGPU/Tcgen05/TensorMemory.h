// Blackwell's tensor memory. An address is `lane << 16 | column`, and a column
// holds 32 bits. Row r of a tile of 128 rows is lane r. A tile of 64 rows has
// the first 16 lanes of each warp's 32.

#ifndef FA4_LIB_CONVERSION_PIPETONVGPU_TCGEN05_TENSORMEMORY_H
#define FA4_LIB_CONVERSION_PIPETONVGPU_TCGEN05_TENSORMEMORY_H

#include "Emitter/Emitter.h"

namespace mlir::fa4::pipe {

Value getTensorPointer(Emitter &e, Value offset, int64_t column = 0);

/// The allocation must be followed, and the release preceded, by a barrier of
/// the whole CTA.
void allocateTensorMemory(Emitter &e, int64_t columns);
void loadTensorMemoryAddress(Emitter &e, int64_t columns);
void freeTensorMemory(Emitter &e, int64_t columns);
/// The offset of a column in a slot of `kFoldedRows` that one CTA multiplies
/// into.
Value foldColumn(Emitter &e, ScalarBuilder::Int column);

void fenceTensorMemory(Emitter &e, NVVM::Tcgen05FenceKind kind);
void readTensorMemory(Emitter &e, ReadOp op);
void readTransposed(Emitter &e, ReadTransposedOp op);
void writeTensorMemory(Emitter &e, WriteOp op);

} // namespace mlir::fa4::pipe

#endif // FA4_LIB_CONVERSION_PIPETONVGPU_TCGEN05_TENSORMEMORY_H
