#include "Verifiers.h"

using namespace mlir;
using namespace mlir::fa4;

LogicalResult RotateOp::verify() {
  RankedTensorType type = getSource().getType();
  bool isPacked = type.getRank() != 4;
  NamedTensor source{
      "source", getSource(), {"batch", "tokens", "heads", "dim"}};
  NamedTensor positions{"positions", getPositions(), {"batch", "tokens"}};
  if (failed(verifyShapes(*this, {source.packedIf(isPacked),
                                  positions.packedIf(isPacked),
                                  {"cos", getCos(), {"length", "pairs"}},
                                  {"sin", getSin(), {"length", "pairs"}}})))
    return failure();
  if (getType() != type)
    return emitOpError("expected a result of type ") << type;
  if (ShapedType::isDynamic(getPairs()))
    return emitOpError("expected pairs of cos to be static");
  if (int64_t most = type.getShape().back() / 2;
      getPairs() < 1 || getPairs() > most)
    return emitOpError("expected pairs of cos to be from 1 to ")
           << most << ", but got " << getPairs();
  return success();
}
