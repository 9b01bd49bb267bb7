// Each of these replaces an op by launches, and adds their kernels.

#ifndef FA4_LIB_CONVERSION_FA4TOTILE_TILINGS_H
#define FA4_LIB_CONVERSION_FA4TOTILE_TILINGS_H

#include "fa4/Dialect/FA4/IR/FA4.h"
#include "fa4/Target/Chip.h"
#include "mlir/IR/SymbolTable.h"

namespace mlir::fa4 {

class TuningTable;

/// Fuses the `fa4.dequantize` ops that feed `op`, and leaves them in place.
LogicalResult tileAttention(AttentionOp op, const Chip &chip,
                            const TuningTable &tuning, SymbolTable &kernels);

LogicalResult tileBackward(AttentionBackwardOp op, const Chip &chip,
                           const TuningTable &tuning, SymbolTable &kernels);
LogicalResult tileClassify(ClassifyOp op, SymbolTable &kernels);

/// Makes neighbours of the appends that could then share a kernel.
void pairAppends(Block *block);
bool canShareKernel(AppendOp first, AppendOp second);
/// Builds one kernel for one op, or for two that can share it.
LogicalResult tileAppend(ArrayRef<AppendOp> ops, SymbolTable &kernels);

LogicalResult tileQuantize(QuantizeOp op, SymbolTable &kernels);
LogicalResult tileDequantize(DequantizeOp op, SymbolTable &kernels);
LogicalResult tileMean(MeanOp op, SymbolTable &kernels);
LogicalResult tileProject(ProjectOp op, SymbolTable &kernels);
LogicalResult tileShift(ShiftOp op, SymbolTable &kernels);

} // namespace mlir::fa4

#endif // FA4_LIB_CONVERSION_FA4TOTILE_TILINGS_H
