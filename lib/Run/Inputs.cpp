// Reads or invents the inputs of a function.

#include "Inputs.h"

#include "Indices.h"
#include "Npy.h"
#include "fa4/Dialect/FA4/IR/FA4.h"
#include "fa4/Dialect/Host/IR/Host.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"

#include <random>

using namespace mlir;
using namespace mlir::fa4;
using llvm::Expected;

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
         llvm::any_of(input.getUsers(),
                      [&](Operation *user) {
                        auto op = dyn_cast<AttentionOp>(user);
                        return op && llvm::is_contained<Value>(
                                         {op.getQDescale(), op.getKDescale(),
                                          op.getVDescale()},
                                         input);
                      }) ||
         isUsedAs<QuantizeOp>(
             input, [](QuantizeOp op) -> Value { return op.getGivenScale(); });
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

/// Reads `input`, and notes the dynamic `extents` that it has.
static Expected<HostTensor> readInput(BlockArgument input, StringRef label,
                                      StringRef path, Extents &extents) {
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
      extents.note(input, axis, extent);
  return tensor;
}

static bool isSeed(Value input) {
  auto getSeed = [](auto op) -> Value { return op.getSeed(); };
  return isUsedAs<AttentionOp>(input, getSeed) ||
         isUsedAs<AttentionBackwardOp>(input, getSeed);
}

/// Values are unit Gaussian. Uniform FP4 codes have an RMS of about 3, so their
/// scales are about a third.
static void randomize(HostTensor &tensor, Value input,
                      std::mt19937_64 &random) {
  auto fill = [&](auto distribution) {
    // Drawing is slow, so a large tensor repeats. A prime suits no shape.
    constexpr size_t kPeriod = 4194301;
    size_t count = tensor.getNumElements(), drawn = std::min(count, kPeriod);
    for (size_t i = 0; i < drawn; ++i)
      tensor.set(i, distribution(random));
    MutableArrayRef<char> bytes = tensor.getBytes();
    size_t period = count ? bytes.size() / count * drawn : 0;
    for (size_t i = period; i < bytes.size(); ++i)
      bytes[i] = bytes[i - period];
  };
  Type element = tensor.getElementType();
  if (element.isInteger(8) || isa<Float4E2M1FNType>(element) || isSeed(input))
    for (char &byte : tensor.getBytes())
      byte = static_cast<char>(random());
  else if (element.isInteger(1))
    for (char &byte : tensor.getBytes())
      byte = static_cast<char>(random() % 2);
  else if (isa<Float8E4M3FNType, Float8E8M0FNUType>(element) &&
           !isUsedAs<DequantizeOp>(
               input, [](DequantizeOp op) -> Value { return op.getCodes(); }))
    fill(std::uniform_real_distribution(0.15, 0.5));
  else if (isGlobalScale(input))
    fill(std::uniform_real_distribution(0.75, 1.25));
  else
    fill(std::normal_distribution());
}

static bool isCaptured(Value input) {
  return llvm::any_of(input.getUsers(), llvm::IsaPred<tensor::ExtractOp>);
}

/// A few runs of small numbers serve as ids, lengths and indices alike.
static void fillRuns(HostTensor &tensor, std::mt19937_64 &random) {
  constexpr uint64_t kMeanRun = 64, kValues = 4;
  size_t bytes = tensor.getElementBytes();
  uint64_t value = random() % kValues;
  for (size_t i = 0, end = tensor.getNumElements(); i < end; ++i) {
    if (random() % kMeanRun == 0)
      value = random() % kValues;
    std::memcpy(&tensor.getBytes()[i * bytes], &value, bytes);
  }
}

static Expected<HostTensor> inventInput(BlockArgument input, StringRef label,
                                        const Extents &extents,
                                        std::mt19937_64 &random) {
  Type element = getElementTypeOrSelf(input);
  SmallVector<int64_t> shape = getDeclaredShape(input);
  for (auto [axis, extent] : llvm::enumerate(shape))
    if (ShapedType::isDynamic(extent))
      extent = extents.get(input, axis);
  Expected<HostTensor> tensor = HostTensor::allocate(element, shape);
  if (!tensor)
    return tensor;
  if (!element.isInteger() || tensor->getElementBytes() == 1 || isSeed(input))
    randomize(*tensor, input, random);
  else if (succeeded(inventIndices(*tensor, input, extents, random)))
    return tensor;
  else if (isCaptured(input))
    fillRuns(*tensor, random);
  else
    return makeError("{0} needs --input, since no fa4 op says what its "
                     "indices mean",
                     label);
  return tensor;
}

Expected<std::vector<HostTensor>> fa4::makeInputs(const EntryPoint &entry,
                                                  func::FuncOp source,
                                                  ArrayRef<std::string> files,
                                                  Sizes sizes, uint64_t seed) {
  Expected<SmallVector<StringRef>> paths = assignFiles(entry, files);
  if (!paths)
    return paths.takeError();

  Extents extents(sizes, source.getArguments());
  std::vector<HostTensor> inputs(paths->size());
  for (auto [index, path] : llvm::enumerate(*paths))
    if (!path.empty())
      if (llvm::Error error =
              readInput(source.getArgument(index), entry.getInputLabel(index),
                        path, extents)
                  .moveInto(inputs[index]))
        return error;

  std::mt19937_64 random(seed);
  for (auto [index, path] : llvm::enumerate(*paths))
    if (path.empty())
      if (llvm::Error error =
              inventInput(source.getArgument(index), entry.getInputLabel(index),
                          extents, random)
                  .moveInto(inputs[index]))
        return error;
  return inputs;
}
