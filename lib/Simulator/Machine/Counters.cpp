//===- Counters.cpp - What kernels have executed --------------------------===//

#include "Machine/Counters.h"

namespace fa4sim {

std::map<std::string, uint64_t> ModeCounts::byName() const {
  std::map<std::string, uint64_t> uses;
  for (const auto &[pieces, mode] : modes)
    uses[mode.name] += mode.uses;
  return uses;
}

std::string Counters::toJson() const {
  std::string json;
  // No name needs escaping: the lexer allows no quote or backslash in opcodes.
  auto add = [&json](std::string_view name, uint64_t count) {
    json += concat(json.empty() ? "{\"" : ", \"", name, "\": ", count);
  };
  add("launches", launches);
  add("mma_flops", mmaFlops);
  add("tma_bytes_loaded", tmaBytesLoaded);
  add("tma_bytes_stored", tmaBytesStored);
  add("bytes_to_device", bytesToDevice);
  add("bytes_to_host", bytesToHost);
  add("host_waits", hostWaits);
  add("vote_any_true", voteAnyTrue);
  add("vote_any_false", voteAnyFalse);
  add("ex2_under_other_mma", ex2UnderOtherMma);
  for (const auto &[opcode, count] : opcodes)
    add("op:" + opcode, count);
  for (const auto &[name, count] : modes.byName())
    add("mode:" + name, count);
  return json + "}";
}

} // namespace fa4sim
