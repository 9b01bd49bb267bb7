// Writes the C functions of one entry point.

#include "EntryEmitter.h"

#include "Legality.h"
#include "Signature.h"
#include "Storage.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::fa4;

static RankedTensorType getType(Value tensor) {
  return cast<RankedTensorType>(tensor.getType());
}

static ValueRange getReturned(func::FuncOp source) {
  return source.front().back().getOperands();
}

/// The tensors that need memory of their own but are not returned.
static SmallVector<Value> getWorkspaceTensors(func::FuncOp source) {
  auto returned = llvm::map_to_vector(getReturned(source), getStorage);
  SmallVector<Value> tensors;
  for (auto launch : source.getOps<host::LaunchOp>())
    for (Value tensor : launch.getResults())
      if (getStorage(tensor) == tensor && !llvm::is_contained(returned, tensor))
        tensors.push_back(tensor);
  return tensors;
}

static std::string getOutputLabel(size_t index) {
  return "output " + std::to_string(index);
}

namespace {
/// Whether a function asks the driver for the SM count. If not, whatever
/// depends on that is left out, and such an extent is a null value.
enum class Device { Unknown, Asked };

/// Builds one C function. No shape depends on what a kernel computes, so all
/// three begin alike, by replaying the source function on shapes alone.
class Emitter {
public:
  /// Starts a function of `numPointers` arguments, of which the source's
  /// inputs begin at `firstInput`, and infers every tensor's shape.
  Emitter(func::FuncOp source, const EntryPoint &entry, RuntimeBuilder &runtime,
          StringRef symbol, unsigned numPointers, unsigned firstInput,
          Device device);

  /// Whether the shapes of all `tensors` could be inferred.
  bool knowsShapes(ValueRange tensors) const;

  /// The pointers that follow the inputs.
  ValueRange getTrailingArguments() const { return trailing; }
  Value getArgument(unsigned index) { return function->getArgument(index); }

  void storeResultShapes(ValueRange destinations);
  void storeWorkspaceBytes(Value destination);
  void bindOutputs(ValueRange outputs);
  void bindWorkspace(Value workspace, Value neighbor);
  /// Refuses outputs and a workspace that share memory with anything else.
  void checkOverlaps();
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
  void inferShapes(host::SmCountOp op);
  void inferShapes(host::IsAlignedOp op);
  void requireEqual(Value actual, Value expected, StringRef actualName,
                    StringRef expectedName);
  /// Gives the results of `op` the elements that its kernel expects to find.
  void initializeResults(host::LaunchOp op, Value stream);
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

  func::FuncOp source;
  RuntimeBuilder &runtime;
  Device device;
  ImplicitLocOpBuilder b;
  Type ptr;
  DetachedFunc function;
  ValueRange trailing;
  Block *exit;
  IRMapping scalars;
  DenseMap<Value, Shape> shapes;
  /// By storage.
  DenseMap<Value, Memory> memory;
  SmallVector<Value> reserved;
  /// All of the workspace as one tensor of bytes, if the function needs any.
  std::optional<Memory> wholeWorkspace;
};
} // namespace

Emitter::Emitter(func::FuncOp source, const EntryPoint &entry,
                 RuntimeBuilder &runtime, StringRef symbol,
                 unsigned numPointers, unsigned firstInput, Device device)
    : source(source), runtime(runtime), device(device),
      b(source.getLoc(), source.getContext()),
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

bool Emitter::knowsShapes(ValueRange tensors) const {
  return llvm::none_of(tensors, [&](Value tensor) {
    return llvm::is_contained(shapes.at(tensor), Value());
  });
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
  Value index = scalars.lookupOrNull(sourceIndex);
  return index ? arith::IndexCastOp::create(b, b.getI64Type(), index) : Value();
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

void Emitter::requireEqual(Value actual, Value expected, StringRef actualName,
                           StringRef expectedName) {
  if (actual && expected)
    require("fa4rt_require_equal",
            {actual, expected, string(actualName), string(expectedName)});
}

void Emitter::inferShapes(Operation *op) {
  TypeSwitch<Operation *>(op)
      .Case<tensor::DimOp, tensor::EmptyOp, tensor::CastOp, host::SmCountOp,
            host::IsAlignedOp>([&](auto op) { inferShapes(op); })
      .Case([&](host::LaunchOp op) {
        for (auto [result, output] :
             llvm::zip(op.getResults(), op.getOutputs()))
          shapes.try_emplace(result, shapes.lookup(output));
      })
      .Case([&](host::RequireEqualOp op) {
        Value actual = lowerIndex(op.getActual());
        requireEqual(actual, lowerIndex(op.getExpected()), op.getActualName(),
                     op.getExpectedName());
      })
      .Default([&](Operation *op) {
        if (llvm::all_of(op->getOperands(), [&](Value operand) {
              return scalars.contains(operand);
            }))
          b.clone(*op, scalars);
      });
}

void Emitter::inferShapes(host::SmCountOp op) {
  if (device == Device::Unknown)
    return;
  Value slot = allocate(1);
  require("fa4rt_count_sms", {memory.at(source.getArgument(0)).pointer, slot});
  Value count = LLVM::LoadOp::create(b, b.getI64Type(), slot);
  scalars.map(op.getResult(),
              arith::IndexCastOp::create(b, op.getType(), count).getResult());
}

void Emitter::inferShapes(host::IsAlignedOp op) {
  Value slot = allocate(1);
  require("fa4rt_is_aligned",
          {memory.at(stripCasts(op.getTensor())).pointer, slot});
  Value flag = LLVM::LoadOp::create(b, b.getI64Type(), slot);
  scalars.map(op.getResult(),
              arith::TruncIOp::create(b, op.getType(), flag).getResult());
}

void Emitter::inferShapes(tensor::DimOp op) {
  int64_t axis = *op.getConstantIndex();
  int64_t known = getType(op.getSource()).getDimSize(axis);
  // A static extent may count FP4 codes, where the stored one counts bytes.
  Value extent = ShapedType::isDynamic(known) ? shapes.at(op.getSource())[axis]
                                              : integer(known);
  if (extent)
    scalars.map(
        op.getResult(),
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
      requireEqual(shape[axis], integer(extent),
                   "axis " + std::to_string(axis) + " of a cast tensor",
                   "its static extent");
  shapes[op] = std::move(shape);
}

void Emitter::storeResultShapes(ValueRange destinations) {
  for (auto [index, result, destination] :
       llvm::enumerate(getReturned(source), destinations)) {
    if (getType(result).getRank() == 0)
      continue;
    require("fa4rt_check_pointer",
            {destination, string("the shape of " + getOutputLabel(index))});
    store(shapes.at(result), destination);
  }
}

Value Emitter::reserveWorkspace() {
  Value used = spill(integer(0));
  for (Value tensor : getWorkspaceTensors(source)) {
    const Shape &shape = shapes.at(tensor);
    Value pointer = allocate(RuntimeBuilder::getTensorWords());
    require("fa4rt_reserve", {pointer, element(tensor), integer(shape.size()),
                              spill(shape), used});
    memory[tensor] = {pointer, "a tensor in the workspace"};
    reserved.push_back(pointer);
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
       llvm::enumerate(getReturned(source), outputs)) {
    const Shape &shape = shapes.at(result);
    std::string label = getOutputLabel(index);
    require("fa4rt_check_tensor", {pointer, string(label), element(result),
                                   integer(shape.size()), spill(shape)});
    memory[getStorage(result)] = {pointer, std::move(label)};
  }
}

void Emitter::bindWorkspace(Value workspace, Value neighbor) {
  Value bytes = reserveWorkspace();
  if (reserved.empty())
    return;
  Value whole = allocate(RuntimeBuilder::getTensorWords());
  require("fa4rt_reserve",
          {whole, integer(FA4RT_I8), integer(1), bytes, spill(integer(0))});
  wholeWorkspace = {whole, "the workspace"};
  reserved.push_back(whole);
  for (Value pointer : reserved)
    require("fa4rt_bind", {pointer, workspace, neighbor});
}

void Emitter::checkOverlaps() {
  SmallVector<Value> pointers, labels;
  auto add = [&](const Memory &where) {
    pointers.push_back(where.pointer);
    labels.push_back(string(where.label));
  };
  for (Value input : source.getArguments())
    add(memory.at(input));
  // For each tensor that is written, the input that it starts as a copy of.
  SmallVector<int64_t> origins;
  for (Value result : getReturned(source)) {
    Value storage = getStorage(result);
    add(memory.at(storage));
    OpOperand *copied = getCopiedOperand(storage);
    auto input = copied ? dyn_cast<BlockArgument>(getStorage(copied->get()))
                        : BlockArgument();
    origins.push_back(input ? int64_t(input.getArgNumber()) : -1);
  }
  if (wholeWorkspace) {
    add(*wholeWorkspace);
    origins.push_back(-1);
  }
  Value tensors = spill(pointers), names = spill(labels);
  for (auto [index, origin] : llvm::enumerate(origins))
    require("fa4rt_check_overlap",
            {tensors, names, integer(source.getNumArguments() + index),
             integer(origin)});
}

void Emitter::initializeResults(host::LaunchOp op, Value stream) {
  for (Value result : op.getResults()) {
    const Memory &target = memory.at(getStorage(result));
    if (op.getCleared()) {
      require("fa4rt_clear", {target.pointer, string(target.label), stream});
    } else if (OpOperand *copied = getCopiedOperand(result)) {
      const Memory &origin = memory.at(getStorage(copied->get()));
      require("fa4rt_copy",
              {target.pointer, string(target.label), origin.pointer,
               string(origin.label), integer(isLastRead(*copied)), stream});
    }
  }
}

LogicalResult Emitter::launchKernels(Value stream) {
  for (auto op : source.getOps<host::LaunchOp>()) {
    SmallVector<Value> tensors(op.getInputs());
    llvm::append_range(tensors, op.getResults());
    SmallVector<Value> pointers;
    SmallVector<std::string> labels;
    for (Value tensor : tensors) {
      const Memory &where = memory.at(getStorage(tensor));
      pointers.push_back(where.pointer);
      labels.push_back(where.label);
    }
    FailureOr<LLVM::GlobalOp> launch = runtime.getLaunch(op, labels);
    if (failed(launch))
      return failure();
    initializeResults(op, stream);
    require(
        op.getDependent() ? "fa4rt_launch_dependent" : "fa4rt_launch",
        {address(*launch), stream, lowerIndex(op.getItems()), spill(pointers)});
  }
  return success();
}

/// Starts a companion, which needs a driver only if the shapes of `tensors` do.
static Emitter startCompanion(func::FuncOp source, const EntryPoint &entry,
                              RuntimeBuilder &runtime, StringRef symbol,
                              unsigned numPointers, ValueRange tensors) {
  Emitter emitter(source, entry, runtime, symbol, numPointers,
                  /*firstInput=*/0, Device::Unknown);
  if (emitter.knowsShapes(tensors))
    return emitter;
  return Emitter(source, entry, runtime, symbol, numPointers,
                 /*firstInput=*/0, Device::Asked);
}

LogicalResult fa4::emitEntryPoint(func::FuncOp source, RuntimeBuilder &runtime,
                                  SmallVectorImpl<DetachedFunc> &functions) {
  EntryPoint entry = describeEntryPoint(source);
  unsigned numInputs = source.getNumArguments();
  unsigned numTensors = numInputs + source.getNumResults();

  Emitter call(source, entry, runtime, entry.getSymbol(), numTensors + 2,
               /*firstInput=*/1, Device::Asked);
  call.bindOutputs(call.getTrailingArguments().drop_back());
  call.bindWorkspace(call.getTrailingArguments().back(), call.getArgument(1));
  call.checkOverlaps();
  if (failed(call.launchKernels(/*stream=*/call.getArgument(0))))
    return failure();
  functions.push_back(call.finish());
  recordEntryPoint(entry, *functions.back());

  Emitter shapes =
      startCompanion(source, entry, runtime, entry.getResultShapesSymbol(),
                     numTensors, getReturned(source));
  shapes.storeResultShapes(shapes.getTrailingArguments());
  functions.push_back(shapes.finish());

  Emitter bytes =
      startCompanion(source, entry, runtime, entry.getWorkspaceBytesSymbol(),
                     numInputs + 1, getWorkspaceTensors(source));
  bytes.storeWorkspaceBytes(bytes.getTrailingArguments().front());
  functions.push_back(bytes.finish());
  return success();
}
