// What looks like attention, by the ops that it is made of.

#ifndef FA4_LIB_CONVERSION_LINALGTOFA4_CANDIDATES_H
#define FA4_LIB_CONVERSION_LINALGTOFA4_CANDIDATES_H

#include "Elements.h"

namespace mlir::fa4::raising {

bool isProduct(Operation *op);
bool divides(Operation *op);

/// Whether `op` is a softmax, or its sum, after bufferization.
bool isSoftmaxOnBuffers(Operation *op);

/// Whether a product is worth a remark if it turns out not to be attention.
bool followsSoftmax(Operation *product);

/// The product's result, and each later form of it that is its only use.
SmallVector<Value> getOutputs(Operation *product);

/// Says why neither of the `factors` of such a product is a softmax.
std::string explainWeights(Reader &reader, ArrayRef<Element> factors);

} // namespace mlir::fa4::raising

#endif // FA4_LIB_CONVERSION_LINALGTOFA4_CANDIDATES_H
