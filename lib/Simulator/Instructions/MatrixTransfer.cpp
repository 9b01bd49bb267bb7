//===- MatrixTransfer.cpp - ldmatrix, stmatrix and movmatrix --------------===//

#include "Instructions/Decoder.h"
#include "Instructions/InstructionSet.h"
#include "Support/MatrixElements.h"

namespace fa4sim {
namespace {

/// Each lane addresses one row of 16 bytes. Eight rows fill one register of the
/// warp.
using Rows = std::array<uint8_t, size_t{warpSize} * chunkBytes>;

/// Which bytes of the rows each register holds.
enum class Arrangement : uint8_t {
  Straight,
  TransposedHalves, ///< m8n8.trans
  LoadedBytes,      ///< m16n16.trans, in which a matrix takes two registers.
  StoredBytes,      ///< m16n8.trans
};

size_t placeOf(Arrangement arrangement, size_t index, size_t lane,
               size_t byte) {
  auto at = [](size_t row, size_t column) { return row * chunkBytes + column; };
  size_t group = lane / 4, member = lane % 4;
  switch (arrangement) {
  case Arrangement::Straight:
    return at(8 * index + group, 4 * member + byte);
  case Arrangement::TransposedHalves:
    return at(8 * index + 2 * member + byte / 2, 2 * group + byte % 2);
  case Arrangement::LoadedBytes:
    return at(index / 2 * 16 + 4 * member + byte, index % 2 * 8 + group);
  case Arrangement::StoredBytes:
    break;
  }
  return at(8 * index + 2 * member + byte % 2, byte / 2 * 8 + group);
}

void gather(Arrangement arrangement, const Rows &rows, size_t index,
            Lanes &target) {
  for (size_t lane = 0; lane < warpSize; ++lane) {
    std::array<uint8_t, 4> bytes{};
    for (size_t byte = 0; byte < bytes.size(); ++byte)
      bytes[byte] = rows[placeOf(arrangement, index, lane, byte)];
    writeLane(&target, lane, bytes);
  }
}

void scatter(Arrangement arrangement, Rows &rows, size_t index,
             const Lanes &source) {
  for (size_t lane = 0; lane < warpSize; ++lane)
    for (size_t byte = 0; byte < 4; ++byte)
      rows[placeOf(arrangement, index, lane, byte)] =
          source.bits[lane] >> (8 * byte);
}

/// Takes the modifiers that both directions share, and returns the number of
/// matrices.
unsigned takeCount(Decoder &d) {
  d.expectWarpWide();
  return 1U << d.expectOneOf({"x1", "x2", "x4"});
}

/// Takes the shape and type. Bytes move only transposed, and only on Blackwell.
Arrangement takeArrangement(Decoder &d, std::string_view byteShape,
                            Arrangement ofBytes) {
  if (d.expectOneOf({"m8n8", byteShape}) == 0) {
    d.expect("b16");
    return d.accept("trans") ? Arrangement::TransposedHalves
                             : Arrangement::Straight;
  }
  d.require(Feature::BlackwellSpecific);
  d.expect("trans");
  d.expect("b8");
  return ofBytes;
}

uint32_t rowOffset(const Step &step, const Address &address, unsigned lane) {
  uint32_t offset = step.sharedAddress(address, lane);
  checkAlignment(offset, chunkBytes, "address");
  return offset;
}

void decodeLoadMatrix(Decoder &d) {
  unsigned count = takeCount(d);
  Arrangement arrangement =
      takeArrangement(d, "m16n16", Arrangement::LoadedBytes);
  if (arrangement == Arrangement::LoadedBytes && (count *= 2) > 4)
    d.refuse("the shape .m16n16 takes .x1 or .x2");
  std::vector<Slot> targets;
  for (const ptx::Operand &element : d.nextVector(count))
    targets.push_back(d.destination(element, 32));
  d.bind([=, address = d.sharedAddress()](Step &step) {
    step.requireFullWarp();
    Rows rows;
    for (size_t lane = 0; lane < 8 * targets.size(); ++lane)
      std::memcpy(
          &rows[lane * chunkBytes],
          step.cta.shared.read(rowOffset(step, address, lane), chunkBytes),
          chunkBytes);
    for (size_t index = 0; index < targets.size(); ++index)
      gather(arrangement, rows, index, step.registers[targets[index]]);
  });
}

void decodeStoreMatrix(Decoder &d) {
  d.require(Feature::Sm90);
  unsigned count = takeCount(d);
  Arrangement arrangement =
      takeArrangement(d, "m16n8", Arrangement::StoredBytes);
  Address address = d.sharedAddress();
  std::vector<Slot> sources;
  for (const ptx::Operand &element : d.nextVector(count))
    sources.push_back(d.source(element, Decoder::rawType(32)));
  d.bind([=](Step &step) {
    step.requireFullWarp();
    Rows rows;
    for (size_t index = 0; index < sources.size(); ++index)
      scatter(arrangement, rows, index, step.registers[sources[index]]);
    for (size_t lane = 0; lane < 8 * sources.size(); ++lane)
      step.cta.shared.store(rowOffset(step, address, lane),
                            &rows[lane * chunkBytes], chunkBytes);
  });
}

void decodeMoveMatrix(Decoder &d) {
  d.expectWarpWide();
  for (std::string_view modifier : {"m8n8", "trans", "b16"})
    d.expect(modifier);
  Slot target = d.destination(32), source = d.source(32);
  d.bind([=](Step &step) {
    step.requireFullWarp();
    Rows rows;
    scatter(Arrangement::Straight, rows, 0, step.registers[source]);
    gather(Arrangement::TransposedHalves, rows, 0, step.registers[target]);
  });
}

} // namespace

InstructionTable matrixTransferInstructions() {
  return {
      {"ldmatrix", decodeLoadMatrix},
      {"stmatrix", decodeStoreMatrix},
      {"movmatrix", decodeMoveMatrix},
  };
}

} // namespace fa4sim
