//===- Inliner.cpp - Replaces calls with the functions' bodies ------------===//
//
// A function's registers and local variables exist once in the kernel, which is
// enough without recursion. Its parameters become the caller's own variables.
//
//===----------------------------------------------------------------------===//

#include "Ptx/Inliner.h"

#include "Support/Failure.h"

#include <algorithm>

namespace fa4sim::ptx {
namespace {

using Kind = Operand::Kind;

constexpr size_t maxDepth = 32, maxCopiedOperands = 1 << 20;

/// Visits the operands and what they contain.
template <typename Visit>
void forEachOperand(std::vector<Operand> &operands, const Visit &visit) {
  for (Operand &operand : operands) {
    visit(operand);
    forEachOperand(operand.elements, visit);
  }
}

class Inliner {
public:
  Inliner(Entry &kernel, const Functions &functions,
          const std::vector<Variable> &variables)
      : kernel(kernel), functions(functions), variables(variables) {}

  void run() {
    Entry original;
    original.statements.swap(kernel.statements);
    append(original, {}, 0);
  }

private:
  /// Where the names of one copy of a function lead.
  struct Frame {
    uint32_t firstSlot = 0;
    std::map<uint32_t, uint32_t> arguments;
  };

  void append(const Entry &body, const Frame &frame, size_t depth);
  void appendCall(const Statement &call, size_t depth);
  void rename(Statement &statement, const Frame &frame, size_t depth);
  Frame enter(const Statement &call, const Entry &function);

  Entry &kernel;
  const Functions &functions;
  const std::vector<Variable> &variables;
  std::map<const Entry *, uint32_t> firstSlots;
  size_t copiedOperands = 0;
};

void turnIntoBranch(Statement &statement, size_t target) {
  statement.opcode = "bra";
  statement.operands.assign(1, Operand());
  statement.operands[0].kind = Kind::Label;
  statement.operands[0].index = target;
}

void Inliner::append(const Entry &body, const Frame &frame, size_t depth) {
  // Where each statement went, and those whose labels still count in `body`.
  std::vector<size_t> positions, copies;
  auto copy = [&](Statement statement) {
    copies.push_back(kernel.statements.size());
    kernel.statements.push_back(std::move(statement));
  };
  for (Statement statement : body.statements) {
    positions.push_back(kernel.statements.size());
    rename(statement, frame, depth);
    if (depth > 0 &&
        (statement.opcode == "ret" || statement.opcode == "ret.uni"))
      turnIntoBranch(statement, body.statements.size());
    if (!isCall(statement.opcode)) {
      copy(std::move(statement));
      continue;
    }
    if (statement.guard) {
      Statement skip = statement;
      skip.guard->negated = !statement.guard->negated;
      turnIntoBranch(skip, positions.size());
      copy(std::move(skip));
    }
    appendCall(statement, depth);
  }
  positions.push_back(kernel.statements.size());
  for (size_t index : copies)
    forEachOperand(kernel.statements[index].operands, [&](Operand &operand) {
      if (operand.kind == Kind::Label)
        operand.index = positions[operand.index];
    });
}

void Inliner::appendCall(const Statement &call, size_t depth) {
  std::string_view name = call.operands[0].name;
  auto function = functions.find(name);
  if (function == functions.end())
    failAtLine(call.line, "nothing defines the function '", name, "'");
  if (depth == maxDepth)
    failAtLine(call.line, "calls nest deeper than ", maxDepth,
               "; recursion is not simulated");
  append(function->second, enter(call, function->second), depth + 1);
}

void Inliner::rename(Statement &statement, const Frame &frame, size_t depth) {
  if (depth == 0)
    return;
  auto renameOne = [&](Operand &operand) {
    ++copiedOperands;
    if (operand.kind == Kind::Register)
      operand.index += frame.firstSlot;
    else if (operand.kind == Kind::Variable &&
             frame.arguments.contains(operand.index))
      operand.index = frame.arguments.at(operand.index);
  };
  if (statement.guard)
    renameOne(*statement.guard);
  forEachOperand(statement.operands, renameOne);
  if (++copiedOperands > maxCopiedOperands)
    failAtLine(kernel.line, "kernel '", kernel.name,
               "' is too large once its calls are inlined");
}

Inliner::Frame Inliner::enter(const Statement &call, const Entry &function) {
  auto [slot, isNew] =
      firstSlots.try_emplace(&function, kernel.slotNames.size());
  if (isNew) {
    std::ranges::copy(function.slotNames, std::back_inserter(kernel.slotNames));
    std::ranges::copy(function.usedVariables,
                      std::back_inserter(kernel.usedVariables));
  }
  if (call.operands.size() != 1 + function.parameters.size())
    failAtLine(call.line, "'", function.name, "' has ",
               function.parameters.size(), " results and parameters, got ",
               call.operands.size() - 1);
  Frame frame{slot->second, {}};
  for (size_t index = 1; uint32_t parameter : function.parameters) {
    const Operand &argument = call.operands[index++];
    if (argument.kind != Kind::Variable ||
        !variables[argument.index].isArgument ||
        variables[argument.index].bytes != variables[parameter].bytes)
      failAtLine(call.line, "'", variables[parameter].name,
                 "' needs a .param variable of ", variables[parameter].bytes,
                 " bytes");
    frame.arguments[parameter] = argument.index;
  }
  return frame;
}

} // namespace

void inlineCalls(Entry &kernel, const Functions &functions,
                 const std::vector<Variable> &variables) {
  if (std::ranges::any_of(kernel.statements, isCall, &Statement::opcode))
    Inliner(kernel, functions, variables).run();
}

} // namespace fa4sim::ptx
