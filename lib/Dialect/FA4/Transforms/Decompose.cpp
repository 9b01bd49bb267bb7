// Rewrites fa4 ops as the linalg that defines their meaning.

#include "fa4/Dialect/FA4/Transforms/Passes.h"

#include "Decompositions.h"
#include "ReferenceBuilder.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace mlir::fa4 {
#define GEN_PASS_DEF_DECOMPOSEPASS
#include "fa4/Dialect/FA4/Transforms/Passes.h.inc"
} // namespace mlir::fa4

using namespace mlir;
using namespace mlir::fa4;

/// Attention sees dequantized values before they are rounded to 16 bits.
static Value getUnrounded(Value operand) {
  if (auto dequantize = operand.getDefiningOp<DequantizeOp>())
    return decomposeDequantize(dequantize,
                               Float32Type::get(operand.getContext()));
  return operand;
}

/// The channels of the unrounded `key` that are the op's value.
static Value takeAsValue(AttentionOp op, Value key) {
  if (op.getValue() == op.getKey())
    return key;
  auto slice = op.getValue().getDefiningOp<tensor::ExtractSliceOp>();
  OpBuilder b(op);
  return tensor::ExtractSliceOp::create(
      b, op.getLoc(), key, slice.getMixedOffsets(), slice.getMixedSizes(),
      slice.getMixedStrides());
}

static Value joinTail(AttentionOp op, Value key) {
  ReferenceBuilder b(op);
  SmallVector<OpFoldResult> shape = b.getSizes(key);
  Value first =
      b.index(std::exchange(shape.back(), b.getIndexAttr(op.getDim())));
  Type f32 = b.getF32Type();
  return b.generate(shape, f32, [&](ArrayRef<Value> at) {
    SmallVector<Value> inTail(at);
    inTail.back() = arith::SubIOp::create(b, at.back(), first);
    Value isOwn = b.isBelow(at.back(), first);
    Value own = b.onlyIf(
        isOwn, [&] { return b.convert(b.read(key, at), f32); }, b.f32(0));
    return b.onlyIf(
        b.isBelow(inTail.back(), b.index(b.getSizes(op.getKeyTail()).back())),
        [&] { return b.convert(b.read(op.getKeyTail(), inTail), f32); }, own);
  });
}

static void inlineBody(IRRewriter &rewriter, OnBuffersOp op) {
  ImplicitLocOpBuilder b(op.getLoc(), op);
  Block &body = op.getBody().front();
  SmallVector<Value> tensors, buffers;
  for (auto [buffer, type] :
       llvm::zip(op.getInputs(), body.getArgumentTypes())) {
    // The operands may be aliases of one another, and `restrict` forbids that.
    Value copy = memref::AllocOp::create(
        b, memref::getMixedSizes(b, op.getLoc(), buffer),
        getElementTypeOrSelf(type));
    memref::CopyOp::create(b, buffer, copy);
    tensors.push_back(
        bufferization::ToTensorOp::create(b, type, copy, /*restrict=*/true));
  }
  Operation *end = body.getTerminator();
  // The body's arguments tell the outs from the inputs.
  OperandRange outs = op.getOuts();
  rewriter.inlineBlockBefore(&body, op, tensors);
  OperandRange results = end->getOperands();
  for (auto [tensor, out] : llvm::zip(results, outs))
    bufferization::MaterializeInDestinationOp::create(
        b, TypeRange(), tensor, out,
        /*restrict=*/false, /*writable=*/true);
  for (auto [tensor, type] :
       llvm::zip(results.drop_front(outs.size()), op.getResultTypes()))
    buffers.push_back(bufferization::ToBufferOp::create(b, type, tensor));
  rewriter.eraseOp(end);
  rewriter.replaceOp(op, buffers);
}

namespace {

struct Decompose : fa4::impl::DecomposePassBase<Decompose> {
  void runOnOperation() override {
    IRRewriter rewriter(&getContext());
    getOperation()->walk([&](OnBuffersOp op) {
      if (op.getDependencies().empty() && !op.getToken())
        return inlineBody(rewriter, op);
      op.emitOpError(
          "has tokens, but the reference runs on the host; decompose it "
          "before making it asynchronous");
      signalPassFailure();
    });
    calibrate(getOperation());
    getOperation()->walk([&](AttentionBackwardOp op) {
      FailureOr<SmallVector<Value>> gradients = decomposeBackward(op);
      if (failed(gradients))
        return signalPassFailure();
      rewriter.replaceOp(op, *gradients);
    });
    getOperation()->walk([&](AttentionOp op) {
      op = buildRegions(op);
      Value query = getUnrounded(op.getQuery());
      Value key = getUnrounded(op.getKey());
      Value value = getUnrounded(op.getValue());
      if (op.hasValueInKey())
        value = takeAsValue(op, key);
      if (op.getKeyTail())
        key = joinTail(op, key);
      rewriter.replaceOp(op, decomposeAttention(op, query, key, value));
    });
    getOperation()->walk(
        [&](ClassifyOp op) { rewriter.replaceOp(op, decomposeClassify(op)); });
    getOperation()->walk(
        [&](MergeOp op) { rewriter.replaceOp(op, decomposeMerge(op)); });
    getOperation()->walk(
        [&](AddOp op) { rewriter.replaceOp(op, decomposeAdd(op)); });
    getOperation()->walk(
        [&](AppendOp op) { rewriter.replaceOp(op, decomposeAppend(op)); });
    getOperation()->walk(
        [&](RotateOp op) { rewriter.replaceOp(op, decomposeRotate(op)); });
    getOperation()->walk([&](FakeQuantizeOp op) {
      rewriter.replaceOp(op, decomposeFakeQuantize(op));
    });
    getOperation()->walk([&](DequantizeOp op) {
      if (op->use_empty())
        return rewriter.eraseOp(op);
      rewriter.replaceOp(
          op, decomposeDequantize(op, op.getType().getElementType()));
    });
    getOperation()->walk(
        [&](QuantizeOp op) { rewriter.replaceOp(op, decomposeQuantize(op)); });
    getOperation()->walk(
        [&](ProjectOp op) { rewriter.replaceOp(op, decomposeProject(op)); });
    getOperation()->walk(
        [&](ShiftOp op) { rewriter.replaceOp(op, decomposeShift(op)); });
    getOperation()->walk(
        [&](MeanOp op) { rewriter.replaceOp(op, decomposeMean(op)); });
  }
};

} // namespace
