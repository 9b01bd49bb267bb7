// What the terms of a finite mask do to one block of scores.

#ifndef FA4_LIB_CONVERSION_FA4TOTILE_MASKS_BLOCKTERMS_H
#define FA4_LIB_CONVERSION_FA4TOTILE_MASKS_BLOCKTERMS_H

#include "Masks/RowsMask.h"

namespace mlir::fa4 {

class BlockTerms {
public:
  /// `mask` is null if there is no `mask_mod`.
  BlockTerms(ScalarBuilder &b, const FiniteMask &terms, RowsMask *mask,
             const Captures &captures, const Rows &rows)
      : b(b), terms(terms), mask(mask), captures(captures), rows(rows) {}

  /// For some query, a key's term is not low enough to hide it, is not zero, or
  /// is not the one of those two that a causal mask would have.
  enum Finding : uint8_t { kShown = 1, kChanged = 2, kNotCausal = 4 };

  /// The findings for each of `keys`, a row vector.
  Value survey(Value keys);

  /// In each row, how many queries are not known to see a key with an ordinary
  /// term. Low terms hide nothing from those.
  Value countUnanchored();

private:
  Value sumTerms(Value query, Value key);

  ScalarBuilder &b;
  const FiniteMask &terms;
  RowsMask *mask;
  const Captures &captures;
  const Rows &rows;
};

} // namespace mlir::fa4

#endif // FA4_LIB_CONVERSION_FA4TOTILE_MASKS_BLOCKTERMS_H
