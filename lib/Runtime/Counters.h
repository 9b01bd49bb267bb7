// The words from which the CTAs of a launch claim their work items.

#ifndef FA4_LIB_RUNTIME_COUNTERS_H
#define FA4_LIB_RUNTIME_COUNTERS_H

#include "Driver.h"

#include <map>
#include <mutex>

namespace fa4rt {

/// The counters of one context, which must be current. A kernel leaves its
/// counter at zero, so all the launches of a stream share one. A graph may run
/// in any stream, so a captured launch has its own.
class Counters {
public:
  explicit Counters(const Driver &driver) : driver(driver) {}

  /// Allocates now, so that launches need not.
  int reserve();

  /// A word that is zero once the work in `stream` is done.
  int get(void *stream, uintptr_t &address);

  /// For the counter of a launch that failed, which may hold anything.
  void discard(uintptr_t address);

private:
  int allocateIfFull();

  const Driver &driver;
  std::mutex mutex;
  uintptr_t next = 0, end = 0;
  /// By a stream's id, which unlike its address is never reused.
  std::map<unsigned long long, uintptr_t> ofStream;
};

} // namespace fa4rt

#endif // FA4_LIB_RUNTIME_COUNTERS_H
