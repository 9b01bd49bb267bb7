// Recovers the names that MLIR's parser drops.

#include "fa4/Support/ArgumentNames.h"

#include "mlir/Interfaces/FunctionInterfaces.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;

/// The name of the `%value` at `loc`, or nothing if there is none.
static StringRef getSpelling(FileLineColLoc loc, llvm::SourceMgr &sources) {
  unsigned file = sources.getMainFileID();
  const llvm::MemoryBuffer *buffer = sources.getMemoryBuffer(file);
  if (loc.getFilename() != buffer->getBufferIdentifier())
    return "";
  SMLoc start =
      sources.FindLocForLineAndColumn(file, loc.getLine(), loc.getColumn());
  if (!start.isValid())
    return "";
  StringRef text(start.getPointer(),
                 buffer->getBufferEnd() - start.getPointer());
  if (!text.consume_front("%"))
    return "";
  return text.take_while([](char c) { return llvm::isAlnum(c) || c == '_'; });
}

void fa4::nameArguments(ModuleOp module, llvm::SourceMgr &sources) {
  for (auto func : module.getOps<FunctionOpInterface>()) {
    for (BlockArgument argument : func.getArguments()) {
      auto loc = dyn_cast<FileLineColLoc>(argument.getLoc());
      StringRef name = loc ? getSpelling(loc, sources) : "";
      if (!name.empty())
        argument.setLoc(
            NameLoc::get(StringAttr::get(module.getContext(), name), loc));
    }
  }
}
