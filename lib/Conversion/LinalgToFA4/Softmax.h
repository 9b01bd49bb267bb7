// Recognises a softmax from one of its weights.

#ifndef FA4_LIB_CONVERSION_LINALGTOFA4_SOFTMAX_H
#define FA4_LIB_CONVERSION_LINALGTOFA4_SOFTMAX_H

#include "Elements.h"

namespace mlir::fa4::raising {

struct Softmax {
  Element score;
  /// What takes the score to a power of e.
  double scale = 1;
  /// One more score of the row, whose weight is dropped.
  std::optional<Element> sink = std::nullopt;
};

class SoftmaxMatcher {
public:
  /// The softmax must be over `keys`.
  SoftmaxMatcher(Reader &reader, Index keys)
      : reader(reader), keys(std::move(keys)) {}

  std::optional<Softmax> matchWeight(const Element &x);
  /// The same for a weight that is `power / total`.
  std::optional<Softmax> matchQuotient(const Element &power,
                                       const Element &total);

  /// Whether it has met a softmax over something else.
  bool sawOtherAxis = false;

private:
  std::optional<Softmax> matchWithSink(const Element &x);
  bool saysAllHidden(const Element &flag, const Element &score);
  bool requireOverKeys(bool isOverKeys);

  Reader &reader;
  Index keys;
};

/// If `x` is a quotient, or a product with a reciprocal, its two sides.
std::optional<std::pair<Element, Element>> matchDivision(Reader &reader,
                                                         const Element &x);

} // namespace mlir::fa4::raising

#endif // FA4_LIB_CONVERSION_LINALGTOFA4_SOFTMAX_H
