//===- Module.cpp - A loaded module ---------------------------------------===//

#include "Driver/Module.h"

#include "Instructions/Decoder.h"

namespace fa4sim {
namespace {

constexpr uint32_t maxParameterBytes = 32764, maxLocalBytes = 512 * 1024;

/// Places variables one after another in a state space.
struct Allocator {
  uint64_t place(uint64_t bytes, uint64_t alignment) {
    uint64_t address = (end + alignment - 1) / alignment * alignment;
    end = address + bytes;
    return address;
  }

  uint64_t end = 0;
};

/// Gives addresses to the parameters and the shared and local variables.
void layOutVariables(const ptx::Entry &entry, KernelContext &context) {
  const std::vector<ptx::Variable> &variables = context.module.variables;
  Kernel &kernel = context.kernel;
  Allocator parameters, local, shared{reservedSharedBytes};
  auto place = [&](Allocator &allocator, uint32_t index) {
    return context.addresses[index] = allocator.place(
               variables[index].bytes, variables[index].alignment);
  };
  for (uint32_t index : entry.parameters)
    kernel.parameters.push_back(
        {static_cast<uint32_t>(place(parameters, index)),
         variables[index].bytes});

  std::set<uint32_t> used(entry.usedVariables.begin(),
                          entry.usedVariables.end());
  uint32_t dynamicAlignment = 16;
  for (uint32_t index : used) {
    if (variables[index].isExtern)
      dynamicAlignment = std::max(dynamicAlignment, variables[index].alignment);
    else if (variables[index].space == Space::Shared)
      place(shared, index);
    else if (variables[index].space == Space::Local)
      place(local, index);
  }

  auto checkSize = [&](uint64_t bytes, uint32_t limit, std::string_view what) {
    if (bytes > limit)
      failAtLine(entry.line, "kernel '", entry.name, "' has ", bytes,
                 " bytes of ", what, ", and the limit is ", limit);
  };
  checkSize(parameters.end, maxParameterBytes, "parameters");
  checkSize(local.end, maxLocalBytes, "local memory");
  checkSize(shared.end - reservedSharedBytes, maxSharedBytes,
            "static shared memory");
  kernel.parameterBytes = parameters.end;
  kernel.localBytes = local.end;

  // All external arrays name the same dynamic memory.
  kernel.dynamicSharedBase = shared.place(0, dynamicAlignment);
  for (uint32_t index : used)
    if (variables[index].isExtern)
      context.addresses[index] = kernel.dynamicSharedBase;
  kernel.dynamicSharedLimit =
      defaultSharedBytes -
      std::min(kernel.staticSharedBytes(), defaultSharedBytes);
}

/// The register count that ptxas derives from the tuning directives, or 0.
uint32_t findEntryRegisters(const ptx::Entry &entry) {
  std::optional<Dim3> threads =
      entry.requiredThreads ? entry.requiredThreads : entry.maxThreads;
  if (!threads || !entry.minCtasPerSm)
    return (std::min(entry.maxRegisters, 256U) + 7) / 8 * 8;
  constexpr uint64_t groupSize = uint64_t{warpSize} * warpsPerWarpgroup;
  uint64_t warps = (volume(*threads) + warpSize - 1) / warpSize;
  uint64_t groups =
      (warps * entry.minCtasPerSm + warpsPerWarpgroup - 1) / warpsPerWarpgroup;
  uint64_t fitting = registersPerSm / (groups * groupSize) / 8 * 8;
  uint64_t limit = entry.maxRegisters ? (entry.maxRegisters + 7) / 8 * 8 : 256;
  return std::min({fitting, limit, uint64_t{256}});
}

Kernel decodeKernel(const ptx::Module &module, const ptx::Entry &entry,
                    const std::vector<uint64_t> &globalAddresses) {
  Kernel kernel;
  kernel.name = entry.name;
  kernel.slotNames = entry.slotNames;
  kernel.requiredThreads = entry.requiredThreads;
  kernel.maxThreads = entry.maxThreads;
  kernel.entryRegisters = findEntryRegisters(entry);

  KernelContext context{module, kernel, globalAddresses};
  layOutVariables(entry, context);
  kernel.instructions.reserve(entry.statements.size() + 1);
  for (const ptx::Statement &statement : entry.statements)
    kernel.instructions.push_back(Decoder(context, statement).decode());
  // Running off the end of a kernel exits.
  kernel.instructions.emplace_back().control = Instruction::Control::Exit;
  findReconvergencePoints(kernel.instructions);
  return kernel;
}

} // namespace

Module::Module(std::string source, const Chip &chip, GlobalMemory &global)
    : chip(chip), text(std::move(source)) {
  ptx::Module module = ptx::parseModule(text);
  if (!module.target.runsOn(chip))
    fail(Status::NoBinaryForGpu, "PTX line ", module.targetLine, ": target ",
         module.targetName, " does not run on ", chip.name);

  std::vector<uint64_t> addresses(module.variables.size());
  for (size_t index = 0; index < addresses.size(); ++index) {
    const ptx::Variable &variable = module.variables[index];
    if (variable.space != Space::Global)
      continue;
    DeviceBuffer &buffer =
        variables.emplace_back(global, variable.bytes, variable.alignment);
    std::fill_n(buffer.data(), variable.bytes, 0);
    std::ranges::copy(variable.initializer, buffer.data());
    addresses[index] = buffer.address();
  }
  kernels.reserve(module.entries.size());
  for (const ptx::Entry &entry : module.entries)
    kernels.push_back(decodeKernel(module, entry, addresses));
}

} // namespace fa4sim
