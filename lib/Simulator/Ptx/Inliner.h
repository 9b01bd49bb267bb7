//===- Inliner.h - Replaces calls with the functions' bodies --------------===//

#ifndef FA4_SIMULATOR_PTX_INLINER_H
#define FA4_SIMULATOR_PTX_INLINER_H

#include "Ptx/Syntax.h"

namespace fa4sim::ptx {

/// The bodies of a module's .func directives. Results count as parameters, and
/// come first.
using Functions = std::map<std::string_view, Entry>;

/// A call's operands are the function's name, its results and its arguments.
inline bool isCall(std::string_view opcode) {
  return opcode == "call" || opcode == "call.uni";
}

/// Leaves `kernel` without calls, so that the machine needs no stack. Fails on
/// recursion.
void inlineCalls(Entry &kernel, const Functions &functions,
                 const std::vector<Variable> &variables);

} // namespace fa4sim::ptx

#endif // FA4_SIMULATOR_PTX_INLINER_H
