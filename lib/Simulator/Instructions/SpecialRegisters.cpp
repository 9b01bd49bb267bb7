//===- SpecialRegisters.cpp - %tid and its relatives ----------------------===//

#include "Instructions/InstructionSet.h"
#include "Machine/Cluster.h"

namespace fa4sim {
namespace {

template <unsigned Axis>
uint32_t threadIndex(const Cta &cta, unsigned thread) {
  for (unsigned axis = 0; axis < Axis; ++axis)
    thread /= cta.launch.block[axis];
  return thread % cta.launch.block[Axis];
}

template <unsigned Axis>
uint32_t blockExtent(const Cta &cta, unsigned) {
  return cta.launch.block[Axis];
}

template <unsigned Axis>
uint32_t ctaIndex(const Cta &cta, unsigned) {
  return cta.index[Axis];
}

template <unsigned Axis>
uint32_t gridExtent(const Cta &cta, unsigned) {
  return cta.launch.grid[Axis];
}

template <unsigned Axis>
uint32_t clusterIndex(const Cta &cta, unsigned) {
  return cta.cluster.index[Axis];
}

template <unsigned Axis>
uint32_t clusterCount(const Cta &cta, unsigned) {
  return cta.launch.clusterGrid()[Axis];
}

template <unsigned Axis>
uint32_t indexInCluster(const Cta &cta, unsigned) {
  return cta.index[Axis] % cta.launch.cluster[Axis];
}

template <unsigned Axis>
uint32_t clusterExtent(const Cta &cta, unsigned) {
  return cta.launch.cluster[Axis];
}

uint32_t rank(const Cta &cta, unsigned) { return cta.rank; }
uint32_t rankCount(const Cta &cta, unsigned) {
  return volume(cta.launch.cluster);
}

template <uint32_t Value>
uint32_t always(const Cta &, unsigned) {
  return Value;
}

/// The mask of the lanes that are below, at or above the thread's own.
template <bool Below, bool At, bool Above>
uint32_t laneMask(const Cta &, unsigned thread) {
  LaneMask own = 1U << thread % warpSize, below = own - 1;
  return (Below ? below : 0) | (At ? own : 0) | (Above ? ~(below | own) : 0);
}

uint32_t laneIndex(const Cta &, unsigned thread) { return thread % warpSize; }
uint32_t warpIndex(const Cta &, unsigned thread) { return thread / warpSize; }
uint32_t smCount(const Cta &cta, unsigned) { return cta.launch.settings.sms; }
uint32_t smIndex(const Cta &cta, unsigned) {
  return cta.index[0] % cta.launch.settings.sms;
}
uint32_t dynamicSharedBytes(const Cta &cta, unsigned) {
  return cta.launch.dynamicSharedBytes;
}

} // namespace

decltype(SpecialSlot::read) findSpecialRegister(std::string_view name) {
  static const std::unordered_map<std::string_view, decltype(SpecialSlot::read)>
      registers = {
          {"%tid.x", threadIndex<0>},
          {"%tid.y", threadIndex<1>},
          {"%tid.z", threadIndex<2>},
          {"%ntid.x", blockExtent<0>},
          {"%ntid.y", blockExtent<1>},
          {"%ntid.z", blockExtent<2>},
          {"%ctaid.x", ctaIndex<0>},
          {"%ctaid.y", ctaIndex<1>},
          {"%ctaid.z", ctaIndex<2>},
          {"%nctaid.x", gridExtent<0>},
          {"%nctaid.y", gridExtent<1>},
          {"%nctaid.z", gridExtent<2>},
          {"%clusterid.x", clusterIndex<0>},
          {"%clusterid.y", clusterIndex<1>},
          {"%clusterid.z", clusterIndex<2>},
          {"%nclusterid.x", clusterCount<0>},
          {"%nclusterid.y", clusterCount<1>},
          {"%nclusterid.z", clusterCount<2>},
          {"%cluster_ctaid.x", indexInCluster<0>},
          {"%cluster_ctaid.y", indexInCluster<1>},
          {"%cluster_ctaid.z", indexInCluster<2>},
          {"%cluster_nctaid.x", clusterExtent<0>},
          {"%cluster_nctaid.y", clusterExtent<1>},
          {"%cluster_nctaid.z", clusterExtent<2>},
          {"%cluster_ctarank", rank},
          {"%cluster_nctarank", rankCount},
          {"%laneid", laneIndex},
          {"%warpid", warpIndex},
          {"%lanemask_eq", laneMask<false, true, false>},
          {"%lanemask_lt", laneMask<true, false, false>},
          {"%lanemask_le", laneMask<true, true, false>},
          {"%lanemask_gt", laneMask<false, false, true>},
          {"%lanemask_ge", laneMask<false, true, true>},
          {"%smid", smIndex},
          {"%nsmid", smCount},
          {"%dynamic_smem_size", dynamicSharedBytes},
          {"WARP_SZ", always<warpSize>},
      };
  auto found = registers.find(name);
  return found == registers.end() ? nullptr : found->second;
}

} // namespace fa4sim
