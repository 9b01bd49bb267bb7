#include "fa4/Dialect/FA4/Analysis/Polynomial.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

using namespace mlir;
using namespace mlir::fa4;

void Polynomial::add(const Monomial &monomial, uint64_t coefficient) {
  int64_t &sum = terms[monomial];
  sum = static_cast<int64_t>(sum + coefficient);
  if (sum == 0)
    terms.erase(monomial);
}

Polynomial Polynomial::ofUnknown(unsigned number) {
  Polynomial result;
  result.add({number}, 1);
  return result;
}

Polynomial Polynomial::operator+(const Polynomial &other) const {
  Polynomial sum = *this;
  for (const auto &[monomial, coefficient] : other.terms)
    sum.add(monomial, coefficient);
  return sum;
}

Polynomial Polynomial::operator*(const Polynomial &other) const {
  Polynomial product;
  for (const auto &[x, a] : terms) {
    for (const auto &[y, b] : other.terms) {
      Monomial both;
      std::merge(x.begin(), x.end(), y.begin(), y.end(),
                 std::back_inserter(both));
      product.add(both, static_cast<uint64_t>(a) * b);
    }
  }
  return product;
}

std::optional<Polynomial> Polynomial::divide(const Polynomial &divisor) const {
  if (divisor.terms.size() != 1)
    return std::nullopt;
  const auto &[y, b] = *divisor.terms.begin();
  Polynomial quotient;
  for (const auto &[x, a] : terms) {
    if (b <= 0 || a % b != 0 ||
        !std::includes(x.begin(), x.end(), y.begin(), y.end()))
      return std::nullopt;
    Monomial rest;
    std::set_difference(x.begin(), x.end(), y.begin(), y.end(),
                        std::back_inserter(rest));
    quotient.add(rest, a / b);
  }
  return quotient;
}

bool Polynomial::isSmall() const {
  constexpr size_t kMaxTerms = 8, kMaxDegree = 6;
  return terms.size() <= kMaxTerms && llvm::all_of(terms, [](const auto &term) {
           return term.first.size() <= kMaxDegree &&
                  llvm::isInt<40>(term.second);
         });
}
