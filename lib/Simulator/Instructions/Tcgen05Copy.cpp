//===- Tcgen05Copy.cpp - From shared to tensor memory ---------------------===//

#include "Instructions/InstructionSet.h"
#include "Instructions/Tcgen05.h"
#include "Machine/MatrixDescriptor.h"

namespace fa4sim {
namespace {

/// The modifiers of a tcgen05.cp.
struct Copy {
  explicit Copy(Decoder &d);

  TensorRegion target(TensorAddress address) const {
    return address.region(allLaneGroups, chunksPerRow * Chunk().size());
  }
  void run(Cta &cta, const MatrixDescriptor &source,
           TensorAddress address) const;

  /// For each quarter of tensor memory, which 32 rows of the source it gets.
  std::array<unsigned, warpsPerWarpgroup> rowBlocks{0, 1, 2, 3};
  unsigned chunksPerRow = 1;
  /// The width of the elements to widen to bytes, or 0.
  unsigned narrowBits = 0;
};

Copy::Copy(Decoder &d) {
  if (d.accept("32x128b")) {
    d.expect("warpx4");
    rowBlocks = {0, 0, 0, 0};
  } else if (d.accept("64x128b")) {
    if (d.expectOneOf({"warpx2::02_13", "warpx2::01_23"}) == 0)
      rowBlocks = {0, 1, 0, 1};
    else
      rowBlocks = {0, 0, 1, 1};
  } else if (d.accept("4x256b")) {
    d.refuse("the shape .4x256b is not simulated");
  } else {
    chunksPerRow += d.expectOneOf({"128x128b", "128x256b"});
  }
  if (d.accept("b8x16"))
    narrowBits = d.expectOneOf({"b4x16_p64", "b6x16_p32"}) == 0 ? 4 : 6;
}

void Copy::run(Cta &cta, const MatrixDescriptor &source,
               TensorAddress address) const {
  cta.checkSharedMemoryIsLive();
  uint32_t *cells = cta.tensor.access(target(address));
  for (unsigned lane = 0; lane < TensorMemory::lanes; ++lane) {
    unsigned row = rowBlocks[lane / warpSize] * warpSize + lane % warpSize;
    for (unsigned chunk = 0; chunk < chunksPerRow; ++chunk) {
      Chunk words;
      std::memcpy(words.data(),
                  cta.shared.read(source.kMajorAddress(row, chunk), chunkBytes),
                  chunkBytes);
      if (narrowBits)
        words = widenToBytes(words, narrowBits);
      for (size_t word = 0; word < words.size(); ++word)
        cells[(chunk * words.size() + word) * TensorMemory::lanes + lane] =
            words[word];
    }
  }
  cta.observers.tell(&Observer::tensorAccess, cta.rank, TensorUse::Copy,
                     target(address));
}

void decodeCopy(Decoder &d) {
  unsigned ctas = takeCtaGroup(d);
  Copy copy(d);
  Address target = d.address(Space::Generic);
  d.bind([=, descriptor = d.source(64)](Step &step) {
    forEachLane(step.active, [&](unsigned lane) {
      TensorAddress address(step.evaluate(target, lane));
      if (address.lane)
        fail(Status::IllegalAddress,
             "a copy cannot start at tensor-memory lane ", address.lane);
      auto source =
          MatrixDescriptor::fromTcgen05(step.read<uint64_t>(descriptor, lane));
      if (source.hasWideUnits)
        fail(Status::NotSupported, "a copy with swizzle ", source.swizzleName(),
             " is not simulated");
      step.cta.launch.counters.modes.count("tcgen05 copy swizzle ",
                                           source.swizzleName());
      uint32_t rows = (copy.rowBlocks.back() + 1) * warpSize;
      auto complete = [=, group = issuingGroup(step, ctas)] {
        for (Cta *cta : group)
          copy.run(*cta, source, address);
      };
      step.issue(tensorCoreQueue(step), complete,
                 {.bytes = rows * copy.chunksPerRow * chunkBytes},
                 onlyLane(lane));
    });
  });
}

} // namespace

InstructionTable tensorCopyInstructions() {
  return {{"tcgen05.cp", decodeCopy}};
}

} // namespace fa4sim
