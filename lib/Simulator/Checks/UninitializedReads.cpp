//===- UninitializedReads.cpp - Reads of memory that nothing has written --===//

#include "Checks/UninitializedReads.h"

#include <span>

namespace fa4sim {
namespace {

using Reader = UninitializedReads::Reader;

/// Beside the NaN of the first run: zero, and a large number in every format.
constexpr std::array<uint8_t, 2> otherFills = {0x00, 0x7B};

/// Gives the places that some readers read other initial contents.
class Refill final : public Observer {
public:
  Refill(std::span<const Reader> readers, uint8_t fill)
      : readers(readers), fill(fill) {}

  void started(Cluster &started) override {
    cluster = &started;
    for (const Reader &reader : readers)
      for (const auto &[place, bytes] : reader.shared)
        forEachLane(bytes, [&](unsigned byte) {
          *started.cta(place.first).shared.access(place.second + byte, 1) =
              fill;
        });
  }

  void tensorAccess(unsigned rank, TensorUse use,
                    TensorRegion region) override {
    if (use != TensorUse::Allocate)
      return;
    for (const Reader &reader : readers)
      for (const auto &[place, columns] : reader.tensor)
        if (place.first == rank)
          fillCells(cluster->cta(rank).tensor, region, place.second, columns);
  }

private:
  void fillCells(TensorMemory &tensor, TensorRegion region, size_t group,
                 const TensorMemory::ColumnSet &columns) const {
    for (unsigned index = 0; index < region.columns; ++index)
      if (unsigned column = region.firstColumn + index; columns[column])
        std::memset(tensor.access(column, 1) + group * TensorRegion::groupLanes,
                    fill, TensorRegion::groupLanes * sizeof(uint32_t));
  }

  std::span<const Reader> readers;
  uint8_t fill;
  Cluster *cluster = nullptr;
};

std::string describeFirstPlace(const Cluster &cluster, const Reader &reader) {
  if (reader.shared.empty()) {
    const auto &[place, columns] = *reader.tensor.begin();
    return describeCells(cluster, place.first, place.second, columns);
  }
  const auto &[place, bytes] = *reader.shared.begin();
  return concat("shared memory at ",
                hex(place.second + std::countr_zero(bytes)),
                cluster.describeRank(place.first));
}

} // namespace

std::string describeCells(const Cluster &cluster, unsigned rank, unsigned group,
                          const TensorMemory::ColumnSet &columns) {
  unsigned column = 0, lane = group * TensorRegion::groupLanes;
  while (!columns[column])
    ++column;
  return concat("tensor-memory column ", column, ", lanes ", lane, " to ",
                lane + TensorRegion::groupLanes - 1,
                cluster.describeRank(rank));
}

Reader &UninitializedReads::readerAt(const Origin &origin) {
  for (Reader &reader : readers)
    if (reader.origin.instruction == origin.instruction)
      return reader;
  return readers.emplace_back(origin);
}

void UninitializedReads::check(Cluster &cluster, Journal &writes,
                               const Rerun &rerun) const {
  auto changesOutput = [&](std::span<const Reader> suspects, uint8_t fill) {
    Journal otherWrites;
    bool failed = false;
    writes.undo();
    try {
      Journal::Recording recording(cluster.launch.global, otherWrites);
      Refill refill(suspects, fill);
      rerun(refill);
    } catch (const Failure &) {
      failed = true;
    }
    bool differs = failed || !writes.isInEffect();
    otherWrites.undo();
    writes.redo();
    return differs || !otherWrites.isInEffect();
  };

  for (uint8_t fill : otherFills) {
    if (readers.empty() || !changesOutput(readers, fill))
      continue;
    // The culprit ends the shortest prefix that changes the output.
    size_t innocent = 0, guilty = readers.size();
    while (guilty - innocent > 1) {
      size_t middle = (innocent + guilty) / 2;
      (changesOutput({readers.data(), middle}, fill) ? guilty : innocent) =
          middle;
    }
    const Reader &culprit = readers[innocent];
    return cluster.hazardAt(culprit.origin, Rule::Uninitialized, "reads ",
                            describeFirstPlace(cluster, culprit),
                            ", which nothing has written, and the kernel's "
                            "output depends on what it reads");
  }
}

} // namespace fa4sim
