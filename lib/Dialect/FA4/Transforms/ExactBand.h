// Under a mask, statistics may come only from tokens that are never in a row's
// future. So the first queries give them, and are not quantized themselves.

#ifndef FA4_LIB_DIALECT_FA4_TRANSFORMS_EXACTBAND_H
#define FA4_LIB_DIALECT_FA4_TRANSFORMS_EXACTBAND_H

#include "fa4/Dialect/FA4/IR/FA4.h"

namespace mlir::fa4 {

/// How many of the first queries, of the first keys and of the keys beside each
/// query's own stay in 16 bits. Models give those keys most of the weight,
/// which more than makes up for means from so few tokens.
constexpr int64_t kExactTokens = 32;

template <typename Op>
struct Parts {
  Op exact, rounded;
};

/// Replaces `op` by one with those scores and no `qk_format`, one with the
/// other scores, and what joins their results.
Parts<AttentionOp> separateExactBand(AttentionOp op);
Parts<AttentionBackwardOp> separateExactBand(AttentionBackwardOp op);

/// Fills the `mask_mod` of a `fa4.mean`, so that it keeps the exact queries.
void keepExactQueries(Region &region);

/// The same for the keys that the last of those sees, under the regions of
/// `forward`, which must be built.
void keepProbedKeys(Region &region, AttentionOp forward);

} // namespace mlir::fa4

#endif // FA4_LIB_DIALECT_FA4_TRANSFORMS_EXACTBAND_H
