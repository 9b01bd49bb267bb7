#include "Merge/Results.h"

using namespace mlir;
using namespace mlir::fa4;

SmallVector<Value> Results::addViews(Launch &launch) const {
  if (!tensors.empty())
    return llvm::map_to_vector(
        tensors, [&](Value tensor) { return launch.addUpdated(tensor); });
  SmallVector<Value> views = {launch.addOutput(types[0], "the output", tokens)};
  int64_t heads = cast<ShapedType>(types[0]).getShape().end()[-2];
  SmallVector<Size> sizes = tokens;
  sizes.insert(sizes.end() - 1, {launch.host.index(heads), "the heads"});
  for (Type type : llvm::drop_begin(types))
    views.push_back(launch.addOutput(type, "lse", sizes));
  return views;
}

void Results::update(ValueRange &launched) {
  tensors = launched.take_front(types.size());
  launched = launched.drop_front(types.size());
}
