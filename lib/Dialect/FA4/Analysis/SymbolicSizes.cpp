#include "fa4/Dialect/FA4/Analysis/SymbolicSizes.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::fa4;

Value fa4::findReshapedSize(TensorAxis axis) {
  auto reshape = axis.tensor.getDefiningOp<tensor::ReshapeOp>();
  auto shape = reshape
                   ? reshape.getShape().getDefiningOp<tensor::FromElementsOp>()
                   : nullptr;
  return shape ? shape.getElements()[axis.number] : Value();
}

/// Goes through the ops in order, so that no recursion is deep.
void SymbolicSizes::learnOnce() {
  SmallVector<Block *> blocks;
  for (Block *inner = std::exchange(block, nullptr); inner;) {
    blocks.push_back(inner);
    Operation *parent = inner->getParentOp();
    bool seesOut = parent && !parent->hasTrait<OpTrait::IsIsolatedFromAbove>();
    inner = seesOut ? parent->getBlock() : nullptr;
  }
  for (Block *outer : llvm::reverse(blocks)) {
    for (Operation &op : *outer) {
      for (Value result : op.getResults()) {
        if (result.getType().isIntOrIndex())
          get(result);
        if (auto type = dyn_cast<RankedTensorType>(result.getType()))
          for (int64_t axis : llvm::seq(type.getRank()))
            get({result, axis});
      }
      auto check = dyn_cast<cf::AssertOp>(op);
      auto equal =
          check ? check.getArg().getDefiningOp<arith::CmpIOp>() : nullptr;
      if (equal && equal.getPredicate() == arith::CmpIPredicate::eq)
        equate(get(equal.getLhs()), get(equal.getRhs()));
    }
  }
}

void SymbolicSizes::equate(const Polynomial &x, const Polynomial &y) {
  Polynomial gap = x - y;
  for (const auto &[monomial, coefficient] : llvm::reverse(gap.terms)) {
    if (monomial.size() != 1)
      continue;
    unsigned number = monomial.front();
    Polynomial rest = Polynomial::ofUnknown(number) * coefficient - gap;
    std::optional<Polynomial> value =
        (coefficient > 0 ? rest : rest * -1).divide(std::abs(coefficient));
    auto recurs = [&](const auto &term) {
      return llvm::is_contained(term.first, number);
    };
    // A size must stay known not to be negative.
    if (value && llvm::none_of(value->terms, recurs) &&
        (!unknowns[number].isSize || isNonNegative(*value))) {
      unknowns[number].value = value;
      return;
    }
  }
}

Polynomial SymbolicSizes::substitute(const Polynomial &x) const {
  Polynomial sum;
  for (const auto &[monomial, coefficient] : x.terms) {
    Polynomial product = coefficient;
    for (unsigned number : monomial) {
      const std::optional<Polynomial> &value = unknowns[number].value;
      product = product *
                (value ? substitute(*value) : Polynomial::ofUnknown(number));
    }
    sum = sum + product;
  }
  return sum;
}

bool SymbolicSizes::isNonNegative(const Polynomial &x) const {
  return llvm::all_of(x.terms, [&](const auto &term) {
    return term.second > 0 && llvm::all_of(term.first, [&](unsigned number) {
             return unknowns[number].isSize;
           });
  });
}

std::optional<bool> SymbolicSizes::isLess(const Polynomial &x,
                                          const Polynomial &y) const {
  if (isNonNegative(x - y))
    return false;
  return isNonNegative(y - x - 1) ? std::optional(true) : std::nullopt;
}

Polynomial SymbolicSizes::get(TensorAxis axis) {
  int64_t size =
      cast<ShapedType>(axis.tensor.getType()).getDimSize(axis.number);
  return ShapedType::isStatic(size) ? size : lookUp(axis.tensor, axis.number);
}

Polynomial SymbolicSizes::get(OpFoldResult integer) {
  if (auto constant = dyn_cast<Attribute>(integer))
    return cast<IntegerAttr>(constant).getInt();
  return lookUp(cast<Value>(integer), -1);
}

Polynomial SymbolicSizes::lookUp(Value value, int64_t axis) {
  if (block)
    learnOnce();
  if (auto found = known.find({value, axis}); found != known.end())
    return substitute(found->second);
  std::optional<Polynomial> derived;
  if (Operation *op = value.getDefiningOp())
    derived = axis < 0 ? deriveInteger(op) : deriveSize({value, axis});
  if (!derived || !derived->isSmall()) {
    derived = Polynomial::ofUnknown(unknowns.size());
    unknowns.push_back({axis >= 0, std::nullopt});
  }
  return known[{value, axis}] = *derived;
}

std::optional<Polynomial> SymbolicSizes::deriveSize(TensorAxis axis) {
  auto result = cast<OpResult>(axis.tensor);
  int64_t number = axis.number;
  if (TensorAxis source = findSourceAxis(result, number); source.tensor)
    return get(source);
  if (Value size = findReshapedSize(axis))
    return get(size);
  using Result = std::optional<Polynomial>;
  return TypeSwitch<Operation *, Result>(result.getOwner())
      .Case([&](tensor::EmptyOp op) { return get(op.getDynamicSize(number)); })
      .Case([&](tensor::ExpandShapeOp op) {
        return get(op.getMixedOutputShape()[number]);
      })
      .Case([&](tensor::CastOp op) {
        return op.getSource().getType().hasRank()
                   ? Result(get({op.getSource(), number}))
                   : std::nullopt;
      })
      .Case([&](tensor::ExtractSliceOp op) {
        auto kept = llvm::to_vector(op.getDroppedDims().flip().set_bits());
        return get(op.getMixedSizes()[kept[number]]);
      })
      .Case([&](tensor::CollapseShapeOp op) {
        Polynomial product = 1;
        ReassociationIndices group = op.getReassociationIndices()[number];
        for (int64_t part : group)
          product = product * get({op.getSrc(), part});
        return product;
      })
      .Case([&](tensor::ConcatOp op) {
        Polynomial sum;
        bool isJoined = static_cast<int64_t>(op.getDim()) == number;
        for (Value part :
             op.getInputs().take_front(isJoined ? op.getInputs().size() : 1))
          sum = sum + get({part, number});
        return sum;
      })
      .Case([&](DestinationStyleOpInterface op) {
        return get({op.getTiedOpOperand(result)->get(), number});
      })
      .Default([&](Operation *op) -> Result {
        if (!op->hasTrait<OpTrait::Elementwise>() ||
            !isa<RankedTensorType>(op->getOperands().back().getType()))
          return std::nullopt;
        return get({op->getOperands().back(), number});
      });
}

std::optional<Polynomial> SymbolicSizes::evaluate(AffineExpr expression,
                                                  AffineMap map,
                                                  ValueRange operands) {
  if (auto constant = dyn_cast<AffineConstantExpr>(expression))
    return constant.getValue();
  if (auto dim = dyn_cast<AffineDimExpr>(expression))
    return get(operands[dim.getPosition()]);
  if (auto symbol = dyn_cast<AffineSymbolExpr>(expression))
    return get(operands[map.getNumDims() + symbol.getPosition()]);
  auto binary = cast<AffineBinaryOpExpr>(expression);
  std::optional<Polynomial> x = evaluate(binary.getLHS(), map, operands),
                            y = evaluate(binary.getRHS(), map, operands);
  if (!x || !y || binary.getKind() == AffineExprKind::Mod)
    return std::nullopt;
  if (binary.getKind() == AffineExprKind::Add)
    return *x + *y;
  return binary.getKind() == AffineExprKind::Mul ? *x * *y : x->divide(*y);
}

/// Sizes fit these, so arithmetic on them does not wrap.
static bool holdsSizes(Type type) {
  return type.isIndex() || type.isInteger(32) || type.isInteger(64);
}

std::optional<Polynomial> SymbolicSizes::deriveInteger(Operation *op) {
  using Result = std::optional<Polynomial>;
  if (op->getNumResults() != 1)
    return std::nullopt;
  Type type = op->getResult(0).getType();
  auto operand = [&](unsigned number) { return get(op->getOperand(number)); };
  if (APInt value; matchPattern(op->getResult(0), m_ConstantInt(&value)))
    return type.isInteger(1) ? value.isOne() : value.trySExtValue();
  if (auto compare = dyn_cast<arith::CmpIOp>(op)) {
    using Predicate = arith::CmpIPredicate;
    Predicate predicate = compare.getPredicate();
    bool isBelow = predicate == Predicate::slt || predicate == Predicate::sge;
    bool isAbove = predicate == Predicate::sgt || predicate == Predicate::sle;
    if (!holdsSizes(compare.getLhs().getType()) || !(isBelow || isAbove))
      return std::nullopt;
    std::optional<bool> holds =
        isLess(operand(isBelow ? 0 : 1), operand(isBelow ? 1 : 0));
    bool isStrict = predicate == Predicate::slt || predicate == Predicate::sgt;
    return holds ? Result(*holds == isStrict) : std::nullopt;
  }
  if (!holdsSizes(type))
    return std::nullopt;
  return TypeSwitch<Operation *, Result>(op)
      .Case([&](tensor::DimOp dim) -> Result {
        auto source = dyn_cast<RankedTensorType>(dim.getSource().getType());
        int64_t axis = dim.getConstantIndex().value_or(-1);
        if (!source || axis < 0 || axis >= source.getRank())
          return std::nullopt;
        return get({dim.getSource(), axis});
      })
      .Case([&](affine::AffineApplyOp apply) {
        AffineMap map = apply.getAffineMap();
        return evaluate(map.getResult(0), map, apply.getOperands());
      })
      .Case<arith::IndexCastOp, arith::ExtSIOp>([&](Operation *) {
        return holdsSizes(op->getOperand(0).getType()) ? Result(operand(0))
                                                       : std::nullopt;
      })
      .Case([&](arith::ExtUIOp extend) {
        return extend.getIn().getType().isInteger(1) ? Result(operand(0))
                                                     : std::nullopt;
      })
      .Case([&](arith::AddIOp) { return operand(0) + operand(1); })
      .Case([&](arith::SubIOp) { return operand(0) - operand(1); })
      .Case([&](arith::MulIOp) { return operand(0) * operand(1); })
      .Case<arith::DivSIOp, arith::FloorDivSIOp>(
          [&](Operation *) { return operand(0).divide(operand(1)); })
      .Case<arith::MinSIOp, arith::MaxSIOp>([&](Operation *) -> Result {
        for (unsigned least : {0, 1})
          if (isNonNegative(operand(1 - least) - operand(least)))
            return operand(isa<arith::MinSIOp>(op) ? least : 1 - least);
        return std::nullopt;
      })
      .Case([&](arith::SelectOp) -> Result {
        Polynomial flag = operand(0);
        if (flag != 0 && flag != 1)
          return std::nullopt;
        return operand(flag == 1 ? 1 : 2);
      })
      .Default([](Operation *) { return std::nullopt; });
}
