// Lets one-shot bufferization turn the public ops into `fa4.on_buffers`.

#include "fa4/Dialect/FA4/Transforms/Interfaces.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Bufferization/IR/BufferDeallocationOpInterface.h"
#include "mlir/Dialect/Bufferization/IR/BufferizableOpInterface.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::bufferization;
using namespace mlir::fa4;

/// Attention will read the codes, so they must last as long as the result.
static bool isFused(Operation *op) {
  return isa<DequantizeOp>(op) &&
         llvm::any_of(op->getUsers(), llvm::IsaPred<AttentionOp>);
}

namespace {
template <typename Op>
struct Model : BufferizableOpInterface::ExternalModel<Model<Op>, Op> {
  bool hasTensorSemantics(Operation *op) const {
    return !isa<OnBuffersOp>(op) && !op->getParentOfType<OnBuffersOp>();
  }

  bool bufferizesToMemoryRead(Operation *, OpOperand &,
                              const AnalysisState &) const {
    return true;
  }

  bool bufferizesToMemoryWrite(Operation *, OpOperand &,
                               const AnalysisState &) const {
    return false;
  }

  bool bufferizesToAllocation(Operation *op, Value) const {
    return !isFused(op);
  }

  AliasingValueList getAliasingValues(Operation *op, OpOperand &,
                                      const AnalysisState &) const {
    if (!isFused(op))
      return {};
    return {{op->getResult(0), BufferRelation::Unknown, /*isDefinite=*/false}};
  }

  FailureOr<BufferLikeType> getBufferType(Operation *, Value value,
                                          const BufferizationOptions &,
                                          const BufferizationState &,
                                          SmallVector<Value> &) const {
    return cast<BufferLikeType>(getMemRefTypeWithStaticIdentityLayout(
        cast<TensorType>(value.getType())));
  }

  LogicalResult bufferize(Operation *op, RewriterBase &rewriter,
                          const BufferizationOptions &options,
                          BufferizationState &state) const {
    if (op->use_empty())
      return rewriter.eraseOp(op), success();
    OnBuffersOp wrapper = buildOnBuffers(rewriter, op, [&](Value tensor) {
      return getBuffer(rewriter, tensor, options, state).value_or(nullptr);
    });
    if (!wrapper)
      return failure();
    auto used = llvm::filter_to_vector(op->getResults(),
                                       [](Value x) { return !x.use_empty(); });
    for (auto [result, buffer] : llvm::zip(used, wrapper.getResults()))
      rewriter.replaceAllUsesWith(
          result,
          ToTensorOp::create(rewriter, op->getLoc(), result.getType(), buffer));
    rewriter.eraseOp(op);
    return success();
  }
};

struct OwnsResults
    : BufferDeallocationOpInterface::ExternalModel<OwnsResults, OnBuffersOp> {
  FailureOr<Operation *> process(Operation *op, DeallocationState &state,
                                 const DeallocationOptions &) const {
    OpBuilder b(op);
    Value owned =
        arith::ConstantOp::create(b, op->getLoc(), b.getBoolAttr(true));
    for (Value result : op->getResults()) {
      state.updateOwnership(result, owned);
      state.addMemrefToDeallocate(result, op->getBlock());
    }
    return op;
  }
};
} // namespace

template <typename... Ops>
static void attach(MLIRContext *context) {
  (Ops::template attachInterface<Model<Ops>>(*context), ...);
}

void fa4::registerBufferizationModels(DialectRegistry &registry) {
  registry.addExtension(
      +[](MLIRContext *context, FA4Dialect *, BufferizationDialect *) {
        context->loadDialect<memref::MemRefDialect, tensor::TensorDialect>();
        attach<AttentionOp, AttentionBackwardOp, ClassifyOp, MergeOp,
               QuantizeOp, DequantizeOp, AppendOp, MeanOp, ProjectOp, ShiftOp,
               OnBuffersOp, fa4::ReturnOp>(context);
        OnBuffersOp::attachInterface<OwnsResults>(*context);
      });
}
