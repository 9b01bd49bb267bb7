#include "Staging.h"

#include "Legality.h"
#include "Signature.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::fa4;

static std::string describe(Location loc) {
  auto place = loc->findInstanceOf<FileLineColLoc>();
  return place ? llvm::formatv("{0}:{1}:{2}", place.getFilename().getValue(),
                               place.getLine(), place.getColumn())
                     .str()
               : "fa4";
}

namespace {
class Stager {
public:
  Stager(func::FuncOp staged, const EntryPoint &entry, RuntimeBuilder &runtime)
      : staged(staged), entry(entry), runtime(runtime),
        b(ImplicitLocOpBuilder::atBlockEnd(staged.getLoc(),
                                           staged.addEntryBlock())),
        ptr(b.getType<LLVM::LLVMPointerType>()) {}

  void emit() {
    auto inputs = llvm::map_to_vector(staged.getArguments(), [&](Value buffer) {
      return stage(buffer, /*isOutput=*/false);
    });
    SmallVector<Value> results = allocateResults(inputs);
    SmallVector<Value> arguments = {LLVM::ZeroOp::create(b, ptr)};
    arguments.append(inputs);
    for (Value result : results)
      arguments.push_back(stage(result, /*isOutput=*/true));

    Value bytes = allocate(1), workspace = allocate(1);
    inputs.push_back(bytes);
    callEntry(entry.getWorkspaceBytesSymbol(), inputs);
    require(runtime.call(b, "fa4rt_stage_workspace", {workspace, bytes}));
    arguments.push_back(LLVM::LoadOp::create(b, ptr, workspace));
    callEntry(entry.getSymbol(), arguments);
    require(runtime.call(b, "fa4rt_unstage", {}));
    func::ReturnOp::create(b, results);
  }

private:
  Value integer(int64_t value) {
    return LLVM::ConstantOp::create(b, b.getI64Type(), value);
  }
  Value allocate(int64_t words) {
    return LLVM::AllocaOp::create(b, ptr, b.getI64Type(), integer(words));
  }
  Value locate(Value words, size_t index) {
    return LLVM::GEPOp::create(
        b, ptr, b.getI64Type(), words,
        ArrayRef<LLVM::GEPArg>{static_cast<int32_t>(index)});
  }

  void require(Value status) {
    Value place =
        LLVM::AddressOfOp::create(b, runtime.getString(describe(b.getLoc())));
    runtime.call(b, "fa4rt_exit_on_error", {status, place});
  }
  void callEntry(StringRef symbol, ValueRange arguments) {
    require(
        LLVM::CallOp::create(b, b.getI32Type(), symbol, arguments).getResult());
  }

  /// Gives the DLTensor of a copy on the device.
  Value stage(Value buffer, bool isOutput) {
    auto type = cast<MemRefType>(buffer.getType());
    auto metadata = memref::ExtractStridedMetadataOp::create(b, buffer);
    SmallVector<Value> fields = {
        memref::ExtractAlignedPointerAsIndexOp::create(b, buffer)};
    llvm::append_range(fields, metadata->getResults().drop_front());
    Value layout = allocate(static_cast<int64_t>(fields.size())),
          tensor = allocate(1);
    for (auto [index, field] : llvm::enumerate(fields))
      LLVM::StoreOp::create(
          b, arith::IndexCastOp::create(b, b.getI64Type(), field),
          locate(layout, index));
    require(runtime.call(b, "fa4rt_stage",
                         {tensor,
                          integer(*getRuntimeElement(type.getElementType())),
                          integer(type.getRank()), layout, integer(isOutput)}));
    return LLVM::LoadOp::create(b, ptr, tensor);
  }

  SmallVector<Value> allocateResults(SmallVector<Value> arguments) {
    auto types =
        llvm::map_to_vector(staged.getResultTypes(), llvm::CastTo<MemRefType>);
    for (MemRefType type : types)
      arguments.push_back(allocate(type.getRank() + 1));
    callEntry(entry.getResultShapesSymbol(), arguments);

    SmallVector<Value> results;
    for (auto [type, shape] :
         llvm::zip(types, ArrayRef(arguments).take_back(types.size()))) {
      SmallVector<Value> sizes;
      for (auto [axis, size] : llvm::enumerate(type.getShape()))
        if (ShapedType::isDynamic(size))
          sizes.push_back(arith::IndexCastOp::create(
              b, b.getIndexType(),
              LLVM::LoadOp::create(b, b.getI64Type(), locate(shape, axis))));
      results.push_back(memref::AllocOp::create(b, type, sizes));
    }
    return results;
  }

  func::FuncOp staged;
  const EntryPoint &entry;
  RuntimeBuilder &runtime;
  ImplicitLocOpBuilder b;
  Type ptr;
};
} // namespace

static bool areBuffersOf(TypeRange buffers, TypeRange tensors) {
  return llvm::equal(buffers, tensors, [](Type buffer, Type tensor) {
    auto type = dyn_cast<MemRefType>(buffer);
    return type && type.isStrided() && !type.getMemorySpace() &&
           tensor ==
               RankedTensorType::get(type.getShape(), type.getElementType());
  });
}

LogicalResult fa4::emitStaging(func::FuncOp source, SymbolTable &symbols,
                               RuntimeBuilder &runtime) {
  auto name = source->getAttrOfType<FlatSymbolRefAttr>(kStagedAttrName);
  if (!name)
    return success();
  auto staged = symbols.lookup<func::FuncOp>(name.getAttr());
  if (!staged || !staged.isExternal() ||
      !areBuffersOf(staged.getArgumentTypes(), source.getArgumentTypes()) ||
      !areBuffersOf(staged.getResultTypes(), source.getResultTypes()))
    return emitError(source.getLoc(), "expected ")
           << name
           << " to be declared on strided memrefs in the default memory space";
  Stager(staged, describeEntryPoint(source), runtime).emit();
  return success();
}
