#include "Plan/Limits.h"

#include "Plan/Chunks.h"
#include "fa4/Dialect/Host/IR/Host.h"
#include "fa4/Dialect/Work/IR/Work.h"

using namespace mlir;
using namespace mlir::fa4;

/// So many waves of a kernel's items may leave partial results.
constexpr int64_t kSplitWaves = 3;

/// At most how many items a kernel has if no keys are split.
static Value countWholeItems(HostBuilder &host, const Planning &planning,
                             const PlanLimits &limits, Value tokens,
                             size_t number) {
  const PlannedKernel &kernel = planning.kernels[number];
  auto countTiles = [&](Value queries) {
    return host.ceilDiv(host.mul(queries, kernel.rowsPerQuery), kernel.rows);
  };
  // Each sequence may end in a tile that is not full.
  Value sequences = host.min(limits.records, tokens);
  if (number > 0)
    sequences = host.min(
        sequences,
        host.div(tokens, host.add(limits.shortQueries, host.index(1))));
  Value tiles = host.min(host.add(countTiles(tokens), sequences),
                         host.mul(tokens, countTiles(host.index(1))));
  Value longest = planning.sequences.queries.value;
  if (number + 1 < planning.kernels.size())
    longest = host.min(longest, limits.shortQueries);
  tiles = host.min(tiles, host.mul(sequences, countTiles(longest)));
  return host.mul(tiles, planning.sequences.heads / kernel.rowsPerQuery);
}

PlanLimits::PlanLimits(Operation *op, const Planning &planning) {
  HostBuilder host(op);
  const SequenceOperands &sequences = planning.sequences;
  bool isVarlen = static_cast<bool>(sequences.index.queryOffsets);
  Value batch = sequences.batch.value, tokens = sequences.queries.value;
  if (!isVarlen)
    tokens = host.mul(tokens, batch);
  if (planning.when)
    tokens = host.select(planning.when, tokens, host.index(0));
  sms = host::SmCountOp::create(host);
  if (int64_t ctas = planning.kernels.front().ctas; ctas > 1)
    sms = host.atLeastOne(host.div(sms, host.index(ctas)));
  records = host.add(batch, host.index(isVarlen ? 2 : 0));
  splitQueries =
      isVarlen ? host.index(work::kMaxDecodedQueries) : sequences.queries.value;

  shortQueries = host.index(planning.shortQueries);
  Value chunks;
  if (planning.isChunked) {
    const PlannedKernel &first = planning.kernels.front();
    chunks = host.ceilDiv(sequences.capacity.value, countChunkKeys(first.keys));
    chunks = host.min(host.atLeastOne(chunks), work::kMaxChunks);
    // Where chunks are too few to fill the SMs, small tiles help.
    Value tiles = host.ceilDiv(host.mul(tokens, sequences.heads), first.rows);
    shortQueries = host.select(host.less(sms, host.mul(tiles, chunks)),
                               shortQueries, tokens);
  }

  for (auto [number, kernel] : llvm::enumerate(planning.kernels)) {
    Value whole = countWholeItems(host, planning, *this, tokens, number);
    Value most = whole, room = host.index(0);
    if (chunks) {
      most = host.mul(whole, chunks);
      // The kernels take different tokens, so the first one's room serves both.
      if (number == 0)
        room = host.select(host.less(host.index(1), chunks),
                           host.mul(tokens, chunks), room);
    } else if (kernel.splits) {
      most = host.mul(whole, kernel.splits);
      room = host.mul(host.min(tokens, host.mul(batch, splitQueries)),
                      kernel.splits);
    } else if (kernel.isBalanced) {
      Value keys = host.mul(sequences.capacity.value, kernel.passes);
      Value useful =
          host.min(host.ceilDiv(keys, work::kMinSplitKeys), work::kMaxSplits);
      // Unless a kernel is persistent, each item that it lacks costs a launch.
      Value wave = host.mul(sms, kernel.resident);
      Value more = kernel.isPersistent
                       ? host.mul(wave, 2 * kSplitWaves)
                       : host.min(host.mul(whole, 3), host.mul(wave, 2));
      most = host.mul(host.ceilDiv(host.add(whole, more), wave), wave);
      most = host.min(most, host.mul(whole, host.atLeastOne(useful)));
      Value split = host.min(most, host.mul(wave, kSplitWaves));
      room =
          host.min(host.ceilDiv(host.mul(split, kernel.rows), sequences.heads),
                   host.mul(tokens, useful));
      room = host.select(host.less(host.index(1), useful), room, host.index(0));
    }
    items.push_back(most);
    parts.push_back(room);
  }
}
