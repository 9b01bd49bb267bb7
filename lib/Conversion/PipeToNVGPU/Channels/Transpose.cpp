// Transposes FP8 in shared memory, with instructions that move 16-bit elements.
//
// A warp takes 32 rows of 16 bytes at a time. A transposing ldmatrix leaves
// thread 4g + t with rows 2t and 2t + 1 of columns 2g and 2g + 1, from each 8
// rows. One prmt over two of those gathers a word of one column, in operand
// order, and stmatrix writes it to that column's new row.

#include "Channels/SwizzledRow.h"
#include "Emitter/Emitter.h"

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::pipe;

static LogicalResult lowerTranspose(Emitter &e, TransposeOp op) {
  RankedTensorType source = op.getSource().getType().getTile();
  int64_t rowsAtOnce = static_cast<int64_t>(e.role.getWarps()) * kWarpThreads;
  if (e.role.isIssuer() ||
      Panels(op.getDest().getType().getTile()).width % rowsAtOnce != 0)
    return op.emitOpError("needs a role of 1, 2 or 4 computing warps whose "
                          "threads divide the ")
           << source.getDimSize(0) << " rows";

  Value firstRow = e.mul(e.warpInRole, kWarpThreads);
  SwizzledRow from(e, op.getSource(), e.add(firstRow, e.lane));
  // Eight even rows would collide in the banks, so each matrix has four even
  // and four odd ones.
  Value isOdd =
      e.bitXor(e.rem(e.div(e.lane, 8), 2), e.div(e.rem(e.lane, 8), 4));
  Value newRow = e.add(e.mul(e.rem(e.lane, 8), 2), isOdd);
  Value skew = e.mul(e.warpInRole, 2);
  SwizzledRow to(e, op.getDest(), newRow, /*firstByte=*/0,
                 e.add(skew, e.div(e.lane, 16)));
  Value firstBytes = e.select(e.less(e.lane, 16), 0x6420, 0x7531);
  Value selectors[] = {firstBytes, e.bitXor(firstBytes, 0x1111)};

  auto shape = NVVM::LdStMatrixShapeAttr::get(e.getContext(), 8, 8);
  Type four = LLVM::LLVMStructType::getLiteral(
      e.getContext(), SmallVector<Type>(4, e.getI32Type()));
  for (int64_t row = 0; row < source.getDimSize(0); row += rowsAtOnce) {
    // Two loads are in flight, to hide their latency.
    for (int64_t pair = 0; pair < source.getDimSize(1); pair += 32) {
      int64_t columns[] = {pair, pair + 16};
      Registers loads =
          llvm::map_to_vector(columns, [&](int64_t column) -> Value {
            return NVVM::LdMatrixOp::create(
                e, four, from.getPointer(column, row), 4, NVVM::MMALayout::col,
                shape, NVVM::LdStMatrixEltType::B16);
          });
      for (auto [column, loaded] : llvm::zip(columns, loads)) {
        Registers words;
        for (int64_t first : {0, 2}) {
          Value upper = LLVM::ExtractValueOp::create(e, loaded, first);
          Value lower = LLVM::ExtractValueOp::create(e, loaded, first + 1);
          for (Value selector : selectors)
            words.push_back(e.permute(upper, lower, selector));
        }
        NVVM::StMatrixOp::create(e, to.getPointer(row, column), words,
                                 NVVM::MMALayout::row, shape,
                                 NVVM::LdStMatrixEltType::B16);
      }
      e.fenceScheduler();
    }
  }
  return success();
}

void pipe::populateTransposePatterns(Patterns &patterns) {
  patterns.add(lowerTranspose);
}
