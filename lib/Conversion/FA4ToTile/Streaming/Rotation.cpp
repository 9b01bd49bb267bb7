#include "Streaming/Rotation.h"

#include "Kernel/Functions.h"
#include "Streaming/Streaming.h"

#include <cmath>

using namespace mlir;
using namespace mlir::fa4;

Rotation::Rotation(Launch &launch, RotateOp op) : op(op) {
  HostBuilder &host = launch.host;
  SmallVector<Size> outer = host.getOuterSizes(op.getSource(), "the source");
  host.require(op.getPositions(), "the positions", ArrayRef(outer).drop_back());
  Size table[] = {host.size(op.getCos(), 0, "the length of cos"),
                  {host.index(op.getPairs()), "the pairs of cos"}};
  host.require(op.getSin(), "sin", table);
  source = launch.addInput(op.getSource());
  cos = launch.addInput(op.getCos());
  sin = launch.addInput(op.getSin());
  positions = launch.addInput(op.getPositions());
}

/// An element as f32, or NaN if it is out of range.
static Value load(ScalarBuilder &b, Value view, ValueRange indices) {
  Type element = tile::getViewType(view).getElementType();
  Value value = tile::LoadScalarOp::create(
      b, view, indices,
      arith::ConstantOp::create(b, b.getFloatAttr(element, NAN)));
  return element.isF32() ? value
                         : arith::ExtFOp::create(b, b.getF32Type(), value);
}

Value Rotation::rotate(ScalarBuilder &b, SmallVector<Value> at,
                       Value position) {
  Value channel = at.back(), own = load(b, source, at);
  int64_t pairs = op.getPairs(), apart = op.getInterleaved() ? 1 : pairs;
  Value isFirst = b.equal(b.rem(b.div(channel, apart), 2), 0);
  Value pair = op.getInterleaved() ? b.div(channel, 2) : b.rem(channel, pairs);
  at.back() = b.add(channel, b.select(isFirst, apart, -apart));
  Value across = arith::MulFOp::create(b, load(b, source, at),
                                       load(b, sin, {position, pair}));
  across = b.select(isFirst, Value(arith::NegFOp::create(b, across)), across);
  Value along = arith::MulFOp::create(b, own, load(b, cos, {position, pair}));
  return b.select(b.less(channel, 2 * pairs),
                  Value(arith::AddFOp::create(b, along, across)), own);
}

/// The other channel of a pair may be in any run, so elements are loaded one by
/// one. The cache serves nearly all of those loads.
Value Rotation::gather(ScalarBuilder &b, Runs &runs, int64_t columns) {
  auto each = [&](ArrayRef<Value> indices, Value column) {
    SmallVector<Value> at(indices);
    at.back() = b.add(b.mul(at.back(), columns), column);
    Value position = tile::LoadScalarOp::create(
        b, positions, indices.drop_back(2), b.i32(-1));
    return rotate(b, at, position);
  };
  Value exact = buildMap(b, {Runs::kThreads, columns}, runs.indices, each);
  return tile::ConvertOp::create(
      b, tile::getTileType(exact).clone(op.getType().getElementType()), nullptr,
      exact);
}

LogicalResult fa4::tileRotate(RotateOp op, SymbolTable &kernels) {
  Launch launch(op, "rotate", kernels);
  Rotation rotation(launch, op);
  SmallVector<Size> outer =
      launch.host.getOuterSizes(op.getSource(), "the source");
  Value result = launch.addOutput(op.getType(), "the result", outer);

  ScalarBuilder &b = launch.b;
  int64_t count = op.getType().getShape().back() / tile::kColumnGroup;
  Runs runs(launch, {outer, count, /*perHead=*/false},
            Runs::getOuterExtents(b, rotation.source), Runs::kThreads);
  runs.scatter("result", rotation.gather(b, runs, tile::kColumnGroup), result,
               runs.indices);
  op->replaceAllUsesWith(runs.finish(/*registers=*/64));
  op.erase();
  return success();
}
