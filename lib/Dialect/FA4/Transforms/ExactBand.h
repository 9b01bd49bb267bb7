// The scores that a format leaves in 16 bits, since rounding them would show a
// row something of the tokens that it cannot see.

#ifndef FA4_LIB_DIALECT_FA4_TRANSFORMS_EXACTBAND_H
#define FA4_LIB_DIALECT_FA4_TRANSFORMS_EXACTBAND_H

#include "fa4/Dialect/FA4/IR/FA4.h"

namespace mlir::fa4 {

/// How many of the first queries, of the first keys and of the keys beside each
/// query's own stay in 16 bits where there are means. Models give those keys
/// most of the weight, which more than makes up for means from so few tokens.
constexpr int64_t kExactTokens = 32;

/// Which scores stay exact.
struct Band {
  /// Those of the `kExactTokens`.
  bool hasTokens;
  /// Those in the groups of `fa4.fake_quantize` in which a row's window ends.
  bool hasEdgeGroups;
};

template <typename Op>
void removePvFormat(Op op) {
  op.removePvFormatAttr();
  if constexpr (std::is_same_v<Op, AttentionOp>)
    op.setFastSoftmax(false);
}

template <typename Op>
struct Parts {
  Op exact, rounded;
};

/// Replaces `op` by one with those scores and no format, one with the other
/// scores, and what joins their results. `forward` is its attention, with the
/// regions built.
Parts<AttentionOp> separateExactBand(AttentionOp op, Band band,
                                     AttentionOp forward);
Parts<AttentionBackwardOp> separateExactBand(AttentionBackwardOp op, Band band,
                                             AttentionOp forward);

} // namespace mlir::fa4

#endif // FA4_LIB_DIALECT_FA4_TRANSFORMS_EXACTBAND_H
