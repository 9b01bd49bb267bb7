//===- WarpgroupMma.cpp - Hopper's asynchronous MMA -----------------------===//

#include "Machine/WarpgroupMma.h"

#include "Machine/Step.h"

namespace fa4sim {
namespace {

constexpr unsigned rowsPerWarp = 16, rows = rowsPerWarp * warpsPerWarpgroup;

void loadFragments(const WarpgroupMma &mma, MatrixTile &tile) {
  OperandFormat format = mma.operands->aFormat;
  for (unsigned warp = 0; warp < warpsPerWarpgroup; ++warp) {
    for (unsigned index = 0; index < 4; ++index) {
      for (unsigned lane = 0; lane < warpSize; ++lane) {
        unsigned row = rowsPerWarp * warp + lane / 4 + 8 * (index % 2);
        unsigned k = 2 * (lane % 4) + 8 * (index / 2);
        uint32_t pair = mma.aFragments[warp][index].bits[lane];
        tile.values[k][row] = format.decode(pair);
        tile.values[k + 1][row] = format.decode(pair >> 16);
      }
    }
  }
}

/// Adds one warp's rows of the product to its accumulator registers, or
/// replaces them.
void deliver(const WarpgroupMma &mma, const uint32_t (*product)[rows],
             const Warp &warp) {
  const std::vector<Slot> &accumulator = mma.operands->accumulator;
  for (size_t index = 0; index < accumulator.size(); ++index) {
    size_t row = size_t{rowsPerWarp} * warp.quarter() + 8 * (index / 2 % 2);
    size_t column = 8 * (index / 4) + index % 2;
    Lanes fragment;
#pragma GCC unroll 32
    for (size_t lane = 0; lane < warpSize; ++lane)
      fragment.bits[lane] = product[column + 2 * (lane % 4)][row + lane / 4];
    Lanes &target = warp.registers[accumulator[index]];
    if (mma.accumulate)
      for (unsigned lane = 0; lane < warpSize; ++lane)
        writeLane(&fragment, lane,
                  readLane<float>(&fragment, lane) +
                      readLane<float>(&target, lane));
    target = fragment;
  }
}

void completeOldest(Cta &cta, unsigned group) {
  Warpgroup &warpgroup = cta.warpgroups[group];
  const WarpgroupMma &mma = warpgroup.mmas.front();
  const WgmmaOperands &operands = *mma.operands;

  MatrixTile a, b;
  if (operands.aFragment.empty())
    loadTile(cta.shared, MatrixDescriptor::fromWgmma(mma.aDescriptor),
             operands.aFormat, rows, a);
  else
    loadFragments(mma, a);
  loadTile(cta.shared, MatrixDescriptor::fromWgmma(mma.bDescriptor),
           operands.bFormat, operands.columns, b);

  alignas(64) uint32_t product[maxMmaExtent][rows];
  multiplyTiles(a, 0, b, {product[0], rows, rows, operands.columns}, false);
  for (unsigned warp = 0; warp < warpsPerWarpgroup; ++warp)
    deliver(mma, product, cta.warps[group * warpsPerWarpgroup + warp]);
  for (const WarpgroupMma::Copy &copy : mma.copies)
    copyLanes(*copy.target, *copy.source, copy.lanes);

  cta.launch.counters.mmaFlops +=
      uint64_t{2} * rows * operands.columns * mmaDepth;
  warpgroup.mmas.pop_front();
  ++warpgroup.completedMmas;
}

} // namespace

void issueWgmma(const Step &step, const WgmmaOperands &operands) {
  step.requireFullWarp();
  uint64_t a = operands.aFragment.empty()
                   ? step.readUniform<uint64_t>(operands.aDescriptor,
                                                "the descriptor of A")
                   : 0;
  auto b =
      step.readUniform<uint64_t>(operands.bDescriptor, "the descriptor of B");
  bool accumulate =
      step.readUniform<bool>(operands.accumulate.slot, "scale-d") !=
      operands.accumulate.negated;

  Warp &warp = step.warp;
  unsigned group = warp.warpgroup();
  Warpgroup &warpgroup = step.cta.warpgroups[group];
  uint64_t ticket = ++warp.issuedWgmmas;
  WarpgroupMma *mma = warpgroup.find(ticket);
  if (!mma) {
    mma = &warpgroup.mmas.emplace_back();
    mma->operands = &operands;
    mma->aDescriptor = a;
    mma->bDescriptor = b;
    mma->accumulate = accumulate;
  }
  if (mma->operands != &operands || mma->aDescriptor != a ||
      mma->bDescriptor != b || mma->accumulate != accumulate)
    fail(Status::IllegalInstruction,
         "the warps of a warpgroup must issue the same wgmma with the same "
         "descriptors and scale-d");

  for (size_t index = 0; index < operands.aFragment.size(); ++index)
    mma->aFragments[warp.quarter()][index] =
        step.registers[operands.aFragment[index]];
  for (Slot slot : operands.accumulator)
    warp.inFlight.claim(slot, ticket);
  if (++mma->issuedWarps == warpsPerWarpgroup)
    step.issue(step.cta.async.queue(Unit::WarpgroupMma, group),
               [&cta = step.cta, group] { completeOldest(cta, group); });
}

void checkAccumulatorUse(const Step &step) {
  Warp &warp = step.warp;
  const std::vector<Slot> &slots = step.instruction->slots;
  uint64_t ticket =
      step.instruction->isCopy ? warp.inFlight.ticketOf(slots[1]) : 0;
  if (ticket && warp.inFlight.ticketOf(slots[0]) <= ticket) {
    warp.inFlight.claim(slots[0], ticket);
    if (WarpgroupMma *mma = step.cta.warpgroups[warp.warpgroup()].find(ticket))
      mma->copies.push_back(
          {step.registers + slots[0], step.registers + slots[1], step.active});
    return;
  }
  if (!step.cta.checksHazards())
    return;
  for (Slot slot : slots)
    if (warp.inFlight.ticketOf(slot))
      fail(Status::LaunchFailed, step.cta.launch.kernel.slotNames[slot],
           " is the accumulator of a wgmma that no wgmma.wait_group covers");
}

} // namespace fa4sim
