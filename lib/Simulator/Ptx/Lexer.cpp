//===- Lexer.cpp - Splits PTX text into tokens ----------------------------===//

#include "Ptx/Lexer.h"

#include <algorithm>
#include <utility>

namespace fa4sim::ptx {
namespace {

bool isDigit(char c) { return c >= '0' && c <= '9'; }

bool isNameCharacter(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || isDigit(c) ||
         c == '_' || c == '$';
}

/// The length of the name that starts `text`, which may contain "::".
size_t nameLength(std::string_view text, bool includeDots) {
  size_t length = 1;
  while (length < text.size()) {
    if (isNameCharacter(text[length]) || (includeDots && text[length] == '.'))
      ++length;
    else if (text.substr(length).starts_with("::"))
      length += 2;
    else
      break;
  }
  return length;
}

size_t numberLength(std::string_view text) {
  size_t length = nameLength(text, /*includeDots=*/true);
  // The sign of a decimal exponent, as in 1.5e-3, belongs to the number.
  bool endsInExponent = text.find_first_not_of("0123456789.") == length - 1 &&
                        (text[length - 1] == 'e' || text[length - 1] == 'E');
  std::string_view tail = text.substr(length);
  if (endsInExponent && (tail.starts_with('-') || tail.starts_with('+')))
    length += nameLength(tail, /*includeDots=*/false);
  return length;
}

} // namespace

Token Lexer::take() { return std::exchange(current, scan()); }

bool Lexer::accept(std::string_view text) {
  if (current.text != text)
    return false;
  take();
  return true;
}

void Lexer::expect(std::string_view text) {
  if (!accept(text))
    expected(concat("'", text, "'"));
}

Token Lexer::expect(Token::Kind kind, std::string_view what) {
  if (current.kind != kind)
    expected(what);
  return take();
}

void Lexer::expected(std::string_view what) const {
  if (current.kind == Token::Kind::End)
    failAtLine(current.line, "expected ", what, ", got the end of the text");
  failAtLine(current.line, "expected ", what, ", got '", current.text, "'");
}

void Lexer::advance(size_t length) {
  std::string_view skipped = rest.substr(0, length);
  line += std::count(skipped.begin(), skipped.end(), '\n');
  rest.remove_prefix(skipped.size());
}

void Lexer::skipBlanksAndComments() {
  while (true) {
    advance(rest.find_first_not_of(" \t\r\n"));
    if (rest.starts_with("//")) {
      advance(rest.find('\n'));
    } else if (rest.starts_with("/*")) {
      size_t end = rest.find("*/", 2);
      if (end == std::string_view::npos)
        failAtLine(line, "the comment never ends");
      advance(end + 2);
    } else {
      return;
    }
  }
}

Token Lexer::scan() {
  skipBlanksAndComments();
  auto cut = [this](Token::Kind kind, size_t length) {
    Token token{kind, rest.substr(0, length), line};
    rest.remove_prefix(length);
    return token;
  };
  if (rest.empty())
    return cut(Token::Kind::End, 0);

  char first = rest.front();
  if (isDigit(first))
    return cut(Token::Kind::Number, numberLength(rest));
  if (isNameCharacter(first) || first == '%')
    return cut(Token::Kind::Word, nameLength(rest, /*includeDots=*/true));
  if (first == '.')
    return cut(Token::Kind::Directive, nameLength(rest, /*includeDots=*/false));
  if (first == '"') {
    size_t end = rest.find_first_of("\"\n", 1);
    if (end == std::string_view::npos || rest[end] != '"')
      failAtLine(line, "the string never ends");
    return cut(Token::Kind::String, end + 1);
  }
  if (first < '!' || first > '~')
    failAtLine(line, "unexpected byte ", hex(static_cast<uint8_t>(first)));
  return cut(Token::Kind::Symbol, 1);
}

} // namespace fa4sim::ptx
