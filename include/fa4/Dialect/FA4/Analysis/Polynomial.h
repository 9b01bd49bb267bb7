// Sums of products of unknown integers.

#ifndef FA4_DIALECT_FA4_ANALYSIS_POLYNOMIAL_H
#define FA4_DIALECT_FA4_ANALYSIS_POLYNOMIAL_H

#include "mlir/Support/LLVM.h"
#include "llvm/ADT/SmallVector.h"

#include <map>
#include <optional>

namespace mlir::fa4 {

/// Its arithmetic wraps, like that of `index`.
struct Polynomial {
  /// The numbers of some unknowns, in order.
  using Monomial = SmallVector<unsigned, 4>;

  Polynomial(int64_t constant = 0) { add({}, constant); }
  static Polynomial ofUnknown(unsigned number);

  Polynomial operator+(const Polynomial &other) const;
  Polynomial operator-(const Polynomial &other) const {
    return *this + other * -1;
  }
  Polynomial operator*(const Polynomial &other) const;
  bool operator==(const Polynomial &other) const {
    return terms == other.terms;
  }
  bool operator!=(const Polynomial &other) const {
    return terms != other.terms;
  }

  /// The quotient by a single term that leaves no remainder.
  std::optional<Polynomial> divide(const Polynomial &divisor) const;

  /// Whether it is as simple as the size of a tensor could be.
  bool isSmall() const;

  /// No coefficient is zero.
  std::map<Monomial, int64_t> terms;

private:
  void add(const Monomial &monomial, uint64_t coefficient);
};

} // namespace mlir::fa4

#endif // FA4_DIALECT_FA4_ANALYSIS_POLYNOMIAL_H
