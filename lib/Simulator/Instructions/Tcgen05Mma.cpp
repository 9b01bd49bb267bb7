//===- Tcgen05Mma.cpp - tcgen05.mma and tcgen05.commit --------------------===//

#include "Instructions/InstructionSet.h"
#include "Instructions/Tcgen05.h"
#include "Machine/TensorCoreMma.h"

namespace fa4sim {
namespace {

unsigned takeScaleCount(Decoder &d, MmaKind kind) {
  d.expect("block_scale");
  unsigned depth = kind == MmaKind::MXF8F6F4 ? 32 : 64;
  std::optional<unsigned> count = d.acceptNumbered("scale_vec::", "X");
  if (!count)
    if (std::optional<unsigned> size = d.acceptOneOf({"block16", "block32"}))
      count = depth / (16 << *size);
  if (kind != MmaKind::MXF4NVF4) {
    if (count && *count != depth / 32)
      d.refuse("expected .block32 or .scale_vec::", depth / 32, "X");
    return depth / 32;
  }
  if (!count || (*count != 2 && *count != 4))
    d.refuse("expected .block16, .block32, .scale_vec::2X or .scale_vec::4X");
  return *count;
}

MmaVariant takeVariant(Decoder &d) {
  unsigned ctas = takeCtaGroup(d);
  MmaVariant variant{static_cast<MmaKind>(d.expectOneOf(
                         {"kind::f16", "kind::tf32", "kind::f8f6f4",
                          "kind::mxf8f6f4", "kind::mxf4", "kind::mxf4nvf4"})),
                     ctas};
  if (variant.isBlockScaled())
    variant.scaleCount = takeScaleCount(d, variant.kind);
  // Filling the collector changes no result. Using it is not simulated.
  d.acceptOneOf({"collector::a::fill", "collector::a::discard"});
  return variant;
}

struct MmaOperands {
  explicit MmaOperands(Decoder &decoder);
  TensorCoreMma evaluate(const Step &step, unsigned lane) const;

  MmaVariant variant;
  Address d;
  bool isAInTensorMemory;
  Address a;
  Slot b, shape;
  Address aScales, bScales;
  std::vector<Slot> disabledLanes;
  PredicateSource accumulate;
  unsigned inputShift = 0;
};

MmaOperands::MmaOperands(Decoder &decoder)
    : variant(takeVariant(decoder)), d(decoder.address(Space::Generic)),
      isAInTensorMemory(decoder.peek().kind == ptx::Operand::Kind::Address),
      a(isAInTensorMemory
            ? decoder.address(Space::Generic)
            : Address{.base = decoder.source(64), .isWide = true}),
      b(decoder.source(64)), shape(decoder.source(32)) {
  if (variant.isBlockScaled()) {
    aScales = decoder.address(Space::Generic);
    bScales = decoder.address(Space::Generic);
  } else if (decoder.peek().kind == ptx::Operand::Kind::Vector) {
    for (const ptx::Operand &word :
         decoder.nextVector(size_t{warpsPerWarpgroup} * variant.ctas))
      disabledLanes.push_back(decoder.source(word, Decoder::rawType(32)));
  }
  accumulate = decoder.predicate();
  if (variant.kind <= MmaKind::TF32 && decoder.operandsLeft()) {
    uint64_t shift = decoder.immediate();
    if (shift > 15)
      decoder.refuse("scale-input-d must be 0 to 15, got ", shift);
    inputShift = shift;
  }
}

TensorCoreMma MmaOperands::evaluate(const Step &step, unsigned lane) const {
  using Source = decltype(TensorCoreMma::a);
  uint64_t aBits = step.evaluate(a, lane);
  TensorCoreMma mma{
      variant,
      InstructionDescriptor(step.read<uint32_t>(shape, lane), variant),
      TensorAddress(step.evaluate(d, lane)),
      isAInTensorMemory ? Source(TensorAddress(aBits))
                        : Source(MatrixDescriptor::fromTcgen05(aBits)),
      MatrixDescriptor::fromTcgen05(step.read<uint64_t>(b, lane)),
      step.read<bool>(accumulate.slot, lane) != accumulate.negated,
      inputShift};
  if (variant.isBlockScaled()) {
    // CUTLASS leaves the scale id in the top two bits of these addresses.
    constexpr uint32_t addressBits = ~0U >> 2;
    mma.aScales = TensorAddress(step.evaluate(aScales, lane) & addressBits);
    mma.bScales = TensorAddress(step.evaluate(bScales, lane) & addressBits);
  }
  for (size_t index = 0; index < disabledLanes.size(); ++index)
    mma.disabledLanes[index] = step.read<LaneMask>(disabledLanes[index], lane);
  mma.check();
  return mma;
}

void issue(const Step &step, unsigned lane, const TensorCoreMma &mma) {
  Cta &cta = step.cta;
  auto columnsOf = [&](TensorRegion region) {
    cta.tensor.access(region);
    return TensorMemory::columnRange(region.firstColumn, region.columns);
  };
  TensorMemory::ColumnSet columns = columnsOf(mma.accumulator());
  if (std::holds_alternative<TensorAddress>(mma.a))
    columns |= columnsOf(mma.tensorA());
  auto entry = cta.unfinishedMmas.insert(cta.unfinishedMmas.end(), columns);
  mma.countModes(cta.launch.counters.modes);
  auto complete = [&cta, mma, entry,
                   group = issuingGroup(step, mma.variant.ctas)] {
    mma.run(group);
    cta.unfinishedMmas.erase(entry);
  };
  step.issue(tensorCoreQueue(step), complete, mma.work(), onlyLane(lane));
}

void decodeMma(Decoder &d) {
  d.bind([operands = MmaOperands(d)](Step &step) {
    forEachLane(step.active, [&](unsigned lane) {
      issue(step, lane, operands.evaluate(step, lane));
    });
  });
}

// A warp's queue is in order, so the arrival follows all its earlier work.
void decodeCommit(Decoder &d) {
  unsigned ctas = takeCtaGroup(d);
  d.expect("mbarrier::arrive::one");
  d.expect("b64");
  bool isMulticast =
      d.acceptOneOf({"multicast::cluster", "multicast::cluster::16b"})
          .has_value();
  Address barrier = d.sharedAddress();
  // Compilers pass a shared address even without naming the state space.
  barrier.space = Space::Shared;
  barrier.spansCluster = true;
  Slot mask = isMulticast ? d.source(16) : 0;
  d.bind([=](Step &step) {
    issuingGroup(step, ctas);
    forEachLane(step.active, [&](unsigned lane) {
      SharedLocation location = step.sharedLocation(barrier, lane);
      std::vector<Cta *> targets =
          isMulticast ? step.cta.cluster.select(step.read<uint16_t>(mask, lane))
                      : std::vector{location.cta};
      auto complete = [targets, offset = location.offset] {
        for (Cta *target : targets) {
          target->checkSharedMemoryIsLive();
          target->arriveOnMBarrier(offset, 1);
        }
      };
      step.issue(tensorCoreQueue(step), complete, {}, onlyLane(lane));
    });
  });
}

} // namespace

InstructionTable tensorCoreInstructions() {
  return {{"tcgen05.mma", decodeMma}, {"tcgen05.commit", decodeCommit}};
}

} // namespace fa4sim
