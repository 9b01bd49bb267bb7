#include "Forward/Loop.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::tile;

static WeightFormat describe(Type weights, const AttentionInputs &inputs) {
  WeightFormat format{weights};
  format.isNarrowed = weights.isF16() &&
                      getViewType(inputs.query.data).getElementType().isBF16();
  return format;
}

AttentionLoop::AttentionLoop(ScalarBuilder &b, const AttentionInputs &inputs,
                             const Tiling &tiling, const WorkItem &item,
                             QueryRows &rows, Type weights)
    : b(b), item(item), rows(rows), loader(b, inputs, tiling, item, rows),
      scores(b, inputs, tiling, item, rows, loader),
      product(inputs.valueGroups
                  ? ValueProduct::byGroups(b, inputs, item, loader, scores)
                  : ValueProduct::byKeys(b, loader, describe(weights, inputs))),
      softmax(b, tiling.rows, scores.getFactor(), product->getWeightFormat()),
      dropout(b, inputs.seed, inputs.dropoutP) {}

Accumulated AttentionLoop::build(RankedTensorType outputType) {
  OnlineSoftmax::State state = softmax.begin();
  Value output = BroadcastOp::create(b, outputType, b.f32(0));
  Value tiles = TripCountOp::create(b, scores.countTiles());
  Value zero = b.i32(0), one = b.i32(1);
  SmallVector<Value> initial = state.getValues();
  initial.push_back(output);
  auto loop = scf::ForOp::create(b, zero, tiles, one, initial);

  b.setInsertionPointToStart(loop.getBody());
  ValueRange carried = loop.getRegionIterArgs();
  scf::YieldOp::create(b, visit(OnlineSoftmax::State::of(carried.drop_back()),
                                carried.back(), loop.getInductionVar()));

  b.setInsertionPointAfter(loop);
  ValueRange results = loop.getResults();
  return {softmax.finish(OnlineSoftmax::State::of(results.drop_back())),
          results.back(),
          b.createOrFold<arith::MulFOp>(product->getScale(tiles),
                                        b.f32(dropout.getScale()))};
}

/// Adds one tile of keys to the state and to the unnormalized output.
SmallVector<Value> AttentionLoop::visit(const OnlineSoftmax::State &old,
                                        Value output, Value iteration) {
  Value firstKey = scores.findFirstKey(iteration);
  OnlineSoftmax::Step step =
      softmax.update(old, scores.compute(iteration, firstKey));
  Value weights = dropout.apply(
      b, step.weights,
      {item.batch, item.head, rows.countQueries(b.i32(0)), firstKey});
  output =
      product->accumulate(output, step.decay, weights, {iteration, firstKey});
  SmallVector<Value> next = step.next.getValues();
  next.push_back(output);
  return next;
}
