#include "Functions.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::tile;

static SetVector<Value> getOuterValues(Region &region) {
  SetVector<Value> values;
  getUsedValuesDefinedAbove(region, values);
  return values;
}

static void copyInto(Region &region, Value value) {
  auto b = OpBuilder::atBlockBegin(&region.front());
  replaceAllUsesInRegionWith(
      value, b.clone(*value.getDefiningOp())->getResult(0), region);
}

static LogicalResult sinkInto(Region &region) {
  StringRef name = ScalarFunction(&region.front()).getName();
  while (true) {
    SetVector<Value> outer = getOuterValues(region);
    const Value *scalar = llvm::find_if(
        outer, [](Value value) { return !isa<TensorType>(value.getType()); });
    if (scalar == outer.end())
      return success();
    Operation *op = scalar->getDefiningOp();
    if (!op)
      return emitError(scalar->getLoc(), "a ")
             << name << " cannot capture an argument of type "
             << scalar->getType() << "; pass a tensor of rank 0";
    if (failed(verifyScalarOp(op, name)))
      return failure();
    copyInto(region, *scalar);
    if (op->use_empty())
      op->erase();
  }
}

LogicalResult fa4::sinkScalars(Operation *op) {
  return success(llvm::all_of(op->getRegions(), [](Region &region) {
    return succeeded(sinkInto(region));
  }));
}

void fa4::addCaptures(Launch &launch, ScalarFunction function,
                      Captures &captures) {
  if (function)
    for (Value tensor : getOuterValues(*function.getBody().getParent()))
      if (!captures.contains(tensor))
        captures[tensor] = launch.addInput(tensor);
}

/// Views take i32 indices. A greater one becomes -1, which is in no view.
static Value narrowIndex(ScalarBuilder &b, Value index) {
  Value narrow = b.createOrFold<arith::IndexCastOp>(b.getI32Type(), index);
  if (auto cast = index.getDefiningOp<arith::IndexCastOp>();
      cast && cast.getIn().getType().getIntOrFloatBitWidth() <= 32)
    return narrow;
  Value fits =
      b.below(index, Value(arith::ConstantIndexOp::create(b, INT32_MAX)));
  return b.select(fits, narrow, -1);
}

static Value read(ScalarBuilder &b, tensor::ExtractOp op, Value view,
                  const IRMapping &values) {
  auto indices = llvm::map_to_vector(op.getIndices(), [&](Value index) {
    return narrowIndex(b, values.lookup(index));
  });
  Value zero = arith::ConstantOp::create(
      b, b.getZeroAttr(getViewType(view).getElementType()));
  Value element = LoadScalarOp::create(b, view, indices, zero);
  return op.getType().isInteger(1) ? b.differ(element, zero) : element;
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
  if (function.isScore())
    values.map(function.getScore(), point.score);
  for (Operation *op : llvm::reverse(slice)) {
    ScalarBuilder here(op->getLoc(), b);
    Value result;
    if (isa<QueryOffsetOp>(op)) {
      result = point.queryOffset;
    } else if (auto extract = dyn_cast<tensor::ExtractOp>(op)) {
      result = read(here, extract, captures.at(extract.getTensor()), values);
    } else if (auto dim = dyn_cast<tensor::DimOp>(op)) {
      Value extent = ExtentOp::create(here, captures.at(dim.getSource()),
                                      dim.getConstantIndex().value_or(0));
      result = arith::IndexCastOp::create(here, dim.getType(), extent);
    } else {
      result = here.clone(*op, values)->getResult(0);
      guardDivision(result.getDefiningOp());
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
