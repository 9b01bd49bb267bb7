//===- Hazard.h - The rules that a kernel can break -----------------------===//

#ifndef FA4_SIMULATOR_MACHINE_HAZARD_H
#define FA4_SIMULATOR_MACHINE_HAZARD_H

#include <cstdint>
#include <initializer_list>
#include <map>
#include <string>
#include <string_view>

namespace fa4sim {

/// docs/simulator.md says what each means.
enum class Rule : uint8_t {
  Race,
  EarlyRead,
  OperandOverwrite,
  ProxyFence,
  Tcgen05Wait,
  Tcgen05Fence,
  Tcgen05LoadUse,
  CommitOrder,
  RegisterInFlight,
  WgmmaFence,
  Uninitialized,
  PhaseOverrun,
  BarrierCount,
  MBarrierLifetime,
  ExitInFlight,
  TensorLeak,
  ScaleCopies,
  Setmaxnreg,
};

std::string_view nameOf(Rule rule);

class RuleSet {
public:
  constexpr RuleSet(std::initializer_list<Rule> rules = {}) {
    for (Rule rule : rules)
      insert(rule);
  }
  /// Reads names separated by commas, or "all". Fails on an unknown one.
  static RuleSet parse(std::string_view names);

  constexpr void insert(Rule rule) { bits |= 1U << unsigned(rule); }
  bool contains(Rule rule) const { return bits >> unsigned(rule) & 1; }

private:
  uint32_t bits = 0;
};

/// Kernels that ship break these, and hardware forgives them.
inline constexpr RuleSet harmlessRules = {
    Rule::Tcgen05Fence, Rule::Tcgen05LoadUse, Rule::CommitOrder};

/// The first message for each rule and PTX line.
using Warnings = std::map<std::pair<Rule, unsigned>, std::string>;

} // namespace fa4sim

#endif // FA4_SIMULATOR_MACHINE_HAZARD_H
