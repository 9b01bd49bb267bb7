// The planner surveys the sequences, shares the SMs out among the kernels,
// chooses the splits, and writes the records with the longest items first.

#include "Plan/Planner.h"

#include "Masks/KeyTiles.h"
#include "Plan/Chunks.h"
#include "Plan/Splits.h"
#include "Sequences/Offsets.h"
#include "fa4/Dialect/Work/IR/Work.h"

using namespace mlir;
using namespace mlir::fa4;
using namespace mlir::fa4::tile;

/// The survey has a record for each sequence too, in the order of the batch.
/// These take the place of the fields that are not known yet.
constexpr int64_t kWholeItems = 0, kMeanTiles = 1, kLongestTiles = 2;
constexpr PlanField kSurveyed[] = {kBatch, kFirstQuery, kQueryCount, kFirstKey,
                                   kKeyCount};

/// Every kernel's tiles of keys are a multiple of this.
constexpr int64_t kKeyGranule = 16;

/// A tile of keys takes as long as if an item had so many more rows.
constexpr int64_t kIdleRows = 24;

namespace {
class Planner {
public:
  Planner(Launch &launch, const Planning &planning, const PlanLimits &host,
          const Mask &mask)
      : launch(launch), b(launch.b), f{b}, planning(planning),
        kernels(planning.kernels), mask(mask), limits(host), threads(launch) {
    addViews(host);
  }

  host::LaunchOp build(Value needed, MergeItems mergeItems) {
    SmallVector<Workload> loads = surveyAll();
    SyncOp::create(b);
    SmallVector<Value> ctas = shareSms(loads);
    for (size_t kernel : llvm::seq(kernels.size())) {
      writeTotal(kFirstCtas + static_cast<int64_t>(kernel), ctas[kernel]);
      loads[kernel].workers =
          b.mul(b.max(ctas[kernel], 1), kernels[kernel].resident);
      auto read = [&](Value record) { return readDemand(record, kernel); };
      splittings.emplace_back();
      if (kernels[kernel].isBalanced && !planning.isChunked)
        splittings.back() =
            chooseSplitting(b, threads, loads[kernel], limits.records, read);
    }
    writeRecords(mergeItems);
    launch.getKernel().setTriggers(true);
    return threads.finish(needed);
  }

private:
  void addViews(const PlanLimits &host) {
    const SequenceOperands &sequences = planning.sequences;
    query = launch.addInput(sequences.query);
    key = launch.addInput(sequences.key);
    index = addIndexInputs(launch, sequences.index);
    if (mask.isSolved())
      addCaptures(launch, mask.function, captures);

    auto type = RankedTensorType::get({ShapedType::kDynamic, kPlanFields},
                                      b.getI32Type());
    Size count{host.records, ""};
    if (planning.when)
      count.value =
          launch.host.select(planning.when, count.value, launch.host.index(0));
    plan.records = launch.addOutput(type, "", count);
    plan.totals = launch.addOutput(type.clone(kPlanTotals), "", {});
    survey = launch.addOutput(type, "", count);

    SmallVector<Value *> passed = {&limits.sms, &limits.records,
                                   &limits.shortQueries, &limits.splitQueries};
    for (auto [kernel, own] : llvm::enumerate(kernels)) {
      passed.append({&limits.items[kernel], &limits.parts[kernel]});
      if (own.splits)
        passed.push_back(&own.splits);
    }
    launch.passSizes(passed);
  }

  /// All threads have the value, and those but the first write out of range.
  void writeTotal(int64_t field, Value value) {
    threads.write(value, plan.totals,
                  {b.select(b.equal(threads.id, 0), field, kPlanTotals)});
  }

  /// Whether `kernel` takes a sequence of so many queries.
  Value takes(size_t kernel, Value queries) {
    if (kernels.size() == 1)
      return b.i1(true);
    return kernel == 0 ? b.atMost(queries, limits.shortQueries)
                       : b.less(limits.shortQueries, queries);
  }

  /// What `build` gives for the kernel that takes a sequence.
  Value byKernel(Value queries, function_ref<Value(size_t kernel)> build) {
    Value first = build(0);
    return kernels.size() == 1 ? first
                               : b.select(takes(0, queries), first, build(1));
  }

  /// How many granules of keys one query sees. The first head stands for all.
  Value countGranules(Value batch, Value number, Value queries, Value keys) {
    if (!mask.function || !mask.isSolved())
      return b.ceilDiv(keys, kKeyGranule);
    Rows rows{batch, b.i32(0), /*heads=*/1, number, number, queries, keys};
    RowsMask own(b, mask, captures, rows);
    return solveKeyTiles(b, own, kKeyGranule).count;
  }

  Span findOwnKeys(Value batch) {
    Span keys = findKeys(b, index, key, batch);
    return {keys.start, b.select(b.less(batch, 0), 0, keys.count)};
  }

  Demand surveyOne(Value record, Value batch, Span queries, Span keys) {
    Value ends[] = {b.i32(0), b.max(b.sub(queries.count, 1), 0)};
    for (Value &end : ends)
      end = countGranules(batch, end, queries.count, keys.count);
    auto toTiles = [&](Value granules) {
      return byKernel(queries.count, [&](size_t kernel) {
        const PlannedKernel &own = kernels[kernel];
        return b.mul(b.ceilDiv(granules, own.keys / kKeyGranule), own.passes);
      });
    };
    Value items = byKernel(queries.count, [&](size_t kernel) {
      const PlannedKernel &own = kernels[kernel];
      return b.mul(b.ceilDiv(b.mul(queries.count, own.rowsPerQuery), own.rows),
                   planning.sequences.heads / own.rowsPerQuery);
    });
    Demand demand{queries.count, items,
                  toTiles(b.ceilDiv(b.add(ends[0], ends[1]), 2)),
                  toTiles(b.max(ends[0], ends[1]))};
    std::pair<int64_t, Value> fields[] = {{kWholeItems, items},
                                          {kMeanTiles, demand.mean},
                                          {kLongestTiles, demand.longest},
                                          {kBatch, batch},
                                          {kFirstQuery, queries.start},
                                          {kQueryCount, queries.count},
                                          {kFirstKey, keys.start},
                                          {kKeyCount, keys.count}};
    for (auto [field, value] : fields)
      if (value)
        threads.write(value, survey, {record, field});
    return demand;
  }

  /// `reached` is where the sequences of earlier blocks end, and is moved on.
  Demand findAndSurvey(Value record, Value &reached) {
    Value offsets = index.queryOffsets;
    if (!offsets) {
      Value exists = b.less(record, limits.records);
      Value queries = ExtentOp::create(b, query, 1);
      Value batch = b.select(exists, record, -1);
      return surveyOne(record, batch, {nullptr, b.select(exists, queries, 0)},
                       findOwnKeys(batch));
    }
    Value total = ExtentOp::create(b, query, 0), batch = b.sub(record, 1);
    batch = b.select(isSequence(b, offsets, batch), batch, -1);
    Value end = LoadScalarOp::create(b, offsets, record, total);
    // These loads go ahead of the scan, so that all wait for memory together.
    Span keys = findOwnKeys(batch);
    OrderedOffsets ends(b, threads, b.min(end, total), reached);
    reached = ends.last;
    return surveyOne(record, batch,
                     {ends.previous, b.sub(ends.own, ends.previous)}, keys);
  }

  SmallVector<Workload> surveyAll() {
    Threads::Values state = {b.i32(0)};
    for (size_t kernel = 0; kernel < kernels.size(); ++kernel)
      state.append({b.f32(0), b.i32(0)});
    auto add = [&](Value first, ValueRange old) {
      Threads::Values next = {old[0]};
      Demand demand = findAndSurvey(b.add(first, threads.id), next[0]);
      for (size_t kernel : llvm::seq(kernels.size())) {
        Value items = b.select(takes(kernel, demand.queries), demand.items, 0);
        Value work = f.mul(f.of(items), f.of(b.max(demand.mean, 1)));
        Value longest = b.select(b.less(0, items), demand.longest, 0);
        next.append({f.add(old[next.size()], work),
                     b.max(old[next.size() + 1], longest)});
      }
      return next;
    };
    state = threads.forEachBlock(limits.records, state, add);

    SmallVector<Workload> loads;
    for (auto [kernel, own] : llvm::enumerate(kernels)) {
      Value total = threads.sum(state[1 + 2 * kernel]).getTotal();
      Value longest = threads.max(state[2 + 2 * kernel]).getTotal();
      loads.push_back({total, longest, /*workers=*/nullptr,
                       limits.items[kernel], limits.parts[kernel],
                       llvm::divideCeilSigned(work::kMinSplitKeys, own.keys)});
    }
    return loads;
  }

  /// Two persistent kernels run side by side, so that prefill keeps the tensor
  /// cores of some SMs busy while decode keeps the memory busy.
  SmallVector<Value> shareSms(ArrayRef<Workload> loads) {
    if (kernels.size() == 1 || !kernels[0].isPersistent ||
        !kernels[1].isPersistent)
      return SmallVector<Value>(kernels.size(), limits.sms);
    Value times[2], least[2];
    for (auto [kernel, own] : llvm::enumerate(kernels)) {
      auto perTile = static_cast<double>((own.rows + kIdleRows) * own.keys);
      times[kernel] = f.mul(loads[kernel].total, b.f32(perTile));
      least[kernel] = b.select(f.less(b.f32(0), times[kernel]), 1, 0);
    }
    Value share = f.div(times[0], f.max(f.add(times[0], times[1]), b.f32(1)));
    Value first = f.roundUp(f.mul(share, f.of(limits.sms)));
    first = b.max(b.min(first, b.sub(limits.sms, least[1])), least[0]);
    return {first, b.max(b.sub(limits.sms, first), least[1])};
  }

  Demand readDemand(Value record, size_t kernel) {
    auto read = [&](int64_t field) {
      return threads.read(survey, {record, field});
    };
    Value queries = read(kQueryCount), items = read(kWholeItems);
    return {queries, b.select(takes(kernel, queries), items, 0),
            read(kMeanTiles), read(kLongestTiles)};
  }

  Value countSplits(Value record) {
    if (planning.isChunked) {
      Value keys = b.max(threads.read(survey, {record, kKeyCount}), 1);
      return b.min(b.ceilDiv(keys, countChunkKeys(kernels[0].keys)),
                   work::kMaxChunks);
    }
    Value queries = threads.read(survey, {record, kQueryCount});
    Value tiles = threads.read(survey, {record, kLongestTiles});
    return byKernel(queries, [&](size_t kernel) -> Value {
      if (const std::optional<Splitting> &chosen = splittings[kernel])
        return chosen->countSplits(b, tiles);
      if (!kernels[kernel].splits)
        return b.i32(1);
      Value isSplit =
          b.bitAnd(b.less(0, tiles), b.atMost(queries, limits.splitQueries));
      return b.select(isSplit, kernels[kernel].splits, 1);
    });
  }

  /// The record of the survey that belongs at this thread's place.
  Value sortBlock(Value first) {
    Value record = b.add(first, threads.id);
    Value tiles = f.div(f.of(threads.read(survey, {record, kLongestTiles})),
                        f.of(countSplits(record)));
    return b.add(first, Value(SortOp::create(b, f.toCount(tiles),
                                             b.sub(limits.records, first))));
  }

  bool isSurveyed(PlanField field) const {
    return field == kFirstQuery ? static_cast<bool>(index.queryOffsets)
                                : field != kFirstKey || index.keyOffsets;
  }

  void writeRecords(MergeItems mergeItems) {
    SmallVector<int64_t> counted = llvm::to_vector(
        llvm::seq<int64_t>(kFirstItem, static_cast<int64_t>(kernels.size())));
    counted.append({kFirstMergeItem, kFirstPart});
    auto write = [&](Value first, ValueRange earlier) {
      Value source = sortBlock(first), record = b.add(first, threads.id);
      Value splits = countSplits(source);
      Value queries = threads.read(survey, {source, kQueryCount});
      Threads::Values counts;
      for (size_t kernel : llvm::seq(kernels.size()))
        counts.push_back(b.mul(readDemand(source, kernel).items, splits));
      Value merged = b.select(b.less(1, splits), queries, 0);
      counts.append({mergeItems(b, merged, splits), b.mul(merged, splits)});

      SmallVector<std::pair<int64_t, Value>> fields = {{kSplits, splits}};
      for (PlanField field : kSurveyed)
        if (isSurveyed(field))
          fields.emplace_back(field, threads.read(survey, {source, field}));
      for (auto [field, count, before] : llvm::zip(counted, counts, earlier)) {
        ScanOp scan = threads.sum(count);
        fields.emplace_back(field, b.add(before, scan.getBefore()));
        count = b.add(before, scan.getTotal());
      }
      for (auto [field, value] : fields)
        threads.write(value, plan.records, {record, field});
      return counts;
    };
    Threads::Values totals = threads.forEachBlock(
        limits.records, Threads::Values(counted.size(), b.i32(0)), write);
    for (auto [field, total] : llvm::zip(ArrayRef(counted).drop_back(), totals))
      writeTotal(field, total);
  }

  Launch &launch;
  ScalarBuilder &b;
  Estimates f;
  const Planning &planning;
  /// Their `splits`, and the limits, are values in the kernel.
  SmallVector<PlannedKernel> kernels;
  const Mask &mask;
  PlanLimits limits;
  Threads threads;

  Value query, key, survey;
  IndexOperands index;
  Captures captures;
  WorkPlan plan;
  SmallVector<std::optional<Splitting>> splittings;
};
} // namespace

WorkPlan fa4::launchPlanner(Operation *op, const Planning &planning,
                            const PlanLimits &limits, const Mask &mask,
                            MergeItems mergeItems, SymbolTable &kernels) {
  Launch launch(op, "plan", kernels);
  launch.guard(planning.when);
  Value items = launch.host.add(limits.items.front(), limits.items.back());
  host::LaunchOp launched =
      Planner(launch, planning, limits, mask).build(items, mergeItems);
  return {launched.getResult(0), launched.getResult(1)};
}
