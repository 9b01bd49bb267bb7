#include "Kernel/Functions.h"

#include "fa4/Dialect/FA4/Analysis/Ranges.h"
#include "fa4/Dialect/FA4/Transforms/Captures.h"
#include "fa4/Dialect/FA4/Transforms/RegionArithmetic.h"
#include "fa4/Dialect/Tile/IR/MapHints.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::tile;

void fa4::addCaptures(Launch &launch, ScalarFunction function,
                      Captures &captures) {
  if (function)
    for (Value tensor : getOuterValues(*function.getBody().getParent()))
      if (!captures.contains(tensor))
        captures[tensor] = launch.addInput(tensor);
}

Value fa4::narrowIndex(ScalarBuilder &b, Value index) {
  Value narrow = b.createOrFold<arith::IndexCastOp>(b.getI32Type(), index);
  if (auto cast = index.getDefiningOp<arith::IndexCastOp>();
      cast && cast.getIn().getType().getIntOrFloatBitWidth() <= 32)
    return narrow;
  Value fits =
      b.below(index, Value(arith::ConstantIndexOp::create(b, INT32_MAX)));
  return b.select(fits, narrow, -1);
}

TiledRead fa4::loadTile(ScalarBuilder &b, StringRef anchor, Operation *read,
                        RankedTensorType scores, ValueRange first,
                        const Captures &captures) {
  if (!read)
    return {};
  auto extract = cast<tensor::ExtractOp>(read);
  ScalarFunction function(read->getBlock());
  Point point{first[0], first[1], first[2], first[3], nullptr, nullptr};
  auto indices = llvm::map_to_vector(extract.getIndices(), [&](Value index) {
    return narrowIndex(b, evaluate(b, function, index, point, captures));
  });
  Value view = captures.at(extract.getTensor());
  auto load =
      LoadOp::create(b, scores.clone(getViewType(view).getElementType()),
                     anchor, view, indices, getViewType(view).getRank() - 2,
                     /*valid=*/nullptr, /*aligned=*/true);
  // No other work item wants the same tile soon.
  load.setEvict(Eviction::First);
  return {read, load};
}

/// `element` is null unless it has been loaded already.
static Value read(ScalarBuilder &b, tensor::ExtractOp op, Value view,
                  const IRMapping &values, Value element) {
  auto indices = llvm::map_to_vector(op.getIndices(), [&](Value index) {
    return narrowIndex(b, values.lookup(index));
  });
  Value zero = arith::ConstantOp::create(
      b, b.getZeroAttr(getViewType(view).getElementType()));
  if (!element)
    element = LoadScalarOp::create(b, view, indices, zero);
  return op.getType().isInteger(1) ? b.differ(element, zero) : element;
}

/// The conversions of a `score_mod` that may have `kConvertsInPartsAttrName`.
static DenseSet<Operation *> findLooseConversions(ScalarFunction function) {
  auto ops = function.getBody().without_terminator();
  DenseSet<Value> ofScore = {function.getScore()}, decisive;
  for (Operation &op : ops)
    if (llvm::any_of(op.getOperands(),
                     [&](Value x) { return ofScore.contains(x); }))
      ofScore.insert(op.getResult(0));

  Ranges ranges(function);
  IntRange room = getRange(INT32_MIN + kMaxAddend, INT32_MAX - kMaxAddend);
  DenseSet<Operation *> loose;
  for (Operation &op : llvm::reverse(ops)) {
    Value result = op.getResult(0);
    // What meets the score is inexact anyway. Before that, an ulp can tip a
    // comparison or a rounding.
    if (ofScore.contains(result))
      continue;
    if (decisive.contains(result) || !isa<FloatType>(result.getType()) ||
        isa<math::FloorOp, math::CeilOp, math::TruncOp, math::RoundEvenOp,
            arith::RemFOp, arith::ExtFOp>(op))
      decisive.insert_range(op.getOperands());
    else if (isa<arith::SIToFPOp>(op) &&
             room.contains(ranges.get(op.getOperand(0))))
      loose.insert(&op);
  }
  return loose;
}

Value fa4::evaluate(ScalarBuilder &b, ScalarFunction function, Value wanted,
                    const Point &point, const Captures &captures) {
  DenseSet<Value> needed = {wanted};
  SmallVector<Operation *> slice;
  for (Operation &op : llvm::reverse(function.getBody().without_terminator())) {
    if (needed.contains(op.getResult(0))) {
      needed.insert_range(op.getOperands());
      slice.push_back(&op);
    }
  }

  IRMapping values;
  values.map(function.getIndices(),
             ArrayRef<Value>{point.batch, point.head, point.query, point.key});
  DenseSet<Operation *> loose;
  if (function.isScore()) {
    values.map(function.getScore(), point.score);
    loose = findLooseConversions(function);
  }
  for (Operation *op : llvm::reverse(slice)) {
    ScalarBuilder here(op->getLoc(), b);
    Value result;
    if (isa<QueryOffsetOp>(op)) {
      result = point.queryOffset;
    } else if (auto extract = dyn_cast<tensor::ExtractOp>(op)) {
      result = read(here, extract, captures.at(extract.getTensor()), values,
                    op == point.loaded.op ? point.loaded.value : nullptr);
    } else if (auto dim = dyn_cast<tensor::DimOp>(op)) {
      Value extent = ExtentOp::create(here, captures.at(dim.getSource()),
                                      dim.getConstantIndex().value_or(0));
      result = arith::IndexCastOp::create(here, dim.getType(), extent);
    } else {
      auto operands = llvm::map_to_vector(op->getOperands(), [&](Value x) {
        return values.lookupOrDefault(x);
      });
      // All kernels must agree on a mask. The GPU has no functions for f64.
      bool reproducible =
          !function.isScore() || op->getResult(0).getType().isF64();
      result = buildRegionOp(here, op, operands, reproducible);
      if (loose.contains(op))
        result.getDefiningOp()->setAttr(kConvertsInPartsAttrName,
                                        b.getUnitAttr());
    }
    values.map(op->getResult(0), result);
  }
  return values.lookup(wanted);
}

Value fa4::buildMap(
    ScalarBuilder &b, ArrayRef<int64_t> shape, ArrayRef<Value> inputs,
    function_ref<Value(ArrayRef<Value> scalars, Value column)> body,
    StringRef anchor) {
  auto map = MapOp::create(b, b.getI32Type(),
                           anchor.empty() ? nullptr : b.getStringAttr(anchor),
                           ValueRange());
  Region &region = map.getRegion();
  OpBuilder::InsertionGuard guard(b);
  Block *block = b.createBlock(&region, {}, b.getI32Type(), b.getLoc());
  auto take = [&](Value input, Type type) -> Value {
    map.getInputsMutable().append(input);
    return block->addArgument(type, b.getLoc());
  };
  auto scalars = llvm::map_to_vector(inputs, [&](Value input) {
    return input && isTile(input)
               ? take(input, getTileType(input).getElementType())
               : input;
  });
  Value result = body(scalars, block->getArgument(0));
  MapYieldOp::create(b, result);
  map.getResult().setType(shape.empty()
                              ? result.getType()
                              : RankedTensorType::get(shape, result.getType()));

  for (Value outer : getOuterValues(region)) {
    if (outer.getDefiningOp<arith::ConstantOp>())
      copyInto(region, outer);
    else
      replaceAllUsesInRegionWith(outer, take(outer, outer.getType()), region);
  }
  return map;
}
