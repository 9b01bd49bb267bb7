//===- Journal.cpp - Writes to global memory that can be taken back -------===//

#include "Machine/Journal.h"

#include "Machine/Memory.h"

#include <algorithm>

namespace fa4sim {

Journal::Recording::Recording(GlobalMemory &memory, Journal &journal)
    : memory(memory) {
  memory.journal = &journal;
}

Journal::Recording::~Recording() { memory.journal = nullptr; }

void Journal::note(std::span<uint8_t> place) {
  places.push_back(place);
  before.insert(before.end(), place.begin(), place.end());
}

void Journal::undo() {
  after.clear();
  for (std::span<uint8_t> place : places)
    after.insert(after.end(), place.begin(), place.end());
  const uint8_t *saved = before.data() + before.size();
  for (auto place = places.rbegin(); place != places.rend(); ++place) {
    saved -= place->size();
    std::copy_n(saved, place->size(), place->begin());
  }
}

bool Journal::isInEffect() const {
  const uint8_t *saved = after.data();
  for (std::span<uint8_t> place : places) {
    if (!std::equal(place.begin(), place.end(), saved))
      return false;
    saved += place.size();
  }
  return true;
}

void Journal::redo() const {
  const uint8_t *saved = after.data();
  for (std::span<uint8_t> place : places) {
    std::copy_n(saved, place.size(), place.begin());
    saved += place.size();
  }
}

} // namespace fa4sim
