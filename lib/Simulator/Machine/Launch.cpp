//===- Launch.cpp - One run of a kernel over a grid -----------------------===//

#include "Machine/Launch.h"

#include "Checks/CheckedRun.h"
#include "Machine/Cluster.h"
#include "Machine/Scheduler.h"

#include <cfenv>
#include <numeric>
#include <sys/mman.h>

namespace fa4sim {
namespace {

/// The register files of a cluster's warps. PTX has thousands of virtual
/// registers and each warp role uses few of them, so pages are mapped only when
/// touched.
class RegisterPages {
public:
  explicit RegisterPages(size_t slots)
      : bytes((slots + 1) * sizeof(Lanes)),
        pages(mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)) {
    if (pages == MAP_FAILED)
      fail(Status::OutOfMemory, "cannot map ", bytes, " bytes of registers");
  }
  RegisterPages(const RegisterPages &) = delete;
  RegisterPages &operator=(const RegisterPages &) = delete;
  ~RegisterPages() { munmap(pages, bytes); }

  Lanes *data() const { return static_cast<Lanes *>(pages); }

private:
  size_t bytes;
  void *pages;
};

/// Shields a kernel from the caller's rounding mode and flush-to-zero flags.
class DefaultFloatEnvironment {
public:
  DefaultFloatEnvironment() {
    std::fegetenv(&saved);
    std::fesetenv(FE_DFL_ENV);
  }
  DefaultFloatEnvironment(const DefaultFloatEnvironment &) = delete;
  DefaultFloatEnvironment &operator=(const DefaultFloatEnvironment &) = delete;
  ~DefaultFloatEnvironment() { std::fesetenv(&saved); }

private:
  std::fenv_t saved{};
};

} // namespace

Dim3 coordinatesOf(uint64_t number, const Dim3 &extent) {
  return {static_cast<uint32_t>(number % extent[0]),
          static_cast<uint32_t>(number / extent[0] % extent[1]),
          static_cast<uint32_t>(number / extent[0] / extent[1])};
}

void runClusters(Launch &launch, uint64_t first, uint64_t end,
                 Observer *observer) {
  const Kernel &kernel = launch.kernel;
  DefaultFloatEnvironment environment;
  RegisterPages registers(volume(launch.cluster) * launch.warpsPerCta() *
                          kernel.slotNames.size());
  std::vector<uint64_t> executions(kernel.instructions.size());
  Random seeds(launch.settings.seed);

  for (uint64_t number = first; number < end; ++number) {
    Cluster cluster(launch, coordinatesOf(number, launch.clusterGrid()),
                    seeds.next(), registers.data());
    cluster.observers.add(observer);
    try {
      if (launch.settings.checks)
        runChecked(cluster, executions);
      else
        runCluster(cluster, executions);
    } catch (const Failure &failure) {
      fail(failure.status, "kernel '", kernel.name, "', ",
           cluster.ctas.size() > 1 ? "cluster (" : "CTA (", cluster.index[0],
           ", ", cluster.index[1], ", ", cluster.index[2], "), seed ",
           launch.settings.seed, ": ", failure.what());
    }
  }

  for (size_t pc = 0; pc < executions.size(); ++pc)
    if (executions[pc] && !kernel.instructions[pc].opcode.empty())
      launch.counters.opcodes[std::string(kernel.instructions[pc].opcode)] +=
          executions[pc];
}

} // namespace fa4sim
