//===- Scopes.h - Names declared in nested blocks -------------------------===//

#ifndef FA4_SIMULATOR_PTX_SCOPES_H
#define FA4_SIMULATOR_PTX_SCOPES_H

#include "Ptx/Syntax.h"

#include <unordered_map>

namespace fa4sim::ptx {

/// The symbol table. Scopes outlive their closing brace, because a label may be
/// used before its definition and is therefore looked up last.
class Scopes {
public:
  using Id = size_t;

  Scopes() : scopes(1) {}

  void open();
  void close() { innermost = scopes[innermost].parent; }
  Id current() const { return innermost; }
  unsigned depth() const { return scopes[innermost].depth; }

  /// These return false if the scope already declares the name.
  bool declare(std::string_view name, const Operand &meaning);
  bool declareRegister(std::string_view name, uint8_t bits);
  /// Declares prefix0 to prefix<count - 1>.
  bool declareRegisters(std::string_view prefix, uint64_t count, uint8_t bits);

  /// Finds what `name` means in scope `from`. A register gets its slots in
  /// `entry` on first use, so unused ones cost nothing.
  std::optional<Operand> lookUp(std::string_view name, Id from, Entry &entry);

private:
  struct RegisterRange {
    uint64_t count;
    uint8_t bits;
  };
  struct Scope {
    Id parent = 0;
    unsigned depth = 0;
    std::unordered_map<std::string_view, Operand> names;
    std::unordered_map<std::string_view, RegisterRange> ranges;
  };

  static Operand *find(Scope &scope, std::string_view name);

  std::vector<Scope> scopes;
  Id innermost = 0;
};

} // namespace fa4sim::ptx

#endif // FA4_SIMULATOR_PTX_SCOPES_H
