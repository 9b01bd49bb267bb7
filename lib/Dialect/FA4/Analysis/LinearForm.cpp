#include "LinearForm.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace mlir::fa4;

constexpr size_t kMaxTerms = 6;
constexpr int64_t kMaxConstant = int64_t{1} << 40;

LinearForm LinearForm::plus(const LinearForm &other, int64_t factor) const {
  LinearForm sum = *this;
  sum.constant += factor * other.constant;
  for (auto [value, own] : other.terms)
    if ((sum.terms[value] += factor * own) == 0)
      sum.terms.erase(value);
  return sum;
}

LinearForm LinearForm::without(Value value) const {
  LinearForm rest = *this;
  rest.terms.erase(value);
  return rest;
}

bool LinearForm::isSmall() const {
  return terms.size() <= kMaxTerms && constant >= -kMaxConstant &&
         constant <= kMaxConstant &&
         llvm::all_of(llvm::make_second_range(terms), isSmallFactor);
}

LinearForms::LinearForms(ScalarFunction function) : ranges(function) {
  ofQuery.insert(function.getQuery());
  ofKey.insert(function.getKey());
  directions[function.getQuery()] = 1;
  for (Operation &op : function.getBody().without_terminator()) {
    Value result = op.getResult(0);
    for (Value operand : op.getOperands())
      for (DenseSet<Value> *users : {&ofQuery, &ofKey})
        if (users->contains(operand))
          users->insert(result);
    if (!varies(result) || !isExact(result))
      continue;
    if (std::optional<LinearForm> form = derive(&op); form && form->isSmall())
      forms[result] = *form;
    else if (std::optional<Quotient> quotient = asQuotient(result))
      directions[result] = getDirection(quotient->dividend);
  }
}

LinearForm LinearForms::get(Value integer) const {
  if (std::optional<int64_t> constant = getSmallConstant(integer);
      constant && LinearForm(*constant).isSmall())
    return *constant;
  return forms.lookup_or(integer, LinearForm(integer));
}

IntRange LinearForms::getRange(const LinearForm &form) const {
  IntRange sum = fa4::getRange(form.constant);
  for (auto [value, factor] : form.terms)
    sum = sum.add(ranges.get(value).smul_fast(fa4::getRange(factor)));
  return sum;
}

std::optional<LinearForm> LinearForms::derive(Operation *op) const {
  if (isa<arith::ExtSIOp, arith::TruncIOp, arith::IndexCastOp>(op))
    return get(op->getOperand(0));
  if (Value whole = matchRemainder(op)) {
    std::optional<Quotient> quotient = asQuotient(whole);
    if (!quotient)
      return std::nullopt;
    return quotient->dividend.plus(LinearForm(whole), -quotient->divisor);
  }
  if (!isa<arith::AddIOp, arith::SubIOp, arith::MulIOp>(op))
    return std::nullopt;
  LinearForm lhs = get(op->getOperand(0)), rhs = get(op->getOperand(1));
  if (!isa<arith::MulIOp>(op))
    return lhs.plus(rhs, isa<arith::AddIOp>(op) ? 1 : -1);
  if (lhs.terms.empty())
    std::swap(lhs, rhs);
  if (rhs.terms.empty() && LinearForm::isSmallFactor(rhs.constant))
    return lhs.times(rhs.constant);
  return std::nullopt;
}

std::optional<Quotient> LinearForms::asQuotient(Value integer) const {
  Operation *op = integer.getDefiningOp();
  if (!isa_and_nonnull<arith::FloorDivSIOp, arith::DivSIOp, arith::DivUIOp,
                       arith::ShRSIOp, arith::ShRUIOp>(op))
    return std::nullopt;
  Value dividend = op->getOperand(0);
  int64_t divisor = getSmallConstant(op->getOperand(1)).value_or(-1);
  if (isa<arith::ShRSIOp, arith::ShRUIOp>(op))
    divisor = divisor >= 0 && divisor < 32 ? int64_t{1} << divisor : -1;
  // Any kind of division rounds down what is never negative.
  bool roundsDown = isa<arith::FloorDivSIOp, arith::ShRSIOp>(op) ||
                    ranges.get(dividend).isAllNonNegative();
  if (!roundsDown || divisor <= 0 || !LinearForm::isSmallFactor(divisor))
    return std::nullopt;
  return Quotient{get(dividend), divisor};
}

std::optional<int64_t> LinearForms::getDirection(const LinearForm &form) const {
  int64_t direction = 0;
  for (auto [value, factor] : form.terms) {
    std::optional<int64_t> own = varies(value) ? directions.lookup(value) : 0;
    if (!own || usesKey(value) || direction * *own * factor < 0)
      return std::nullopt;
    if (*own != 0)
      direction = *own * factor > 0 ? 1 : -1;
  }
  return direction;
}
