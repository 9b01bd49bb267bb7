#include "Formula.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::raising;

std::optional<double> Formula::getFloat() const {
  auto constant =
      get<TypedAttr>() ? dyn_cast<FloatAttr>(*get<TypedAttr>()) : nullptr;
  return constant ? std::optional(constant.getValueAsDouble()) : std::nullopt;
}

static bool isCast(const Formula &x) {
  return x.is<arith::ExtFOp, arith::TruncFOp>() &&
         x.type.getIntOrFloatBitWidth() >= 16;
}

std::optional<Formula::Scaled> Formula::getScaled() const {
  const Formula &x = *this;
  if (isCast(x))
    return Scaled{0, 1};
  for (size_t own : {0, 1}) {
    if (!x.is<arith::MulFOp>() && !(x.is<arith::DivFOp>() && own == 0))
      continue;
    if (std::optional<double> constant = x.operands[1 - own].getFloat())
      return Scaled{own, x.is<arith::MulFOp>() ? *constant : 1 / *constant};
  }
  return std::nullopt;
}

Formula Formula::apply(Operation *op, std::vector<Formula> operands) {
  Type type = op->getResult(0).getType();
  auto constants = llvm::map_to_vector(operands, [](const Formula &x) {
    return x.get<TypedAttr>() ? Attribute(*x.get<TypedAttr>()) : Attribute();
  });
  if (TypedAttr constant = fold(op, constants))
    return {constant, type, {}};
  Formula result{op, type, std::move(operands)};
  std::optional<Scaled> scaled = result.getScaled();
  const Dot *dot =
      scaled ? result.operands[scaled->operand].get<Dot>() : nullptr;
  if (dot && std::isnormal(static_cast<float>(dot->factor * scaled->factor)))
    return {Dot{dot->factor * scaled->factor}, type, {}};
  return result;
}
