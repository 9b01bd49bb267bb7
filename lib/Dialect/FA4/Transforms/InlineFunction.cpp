#include "InlineFunction.h"

#include "fa4/Dialect/FA4/IR/FA4.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace mlir::fa4;

static Value readOrZero(ReferenceBuilder &b, Value tensor, ValueRange indices) {
  Value isInside = arith::ConstantOp::create(b, b.getBoolAttr(true));
  for (auto [index, size] : llvm::zip(indices, b.getSizes(tensor)))
    isInside =
        arith::AndIOp::create(b, isInside, b.isBelow(index, b.index(size)));
  Type element = cast<ShapedType>(tensor.getType()).getElementType();
  Value zero = arith::ConstantOp::create(b, b.getZeroAttr(element));
  return b.onlyIf(isInside, [&] { return b.read(tensor, indices); }, zero);
}

/// A CPU traps on the quotients that do not exist. Those divide by 1 instead.
static void guardDivision(ReferenceBuilder &b, Operation *op) {
  bool isSigned = isa<arith::DivSIOp, arith::RemSIOp, arith::FloorDivSIOp,
                      arith::CeilDivSIOp>(op);
  if (!isSigned &&
      !isa<arith::DivUIOp, arith::RemUIOp, arith::CeilDivUIOp>(op))
    return;
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPoint(op);
  Value dividend = op->getOperand(0), divisor = op->getOperand(1);
  Type type = divisor.getType();
  unsigned bits = type.isIndex() ? 64 : type.getIntOrFloatBitWidth();
  auto constant = [&](const APInt &n) -> Value {
    return arith::ConstantOp::create(b, b.getIntegerAttr(type, n));
  };
  auto is = [&](Value x, const APInt &n) -> Value {
    return arith::CmpIOp::create(b, arith::CmpIPredicate::eq, x, constant(n));
  };
  Value traps = is(divisor, APInt::getZero(bits));
  if (isSigned) {
    Value isLeast = is(dividend, APInt::getSignedMinValue(bits));
    Value overflows =
        arith::AndIOp::create(b, isLeast, is(divisor, APInt::getAllOnes(bits)));
    traps = arith::OrIOp::create(b, traps, overflows);
  }
  op->setOperand(
      1, arith::SelectOp::create(b, traps, constant(APInt(bits, 1)), divisor));
}

Value fa4::inlineFunction(ReferenceBuilder &b, ScalarFunction function,
                          ValueRange arguments, Value queryOffset) {
  IRMapping values;
  values.map(function.getBody().getArguments(), arguments);
  for (Operation &op : function.getBody().without_terminator()) {
    if (isa<QueryOffsetOp>(op)) {
      values.map(op.getResult(0), queryOffset);
    } else if (auto read = dyn_cast<tensor::ExtractOp>(op)) {
      auto indices = llvm::map_to_vector(
          read.getIndices(), [&](Value i) { return values.lookupOrDefault(i); });
      values.map(read.getResult(), readOrZero(b, read.getTensor(), indices));
    } else {
      guardDivision(b, b.clone(op, values));
    }
  }
  return values.lookupOrDefault(function.getResult());
}
