// The kernel of the gradient of a tensor that the scores read. Queries are its
// rows, so the scores lie as a bias does.

#include "Backward/GradientKernel.h"

#include "Backward/Sharing.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::tile;

using Axes = SmallVector<std::optional<int64_t>>;

/// For a tensor that is read as a bias is, the axis of the scores that each of
/// its own follows. One of size 1 may follow none.
static std::optional<Axes> findAxes(const Learned &learned) {
  if (learned.reads.size() != 1)
    return std::nullopt;
  auto read = cast<tensor::ExtractOp>(learned.reads.front().op);
  auto arguments = ScalarFunction(read->getBlock()).getIndices();
  Axes axes;
  for (auto [given, size] :
       llvm::zip(read.getIndices(), getTileType(learned.tensor).getShape())) {
    Value index = given;
    while (isa_and_present<arith::IndexCastOp, arith::ExtSIOp>(
        index.getDefiningOp()))
      index = index.getDefiningOp()->getOperand(0);
    int64_t axis = llvm::find(arguments, index) - arguments.begin();
    if (size == 1 && matchPattern(index, m_Zero()))
      axes.emplace_back();
    else if (axis < ScalarFunction::kIndices && !llvm::is_contained(axes, axis))
      axes.emplace_back(axis);
    else
      return std::nullopt;
  }
  return axes;
}

namespace {
class LearnedGradients : GradientKernel {
public:
  LearnedGradients(const Backward &backward, const Learned &learned,
                   const Schedule &schedule)
      : GradientKernel(backward, "learned", RowsAre::Queries, schedule),
        learned(learned), sizes(getSizes(launch.host, learned.tensor)) {}

  /// Each element has one thread that adds to it, in a fixed order.
  Value buildInOrder(Axes axes) {
    std::array<Value, ScalarFunction::kIndices> extents;
    for (auto [axis, size] : llvm::zip(axes, sizes))
      if (axis)
        extents[*axis] = size.value;
    Sharing sharing(launch, sequences, rows, extents);
    Sharing::Item item = sharing.findItem(queries.views[0], queries.offsets);
    begin(item.tile);
    Value valid = countValid(tile.span, tile.first);
    auto add = [&](Value gradients, Value column) {
      SmallVector<Value> at = item.indices;
      if (column)
        at.push_back(column);
      if (sharing.isShared()) {
        Value old =
            LoadOp::create(b, gradients.getType(), "earlier", sharing.sums, at,
                           Sharing::kRowAxis, valid, bool(column));
        gradients = arith::AddFOp::create(b, old, gradients);
      }
      StoreOp::create(b, "store_learned", gradients, sharing.sums, at,
                      Sharing::kRowAxis, valid, /*aligned=*/bool(column));
    };
    if (extents.back())
      buildLoop({}, [&](ValueRange, const ScoreTiles &scores) {
        add(differentiate(scores, learned.reads.front().slope), firstColumn);
        return SmallVector<Value>();
      });
    else
      add(sumRows(), nullptr);

    // The first axis of the sums counts their copies.
    for (std::optional<int64_t> &axis : axes)
      if (axis)
        ++*axis;
    return sum(sharing.countItems(), axes);
  }

  /// Any element may be read by any score.
  Value buildByAtomics() {
    HostBuilder &host = launch.host;
    Value elements = host.index(1);
    for (const Size &size : sizes)
      elements = host.mul(size.value, elements);
    host.require({elements, "the size of a learned tensor"},
                 {host.min(elements, INT32_MAX), "at most the limit"});
    Value sums = launch.addOutput(
        getTileType(learned.tensor).clone(b.getF32Type()), "", sizes);
    begin(findOwnTile(b, queries.views[0], queries.offsets, rows,
                      sequences.heads, findLongest()));
    buildLoop({}, [&](ValueRange, const ScoreTiles &scores) {
      scatter(scores, sums);
      return SmallVector<Value>();
    });
    return sum(countOwnTiles(host, sequences, rows, sequences.heads),
               llvm::to_vector_of<std::optional<int64_t>>(
                   llvm::seq<int64_t>(sizes.size())));
  }

private:
  Value sumRows() {
    Value none = zeros(kColumnGroup);
    auto visit = [&](ValueRange sums,
                     const ScoreTiles &scores) -> SmallVector<Value> {
      Value own = ReduceOp::create(
          b, none.getType(), b.getStringAttr("sum"), ReduceKind::Add,
          differentiate(scores, learned.reads.front().slope));
      return {arith::AddFOp::create(b, sums[0], own)};
    };
    Value partial = buildLoop(none, visit)[0];
    return ReduceOp::create(b, RankedTensorType::get(rows, b.getF32Type()),
                            b.getStringAttr("total"), ReduceKind::Add, partial);
  }

  void scatter(const ScoreTiles &scores, Value sums) {
    SmallVector<Attribute> anchors;
    for (auto [number, read] : llvm::enumerate(learned.reads)) {
      Value positions =
          mapScores({scores.dots},
                    [&, op = read.op](ArrayRef<Value>, const Point &point) {
                      return locateSum(op, point, sums);
                    });
      anchors.push_back(ScatterAddOp::create(
                            b, "scatter" + std::to_string(number),
                            differentiate(scores, read.slope), sums, positions)
                            .getAnchorAttr());
    }
    addSteps(anchors);
  }

  /// The position of the element that `read` takes, or -1.
  Value locateSum(Operation *read, const Point &point, Value sums) {
    Value position = b.i32(0);
    Value isInside = b.bitAnd(b.less(point.query, queries.span.count),
                              b.less(-1, tile.batch));
    for (auto [axis, index] :
         llvm::enumerate(read->getOperands().drop_front())) {
      Value own = narrowIndex(
          b, evaluate(b, forward.getScoreMod(), index, point, captures));
      Value extent = ExtentOp::create(b, sums, axis);
      position = b.add(b.mul(position, extent), own);
      isInside = b.bitAnd(b.below(own, extent), isInside);
    }
    return b.select(isInside, position, -1);
  }

  /// The table cannot know how many reads there are. The first role takes them.
  void addSteps(ArrayRef<Attribute> anchors) {
    SmallVector<Attribute> roles(schedule.roles.getValue());
    ArrayAttr steps = cast<RoleAttr>(roles.front()).getSteps();
    SmallVector<Attribute> more(steps.getValue());
    llvm::append_range(more, anchors);
    roles.front() = roles.front().replace(
        [&](ArrayAttr list) -> std::pair<Attribute, WalkResult> {
          return {list == steps ? b.getArrayAttr(more) : list,
                  WalkResult::skip()};
        });
    schedule.roles = b.getArrayAttr(roles);
  }

  Value sum(Value items, const Axes &axes) {
    host::LaunchOp launched = finish(items);
    launched.setCleared(true);
    launched.setClears(1);
    return launchSum(op, launched.getResult(0), learned.tensor, axes,
                     backward.kernels);
  }

  const Learned &learned;
  SmallVector<Size> sizes;
};
} // namespace

/// The gradient of a tensor that no score changes with.
static Value launchZeros(const Backward &backward, Value like) {
  HostBuilder host(backward.op);
  Value nothing =
      tensor::EmptyOp::create(host, ArrayRef<int64_t>{0}, host.getF32Type());
  return launchSum(backward.op, nothing, like,
                   Axes(getTileType(like).getRank()), backward.kernels);
}

FailureOr<Value> fa4::launchLearnedGradient(const Backward &backward,
                                            const Learned &learned,
                                            const Schedule &schedule) {
  AttentionBackwardOp op = backward.op;
  if (learned.reads.empty())
    return launchZeros(backward, learned.tensor);
  if (std::optional<Axes> axes = findAxes(learned))
    return LearnedGradients(backward, learned, schedule).buildInOrder(*axes);
  if (op.getDeterministic())
    return op.emitOpError(
        "has no deterministic gradient for a tensor that score_mod reads "
        "twice, or at a computed index; gather it into a bias first");
  return LearnedGradients(backward, learned, schedule).buildByAtomics();
}
