// Replaces each fa4 op by the host code that launches its kernels.

#include "fa4/Conversion/FA4ToTile/Passes.h"

#include "Backward/Backward.h"
#include "Forward/Forward.h"
#include "Masks/TileMap.h"
#include "Merge/Merge.h"
#include "Streaming/Streaming.h"
#include "fa4/Dialect/Host/IR/Host.h"
#include "fa4/Dialect/Tile/IR/Tile.h"
#include "fa4/Target/KernelModule.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::fa4 {
#define GEN_PASS_DEF_CONVERTTOTILEPASS
#include "fa4/Conversion/FA4ToTile/Passes.h.inc"

/// `partner`, which may be null, is an append that shares the kernel of `op`.
static LogicalResult tileOp(Operation *op, AppendOp partner, ModuleOp module,
                            const ScheduleSelector &selector) {
  const Chip &chip = selector.getChip();
  gpu::GPUModuleOp kernelModule = getKernelModule(module, op, chip);
  if (!kernelModule)
    return failure();
  SymbolTable kernels(kernelModule);
  return TypeSwitch<Operation *, LogicalResult>(op)
      .Case([&](AttentionOp op) -> LogicalResult {
        return op.emitOpError(
            "is not divided yet; run fa4-convert-to-work first");
      })
      .Case([&](work::FinishOp op) { return tileForward(op, chip, kernels); })
      .Case([&](AttentionBackwardOp op) {
        return tileBackward(op, selector, kernels);
      })
      .Case([&](ClassifyOp op) { return tileClassify(op, kernels); })
      .Case([&](MergeOp op) { return tileMerge(op, kernels); })
      .Case([&](AppendOp op) {
        return partner ? tileAppend({partner, op}, kernels)
                       : tileAppend(op, kernels);
      })
      .Case([&](QuantizeOp op) { return tileQuantize(op, kernels); })
      .Case([&](DequantizeOp op) { return tileDequantize(op, kernels); })
      .Case([&](work::WidenOp op) { return tileWiden(op, kernels); })
      .Case([&](MeanOp op) { return tileMean(op, kernels); })
      .Case([&](ProjectOp op) { return tileProject(op, kernels); })
      .Case([&](ShiftOp op) { return tileShift(op, kernels); })
      .Case([&](FakeQuantizeOp op) { return tileFakeQuantize(op, kernels); })
      .Case([&](RotateOp op) { return tileRotate(op, kernels); })
      .Case([&](AddOp op) { return tileAdd(op, kernels); })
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
struct ConvertToTile : impl::ConvertToTilePassBase<ConvertToTile> {
  using Base::Base;

  LogicalResult run(ModuleOp module) {
    FailureOr<ScheduleSelector> selector = ScheduleSelector::create(
        module.getLoc(), chip, tuningTable, listChoices);
    if (failed(selector))
      return failure();
    module.walk(pairAppends);
    SmallVector<Operation *> attentions, others;
    module.walk([&](Operation *op) {
      if (isa<work::FinishOp>(op))
        attentions.push_back(op);
      else if (isa<work::WidenOp>(op) ||
               (isa_and_nonnull<FA4Dialect>(op->getDialect()) &&
                !isa<QueryOffsetOp, YieldOp>(op)))
        others.push_back(op);
    });
    for (Operation *op : attentions)
      if (failed(tileOp(op, nullptr, module, *selector)))
        return failure();
    // Users go first, so that what only a dead op needs is seen to be dead too.
    while (!others.empty()) {
      Operation *op = others.pop_back_val();
      if (op->use_empty())
        op->erase();
      else if (failed(tileOp(op, takePartner(op, others), module, *selector)))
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
