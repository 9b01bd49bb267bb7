#include "fa4/Pipelines/KernelPipeline.h"

#include "fa4/Conversion/FA4ToTile/Passes.h"
#include "fa4/Conversion/FA4ToWork/Passes.h"
#include "fa4/Conversion/HostToLLVM/Passes.h"
#include "fa4/Conversion/PipeToNVGPU/Passes.h"
#include "fa4/Conversion/TileToPipe/Passes.h"
#include "fa4/Dialect/FA4/Transforms/Passes.h"
#include "fa4/Dialect/Pipe/Transforms/Passes.h"
#include "fa4/Dialect/Tile/Transforms/Passes.h"
#include "fa4/Dialect/Work/Transforms/Passes.h"
#include "fa4/Schedules/TuningTable.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Pass/PassRegistry.h"

using namespace mlir;
using namespace mlir::fa4;

namespace {
struct Options : PassPipelineOptions<Options> {
  Option<std::string> chip{*this, "chip",
                           llvm::cl::desc("The chip to compile for"),
                           llvm::cl::init(kDefaultChip.str())};
  Option<bool> listChoices{
      *this, "list-choices",
      llvm::cl::desc(
          "Give each kernel's entry for a tuning table, in a remark")};
};
} // namespace

static void divideWork(OpPassManager &pm,
                       const work::SelectSchedulePassOptions &options) {
  pm.addPass(createConvertToWorkPass());
  pm.addPass(work::createFuseDequantizePass());
  pm.addPass(work::createFindValueInKeyPass());
  pm.addPass(work::createDeferQueryTermPass());
  pm.addPass(work::createSeparateDecodePass({options.chip}));
  pm.addPass(work::createWidenOncePass({options.chip}));
  pm.addPass(work::createSelectSchedulePass(options));
  pm.addPass(work::createReadInTilesPass({options.chip, options.tuningTable}));
  pm.addPass(
      work::createAddAlternativesPass({options.chip, options.tuningTable}));
  pm.addPass(work::createPackHeadsPass());
  pm.addPass(work::createSplitKeysPass());
}

static void addKernelPasses(OpPassManager &kernel, Level last) {
  kernel.addPass(tile::createAdaptFp8DotsPass());
  kernel.addPass(tile::createQuantizeExponentsPass());
  kernel.addPass(tile::createSplitMixedDotsPass());
  kernel.addPass(tile::createRescaleConditionallyPass());
  kernel.addPass(tile::createEmulateExp2Pass());
  kernel.addPass(tile::createSplitRowsPass());
  kernel.addPass(tile::createSwapAbPass());
  kernel.addPass(tile::createFoldSlicesPass());
  kernel.addPass(tile::createHintEvictionPass());
  kernel.addPass(tile::createMakePersistentPass());
  kernel.addPass(tile::createCheckSchedulePass());
  if (last == Level::Rewritten)
    return;

  kernel.addPass(createSpecializePass());
  if (last == Level::Pipe)
    return;

  kernel.addPass(pipe::createShareInClusterPass());
  kernel.addPass(pipe::createClaimItemsPass());
  kernel.addPass(pipe::createOverlapItemsPass());
  kernel.addPass(pipe::createPipelineLoopsPass());
  kernel.addPass(pipe::createOverlapMmasPass());
  kernel.addPass(pipe::createStreamColumnsPass());
  kernel.addPass(pipe::createElideWaitsPass());
  kernel.addPass(pipe::createCommitEarlyPass());
  kernel.addPass(pipe::createSplitMaskedLoopsPass());
  // No later pass may add, move or remove a wait or a signal.
  kernel.addPass(pipe::createCheckProtocolPass());
  if (last == Level::Pipelined)
    return;

  kernel.addPass(pipe::createAssignLayoutsPass());
  kernel.addPass(pipe::createAllocatePass());
}

void fa4::buildKernelPipeline(OpPassManager &pm, StringRef chip, Level last) {
  pm.addPass(createFoldViewsPass());
  pm.addPass(createShareMasksPass());
  pm.addPass(createCalibratePass());
  pm.addPass(createDifferentiatePass());
  if (last == Level::FA4)
    return;

  std::string table = TuningTable::getPathFromEnvironment();
  divideWork(pm, {chip.str(), table});
  if (last == Level::Work)
    return;

  pm.addPass(createConvertToTilePass({chip.str(), table}));
  pm.addPass(tile::createMergeKernelsPass());
  if (last == Level::Tile)
    return;

  addKernelPasses(pm.nest<gpu::GPUModuleOp>().nest<tile::KernelOp>(), last);
  if (last <= Level::Allocated)
    return;

  pm.addPass(createConvertPipeToNVGPUPass());
  if (last == Level::NVGPU)
    return;

  pm.nest<gpu::GPUModuleOp>().addPass(createLowerKernelsPass());
}

void fa4::registerKernelPasses() {
  registerFA4ToWorkPasses();
  work::registerWorkPasses();
  registerFA4ToTilePasses();
  tile::registerTilePasses();
  registerTileToPipePasses();
  pipe::registerPipePasses();
  registerPipeToNVGPUPasses();
  PassPipelineRegistration<Options>(
      "fa4-tile",
      "Divide the work of each fa4 op, and turn it into tile programs",
      [](OpPassManager &pm, const Options &options) {
        std::string table = TuningTable::getPathFromEnvironment();
        divideWork(pm, {options.chip, table, options.listChoices});
        pm.addPass(createConvertToTilePass(
            {options.chip, table, options.listChoices}));
      });
}
