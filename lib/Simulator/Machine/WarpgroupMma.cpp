//===- WarpgroupMma.cpp - Hopper's asynchronous MMA -----------------------===//

#include "Machine/WarpgroupMma.h"

#include "Machine/Step.h"

namespace fa4sim {
namespace {

constexpr unsigned rows = fragmentRows * warpsPerWarpgroup;

Warpgroup &warpgroupOf(const Step &step) {
  return step.cta.warpgroups[step.warp.warpgroup()];
}
WgmmaRegisters &registersOf(const Step &step) {
  return warpgroupOf(step).registers[step.warp.quarter()];
}
AsyncQueue &queueOf(const Step &step) {
  return step.cta.async.queue(Unit::WarpgroupMma, step.warp.warpgroup());
}

SharedMatrix sharedA(const WarpgroupMma &mma) {
  return {mma.a, mma.operands->a, rows};
}
SharedMatrix sharedB(const WarpgroupMma &mma) {
  return {mma.b, mma.operands->b, mma.operands->columns};
}

void repeat(Cta &cta, const WarpgroupMma::Move &move) {
  Warp &warp = cta.warps[move.warp];
  Strand unused;
  Step step{cta, warp, unused, warp.registers, move.instruction, move.lanes};
  move.instruction->operation->execute(step);
}

void completeOldest(Cta &cta, unsigned group) {
  Warpgroup &warpgroup = cta.warpgroups[group];
  const WarpgroupMma &mma = warpgroup.mmas.front();
  const WgmmaOperands &operands = *mma.operands;

  MatrixTile a, b;
  if (operands.aFragment.empty())
    sharedA(mma).load(cta.shared, a.view());
  else
    for (size_t warp = 0; warp < warpsPerWarpgroup; ++warp)
      unpackFragment(operands.a, mma.aFragments[warp], fragmentRows,
                     a.view().from(0, warp * fragmentRows));
  sharedB(mma).load(cta.shared, b.view());

  for (size_t warp = 0; warp < warpsPerWarpgroup; ++warp) {
    alignas(64) uint32_t product[maxMmaExtent * fragmentRows];
    multiplyTiles(
        a.view().from(0, warp * fragmentRows), b.view(), operands.a.depth(),
        {product, fragmentRows, fragmentRows, operands.columns}, false);
    Lanes *registers =
        cta.warps[size_t{group} * warpsPerWarpgroup + warp].registers;
    for (size_t index = 0; index < operands.accumulator.size(); ++index) {
      Lanes &target = registers[operands.accumulator[index]];
      target =
          operands.d.sum(product, index, mma.accumulate ? &target : nullptr);
    }
  }
  for (const WarpgroupMma::Move &move : mma.moves)
    repeat(cta, move);

  cta.launch.counters.mmaFlops +=
      uint64_t{2} * rows * operands.columns * operands.a.depth();
  warpgroup.mmas.pop_front();
  ++warpgroup.completedMmas;
}

/// Hands an MMA that all four warps have issued to the tensor cores.
void start(const Step &step, const WarpgroupMma &mma) {
  const WgmmaOperands &operands = *mma.operands;
  ModeCounts &modes = step.cta.launch.counters.modes;
  Work work{sharedB(mma).bytes(), rows, static_cast<uint16_t>(operands.columns),
            static_cast<uint16_t>(operands.a.depth())};
  sharedB(mma).countMode(modes, "wgmma B");
  if (operands.aFragment.empty()) {
    sharedA(mma).countMode(modes, "wgmma A");
    work.bytes += sharedA(mma).bytes();
  } else {
    modes.count("wgmma A registers ", elementBits(operands.a.element), "-bit");
  }
  auto complete = [&cta = step.cta, group = step.warp.warpgroup()] {
    completeOldest(cta, group);
  };
  step.issue(queueOf(step), complete, work);
}

MatrixDescriptor readDescriptor(const Step &step, Slot slot,
                                std::string_view what) {
  return MatrixDescriptor::fromWgmma(step.readUniform<uint64_t>(slot, what));
}

/// Makes a move out of an unfinished accumulator follow the result.
void followMove(Step &step) {
  InFlightRegisters &inFlight = step.warp.inFlight;
  uint64_t ticket = 0;
  for (Slot source : step.instruction->reads)
    ticket = std::max(ticket, inFlight.ticketOf(source));
  if (step.cta.checksHazards())
    registersOf(step).checkMove(step, ticket);
  if (!ticket)
    return;
  for (Slot target : step.instruction->writes)
    inFlight.claim(target, std::max(ticket, inFlight.ticketOf(target)));
  if (WarpgroupMma *mma = warpgroupOf(step).find(ticket))
    mma->moves.push_back({step.instruction, step.warp.index, step.active});
}

} // namespace

void fenceWgmmas(const Step &step) {
  step.requireFullWarp();
  step.warp.usesWgmma = true;
  registersOf(step).noteFence();
}

void issueWgmma(const Step &step, const WgmmaOperands &operands) {
  step.requireFullWarp();
  MatrixDescriptor a =
      operands.aFragment.empty()
          ? readDescriptor(step, operands.aDescriptor, "the descriptor of A")
          : MatrixDescriptor();
  MatrixDescriptor b =
      readDescriptor(step, operands.bDescriptor, "the descriptor of B");
  bool accumulate =
      step.readUniform<bool>(operands.accumulate.slot, "scale-d") !=
      operands.accumulate.negated;

  Warp &warp = step.warp;
  warp.usesWgmma = true;
  uint64_t ticket = ++warp.issuedWgmmas;
  if (step.cta.checksHazards())
    registersOf(step).checkMma(step, operands, ticket);
  WarpgroupMma *mma = warpgroupOf(step).find(ticket);
  if (!mma) {
    mma = &warpgroupOf(step).mmas.emplace_back();
    mma->operands = &operands;
    mma->a = a;
    mma->b = b;
    mma->accumulate = accumulate;
  }
  if (mma->operands != &operands || mma->a != a || mma->b != b ||
      mma->accumulate != accumulate)
    fail(Status::IllegalInstruction,
         "the warps of a warpgroup must issue the same wgmma with the same "
         "descriptors and scale-d");

  for (size_t index = 0; index < operands.aFragment.size(); ++index)
    mma->aFragments[warp.quarter()][index] =
        step.registers[operands.aFragment[index]];
  for (Slot slot : operands.accumulator)
    warp.inFlight.claim(slot, ticket);
  step.tell(&Observer::issuedShare, queueOf(step), ticket);
  if (++mma->issuedWarps == warpsPerWarpgroup)
    start(step, *mma);
}

void commitWgmmas(const Step &step) {
  step.requireFullWarp();
  step.warp.wgmmaGroups.commit(step.warp.issuedWgmmas);
}

Flow awaitWgmmas(const Step &step, uint64_t allowedGroups) {
  step.requireFullWarp();
  uint64_t ticket = step.warp.wgmmaGroups.mustComplete(allowedGroups);
  Flow flow = step.await(queueOf(step), ticket);
  if (flow == Flow::Next) {
    step.warp.inFlight.retireThrough(ticket);
    registersOf(step).noteWait(ticket);
  }
  return flow;
}

void checkWgmmaRegisters(Step &step) {
  std::string_view opcode = step.instruction->opcode;
  if (opcode.starts_with("mov."))
    followMove(step);
  else if (step.cta.checksHazards() && !opcode.starts_with("wgmma."))
    registersOf(step).checkOrdinary(step);
}

} // namespace fa4sim
