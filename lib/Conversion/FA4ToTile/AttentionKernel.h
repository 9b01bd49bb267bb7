// The tile program of forward attention.

#ifndef FA4_LIB_CONVERSION_FA4TOTILE_ATTENTIONKERNEL_H
#define FA4_LIB_CONVERSION_FA4TOTILE_ATTENTIONKERNEL_H

#include "fa4/Dialect/FA4/IR/FA4.h"
#include "fa4/Support/ScalarBuilder.h"

namespace mlir::fa4 {

/// Q, K or V as it lies in memory. Only quantized operands have scales.
struct OperandViews {
  Value data, scales, globalScale;
  /// Whether codes become 16-bit floats, rather than go to the MMA as they are.
  bool isWidened = false;
};

struct AttentionViews {
  OperandViews query, key, value;
  /// Either may be null.
  Value queryTerm, keyTerm;
  /// `lse` is null if it is not wanted.
  Value output, lse;
};

/// Builds the program for one work item: `rows` queries of one head, against
/// `keys` keys at a time. There are `batch * heads * ceil(queries / rows)`.
void buildAttentionKernel(ScalarBuilder &b, AttentionOp op,
                          const AttentionViews &views, int64_t rows,
                          int64_t keys);

} // namespace mlir::fa4

#endif // FA4_LIB_CONVERSION_FA4TOTILE_ATTENTIONKERNEL_H
