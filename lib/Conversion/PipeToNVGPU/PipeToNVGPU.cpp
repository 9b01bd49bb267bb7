// The frame of a kernel: its function, its set-up and the branch to each role.

#include "fa4/Conversion/PipeToNVGPU/Passes.h"

#include "Tcgen05/TensorMemory.h"
#include "fa4/Dialect/Pipe/Transforms/Passes.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/NVGPU/IR/NVGPUDialect.h"
#include "mlir/IR/Iterators.h"

namespace mlir::fa4 {
#define GEN_PASS_DEF_CONVERTPIPETONVGPUPASS
#include "fa4/Conversion/PipeToNVGPU/Passes.h.inc"
} // namespace mlir::fa4

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::pipe;

static Patterns getPatterns(RoleOp role) {
  Patterns patterns;
  populateControlFlowPatterns(patterns);
  populateArithmeticPatterns(patterns);
  populateRunningMaxPatterns(patterns);
  populateMapPatterns(patterns);
  populateShapePatterns(patterns);
  populateDropoutPatterns(patterns);
  populateDequantizePatterns(patterns);
  populateQuantizePatterns(patterns);
  populateFp4WeightPatterns(patterns);
  populateDirectPatterns(patterns);
  populateScatterAddPatterns(patterns);
  populateSlotPatterns(patterns);
  populateScalarAccessPatterns(patterns);
  populateTransposePatterns(patterns);
  populateBarrierPatterns(patterns);
  populateTurnPatterns(patterns);
  populateWorkItemPatterns(patterns);
  populateThreadPatterns(patterns);
  populatePagePatterns(patterns);
  if (role.getCopy() == tile::CopyKind::Tma)
    populateTmaPatterns(patterns);
  if (role.getCopy() == tile::CopyKind::CpAsync)
    populateCpAsyncPatterns(patterns);
  if (role.getMma() == tile::MmaKind::MmaSync)
    populateMmaSyncPatterns(patterns);
  if (role.getMma() == tile::MmaKind::Wgmma)
    populateWgmmaPatterns(patterns);
  if (role.getMma() == tile::MmaKind::Tcgen05)
    populateTcgen05Patterns(patterns);
  return patterns;
}

static LogicalResult verifyKinds(RoleOp role, const Chip &chip) {
  auto refuse = [&](auto kind) {
    return role.emitOpError()
           << role.getNameAttr() << " uses " << stringifyEnum(kind)
           << ", which " << chip.name << " lacks";
  };
  if (std::optional<tile::MmaKind> mma = role.getMma();
      mma && !chip.findMma(*mma))
    return refuse(*mma);
  if (std::optional<tile::CopyKind> copy = role.getCopy();
      copy && !llvm::is_contained(chip.copies, *copy))
    return refuse(*copy);
  return success();
}

static int64_t getEndWarp(RoleOp role) {
  return role.getFirstWarp() + static_cast<int64_t>(role.getWarps());
}

/// Starts a branch for the warps below `endWarp`, and returns where the code of
/// the other warps goes.
static OpBuilder::InsertPoint branchOnWarp(Emitter &e, int64_t endWarp) {
  auto branch =
      scf::IfOp::create(e, e.less(e.warp, endWarp), /*withElseRegion=*/true);
  e.setInsertionPoint(branch.thenYield());
  return {branch.elseBlock(), branch.elseYield()->getIterator()};
}

static bool isUnawaitedCopyOut(Operation *op) {
  return isa<CopyOutOp>(op) &&
         llvm::none_of(getLaterEffects(op), [](Operation &later) {
           auto release = dyn_cast<ReleaseOp>(later);
           return release && release.getAfter() == Agent::Copy;
         });
}

static LogicalResult lowerRole(Emitter &e, RoleOp role) {
  if (failed(verifyKinds(role, e.chip)))
    return failure();
  OpBuilder::InsertionGuard guard(e);
  if (hasPairedMma(role))
    e.setInsertionPoint(
        scf::IfOp::create(e, e.equal(e.getRank(), 0)).thenYield());
  e.enterRole(role, getPatterns(role));
  initializeTurns(e);
  if (failed(e.lower(*role.getBody())))
    return failure();
  // Shared memory must outlive the copies that read it.
  if (contains(role, isUnawaitedCopyOut))
    NVVM::CpAsyncBulkWaitGroupOp::create(e, 0, /*read=*/e.getUnitAttr());
  // The ISA does not say what becomes of the copies of a thread that exits.
  if (contains(role, isCpAsync)) {
    NVVM::CpAsyncCommitGroupOp::create(e);
    NVVM::CpAsyncWaitGroupOp::create(e, 0);
  }
  return success();
}

/// All warps of a warpgroup must set their registers together, so the outer
/// branch is over runs of roles that end at a warpgroup's end.
static LogicalResult lowerRoles(Emitter &e, ArrayRef<RoleOp> roles,
                                int64_t entryRegisters) {
  OpBuilder::InsertionGuard guard(e);
  if (!roles.empty() && contains<tile::WarpItemOp>(roles.front()))
    return lowerRole(e, roles.front());
  while (!roles.empty()) {
    size_t count = 1;
    while (count < roles.size() &&
           getEndWarp(roles[count - 1]) % kWarpsPerGroup != 0)
      ++count;
    OpBuilder::InsertPoint otherGroups;
    if (count < roles.size())
      otherGroups = branchOnWarp(e, getEndWarp(roles[count - 1]));

    e.setLoc(RoleOp(roles.front()).getLoc());
    auto registers = static_cast<int64_t>(RoleOp(roles.front()).getRegisters());
    if (registers != entryRegisters)
      NVVM::SetMaxRegisterOp::create(
          e, registers,
          registers > entryRegisters ? NVVM::SetMaxRegisterAction::increase
                                     : NVVM::SetMaxRegisterAction::decrease);
    for (RoleOp role : roles.take_front(count)) {
      e.setLoc(role.getLoc());
      OpBuilder::InsertPoint otherRoles = branchOnWarp(e, getEndWarp(role));
      if (failed(lowerRole(e, role)))
        return failure();
      e.restoreInsertionPoint(otherRoles);
    }
    e.restoreInsertionPoint(otherGroups);
    roles = roles.drop_front(count);
  }
  return success();
}

static void synchronize(Emitter &e, bool isCluster) {
  if (!isCluster) {
    NVVM::Barrier0Op::create(e);
    return;
  }
  NVVM::ClusterArriveOp::create(e, /*aligned=*/nullptr);
  NVVM::ClusterWaitOp::create(e, /*aligned=*/nullptr);
}

/// Runs the roles between the kernel's signals to its neighbours in the stream.
static LogicalResult lowerAmidLaunches(Emitter &e, tile::KernelOp kernel,
                                       const Resources &resources) {
  e.isDependent = kernel.isDependent();
  if (kernel.getWaitsFirst())
    waitForEarlierKernel(e);
  if (kernel.getTriggers())
    NVVM::GriddepcontrolOp::create(e,
                                   NVVM::GridDepActionKind::launch_dependents);
  if (failed(lowerRoles(e, llvm::to_vector(kernel.getOps<RoleOp>()),
                        resources.entryRegisters)))
    return failure();
  e.setLoc(kernel.getLoc());
  // One CTA keeps the grid from ending, and the others give up their SMs.
  if (kernel.getWaitsLast())
    e.buildIf(e.equal(Value(NVVM::BlockIdXOp::create(e, e.getI32Type())), 0),
              [&] { waitForEarlierKernel(e); });
  return success();
}

static LogicalResult lowerBody(Emitter &e, tile::KernelOp kernel,
                               const Resources &resources) {
  if (kernel.getOps<RingOp>().empty()) {
    LogicalResult status = lowerAmidLaunches(e, kernel, resources);
    LLVM::ReturnOp::create(e, ValueRange());
    return status;
  }

  bool isCluster = countClusterCtas(kernel) > 1;
  if (hasPairedMma(kernel)) {
    e.ctaGroup = NVVM::CTAGroupKind::CTA_2;
    // A pair allocates together, so both must have started.
    synchronize(e, isCluster);
  }
  auto setUp = scf::IfOp::create(e, e.equal(e.thread, 0));
  e.setInsertionPoint(setUp.thenYield());
  if (failed(initializeBarriers(e, kernel)))
    return failure();
  e.setInsertionPointAfter(setUp);
  if (resources.tensorColumns > 0) {
    NVVM::SyncWarpOp::create(e, e.i32(-1));
    allocateTensorMemory(e, resources.tensorColumns);
  }
  synchronize(e, isCluster);
  if (resources.tensorColumns > 0)
    loadTensorMemoryAddress(e, resources.tensorColumns);

  if (failed(lowerAmidLaunches(e, kernel, resources)))
    return failure();

  if (resources.tensorColumns > 0) {
    // Allocating and freeing are synchronous, so only the users need a fence.
    fenceTensorMemory(e, NVVM::Tcgen05FenceKind::BEFORE_THREAD_SYNC);
    synchronize(e, isCluster);
    e.declareSharedMemory();
    freeTensorMemory(e, resources.tensorColumns);
  } else if (isCluster) {
    // A signal must not find the other CTA gone.
    synchronize(e, isCluster);
  }
  LLVM::ReturnOp::create(e, ValueRange());

  // Only now is it known which tensor maps there are. From upstream's op, LLVM
  // makes a second prefetch, which no foreign kernel has.
  e.setInsertionPointToStart(setUp.thenBlock());
  for (auto [param, value] :
       llvm::zip(e.getParams(), setUp->getBlock()->getArguments()))
    if (param.getKind() == host::ParamKind::TensorMap ||
        param.getKind() == host::ParamKind::RaggedMap)
      e.inlineAsm("prefetch.tensormap [$0];", "l", {}, value, /*pinned=*/true);
  return success();
}

/// Drops the elements that were computed for a `fa4_tile.blend` to ignore.
static void eraseDeadOps(Operation *function) {
  function->walk<WalkOrder::PostOrder, ReverseIterator>([](Operation *op) {
    // Our intrinsics are all arithmetic, which upstream cannot know.
    if (op->getNumRegions() == 0 && op->use_empty() &&
        (isa<LLVM::CallIntrinsicOp>(op) || wouldOpBeTriviallyDead(op)))
      op->erase();
  });
}

static LogicalResult verifyReady(tile::KernelOp kernel) {
  StringRef name = kernel.getSymName();
  if (name.empty() || !llvm::isAlpha(name.front()) ||
      !llvm::all_of(name, [](char c) { return llvm::isAlnum(c) || c == '_'; }))
    return kernel.emitOpError("expected a name of letters, digits and "
                              "underscores that starts with a letter");
  for (Operation &op : *kernel.getBody()) {
    auto ring = dyn_cast<RingOp>(op);
    if (!isa<RoleOp>(op) && !(ring && ring.getOffset() && ring.getBarriers()))
      return op.emitOpError("must be a role or an allocated ring; run the "
                            "earlier passes first");
  }
  return success(llvm::all_of(kernel.getOps<RoleOp>(), [](RoleOp role) {
    return succeeded(verifyLayouts(role));
  }));
}

/// Checks that the launch's tensors are what the kernel's views say.
static LogicalResult verifyLaunch(host::LaunchOp launch,
                                  tile::KernelOp kernel) {
  SmallVector<Value> tensors(launch.getInputs());
  llvm::append_range(tensors, launch.getOutputs());
  TypeRange views = kernel.getBody()->getArgumentTypes();
  if (tensors.size() != views.size())
    return launch.emitOpError("expected ")
           << views.size() << " tensors for its kernel, got " << tensors.size();
  for (auto [tensor, view] : llvm::zip(tensors, views)) {
    tile::ViewType stored = tile::ViewType::of(tile::getTileType(tensor));
    if (stored != view)
      return launch.emitOpError("gives its kernel ")
             << stored << " where it expects " << view;
  }
  return success();
}

static LogicalResult lowerKernel(tile::KernelOp kernel, SymbolTable &symbols,
                                 ArrayRef<host::LaunchOp> launches) {
  const Chip *chip = getChip(kernel);
  if (!chip || failed(verifyReady(kernel)))
    return failure();
  Resources resources(kernel, *chip);

  OpBuilder b(kernel);
  auto type = LLVM::LLVMFunctionType::get(b.getType<LLVM::LLVMVoidType>(), {});
  auto function =
      LLVM::LLVMFuncOp::create(b, kernel.getLoc(), kernel.getSymName(), type);
  function->setAttr("nvvm.kernel", b.getUnitAttr());
  function->setAttr("nvvm.reqntid", b.getDenseI32ArrayAttr(static_cast<int32_t>(
                                        resources.threads)));
  // ptxas ignores setmaxnreg unless it knows the count at entry.
  function->setAttr("nvvm.maxnreg", b.getI32IntegerAttr(static_cast<int32_t>(
                                        resources.entryRegisters)));

  if (auto ctas = static_cast<int32_t>(countClusterCtas(kernel)); ctas > 1)
    function->setAttr("nvvm.cluster_dim", b.getDenseI32ArrayAttr({ctas, 1, 1}));

  Emitter e(*chip, function, symbols);
  if (failed(lowerBody(e, kernel, resources)))
    return failure();
  eraseDeadOps(function);

  for (host::LaunchOp launch : launches) {
    if (failed(verifyLaunch(launch, kernel)))
      return failure();
    launch.setAbiAttr(host::AbiAttr::get(b.getContext(), resources.threads,
                                         resources.sharedBytes, e.getParams()));
    launch.setPersistent(contains<tile::GridSizeOp>(kernel) ||
                         contains<ClaimOp>(kernel));
    // Only its registers limit how many CTAs without channels share an SM.
    if (launch.getPersistent() && kernel.getOps<RingOp>().empty())
      launch.setCtasPerSm(chip->registers /
                          (resources.threads * resources.entryRegisters));
    launch.setDependent(kernel.isDependent());
  }
  kernel.erase();
  return success();
}

namespace {
struct ConvertPipeToNVGPU
    : fa4::impl::ConvertPipeToNVGPUPassBase<ConvertPipeToNVGPU> {
  void runOnOperation() override {
    SymbolTableCollection symbols;
    DenseMap<Operation *, SmallVector<host::LaunchOp>> launches;
    getOperation().walk([&](host::LaunchOp launch) {
      launches[symbols.lookupNearestSymbolFrom(launch, launch.getKernel())]
          .push_back(launch);
    });

    for (auto module : getOperation().getOps<gpu::GPUModuleOp>()) {
      SymbolTable kernels(module);
      for (auto kernel : llvm::to_vector(module.getOps<tile::KernelOp>()))
        if (failed(lowerKernel(kernel, kernels, launches.lookup(kernel))))
          return signalPassFailure();
    }
  }
};
} // namespace
