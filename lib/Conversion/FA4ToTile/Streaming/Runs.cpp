#include "Streaming/Runs.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::tile;

/// Kernels count runs in 32 bits, and round the count up to whole tiles.
constexpr int64_t kMaxRuns = (int64_t{1} << 32) - kMaxTileExtent;

SmallVector<Value> Runs::getOuterExtents(ScalarBuilder &b, Value view) {
  ViewType type = getViewType(view);
  return llvm::map_to_vector(
      llvm::seq(type.getRank() - 1),
      [&](int64_t axis) -> Value { return ExtentOp::create(b, view, axis); });
}

void Runs::countItems(const Shape &shape) {
  HostBuilder &host = launch.host;
  Value runs = host.index(shape.runsPerRow), groups = host.index(1);
  for (auto [axis, size] : llvm::enumerate(shape.outer)) {
    Value &product = shape.perHead && axis != 1 ? groups : runs;
    product = host.createOrFold<arith::MulIOp>(size.value, product);
  }
  host.require({runs, "the count of runs of channels"},
               {host.createOrFold<arith::MinUIOp>(runs, host.index(kMaxRuns)),
                "at most the limit"});
  Value tiles = host.createOrFold<arith::CeilDivUIOp>(runs, host.index(rows));
  tiles = host.createOrFold<arith::MaxUIOp>(tiles, host.index(1));
  items = host.createOrFold<arith::MulIOp>(tiles, groups);
}

Runs::Runs(Launch &launch, const Shape &shape, ArrayRef<Value> extents,
           int64_t rows)
    : launch(launch), b(launch.b), rows(rows) {
  countItems(shape);
  Value item = WorkItemOp::create(b);
  if (shape.perHead) {
    Value tiles =
        b.max(b.ceilDiv(b.mul(extents[1], shape.runsPerRow), rows), 1);
    Value rest = b.div(item, extents[2]);
    Value batch = b.div(rest, tiles);
    group = {batch, b.rem(item, extents[2])};
    item = b.rem(rest, tiles);
  }
  first = b.mul(item, rows);

  // What is left for the outermost axis may be past its end.
  Value rest =
      IotaOp::create(b, RankedTensorType::get({rows}, b.getI32Type()), first);
  auto peel = [&](ScalarBuilder::Int extent) {
    Value divisor = splat(b.max(extent, 1));
    indices.push_back(arith::RemUIOp::create(b, rest, divisor));
    rest = arith::DivUIOp::create(b, rest, divisor);
  };
  if (shape.perHead) {
    peel(shape.runsPerRow);
    indices.append({splat(group[1]), rest, splat(group[0])});
  } else {
    if (!extents.empty()) {
      peel(shape.runsPerRow);
      for (Value extent : llvm::reverse(extents.drop_front()))
        peel(extent);
    }
    indices.push_back(rest);
  }
  std::reverse(indices.begin(), indices.end());
}

Value Runs::splat(Value scalar) {
  return BroadcastOp::create(b, RankedTensorType::get({rows}, scalar.getType()),
                             scalar);
}

Value Runs::splat(Value scalar, Value like) {
  return BroadcastOp::create(b, like.getType(), scalar);
}

Value Runs::zeros(int64_t columns) {
  return BroadcastOp::create(
      b, RankedTensorType::get({rows, columns}, b.getF32Type()), b.f32(0));
}

Value Runs::gather(StringRef anchor, Value view, int64_t columns,
                   ArrayRef<Value> indices, bool aligned) {
  ViewType type = getViewType(view);
  return GatherOp::create(
      b, RankedTensorType::get({rows, columns}, type.getElementType()), anchor,
      view, indices.take_back(type.getRank()), aligned);
}

Value Runs::gatherValues(StringRef anchor, Value view, int64_t columns,
                         ArrayRef<Value> indices) {
  return widen(gather(anchor, view, columns, indices));
}

Value Runs::widen(Value tile) {
  RankedTensorType wide = getTileType(tile).clone(b.getF32Type());
  return tile.getType() == wide ? tile
                                : ConvertOp::create(b, wide, nullptr, tile);
}

Value Runs::gatherEach(StringRef anchor, Value view, ArrayRef<Value> indices) {
  ViewType type = getViewType(view);
  return GatherOp::create(
      b, RankedTensorType::get({rows}, type.getElementType()), anchor, view,
      indices.take_back(type.getRank()), /*aligned=*/false);
}

RankedTensorType Runs::getRunType(Value view, int64_t runsPerRow) const {
  ViewType type = getViewType(view);
  return RankedTensorType::get({rows, type.getShape().back() / runsPerRow},
                               type.getElementType());
}

Value Runs::keepIf(Value condition, Value index) {
  return arith::SelectOp::create(b, condition, index, splat(b.i32(-1)));
}

Value Runs::repeat(Value count, Value initial,
                   function_ref<Value(Value carried, Value i)> step) {
  auto stepAll = [&](ValueRange carried, Value i) {
    return SmallVector<Value>{step(carried[0], i)};
  };
  return repeatAll(count, initial, stepAll)[0];
}

ValueRange Runs::repeatAll(
    Value count, ValueRange initial,
    function_ref<SmallVector<Value>(ValueRange carried, Value i)> step) {
  Value trips = TripCountOp::create(b, count);
  Value zero = b.i32(0), one = b.i32(1);
  auto loop = scf::ForOp::create(b, zero, trips, one, initial);
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(loop.getBody());
  scf::YieldOp::create(b,
                       step(loop.getRegionIterArgs(), loop.getInductionVar()));
  return loop.getResults();
}

ScatterOp Runs::scatter(StringRef anchor, Value tile, Value view,
                        ArrayRef<Value> indices, bool aligned) {
  return ScatterOp::create(b, anchor, tile, view, indices, aligned);
}

host::LaunchOp Runs::finish(int64_t registers) {
  Schedule schedule;
  schedule.roles = launch.makeSoleRole("stream", kThreads, registers);
  return launch.finish(items, schedule);
}
