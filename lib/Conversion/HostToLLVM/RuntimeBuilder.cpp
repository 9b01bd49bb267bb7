// Builds the constants and calls that the C runtime understands.

#include "RuntimeBuilder.h"

#include "fa4-c/Runtime.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/xxhash.h"

using namespace mlir;
using namespace mlir::fa4;

std::string fa4::describeLocation(Location loc) {
  auto place = loc->findInstanceOf<FileLineColLoc>();
  return place ? llvm::formatv("{0}:{1}:{2}", place.getFilename().getValue(),
                               place.getLine(), place.getColumn())
                     .str()
               : "fa4";
}

RuntimeBuilder::RuntimeBuilder(ModuleOp module, SymbolTable &symbols)
    : module(module), symbols(symbols), builder(module.getContext()) {}

LLVM::GlobalOp RuntimeBuilder::createGlobal(StringRef name, Type type,
                                            Attribute value) {
  // The dot keeps these names apart from every entry point's.
  OpBuilder detached(module.getContext());
  auto global = LLVM::GlobalOp::create(
      detached, module.getLoc(), type, /*isConstant=*/true,
      LLVM::Linkage::Private, ("fa4." + name).str(), value, /*alignment=*/8);
  symbols.insert(global);
  return global;
}

LLVM::GlobalOp RuntimeBuilder::createBytes(StringRef name, StringRef bytes) {
  std::string terminated = bytes.str() + '\0';
  return createGlobal(
      name, LLVM::LLVMArrayType::get(builder.getI8Type(), terminated.size()),
      builder.getStringAttr(terminated));
}

LLVM::GlobalOp RuntimeBuilder::getString(StringRef text) {
  LLVM::GlobalOp &global = strings[text];
  if (!global)
    global = createBytes("string", text);
  return global;
}

LLVM::GlobalOp RuntimeBuilder::getIntegers(ArrayRef<int64_t> values) {
  // LLVM's translation has no use for an empty array.
  const int64_t unused[] = {0};
  if (values.empty())
    values = unused;
  Attribute value = builder.getI64TensorAttr(values);
  LLVM::GlobalOp &global = integers[value];
  if (!global)
    global = createGlobal(
        "integers",
        LLVM::LLVMArrayType::get(builder.getI64Type(), values.size()), value);
  return global;
}

LLVM::GlobalOp RuntimeBuilder::createStruct(StringRef name,
                                            ArrayRef<Field> fields) {
  Type i64 = builder.getI64Type();
  Type ptr = builder.getType<LLVM::LLVMPointerType>();
  auto type = LLVM::LLVMStructType::getLiteral(
      builder.getContext(), llvm::map_to_vector(fields, [&](Field field) {
        return std::holds_alternative<int64_t>(field) ? i64 : ptr;
      }));
  LLVM::GlobalOp global = createGlobal(name, type, /*value=*/nullptr);

  ImplicitLocOpBuilder b(global.getLoc(), global.getContext());
  b.createBlock(&global.getInitializerRegion());
  Value result = LLVM::ZeroOp::create(b, type);
  for (auto [index, field] : llvm::enumerate(fields)) {
    Value value;
    if (const auto *integer = std::get_if<int64_t>(&field))
      value = LLVM::ConstantOp::create(b, i64, *integer);
    else if (LLVM::GlobalOp target = std::get<LLVM::GlobalOp>(field))
      value = LLVM::AddressOfOp::create(b, target);
    if (value)
      result = LLVM::InsertValueOp::create(b, result, value, int64_t(index));
  }
  LLVM::ReturnOp::create(b, result);
  return global;
}

/// As a dense DLTensor has them.
static std::string getStoredBytes(DenseElementsAttr elements) {
  Type type = elements.getElementType();
  unsigned bits = type.getIntOrFloatBitWidth();
  if (isa<FloatType>(type))
    elements = elements.bitcast(IntegerType::get(type.getContext(), bits));
  std::string bytes;
  for (auto [index, element] : llvm::enumerate(elements.getValues<APInt>())) {
    uint64_t word = element.getZExtValue();
    if (bits == 4 && index % 2 == 1) {
      bytes.back() = static_cast<char>(bytes.back() | word << 4);
      continue;
    }
    for (unsigned low = 0; low < bits; low += 8)
      bytes += static_cast<char>(word >> low);
  }
  return bytes;
}

LLVM::GlobalOp RuntimeBuilder::getConstant(DenseElementsAttr elements) {
  LLVM::GlobalOp &global = constants[elements];
  if (global)
    return global;
  std::string bytes = getStoredBytes(elements);
  llvm::XXH128_hash_t digest =
      llvm::xxh3_128bits(llvm::arrayRefFromStringRef(bytes));
  return global = createStruct("constant",
                               {int64_t(digest.low64), int64_t(digest.high64),
                                createBytes("elements", bytes)});
}

static gpu::ObjectAttr findObject(gpu::BinaryOp binary,
                                  gpu::CompilationTarget format) {
  for (auto object : binary.getObjects().getAsRange<gpu::ObjectAttr>())
    if (object.getFormat() == format &&
        isa<NVVM::NVVMTargetAttr>(object.getTarget()))
      return object;
  return nullptr;
}

FailureOr<LLVM::GlobalOp> RuntimeBuilder::getImage(gpu::BinaryOp binary) {
  LLVM::GlobalOp &image = images[binary];
  if (image)
    return image;

  gpu::ObjectAttr ptx = findObject(binary, gpu::CompilationTarget::Assembly);
  gpu::ObjectAttr cubin = findObject(binary, gpu::CompilationTarget::Binary);
  if (!ptx)
    return emitError(binary.getLoc(), "expected the binary to hold PTX");

  StringRef chip = cast<NVVM::NVVMTargetAttr>(ptx.getTarget()).getChip();
  StringRef cubinBytes = cubin ? cubin.getObject().getValue() : "";
  llvm::XXH128_hash_t digest = llvm::xxh3_128bits(llvm::arrayRefFromStringRef(
      (chip + ptx.getObject().getValue() + cubinBytes).str()));

  LLVM::GlobalOp ptxGlobal = createBytes("ptx", ptx.getObject());
  builder.getContext()
      ->getLoadedDialect<host::HostDialect>()
      ->getPtxAttrHelper()
      .setAttr(ptxGlobal, builder.getUnitAttr());
  image = createStruct(
      "image",
      {int64_t(digest.low64), int64_t(digest.high64), getString(chip),
       ptxGlobal, cubin ? createBytes("cubin", cubinBytes) : LLVM::GlobalOp()});
  return image;
}

static FA4RtParamKind getRuntimeKind(host::ParamKind kind) {
  switch (kind) {
  case host::ParamKind::TensorMap:
    return FA4RT_TENSOR_MAP;
  case host::ParamKind::Pointer:
    return FA4RT_POINTER;
  case host::ParamKind::Rows:
    return FA4RT_ROWS;
  case host::ParamKind::Extent:
    return FA4RT_EXTENT;
  case host::ParamKind::Stride:
    return FA4RT_STRIDE;
  case host::ParamKind::Items:
    return FA4RT_ITEMS;
  case host::ParamKind::L2Bytes:
    return FA4RT_L2_BYTES;
  case host::ParamKind::RaggedMap:
    return FA4RT_RAGGED_MAP;
  case host::ParamKind::Counter:
    return FA4RT_COUNTER;
  }
  llvm_unreachable("unknown parameter kind");
}

LLVM::GlobalOp RuntimeBuilder::createParams(ArrayRef<host::ParamAttr> params) {
  SmallVector<int64_t> words;
  for (host::ParamAttr param : params) {
    words.append({getRuntimeKind(param.getKind()), param.getOperand(),
                  param.getAxis(), param.getSwizzle()});
    SmallVector<int64_t> box(param.getBox());
    if (param.getKind() == host::ParamKind::RaggedMap) {
      ArrayRef<int64_t> inner = param.getBox().drop_front(param.getAxis());
      box = {inner.front(), inner.back(), inner.size() > 2 ? inner[1] : 1};
    }
    box.resize(FA4RT_MAX_BOX_RANK);
    words.append(box);
  }
  return getIntegers(words);
}

FailureOr<LLVM::GlobalOp>
RuntimeBuilder::getLaunch(host::LaunchOp op, ArrayRef<std::string> names) {
  host::AbiAttr abi = op.getAbiAttr();
  if (!abi)
    return op.emitOpError("needs an abi; lower its kernel first");
  if (abi.getParams().size() > FA4RT_MAX_PARAMS)
    return op.emitOpError("must have at most ")
           << int64_t(FA4RT_MAX_PARAMS) << " parameters, got "
           << abi.getParams().size();
  auto binary =
      symbols.lookup<gpu::BinaryOp>(op.getKernel().getRootReference());
  if (!binary)
    return op.emitOpError("needs its kernel in a 'gpu.binary'; run "
                          "fa4-embed-kernels first");
  FailureOr<LLVM::GlobalOp> image = getImage(binary);
  if (failed(image))
    return failure();

  auto nameFields = llvm::map_to_vector(
      names, [&](StringRef name) { return Field(getString(name)); });
  return createStruct(
      "launch",
      {*image, getString(op.getKernel().getLeafReference()), abi.getThreads(),
       abi.getSharedBytes(),
       int64_t(op.getPersistent() ? op.getCtasPerSm() : 0),
       int64_t(op.getInputs().size()), int64_t(op.getOutputs().size()),
       createStruct("names", nameFields), int64_t(abi.getParams().size()),
       createParams(abi.getParams())});
}

Value RuntimeBuilder::call(ImplicitLocOpBuilder &b, StringRef name,
                           ValueRange arguments) {
  auto type = LLVM::LLVMFunctionType::get(
      b.getI32Type(), llvm::to_vector(arguments.getTypes()));
  if (!symbols.lookup(name)) {
    OpBuilder detached(b.getContext());
    symbols.insert(
        LLVM::LLVMFuncOp::create(detached, module.getLoc(), name, type));
  }
  return LLVM::CallOp::create(b, type, name, arguments).getResult();
}

int64_t RuntimeBuilder::getTensorWords() {
  return llvm::divideCeil(sizeof(DLTensor), sizeof(int64_t));
}

Value RuntimeBuilder::loadExtent(ImplicitLocOpBuilder &b, Value tensor,
                                 int64_t axis) {
  Type ptr = tensor.getType(), i64 = b.getI64Type();
  Value field = LLVM::GEPOp::create(
      b, ptr, b.getI8Type(), tensor,
      ArrayRef<LLVM::GEPArg>{int32_t(offsetof(DLTensor, shape))});
  Value shape = LLVM::LoadOp::create(b, ptr, field);
  Value extent = LLVM::GEPOp::create(b, ptr, i64, shape,
                                     ArrayRef<LLVM::GEPArg>{int32_t(axis)});
  return LLVM::LoadOp::create(b, i64, extent);
}
