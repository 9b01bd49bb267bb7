// Reads or invents the inputs of a function.

#include "Inputs.h"

#include "Npy.h"
#include "fa4/Dialect/FA4/IR/FA4.h"
#include "fa4/Dialect/Host/IR/Host.h"
#include "mlir/IR/TypeUtilities.h"

#include <random>

using namespace mlir;
using namespace mlir::fa4;
using llvm::Expected;

/// Whether `value` goes only into queries, perhaps by way of other fa4 ops.
static bool feedsQueries(Value value) {
  return !value.use_empty() &&
         llvm::all_of(value.getUses(), [](OpOperand &use) {
           Operation *user = use.getOwner();
           if (auto attention = dyn_cast<AttentionOp>(user))
             return &use == &attention.getQueryMutable() ||
                    use.get() == attention.getQueryTerm();
           if (isa<ProjectOp>(user) && use.getOperandNumber() > 0)
             return true;
           return isa<QuantizeOp, DequantizeOp, ProjectOp, MeanOp>(user) &&
                  llvm::all_of(user->getResults(), [](Value result) {
                    return result.use_empty() || feedsQueries(result);
                  });
         });
}

/// Once attention has been lowered, the query is known only by coming first.
static bool isQuery(BlockArgument input) {
  if (!input.getOwner()->getOps<host::LaunchOp>().empty())
    return input.getArgNumber() == 0;
  return feedsQueries(input);
}

template <typename Op>
static bool isUsedAs(Value input, Value (*getOperand)(Op)) {
  return llvm::any_of(input.getUsers(), [&](Operation *user) {
    auto op = dyn_cast<Op>(user);
    return op && getOperand(op) == input;
  });
}

static bool isGlobalScale(Value input) {
  return cast<ShapedType>(input.getType()).getRank() == 0 ||
         isUsedAs<DequantizeOp>(
             input,
             [](DequantizeOp op) -> Value { return op.getGlobalScale(); }) ||
         isUsedAs<QuantizeOp>(input,
                              [](QuantizeOp op) { return op.getGivenScale(); });
}

static int64_t &getSize(Sizes &sizes, BlockArgument input, size_t axis) {
  auto type = cast<ShapedType>(input.getType());
  int64_t &tokens = isQuery(input) ? sizes.queries : sizes.keys;
  if (type.getRank() == 4 && axis <= AttentionOp::kTokenAxis)
    return axis == AttentionOp::kBatchAxis ? sizes.batch : tokens;
  // Terms, offsets and global scales start with the batch, and terms end in the
  // tokens.
  bool isPerHead = llvm::any_of(input.getUses(), [](OpOperand &use) {
    return isa<AttentionOp, QuantizeOp, DequantizeOp, ProjectOp>(
               use.getOwner()) &&
           use.getOperandNumber() > 0;
  });
  if (isPerHead && type.getElementType().isF32() && axis != 1)
    return axis == 0 ? sizes.batch : tokens;
  return sizes.other;
}

static SmallVector<int64_t> getDeclaredShape(Value input) {
  return getStoredShape(cast<RankedTensorType>(input.getType()));
}

/// For each input, the path of its file or nothing.
static Expected<SmallVector<StringRef>>
assignFiles(const EntryPoint &entry, ArrayRef<std::string> files) {
  SmallVector<StringRef> paths(entry.type.getNumInputs());
  size_t index = 0;
  for (StringRef file : files) {
    auto [name, path] = file.split('=');
    if (!path.empty() && name == sanitizeIdentifier(name)) {
      index = llvm::find(entry.inputNames, name) - entry.inputNames.begin();
      if (index == paths.size())
        return makeError("--input must name one of {0:$[, ]}, got '{1}'",
                         llvm::iterator_range(entry.inputNames), name);
      file = path;
    }
    if (index == paths.size())
      return makeError("the function has {0} inputs, so none is left for '{1}'",
                       paths.size(), file);
    if (!paths[index].empty())
      return makeError("{0} takes one file, got '{1}' and '{2}'",
                       entry.getInputLabel(index), paths[index], file);
    paths[index++] = file;
  }
  return paths;
}

/// Reads `input`, and notes in `sizes` the dynamic extents that it has.
static Expected<HostTensor> readInput(BlockArgument input, StringRef label,
                                      StringRef path, Sizes &sizes) {
  Expected<HostTensor> tensor = readNpy(path, getElementTypeOrSelf(input));
  if (!tensor)
    return tensor;
  SmallVector<int64_t> declared = getDeclaredShape(input);
  if (failed(verifyCompatibleShape(declared, tensor->getShape())))
    return makeError("'{0}': {1} must have shape {2}, got {3}", path, label,
                     describeShape(declared),
                     describeShape(tensor->getShape()));
  for (auto [axis, extent] : llvm::enumerate(tensor->getShape()))
    if (ShapedType::isDynamic(declared[axis]))
      getSize(sizes, input, axis) = extent;
  return tensor;
}

/// Values are unit Gaussian. Uniform FP4 codes have an RMS of about 3, so their
/// scales are about a third.
static void randomize(HostTensor &tensor, Value input,
                      std::mt19937_64 &random) {
  auto fill = [&](auto distribution) {
    for (size_t i = 0, end = tensor.getNumElements(); i < end; ++i)
      tensor.set(i, distribution(random));
  };
  Type element = tensor.getElementType();
  if (element.isInteger(8) || isa<Float4E2M1FNType>(element))
    for (char &byte : tensor.getBytes())
      byte = static_cast<char>(random());
  else if (isa<Float8E4M3FNType, Float8E8M0FNUType>(element) &&
           !isUsedAs<DequantizeOp>(
               input, [](DequantizeOp op) -> Value { return op.getCodes(); }))
    fill(std::uniform_real_distribution(0.15, 0.5));
  else if (isGlobalScale(input))
    fill(std::uniform_real_distribution(0.75, 1.25));
  else
    fill(std::normal_distribution());
}

static Expected<HostTensor> inventInput(BlockArgument input, StringRef label,
                                        Sizes sizes, std::mt19937_64 &random) {
  Type element = getElementTypeOrSelf(input);
  if (element.isInteger() && !element.isInteger(8))
    return makeError("{0} needs --input, since random indices mean nothing",
                     label);
  SmallVector<int64_t> shape = getDeclaredShape(input);
  for (auto [axis, extent] : llvm::enumerate(shape))
    if (ShapedType::isDynamic(extent))
      extent = getSize(sizes, input, axis);
  Expected<HostTensor> tensor = HostTensor::allocate(element, shape);
  if (tensor)
    randomize(*tensor, input, random);
  return tensor;
}

Expected<std::vector<HostTensor>> fa4::makeInputs(const EntryPoint &entry,
                                                  func::FuncOp source,
                                                  ArrayRef<std::string> files,
                                                  Sizes sizes, uint64_t seed) {
  Expected<SmallVector<StringRef>> paths = assignFiles(entry, files);
  if (!paths)
    return paths.takeError();

  std::vector<HostTensor> inputs(paths->size());
  for (auto [index, path] : llvm::enumerate(*paths))
    if (!path.empty())
      if (llvm::Error error = readInput(source.getArgument(index),
                                        entry.getInputLabel(index), path, sizes)
                                  .moveInto(inputs[index]))
        return error;

  std::mt19937_64 random(seed);
  for (auto [index, path] : llvm::enumerate(*paths))
    if (path.empty())
      if (llvm::Error error =
              inventInput(source.getArgument(index), entry.getInputLabel(index),
                          sizes, random)
                  .moveInto(inputs[index]))
        return error;
  return inputs;
}
