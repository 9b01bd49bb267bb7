//===- MatrixTransfer.cpp - ldmatrix and stmatrix -------------------------===//

#include "Instructions/Decoder.h"
#include "Instructions/InstructionSet.h"

#include <cstring>

namespace fa4sim {
namespace {

/// ldmatrix and stmatrix move 8 x 8 matrices of 16-bit elements. Lanes 8i to
/// 8i + 7 address the rows of matrix i, and register i holds two of its
/// elements in each lane.
struct MatrixTransfer {
  explicit MatrixTransfer(Decoder &d)
      : count(1U << d.expectOneOf({"x1", "x2", "x4"})),
        isTransposed(d.accept("trans")) {
    d.expectWarpWide();
    d.expect("m8n8");
    d.expect("b16");
  }

  /// Calls `visit(slot, lane, low, high)` with the locations of both elements.
  template <typename Visit>
  void forEachPair(const Step &step, Visit visit) const {
    step.requireFullWarp();
    std::array<uint8_t *, warpSize> rows{};
    for (unsigned lane = 0; lane < 8 * count; ++lane)
      rows[lane] = step.cta.access(Space::Shared,
                                   step.sharedAddress(address, lane), 16, 0);
    for (size_t matrix = 0; matrix < count; ++matrix) {
      auto element = [&](size_t i, size_t j) {
        return isTransposed ? rows[8 * matrix + j] + 2 * i
                            : rows[8 * matrix + i] + 2 * j;
      };
      for (size_t lane = 0; lane < warpSize; ++lane)
        visit(slots[matrix], lane, element(lane / 4, 2 * (lane % 4)),
              element(lane / 4, 2 * (lane % 4) + 1));
    }
  }

  unsigned count;
  bool isTransposed;
  Address address;
  std::vector<Slot> slots;
};

void decodeLoadMatrix(Decoder &d) {
  MatrixTransfer transfer(d);
  for (const ptx::Operand &element : d.nextVector(transfer.count))
    transfer.slots.push_back(d.destination(element, 32));
  transfer.address = d.sharedAddress();
  d.bind([transfer](Step &step) {
    transfer.forEachPair(step, [&](Slot slot, unsigned lane, const uint8_t *low,
                                   const uint8_t *high) {
      std::array<uint16_t, 2> pair{};
      std::memcpy(&pair[0], low, 2);
      std::memcpy(&pair[1], high, 2);
      step.write(slot, lane, pair);
    });
  });
}

void decodeStoreMatrix(Decoder &d) {
  d.require(Feature::Sm90);
  MatrixTransfer transfer(d);
  transfer.address = d.sharedAddress();
  for (const ptx::Operand &element : d.nextVector(transfer.count))
    transfer.slots.push_back(d.source(element, Decoder::rawType(32)));
  d.bind([transfer](Step &step) {
    transfer.forEachPair(
        step, [&](Slot slot, unsigned lane, uint8_t *low, uint8_t *high) {
          auto pair = step.read<std::array<uint16_t, 2>>(slot, lane);
          std::memcpy(low, &pair[0], 2);
          std::memcpy(high, &pair[1], 2);
        });
  });
}

} // namespace

InstructionTable matrixTransferInstructions() {
  return {{"ldmatrix", decodeLoadMatrix}, {"stmatrix", decodeStoreMatrix}};
}

} // namespace fa4sim
