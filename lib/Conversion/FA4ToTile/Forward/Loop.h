// The loop of forward attention, which weighs V by the online softmax.

#ifndef FA4_LIB_CONVERSION_FA4TOTILE_FORWARD_LOOP_H
#define FA4_LIB_CONVERSION_FA4TOTILE_FORWARD_LOOP_H

#include "Forward/ValueProduct.h"
#include "Softmax/Dropout.h"

namespace mlir::fa4 {

/// Each row's share of attention, before it is normalized.
struct Accumulated {
  OnlineSoftmax::Result softmax;
  /// The weighted sum of the values is `output` times `valueScale`, times the
  /// softmax's `decay`.
  Value output, valueScale;
};

class AttentionLoop {
public:
  /// `weights` is the type in which the second product takes P.
  AttentionLoop(ScalarBuilder &b, const AttentionInputs &inputs,
                const Tiling &tiling, const WorkItem &item, QueryRows &rows,
                Type weights);

  /// Visits the item's keys, for an output of this type.
  Accumulated build(RankedTensorType outputType);

  OnlineSoftmax &getSoftmax() { return softmax; }

private:
  SmallVector<Value> visit(const OnlineSoftmax::State &old, Value output,
                           Value iteration);

  ScalarBuilder &b;
  const WorkItem &item;
  QueryRows &rows;
  OperandLoader loader;
  Scores scores;
  std::unique_ptr<ValueProduct> product;
  OnlineSoftmax softmax;
  Dropout dropout;
};

} // namespace mlir::fa4

#endif // FA4_LIB_CONVERSION_FA4TOTILE_FORWARD_LOOP_H
