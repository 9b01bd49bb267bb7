// Products of any number of warps, whose right factor is in shared memory. Each
// warp computes its own rows and columns, and reads its factors by ldmatrix.

#include "Channels/SwizzledRow.h"
#include "Emitter/Contraction.h"
#include "MmaSync/MmaSync.h"

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::pipe;

/// The extent of a block along each of M, N and K.
constexpr int64_t kBlock = 16;

namespace {
/// A factor in a slot, read as M x K or N x K however it is stored.
class SlotFactor {
public:
  /// The warp's share starts at `first` along M or N.
  SlotFactor(Emitter &e, Value slot, bool isKMajor, Value first)
      : isKMajor(isKMajor), blocks(e, slot, isKMajor ? first : e.i32(0),
                                   isKMajor ? e.i32(0) : first) {}

  /// The quarters of a block: both halves of M or N for the first half of K,
  /// and then for the second.
  Registers load(int64_t block, int64_t step) {
    if (isKMajor)
      return blocks.load(kBlock * block, kBlock * step);
    Registers quarters =
        blocks.load(kBlock * step, kBlock * block, NVVM::MMALayout::col);
    std::swap(quarters[1], quarters[2]);
    return quarters;
  }

private:
  bool isKMajor;
  MatrixBlocks blocks;
};
} // namespace

LogicalResult pipe::lowerFromSlots(Emitter &e, RegisterMmaOp op) {
  RankedTensorType rhsType = getSlotTile(op.getRhs());
  if (rhsType.getElementTypeBitWidth() != 16)
    return op.emitOpError(
        "runs on mma_sync, which multiplies only 16-bit floats");
  Fragment result(op);
  Registers sums =
      op.getAcc() ? e.get(op.getAcc()) : Registers(result.size(), e.f32(0));

  SlotFactor rhs(e, op.getRhs(), op.getTransposed(), e.getWarpColumn(result));
  std::optional<SlotFactor> lhs;
  if (!tile::isTile(op.getLhs()))
    lhs.emplace(e, op.getLhs(), !op.getLhsTransposed(),
                e.mul(e.rowWarp, 8 * result.rows));
  Contraction contraction(lhs ? tile::orientLhs(op, getSlotTile(op.getLhs()))
                              : tile::getTileType(op.getLhs()),
                          rhsType, op.getTransposed());

  for (int64_t step : llvm::seq(contraction.steps)) {
    auto lhsBlocks =
        llvm::map_to_vector(llvm::seq(result.rows / 2), [&](int64_t m) {
          int64_t own = contraction.getLhsStep(step);
          return lhs ? lhs->load(m, own)
                     : Fragment(op.getLhs())
                           .getQuarters(e.get(op.getLhs()), m, own);
        });
    for (int64_t n : llvm::seq(result.getWarpColumns() / kBlock)) {
      Registers b = rhs.load(n, contraction.getRhsStep(step));
      for (int64_t m : llvm::seq(result.rows / 2)) {
        for (int64_t half : {0, 1}) {
          Value *top = &sums[2 * m * result.columns + 4 * n + 2 * half];
          Value *bottom = top + result.columns;
          issueMmaSync(e, lhsBlocks[m], {b[half], b[half + 2]},
                       {top, top + 1, bottom, bottom + 1},
                       rhsType.getElementType());
        }
      }
    }
  }
  e.set(op, sums);
  return success();
}
