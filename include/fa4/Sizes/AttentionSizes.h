// The sizes of an attention, with the checks that its operands agree on them.

#ifndef FA4_SIZES_ATTENTIONSIZES_H
#define FA4_SIZES_ATTENTIONSIZES_H

#include "fa4/Sizes/SequenceOperands.h"

namespace mlir::fa4 {

struct AttentionSizes {
  /// Builds the sizes, and the checks, before `op`.
  explicit AttentionSizes(AttentionOp op);

  SequenceOperands sequences;
  /// The sizes of the axes of Q before its heads.
  SmallVector<Size> tokens;
  /// The sizes of the LSE.
  SmallVector<Size> rows;
};

} // namespace mlir::fa4

#endif // FA4_SIZES_ATTENTIONSIZES_H
