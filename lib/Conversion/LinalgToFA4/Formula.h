// A score as a tree of scalar ops, and the masks that can be taken out of it.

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

  /// The first part of this kind, or null.
  template <typename T>
  const T *find() const {
    const T *found = get<T>();
    for (const Formula &operand : operands)
      found = found ? found : operand.find<T>();
    return found;
  }
};

/// A key is kept where `flag` equals `keeps`.
struct Condition {
  Formula flag;
  bool keeps;
};

/// Scores that are hidden outside these masks.
struct MaskedScore {
  Formula score;
  std::vector<Condition> conditions;
  /// Also keeps only `key <= query + diagonal`. It is 0, or `keys - queries`.
  std::optional<int64_t> diagonal;
};

MaskedScore separateMasks(const Formula &score, const Index &query,
                          const Index &key);

} // namespace mlir::fa4::raising

#endif // FA4_LIB_CONVERSION_LINALGTOFA4_FORMULA_H
