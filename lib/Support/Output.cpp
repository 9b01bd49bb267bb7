// Writes a tool's result without ever leaving a partial file.

#include "fa4/Support/Output.h"

#include "llvm/ADT/SmallString.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FileUtilities.h"
#include "llvm/Support/raw_ostream.h"

#include <random>

using namespace llvm;
namespace fs = sys::fs;

/// A stream that is destroyed with an error pending aborts, so take the error.
static Error write(raw_fd_ostream &stream, StringRef contents) {
  stream << contents;
  stream.flush();
  std::error_code code = stream.error();
  stream.clear_error();
  return errorCodeToError(code);
}

static Error writeInPlace(StringRef path, StringRef contents) {
  std::error_code code;
  raw_fd_ostream stream(path, code);
  return code ? errorCodeToError(code) : write(stream, contents);
}

static Error replaceAtomically(StringRef path, StringRef contents) {
  // LLVM's own temporary files would replace a '%' in the folder's name.
  std::string temporary =
      (path + "." + Twine(std::random_device()()) + ".tmp").str();
  std::error_code code;
  raw_fd_ostream stream(temporary, code, fs::CD_CreateNew);
  if (code)
    return errorCodeToError(code);
  FileRemover remover(temporary);
  if (Error error = write(stream, contents))
    return error;
  if (ErrorOr<fs::perms> permissions = fs::getPermissions(path))
    code = fs::setPermissions(temporary, *permissions);
  return errorCodeToError(code ? code : fs::rename(temporary, path));
}

static Error writeFile(StringRef path, StringRef contents) {
  if (path == "-" || path == "/dev/stdout")
    return writeInPlace("-", contents);
  if (!fs::exists(path))
    return replaceAtomically(path, contents);
  if (!fs::is_regular_file(path))
    return writeInPlace(path, contents);
  // Replace what a symbolic link points to, not the link.
  SmallString<128> target;
  if (std::error_code code = fs::real_path(path, target))
    return errorCodeToError(code);
  return replaceAtomically(target, contents);
}

Error mlir::fa4::writeOutputFile(StringRef path, StringRef contents) {
  if (Error error = writeFile(path, contents))
    return createStringError(
        path + ": error: cannot write: " + toString(std::move(error)));
  return Error::success();
}
