// Replaces functions that launch kernels with C entry points.

#include "fa4/Conversion/HostToLLVM/Passes.h"

#include "Adapters.h"
#include "EntryEmitter.h"
#include "Legality.h"
#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/LLVMCommon/ConversionTarget.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Transforms/Passes.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

namespace mlir::fa4 {
#define GEN_PASS_DEF_CONVERTHOSTTOLLVMPASS
#include "fa4/Conversion/HostToLLVM/Passes.h.inc"
} // namespace mlir::fa4

using namespace mlir;
using namespace mlir::fa4;

/// Adds `function` under exactly its name, which callers rely on.
static LogicalResult define(DetachedFunc function, SymbolTable &symbols) {
  StringRef name = function->getName();
  if (name == "fa4_last_error")
    return emitError(function->getLoc())
           << "the C name '" << name
           << "' belongs to the runtime; rename the function";
  if (Operation *other = symbols.lookup(name)) {
    InFlightDiagnostic diag = emitError(function->getLoc())
                              << "the C name '" << name
                              << "' is taken; rename the function";
    diag.attachNote(other->getLoc()) << "taken here";
    return diag;
  }
  symbols.insert(function.release());
  return success();
}

/// Lowers the shape arithmetic of our own functions, and nobody else's.
static LogicalResult lowerArithmetic(MLIRContext *context,
                                     ArrayRef<Operation *> functions) {
  LLVMTypeConverter converter(context);
  RewritePatternSet patterns(context);
  arith::populateCeilFloorDivExpandOpsPatterns(patterns);
  arith::populateArithToLLVMConversionPatterns(converter, patterns);
  return applyFullConversion(functions, LLVMConversionTarget(*context),
                             std::move(patterns));
}

namespace {
struct ConvertHostToLLVM
    : fa4::impl::ConvertHostToLLVMPassBase<ConvertHostToLLVM> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    SymbolTable symbols(module);
    RuntimeBuilder runtime(module, symbols);
    SetVector<StringAttr> binaries = getLaunchedModules(module);

    auto sources = llvm::filter_to_vector(
        module.getOps<func::FuncOp>(), [](func::FuncOp func) {
          return launchesKernels(func) && !findObstacle(func);
        });
    SmallVector<DetachedFunc> functions;
    for (func::FuncOp source : sources) {
      size_t earlier = functions.size();
      if (failed(emitEntryPoint(source, runtime, functions)) ||
          failed(emitAdapters(source, symbols, runtime)))
        return signalPassFailure();
      // Another module's ops may be outlined under the same names.
      if (isOutlined(source))
        for (DetachedFunc &function : llvm::drop_begin(functions, earlier))
          function->setLinkage(LLVM::Linkage::Internal);
    }

    for (func::FuncOp source : sources)
      symbols.erase(source);
    for (StringAttr name : binaries)
      if (SymbolTable::symbolKnownUseEmpty(name, &module.getBodyRegion()))
        if (Operation *binary = symbols.lookup(name))
          symbols.erase(binary);

    SmallVector<Operation *> defined;
    for (DetachedFunc &function : functions) {
      defined.push_back(*function);
      if (failed(define(std::move(function), symbols)))
        return signalPassFailure();
    }
    if (failed(lowerArithmetic(&getContext(), defined)))
      signalPassFailure();
  }
};
} // namespace
