// Writes the C functions of one entry point.

#include "EntryEmitter.h"

#include "Legality.h"
#include "fa4/Conversion/HostToLLVM/EntryPoint.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::fa4;

static RankedTensorType getType(Value tensor) {
  return cast<RankedTensorType>(tensor.getType());
}

static std::string getOutputLabel(size_t index) {
  return "output " + std::to_string(index);
}

namespace {
/// Builds one C function. No shape depends on what a kernel computes, so all
/// three begin alike, by replaying the source function on shapes alone.
class Emitter {
public:
  /// Starts a function of `numPointers` arguments, of which the source's
  /// inputs begin at `firstInput`, and infers every tensor's shape.
  Emitter(func::FuncOp source, const EntryPoint &entry, RuntimeBuilder &runtime,
          StringRef symbol, unsigned numPointers, unsigned firstInput);

  /// The pointers that follow the inputs.
  ValueRange getTrailingArguments() const { return trailing; }
  Value getArgument(unsigned index) { return function->getArgument(index); }

  void storeResultShapes(ValueRange destinations);
  void storeWorkspaceBytes(Value destination);
  void bindOutputs(ValueRange outputs);
  void bindWorkspace(Value workspace, Value neighbor);
  LogicalResult launchKernels(Value stream);

  DetachedFunc finish();

private:
  /// Stored extents, as i64.
  using Shape = SmallVector<Value>;
  /// A tensor's DLTensor, and what errors call it.
  struct Memory {
    Value pointer;
    std::string label;
  };

  void bindInput(BlockArgument input, Value pointer, std::string label);
  void inferShapes(Operation *op);
  void inferShapes(tensor::DimOp op);
  void inferShapes(tensor::EmptyOp op);
  void inferShapes(tensor::CastOp op);
  /// Gives memory in the workspace to the tensors that are not returned, and
  /// returns the address of their total size.
  Value reserveWorkspace();

  /// Calls the runtime, and returns from the function if that fails.
  void require(StringRef callee, ValueRange arguments);
  void store(ValueRange words, Value destination);
  Value allocate(int64_t numWords);
  Value spill(ValueRange words);
  Value integer(int64_t value);
  Value lowerIndex(Value sourceIndex);
  Value address(LLVM::GlobalOp global);
  Value string(StringRef text) { return address(runtime.getString(text)); }
  Value element(Value tensor);
  ValueRange getReturned() { return source.front().back().getOperands(); }

  func::FuncOp source;
  RuntimeBuilder &runtime;
  ImplicitLocOpBuilder b;
  Type ptr;
  DetachedFunc function;
  ValueRange trailing;
  Block *exit;
  IRMapping scalars;
  DenseMap<Value, Shape> shapes;
  DenseMap<Value, Memory> memory;
  SmallVector<Value> reserved;
};
} // namespace

Emitter::Emitter(func::FuncOp source, const EntryPoint &entry,
                 RuntimeBuilder &runtime, StringRef symbol,
                 unsigned numPointers, unsigned firstInput)
    : source(source), runtime(runtime), b(source.getLoc(), source.getContext()),
      ptr(b.getType<LLVM::LLVMPointerType>()) {
  function = LLVM::LLVMFuncOp::create(
      b, symbol,
      LLVM::LLVMFunctionType::get(b.getI32Type(),
                                  SmallVector<Type>(numPointers, ptr)));
  Block *start = function->addEntryBlock(b);
  exit = b.createBlock(&function->getBody(), {}, b.getI32Type(), b.getLoc());
  LLVM::ReturnOp::create(b, exit->getArgument(0));
  b.setInsertionPointToEnd(start);

  ValueRange pointers = start->getArguments().drop_front(firstInput);
  trailing = pointers.drop_front(source.getNumArguments());
  for (auto [index, input] : llvm::enumerate(source.getArguments()))
    bindInput(input, pointers[index], entry.getInputLabel(index));
  for (Operation &op : source.front().without_terminator())
    inferShapes(&op);
}

DetachedFunc Emitter::finish() {
  Value status = LLVM::ConstantOp::create(b, b.getI32Type(), FA4_SUCCESS);
  LLVM::BrOp::create(b, status, exit);
  return std::move(function);
}

void Emitter::require(StringRef callee, ValueRange arguments) {
  Value status = runtime.call(b, callee, arguments);
  Value ok = LLVM::ConstantOp::create(b, status.getType(), FA4_SUCCESS);
  Value passed = LLVM::ICmpOp::create(b, LLVM::ICmpPredicate::eq, status, ok);
  Block *next = OpBuilder(b.getContext()).createBlock(exit);
  LLVM::CondBrOp::create(b, passed, next, ValueRange(), exit, status);
  b.setInsertionPointToEnd(next);
}

Value Emitter::integer(int64_t value) {
  return LLVM::ConstantOp::create(b, b.getI64Type(), value);
}

Value Emitter::lowerIndex(Value sourceIndex) {
  return arith::IndexCastOp::create(b, b.getI64Type(),
                                    scalars.lookup(sourceIndex));
}

Value Emitter::address(LLVM::GlobalOp global) {
  return LLVM::AddressOfOp::create(b, global);
}

Value Emitter::element(Value tensor) {
  return integer(*getRuntimeElement(getType(tensor).getElementType()));
}

Value Emitter::allocate(int64_t numWords) {
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(&function->front());
  return LLVM::AllocaOp::create(b, ptr, b.getI64Type(), integer(numWords));
}

void Emitter::store(ValueRange words, Value destination) {
  for (auto [index, word] : llvm::enumerate(words))
    LLVM::StoreOp::create(
        b, word,
        LLVM::GEPOp::create(b, ptr, word.getType(), destination,
                            ArrayRef<LLVM::GEPArg>{int32_t(index)}));
}

Value Emitter::spill(ValueRange words) {
  Value array = allocate(words.size());
  store(words, array);
  return array;
}

void Emitter::bindInput(BlockArgument input, Value pointer, std::string label) {
  SmallVector<int64_t> expected = getStoredShape(getType(input));
  llvm::replace(expected, ShapedType::kDynamic, int64_t(-1));
  require("fa4rt_check_tensor",
          {pointer, string(label), element(input), integer(expected.size()),
           address(runtime.getIntegers(expected))});

  Shape &shape = shapes[input];
  for (auto [axis, extent] : llvm::enumerate(expected))
    shape.push_back(extent < 0 ? RuntimeBuilder::loadExtent(b, pointer, axis)
                               : integer(extent));
  memory[input] = {pointer, std::move(label)};
}

void Emitter::inferShapes(Operation *op) {
  TypeSwitch<Operation *>(op)
      .Case<tensor::DimOp, tensor::EmptyOp, tensor::CastOp>(
          [&](auto op) { inferShapes(op); })
      .Case([&](host::LaunchOp op) {
        for (auto [result, output] :
             llvm::zip(op.getResults(), op.getOutputs()))
          shapes.try_emplace(result, shapes.lookup(output));
      })
      .Case([&](host::RequireEqualOp op) {
        require("fa4rt_require_equal",
                {lowerIndex(op.getActual()), lowerIndex(op.getExpected()),
                 string(op.getActualName()), string(op.getExpectedName())});
      })
      .Default([&](Operation *op) { b.clone(*op, scalars); });
}

void Emitter::inferShapes(tensor::DimOp op) {
  int64_t axis = *op.getConstantIndex();
  int64_t known = getType(op.getSource()).getDimSize(axis);
  // A static extent may count FP4 codes, where the stored one counts bytes.
  Value extent = ShapedType::isDynamic(known) ? shapes.at(op.getSource())[axis]
                                              : integer(known);
  scalars.map(op.getResult(),
              arith::IndexCastOp::create(b, op.getType(), extent).getResult());
}

void Emitter::inferShapes(tensor::EmptyOp op) {
  Shape &shape = shapes[op];
  for (auto [axis, extent] : llvm::enumerate(getStoredShape(op.getType())))
    shape.push_back(ShapedType::isDynamic(extent)
                        ? lowerIndex(op.getDynamicSize(axis))
                        : integer(extent));
}

void Emitter::inferShapes(tensor::CastOp op) {
  Shape shape = shapes.lookup(op.getSource());
  for (auto [axis, extent] : llvm::enumerate(getStoredShape(getType(op))))
    if (ShapedType::isStatic(extent) &&
        getType(op.getSource()).isDynamicDim(axis))
      require("fa4rt_require_equal",
              {shape[axis], integer(extent),
               string("axis " + std::to_string(axis) + " of a cast tensor"),
               string("its static extent")});
  shapes[op] = std::move(shape);
}

void Emitter::storeResultShapes(ValueRange destinations) {
  for (auto [index, result, destination] :
       llvm::enumerate(getReturned(), destinations)) {
    if (getType(result).getRank() == 0)
      continue;
    require("fa4rt_check_pointer",
            {destination, string("the shape of " + getOutputLabel(index))});
    store(shapes.at(result), destination);
  }
}

Value Emitter::reserveWorkspace() {
  Value used = spill(integer(0));
  auto returned = llvm::map_to_vector(getReturned(), stripCasts);
  for (auto launch : source.getOps<host::LaunchOp>()) {
    for (Value tensor : launch.getResults()) {
      if (llvm::is_contained(returned, tensor))
        continue;
      const Shape &shape = shapes.at(tensor);
      Value pointer = allocate(RuntimeBuilder::getTensorWords());
      require("fa4rt_reserve", {pointer, element(tensor), integer(shape.size()),
                                spill(shape), used});
      memory[tensor] = {pointer, "a tensor in the workspace"};
      reserved.push_back(pointer);
    }
  }
  return used;
}

void Emitter::storeWorkspaceBytes(Value destination) {
  require("fa4rt_check_pointer", {destination, string("bytes")});
  Value bytes = LLVM::LoadOp::create(b, b.getI64Type(), reserveWorkspace());
  store(bytes, destination);
}

void Emitter::bindOutputs(ValueRange outputs) {
  for (auto [index, result, pointer] :
       llvm::enumerate(getReturned(), outputs)) {
    const Shape &shape = shapes.at(result);
    std::string label = getOutputLabel(index);
    require("fa4rt_check_tensor", {pointer, string(label), element(result),
                                   integer(shape.size()), spill(shape)});
    memory[stripCasts(result)] = {pointer, std::move(label)};
  }
}

void Emitter::bindWorkspace(Value workspace, Value neighbor) {
  reserveWorkspace();
  for (Value pointer : reserved)
    require("fa4rt_bind", {pointer, workspace, neighbor});
}

LogicalResult Emitter::launchKernels(Value stream) {
  for (auto op : source.getOps<host::LaunchOp>()) {
    SmallVector<Value> tensors(op.getInputs());
    llvm::append_range(tensors, op.getResults());
    SmallVector<Value> pointers;
    SmallVector<std::string> labels;
    for (Value tensor : tensors) {
      const Memory &where = memory.at(stripCasts(tensor));
      pointers.push_back(where.pointer);
      labels.push_back(where.label);
    }
    FailureOr<LLVM::GlobalOp> launch = runtime.getLaunch(op, labels);
    if (failed(launch))
      return failure();
    for (size_t i = op.getInputs().size();
         op.getCleared() && i < tensors.size(); ++i)
      require("fa4rt_clear", {pointers[i], string(labels[i]), stream});
    require("fa4rt_launch", {address(*launch), stream,
                             lowerIndex(op.getItems()), spill(pointers)});
  }
  return success();
}

static bool needsAlignedRows(func::FuncOp source, Value input) {
  for (auto launch : source.getOps<host::LaunchOp>())
    if (host::AbiAttr abi = launch.getAbiAttr())
      for (host::ParamAttr param : abi.getParams())
        if ((param.getKind() == host::ParamKind::TensorMap ||
             param.getKind() == host::ParamKind::Rows) &&
            stripCasts(launch.getTensors()[param.getOperand()]) == input)
          return true;
  return false;
}

static EntryPoint describe(func::FuncOp source) {
  EntryPoint entry = {source.getName(), source.getFunctionType(), {}, {}};
  for (Value input : source.getArguments()) {
    entry.alignedInputs.push_back(needsAlignedRows(source, input));
    auto named = dyn_cast<NameLoc>(input.getLoc());
    entry.inputNames.push_back(named ? sanitizeIdentifier(named.getName())
                                     : "");
  }
  return entry;
}

/// The inverse of `getEntryPoints`.
static void recordEntryPoint(const EntryPoint &entry, LLVM::LLVMFuncOp func) {
  Builder b(func.getContext());
  auto *dialect = b.getContext()->getLoadedDialect<host::HostDialect>();
  dialect->getSourceNameAttrHelper().setAttr(func, b.getStringAttr(entry.name));
  dialect->getSourceTypeAttrHelper().setAttr(func, TypeAttr::get(entry.type));
  dialect->getAlignedInputsAttrHelper().setAttr(
      func, b.getDenseBoolArrayAttr(entry.alignedInputs));
  dialect->getInputNamesAttrHelper().setAttr(
      func, b.getStrArrayAttr(llvm::to_vector_of<StringRef>(entry.inputNames)));
}

LogicalResult fa4::emitEntryPoint(func::FuncOp source, RuntimeBuilder &runtime,
                                  SmallVectorImpl<DetachedFunc> &functions) {
  EntryPoint entry = describe(source);
  unsigned numInputs = source.getNumArguments();
  unsigned numTensors = numInputs + source.getNumResults();

  Emitter call(source, entry, runtime, entry.getSymbol(), numTensors + 2,
               /*firstInput=*/1);
  call.bindOutputs(call.getTrailingArguments().drop_back());
  call.bindWorkspace(call.getTrailingArguments().back(), call.getArgument(1));
  if (failed(call.launchKernels(/*stream=*/call.getArgument(0))))
    return failure();
  functions.push_back(call.finish());
  recordEntryPoint(entry, *functions.back());

  Emitter shapes(source, entry, runtime, entry.getResultShapesSymbol(),
                 numTensors, /*firstInput=*/0);
  shapes.storeResultShapes(shapes.getTrailingArguments());
  functions.push_back(shapes.finish());

  Emitter bytes(source, entry, runtime, entry.getWorkspaceBytesSymbol(),
                numInputs + 1, /*firstInput=*/0);
  bytes.storeWorkspaceBytes(bytes.getTrailingArguments().front());
  functions.push_back(bytes.finish());
  return success();
}
