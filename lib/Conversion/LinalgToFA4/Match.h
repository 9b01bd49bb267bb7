// Recognises attention from an element of its result.

#ifndef FA4_LIB_CONVERSION_LINALGTOFA4_MATCH_H
#define FA4_LIB_CONVERSION_LINALGTOFA4_MATCH_H

#include "Masks.h"
#include "llvm/Support/Error.h"

namespace mlir::fa4::raising {

/// Its indices live as long as the reader that found it.
struct Attention {
  Captured query, key, value, output;
  /// What the axes of `fa4.attention` count. Heads are `kvHead`, then `member`.
  Index batch, kvHead, member, row, column, channel, valueChannel;
  /// The product of the query and the key, and the constant inside that.
  Operation *product = nullptr;
  double operandScale = 1;
  MaskedScore scores;
  /// What takes those to powers of e.
  double powerScale = 1;
  /// Its tensor is null if there are none.
  Captured sinks;

  Index getHead() const { return join({kvHead, member}); }
};

/// The error says what keeps `output` from being attention.
llvm::Expected<Attention> matchAttention(Reader &reader, Value output);

} // namespace mlir::fa4::raising

#endif // FA4_LIB_CONVERSION_LINALGTOFA4_MATCH_H
