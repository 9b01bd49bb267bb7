// What `fa4-opt --emit` and `--compile-to` do: compiles a program to one
// artifact.

#include "Emit.h"

#include "fa4/Conversion/HostToLLVM/EntryPoint.h"
#include "fa4/Pipelines/HostPipeline.h"
#include "fa4/Pipelines/KernelPipeline.h"
#include "fa4/Support/ArgumentNames.h"
#include "fa4/Target/HostCode.h"
#include "fa4/Target/KernelModule.h"
#include "fa4/Target/LineInfo.h"
#include "fa4/Target/Ptx.h"
#include "fa4/Target/Ptxas.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Support/Timing.h"
#include "llvm/Support/SourceMgr.h"

using namespace mlir;
using namespace mlir::fa4;

namespace {

/// One program on its way to an artifact.
class Compilation {
public:
  Compilation(ModuleOp program, const EmitOptions &options, TimingScope &timing)
      : program(program), options(options), timing(timing) {}

  FailureOr<std::string> run();

private:
  LogicalResult runPasses(function_ref<LogicalResult(PassManager &)> populate);
  FailureOr<gpu::GPUModuleOp> getKernels();
  std::string print();
  FailureOr<std::string> emitKernelIR();
  FailureOr<std::string> emitPtx();
  FailureOr<std::string> emitCubin();
  FailureOr<std::string> emitHostCode(Artifact artifact);

  ModuleOp program;
  const EmitOptions &options;
  TimingScope &timing;
  const Chip *chip = nullptr;
};

} // namespace

/// Runs passes under the command line's printing and timing flags.
LogicalResult
Compilation::runPasses(function_ref<LogicalResult(PassManager &)> populate) {
  PassManager pm(program->getName(), PassManager::Nesting::Implicit);
  pm.enableVerifier(options.config.shouldVerifyPasses());
  if (failed(applyPassManagerCLOptions(pm)) || failed(populate(pm)))
    return failure();
  pm.enableTiming(timing);
  return pm.run(program);
}

/// A program without kernels gets an empty module, so that build rules can
/// treat all programs alike.
FailureOr<gpu::GPUModuleOp> Compilation::getKernels() {
  FailureOr<gpu::GPUModuleOp> kernels = findKernelModule(program);
  if (failed(kernels) || *kernels)
    return kernels;
  emitWarning(program.getLoc(),
              "the output has no kernels: no fa4 op here computes a result");
  program.getContext()->loadDialect<gpu::GPUDialect, NVVM::NVVMDialect>();
  return createKernelModule(program, *chip);
}

std::string Compilation::print() {
  std::string text;
  llvm::raw_string_ostream stream(text);
  program.print(stream);
  return text;
}

FailureOr<std::string> Compilation::emitKernelIR() {
  TimingScope scope = timing.nest("LLVM");
  FailureOr<gpu::GPUModuleOp> kernels = getKernels();
  if (failed(kernels))
    return failure();
  return translateToKernelIR(*kernels);
}

FailureOr<std::string> Compilation::emitPtx() {
  if (SmallVector<StringRef> done = getEmbeddedPtx(program); done.size() == 1)
    return options.lineInfo ? done.front().str() : removeLineInfo(done.front());
  TimingScope scope = timing.nest("LLVM");
  FailureOr<gpu::GPUModuleOp> kernels = getKernels();
  if (failed(kernels))
    return failure();
  if (options.lineInfo)
    attachLineInfo(*kernels);
  return translateToPtx(*kernels);
}

FailureOr<std::string> Compilation::emitCubin() {
  FailureOr<std::string> ptx = emitPtx();
  if (failed(ptx))
    return failure();
  TimingScope scope = timing.nest("ptxas");
  FailureOr<Cubin> cubin = assemble(*ptx, *chip, program.getLoc());
  if (failed(cubin))
    return failure();
  return std::move(cubin->bytes);
}

FailureOr<std::string> Compilation::emitHostCode(Artifact artifact) {
  bool isObject = artifact == Artifact::Object;
  if (failed(runPasses([&](PassManager &pm) {
        buildHostPipeline(pm, {/*cubin=*/isObject, /*standalone=*/true});
        return success();
      })))
    return failure();
  if (artifact == Artifact::MLIR)
    return print();
  return isObject ? emitObject(program) : emitHeader(program);
}

FailureOr<std::string> Compilation::run() {
  if (failed(runPasses([&](PassManager &pm) {
        return options.config.setupPassPipeline(pm);
      })))
    return failure();
  chip = chooseChip(program, options.chip);
  if (!chip || failed(runPasses([&](PassManager &pm) {
        buildKernelPipeline(pm, chip->name, options.level);
        return success();
      })))
    return failure();

  switch (options.artifact) {
  case Artifact::Ptx:
    return emitPtx();
  case Artifact::Cubin:
    return emitCubin();
  case Artifact::KernelIR:
    return emitKernelIR();
  case Artifact::Object:
  case Artifact::Header:
    return emitHostCode(options.artifact);
  case Artifact::MLIR:
    return options.level == Level::Host ? emitHostCode(options.artifact)
                                        : print();
  }
  llvm_unreachable("unknown artifact");
}

FailureOr<std::string> fa4::emit(std::unique_ptr<llvm::MemoryBuffer> source,
                                 const DialectRegistry &registry,
                                 const EmitOptions &options) {
  MLIRContext context(registry);
  context.allowUnregisteredDialects(
      options.config.shouldAllowUnregisteredDialects());
  // The op may be a whole kernel, which would bury the message.
  context.printOpOnDiagnostic(false);
  auto sources = std::make_shared<llvm::SourceMgr>();
  sources->AddNewSourceBuffer(std::move(source), {});
  SourceMgrDiagnosticHandler handler(*sources, &context);

  DefaultTimingManager timingManager;
  applyDefaultTimingManagerCLOptions(timingManager);
  TimingScope timing = timingManager.getRootScope();

  TimingScope parsing = timing.nest("Parser");
  OwningOpRef<ModuleOp> program = parseSourceFile<ModuleOp>(sources, &context);
  parsing.stop();
  if (!program)
    return failure();
  nameArguments(*program, *sources);
  return Compilation(*program, options, timing).run();
}
