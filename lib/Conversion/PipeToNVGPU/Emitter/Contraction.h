// How many instructions, of any kind of MMA, a product takes along K.

#ifndef FA4_LIB_CONVERSION_PIPETONVGPU_EMITTER_CONTRACTION_H
#define FA4_LIB_CONVERSION_PIPETONVGPU_EMITTER_CONTRACTION_H

#include "mlir/IR/BuiltinTypes.h"

namespace mlir::fa4::pipe {

/// One instruction contracts this many bytes of each row.
constexpr int64_t kMmaBytes = 32;

/// How many instructions contract a left operand of this type.
inline int64_t countMmaSteps(RankedTensorType lhs) {
  return lhs.getDimSize(1) * lhs.getElementTypeBitWidth() / 8 / kMmaBytes;
}

/// The instructions of a product. Against a factor from `fa4_tile.split`, each
/// step of the other factor serves two of them.
struct Contraction {
  Contraction(RankedTensorType lhs, RankedTensorType rhs, bool transposed)
      : lhsDepth(lhs.getDimSize(1)),
        rhsDepth(rhs.getDimSize(transposed ? 1 : 0)),
        steps(countMmaSteps(lhs) * std::max<int64_t>(rhsDepth / lhsDepth, 1)) {}

  int64_t getLhsStep(int64_t i) const {
    return lhsDepth < rhsDepth ? i / 2 : i;
  }
  int64_t getRhsStep(int64_t i) const {
    return rhsDepth < lhsDepth ? i / 2 : i;
  }

  int64_t lhsDepth, rhsDepth, steps;
};

} // namespace mlir::fa4::pipe

#endif // FA4_LIB_CONVERSION_PIPETONVGPU_EMITTER_CONTRACTION_H
