//===- Scopes.cpp - Names declared in nested blocks -----------------------===//

#include "Ptx/Scopes.h"

#include <charconv>

namespace fa4sim::ptx {
namespace {

constexpr Slot unassigned = ~Slot{0};

Operand makeRegister(uint8_t bits) {
  Operand operand;
  operand.kind = Operand::Kind::Register;
  operand.bits = bits;
  operand.index = unassigned;
  return operand;
}

} // namespace

void Scopes::open() {
  scopes.push_back({innermost, depth() + 1, {}, {}});
  innermost = scopes.size() - 1;
}

bool Scopes::declare(std::string_view name, const Operand &meaning) {
  return scopes[innermost].names.emplace(name, meaning).second;
}

bool Scopes::declareRegister(std::string_view name, uint8_t bits) {
  return declare(name, makeRegister(bits));
}

bool Scopes::declareRegisters(std::string_view prefix, uint64_t count,
                              uint8_t bits) {
  RegisterRange range{count, bits};
  return scopes[innermost].ranges.emplace(prefix, range).second;
}

Operand *Scopes::find(Scope &scope, std::string_view name) {
  if (auto found = scope.names.find(name); found != scope.names.end())
    return &found->second;

  size_t prefixLength = name.find_last_not_of("0123456789") + 1;
  auto range = scope.ranges.find(name.substr(0, prefixLength));
  uint64_t number = 0;
  auto parsed = std::from_chars(name.data() + prefixLength,
                                name.data() + name.size(), number);
  if (range == scope.ranges.end() || parsed.ec != std::errc() ||
      number >= range->second.count)
    return nullptr;
  return &(scope.names[name] = makeRegister(range->second.bits));
}

std::optional<Operand> Scopes::lookUp(std::string_view name, Id from,
                                      Entry &entry) {
  Operand *found = find(scopes[from], name);
  while (!found && from != 0) {
    from = scopes[from].parent;
    found = find(scopes[from], name);
  }
  if (!found)
    return std::nullopt;
  found->name = name;
  if (found->kind == Operand::Kind::Register && found->index == unassigned) {
    found->index = entry.slotNames.size();
    entry.slotNames.insert(entry.slotNames.end(), found->bits == 64 ? 2 : 1,
                           name);
  }
  return *found;
}

} // namespace fa4sim::ptx
