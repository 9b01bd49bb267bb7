//===- Hazard.cpp - The rules that a kernel can break ---------------------===//

#include "Machine/Hazard.h"

#include "Support/Failure.h"

#include <algorithm>
#include <array>

namespace fa4sim {

constexpr auto ruleNames = std::to_array<std::string_view>({
    "race",
    "early-read",
    "operand-overwrite",
    "proxy-fence",
    "tcgen05-wait",
    "tcgen05-fence",
    "tcgen05-load-use",
    "commit-order",
    "register-in-flight",
    "wgmma-fence",
    "uninitialized",
    "phase-overrun",
    "barrier-count",
    "mbarrier-lifetime",
    "exit-in-flight",
    "tensor-leak",
    "scale-copies",
    "setmaxnreg",
});
static_assert(ruleNames.size() == size_t(Rule::Setmaxnreg) + 1);

std::string_view nameOf(Rule rule) { return ruleNames[size_t(rule)]; }

static Rule findRule(std::string_view name) {
  const auto *found = std::ranges::find(ruleNames, name);
  if (found != ruleNames.end())
    return static_cast<Rule>(found - ruleNames.begin());
  std::string known = "all";
  for (std::string_view ruleName : ruleNames)
    known += concat(", ", ruleName);
  fail(Status::InvalidValue, "there is no rule '", name, "'; choose from ",
       known);
}

RuleSet RuleSet::parse(std::string_view names) {
  RuleSet rules;
  while (!names.empty()) {
    std::string_view name = names.substr(0, names.find(','));
    names.remove_prefix(std::min(name.size() + 1, names.size()));
    if (name == "all")
      rules.bits = ~uint32_t{0};
    else
      rules.insert(findRule(name));
  }
  return rules;
}

} // namespace fa4sim
