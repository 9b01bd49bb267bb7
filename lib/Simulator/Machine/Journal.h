//===- Journal.h - Writes to global memory that can be taken back ---------===//

#ifndef FA4_SIMULATOR_MACHINE_JOURNAL_H
#define FA4_SIMULATOR_MACHINE_JOURNAL_H

#include <cstdint>
#include <span>
#include <vector>

namespace fa4sim {

class GlobalMemory;

class Journal {
public:
  /// While it lives, the journal gets every write to `memory`.
  class Recording {
  public:
    Recording(GlobalMemory &memory, Journal &journal);
    Recording(const Recording &) = delete;
    Recording &operator=(const Recording &) = delete;
    ~Recording();

  private:
    GlobalMemory &memory;
  };

  /// `place` is about to change.
  void note(std::span<uint8_t> place);

  void undo();
  // These compare with, and restore, what undo() took away.
  bool isInEffect() const;
  void redo() const;

private:
  std::vector<std::span<uint8_t>> places;
  /// The contents of the places, one after another.
  std::vector<uint8_t> before, after;
};

} // namespace fa4sim

#endif // FA4_SIMULATOR_MACHINE_JOURNAL_H
