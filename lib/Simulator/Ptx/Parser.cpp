//===- Parser.cpp - Parses the text of a PTX module -----------------------===//

#include "Ptx/Inliner.h"
#include "Ptx/Lexer.h"
#include "Ptx/Scopes.h"
#include "Ptx/Syntax.h"

#include <algorithm>
#include <bit>
#include <charconv>

namespace fa4sim::ptx {
namespace {

using Kind = Operand::Kind;

constexpr unsigned maxNesting = 256;
constexpr uint64_t maxVariableBytes = 1 << 28;

Operand makeOperand(Kind kind, uint64_t value = 0) {
  Operand operand;
  operand.kind = kind;
  operand.value = value;
  return operand;
}

template <typename T, typename... Base>
T parseDigits(const Token &token, std::string_view digits, Base... base) {
  T value{};
  const char *end = digits.data() + digits.size();
  auto parsed = std::from_chars(&*digits.begin(), end, value, base...);
  if (parsed.ec != std::errc() || parsed.ptr != end)
    failAtLine(token.line, "malformed number '", token.text, "'");
  return value;
}

Operand parseNumber(const Token &token) {
  std::string_view text = token.text;
  if (text.ends_with('U'))
    text.remove_suffix(1);
  auto withRadix = [&](Kind kind, size_t prefixLength, int radix) {
    return makeOperand(
        kind, parseDigits<uint64_t>(token, text.substr(prefixLength), radix));
  };
  char marker = text.size() > 2 && text[0] == '0' ? text[1] : '\0';
  if ((marker == 'f' || marker == 'F') && text.size() == 10)
    return withRadix(Kind::Single, 2, 16);
  if ((marker == 'd' || marker == 'D') && text.size() == 18)
    return withRadix(Kind::Double, 2, 16);
  if (marker == 'x' || marker == 'X')
    return withRadix(Kind::Integer, 2, 16);
  if (marker == 'b' || marker == 'B')
    return withRadix(Kind::Integer, 2, 2);
  if (text.find_first_of(".eE") != std::string_view::npos)
    return makeOperand(Kind::Double, std::bit_cast<uint64_t>(
                                         parseDigits<double>(token, text)));
  return withRadix(Kind::Integer, 0, text[0] == '0' ? 8 : 10);
}

std::optional<Space> parseSpace(std::string_view directive) {
  if (directive == ".global" || directive == ".const")
    return Space::Global;
  if (directive == ".shared")
    return Space::Shared;
  if (directive == ".local")
    return Space::Local;
  return std::nullopt;
}

class Parser {
public:
  explicit Parser(std::string_view text) : lexer(text) {}

  Module parse() {
    parseHeader();
    while (lexer.peek().kind != Token::Kind::End)
      parseModuleItem();
    for (Entry &kernel : module.entries)
      inlineCalls(kernel, functions, module.variables);
    return std::move(module);
  }

private:
  // Module level.
  void parseHeader();
  void parseModuleItem();
  void parseSourceFile();
  void skipSection();
  void skipPragma();
  uint32_t parseVariable(Space space, bool isExtern);
  void parseInitializer(Variable &variable, unsigned elementBytes);

  // Kernels and functions.
  void parseEntry();
  void parseFunction();
  void beginEntry();
  void parseParameters(bool ofFunction);
  uint32_t parseArgumentVariable();
  void parseTuningDirective();
  void parseBody();
  void parseBodyDirective();
  void parseSourceLocation();
  void parseRegisters();
  void parseLabelOrStatement();
  void parseLabel(const Token &name);
  void resolveLabels();

  // Operands.
  Operand parseOperand();
  std::vector<Operand> parseCallOperands();
  Operand parseAddress();
  Operand parseList(std::string_view terminator);
  Operand parseScalar();
  Operand parseLiteral();
  uint64_t parseOffset();
  uint32_t parseCount();
  Dim3 parseExtent();
  Type parseType();

  Token expectName() { return lexer.expect(Token::Kind::Word, "a name"); }
  static void checkIsNew(bool isNew, const Token &name) {
    if (!isNew)
      failAtLine(name.line, "'", name.text, "' is declared twice");
  }

  Lexer lexer;
  Module module;
  Functions functions;
  Scopes scopes;
  Entry entry;
  /// The scope of each statement of `entry`.
  std::vector<Scopes::Id> statementScopes;
  unsigned sourceFile = 0, sourceLine = 0;
};

void Parser::parseHeader() {
  lexer.expect(".version");
  lexer.expect(Token::Kind::Number, "a version");
  lexer.expect(".target");
  Token name = expectName();
  std::optional<Target> target = Target::parse(name.text);
  if (!target)
    failAtLine(name.line, "unknown target '", name.text, "'");
  module.target = *target;
  module.targetName = name.text;
  module.targetLine = name.line;
  while (lexer.accept(","))
    expectName();
  lexer.expect(".address_size");
  lexer.expect("64");
}

void Parser::parseModuleItem() {
  bool isExtern = lexer.accept(".extern");
  if (!isExtern && !lexer.accept(".visible"))
    lexer.accept(".weak");

  Token directive = lexer.expect(Token::Kind::Directive, "a directive");
  if (directive.text == ".entry") {
    parseEntry();
  } else if (directive.text == ".func") {
    parseFunction();
  } else if (std::optional<Space> space = parseSpace(directive.text)) {
    parseVariable(*space, isExtern);
    lexer.expect(";");
  } else if (directive.text == ".file") {
    parseSourceFile();
  } else if (directive.text == ".section") {
    skipSection();
  } else if (directive.text == ".pragma") {
    skipPragma();
  } else {
    failAtLine(directive.line, "unsupported directive '", directive.text, "'");
  }
}

void Parser::parseSourceFile() {
  uint32_t index = parseCount();
  std::string_view path = lexer.expect(Token::Kind::String, "a path").text;
  module.sourceFiles[index] = path.substr(1, path.size() - 2);
  while (lexer.accept(","))
    lexer.expect(Token::Kind::Number, "a timestamp or a size");
}

void Parser::skipSection() {
  while (!lexer.accept("}"))
    if (lexer.take().kind == Token::Kind::End)
      lexer.expected("'}'");
}

void Parser::skipPragma() {
  do
    lexer.expect(Token::Kind::String, "a string");
  while (lexer.accept(","));
  lexer.expect(";");
}

uint32_t Parser::parseVariable(Space space, bool isExtern) {
  Variable variable;
  variable.space = space;
  variable.isExtern = isExtern;
  if (lexer.accept(".align"))
    variable.alignment = parseCount();
  unsigned elementBytes = std::max(parseType().bits / 8, 1);
  variable.alignment = std::max(variable.alignment, elementBytes);
  // These attributes describe what a pointer parameter points to.
  if (lexer.accept(".ptr")) {
    if (parseSpace(lexer.peek().text))
      lexer.take();
    if (lexer.accept(".align"))
      parseCount();
  }

  Token name = expectName();
  variable.name = name.text;
  uint64_t bytes = elementBytes;
  while (bytes <= maxVariableBytes && lexer.accept("[")) {
    bytes *= lexer.peek().text == "]" ? 0 : parseCount();
    lexer.expect("]");
  }
  if (bytes > maxVariableBytes)
    failAtLine(name.line, "'", name.text, "' is too large");
  if (!std::has_single_bit(variable.alignment) || variable.alignment > 1 << 16)
    failAtLine(name.line, "invalid alignment ", variable.alignment);
  if (isExtern && space != Space::Shared)
    failAtLine(name.line, "nothing defines the external '", name.text, "'");
  variable.bytes = bytes;
  if (space == Space::Global && lexer.accept("="))
    parseInitializer(variable, elementBytes);

  Operand meaning = makeOperand(Kind::Variable);
  meaning.index = module.variables.size();
  checkIsNew(scopes.declare(name.text, meaning), name);
  module.variables.push_back(std::move(variable));
  return meaning.index;
}

void Parser::parseInitializer(Variable &variable, unsigned elementBytes) {
  bool isList = lexer.accept("{");
  do {
    if (variable.initializer.size() + elementBytes > variable.bytes)
      lexer.expected("the end of the initializer");
    Operand element = parseLiteral();
    if (element.kind == Kind::Double && elementBytes == 4)
      element.value = std::bit_cast<uint32_t>(
          static_cast<float>(std::bit_cast<double>(element.value)));
    for (unsigned byte = 0; byte < elementBytes; ++byte)
      variable.initializer.push_back(element.value >> (8 * byte));
  } while (isList && lexer.accept(","));
  if (isList)
    lexer.expect("}");
}

void Parser::parseEntry() {
  Token name = expectName();
  checkIsNew(std::ranges::count(module.entries, name.text, &Entry::name) == 0,
             name);
  beginEntry();
  entry.name = name.text;
  entry.line = name.line;
  parseParameters(/*ofFunction=*/false);
  while (!lexer.accept("{"))
    parseTuningDirective();
  if (entry.requiredCluster && entry.maxClusterSize)
    failAtLine(name.line, ".reqnctapercluster excludes .maxclusterrank");
  parseBody();
  resolveLabels();
  module.entries.push_back(std::move(entry));
}

void Parser::parseFunction() {
  beginEntry();
  parseParameters(/*ofFunction=*/true);
  Token name = expectName();
  entry.name = name.text;
  parseParameters(/*ofFunction=*/true);
  lexer.accept(".noreturn");
  if (lexer.accept(";"))
    return scopes.close();
  lexer.expect("{");
  parseBody();
  resolveLabels();
  checkIsNew(functions.emplace(name.text, std::move(entry)).second, name);
}

void Parser::beginEntry() {
  entry = Entry();
  statementScopes.clear();
  sourceLine = 0;
  scopes.open();
}

void Parser::parseParameters(bool ofFunction) {
  if (!lexer.accept("(") || lexer.accept(")"))
    return;
  do {
    lexer.expect(".param");
    entry.parameters.push_back(ofFunction ? parseArgumentVariable()
                                          : parseVariable(Space::Param, false));
  } while (lexer.accept(","));
  lexer.expect(")");
}

uint32_t Parser::parseArgumentVariable() {
  uint32_t index = parseVariable(Space::Local, false);
  module.variables[index].isArgument = true;
  return index;
}

void Parser::parseTuningDirective() {
  Token directive = lexer.expect(Token::Kind::Directive, "'{'");
  if (directive.text == ".reqntid")
    entry.requiredThreads = parseExtent();
  else if (directive.text == ".maxntid")
    entry.maxThreads = parseExtent();
  else if (directive.text == ".minnctapersm")
    entry.minCtasPerSm = parseCount();
  else if (directive.text == ".maxnreg")
    entry.maxRegisters = parseCount();
  else if (directive.text == ".reqnctapercluster")
    entry.requiredCluster = parseExtent();
  else if (directive.text == ".maxclusterrank")
    entry.maxClusterSize = parseCount();
  else if (directive.text == ".explicitcluster")
    entry.needsCluster = true;
  else if (directive.text == ".pragma")
    skipPragma();
  else
    failAtLine(directive.line, "unsupported directive '", directive.text, "'");
}

void Parser::parseBody() {
  while (scopes.depth() > 0) {
    if (scopes.depth() > maxNesting)
      failAtLine(lexer.peek().line, "blocks nest deeper than ", maxNesting);
    if (lexer.accept("{"))
      scopes.open();
    else if (lexer.accept("}"))
      scopes.close();
    else if (lexer.peek().kind == Token::Kind::Directive)
      parseBodyDirective();
    else if (!lexer.accept(";"))
      parseLabelOrStatement();
  }
}

void Parser::parseBodyDirective() {
  Token directive = lexer.take();
  if (directive.text == ".reg") {
    parseRegisters();
  } else if (std::optional<Space> space = parseSpace(directive.text)) {
    parseVariable(*space, false);
    lexer.expect(";");
  } else if (directive.text == ".param") {
    parseArgumentVariable();
    lexer.expect(";");
  } else if (directive.text == ".loc") {
    parseSourceLocation();
  } else if (directive.text == ".pragma") {
    skipPragma();
  } else {
    failAtLine(directive.line, "unsupported directive '", directive.text, "'");
  }
}

/// Of inlined code, the position in the inlined function is kept.
void Parser::parseSourceLocation() {
  sourceFile = parseCount();
  sourceLine = parseCount();
  parseCount();
  if (!lexer.accept(","))
    return;
  lexer.expect("function_name");
  if (!lexer.accept(".debug_str"))
    expectName();
  parseOffset();
  lexer.expect(",");
  lexer.expect("inlined_at");
  for (unsigned field = 0; field < 3; ++field)
    parseCount();
}

void Parser::parseRegisters() {
  uint8_t bits = parseType().bits;
  do {
    Token name = expectName();
    if (lexer.accept("<")) {
      checkIsNew(scopes.declareRegisters(name.text, parseCount(), bits), name);
      lexer.expect(">");
    } else {
      checkIsNew(scopes.declareRegister(name.text, bits), name);
    }
  } while (lexer.accept(","));
  lexer.expect(";");
}

void Parser::parseLabelOrStatement() {
  Statement statement;
  if (lexer.accept("@"))
    statement.guard = parseScalar();
  Token word = lexer.expect(Token::Kind::Word, "an instruction");
  if (!statement.guard && lexer.accept(":"))
    return parseLabel(word);

  statement.line = word.line;
  statement.sourceFile = sourceFile;
  statement.sourceLine = sourceLine;
  statement.opcode = word.text;
  if (isCall(word.text)) {
    statement.operands = parseCallOperands();
  } else if (!lexer.accept(";")) {
    do
      statement.operands.push_back(parseOperand());
    while (lexer.accept(","));
    lexer.expect(";");
  }
  entry.statements.push_back(std::move(statement));
  statementScopes.push_back(scopes.current());
}

void Parser::parseLabel(const Token &name) {
  Operand label = makeOperand(Kind::Label);
  label.index = entry.statements.size();
  if (lexer.accept(".branchtargets"))
    label = parseList(";");
  checkIsNew(scopes.declare(name.text, label), name);
}

/// Looks labels up again now that all are known: one defined later in an inner
/// block hides one defined earlier outside it.
void Parser::resolveLabels() {
  for (size_t index = 0; index < entry.statements.size(); ++index) {
    auto resolve = [&](Operand &operand) {
      if (operand.kind != Kind::Special && operand.kind != Kind::Label)
        return;
      std::optional<Operand> found =
          scopes.lookUp(operand.name, statementScopes[index], entry);
      if (found && found->kind == Kind::Label)
        operand = *found;
    };
    for (Operand &operand : entry.statements[index].operands) {
      resolve(operand);
      std::ranges::for_each(operand.elements, resolve);
    }
  }
}

Operand Parser::parseOperand() {
  if (lexer.accept("["))
    return parseAddress();
  if (lexer.accept("{"))
    return parseList("}");
  Operand first = parseScalar();
  if (first.kind == Kind::Variable)
    first.value = parseOffset();
  if (!lexer.accept("|"))
    return first;
  Operand pair = makeOperand(Kind::Pair);
  pair.elements = {first, parseScalar()};
  return pair;
}

/// Reads `(results), name, (arguments);` and puts the name first.
std::vector<Operand> Parser::parseCallOperands() {
  std::vector<Operand> operands(1);
  auto appendList = [&] {
    if (!lexer.accept(")"))
      std::ranges::copy(parseList(")").elements, std::back_inserter(operands));
  };
  if (lexer.accept("(")) {
    appendList();
    lexer.expect(",");
  }
  operands[0].name = expectName().text;
  if (lexer.accept(",")) {
    lexer.expect("(");
    appendList();
  }
  lexer.expect(";");
  return operands;
}

Operand Parser::parseAddress() {
  Operand address = makeOperand(Kind::Address);
  address.elements.push_back(parseScalar());
  address.value = parseOffset();
  if (lexer.accept(",")) {
    lexer.expect("{");
    address.elements.push_back(parseList("}"));
  }
  lexer.expect("]");
  return address;
}

Operand Parser::parseList(std::string_view terminator) {
  Operand vector = makeOperand(Kind::Vector);
  do {
    vector.elements.push_back(parseScalar());
    if (vector.elements.back().kind == Kind::Vector)
      failAtLine(lexer.peek().line, "a list cannot contain a list");
  } while (lexer.accept(","));
  lexer.expect(terminator);
  return vector;
}

Operand Parser::parseScalar() {
  bool negated = lexer.accept("!");
  if (!negated && lexer.peek().kind != Token::Kind::Word)
    return parseLiteral();
  std::string_view name = expectName().text;
  Operand operand =
      scopes.lookUp(name, scopes.current(), entry)
          .value_or(makeOperand(name == "_" ? Kind::Sink : Kind::Special));
  operand.name = name;
  operand.negated = negated;
  if (operand.kind == Kind::Variable)
    entry.usedVariables.push_back(operand.index);
  return operand;
}

Operand Parser::parseLiteral() {
  bool negative = lexer.accept("-");
  Operand literal =
      parseNumber(lexer.expect(Token::Kind::Number, "an operand"));
  if (negative && literal.kind == Kind::Integer)
    literal.value = -literal.value;
  else if (negative)
    literal.value ^= uint64_t{1} << (literal.kind == Kind::Single ? 31 : 63);
  return literal;
}

uint64_t Parser::parseOffset() {
  uint64_t offset = 0;
  while (lexer.accept("+") || lexer.peek().text == "-") {
    unsigned line = lexer.peek().line;
    Operand term = parseLiteral();
    if (term.kind != Kind::Integer)
      failAtLine(line, "an offset must be an integer");
    offset += term.value;
  }
  return offset;
}

uint32_t Parser::parseCount() {
  Token token = lexer.expect(Token::Kind::Number, "a count");
  Operand count = parseNumber(token);
  if (count.kind != Kind::Integer || count.value > UINT32_MAX)
    failAtLine(token.line, "expected a count, got '", token.text, "'");
  return count.value;
}

Dim3 Parser::parseExtent() {
  unsigned line = lexer.peek().line;
  Dim3 extent = {parseCount(), 1, 1};
  for (unsigned axis = 1; axis < 3 && lexer.accept(","); ++axis)
    extent[axis] = parseCount();
  if (std::ranges::max(extent) > maxThreadsPerCta || volume(extent) == 0 ||
      volume(extent) > maxThreadsPerCta)
    failAtLine(line, "the extents must multiply to 1 to ", maxThreadsPerCta);
  return extent;
}

Type Parser::parseType() {
  if (lexer.peek().kind == Token::Kind::Directive) {
    if (std::optional<Type> type = Type::parse(lexer.peek().text.substr(1))) {
      lexer.take();
      return *type;
    }
  }
  lexer.expected("a scalar type");
}

} // namespace

Module parseModule(std::string_view text) { return Parser(text).parse(); }

} // namespace fa4sim::ptx
