#include "Descriptors.h"

#include "Legality.h"
#include "Storage.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace mlir::fa4;

constexpr StringLiteral kViewOf = "the view at ";

static std::string nameView(StringRef source, Location loc) {
  if (source.starts_with(kViewOf))
    source = source.rsplit(" of ").second;
  return (kViewOf + describeLocation(loc) + " of " + source).str();
}

/// Reshapes in a row count as one, which strides can more often express.
static Value stripReshapes(Value tensor) {
  for (std::optional<View> view;
       (view = View::of(tensor)) && view->isReshape();)
    tensor = view->getSource();
  return tensor;
}

void Descriptors::bind(Value tensor, Descriptor descriptor) {
  if (!first)
    first = descriptor.pointer;
  known[tensor] = std::move(descriptor);
}

Descriptor Descriptors::select(const Descriptor &source, ValueRange ranges,
                               ArrayRef<int64_t> axes, Location loc) {
  Descriptor view{b.allocateTensor(), nameView(source.label, loc)};
  auto rank = static_cast<int64_t>(axes.size());
  b.require("fa4rt_slice",
            {view.pointer, b.string(view.label), b.integer(rank),
             b.allocate(2 * rank), source.pointer, b.spill(ranges),
             b.address(b.runtime.getIntegers(axes))});
  return view;
}

Descriptor Descriptors::transpose(Value tensor, const Descriptor &source,
                                  ArrayRef<int64_t> axes, Location loc) {
  SmallVector<Value> ranges;
  for (int64_t own : invertPermutationVector(axes))
    ranges.append({b.integer(0), b.shapes.at(tensor)[own], b.integer(1)});
  return select(source, ranges, axes, loc);
}

Descriptor Descriptors::slice(Value tensor, const Descriptor &source,
                              OffsetSizeAndStrideOpInterface op,
                              ArrayRef<int64_t> axes) {
  SmallVector<Value> ranges;
  for (auto [offset, step] :
       llvm::zip(op.getMixedOffsets(), op.getMixedStrides()))
    ranges.append({b.lower(offset), b.integer(1), b.lower(step)});
  for (auto [axis, extent] : llvm::zip(axes, b.shapes.at(tensor)))
    ranges[3 * axis + 1] = extent;
  return select(source, ranges, axes, op.getLoc());
}

Descriptor Descriptors::reshape(Value tensor, const Descriptor &source,
                                Location loc) {
  Descriptor view{b.allocateTensor(), nameView(source.label, loc)};
  const EntryBuilder::Shape &shape = b.shapes.at(tensor);
  auto rank = static_cast<int64_t>(shape.size());
  Value layout = b.allocate(2 * rank);
  b.store(shape, layout);
  b.require("fa4rt_reshape", {view.pointer, b.string(view.label),
                              b.integer(rank), layout, source.pointer});
  return view;
}

Descriptor Descriptors::derive(const View &view) {
  Value tensor = view.getTarget();
  if (view.kind == View::Cast)
    return get(view.getSource());
  if (view.isReshape())
    return reshape(tensor, get(stripReshapes(tensor)), tensor.getLoc());
  Descriptor source = get(view.getSource());
  return view.kind == View::Slice
             ? slice(tensor, source, view.getSlice(), view.axes)
             : transpose(tensor, source, view.axes, tensor.getLoc());
}

Descriptor Descriptors::embed(Value constant) {
  Descriptor dense{b.allocateTensor(),
                   "the constant at " + describeLocation(constant.getLoc())};
  const EntryBuilder::Shape &shape = b.shapes.at(constant);
  b.require("fa4rt_reserve", {dense.pointer, b.element(constant),
                              b.integer(static_cast<int64_t>(shape.size())),
                              b.spill(shape), b.spill(b.integer(0))});
  LLVM::GlobalOp bytes =
      b.runtime.getConstant(readElements(findElements(constant)));
  b.require("fa4rt_bind_constant", {dense.pointer, b.address(bytes), first});
  return dense;
}

Descriptor Descriptors::get(Value tensor) {
  if (auto found = known.find(tensor); found != known.end())
    return found->second;
  std::optional<View> view = View::of(tensor);
  Descriptor descriptor = view                   ? derive(*view)
                          : findElements(tensor) ? embed(tensor)
                                                 : known.at(getStorage(tensor));
  return known[tensor] = descriptor;
}

void Descriptors::place(Value result, Descriptor output) {
  result = stripCasts(result);
  Location loc = result.getLoc();
  std::optional<View> view = View::of(result);
  if (view && view->isReshape()) {
    Value source = stripReshapes(result);
    return place(source, reshape(source, output, loc));
  }
  if (view)
    return place(view->getSource(),
                 transpose(view->getSource(), output,
                           invertPermutationVector(view->axes), loc));
  bind(getStorage(result), output);
  for (tensor::InsertSliceOp insert : Returned(result).inserts) {
    auto axes =
        llvm::to_vector_of<int64_t>(insert.getDroppedDims().flip().set_bits());
    place(insert.getSource(), slice(insert.getSource(), output, insert, axes));
  }
}
