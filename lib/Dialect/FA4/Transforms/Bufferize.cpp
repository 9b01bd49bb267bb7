// Lets one-shot bufferization turn the public ops into `fa4.on_buffers`.

#include "fa4/Dialect/FA4/Transforms/Interfaces.h"

#include "fa4/Dialect/FA4/Transforms/OnBuffers.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Bufferization/IR/BufferDeallocationOpInterface.h"
#include "mlir/Dialect/Bufferization/IR/BufferizableOpInterface.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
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

/// The result that takes over the buffer of `operand`, or null.
static OpResult getUpdate(OpOperand &operand) {
  for (OpResult result : operand.getOwner()->getResults())
    if (getUpdatedOperand(result) == &operand)
      return result;
  return nullptr;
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

  bool bufferizesToMemoryWrite(Operation *, OpOperand &operand,
                               const AnalysisState &) const {
    return static_cast<bool>(getUpdate(operand));
  }

  bool bufferizesToAllocation(Operation *op, Value) const {
    return !isFused(op) && !isa<AppendOp>(op);
  }

  AliasingValueList getAliasingValues(Operation *op, OpOperand &operand,
                                      const AnalysisState &) const {
    if (OpResult update = getUpdate(operand))
      return {{update, BufferRelation::Equivalent}};
    if (!isFused(op))
      return {};
    return {{op->getResult(0), BufferRelation::Unknown, /*isDefinite=*/false}};
  }

  /// A new buffer is in the memory space of the first operand.
  FailureOr<BufferLikeType> getBufferType(Operation *op, Value value,
                                          const BufferizationOptions &options,
                                          const BufferizationState &state,
                                          SmallVector<Value> &stack) const {
    OpOperand *updated = getUpdatedOperand(cast<OpResult>(value));
    FailureOr<BufferLikeType> type = bufferization::getBufferType(
        updated ? updated->get() : op->getOperand(0), options, state, stack);
    if (updated || failed(type))
      return type;
    return cast<BufferLikeType>(getMemRefTypeWithStaticIdentityLayout(
        cast<TensorType>(value.getType()),
        cast<BaseMemRefType>(*type).getMemorySpace()));
  }

  LogicalResult bufferize(Operation *op, RewriterBase &rewriter,
                          const BufferizationOptions &options,
                          BufferizationState &state) const {
    if (op->use_empty())
      return rewriter.eraseOp(op), success();
    auto getInput = [&](Value tensor) {
      return getBuffer(rewriter, tensor, options, state).value_or(nullptr);
    };
    auto getOut = [&](OpResult result, const MixedSizes &sizes) -> Value {
      if (OpOperand *updated = getUpdatedOperand(result))
        return getInput(updated->get());
      FailureOr<BufferLikeType> type =
          bufferization::getBufferType(result, options, state);
      if (failed(type))
        return nullptr;
      return options
          .createAlloc(rewriter, op->getLoc(), cast<MemRefType>(*type),
                       getDynamicSizes(sizes))
          .value_or(nullptr);
    };
    FailureOr<SmallVector<Value>> buffers =
        buildOnBuffers(rewriter, op, getInput, getOut);
    if (failed(buffers))
      return failure();
    for (auto [result, buffer] : llvm::zip(op->getResults(), *buffers))
      if (!result.use_empty())
        rewriter.replaceAllUsesWith(
            result, ToTensorOp::create(rewriter, op->getLoc(), result.getType(),
                                       buffer));
    rewriter.eraseOp(op);
    return success();
  }
};

struct TakesTokens
    : gpu::AsyncOpInterface::ExternalModel<TakesTokens, OnBuffersOp> {
  OperandRange getAsyncDependencies(Operation *op) const {
    return cast<OnBuffersOp>(op).getDependencies();
  }
  void addAsyncDependency(Operation *op, Value token) const {
    if (!llvm::is_contained(op->getOperands(), token))
      op->insertOperands(0, token);
  }
  Value getAsyncToken(Operation *op) const {
    return cast<OnBuffersOp>(op).getToken();
  }
};

struct OwnsResults
    : BufferDeallocationOpInterface::ExternalModel<OwnsResults, OnBuffersOp> {
  FailureOr<Operation *> process(Operation *op, DeallocationState &state,
                                 const DeallocationOptions &) const {
    OpBuilder b(op);
    Value owned =
        arith::ConstantOp::create(b, op->getLoc(), b.getBoolAttr(true));
    for (Value result : cast<OnBuffersOp>(op).getNewBuffers()) {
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
  registry.addExtension(+[](MLIRContext *context, FA4Dialect *,
                            BufferizationDialect *) {
    context->loadDialect<memref::MemRefDialect, tensor::TensorDialect>();
    attach<AttentionOp, AttentionBackwardOp, ClassifyOp, MergeOp, QuantizeOp,
           DequantizeOp, AppendOp, MeanOp, ProjectOp, ShiftOp, FakeQuantizeOp,
           AddOp, RotateOp, OnBuffersOp, fa4::ReturnOp>(context);
    OnBuffersOp::attachInterface<OwnsResults>(*context);
  });
  registry.addExtension(+[](MLIRContext *context, FA4Dialect *) {
    OnBuffersOp::attachInterface<TakesTokens>(*context);
  });
}
