// Wraps an op on tensors in one on buffers.

#include "fa4/Dialect/FA4/Transforms/Interfaces.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::fa4;

namespace {
class Wrapper {
public:
  Wrapper(OpBuilder &outside, Location loc,
          function_ref<Value(Value)> getBuffer)
      : outside(outside), inside(loc, loc.getContext()), getBuffer(getBuffer) {
    inside.createBlock(&body);
  }

  OnBuffersOp wrap(Operation *op) {
    SetVector<Value> needed(llvm::from_range, op->getOperands());
    getUsedValuesDefinedAbove(op->getRegions(), needed);
    IRMapping values;
    for (Value value : needed) {
      bool fuses = isa<AttentionOp>(op) &&
                   llvm::is_contained(op->getOperands().take_front(3), value);
      values.map(value, isa<ShapedType>(value.getType()) ? take(value, fuses)
                                                         : takeScalar(value));
    }
    if (llvm::is_contained(buffers, Value()))
      return nullptr;

    Operation *copy = inside.clone(*op, values);
    readTensors(copy);
    SmallVector<Value> results;
    SmallVector<Type> types;
    for (auto [result, own] : llvm::zip(op->getResults(), copy->getResults())) {
      if (result.use_empty())
        continue;
      auto type = cast<ShapedType>(own.getType());
      results.push_back(own);
      types.push_back(MemRefType::get(type.getShape(), type.getElementType()));
    }
    ReturnOp::create(inside, results);
    auto wrapper = OnBuffersOp::create(outside, op->getLoc(), types, buffers);
    wrapper.getBody().takeBody(body);
    return wrapper;
  }

private:
  Value addArgument(Value buffer, ShapedType type) {
    Type tensor = RankedTensorType::get(type.getShape(), type.getElementType());
    for (auto [known, argument] : llvm::zip(buffers, body.getArguments()))
      if (known == buffer && argument.getType() == tensor)
        return argument;
    buffers.push_back(buffer);
    return body.addArgument(tensor, inside.getLoc());
  }

  Value copyDequantize(DequantizeOp op, function_ref<Value(Value)> getOperand) {
    IRMapping values;
    for (Value operand : op->getOperands())
      values.map(operand, getOperand(operand));
    return inside.clone(*op, values)->getResult(0);
  }

  /// With `fuses`, takes the codes of what is dequantized.
  Value take(Value value, bool fuses) {
    if (auto op = value.getDefiningOp<DequantizeOp>(); op && fuses)
      return copyDequantize(op,
                            [&](Value x) { return take(x, /*fuses=*/false); });
    Value buffer = isa<TensorType>(value.getType()) ? getBuffer(value) : value;
    auto earlier =
        buffer && fuses ? buffer.getDefiningOp<OnBuffersOp>() : nullptr;
    // Any later tensor in that buffer has been changed in place.
    if (earlier && earlier->getNextNode() != value.getDefiningOp())
      earlier = nullptr;
    auto op = earlier
                  ? dyn_cast<DequantizeOp>(earlier.getBody().front().front())
                  : nullptr;
    if (!op ||
        earlier.getBody().front().back().getOperands() != op->getResults())
      return addArgument(buffer, cast<ShapedType>(value.getType()));
    return copyDequantize(op, [&](Value x) {
      return addArgument(
          earlier.getOperand(cast<BlockArgument>(x).getArgNumber()),
          cast<ShapedType>(x.getType()));
    });
  }

  Value takeScalar(Value value) {
    if (Operation *op = value.getDefiningOp();
        op && op->hasTrait<OpTrait::ConstantLike>())
      return inside.clone(*op)->getResult(0);
    Location loc = value.getLoc();
    if (value.getType().isIndex()) {
      Value word =
          arith::IndexCastOp::create(outside, loc, outside.getI64Type(), value);
      return arith::IndexCastOp::create(inside, value.getType(),
                                        takeScalar(word));
    }
    auto type = MemRefType::get({}, value.getType());
    Value buffer = memref::AllocOp::create(outside, loc, type);
    memref::StoreOp::create(outside, loc, value, buffer);
    return tensor::ExtractOp::create(inside, addArgument(buffer, type),
                                     ValueRange());
  }

  /// Undoes the bufferization of what the op's regions capture.
  static void readTensors(Operation *op) {
    IRRewriter rewriter(op->getContext());
    op->walk([&](Operation *inner) {
      rewriter.setInsertionPoint(inner);
      if (isa<memref::LoadOp>(inner))
        rewriter.replaceOpWithNewOp<tensor::ExtractOp>(
            inner, inner->getOperand(0), inner->getOperands().drop_front());
      else if (isa<memref::DimOp>(inner))
        rewriter.replaceOpWithNewOp<tensor::DimOp>(inner, inner->getOperand(0),
                                                   inner->getOperand(1));
    });
  }

  OpBuilder &outside;
  ImplicitLocOpBuilder inside;
  function_ref<Value(Value)> getBuffer;
  Region body;
  SmallVector<Value> buffers;
};
} // namespace

OnBuffersOp fa4::buildOnBuffers(OpBuilder &b, Operation *op,
                                function_ref<Value(Value)> getBuffer) {
  return Wrapper(b, op->getLoc(), getBuffer).wrap(op);
}
