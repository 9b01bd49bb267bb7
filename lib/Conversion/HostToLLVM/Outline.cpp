// Moves fa4 ops out of functions that cannot become entry points.

#include "fa4/Conversion/HostToLLVM/Passes.h"

#include "Legality.h"
#include "Staging.h"
#include "fa4/Dialect/FA4/Transforms/Interfaces.h"
#include "mlir/Dialect/Bufferization/IR/BufferizableOpInterface.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"

namespace mlir::fa4 {
#define GEN_PASS_DEF_OUTLINEPASS
#include "fa4/Conversion/HostToLLVM/Passes.h.inc"
} // namespace mlir::fa4

using namespace mlir;
using namespace mlir::fa4;

static void wrapInBuffers(Operation *op) {
  ImplicitLocOpBuilder b(op->getLoc(), op);
  OnBuffersOp wrapper = buildOnBuffers(b, op, [&](Value tensor) {
    Type type = bufferization::getMemRefTypeWithFullyDynamicLayout(
        cast<TensorType>(tensor.getType()));
    return bufferization::ToBufferOp::create(b, type, tensor,
                                             /*read_only=*/true);
  });
  auto used = llvm::filter_to_vector(op->getResults(),
                                     [](Value x) { return !x.use_empty(); });
  for (auto [result, buffer] : llvm::zip(used, wrapper.getResults()))
    result.replaceAllUsesWith(bufferization::ToTensorOp::create(
        b, result.getType(), buffer, /*restrict=*/true, /*writable=*/true));
}

static LogicalResult outline(OnBuffersOp op, StringRef caller,
                             SymbolTable &symbols) {
  OpBuilder b(op);
  Block &body = op.getBody().front();
  Operation *end = body.getTerminator();
  auto add = [&](const Twine &name, TypeRange inputs, TypeRange results) {
    auto function = func::FuncOp::create(op.getLoc(), name.str(),
                                         b.getFunctionType(inputs, results));
    symbols.insert(function);
    return function;
  };
  StringRef job =
      end->getPrevNode() ? end->getPrevNode()->getName().stripDialect() : "";
  func::FuncOp source =
      add(caller + "_" + job, body.getArgumentTypes(), end->getOperandTypes());
  func::FuncOp staged = add(source.getName() + "_on_host", op.getOperandTypes(),
                            op.getResultTypes());
  staged.setPrivate();
  source->setAttr(kStagedAttrName, SymbolRefAttr::get(staged));
  source.getBody().takeBody(op.getBody());
  op.replaceAllUsesWith(
      func::CallOp::create(b, op.getLoc(), staged, op.getOperands()));
  op.erase();

  b.setInsertionPoint(end);
  func::ReturnOp::create(b, end->getLoc(), end->getOperands());
  end->erase();
  if (std::optional<Obstacle> obstacle = findObstacle(source))
    return emitError(obstacle->loc, obstacle->reason);
  return success();
}

static LogicalResult outlineAll(func::FuncOp caller, SymbolTable &symbols) {
  SmallVector<Operation *> ops;
  caller.walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (!isa_and_nonnull<FA4Dialect>(op->getDialect()))
      return WalkResult::advance();
    ops.push_back(op);
    return WalkResult::skip();
  });
  // Users go first, so that what attention has fused is seen to be dead.
  for (Operation *op : llvm::reverse(ops)) {
    if (!op->use_empty() && !isa<OnBuffersOp>(op))
      wrapInBuffers(op);
    if (op->use_empty())
      op->erase();
  }
  ops.clear();
  caller.walk([&](OnBuffersOp op) { ops.push_back(op); });
  return success(llvm::all_of(ops, [&](Operation *op) {
    return succeeded(outline(cast<OnBuffersOp>(op), caller.getName(), symbols));
  }));
}

namespace {
struct Outline : fa4::impl::OutlinePassBase<Outline> {
  void runOnOperation() override {
    SymbolTable symbols(getOperation());
    for (auto function : llvm::to_vector(getOperation().getOps<func::FuncOp>()))
      if (!function.isExternal() && findObstacle(function) &&
          failed(outlineAll(function, symbols)))
        return signalPassFailure();
  }
};
} // namespace
