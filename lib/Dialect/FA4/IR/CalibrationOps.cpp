// Verifies `fa4.mean` and `fa4.project`.

#include "Verifiers.h"

using namespace mlir;
using namespace mlir::fa4;

LogicalResult MeanOp::verify() {
  return verifyShapes(
      *this, {{"source", getSource(), {"batch", "tokens", "heads", "dim"}},
              {"result", getResult(), {"batch", "heads", "dim"}}});
}

LogicalResult ProjectOp::verify() {
  if (failed(verifyKeywords(*this, getKeywordsAttr(), getExtras().size(),
                            {"offset"})) ||
      failed(verifyShapes(
          *this,
          {{"source", getSource(), {"batch", "tokens", "source_heads", "dim"}},
           NamedTensor::perHead("vectors", getVectors(), "vector_heads"),
           NamedTensor::perHead("offset", getOffset(), "source_heads"),
           {"result", getResult(), {"batch", "heads", "tokens"}}})))
    return failure();
  int64_t heads = getType().getDimSize(1);
  for (RankedTensorType type : {getSource().getType(), getVectors().getType()})
    if (int64_t own = type.getDimSize(type.getRank() - 2); heads % own != 0)
      return emitOpError("expected the result's heads to be a multiple of ")
             << own << ", but got " << heads;
  return success();
}
