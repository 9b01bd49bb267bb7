// Calls a compiled function through its C interface, as any user would.

#include "Invoke.h"

#include "fa4-c/Runtime.h"
#include "mlir/IR/TypeUtilities.h"

#include <chrono>
#include <deque>
#include <thread>

using namespace mlir;
using namespace mlir::fa4;
using llvm::Error;
using llvm::Expected;

static constexpr size_t kMaxPointers = 48;

/// Calls a C function that takes as many pointers as there are `arguments`.
template <typename... Taken>
static int callWithPointers(void *function, ArrayRef<void *> arguments,
                            Taken... taken) {
  if constexpr (sizeof...(Taken) < kMaxPointers)
    if (!arguments.empty())
      return callWithPointers(function, arguments.drop_front(), taken...,
                              arguments.front());
  return reinterpret_cast<int (*)(Taken...)>(function)(taken...);
}

static Error call(const LoadedObject &code, StringRef symbol,
                  ArrayRef<void *> first, ArrayRef<void *> rest) {
  auto arguments = llvm::to_vector(llvm::concat<void *const>(first, rest));
  if (arguments.size() > kMaxPointers)
    return makeError("{0} must take at most {1} arguments, got {2}", symbol,
                     kMaxPointers, arguments.size());
  Expected<void *> function = code.lookup(symbol);
  if (!function)
    return function.takeError();
  if (callWithPointers(*function, arguments) != FA4_SUCCESS)
    return makeError("{0}", fa4_last_error());
  return Error::success();
}

static DLDataType getDataType(const HostTensor &tensor) {
  Type element = tensor.getElementType();
  uint8_t bits = 8 * tensor.getElementBytes();
  uint8_t code = bits == 8             ? kDLUInt
                 : element.isBF16()    ? kDLBfloat
                 : element.isInteger() ? kDLInt
                                       : kDLFloat;
  return {code, bits, /*lanes=*/1};
}

namespace {
/// Device copies of host tensors.
class Uploads {
public:
  explicit Uploads(Device &device) : device(device) {}

  Error add(ArrayRef<HostTensor> tensors) {
    for (const HostTensor &tensor : tensors) {
      Expected<void *> data = device.upload(tensor.getBytes());
      if (!data)
        return data.takeError();
      descriptors.push_back({*data,
                             {kDLCUDA, device.getOrdinal()},
                             static_cast<int>(tensor.getShape().size()),
                             getDataType(tensor),
                             const_cast<int64_t *>(tensor.getShape().data()),
                             /*strides=*/nullptr,
                             /*byte_offset=*/0});
      pointers.push_back(&descriptors.back());
    }
    return Error::success();
  }

  /// A `DLTensor *` for each tensor so far.
  ArrayRef<void *> getPointers() const { return pointers; }
  void *getData(size_t index) const { return descriptors[index].data; }

private:
  Device &device;
  std::deque<DLTensor> descriptors;
  SmallVector<void *> pointers;
};
} // namespace

/// All ones is NaN in every float type, so memory that a kernel reads or
/// returns without having written it shows in the results.
static Expected<HostTensor> allocatePoisoned(Type element,
                                             ArrayRef<int64_t> shape) {
  Expected<HostTensor> tensor = HostTensor::allocate(element, shape);
  if (tensor)
    llvm::fill(tensor->getBytes(), '\xff');
  return tensor;
}

static Expected<std::vector<HostTensor>>
allocateOutputs(const LoadedObject &code, const EntryPoint &entry,
                ArrayRef<void *> inputs) {
  auto shapes = llvm::map_to_vector(entry.type.getResults(), [](Type type) {
    return std::vector<int64_t>(cast<ShapedType>(type).getRank());
  });
  auto pointers =
      llvm::map_to_vector(shapes, [](std::vector<int64_t> &shape) -> void * {
        return shape.data();
      });
  if (Error error = call(code, entry.getResultShapesSymbol(), inputs, pointers))
    return error;

  std::vector<HostTensor> outputs(shapes.size());
  for (auto [output, type, shape] :
       llvm::zip(outputs, entry.type.getResults(), shapes))
    if (Error error = allocatePoisoned(getElementTypeOrSelf(type), shape)
                          .moveInto(output))
      return error;
  return outputs;
}

static Expected<void *> allocateWorkspace(const LoadedObject &code,
                                          const EntryPoint &entry,
                                          Device &device,
                                          ArrayRef<void *> inputs) {
  size_t bytes;
  if (Error error =
          call(code, entry.getWorkspaceBytesSymbol(), inputs, {&bytes}))
    return error;
  Expected<HostTensor> contents =
      allocatePoisoned(IntegerType::get(entry.type.getContext(), 8), bytes);
  if (!contents)
    return contents.takeError();
  return device.upload(contents->getBytes());
}

/// The median of a few short bursts, with pauses so that the GPU keeps its
/// clock.
static Expected<double> measure(Device &device, function_ref<Error()> launch) {
  using namespace std::chrono;
  constexpr duration<double> kBurst = 30ms, kPause = 100ms;
  constexpr double kMostCalls = 1000;
  std::array<double, 6> times;
  int calls = 1;
  for (double &time : times) {
    std::this_thread::sleep_for(kPause);
    auto start = steady_clock::now();
    for (int i = 0; i < calls; ++i)
      if (Error error = launch())
        return error;
    if (Error error = device.synchronize())
      return error;
    time = duration<double>(steady_clock::now() - start).count() / calls;
    calls =
        static_cast<int>(std::clamp(kBurst.count() / time, 1.0, kMostCalls));
  }
  // The first only finds the length of a burst.
  MutableArrayRef<double> bursts = MutableArrayRef(times).drop_front();
  llvm::sort(bursts);
  return bursts[bursts.size() / 2];
}

Expected<std::vector<HostTensor>>
fa4::invoke(const LoadedObject &code, const EntryPoint &entry, Device &device,
            ArrayRef<HostTensor> inputs, double *seconds) {
  Uploads uploads(device);
  if (Error error = uploads.add(inputs))
    return error;
  Expected<void *> workspace =
      allocateWorkspace(code, entry, device, uploads.getPointers());
  if (!workspace)
    return workspace.takeError();
  auto outputs = allocateOutputs(code, entry, uploads.getPointers());
  if (!outputs)
    return outputs;
  if (Error error = uploads.add(*outputs))
    return error;

  SmallVector<void *> arguments = {/*stream=*/nullptr};
  llvm::append_range(arguments, uploads.getPointers());
  auto launch = [&] {
    return call(code, entry.getSymbol(), arguments, *workspace);
  };
  if (Error error = launch())
    return error;
  if (Error error = device.synchronize())
    return error;
  if (seconds)
    if (Error error = measure(device, launch).moveInto(*seconds))
      return error;
  for (auto [index, output] : llvm::enumerate(*outputs))
    if (Error error = device.download(uploads.getData(inputs.size() + index),
                                      output.getBytes()))
      return error;
  return outputs;
}
