// The ops whose kernels stream through a tensor, with one role and no channel.
// Each function replaces an op by launches, and adds their kernels.

#ifndef FA4_LIB_CONVERSION_FA4TOTILE_STREAMING_STREAMING_H
#define FA4_LIB_CONVERSION_FA4TOTILE_STREAMING_STREAMING_H

#include "fa4/Dialect/Work/IR/Work.h"
#include "mlir/IR/SymbolTable.h"

namespace mlir::fa4 {

/// Makes neighbours of the appends that could then share a kernel.
void pairAppends(Block *block);
bool canShareKernel(AppendOp first, AppendOp second);
/// Builds one kernel for one op, or for two that can share it.
LogicalResult tileAppend(ArrayRef<AppendOp> ops, SymbolTable &kernels);

LogicalResult tileQuantize(QuantizeOp op, SymbolTable &kernels);
LogicalResult tileDequantize(DequantizeOp op, SymbolTable &kernels);
LogicalResult tileWiden(work::WidenOp op, SymbolTable &kernels);
LogicalResult tileMean(MeanOp op, SymbolTable &kernels);
LogicalResult tileProject(ProjectOp op, SymbolTable &kernels);
LogicalResult tileShift(ShiftOp op, SymbolTable &kernels);
LogicalResult tileFakeQuantize(FakeQuantizeOp op, SymbolTable &kernels);
LogicalResult tileRotate(RotateOp op, SymbolTable &kernels);
LogicalResult tileAdd(AddOp op, SymbolTable &kernels);

} // namespace mlir::fa4

#endif // FA4_LIB_CONVERSION_FA4TOTILE_STREAMING_STREAMING_H
