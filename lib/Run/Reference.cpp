// Decomposes a function, lowers it to loops and runs them with a JIT.

#include "Reference.h"

#include "fa4/Dialect/FA4/IR/FA4.h"
#include "fa4/Dialect/FA4/Transforms/Passes.h"
#include "fa4/Target/HostCode.h"
#include "mlir/Conversion/AffineToStandard/AffineToStandard.h"
#include "mlir/Conversion/ConvertToLLVM/ToLLVMPass.h"
#include "mlir/Conversion/ReconcileUnrealizedCasts/ReconcileUnrealizedCasts.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Dialect/Arith/Transforms/Passes.h"
#include "mlir/Dialect/Bufferization/Transforms/Passes.h"
#include "mlir/Dialect/Linalg/Passes.h"
#include "mlir/Dialect/MemRef/Transforms/Passes.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/ExecutionEngine/ExecutionEngine.h"
#include "mlir/ExecutionEngine/OptUtils.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::fa4;
using llvm::Error;
using llvm::Expected;

static constexpr StringLiteral kName = "reference";

/// A module of `source` alone, under our own name and with widened results.
static OwningOpRef<ModuleOp> extract(func::FuncOp source) {
  OwningOpRef<ModuleOp> module = ModuleOp::create(source.getLoc());
  auto b = OpBuilder::atBlockEnd(module->getBody());
  auto func = cast<func::FuncOp>(b.clone(*source));
  func.setName(kName);
  func.setPublic();
  func->setAttr(LLVM::LLVMDialect::getEmitCWrapperAttrName(), b.getUnitAttr());

  Operation *terminator = func.front().getTerminator();
  for (Value result : terminator->getOperands())
    if (isa_and_nonnull<AttentionOp, MergeOp>(result.getDefiningOp()) &&
        result.hasOneUse())
      result.setType(cast<ShapedType>(result.getType()).clone(b.getF32Type()));
  func.setType(b.getFunctionType(func.getArgumentTypes(),
                                 terminator->getOperandTypes()));
  return module;
}

static LogicalResult lowerToLLVM(ModuleOp module) {
  bufferization::OneShotBufferizePassOptions dense;
  dense.bufferizeFunctionBoundaries = true;
  dense.functionBoundaryTypeConversion =
      bufferization::LayoutMapOption::IdentityLayoutMap;
  // Otherwise each rounding to bf16 may call a slow helper.
  arith::ArithExpandOpsPassOptions expand;
  expand.includeBf16 = true;

  PassManager pm(module.getContext());
  pm.addPass(createDecomposePass());
  pm.addPass(bufferization::createOneShotBufferizePass(dense));
  pm.addPass(createConvertLinalgToLoopsPass());
  pm.addPass(memref::createExpandStridedMetadataPass());
  pm.addPass(createLowerAffinePass());
  pm.addPass(arith::createArithExpandOpsPass(expand));
  pm.addPass(createSCFToControlFlowPass());
  pm.addPass(createConvertToLLVMPass());
  pm.addPass(createReconcileUnrealizedCastsPass());
  return pm.run(module);
}

/// A memref of FP4 has a whole byte for each code.
static Expected<HostTensor> unpackCodes(const HostTensor &packed) {
  SmallVector<int64_t> shape(packed.getShape());
  shape.back() *= 2;
  Expected<HostTensor> codes =
      HostTensor::allocate(packed.getElementType(), shape);
  if (codes)
    for (auto [index, code] : llvm::enumerate(codes->getBytes()))
      code = packed.getBytes()[index / 2] >> (index % 2 * 4) & 0xf;
  return codes;
}

// A memref's descriptor is words: two pointers, an offset, sizes and strides.
enum : size_t { kDataWord = 1, kFirstSizeWord = 3 };

static size_t getDescriptorWords(Type type) {
  return kFirstSizeWord + 2 * cast<ShapedType>(type).getRank();
}

static SmallVector<int64_t> describe(const HostTensor &tensor) {
  auto data = reinterpret_cast<int64_t>(tensor.getBytes().data());
  SmallVector<int64_t> words = {data, data, /*offset=*/0};
  llvm::append_range(words, tensor.getShape());
  llvm::append_range(words, computeSuffixProduct(tensor.getShape()));
  return words;
}

static Expected<std::vector<HostTensor>> copyResults(TypeRange types,
                                                     ArrayRef<int64_t> words) {
  std::vector<HostTensor> results(types.size());
  for (auto [result, type] : llvm::zip(results, types)) {
    auto shape = words.slice(kFirstSizeWord, cast<ShapedType>(type).getRank());
    if (Error error = HostTensor::allocate(getElementTypeOrSelf(type), shape)
                          .moveInto(result))
      return error;
    std::copy_n(reinterpret_cast<const char *>(words[kDataWord]),
                result.getBytes().size(), result.getBytes().begin());
    words = words.drop_front(getDescriptorWords(type));
  }
  return results;
}

/// The reference holds whole score matrices, and never checks for null.
static void *allocateOrExit(size_t bytes) {
  if (void *memory = std::malloc(bytes))
    return memory;
  llvm::reportFatalUsageError("the reference needs " + Twine(bytes) +
                              " more bytes than there are; use smaller sizes");
}

/// On an x86 without bf16, LLVM calls this even to pass one through a branch,
/// and many systems lack it. The result goes in the low half of a float.
template <typename Wide>
static float roundToBf16(Wide value) {
  APFloat rounded(value);
  bool losesInfo;
  rounded.convert(APFloat::BFloat(), APFloat::rmNearestTiesToEven, &losesInfo);
  return rounded.bitcastToAPInt().zext(32).bitsToFloat();
}

static Expected<std::unique_ptr<ExecutionEngine>> jit(ModuleOp module) {
  if (failed(lowerToLLVM(module)))
    return makeError("cannot lower the reference");
  initializeHostTarget();
  auto optimize = makeOptimizingTransformer(/*optLevel=*/2, /*sizeLevel=*/0,
                                            /*targetMachine=*/nullptr);
  ExecutionEngineOptions options;
  options.transformer = optimize;
  options.enableGDBNotificationListener = false;
  options.enablePerfNotificationListener = false;
  auto engine = ExecutionEngine::create(module, options);
  if (!engine)
    return engine;
  (*engine)->registerSymbols([](llvm::orc::MangleAndInterner mangle) {
    using Symbol = llvm::orc::ExecutorSymbolDef;
    return llvm::orc::SymbolMap{
        {mangle("malloc"), Symbol::fromPtr(&allocateOrExit)},
        {mangle("__truncsfbf2"), Symbol::fromPtr(&roundToBf16<float>)},
        {mangle("__truncdfbf2"), Symbol::fromPtr(&roundToBf16<double>)}};
  });
  // Compilation is lazy, and must happen while `optimize` lives.
  if (Error error = (*engine)->lookup(kName).takeError())
    return error;
  return engine;
}

Expected<std::vector<HostTensor>>
fa4::computeReference(func::FuncOp source, ArrayRef<HostTensor> inputs) {
  OwningOpRef<ModuleOp> module = extract(source);
  TypeRange types = module->lookupSymbol<func::FuncOp>(kName).getResultTypes();
  auto engine = jit(*module);
  if (!engine)
    return engine.takeError();

  // The C wrapper takes the results' descriptors, end to end, then each
  // input's.
  std::vector<SmallVector<int64_t>> descriptors;
  descriptors.emplace_back(
      llvm::sum_of(llvm::map_range(types, getDescriptorWords)));
  std::vector<HostTensor> unpacked(inputs.size());
  for (auto [input, codes] : llvm::zip(inputs, unpacked)) {
    bool isPacked = isa<Float4E2M1FNType>(input.getElementType());
    if (isPacked)
      if (Error error = unpackCodes(input).moveInto(codes))
        return error;
    descriptors.push_back(describe(isPacked ? codes : input));
  }

  auto pointers = llvm::map_to_vector(
      descriptors, [](SmallVector<int64_t> &words) { return words.data(); });
  auto arguments = llvm::map_to_vector(
      pointers, [](int64_t *&pointer) -> void * { return &pointer; });
  if (Error error =
          (*engine)->invokePacked(("_mlir_ciface_" + kName).str(), arguments))
    return error;
  return copyResults(types, descriptors.front());
}
