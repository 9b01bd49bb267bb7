// Measures how deeply MLIR text nests, without parsing it.

#include "Nesting.h"

#include "llvm/ADT/SmallVector.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"

using namespace llvm;

static bool isNameCharacter(char c) {
  return isAlnum(c) || StringRef("_$.-").contains(c);
}

/// The length of the token that `text` starts with. Only the tokens that hide
/// or resemble brackets, and alias names, are longer than one character.
static size_t getTokenLength(StringRef text) {
  if (text.starts_with("//"))
    return text.find_first_of("\r\n");
  if (text.starts_with("->") || text.starts_with("<=") ||
      text.starts_with(">="))
    return 2;
  if (text.front() == '!' || text.front() == '#')
    return text.find_if_not(isNameCharacter, 1);
  if (text.front() != '"')
    return 1;
  size_t end = 1;
  while (end < text.size() && text[end] != '"' && text[end] != '\n')
    end += text[end] == '\\' ? 2 : 1;
  return end + 1;
}

namespace {

class NestingTracker {
public:
  /// Takes the next token, which `rest` follows, and returns its depth.
  size_t advance(StringRef token, StringRef rest) {
    if (token == "\n" && open.empty() && definedDepth && hasBody)
      definedDepth = nullptr;
    if (isSpace(token.front()) || token.starts_with("//"))
      return 0;

    bool isAlias = token.front() == '!' || token.front() == '#';
    if (isAlias && open.empty() && rest.ltrim().starts_with("=")) {
      definedDepth = &aliasDepths[token];
      hasBody = false;
      return 0;
    }
    hasBody |= token != "=";
    minusSigns = token == "-" ? minusSigns + 1 : 0;
    if (token.size() == 1)
      matchBracket(token.front());

    size_t depth = open.size() + (minusSigns > 1 ? minusSigns : 0) +
                   (isAlias ? aliasDepths.lookup(token) : 0);
    if (definedDepth)
      *definedDepth = std::max(*definedDepth, depth);
    return depth;
  }

private:
  void matchBracket(char c) {
    if (StringRef("([{<").contains(c)) {
      open.push_back(c);
    } else if (c == '>' && !open.empty() && open.back() == '<') {
      open.pop_back();
    } else if (StringRef(")]}").contains(c)) {
      // A '<' that is still open here was a comparison.
      while (!open.empty() && open.pop_back_val() == '<')
        ;
    }
  }

  SmallVector<char> open;
  size_t minusSigns = 0;
  StringMap<size_t> aliasDepths;
  /// The depth of the alias being defined, which ends with its body's line.
  size_t *definedDepth = nullptr;
  bool hasBody = false;
};

} // namespace

std::optional<size_t> mlir::fa4::findExcessNesting(StringRef text,
                                                   size_t limit) {
  NestingTracker tracker;
  for (StringRef rest = text; !rest.empty();) {
    StringRef token = rest.take_front(getTokenLength(rest));
    rest = rest.drop_front(token.size());
    if (tracker.advance(token, rest) > limit)
      return token.data() - text.data();
  }
  return std::nullopt;
}
