//===- TensorShadow.cpp - The latest uses of each cell of tensor memory ---===//

#include "Checks/TensorShadow.h"

namespace fa4sim {
namespace {

using enum TensorUse;

bool writes(TensorUse use) { return use != Load && use != MmaOperand; }
bool reads(TensorUse use) { return !writes(use) || use == MmaAddTo; }
bool isAccumulator(TensorUse use) { return use == MmaAddTo || use == MmaSet; }
bool isTransfer(TensorUse use) { return use == Load || use == Store; }

bool isSameWarp(const Origin &a, const Origin &b) {
  return a.rank == b.rank && a.warp == b.warp;
}

bool isSameMatrix(const TensorRegion &a, const TensorRegion &b) {
  return a.firstColumn == b.firstColumn && a.columns == b.columns &&
         a.mmaRows == b.mmaRows;
}

} // namespace

void TensorShadow::access(const Actor &actor, TensorUse use,
                          TensorRegion region) {
  Record access{actor, actor.viewpoints.front().self, use, region,
                TensorMemory::columnRange(region.firstColumn, region.columns)};
  forEachLane(region.laneGroups,
              [&](unsigned group) { accessGroup(actor, access, group); });
}

void TensorShadow::accessGroup(const Actor &actor, const Record &access,
                               unsigned group) {
  std::vector<Record> &records = groups[group];
  ColumnSet fresh;
  for (Record &record : records) {
    ColumnSet overlap = record.columns & access.columns;
    if (overlap.none())
      continue;
    // An MMA narrower than 128 reads only part of each chunk of scales. Copies
    // may race on the rest, as long as nothing reads it.
    if (record.use == Copy && access.use == Copy && record.consumed.any() &&
        isSameWarp(record.act.origin, actor.origin) &&
        actor.knows(record.issue) && !actor.knows(record.act.end)) {
      record.contested |= overlap & ~record.consumed;
      record.columns &= ~(overlap & record.consumed);
      record.rival = access.act;
      continue;
    }
    if (ColumnSet unsettled = overlap & record.contested;
        reads(access.use) && unsettled.any())
      reportUnordered(cta.cluster, {record.act, true}, {record.rival, true},
                      describeCells(cta.cluster, cta.rank, group, unsettled));
    if (access.use != Allocate && (writes(record.use) || writes(access.use)))
      checkOrder(actor, record, access, group);
    // The records stay, for the other warp of a pair.
    if (access.use == Deallocate)
      continue;
    if (record.use == Allocate)
      fresh |= overlap;
    if (record.use == Copy && access.use == MmaOperand)
      record.consumed |= overlap;
    if (writes(access.use) ||
        (record.use == access.use && record.act.end.agent == actor.end.agent))
      record.columns &= ~overlap;
  }
  if (reads(access.use) && fresh.any())
    uninitialized.noteTensor(actor.origin, cta.rank, group, fresh);

  std::erase_if(records,
                [](const Record &record) { return record.columns.none(); });
  if (access.use != Deallocate)
    records.push_back(access);
}

/// The pairs of PTX ISA 9.4, section 9.7.18.6.2.
bool TensorShadow::isPipelined(const Record &earlier, const Record &later) {
  if (!isSameWarp(earlier.act.origin, later.act.origin))
    return false;
  if (isTransfer(earlier.use))
    return isTransfer(later.use);
  if (isAccumulator(earlier.use))
    return isAccumulator(later.use) &&
           isSameMatrix(earlier.region, later.region);
  if (earlier.use == Copy && later.use == MmaOperand)
    return true;
  bool isConsumed =
      (earlier.columns & later.columns & ~earlier.consumed).none();
  return (earlier.use == MmaOperand || isConsumed) &&
         (isAccumulator(later.use) || later.use == Copy);
}

void TensorShadow::checkOrder(const Actor &actor, const Record &earlier,
                              const Record &access, unsigned group) const {
  if (isPipelined(earlier, access) && actor.knows(earlier.issue))
    return;
  Cluster &cluster = cta.cluster;
  Access before{earlier.act, writes(earlier.use)},
      now{actor, writes(access.use)};
  auto place = [&] {
    return describeCells(cluster, cta.rank, group,
                         earlier.columns & access.columns);
  };
  auto report = [&](Rule rule, std::string_view reason) {
    if (cluster.isWorthReporting(actor.origin, rule))
      reportPair(cluster, rule, before, now, place(), reason);
  };

  const Event &end = earlier.act.end;
  if (!actor.knows(end)) {
    bool wasOvertaken = actor.sequence < earlier.act.sequence;
    const Record &first = wasOvertaken ? access : earlier;
    if (!isTransfer(first.use) || !(wasOvertaken || actor.knows(earlier.issue)))
      return reportUnordered(cluster, before, now, place());
    return report(Rule::Tcgen05Wait,
                  first.use == Load
                      ? "no tcgen05.wait::ld stands between the two"
                      : "no tcgen05.wait::st stands between the two");
  }

  bool isOwnWait =
      isTransfer(earlier.use) && isSameWarp(earlier.act.origin, actor.origin);
  if (earlier.use == Allocate || isOwnWait)
    return;
  if (!actor.hasPassed(&Knowledge::tensorReleased, end))
    report(Rule::Tcgen05Fence,
           "no tcgen05.fence::before_thread_sync precedes the hand-off");
  else if (access.use != Deallocate &&
           !actor.hasPassed(&Knowledge::tensorAcquired, end))
    report(Rule::Tcgen05Fence,
           "no tcgen05.fence::after_thread_sync follows the hand-off");
}

} // namespace fa4sim
