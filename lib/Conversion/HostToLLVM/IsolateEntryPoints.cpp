// Reduces a module to what an object file can hold.

#include "fa4/Conversion/HostToLLVM/Passes.h"

#include "Legality.h"
#include "fa4/Conversion/HostToLLVM/EntryPoint.h"
#include "fa4/Dialect/Host/IR/Host.h"

namespace mlir::fa4 {
#define GEN_PASS_DEF_ISOLATEENTRYPOINTSPASS
#include "fa4/Conversion/HostToLLVM/Passes.h.inc"
} // namespace mlir::fa4

using namespace mlir;
using namespace mlir::fa4;

static LogicalResult verifyEntryPoint(Operation *op) {
  auto func = dyn_cast<func::FuncOp>(op);
  if (!func)
    return op->emitOpError("launches kernels, so it must be a top-level "
                           "'func.func'");
  if (std::optional<Obstacle> obstacle = findObstacle(func))
    return emitError(obstacle->loc)
           << "cannot compile " << SymbolRefAttr::get(func) << ": "
           << obstacle->reason;
  return success();
}

/// Says why nothing in `module` launches a kernel.
static void reportNoEntryPoint(ModuleOp module) {
  for (auto func : module.getOps<func::FuncOp>())
    if (!func.isExternal() && failed(verifyEntryPoint(func)))
      return;
  emitError(module.getLoc(), "expected a function with an fa4 op, got none");
}

namespace {
struct IsolateEntryPoints
    : fa4::impl::IsolateEntryPointsPassBase<IsolateEntryPoints> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    SetVector<StringAttr> kernelModules = getLaunchedModules(module);
    if (kernelModules.empty()) {
      // Unless the whole pipeline has run before.
      if (!getEntryPoints(module).empty())
        return;
      reportNoEntryPoint(module);
      return signalPassFailure();
    }

    SmallVector<Operation *> foreign;
    for (Operation &op : module.getOps()) {
      auto symbol = dyn_cast<SymbolOpInterface>(op);
      if (symbol && kernelModules.contains(symbol.getNameAttr()))
        continue;
      if (!launchesKernels(&op))
        foreign.push_back(&op);
      else if (failed(verifyEntryPoint(&op)))
        return signalPassFailure();
    }

    for (Operation *op : foreign) {
      auto func = dyn_cast<func::FuncOp>(op);
      if (func && func.isPublic())
        emitWarning(func.getLoc())
            << SymbolRefAttr::get(func) << " has no fa4 op and is not compiled";
      op->dropAllUses();
      op->erase();
    }
  }
};
} // namespace
