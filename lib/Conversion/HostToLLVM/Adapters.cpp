#include "Adapters.h"

#include "Legality.h"
#include "Signature.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::fa4;

namespace {
class Adapter {
public:
  Adapter(func::FuncOp declared, const EntryPoint &entry,
          RuntimeBuilder &runtime)
      : declared(declared), entry(entry), runtime(runtime),
        b(ImplicitLocOpBuilder::atBlockEnd(declared.getLoc(),
                                           declared.addEntryBlock())),
        ptr(b.getType<LLVM::LLVMPointerType>()) {}

  void emitOnHost() {
    ValueRange buffers = declared.getArguments();
    unsigned numInputs = entry.type.getNumInputs();
    auto inputs =
        llvm::map_to_vector(buffers.take_front(numInputs), [&](Value buffer) {
          return stage(buffer, /*isOutput=*/false);
        });
    SmallVector<Value> outs(buffers.drop_front(numInputs)), results;
    SmallVector<SmallVector<Value>> sizes = findResultSizes(inputs);
    for (auto [type, own] : llvm::zip(declared.getResultTypes(),
                                      llvm::drop_begin(sizes, outs.size())))
      results.push_back(
          memref::AllocOp::create(b, cast<MemRefType>(type), own));
    outs.append(results);

    SmallVector<Value> arguments = {LLVM::ZeroOp::create(b, ptr)};
    arguments.append(inputs);
    for (Value out : outs)
      arguments.push_back(stage(out, /*isOutput=*/true));
    Value workspace = allocate(1);
    callRuntime("fa4rt_stage_workspace", {workspace, countWorkspace(inputs)});
    arguments.push_back(LLVM::LoadOp::create(b, ptr, workspace));
    callEntry(entry.getSymbol(), arguments);
    callRuntime("fa4rt_unstage", {});
    func::ReturnOp::create(b, results);
  }

  void emitSizes() {
    SmallVector<Value> inputs =
        describe(declared.getArguments().drop_front(), findDevice());
    SmallVector<Value> sizes = {loadIndex(countWorkspace(inputs), 0)};
    for (const SmallVector<Value> &own : findResultSizes(inputs))
      sizes.append(own);
    func::ReturnOp::create(b, sizes);
  }

  void emitOnDevice(bool waits) {
    ValueRange all = declared.getArguments();
    Value stream = all.front(), device = findDevice();
    SmallVector<Value> arguments = {stream};
    arguments.append(describe(all.drop_front().drop_back(), device));
    Value workspace =
        toWord(memref::ExtractAlignedPointerAsIndexOp::create(b, all.back()));
    arguments.push_back(LLVM::IntToPtrOp::create(b, ptr, workspace));
    callEntry(entry.getSymbol(), arguments);
    if (waits)
      callRuntime("fa4rt_synchronize",
                  {LLVM::TruncOp::create(b, b.getI32Type(), device), stream});
    func::ReturnOp::create(b);
  }

private:
  Value integer(int64_t value) {
    return LLVM::ConstantOp::create(b, b.getI64Type(), value);
  }
  Value toWord(Value index) {
    return arith::IndexCastOp::create(b, b.getI64Type(), index);
  }
  Value allocate(int64_t words) {
    return LLVM::AllocaOp::create(b, ptr, b.getI64Type(), integer(words));
  }
  Value locate(Value words, size_t index) {
    return LLVM::GEPOp::create(
        b, ptr, b.getI64Type(), words,
        ArrayRef<LLVM::GEPArg>{static_cast<int32_t>(index)});
  }
  Value loadIndex(Value words, size_t index) {
    return arith::IndexCastOp::create(
        b, b.getIndexType(),
        LLVM::LoadOp::create(b, b.getI64Type(), locate(words, index)));
  }

  void require(Value status) {
    Value place = LLVM::AddressOfOp::create(
        b, runtime.getString(describeLocation(b.getLoc())));
    runtime.call(b, "fa4rt_exit_on_error", {status, place});
  }
  void callRuntime(StringRef name, ValueRange arguments) {
    require(runtime.call(b, name, arguments));
  }
  void callEntry(StringRef symbol, ValueRange arguments) {
    require(
        LLVM::CallOp::create(b, b.getI32Type(), symbol, arguments).getResult());
  }

  /// Calls the runtime with the element, the rank and the layout of `buffer`.
  void callWithLayout(StringRef name, Value first, Value buffer, Value last) {
    auto type = cast<MemRefType>(buffer.getType());
    auto metadata = memref::ExtractStridedMetadataOp::create(b, buffer);
    SmallVector<Value> fields = {
        memref::ExtractAlignedPointerAsIndexOp::create(b, buffer)};
    llvm::append_range(fields, metadata->getResults().drop_front());
    Value layout = allocate(static_cast<int64_t>(fields.size()));
    for (auto [index, field] : llvm::enumerate(fields))
      LLVM::StoreOp::create(b, toWord(field), locate(layout, index));
    callRuntime(name,
                {first, integer(*getRuntimeElement(type.getElementType())),
                 integer(type.getRank()), layout, last});
  }

  /// Gives the DLTensor of a copy on the device.
  Value stage(Value buffer, bool isOutput) {
    Value tensor = allocate(1);
    callWithLayout("fa4rt_stage", tensor, buffer, integer(isOutput));
    return LLVM::LoadOp::create(b, ptr, tensor);
  }

  /// Gives the DLTensors of buffers that are on the device already.
  SmallVector<Value> describe(ValueRange buffers, Value device) {
    return llvm::map_to_vector(buffers, [&](Value buffer) {
      Value tensor = allocate(RuntimeBuilder::getTensorWords());
      callWithLayout("fa4rt_describe", tensor, buffer, device);
      return tensor;
    });
  }

  Value findDevice() {
    Value device = allocate(1);
    callRuntime("fa4rt_find_device", {declared.getArgument(0), device});
    return LLVM::LoadOp::create(b, b.getI64Type(), device);
  }

  /// Gives the address of the count.
  Value countWorkspace(SmallVector<Value> arguments) {
    arguments.push_back(allocate(1));
    callEntry(entry.getWorkspaceBytesSymbol(), arguments);
    return arguments.back();
  }

  /// The dynamic sizes of each result.
  SmallVector<SmallVector<Value>>
  findResultSizes(SmallVector<Value> arguments) {
    auto types =
        llvm::map_to_vector(entry.type.getResults(), llvm::CastTo<ShapedType>);
    for (ShapedType type : types)
      arguments.push_back(allocate(type.getRank() + 1));
    callEntry(entry.getResultShapesSymbol(), arguments);
    SmallVector<SmallVector<Value>> sizes(types.size());
    for (auto [type, shape, own] :
         llvm::zip(types, ArrayRef(arguments).take_back(types.size()), sizes))
      for (auto [axis, size] : llvm::enumerate(type.getShape()))
        if (ShapedType::isDynamic(size))
          own.push_back(loadIndex(shape, axis));
    return sizes;
  }

  func::FuncOp declared;
  const EntryPoint &entry;
  RuntimeBuilder &runtime;
  ImplicitLocOpBuilder b;
  Type ptr;
};
} // namespace

/// The shapes and elements of the memrefs that `type` takes and gives.
static SmallVector<Type> getTensorTypes(FunctionType type) {
  SmallVector<Type> tensors;
  for (Type own : llvm::concat<const Type>(type.getInputs(), type.getResults()))
    if (auto buffer = dyn_cast<MemRefType>(own); buffer && buffer.isStrided())
      tensors.push_back(
          RankedTensorType::get(buffer.getShape(), buffer.getElementType()));
  return tensors;
}

bool fa4::isOutlined(func::FuncOp source) {
  return source->hasAttr(kOnHostAttrName) || source->hasAttr(kOnDeviceAttrName);
}

LogicalResult fa4::emitAdapters(func::FuncOp source, SymbolTable &symbols,
                                RuntimeBuilder &runtime) {
  EntryPoint entry = describeEntryPoint(source);
  for (StringRef role : {kOnHostAttrName, kSizesAttrName, kOnDeviceAttrName}) {
    auto name = source->getAttrOfType<FlatSymbolRefAttr>(role);
    if (!name)
      continue;
    SmallVector<Type> expected(source.getArgumentTypes());
    if (role != kSizesAttrName)
      llvm::append_range(expected, source.getResultTypes());
    if (role == kOnDeviceAttrName)
      expected.push_back(RankedTensorType::get(
          ShapedType::kDynamic, IntegerType::get(source.getContext(), 8)));
    auto declared = symbols.lookup<func::FuncOp>(name.getAttr());
    if (!declared || !declared.isExternal() ||
        getTensorTypes(declared.getFunctionType()) != expected)
      return emitError(source.getLoc(), "expected ")
             << name
             << " to be declared on strided memrefs of the function's tensors";
    Adapter adapter(declared, entry, runtime);
    if (role == kOnHostAttrName)
      adapter.emitOnHost();
    else if (role == kSizesAttrName)
      adapter.emitSizes();
    else
      adapter.emitOnDevice(source->hasAttr(kWaitsAttrName));
  }
  return success();
}
