// The .file and .loc directives that tie PTX to the MLIR that it came from.
//
// Upstream's pass for this would give the host's functions scopes too, and
// passes on file names that PTX cannot spell.

#include "fa4/Target/LineInfo.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/BinaryFormat/Dwarf.h"

using namespace mlir;
using namespace mlir::LLVM;

/// A PTX string is ASCII without escapes, so other bytes go as in a URL.
static std::string encodeFileName(StringRef name) {
  std::string encoded;
  for (char c : name) {
    if (llvm::isPrint(c) && !StringRef("\"\\%").contains(c))
      encoded += c;
    else
      encoded += "%" + llvm::toHex(StringRef(&c, 1));
  }
  return encoded;
}

/// Line 0 stands for no line. With no location at all, an instruction would
/// pass for part of the op before it.
static FileLineColLoc findPosition(Location loc) {
  if (auto position = loc->findInstanceOf<FileLineColLoc>();
      position && !position.getFilename().empty())
    return position;
  return FileLineColLoc::get(loc.getContext(), "<unknown>", 0, 0);
}

static DIFileAttr describeFile(Location loc) {
  return DIFileAttr::get(loc.getContext(),
                         encodeFileName(findPosition(loc).getFilename()), "");
}

static void attachScopes(LLVMFuncOp function, DICompileUnitAttr unit) {
  MLIRContext *context = function.getContext();
  DIFileAttr file = describeFile(function.getLoc());
  FileLineColLoc start = findPosition(function.getLoc());
  auto subprogram = DISubprogramAttr::get(
      context, DistinctAttr::create(UnitAttr::get(context)), unit, file,
      function.getNameAttr(), function.getNameAttr(), file, start.getLine(),
      start.getLine(), DISubprogramFlags::Definition,
      DISubroutineTypeAttr::get(context, {}), /*retainedNodes=*/{},
      /*annotations=*/{});
  function->setLoc(FusedLoc::get({start}, subprogram, context));

  // Thousands of ops share each location.
  DenseMap<Location, LocationAttr> scoped;
  function.getBody().walk([&](Operation *op) {
    LocationAttr &loc = scoped[op->getLoc()];
    if (!loc)
      loc = FusedLoc::get({findPosition(op->getLoc())},
                          DILexicalBlockFileAttr::get(
                              subprogram, describeFile(op->getLoc()), 0),
                          context);
    op->setLoc(loc);
  });
}

void fa4::attachLineInfo(gpu::GPUModuleOp module) {
  auto functions = module.getOps<LLVMFuncOp>();
  if (llvm::any_of(functions, [](LLVMFuncOp function) {
        return function.getLoc()
            ->findInstanceOf<FusedLocWith<DISubprogramAttr>>();
      }))
    return;

  DICompileUnitAttr unit;
  for (LLVMFuncOp function : functions) {
    if (function.isExternal())
      continue;
    if (!unit)
      unit = DICompileUnitAttr::get(
          DistinctAttr::create(UnitAttr::get(module.getContext())),
          llvm::dwarf::DW_LANG_C, describeFile(function.getLoc()),
          /*producer=*/nullptr, /*isOptimized=*/true,
          DIEmissionKind::DebugDirectivesOnly);
    attachScopes(function, unit);
  }
}

std::string fa4::removeLineInfo(StringRef ptx) {
  // Debug information of the input's own refers to the labels.
  if (ptx.contains("\t.section\t.debug_info"))
    return ptx.str();
  static constexpr StringLiteral kPrefixes[] = {
      "\t.loc\t",     "\t.file\t",      "\t.section\t.debug_macinfo",
      "$L__func_end", "$L__func_begin", "$L__tmp"};
  SmallVector<StringRef> kept;
  for (StringRef line : llvm::split(ptx, '\n'))
    if (llvm::none_of(kPrefixes, [&](StringRef prefix) {
          return line.starts_with(prefix);
        }))
      kept.push_back(line);
  return llvm::join(kept, "\n");
}
