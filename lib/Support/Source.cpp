// The one reader of users' MLIR, as text or bytecode.

#include "fa4/Support/Source.h"

#include "Nesting.h"
#include "mlir/Bytecode/BytecodeReader.h"
#include "llvm/Support/ConvertUTF.h"

using namespace llvm;

static Error errorAt(StringRef name, StringRef text, size_t offset,
                     const Twine &message) {
  StringRef before = text.take_front(offset);
  size_t lineStart = before.rfind('\n') + 1; // Wraps to 0 on the first line.
  return createStringError(name + ":" + Twine(before.count('\n') + 1) + ":" +
                           Twine(offset - lineStart + 1) +
                           ": error: " + message);
}

/// Recognises a wide encoding by its byte order mark or, since MLIR text starts
/// with an ASCII character, by that character's zero bytes.
static std::optional<StringRef> detectWideEncoding(StringRef text) {
  StringRef twoZeros("\0\0", 2);
  if (text.starts_with(twoZeros) || text.substr(2).starts_with(twoZeros))
    return "UTF-32";
  if (hasUTF16ByteOrderMark({text.data(), text.size()}) ||
      text.take_front(2).contains('\0'))
    return "UTF-16";
  return std::nullopt;
}

Expected<std::unique_ptr<MemoryBuffer>>
mlir::fa4::readSource(StringRef contents, StringRef name) {
  if (isBytecode(MemoryBufferRef(contents, name)))
    return MemoryBuffer::getMemBufferCopy(contents, name);

  if (std::optional<StringRef> encoding = detectWideEncoding(contents))
    return errorAt(name, contents, 0,
                   "expected UTF-8 text, but got " + *encoding +
                       "; save the file as UTF-8");
  while (contents.consume_front("\xEF\xBB\xBF"))
    ;
  if (std::optional<size_t> offset = findExcessNesting(contents, kMaxNesting))
    return errorAt(name, contents, *offset,
                   "nesting is deeper than the limit of " + Twine(kMaxNesting));
  return MemoryBuffer::getMemBufferCopy(contents, name);
}

Expected<std::unique_ptr<MemoryBuffer>>
mlir::fa4::readSourceFile(StringRef path) {
  ErrorOr<std::unique_ptr<MemoryBuffer>> file =
      MemoryBuffer::getFileOrSTDIN(path);
  if (!file)
    return createStringError(
        path + ": error: cannot read: " + file.getError().message());
  return readSource((*file)->getBuffer(), (*file)->getBufferIdentifier());
}
