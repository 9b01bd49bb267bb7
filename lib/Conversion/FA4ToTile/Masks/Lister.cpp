// Each warp lists the key tiles of one tile of rows, 32 at a time. A list holds
// its two counts and the tiles that need the mask, and the others backwards
// from its end, so that one pass places both.

#include "Masks/TileMap.h"

#include "fa4/Target/Chip.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::tile;

constexpr int64_t kBlock = ClassifyOp::kBlock;
enum : uint8_t { kMaskedCount, kFullCount, kFirstTile };
constexpr int64_t kListAxis = 3;

/// At most how many blocks a tile of this size overlaps.
static int64_t countBlocks(int64_t size) {
  bool isAligned = size % kBlock == 0 || kBlock % size == 0;
  return llvm::divideCeilSigned(size, kBlock) + (isAligned ? 0 : 1);
}

/// `index`, unless the axis has only one.
static Value share(ScalarBuilder &b, Value view, int64_t axis, Value index) {
  return b.select(b.equal(Value(ExtentOp::create(b, view, axis)), 1), 0, index);
}

namespace {
class Lister {
public:
  Lister(Launch &launch, const SequenceOperands &operands, const Mask &mask,
         Value map, RowTiling tiling, int64_t keys)
      : launch(launch), b(launch.b), operands(operands), mask(mask),
        kernel(launch, operands, mask, tiling), rows(kernel.rows),
        tiling(tiling), keys(keys), map(launch.addInput(map)),
        type(RankedTensorType::get(kWarpThreads, b.getI32Type())) {}

  Value build() {
    HostBuilder &host = launch.host;
    Value most = host.createOrFold<arith::CeilDivUIOp>(operands.capacity.value,
                                                       host.index(keys));
    lists = kernel.addOutput(b.getI32Type(), host.createOrFold<arith::AddIOp>(
                                                 most, host.index(kFirstTile)));
    kernel.findRows(WarpItemOp::create(b));
    RowsMask rowsMask(b, mask, kernel.captures, rows);

    Value tiles = b.ceilDiv(rows.keys, keys), zero = b.i32(0);
    Value steps = TripCountOp::create(b, b.ceilDiv(tiles, kWarpThreads));
    Value none = splat(zero), one = b.i32(1);
    auto loop = scf::ForOp::create(b, zero, steps, one, ValueRange{none, none});
    b.setInsertionPointToStart(loop.getBody());
    Value passed =
        IotaOp::create(b, type, b.mul(loop.getInductionVar(), kWarpThreads));
    Value tile = arith::SubIOp::create(b, splat(b.sub(tiles, 1)), passed);
    Value classes = buildMap(
        b, kWarpThreads, tile,
        [&](ArrayRef<Value> x, Value) { return classify(rowsMask, x[0]); },
        "classes");
    if (mask.finite) {
      tile = buildMap(
          b, kWarpThreads, {tile, classes}, [&](ArrayRef<Value> x, Value) {
            return b.add(x[0],
                         b.select(b.less(x[1], kCausalTerms), 0, kCausalTile));
          });
      classes = b.bitAnd(classes, splat(b.i32(kCausalTerms - 1)));
    }
    Value masked = append(tile, classes, ClassifyOp::kPartial,
                          loop.getRegionIterArg(kMaskedCount));
    Value full = append(tile, classes, ClassifyOp::kFull,
                        loop.getRegionIterArg(kFullCount));
    scf::YieldOp::create(b, ValueRange{masked, full});

    b.setInsertionPointAfter(loop);
    for (int64_t count : {kMaskedCount, kFullCount}) {
      SmallVector<Value> indices = kernel.place;
      indices.push_back(b.i32(count));
      StoreOp::create(b, "count" + std::to_string(count), loop.getResult(count),
                      lists, indices, kListAxis, /*valid=*/one);
    }
    return kernel.finish(host.index(1));
  }

private:
  Value splat(Value scalar) { return BroadcastOp::create(b, type, scalar); }

  /// The classes of all blocks that hold any of the rows and of these keys.
  SmallVector<Value> readClasses(Value firstKey, Value lastKey) {
    SmallVector<Value> classes;
    Value unknown = arith::ConstantIntOp::create(b, ClassifyOp::kPartial, 8);
    Value batch = share(b, map, 0, rows.batch);
    for (int64_t h : llvm::seq(mask.usesHead ? tiling.heads : 1)) {
      Value head = share(b, map, 1, b.add(rows.firstHead, h));
      for (int64_t i : llvm::seq(countBlocks(tiling.queries))) {
        Value query = b.min(b.add(rows.firstQuery, i * kBlock), rows.lastQuery);
        Value row = kernel.numberTile(query, kBlock);
        for (int64_t j : llvm::seq(countBlocks(keys))) {
          Value key = b.min(b.add(firstKey, j * kBlock), lastKey);
          Value column = b.div(key, kBlock);
          Value own = LoadScalarOp::create(
              b, map, ValueRange{batch, head, row, column}, unknown);
          classes.push_back(arith::ExtUIOp::create(b, b.getI32Type(), own));
        }
      }
    }
    return classes;
  }

  /// The map may lack bounds that the mask has, so those are tested too.
  Value classify(RowsMask &rowsMask, Value tile) {
    Interval range{b.mul(tile, keys), nullptr};
    range.end = b.add(range.first, keys);
    Value isFull = rowsMask.test(RowsMask::EveryRow, range, /*unsolved=*/true);
    Value isSeen = b.i1(false), isCausal = b.i1(true);
    for (Value own :
         readClasses(range.first, b.sub(b.min(range.end, rows.keys), 1))) {
      if (mask.finite) {
        // A map that was made without the terms does not know that they are
        // zero.
        Value isByTerms = b.less(kByTerms - 1, own);
        isCausal = b.bitAnd(b.less(kByTerms + kCausalTerms - 1, own), isCausal);
        own = b.select(isByTerms, b.bitAnd(own, kCausalTerms - 1),
                       b.min(own, ClassifyOp::kPartial));
      }
      isFull = b.bitAnd(isFull, b.equal(own, ClassifyOp::kFull));
      isSeen = b.bitOr(b.differ(own, ClassifyOp::kEmpty), isSeen);
    }
    isSeen = b.bitAnd(isSeen, b.less(-1, tile));
    isSeen = b.bitAnd(
        isSeen, rowsMask.test(RowsMask::SomeRow, range, /*unsolved=*/true));
    Value own = b.select(isFull, ClassifyOp::kFull, ClassifyOp::kPartial);
    own = b.select(isSeen, own, ClassifyOp::kEmpty);
    return mask.finite ? b.add(own, b.select(isCausal, kCausalTerms, 0)) : own;
  }

  /// Lists the tiles of one class after the `count` so far, and gives the new
  /// count.
  Value append(Value tile, Value classes, ClassifyOp::Class wanted,
               Value count) {
    Value flags = arith::CmpIOp::create(b, arith::CmpIPredicate::eq, classes,
                                        splat(b.i32(wanted)));
    auto counts = CountRowsOp::create(b, type, type, flags);
    bool isFull = wanted == ClassifyOp::kFull;
    Value last = b.sub(Value(ExtentOp::create(b, lists, kListAxis)), 1);
    auto locate = [&](ArrayRef<Value> x, Value) {
      Value position = b.add(x[1], x[2]);
      return b.select(
          x[0], isFull ? b.sub(last, position) : b.add(position, kFirstTile),
          -1);
    };
    auto indices =
        llvm::map_to_vector(kernel.place, [&](Value i) { return splat(i); });
    indices.push_back(
        buildMap(b, kWarpThreads, {flags, count, counts.getBefore()}, locate));
    ScatterOp::create(b, isFull ? "full" : "masked", tile, lists, indices);
    return arith::AddIOp::create(b, count, counts.getTotal());
  }

  Launch &launch;
  ScalarBuilder &b;
  const SequenceOperands &operands;
  const Mask &mask;
  RowTileKernel kernel;
  const Rows &rows;
  RowTiling tiling;
  int64_t keys;
  Value map, lists;
  RankedTensorType type;
};
} // namespace

Value fa4::launchLister(Operation *op, const SequenceOperands &operands,
                        const Mask &mask, Value map, RowTiling tiling,
                        int64_t keys, SymbolTable &kernels, Value when) {
  Launch launch(op, "list", kernels);
  launch.guard(when);
  return Lister(launch, operands, mask, map, tiling, keys).build();
}

KeyTiles fa4::readKeyTiles(ScalarBuilder &b, Value lists, const Rows &rows,
                           const Span &span, RowTiling tiling) {
  Value batch = share(b, lists, 0, rows.batch);
  Value head = share(b, lists, 1, b.div(rows.firstHead, tiling.heads));
  Value row =
      numberRowTile(b, span, rows.batch, rows.firstQuery, tiling.queries);
  auto read = [=](ScalarBuilder &b, ScalarBuilder::Int index) -> Value {
    Value own = b.i32(index);
    return LoadScalarOp::create(b, lists, ValueRange{batch, head, row, own},
                                b.i32(0));
  };
  Value masked = read(b, kMaskedCount);
  Value count = b.add(masked, read(b, kFullCount));
  Value end = b.add(Value(ExtentOp::create(b, lists, kListAxis)), masked);
  Value last = b.sub(end, 1);
  auto at = [=](ScalarBuilder &b, Value position) {
    Value forwards = b.add(position, kFirstTile);
    Value backwards = b.sub(last, position);
    return read(b, b.select(b.less(position, masked), forwards, backwards));
  };
  // An item with nothing to do may find the list of another.
  return {b.select(b.equal(rows.keys, 0), 0, count), masked, at};
}
