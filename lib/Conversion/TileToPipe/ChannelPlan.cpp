#include "ChannelPlan.h"

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::tile;
using pipe::Space;

bool ChannelPlan::isIssued(Operation *op) const {
  const Step *step = placement->lookup(op);
  return step && step->role.isIssuer();
}

SmallVector<Edge *> ChannelPlan::getEdgesFrom(Value value) {
  SmallVector<Edge *> found;
  for (Edge &edge : edges)
    if (edge.source == value)
      found.push_back(&edge);
  return found;
}

Accumulator *ChannelPlan::findAccumulator(Operation *op) {
  auto *found = llvm::find_if(accumulators, [&](Accumulator &accumulator) {
    return accumulator.dot == op || accumulator.update == op;
  });
  return found == accumulators.end() ? nullptr : found;
}

DotOp ChannelPlan::findContinuation(DotOp dot) const {
  auto next = dot->hasOneUse() ? dyn_cast<DotOp>(*dot->user_begin()) : nullptr;
  // The ISA orders two MMAs into one slot only if they are of one kind.
  bool shares = next &&
                getElementTypeOrSelf(next.getLhs()) ==
                    getElementTypeOrSelf(dot.getLhs()) &&
                next.getAcc() == dot.getResult() && !dot.getAcc() &&
                isIssued(dot) && dot->getBlock() == next->getBlock() &&
                placement->lookup(dot)->role == placement->lookup(next)->role;
  return shares ? next : nullptr;
}

bool ChannelPlan::continues(DotOp dot) const {
  auto first = dot.getAcc() ? dot.getAcc().getDefiningOp<DotOp>() : nullptr;
  return first && findContinuation(first);
}

bool ChannelPlan::isInPlace(OpOperand &use) {
  if (auto first = use.get().getDefiningOp<DotOp>();
      first && findContinuation(first))
    return true;
  // No other operand of the dot or the update has the accumulator's type.
  Accumulator *accumulator = findAccumulator(use.getOwner());
  return accumulator && use.get().getType() == accumulator->dot.getType();
}

bool ChannelPlan::isReadByIssuedMma(pipe::Channel channel) const {
  auto edge = llvm::find_if(edges, [&](const Edge &edge) {
    return edge.channel == channel.getValue();
  });
  return llvm::any_of(edge->uses, [&](OpOperand *use) {
    return isa<DotOp>(use->getOwner()) && isIssued(use->getOwner());
  });
}

Edge &ChannelPlan::getEdge(Value source, Space space, Operation *user) {
  for (Edge *edge : getEdgesFrom(source))
    if (edge->space == space)
      return *edge;
  Operation *producer = source.getDefiningOp();
  StringAttr name = getAnchor(producer);
  return edges.emplace_back(
      Edge{source, (name ? name : placement->lookup(user)->name).str(), space,
           placement->getNest().getSegment(producer) == LoopNest::Inside});
}

LogicalResult ChannelPlan::addAccumulator(DotOp dot) {
  scf::ForOp loop = placement->getNest().tileLoop;
  auto update = dot.getAcc().getDefiningOp<ScaleRowsOp>();
  auto carried =
      dyn_cast<BlockArgument>(update ? update.getSource() : dot.getAcc());
  if (!carried || (update && update.getAddend()) || !carried.hasOneUse() ||
      !dot.getAcc().hasOneUse() || !dot->hasOneUse() ||
      loop.getTiedLoopYieldedValue(carried)->get() != dot ||
      !isZeros(loop.getTiedLoopInit(carried)->get()))
    return dot.emitOpError(
        "accumulates in tensor memory, so the loop must carry its result from "
        "zeros back to it, through at most one 'fa4_tile.scale_rows'");

  Edge &edge = getEdge(dot, Space::Tensor, dot);
  edge.perIteration = static_cast<bool>(update);
  accumulators.push_back({dot, update, &edge});
  for (OpOperand &use : loop.getTiedLoopResult(carried).getUses()) {
    Operation *user = use.getOwner();
    if (isIssued(user))
      return user->emitOpError("cannot take an accumulator straight from "
                               "tensor memory");
    // A role can tell a barrier's phases apart only if it sees them all.
    if (update &&
        placement->lookup(user)->role != placement->lookup(update)->role)
      return user->emitError("step ")
             << placement->lookup(user)->name << " must share a role with "
             << placement->lookup(update)->name
             << ", which updates the same accumulator";
    edge.uses.push_back(&use);
    edgeOfUse[&use] = &edge;
  }
  return success();
}

/// Such a left factor has to be in shared memory, so all dots read it there.
static bool isReadTransposed(Operation *producer) {
  return llvm::any_of(producer->getUsers(), [](Operation *user) {
    auto dot = dyn_cast<DotOp>(user);
    return dot && dot.getLhsTransposed();
  });
}

bool ChannelPlan::suitsTensorMemory(Operation *producer, DotOp dot) const {
  // A folded result takes more lanes than its left factor would.
  if (dot.getType().getDimSize(0) == pipe::kFoldedRows &&
      (hasCluster || dot.getType().getDimSize(1) > pipe::kMaxMmaColumns))
    return false;
  // What is widened once stands in for a loaded tile, in shared memory. In the
  // loop that would take too much of its bandwidth.
  if (isWidening(producer))
    return placement->getNest().getSegment(producer) == LoopNest::Inside;
  if (isReadTransposed(producer))
    return false;
  // FP4 is small enough to go the way that its scales must.
  return !isa<RoundWeightsOp>(producer) && !placement->fillsSlot(producer);
}

LogicalResult ChannelPlan::addUse(OpOperand &use) {
  Value value = use.get();
  Operation *user = use.getOwner(), *producer = value.getDefiningOp();
  auto dot = dyn_cast<DotOp>(user);
  bool isInWarp = dot && placement->isPerWarp();
  bool needsSlot = isIssued(user) || (needsAllRows(use) && !isInWarp);
  if (isInWarp && dot.getLhsTransposed())
    return dot.emitOpError("runs in one warp, which cannot transpose its lhs");
  if (isFp8Transpose(producer) && !(dot && needsAllRows(use)))
    return producer->emitOpError("may only be the right operand of a dot");

  const Step *from = placement->lookupProducer(value);
  if (!needsSlot && !placement->fillsSlot(producer) &&
      (!from || from->role == placement->lookup(user)->role))
    return success();
  if (from && !needsSlot && (!producer || isa<scf::ForOp>(producer)))
    return user->emitError("step ")
           << placement->lookup(user)->name << " takes a tile that role "
           << from->role.getName()
           << " carries through the loop, so it must run in that role";
  if (!from || !producer || isa<scf::ForOp>(producer))
    return user->emitError("step ")
           << placement->lookup(user)->name << " needs operand "
           << use.getOperandNumber()
           << " in a channel, which only the result of a step can fill";

  Space space = Space::Shared;
  if (isIssued(producer)) {
    if (isa<DotOp>(producer))
      space = Space::Tensor;
    if (space == Space::Tensor && needsSlot)
      return user->emitOpError("cannot take a product straight from tensor "
                               "memory");
  } else if (dot && isIssued(dot) && &use == &dot.getLhsMutable() &&
             !dot.getLhsTransposed() && !dot.getLhsColumns() &&
             suitsTensorMemory(producer, dot)) {
    space = Space::Tensor;
  }
  Edge &edge = getEdge(value, space, user);
  edge.uses.push_back(&use);
  edgeOfUse[&use] = &edge;
  return success();
}

static LogicalResult buildRing(OpBuilder &b, ArrayRef<Edge *> members,
                               int64_t depth, bool inPlace) {
  Edge *first = members.front();
  SmallVector<Type> types;
  SmallVector<StringRef> names;
  for (Edge *edge : members) {
    auto emitTileError = [&] {
      return emitError(edge->source.getLoc(), "channel '")
             << edge->name << "': ";
    };
    if (edge->space != first->space ||
        edge->perIteration != first->perIteration)
      return emitTileError() << "cannot share a ring with '" << first->name
                             << "', which is in another memory or loop";
    types.push_back(pipe::ChannelType::getChecked(
        emitTileError, b.getContext(), getTileType(edge->source), edge->space));
    if (!types.back())
      return failure();
    names.push_back(edge->name);
  }
  auto ring = pipe::RingOp::create(b, first->source.getLoc(), types,
                                   b.getStrArrayAttr(names), depth, inPlace,
                                   /*offset=*/nullptr, /*barriers=*/nullptr);
  for (auto [edge, channel] : llvm::zip(members, ring.getChannels()))
    edge->channel = channel;
  return success();
}

LogicalResult ChannelPlan::buildRings(KernelOp kernel) {
  auto b = OpBuilder::atBlockBegin(kernel.getBody());
  ArrayAttr rings = kernel.getScheduleAttr().getRings();
  for (auto ring :
       (rings ? rings : b.getArrayAttr({})).getAsRange<RingAttr>()) {
    SmallVector<Edge *> members;
    for (StringRef name : ring.getMembers().getAsValueRange<StringAttr>()) {
      for (Edge &edge : edges) {
        if (edge.name != name)
          continue;
        // One schedule serves kernels with and without that dot.
        if (!members.empty() && members.front()->space == Space::Tensor &&
            isReadTransposed(edge.source.getDefiningOp()))
          continue;
        if (edge.channel || llvm::is_contained(members, &edge))
          return kernel.emitError("the schedule puts '")
                 << name << "' in a ring twice";
        members.push_back(&edge);
      }
    }
    if (!members.empty() &&
        failed(buildRing(b, members, ring.getDepth(), ring.getInPlace())))
      return failure();
  }
  for (Accumulator &accumulator : accumulators) {
    Value channel = accumulator.edge->channel;
    if (channel && accumulator.update)
      return accumulator.dot.emitOpError()
             << accumulator.dot.getAnchorAttr()
             << " is updated in place, so it cannot be in a ring";
  }
  for (Edge &edge : edges)
    if (!edge.channel && failed(buildRing(b, &edge, 1, /*inPlace=*/false)))
      return failure();
  return success();
}

LogicalResult ChannelPlan::build(KernelOp kernel, const Placement &placed) {
  placement = &placed;
  hasCluster = Schedule(kernel.getScheduleAttr()).cluster > 1;
  WalkResult result = kernel.walk([&](Operation *op) -> WalkResult {
    if (!placement->lookup(op))
      return success();
    auto dot = dyn_cast<DotOp>(op);
    if (dot && dot.getAcc() && isIssued(dot) && !continues(dot))
      return addAccumulator(dot);
    if (placement->fillsSlot(op) &&
        llvm::any_of(op->getUsers(), llvm::IsaPred<scf::YieldOp>))
      return op->emitOpError("leaves its result in a channel, which a loop "
                             "cannot carry");
    return success();
  });
  if (result.wasInterrupted())
    return failure();

  result = kernel.walk([&](Operation *op) -> WalkResult {
    if (!placement->lookup(op))
      return success();
    for (OpOperand &use : op->getOpOperands())
      if (isTile(use.get()) && !isInPlace(use) && !lookup(use) &&
          failed(addUse(use)))
        return failure();
    return success();
  });
  return result.wasInterrupted() ? failure() : buildRings(kernel);
}
