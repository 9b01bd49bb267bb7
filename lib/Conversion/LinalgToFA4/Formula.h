// A score as a tree of scalar ops.

#ifndef FA4_LIB_CONVERSION_LINALGTOFA4_FORMULA_H
#define FA4_LIB_CONVERSION_LINALGTOFA4_FORMULA_H

#include "Elements.h"

#include <variant>

namespace mlir::fa4::raising {

/// A multiple of the dot product, whatever it was rounded to on the way.
struct Dot {
  double factor;
};
struct Captured {
  Value tensor;
  SmallVector<Index> at;
};

struct Formula {
  /// A `Value` comes from outside every linalg op. An op is a pattern to clone.
  std::variant<Dot, TypedAttr, Index, Captured, Value, Operation *> what;
  Type type;
  std::vector<Formula> operands;

  /// Folds constants, and constant factors of the dot product.
  static Formula apply(Operation *op, std::vector<Formula> operands);

  template <typename T>
  const T *get() const {
    return std::get_if<T>(&what);
  }
  Operation *getOp() const {
    return get<Operation *>() ? *get<Operation *>() : nullptr;
  }
  template <typename... Ops>
  bool is() const {
    return isa_and_nonnull<Ops...>(getOp());
  }
  std::optional<double> getFloat() const;

  struct Scaled {
    size_t operand;
    double factor;
  };
  /// If it is a constant multiple of an operand.
  std::optional<Scaled> getScaled() const;

  /// The first part of this kind, or null.
  template <typename T>
  const T *find() const {
    const T *found = get<T>();
    for (const Formula &operand : operands)
      found = found ? found : operand.find<T>();
    return found;
  }
};

} // namespace mlir::fa4::raising

#endif // FA4_LIB_CONVERSION_LINALGTOFA4_FORMULA_H
