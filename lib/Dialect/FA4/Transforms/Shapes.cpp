// Lets upstream's passes ask for the shapes of the public ops' results.

#include "fa4/Dialect/FA4/Transforms/Interfaces.h"

#include "fa4/Dialect/FA4/Analysis/SymbolicSizes.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"

using namespace mlir;
using namespace mlir::fa4;

namespace {
template <typename Op>
struct Model : ReifyRankedShapedTypeOpInterface::ExternalModel<Model<Op>, Op> {
  LogicalResult reifyResultShapes(Operation *op, OpBuilder &b,
                                  ReifiedRankedShapedTypeDims &shapes) const {
    for (auto [result, type] : llvm::enumerate(op->getResultTypes())) {
      SmallVector<OpFoldResult> &shape = shapes.emplace_back();
      for (auto [axis, size] :
           llvm::enumerate(cast<ShapedType>(type).getShape())) {
        if (ShapedType::isStatic(size)) {
          shape.push_back(b.getIndexAttr(size));
          continue;
        }
        TensorAxis source =
            findSourceAxis(op->getResult(result), static_cast<int64_t>(axis));
        shape.push_back(b.createOrFold<tensor::DimOp>(
            op->getLoc(), source.tensor, source.number));
      }
    }
    return success();
  }
};
} // namespace

template <typename... Ops>
static void attach(MLIRContext *context) {
  (Ops::template attachInterface<Model<Ops>>(*context), ...);
}

void fa4::registerShapeModels(DialectRegistry &registry) {
  registry.addExtension(+[](MLIRContext *context, FA4Dialect *) {
    context->loadDialect<tensor::TensorDialect>();
    attach<AttentionOp, AttentionBackwardOp, MergeOp, QuantizeOp, DequantizeOp,
           AppendOp, MeanOp, ProjectOp, ShiftOp, FakeQuantizeOp, AddOp,
           RotateOp>(context);
  });
}
