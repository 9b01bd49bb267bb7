//===- Lexer.h - Splits PTX text into tokens ------------------------------===//

#ifndef FA4_SIMULATOR_PTX_LEXER_H
#define FA4_SIMULATOR_PTX_LEXER_H

#include "Support/Failure.h"

#include <string_view>

namespace fa4sim::ptx {

struct Token {
  enum class Kind : uint8_t { End, Word, Directive, Number, String, Symbol };

  Kind kind = Kind::End;
  std::string_view text;
  unsigned line = 1;
};

/// A stream of tokens with one of lookahead. An opcode with all its modifiers
/// is a single word.
class Lexer {
public:
  explicit Lexer(std::string_view text) : rest(text) { take(); }

  const Token &peek() const { return current; }
  Token take();

  /// Takes the next token if it is spelled `text`.
  bool accept(std::string_view text);
  void expect(std::string_view text);
  Token expect(Token::Kind kind, std::string_view what);

  /// Fails, saying that `what` should have come next.
  [[noreturn]] void expected(std::string_view what) const;

private:
  void skipBlanksAndComments();
  void advance(size_t length);
  Token scan();

  std::string_view rest;
  unsigned line = 1;
  Token current;
};

} // namespace fa4sim::ptx

#endif // FA4_SIMULATOR_PTX_LEXER_H
