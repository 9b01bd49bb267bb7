#include "Masks/RowTileKernel.h"

#include "fa4/Target/Chip.h"

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::tile;

RowTileKernel::RowTileKernel(Launch &launch, const SequenceOperands &operands,
                             const Mask &mask, RowTiling tiling)
    : launch(launch), operands(operands), mask(mask), tiling(tiling),
      query(launch.addInput(operands.query)),
      key(launch.addInput(operands.key)),
      index(addIndexInputs(launch, operands.index)) {
  addCaptures(launch, mask.function, captures);
}

Value RowTileKernel::addOutput(Type element, Value columns) {
  HostBuilder &host = launch.host;
  bool hasBatch =
      !index.queryOffsets && (mask.usesBatch || operands.isRagged());
  for (Value size :
       {hasBatch ? operands.batch.value : host.index(1),
        host.index(mask.usesHead ? operands.heads / tiling.heads : 1),
        operands.countRowTiles(host, tiling.queries), columns})
    sizes.push_back({size, ""});
  auto type = RankedTensorType::get(
      SmallVector<int64_t>(sizes.size(), ShapedType::kDynamic), element);
  return output = launch.addOutput(type, "", sizes);
}

void RowTileKernel::findRows(Value number) {
  ScalarBuilder &b = launch.b;
  auto extent = [&](Value view, int64_t axis) -> Value {
    return ExtentOp::create(b, view, axis);
  };
  place.resize(3);
  for (int64_t axis : {2, 1}) {
    place[axis] = b.rem(number, extent(output, axis));
    number = b.div(number, extent(output, axis));
  }
  place[0] = number;
  SkipUnlessOp::create(b, b.less(number, extent(output, 0)));

  Value tile = place[2];
  rows.batch = place[0];
  span = {nullptr, extent(query, index.queryOffsets ? 0 : 1)};
  if (Value offsets = index.queryOffsets) {
    PackedTile found =
        findPackedTile(b, offsets, span.count, tile, tiling.queries);
    rows.batch = b.select(isSequence(b, offsets, found.batch), found.batch, -1);
    span = found.span;
    tile = found.index;
  }
  span = cutShort(b, span, index.queryLengths, rows.batch);
  rows.firstHead = b.mul(place[1], tiling.heads);
  rows.heads = tiling.heads;
  rows.firstQuery = b.mul(tile, tiling.queries);
  rows.lastQuery =
      b.sub(b.min(b.add(rows.firstQuery, tiling.queries), span.count), 1);
  rows.queries = span.count;
  Value hasWork =
      b.bitAnd(b.less(-1, rows.batch), b.less(rows.firstQuery, span.count));
  rows.keys = b.select(hasWork, findKeys(b, index, key, rows.batch).count, 0);
}

Value RowTileKernel::numberTile(Value query, int64_t queries) {
  return numberRowTile(launch.b, span, rows.batch, query, queries);
}

Value RowTileKernel::finish(Value warpsPerTile) {
  HostBuilder &host = launch.host;
  Value warps = warpsPerTile;
  for (const Size &size : ArrayRef(sizes).drop_back())
    warps = host.createOrFold<arith::MulIOp>(size.value, warps);
  Schedule schedule;
  // A finite mask keeps a block's loads in flight.
  schedule.roles = launch.makeSoleRole("warp", kWarpThreads,
                                       /*registers=*/mask.finite ? 128 : 64);
  Value items =
      host.createOrFold<arith::CeilDivUIOp>(warps, host.index(kWarpsPerGroup));
  return launch.finish(items, schedule).getResult(0);
}
