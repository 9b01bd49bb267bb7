// A product is the same in any order of the columns that it contracts, and
// keeps any order of the others. So each thread takes the columns that one wide
// load gives it, and no tile is ever shuffled.

#include "WarpLayouts.h"

#include <numeric>

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::pipe;

constexpr int64_t kLoadBits = 128;

LayoutAttr pipe::getPlainWarpLayout(MLIRContext *context) {
  return LayoutAttr::get(context, LayoutKind::Mma, /*warps=*/1, /*run=*/2,
                         /*sharing=*/1, /*column_warps=*/1);
}

static bool isMatrix(Value value) {
  return tile::isTile(value) && tile::getTileType(value).getRank() == 2;
}

static int64_t countValuesPerElement(Value codes) {
  RankedTensorType type = tile::getTileType(codes);
  return tile::countValues(type) / type.getDimSize(1);
}

/// The layout of elements that each stand for so many `values`.
static LayoutAttr coarsen(LayoutAttr layout, int64_t values) {
  return LayoutAttr::get(layout.getContext(), layout.getKind(), /*warps=*/1,
                         std::max<int64_t>(layout.getRun() / values, 1),
                         std::max<int64_t>(values / layout.getRun(), 1),
                         /*column_warps=*/1);
}

namespace {
class Inference {
public:
  explicit Inference(RoleOp role) {
    role.walk([&](Operation *op) { tieOperands(op); });
  }

  LogicalResult add(WarpMmaOp mma) {
    LayoutAttr plain = getPlainWarpLayout(mma.getContext());
    LayoutKind kind =
        mma.getTransposed() ? LayoutKind::Mma : LayoutKind::MmaAcross;
    RankedTensorType rhs = mma.getRhs().getType();
    int64_t lanes =
        LayoutAttr::get(mma.getContext(), kind, 1, 1, 1, 1).getThreadsPerRow();
    int64_t perLoad = kLoadBits / rhs.getElementTypeBitWidth() *
                      countValuesPerElement(mma.getRhs());
    auto runs =
        LayoutAttr::get(mma.getContext(), kind, /*warps=*/1,
                        std::gcd(tile::countValues(rhs) / lanes, perLoad),
                        /*sharing=*/1, /*column_warps=*/1);
    LayoutAttr result = mma.getTransposed() ? plain : runs;
    return success(
        succeeded(requireCoded(mma.getRhs(), mma.getScales(), runs)) &&
        succeeded(require(mma.getLhs(), mma.getTransposed() ? runs : plain)) &&
        succeeded(require(mma.getResult(), result)) &&
        succeeded(require(mma.getAcc(), result)));
  }

  /// A widened tile that no product asks for must still match its codes.
  LogicalResult add(tile::DequantizeOp widen) {
    LayoutAttr plain = getPlainWarpLayout(widen.getContext());
    return require(widen, layouts.lookup_or(widen, plain));
  }

  LayoutMap layouts;

private:
  void tie(ArrayRef<Value> values) {
    auto tiles = llvm::filter_to_vector(values, isMatrix);
    for (Value tile : tiles)
      llvm::append_range(tied[tile], tiles);
  }

  void tieOperands(Operation *op) {
    if (auto loop = dyn_cast<scf::ForOp>(op)) {
      for (auto [init, carried, yielded, result] :
           llvm::zip(loop.getInitArgs(), loop.getRegionIterArgs(),
                     loop.getYieldedValues(), loop.getResults()))
        tie({init, carried, yielded, result});
    } else if (auto branch = dyn_cast<scf::IfOp>(op)) {
      for (OpResult result : branch.getResults())
        tie({result, branch.thenYield().getOperand(result.getResultNumber()),
             branch.elseYield().getOperand(result.getResultNumber())});
    } else if (!isa<WarpMmaOp, tile::DequantizeOp, scf::YieldOp>(op)) {
      SmallVector<Value> values(op->getOperands());
      llvm::append_range(values, op->getResults());
      tie(values);
    }
  }

  LogicalResult requireCoded(Value codes, Value scales, LayoutAttr values) {
    if (scales && failed(require(
                      scales, coarsen(values, tile::getBlockSize(
                                                  tile::getTileType(scales))))))
      return failure();
    return require(codes, coarsen(values, countValuesPerElement(codes)));
  }

  LogicalResult require(Value tile, LayoutAttr layout) {
    if (!tile)
      return success();
    auto [known, isNew] = layouts.try_emplace(tile, layout);
    if (known->second != layout)
      return emitError(tile.getLoc(), "a tile is needed in two layouts, ")
             << known->second << " and " << layout;
    if (!isNew)
      return success();
    if (auto widen = tile.getDefiningOp<tile::DequantizeOp>();
        widen &&
        failed(requireCoded(widen.getCodes(), widen.getScales(), layout)))
      return failure();
    return success(llvm::all_of(tied.lookup(tile), [&](Value other) {
      return succeeded(require(other, layout));
    }));
  }

  DenseMap<Value, SmallVector<Value>> tied;
};
} // namespace

FailureOr<LayoutMap> pipe::inferWarpLayouts(RoleOp role) {
  if (!contains<WarpMmaOp>(role))
    return LayoutMap();
  Inference inference(role);
  auto addProduct = [&](WarpMmaOp op) { return WalkResult(inference.add(op)); };
  auto addWidening = [&](tile::DequantizeOp op) {
    return WalkResult(inference.add(op));
  };
  if (role.walk(addProduct).wasInterrupted() ||
      role.walk(addWidening).wasInterrupted())
    return failure();
  return std::move(inference.layouts);
}
