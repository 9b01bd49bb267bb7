// The second product of attention, for each way in which V may come.

#ifndef FA4_LIB_CONVERSION_FA4TOTILE_FORWARD_VALUEPRODUCT_H
#define FA4_LIB_CONVERSION_FA4TOTILE_FORWARD_VALUEPRODUCT_H

#include "Forward/Scores.h"
#include "Softmax/Softmax.h"

namespace mlir::fa4 {

class ValueProduct {
public:
  /// V has a row for each key, and the MMA takes P as `weights`.
  static std::unique_ptr<ValueProduct>
  byKeys(ScalarBuilder &b, OperandLoader &loader, WeightFormat weights);
  /// V is in `ValueGroups`, and P is rounded to the same format.
  static std::unique_ptr<ValueProduct>
  byGroups(ScalarBuilder &b, const AttentionInputs &inputs,
           const WorkItem &item, OperandLoader &loader, Scores &scores);
  virtual ~ValueProduct() = default;

  virtual WeightFormat getWeightFormat() const = 0;

  /// The tile of keys that the loop is at.
  struct Position {
    Value iteration, firstKey;
  };
  /// `output * decay + weights * V`.
  virtual Value accumulate(Value output, Value decay, Value weights,
                           Position position) = 0;

  /// What takes the output of so many `trips` to its true size.
  virtual Value getScale(Value trips) = 0;
};

} // namespace mlir::fa4

#endif // FA4_LIB_CONVERSION_FA4TOTILE_FORWARD_VALUEPRODUCT_H
