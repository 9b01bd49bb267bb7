// Chooses how each fa4 op is called, and replaces those among foreign ops by
// calls.

#include "fa4/Conversion/HostToLLVM/Passes.h"

#include "Adapters.h"
#include "Legality.h"
#include "Outline/Calls.h"
#include "Outline/DeviceMemory.h"
#include "Outline/Tokens.h"
#include "Outline/Wrap.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"

namespace mlir::fa4 {
#define GEN_PASS_DEF_OUTLINEPASS
#include "fa4/Conversion/HostToLLVM/Passes.h.inc"
} // namespace mlir::fa4

using namespace mlir;
using namespace mlir::fa4;

/// The outermost fa4 ops, in order.
static SmallVector<Operation *> findOps(Operation *function) {
  SmallVector<Operation *> ops;
  function->walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (!isa_and_nonnull<FA4Dialect>(op->getDialect()))
      return WalkResult::advance();
    ops.push_back(op);
    return WalkResult::skip();
  });
  return ops;
}

static void eraseDeadOps(Operation *function) {
  SmallVector<Operation *> ops = findOps(function);
  for (Operation *op : llvm::reverse(ops)) {
    auto wrapper = dyn_cast<OnBuffersOp>(op);
    if (wrapper ? wrapper.isUnobserved() : op->use_empty())
      op->erase();
  }
}

static std::optional<Obstacle> findObstacleToC(Operation *op) {
  if (auto function = dyn_cast<func::FuncOp>(op))
    return findObstacle(function);
  return Obstacle{op->getLoc(), "expected fa4 ops to be in a 'func.func'"};
}

namespace {
struct Outline : fa4::impl::OutlinePassBase<Outline> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    SymbolTable symbols(module);
    SmallVector<Operation *> functions;
    for (Operation &op : module.getOps()) {
      auto function = dyn_cast<func::FuncOp>(op);
      if (isa<ModuleOp>(op) || (function && isOutlined(function)) ||
          findOps(&op).empty())
        continue;
      std::optional<Obstacle> obstacle = findObstacleToC(&op);
      if (abi == Abi::C && obstacle) {
        emitError(obstacle->loc, "cannot compile for abi=c: ")
            << obstacle->reason;
        return signalPassFailure();
      }
      if (abi != Abi::C &&
          (abi != Abi::Inferred || obstacle || !isBare(function)))
        functions.push_back(&op);
    }

    for (Operation *function : functions)
      eraseDeadOps(function);
    DenseSet<Operation *> known = findOpsOnDevice(module);
    for (Operation *function : functions)
      wrapAll(function, known);
    known = findOpsOnDevice(module);
    for (Operation *function : functions)
      if (failed(outlineAll(function, known, symbols)))
        return signalPassFailure();
  }

  void wrapAll(Operation *function, const DenseSet<Operation *> &known) {
    // Attention fuses what is dequantized, so that goes last and may then be
    // dead.
    SmallVector<Operation *> ops = findOps(function);
    std::stable_partition(ops.begin(), ops.end(),
                          std::not_fn(llvm::IsaPred<DequantizeOp>));
    for (Operation *op : llvm::make_filter_range(
             ops, std::not_fn(llvm::IsaPred<OnBuffersOp>))) {
      if (op->use_empty())
        op->erase();
      else
        wrapInBuffers(op, /*updatesInPlace=*/abi == Abi::Device ||
                              known.contains(op));
    }
  }

  LogicalResult outlineAll(Operation *function,
                           const DenseSet<Operation *> &known,
                           SymbolTable &symbols) {
    auto name =
        function->getAttrOfType<StringAttr>(SymbolTable::getSymbolAttrName());
    StringRef caller = name ? name.getValue() : "op";
    SmallVector<OnBuffersOp> onDevice;
    for (Operation *op : findOps(function)) {
      auto wrapper = cast<OnBuffersOp>(op);
      bool isKnown = known.contains(op) || wrapper.getToken();
      if (isKnown && abi == Abi::Host)
        return emitError(op->getLoc(),
                         "expected host memory for abi=host, but this op's "
                         "buffers are on the device");
      if (isKnown || abi == Abi::Device)
        onDevice.push_back(wrapper);
      else if (failed(callOnHost(wrapper, caller, symbols)))
        return failure();
    }

    DenseSet<Operation *> unordered;
    for (OnBuffersOp op : onDevice) {
      allocateOnDevice(op, unordered);
      if (!op.getToken() && op.getDependencies().empty())
        unordered.insert(op);
    }
    for (OnBuffersOp op : onDevice)
      if (failed(verifyOnDevice(op, /*trustsAllocations=*/abi == Abi::Device)))
        return failure();
    if (failed(threadTokens(function, unordered)))
      return failure();
    return success(llvm::all_of(findOps(function), [&](Operation *op) {
      return succeeded(callOnDevice(cast<OnBuffersOp>(op), caller, symbols));
    }));
  }
};
} // namespace
