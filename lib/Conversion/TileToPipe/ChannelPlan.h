// Which tiles of a scheduled kernel pass through memory, and where.

#ifndef FA4_LIB_CONVERSION_TILETOPIPE_CHANNELPLAN_H
#define FA4_LIB_CONVERSION_TILETOPIPE_CHANNELPLAN_H

#include "fa4/Dialect/Pipe/IR/Pipe.h"
#include "fa4/Dialect/Tile/Transforms/Placement.h"

#include <deque>

namespace mlir::fa4 {

/// A stream of tiles that will become a channel.
struct Edge {
  /// The value that fills the slot.
  Value source;
  std::string name;
  pipe::Space space;
  /// Whether there is a tile for each iteration, or one for each work item.
  bool perIteration;
  /// The uses that take the tile from the slot.
  SmallVector<OpOperand *> uses = {};
  Value channel = {};
};

/// A sum that the tile loop builds up in tensor memory:
///
///   scf.for iter_args(%acc = zeros) { yield dot(..., [scale_rows] %acc) }
struct Accumulator {
  tile::DotOp dot;
  /// May be null. It runs in place between one dot and the next.
  tile::ScaleRowsOp update;
  Edge *edge;
};

class ChannelPlan {
public:
  /// Finds the edges, and builds their rings at the start of the kernel.
  LogicalResult build(tile::KernelOp kernel, const tile::Placement &placement);

  /// The edge through which `use` gets its tile, or null for registers.
  Edge *lookup(OpOperand &use) const { return edgeOfUse.lookup(&use); }
  /// The edges that `value` fills.
  SmallVector<Edge *> getEdgesFrom(Value value);
  MutableArrayRef<Accumulator> getAccumulators() { return accumulators; }
  /// The accumulator that `op` adds to or updates, or null.
  Accumulator *findAccumulator(Operation *op);
  /// The issued dot that adds to the result of `dot` in the same slot, or null.
  tile::DotOp findContinuation(tile::DotOp dot) const;
  /// Whether `dot` is such a continuation.
  bool continues(tile::DotOp dot) const;
  /// Whether `use` is of an accumulator that stays in its slot.
  bool isInPlace(OpOperand &use);
  bool isReadByIssuedMma(pipe::Channel channel) const;

private:
  bool isIssued(Operation *op) const;
  LogicalResult addAccumulator(tile::DotOp dot);
  /// Whether an issued MMA should take this left factor from tensor memory.
  bool suitsTensorMemory(Operation *producer, tile::DotOp dot) const;
  LogicalResult addUse(OpOperand &use);
  Edge &getEdge(Value source, pipe::Space space, Operation *user);
  LogicalResult buildRings(tile::KernelOp kernel);

  const tile::Placement *placement = nullptr;
  bool hasCluster = false;
  std::deque<Edge> edges;
  SmallVector<Accumulator> accumulators;
  DenseMap<OpOperand *, Edge *> edgeOfUse;
};

} // namespace mlir::fa4

#endif // FA4_LIB_CONVERSION_TILETOPIPE_CHANNELPLAN_H
