// Replaces each fa4 op by the host code that launches its kernels.

#include "fa4/Conversion/FA4ToTile/Passes.h"

#include "Merge.h"
#include "Tilings.h"
#include "fa4/Dialect/Host/IR/Host.h"
#include "fa4/Dialect/Tile/IR/Tile.h"
#include "fa4/Schedules/TuningTable.h"
#include "fa4/Target/KernelModule.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::fa4 {
#define GEN_PASS_DEF_TILEPASS
#include "fa4/Conversion/FA4ToTile/Passes.h.inc"

/// The module that holds all kernels, created if need be.
static gpu::GPUModuleOp getKernelModule(ModuleOp module, const Chip &chip) {
  if (Operation *existing = module.lookupSymbol(kKernelModuleName)) {
    auto kernels = dyn_cast<gpu::GPUModuleOp>(existing);
    if (!kernels) {
      existing->emitError("the name '")
          << kKernelModuleName << "' is reserved for the module of kernels";
      return nullptr;
    }
    const Chip *theirs = getChip(kernels);
    if (theirs && theirs != &chip)
      kernels.emitError("expected kernels for ")
          << chip.name << ", got " << theirs->name;
    return theirs == &chip ? kernels : nullptr;
  }
  return createKernelModule(module, chip);
}

/// `partner`, which may be null, is an append that shares the kernel of `op`.
static LogicalResult tileOp(Operation *op, AppendOp partner, ModuleOp module,
                            const Chip &chip, const TuningTable &tuning) {
  if (op->getParentOfType<ModuleOp>() != module)
    return op->emitOpError("is in a nested module; run the pipeline on that");
  gpu::GPUModuleOp kernelModule = getKernelModule(module, chip);
  if (!kernelModule)
    return failure();
  SymbolTable kernels(kernelModule);
  return TypeSwitch<Operation *, LogicalResult>(op)
      .Case([&](AttentionOp op) {
        return tileAttention(op, chip, tuning, kernels);
      })
      .Case([&](AttentionBackwardOp op) {
        return tileBackward(op, chip, tuning, kernels);
      })
      .Case([&](ClassifyOp op) { return tileClassify(op, kernels); })
      .Case([&](MergeOp op) { return tileMerge(op, kernels); })
      .Case([&](AppendOp op) {
        return partner ? tileAppend({partner, op}, kernels)
                       : tileAppend(op, kernels);
      })
      .Case([&](QuantizeOp op) { return tileQuantize(op, kernels); })
      .Case([&](DequantizeOp op) { return tileDequantize(op, kernels); })
      .Case([&](MeanOp op) { return tileMean(op, kernels); })
      .Case([&](ProjectOp op) { return tileProject(op, kernels); })
      .Case([&](ShiftOp op) { return tileShift(op, kernels); })
      .Default([](Operation *op) -> LogicalResult {
        return op->emitOpError("has no kernel");
      });
}

/// Removes and gives the last of `earlier` if it can share the kernel of `op`.
static AppendOp takePartner(Operation *op,
                            SmallVectorImpl<Operation *> &earlier) {
  auto second = dyn_cast<AppendOp>(op);
  auto first = earlier.empty() ? nullptr : dyn_cast<AppendOp>(earlier.back());
  if (!first || !second || !canShareKernel(first, second))
    return nullptr;
  earlier.pop_back();
  return first;
}

namespace {
struct Tile : impl::TilePassBase<Tile> {
  using Base::Base;

  LogicalResult run(ModuleOp module) {
    const Chip *target = lookupChip(chip, [&] { return module.emitError(); });
    if (!target)
      return failure();
    FailureOr<TuningTable> tuning = TuningTable::load(module.getLoc());
    if (failed(tuning))
      return failure();
    tuning->listsChoices = listChoices;
    module.walk(pairAppends);
    SmallVector<Operation *> attentions, others;
    module.walk([&](Operation *op) {
      if (isa_and_nonnull<FA4Dialect>(op->getDialect()) &&
          !isa<QueryOffsetOp, YieldOp>(op))
        (isa<AttentionOp>(op) ? attentions : others).push_back(op);
    });
    for (Operation *op : attentions)
      if (failed(tileOp(op, nullptr, module, *target, *tuning)))
        return failure();
    // Users go first, so that what attention has fused is seen to be dead.
    while (!others.empty()) {
      Operation *op = others.pop_back_val();
      if (op->use_empty())
        op->erase();
      else if (failed(tileOp(op, takePartner(op, others), module, *target,
                             *tuning)))
        return failure();
    }
    return success();
  }

  void runOnOperation() override {
    if (failed(run(getOperation())))
      signalPassFailure();
  }
};
} // namespace
} // namespace mlir::fa4
