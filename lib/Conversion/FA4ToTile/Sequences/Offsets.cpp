#include "Sequences/Offsets.h"

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::tile;

OrderedOffsets::OrderedOffsets(ScalarBuilder &b, Threads &threads, Value offset,
                               Value earlier) {
  offset = b.max(offset, 0);
  ScanOp scan = threads.max(offset);
  previous = b.max(scan.getBefore(), earlier);
  own = b.max(previous, offset);
  last = b.max(scan.getTotal(), earlier);
}

Value fa4::launchOrdering(Operation *op, Value offsets, SymbolTable &kernels) {
  if (!offsets)
    return nullptr;
  Launch launch(op, "order", kernels);
  ScalarBuilder &b = launch.b;
  Size entries = launch.host.size(offsets, 0, "");
  Value given = launch.addInput(offsets);
  Value ordered = launch.addOutput(offsets.getType(), "", entries);
  Threads threads(launch);
  auto order = [&](Value first, ValueRange earlier) -> Threads::Values {
    Value index = b.add(first, threads.id);
    OrderedOffsets block(b, threads, threads.read(given, {index}), earlier[0]);
    threads.write(block.own, ordered, {index});
    return {block.last};
  };
  threads.forEachBlock(ExtentOp::create(b, given, 0), {b.i32(0)}, order);
  return threads.finish(entries.value).getResult(0);
}
