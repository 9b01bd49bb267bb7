//===- LaunchConfig.cpp - The shape of a launch and its limits ------------===//

#include "Driver/LaunchConfig.h"

#include "Driver/Driver.h"

#include <algorithm>

namespace fa4sim {
namespace {

std::string describe(const Dim3 &extent) {
  return concat(extent[0], " x ", extent[1], " x ", extent[2]);
}

void checkExtent(const Dim3 &extent, const Dim3 &limit, std::string_view what) {
  for (unsigned axis = 0; axis < 3; ++axis)
    if (extent[axis] == 0 || extent[axis] > limit[axis])
      fail(Status::InvalidValue, "the ", what, " must be 1 x 1 x 1 to ",
           describe(limit), ", got ", describe(extent));
}

void checkCtas(const Kernel &kernel, const LaunchConfig &config) {
  checkExtent(config.grid, {INT32_MAX, 65535, 65535}, "grid");
  checkExtent(config.block, {1024, 1024, 64}, "block");
  uint64_t threads = volume(config.block);
  uint64_t limit =
      kernel.maxThreads ? volume(*kernel.maxThreads) : maxThreadsPerCta;
  if (threads > limit)
    fail(Status::InvalidValue, "kernel '", kernel.name, "' allows ", limit,
         " threads, got ", threads);
  if (kernel.requiredThreads && config.block != *kernel.requiredThreads)
    fail(Status::InvalidValue, "kernel '", kernel.name, "' needs a block of ",
         describe(*kernel.requiredThreads), ", got ", describe(config.block));
  if (threads * kernel.entryRegisters > registersPerSm)
    fail(Status::LaunchOutOfResources, threads, " threads of ",
         kernel.entryRegisters, " registers exceed the ", registersPerSm,
         " of an SM");
  if (config.sharedBytes > kernel.dynamicSharedLimit)
    fail(Status::InvalidValue, "kernel '", kernel.name, "' may have ",
         kernel.dynamicSharedLimit, " bytes of dynamic shared memory, got ",
         config.sharedBytes, "; cuFuncSetAttribute raises the limit");
}

/// The cluster that the attributes ask for. The others concern only speed.
std::optional<Dim3> findCluster(const LaunchConfig &config) {
  constexpr int clusterDimension = 4;
  std::optional<Dim3> cluster;
  for (unsigned index = 0; index < config.attributeCount; ++index) {
    const auto &[id, value] = (&dereference(config.attributes, "attrs"))[index];
    if (id == clusterDimension)
      cluster = {value[0], value[1], value[2]};
  }
  return cluster;
}

Dim3 checkCluster(const Kernel &kernel, const LaunchConfig &config) {
  auto refuse = [&](const auto &...pieces) {
    fail(Status::InvalidClusterSize, "kernel '", kernel.name, "' ", pieces...);
  };
  std::optional<Dim3> asked = findCluster(config);
  const std::optional<Dim3> &required = kernel.requiredCluster;
  if (asked && required && asked != required)
    refuse("needs a cluster of ", describe(*required), ", got ",
           describe(*asked));
  if (kernel.needsCluster && !asked && !required)
    refuse("must be launched with a cluster");

  Dim3 cluster = asked.value_or(required.value_or(Dim3{1, 1, 1}));
  uint32_t limit = std::min(kernel.allowsLargeCluster ? 16U : 8U,
                            kernel.maxClusterSize.value_or(16));
  if (std::ranges::max(cluster) > limit || volume(cluster) > limit ||
      volume(cluster) == 0)
    refuse("allows 1 to ", limit, " CTAs in a cluster, got ",
           describe(cluster));
  for (unsigned axis = 0; axis < 3; ++axis)
    if (config.grid[axis] % cluster[axis])
      refuse("has a grid of ", describe(config.grid), ", which clusters of ",
             describe(cluster), " do not divide");
  return cluster;
}

} // namespace

Dim3 checkLaunch(const Kernel &kernel, const LaunchConfig &config) {
  checkCtas(kernel, config);
  return checkCluster(kernel, config);
}

} // namespace fa4sim
