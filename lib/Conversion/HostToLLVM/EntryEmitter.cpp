// Writes the C functions of one entry point.

#include "EntryEmitter.h"

#include "Legality.h"
#include "ShapeReplay.h"
#include "Signature.h"
#include "Storage.h"

using namespace mlir;
using namespace mlir::fa4;

static ValueRange getReturned(func::FuncOp source) {
  return source.front().back().getOperands();
}

/// The tensors that need memory of their own but are not returned.
static SmallVector<Value> getWorkspaceTensors(func::FuncOp source) {
  SmallVector<Value> returned, tensors;
  for (Value result : getReturned(source))
    for (Value part : Returned(result).getParts())
      returned.push_back(getStorage(part));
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
/// Builds one of the three C functions.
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

  void storeResultShapes(ValueRange destinations);
  void storeWorkspaceBytes(Value destination);
  void bindOutputs(ValueRange pointers);
  void bindWorkspace(Value workspace);
  /// Refuses outputs and a workspace that share memory with anything else.
  void checkOverlaps();
  LogicalResult launchKernels();

  DetachedFunc finish() { return b.finish(); }

private:
  void bindInput(BlockArgument input, Value pointer, std::string label);
  /// Gives memory in the workspace to the tensors that are not returned, and
  /// returns the address of their total size.
  Value reserveWorkspace();
  void copy(Value target, Value origin, bool inPlace, Value stream);
  /// Gives the results of `op` the elements that its kernel expects to find.
  void initializeResults(host::LaunchOp op, Value stream);

  func::FuncOp source;
  EntryBuilder b;
  Descriptors descriptors;
  ValueRange trailing;
  SmallVector<Descriptor> outputs;
  SmallVector<Value> reserved;
  /// All of the workspace as one tensor of bytes, if the function needs any.
  std::optional<Descriptor> wholeWorkspace;
};
} // namespace

Emitter::Emitter(func::FuncOp source, const EntryPoint &entry,
                 RuntimeBuilder &runtime, StringRef symbol,
                 unsigned numPointers, unsigned firstInput, Device device)
    : source(source), b(source.getLoc(), runtime, symbol, numPointers),
      descriptors(b) {
  ValueRange pointers = b.getArguments().drop_front(firstInput);
  trailing = pointers.drop_front(source.getNumArguments());
  for (auto [index, input] : llvm::enumerate(source.getArguments()))
    bindInput(input, pointers[index], entry.getInputLabel(index));
  for (Operation &op : source.front().without_terminator())
    replayOnShapes(&op, b, descriptors, device);
}

bool Emitter::knowsShapes(ValueRange tensors) const {
  return llvm::none_of(tensors, [&](Value tensor) {
    return llvm::is_contained(b.shapes.at(tensor), Value());
  });
}

void Emitter::bindInput(BlockArgument input, Value pointer, std::string label) {
  SmallVector<int64_t> expected =
      getStoredShape(cast<RankedTensorType>(input.getType()));
  llvm::replace(expected, ShapedType::kDynamic, int64_t(-1));
  b.require("fa4rt_check_tensor", {pointer, b.string(label), b.element(input),
                                   b.integer(expected.size()),
                                   b.address(b.runtime.getIntegers(expected))});

  EntryBuilder::Shape &shape = b.shapes[input];
  for (auto [axis, extent] : llvm::enumerate(expected))
    shape.push_back(extent < 0 ? RuntimeBuilder::loadExtent(b, pointer, axis)
                               : b.integer(extent));
  descriptors.bind(input, {pointer, std::move(label)});
}

void Emitter::storeResultShapes(ValueRange destinations) {
  for (auto [index, result, destination] :
       llvm::enumerate(getReturned(source), destinations)) {
    if (b.shapes.at(result).empty())
      continue;
    b.require("fa4rt_check_pointer",
              {destination, b.string("the shape of " + getOutputLabel(index))});
    b.store(b.shapes.at(result), destination);
  }
}

Value Emitter::reserveWorkspace() {
  Value used = b.spill(b.integer(0));
  for (Value tensor : getWorkspaceTensors(source)) {
    const EntryBuilder::Shape &shape = b.shapes.at(tensor);
    Value pointer = b.allocateTensor();
    b.require("fa4rt_reserve", {pointer, b.element(tensor),
                                b.integer(shape.size()), b.spill(shape), used});
    descriptors.bind(tensor, {pointer, "a tensor in the workspace"});
    reserved.push_back(pointer);
  }
  return used;
}

void Emitter::storeWorkspaceBytes(Value destination) {
  b.require("fa4rt_check_pointer", {destination, b.string("bytes")});
  Value bytes = LLVM::LoadOp::create(b, b.getI64Type(), reserveWorkspace());
  b.store(bytes, destination);
}

void Emitter::bindOutputs(ValueRange pointers) {
  for (auto [index, result, pointer] :
       llvm::enumerate(getReturned(source), pointers)) {
    const EntryBuilder::Shape &shape = b.shapes.at(result);
    outputs.push_back({pointer, getOutputLabel(index)});
    b.require("fa4rt_check_tensor",
              {pointer, b.string(outputs.back().label), b.element(result),
               b.integer(shape.size()), b.spill(shape)});
    descriptors.place(result, outputs.back());
  }
}

void Emitter::bindWorkspace(Value workspace) {
  Value bytes = reserveWorkspace();
  if (reserved.empty())
    return;
  Value whole = b.allocateTensor();
  b.require("fa4rt_reserve", {whole, b.integer(FA4RT_I8), b.integer(1), bytes,
                              b.spill(b.integer(0))});
  wholeWorkspace = {whole, "the workspace"};
  reserved.push_back(whole);
  for (Value pointer : reserved)
    b.require("fa4rt_bind", {pointer, workspace, b.getArguments()[1]});
}

void Emitter::checkOverlaps() {
  SmallVector<Value> pointers, labels;
  auto add = [&](const Descriptor &where) {
    pointers.push_back(where.pointer);
    labels.push_back(b.string(where.label));
  };
  for (Value input : source.getArguments())
    add(descriptors.get(input));
  // For each tensor that is written, the input that it starts as a copy of.
  SmallVector<int64_t> origins;
  for (auto [result, output] : llvm::zip(getReturned(source), outputs)) {
    add(output);
    BlockArgument input = Returned(result).getOrigin();
    origins.push_back(input ? int64_t(input.getArgNumber()) : -1);
  }
  if (wholeWorkspace) {
    add(*wholeWorkspace);
    origins.push_back(-1);
  }
  Value tensors = b.spill(pointers), names = b.spill(labels);
  for (auto [index, origin] : llvm::enumerate(origins))
    b.require("fa4rt_check_overlap",
              {tensors, names, b.integer(source.getNumArguments() + index),
               b.integer(origin)});
}

void Emitter::copy(Value target, Value origin, bool inPlace, Value stream) {
  Descriptor to = descriptors.get(target), from = descriptors.get(origin);
  b.require("fa4rt_copy", {to.pointer, b.string(to.label), from.pointer,
                           b.string(from.label), b.integer(inPlace), stream});
}

void Emitter::initializeResults(host::LaunchOp op, Value stream) {
  for (OpResult result : op.getResults()) {
    OpOperand *copied = getCopiedOperand(result);
    auto restores = [&](Value returned) {
      return Returned(returned).restores(*copied);
    };
    if (op.isCleared(result.getResultNumber())) {
      Descriptor target = descriptors.get(result);
      b.require("fa4rt_clear",
                {target.pointer, b.string(target.label), stream});
    } else if (copied && llvm::none_of(getReturned(source), restores)) {
      copy(result, copied->get(), isLastRead(*copied), stream);
    }
  }
}

LogicalResult Emitter::launchKernels() {
  Value stream = b.getArguments().front();
  // A view that strides cannot express is refused before anything is enqueued.
  for (auto op : source.getOps<host::LaunchOp>())
    for (Value tensor : op.getTensors())
      if (View::of(tensor) && !isUninitialized(tensor))
        descriptors.get(tensor);
  for (Value result : getReturned(source))
    if (Returned returned(result); returned.start && returned.getOrigin())
      copy(returned.whole, returned.start, returned.canUpdateStart(), stream);

  for (auto op : source.getOps<host::LaunchOp>()) {
    SmallVector<Value> tensors(op.getInputs());
    llvm::append_range(tensors, op.getResults());
    SmallVector<Value> pointers;
    SmallVector<std::string> labels;
    for (Value tensor : tensors) {
      Descriptor where = descriptors.get(tensor);
      pointers.push_back(where.pointer);
      labels.push_back(where.label);
    }
    FailureOr<LLVM::GlobalOp> launch = b.runtime.getLaunch(op, labels);
    if (failed(launch))
      return failure();
    initializeResults(op, stream);
    b.require(op.getDependent() ? "fa4rt_launch_dependent" : "fa4rt_launch",
              {b.address(*launch), stream, b.lower(op.getItems()),
               b.spill(pointers)});
  }
  return success();
}

/// Starts a companion, which needs a driver only if the shapes of `tensors` do.
static std::unique_ptr<Emitter>
startCompanion(func::FuncOp source, const EntryPoint &entry,
               RuntimeBuilder &runtime, StringRef symbol, unsigned numPointers,
               ValueRange tensors) {
  auto start = [&](Device device) {
    return std::make_unique<Emitter>(source, entry, runtime, symbol,
                                     numPointers,
                                     /*firstInput=*/0, device);
  };
  std::unique_ptr<Emitter> emitter = start(Device::Unknown);
  return emitter->knowsShapes(tensors) ? std::move(emitter)
                                       : start(Device::Asked);
}

LogicalResult fa4::emitEntryPoint(func::FuncOp source, RuntimeBuilder &runtime,
                                  SmallVectorImpl<DetachedFunc> &functions) {
  EntryPoint entry = describeEntryPoint(source);
  unsigned numInputs = source.getNumArguments();
  unsigned numTensors = numInputs + source.getNumResults();

  Emitter call(source, entry, runtime, entry.getSymbol(), numTensors + 2,
               /*firstInput=*/1, Device::Asked);
  call.bindOutputs(call.getTrailingArguments().drop_back());
  call.bindWorkspace(call.getTrailingArguments().back());
  call.checkOverlaps();
  if (failed(call.launchKernels()))
    return failure();
  functions.push_back(call.finish());
  recordEntryPoint(entry, *functions.back());

  auto shapes =
      startCompanion(source, entry, runtime, entry.getResultShapesSymbol(),
                     numTensors, getReturned(source));
  shapes->storeResultShapes(shapes->getTrailingArguments());
  functions.push_back(shapes->finish());

  auto bytes =
      startCompanion(source, entry, runtime, entry.getWorkspaceBytesSymbol(),
                     numInputs + 1, getWorkspaceTensors(source));
  bytes->storeWorkspaceBytes(bytes->getTrailingArguments().front());
  functions.push_back(bytes->finish());
  return success();
}
