//===- Log.h - The estimates of launches, as JSON -------------------------===//

#ifndef FA4_SIMULATOR_TIMING_LOG_H
#define FA4_SIMULATOR_TIMING_LOG_H

#include "Timing/Estimate.h"
#include "Timing/Json.h"

namespace fa4sim::timing {

/// Keeps only text, since a kernel may be unloaded before anyone asks.
class Log {
public:
  void add(const Launch &launch, const Estimate &estimate);

  /// As fa4-c/Timing.h describes them.
  std::string report() const { return reports.str(); }
  std::string trace() const;

private:
  JsonArray reports, events;
  /// Each CTA is a process of the trace.
  unsigned processes = 0;
};

} // namespace fa4sim::timing

#endif // FA4_SIMULATOR_TIMING_LOG_H
