// Which tokens of a streaming kernel belong to a sequence.

#ifndef FA4_LIB_CONVERSION_FA4TOTILE_STREAMING_VALIDTOKENS_H
#define FA4_LIB_CONVERSION_FA4TOTILE_STREAMING_VALIDTOKENS_H

#include "Streaming/Runs.h"

namespace mlir::fa4 {

class ValidTokens {
public:
  /// Adds the op's `lengths` and `cu_seqlens`, of which either may be null, to
  /// the launch. `outer` are the sizes of its source.
  ValidTokens(Launch &launch, Value lengths, Value cuSeqlens,
              ArrayRef<Size> outer);

  /// Whether the op has either operand.
  explicit operator bool() const { return lengths || offsets; }

  /// For each row, the length of its sequence in a batch, and at least 0.
  Value getLengths(Runs &runs, Value sequence);
  /// For each row, whether its token is in a sequence.
  Value contains(Runs &runs);

private:
  Value getOffset(Runs &runs, StringRef anchor, Value sequence);
  Value findSequence(Runs &runs, Value token, Value batch);

  ScalarBuilder &b;
  Value lengths, offsets;
};

} // namespace mlir::fa4

#endif // FA4_LIB_CONVERSION_FA4TOTILE_STREAMING_VALIDTOKENS_H
