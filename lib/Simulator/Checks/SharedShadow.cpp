//===- SharedShadow.cpp - The latest uses of each byte of shared memory ---===//

#include "Checks/SharedShadow.h"

namespace fa4sim {
namespace {

bool isPlainWrite(SharedUse use) {
  return use == SharedUse::Write || use == SharedUse::Rewrite;
}
bool writes(SharedUse use) {
  return isPlainWrite(use) || use == SharedUse::StrongWrite;
}
bool reads(SharedUse use) {
  return use == SharedUse::Read || use == SharedUse::StrongRead ||
         use == SharedUse::ReductionRead;
}
bool isStrong(SharedUse use) {
  return use == SharedUse::StrongRead || use == SharedUse::StrongWrite ||
         use == SharedUse::ReductionRead;
}

bool conflict(const Act &act, SharedUse earlier, SharedUse later) {
  // Compilers let all threads that hold a copy of a value store it.
  if (later == SharedUse::Rewrite && isPlainWrite(earlier))
    return act.usesAsyncProxy();
  return (writes(earlier) || writes(later)) &&
         !(isStrong(earlier) && isStrong(later));
}

} // namespace

SharedShadow::SharedShadow(Cta &cta, UninitializedReads &uninitialized)
    : cta(cta), uninitialized(uninitialized),
      chunks((cta.shared.end() + chunkBytes - 1) / chunkBytes) {}

void SharedShadow::access(const Actor &actor, SharedUse use, uint32_t offset,
                          uint32_t bytes) {
  for (uint32_t end = offset + bytes; offset < end;) {
    uint32_t first = offset % chunkBytes;
    uint32_t count = std::min(chunkBytes - first, end - offset);
    auto mask = static_cast<uint16_t>(((1U << count) - 1) << first);
    accessChunk(actor, {actor, use, mask}, offset / chunkBytes);
    offset += count;
  }
}

// A record is dropped once a newer one stands for it: whatever is ordered after
// the newer is ordered after both.
void SharedShadow::accessChunk(const Actor &actor, const Record &access,
                               uint32_t chunk) {
  Records &records = chunks[chunk];
  const Event &end = access.act.end;
  uint16_t written = 0;
  bool isMerged = false;
  for (Record &record : records) {
    if (!(record.bytes & access.bytes))
      continue;
    if (writes(record.use))
      written |= record.bytes;
    Event &other = record.act.end;
    if (conflict(record.act, record.use, access.use)) {
      checkOrder(actor, record, access, chunk);
      if (isPlainWrite(access.use))
        record.bytes &= ~access.bytes;
    } else if (record.use == access.use && other.agent == end.agent &&
               other.isJoint == end.isJoint &&
               !(record.bytes & ~access.bytes)) {
      if (other.time == end.time && record.bytes == access.bytes) {
        other.lanes |= end.lanes;
        isMerged = true;
      } else if (other.time <= end.time) {
        other.lanes &= ~end.lanes;
      }
    }
  }
  if (uint16_t fresh = access.bytes & ~written; fresh && reads(access.use))
    uninitialized.noteShared(actor.origin, cta.rank, chunk * chunkBytes, fresh);

  std::erase_if(records, [](const Record &record) {
    return !record.bytes || !record.act.end.lanes;
  });
  if (!isMerged)
    records.push_back(access);
}

void SharedShadow::checkOrder(const Actor &actor, const Record &earlier,
                              const Record &access, uint32_t chunk) const {
  bool isMBarrier =
      earlier.use == SharedUse::MBarrier || access.use == SharedUse::MBarrier;
  bool isOrdered = actor.knows(earlier.act.end);
  bool changesProxy =
      !isMBarrier && actor.usesAsyncProxy() && !earlier.act.usesAsyncProxy();
  auto isFenced = [&](const Viewpoint &view) {
    return view.told->isProxyFenced(earlier.act.end, cta.rank);
  };
  if (isOrdered && (!changesProxy || actor.allAgree(isFenced)))
    return;

  Cluster &cluster = cta.cluster;
  if (isOrdered && !cluster.isWorthReporting(actor.origin, Rule::ProxyFence))
    return;
  std::string place = describe(chunk, earlier.bytes & access.bytes);
  Access before{earlier.act, writes(earlier.use)},
      now{actor, writes(access.use)};
  if (isOrdered)
    reportPair(cluster, Rule::ProxyFence, before, now, place,
               "no fence.proxy.async stands between the two");
  else if (isMBarrier)
    cluster.hazardAt(actor.origin, Rule::MBarrierLifetime, "the mbarrier in ",
                     place, " is used by one and written by the other of this ",
                     "and ", cluster.describe(earlier.act.origin),
                     ": nothing orders the two");
  else
    reportUnordered(cluster, before, now, place);
}

void SharedShadow::checkExit(const Clock &known) const {
  for (uint32_t chunk = 0; chunk < chunks.size(); ++chunk)
    for (const Record &record : chunks[chunk])
      if (!known.covers(record.act.end))
        cta.cluster.hazardAt(record.act.origin, Rule::ExitInFlight, "uses ",
                             describe(chunk, record.bytes),
                             ", but that CTA can exit without waiting for it");
}

std::string SharedShadow::describe(uint32_t chunk, uint16_t bytes) const {
  return concat("shared memory at ",
                hex(chunk * chunkBytes + std::countr_zero(bytes)),
                cta.cluster.describeRank(cta.rank));
}

} // namespace fa4sim
