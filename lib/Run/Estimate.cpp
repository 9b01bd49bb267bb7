// Prints the simulator's estimate of time.

#include "Estimate.h"

#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"

using namespace llvm;

namespace {
struct Stall {
  int64_t line, clocks;
  std::string cause;
};

struct Warp {
  int64_t registers;
  /// Longest first.
  std::vector<Stall> stalls;
};

struct Launch {
  std::string kernel;
  int64_t sms, ctas, timedCtas, clocks;
  int64_t sharedBytes, tensorColumns, ctaClocks;
  std::map<std::string, double> busy;
  std::vector<Warp> warps;
};

bool fromJSON(const json::Value &value, Stall &stall, json::Path path) {
  json::ObjectMapper object(value, path);
  return object && object.map("line", stall.line) &&
         object.map("estimated_clocks", stall.clocks) &&
         object.map("for", stall.cause);
}

bool fromJSON(const json::Value &value, Warp &warp, json::Path path) {
  json::ObjectMapper object(value, path);
  return object && object.map("registers", warp.registers) &&
         object.map("stalls", warp.stalls);
}

bool fromJSON(const json::Value &value, Launch &launch, json::Path path) {
  json::ObjectMapper object(value, path);
  return object && object.map("kernel", launch.kernel) &&
         object.map("sms", launch.sms) && object.map("ctas", launch.ctas) &&
         object.map("timed_ctas", launch.timedCtas) &&
         object.map("estimated_clocks", launch.clocks) &&
         object.map("shared_bytes", launch.sharedBytes) &&
         object.map("tensor_columns", launch.tensorColumns) &&
         object.map("estimated_cta_clocks", launch.ctaClocks) &&
         object.map("estimated_busy", launch.busy) &&
         object.map("warps", launch.warps);
}
} // namespace

/// Prints one line for each run of neighbouring warps with equal `keyOf`.
template <typename Key, typename Describe>
static void printWarps(ArrayRef<Warp> warps, Key keyOf, Describe describe,
                       raw_ostream &os) {
  for (size_t first = 0, count; first < warps.size(); first += count) {
    auto isAlike = [&](const Warp &warp) {
      return keyOf(warp) == keyOf(warps[first]);
    };
    count = warps.drop_front(first).take_while(isAlike).size();
    std::string name = count == 1
                           ? formatv("warp {0}", first).str()
                           : formatv("warps {0}-{1}", first, first + count - 1);
    os << formatv("    {0,-14} {1}\n", name, describe(warps[first]));
  }
}

static void printResources(const Launch &launch, raw_ostream &os) {
  os << formatv("  shared memory: {0} bytes\n  tensor memory: {1} columns\n"
                "  registers per thread:\n",
                launch.sharedBytes, launch.tensorColumns);
  printWarps(
      launch.warps, [](const Warp &warp) { return warp.registers; },
      [](const Warp &warp) {
        return warp.registers ? std::to_string(warp.registers)
                              : "as ptxas chooses";
      },
      os);
}

static void printBusyShares(const Launch &launch, raw_ostream &os) {
  static constexpr std::pair<const char *, const char *> kUnits[] = {
      {"tensor", "tensor"},    {"mufu", "MUFU"},
      {"fma", "FMA"},          {"alu", "ALU"},
      {"copy", "copy"},        {"shared_memory", "shared memory"},
      {"issue", "issue slots"}};
  os << formatv("  estimated busy share of the first CTA's {0} clocks:\n",
                launch.ctaClocks);
  for (auto [key, name] : kUnits)
    if (auto share = launch.busy.find(key); share != launch.busy.end())
      os << formatv("    {0,-14} {1:P0}\n", name, share->second);
}

static void printStalls(const Launch &launch, raw_ostream &os) {
  os << "  estimated longest stall:\n";
  printWarps(
      launch.warps,
      [](const Warp &warp) {
        return warp.stalls.empty() ? 0 : warp.stalls.front().line;
      },
      [&](const Warp &warp) -> std::string {
        if (warp.stalls.empty())
          return "none";
        const Stall &stall = warp.stalls.front();
        return formatv("{0:P0} at PTX line {1}, for {2}",
                       double(stall.clocks) / double(launch.ctaClocks),
                       stall.line, stall.cause);
      },
      os);
}

namespace mlir::fa4 {
Error printEstimate(StringRef report, raw_ostream &os) {
  auto launches = json::parse<std::vector<Launch>>(report, "the estimate");
  if (!launches)
    return launches.takeError();
  if (launches->empty())
    os << "no kernel was launched\n";
  for (const Launch &launch : *launches) {
    os << formatv("kernel {0}: an estimated {1} clocks on {2} SMs, from {3} of "
                  "{4} CTAs\n",
                  launch.kernel, launch.clocks, launch.sms, launch.timedCtas,
                  launch.ctas);
    printResources(launch, os);
    printBusyShares(launch, os);
    printStalls(launch, os);
  }
  return Error::success();
}
} // namespace mlir::fa4
