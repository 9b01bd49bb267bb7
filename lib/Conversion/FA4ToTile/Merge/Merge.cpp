// Each row of a tile takes 8 channels of one head of the work item's token.
// Many parts are shared among adjacent rows, so that few loads wait in turn.

#include "Merge/Merge.h"

#include "Sequences/Sequences.h"
#include "Softmax/Softmax.h"
#include "fa4/Dialect/Work/IR/Work.h"
#include "fa4/Target/Chip.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

#include <limits>

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::tile;

constexpr int64_t kRows = kWarpGroupThreads, kChannels = kColumnGroup;
/// How many parts each row loads at once.
constexpr int64_t kPartsPerStep = 4;

namespace {
/// A weighted sum of some of the parts.
struct Sum {
  /// The weights are `exp(lse - max)`.
  Value max, total, output;
};

class MergeBuilder {
public:
  MergeBuilder(Launch &launch, const Merging &merging)
      : launch(launch), b(launch.b), merging(merging),
        shape(cast<ShapedType>(merging.outputType).getShape()),
        heads(shape.end()[-2]), runs(shape.back() / kChannels),
        tilesPerToken(llvm::divideCeilSigned(heads * runs, kRows)),
        rowsType(RankedTensorType::get({kRows}, b.getF32Type())),
        tileType(rowsType.clone({kRows, kChannels})) {}

  host::LaunchOp build() {
    addViews();
    findRows();
    Sum sum{splat(b.f32(std::numeric_limits<float>::lowest())), splat(b.f32(0)),
            BroadcastOp::create(b, tileType, b.f32(0))};
    Value perStep = b.mul(sharing, kPartsPerStep);
    Value steps =
        TripCountOp::create(b, b.div(b.add(parts, b.sub(perStep, 1)), perStep));
    Value zero = b.i32(0), one = b.i32(1);
    auto loop = scf::ForOp::create(b, zero, steps, one,
                                   ValueRange{sum.max, sum.total, sum.output});
    b.setInsertionPointToStart(loop.getBody());
    sum = addParts(unpack(loop.getRegionIterArgs()),
                   b.mul(loop.getInductionVar(), perStep));
    scf::YieldOp::create(b, ValueRange{sum.max, sum.total, sum.output});
    b.setInsertionPointAfter(loop);
    sum = joinRows(unpack(loop.getResults()));
    finish(sinks ? addSinks(sum) : sum);

    Schedule schedule;
    schedule.roles = launch.makeSoleRole("merge", kRows, /*registers=*/96);
    return launch.finish(countItems(), schedule);
  }

private:
  static Sum unpack(ValueRange values) {
    return {values[0], values[1], values[2]};
  }
  Value splat(Value scalar) {
    return BroadcastOp::create(b, rowsType.clone(scalar.getType()), scalar);
  }
  Value index(ScalarBuilder::Int scalar) { return splat(b.i32(scalar)); }
  template <typename Op>
  Value apply(Value x, Value y) {
    return Op::create(b, x, y);
  }
  Value isEqual(Value x, float y) {
    return arith::CmpFOp::create(b, arith::CmpFPredicate::OEQ, x,
                                 splat(b.f32(y)));
  }
  /// `at` where `x < y`, and elsewhere an index that is in no view.
  Value onlyIfLess(Value x, Value y, Value at) {
    return arith::SelectOp::create(
        b, arith::CmpIOp::create(b, arith::CmpIPredicate::slt, x, y), at,
        index(-1));
  }

  void addViews() {
    outs = launch.addInput(merging.outs);
    lses = launch.addInput(merging.lses);
    totals = launch.addInput(merging.totals);
    offsets = launch.addInput(merging.offsets);
    lengths = launch.addInput(merging.balancedBy);
    sinks = launch.addInput(merging.sinks);
    queryTerm = launch.addInput(merging.queryTerm);
    if (!merging.begun.empty()) {
      output = launch.addUpdated(merging.begun[0]);
      lse = merging.lseType ? launch.addUpdated(merging.begun[1]) : nullptr;
      return;
    }
    output = launch.addOutput(merging.outputType, "the output", merging.tokens);
    SmallVector<Size> sizes(merging.tokens);
    sizes.insert(sizes.end() - 1, {launch.host.index(heads), "the heads"});
    if (merging.lseType)
      lse = launch.addOutput(merging.lseType, "lse", sizes);
  }

  Value countItems() {
    HostBuilder &host = launch.host;
    Value count = host.size(merging.outs, 0, "").value;
    if (merging.balancedBy) {
      Value batch = host.size(merging.balancedBy, 0, "").value;
      count = host.createOrFold<arith::DivUIOp>(
          count, host.createOrFold<arith::MaxUIOp>(batch, host.index(1)));
    }
    Value items = host.index(tilesPerToken);
    for (int64_t rows = 2; rows <= kWarpThreads; rows *= 2) {
      Value needsMore = host.createOrFold<arith::CmpIOp>(
          arith::CmpIPredicate::ugt, count,
          host.index(rows / 2 * kPartsPerStep));
      items = host.createOrFold<arith::SelectOp>(
          needsMore, host.index(tilesPerToken * rows), items);
    }
    if (!merging.begun.empty()) {
      Value batch = host.createOrFold<arith::SubIOp>(
          host.size(merging.offsets, 0, "").value, host.index(1));
      Value tokens = host.createOrFold<arith::MinUIOp>(
          merging.tokens.front().value,
          host.createOrFold<arith::MulIOp>(batch,
                                           host.index(merging.maxQueries)));
      return host.createOrFold<arith::MulIOp>(tokens, items);
    }
    for (const Size &size : merging.tokens)
      items = host.createOrFold<arith::MulIOp>(size.value, items);
    return items;
  }

  void findRows() {
    SmallVector<Value> extents;
    Value tiles = WorkCountOp::create(b), rest = WorkItemOp::create(b);
    for (int64_t axis : llvm::seq<int64_t>(merging.tokens.size()))
      extents.push_back(ExtentOp::create(b, output, axis));
    for (Value extent : extents)
      tiles = b.div(tiles, merging.begun.empty() ? extent : countHeld(extent));
    sharing = b.div(tiles, tilesPerToken);
    Value row = IotaOp::create(b, rowsType.clone(b.getI32Type()),
                               b.mul(b.rem(rest, tiles), kRows));
    rest = b.div(rest, tiles);
    token = {rest};
    if (extents.size() == 2)
      token = {b.div(rest, extents[1]), b.rem(rest, extents[1])};

    share = apply<arith::RemUIOp>(row, index(sharing));
    row = apply<arith::DivUIOp>(row, index(sharing));
    run = apply<arith::RemUIOp>(row, index(runs));
    head = apply<arith::DivUIOp>(row, index(runs));

    parts = ExtentOp::create(b, lses, 0);
    firstPart = b.i32(0);
    tokenInParts = token;
    isWritten = b.i32(1);
    emptyFactor = b.f32(0);
    isHeld = offsets ? findInSequence(extents[0]) : b.i1(true);
    if (lengths) {
      auto own = BalanceOp::create(b, lengths, parts, work::kMinSplitKeys,
                                   std::exchange(tokenInParts[0], b.i32(0)),
                                   /*by_owner=*/true);
      firstPart = own.getFirst();
      parts = own.getCount();
    }
    parts = b.select(isHeld, parts, 0);
  }

  /// At most how many of the packed tokens are in the parts.
  Value countHeld(Value total) {
    Value batch = b.sub(Value(ExtentOp::create(b, offsets, 0)), 1);
    return b.min(b.mul(batch, merging.maxQueries), total);
  }

  /// Returns whether the parts hold the packed token. Among long sequences, the
  /// work items number only the first few tokens of each.
  Value findInSequence(Value total) {
    Value skips =
        merging.begun.empty() ? b.i1(false) : b.less(countHeld(total), total);
    Value number = token[0];
    Value batch = findSequenceOfToken(b, offsets, number);
    batch = b.select(skips, b.div(number, merging.maxQueries), batch);
    Span span = findPacked(b, offsets, total, batch);
    Value query = b.sub(number, span.start);
    query = b.select(skips, b.rem(number, merging.maxQueries), query);
    token = {b.add(span.start, query)};
    tokenInParts = {batch, query};
    Value isReal = isSequence(b, offsets, batch);
    Value isShort = arith::AndIOp::create(
        b, isReal, b.less(span.count, merging.maxQueries + 1));
    if (!merging.begun.empty()) {
      Value isNeeded =
          arith::AndIOp::create(b, isShort, b.less(query, span.count));
      SkipUnlessOp::create(b, isNeeded);
      isWritten = b.select(isNeeded, 1, 0);
    }
    Value isLost = arith::XOrIOp::create(b, isReal, isShort);
    emptyFactor = arith::SelectOp::create(b, isLost, b.f32(NAN), emptyFactor);
    return isShort;
  }

  /// The indices of each row in a tensor like the output, or like the LSE.
  SmallVector<Value> locate(ArrayRef<Value> token, Value head, bool isLse) {
    auto at = llvm::map_to_vector(token, [&](Value i) { return index(i); });
    at.insert(at.end() - (isLse ? 1 : 0), head);
    if (!isLse)
      at.push_back(run);
    return at;
  }

  SmallVector<Value> locatePart(Value part, bool isLse) {
    SmallVector<Value> at;
    if (totals) {
      int64_t group = merging.rowsPerQuery;
      Value first = index(b.mul(tokenInParts[1], group));
      at = {index(tokenInParts[0]), apply<arith::DivUIOp>(head, index(group)),
            apply<arith::AddIOp>(first,
                                 apply<arith::RemUIOp>(head, index(group)))};
      if (!isLse)
        at.push_back(run);
    } else {
      at = locate(tokenInParts, head, isLse);
    }
    at.insert(at.begin(), part);
    return at;
  }

  Sum addParts(const Sum &old, Value first) {
    SmallVector<Value> numbers, logs, values;
    for (int64_t i : llvm::seq(kPartsPerStep)) {
      Value part =
          apply<arith::AddIOp>(share, index(b.add(first, b.mul(sharing, i))));
      numbers.push_back(onlyIfLess(
          part, index(parts), apply<arith::AddIOp>(part, index(firstPart))));
    }
    auto loadLogs = [&] {
      for (auto [i, part] : llvm::enumerate(numbers))
        logs.push_back(GatherOp::create(b, rowsType, "lse" + std::to_string(i),
                                        lses, locatePart(part, true)));
    };
    // Our own empty parts are zeros, so their loads need not wait to know.
    bool isOwn = static_cast<bool>(totals);
    if (!isOwn)
      loadLogs();
    Type stored = getViewType(outs).getElementType();
    for (auto [i, part] : llvm::enumerate(numbers)) {
      Value wanted =
          isOwn ? part
                : arith::SelectOp::create(b, isEqual(logs[i], -INFINITY),
                                          index(-1), part);
      values.push_back(GatherOp::create(
          b, tileType.clone(stored), "part" + std::to_string(i), outs,
          locatePart(wanted, false), /*aligned=*/true));
    }

    if (isOwn)
      loadLogs();

    Value max = old.max;
    for (auto [i, log] : llvm::enumerate(logs)) {
      Value isThere = arith::CmpIOp::create(b, arith::CmpIPredicate::sge,
                                            numbers[i], index(0));
      log = arith::SelectOp::create(b, isThere, log, splat(b.f32(-INFINITY)));
      max = apply<arith::MaxNumFOp>(max, log);
    }
    Sum sum = rebase(old, max);
    for (auto [i, value] : llvm::enumerate(values)) {
      if (!stored.isF32())
        value = ConvertOp::create(b, tileType,
                                  b.getStringAttr("widen" + Twine(i)), value);
      Value weight = weighAgainst(b, logs[i], sum.max);
      Value total = weight;
      if (totals)
        total = apply<arith::MulFOp>(
            weight, GatherOp::create(b, rowsType, "total" + std::to_string(i),
                                     totals, locatePart(numbers[i], true)));
      sum.total = apply<arith::AddFOp>(sum.total, total);
      sum.output = ScaleRowsOp::create(b, nullptr, value, weight,
                                       /*mostly_ones=*/nullptr, sum.output);
    }
    return sum;
  }

  Sum rebase(const Sum &sum, Value max) {
    Value decay = weighAgainst(b, sum.max, max);
    return {max, apply<arith::MulFOp>(sum.total, decay),
            ScaleRowsOp::create(b, nullptr, sum.output, decay)};
  }

  Sum joinRows(const Sum &own) {
    auto join = [&](ReduceKind kind, Value value) -> Value {
      return ReduceRowsOp::create(b, kind, value, sharing);
    };
    Sum sum = rebase(own, join(ReduceKind::Max, own.max));
    return {sum.max, join(ReduceKind::Add, sum.total),
            join(ReduceKind::Add, sum.output)};
  }

  /// A token that the parts do not hold has no sink either.
  Sum addSinks(const Sum &own) {
    Value logits = GatherOp::create(b, rowsType, "sinks", sinks, head);
    Value counts = arith::CmpIOp::create(
        b, arith::CmpIPredicate::ne, index(b.select(isHeld, 1, 0)), index(0));
    logits =
        arith::SelectOp::create(b, counts, logits, splat(b.f32(-INFINITY)));
    Sum sum = rebase(own, apply<arith::MaxNumFOp>(own.max, logits));
    sum.total =
        apply<arith::AddFOp>(sum.total, weighAgainst(b, logits, sum.max));
    return sum;
  }

  void finish(const Sum &sum) {
    Value inverse = apply<arith::DivFOp>(splat(b.f32(1)), sum.total);
    Value isEmpty = isEqual(sum.total, 0);
    Value result = ScaleRowsOp::create(
        b, nullptr, sum.output,
        arith::SelectOp::create(b, isEmpty, splat(emptyFactor), inverse));
    if (Type element = getElementTypeOrSelf(merging.outputType);
        !element.isF32())
      result = ConvertOp::create(b, tileType.clone(element), nullptr, result);
    Value writes = onlyIfLess(share, index(isWritten), head);
    ScatterOp::create(b, "output", result, output, locate(token, writes, false),
                      /*aligned=*/true);
    if (!lse)
      return;

    SmallVector<Value> at =
        locate(token, onlyIfLess(run, index(1), writes), true);
    Value log = math::FmaOp::create(b, math::Log2Op::create(b, sum.total),
                                    splat(b.f32(llvm::numbers::ln2)), sum.max);
    if (queryTerm) {
      Value terms = GatherOp::create(b, rowsType, "query_term", queryTerm, at);
      log = arith::SelectOp::create(
          b, isEmpty, log,
          math::FmaOp::create(b, terms, splat(b.f32(merging.scale)), log));
    }
    ScatterOp::create(b, "lse", log, lse, at);
  }

  Launch &launch;
  ScalarBuilder &b;
  const Merging &merging;
  ArrayRef<int64_t> shape;
  int64_t heads, runs, tilesPerToken;
  RankedTensorType rowsType, tileType;

  Value outs, lses, totals, offsets, lengths, sinks, queryTerm, output, lse;
  /// Scalars. So many adjacent rows are `sharing` the parts.
  Value firstPart, parts, sharing, isHeld, isWritten, emptyFactor;
  SmallVector<Value> token, tokenInParts;
  /// Row vectors.
  Value share, run, head;
};
} // namespace

host::LaunchOp fa4::launchMerge(Operation *op, const Merging &merging,
                                SymbolTable &kernels) {
  Launch launch(op, "merge", kernels);
  return MergeBuilder(launch, merging).build();
}

LogicalResult fa4::tileMerge(MergeOp op, SymbolTable &kernels) {
  HostBuilder host(op);
  SmallVector<Size> sizes = host.getOuterSizes(op.getOuts(), "outs");
  Merging merging;
  merging.outs = op.getOuts();
  merging.lses = op.getLses();
  merging.outputType = op.getOutput().getType();
  merging.lseType = op.getLse().getType();
  merging.tokens.assign(sizes.begin() + 1, sizes.end() - 1);
  std::swap(sizes.end()[-1], sizes.end()[-2]);
  host.require(op.getLses(), "lses", sizes);
  op->replaceAllUsesWith(launchMerge(op, merging, kernels));
  op.erase();
  return success();
}
