//===- Syntax.h - A parsed PTX module -------------------------------------===//
//
// Names are already resolved here; what an opcode means is not.
//
//===----------------------------------------------------------------------===//

#ifndef FA4_SIMULATOR_PTX_SYNTAX_H
#define FA4_SIMULATOR_PTX_SYNTAX_H

#include "Support/Chip.h"

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace fa4sim {

enum class Space : uint8_t { Generic, Global, Shared, Local, Param };

/// Index of 32 bits per lane in a warp's register file. A 64-bit register takes
/// two consecutive slots, low half first.
using Slot = uint32_t;

using Dim3 = std::array<uint32_t, 3>;

inline uint64_t volume(const Dim3 &extent) {
  return uint64_t{extent[0]} * extent[1] * extent[2];
}

struct Type {
  enum Kind : uint8_t {
    Predicate,
    Bits,
    Unsigned,
    Signed,
    Float,
    Half,
    BFloat,
    E5M2,
    E4M3,
    E2M1,
    UE8M0,
  };

  /// Looks up a name such as "bf16x2".
  static std::optional<Type> parse(std::string_view name);

  bool isInteger() const {
    return kind == Bits || kind == Unsigned || kind == Signed;
  }
  bool isHalfPrecision() const { return kind == Half || kind == BFloat; }

  Kind kind;
  /// The width of the whole value, both elements of a pair included.
  uint8_t bits;
  bool isPair = false;
};

namespace ptx {

struct Operand {
  enum class Kind : uint8_t {
    Register, ///< `index` is the slot.
    Integer,  ///< `value` holds it.
    Single,   ///< `value` holds the bits of a float.
    Double,   ///< `value` holds the bits of a double.
    Variable, ///< Module::variables[index], plus the offset `value`.
    Label,    ///< `index` is the statement it precedes.
    Special,  ///< An undeclared `name`, such as %tid.x.
    Sink,     ///< _
    Vector,   ///< {a, b, ...}, or the labels of a .branchtargets
    Pair,     ///< a|b
    Address,  ///< [elements[0] + value] or [elements[0], elements[1]]
  };

  Kind kind = Kind::Sink;
  bool negated = false;
  /// The declared width of a register; 1 for predicates.
  uint8_t bits = 0;
  uint32_t index = 0;
  uint64_t value = 0;
  std::string_view name;
  std::vector<Operand> elements;
};

struct Statement {
  unsigned line = 0;
  /// From the latest .loc directive; the line is 0 without one.
  unsigned sourceFile = 0, sourceLine = 0;
  std::optional<Operand> guard;
  std::string_view opcode;
  std::vector<Operand> operands;
};

struct Variable {
  std::string_view name;
  Space space = Space::Global;
  bool isExtern = false;
  /// A .param that belongs to a call. It lives in local memory.
  bool isArgument = false;
  uint32_t alignment = 1;
  uint32_t bytes = 0;
  std::vector<uint8_t> initializer;
};

struct Entry {
  std::string_view name;
  unsigned line = 0;
  /// Indices into Module::variables.
  std::vector<uint32_t> parameters, usedVariables;
  std::optional<Dim3> requiredThreads, maxThreads;
  uint32_t minCtasPerSm = 0, maxRegisters = 0;
  std::optional<Dim3> requiredCluster;
  std::optional<uint32_t> maxClusterSize;
  bool needsCluster = false;
  /// The name of the register in each slot.
  std::vector<std::string_view> slotNames;
  std::vector<Statement> statements;
};

/// Refers to the text that it was parsed from.
struct Module {
  Target target;
  std::string_view targetName;
  unsigned targetLine = 0;
  std::map<unsigned, std::string_view> sourceFiles;
  std::vector<Variable> variables;
  std::vector<Entry> entries;
};

/// Fails with the line of the first error.
Module parseModule(std::string_view text);

} // namespace ptx
} // namespace fa4sim

#endif // FA4_SIMULATOR_PTX_SYNTAX_H
