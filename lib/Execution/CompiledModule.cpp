// Compiles a module to the bytes that are cached and loaded.

#include "fa4/Execution/CompiledModule.h"

#include "fa4/Conversion/HostToLLVM/EntryPoint.h"
#include "fa4/Pipelines/Pipeline.h"
#include "fa4/Target/HostCode.h"
#include "fa4/Target/KernelModule.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"

using namespace mlir;
using namespace mlir::fa4;
namespace json = llvm::json;

static json::Object describeTensor(std::string label, Type type) {
  auto tensor = cast<RankedTensorType>(type);
  json::Array shape;
  for (int64_t extent : getStoredShape(tensor))
    shape.push_back(ShapedType::isDynamic(extent) ? json::Value(nullptr)
                                                  : json::Value(extent));
  return json::Object{
      {"label", std::move(label)},
      {"element", llvm::formatv("{0}", tensor.getElementType()).str()},
      {"shape", std::move(shape)}};
}

static json::Value describeEntryPoint(const EntryPoint &entry) {
  json::Array inputs, outputs;
  for (auto [index, type] : llvm::enumerate(entry.type.getInputs())) {
    json::Object input = describeTensor(entry.getInputLabel(index), type);
    input["aligned"] = entry.alignedInputs[index];
    inputs.push_back(std::move(input));
  }
  for (auto [index, type] : llvm::enumerate(entry.type.getResults()))
    outputs.push_back(describeTensor("output " + std::to_string(index), type));
  return json::Object{{"name", json::isUTF8(entry.name)
                                   ? entry.name.str()
                                   : json::fixUTF8(entry.name)},
                      {"symbol", entry.getSymbol()},
                      {"inputs", std::move(inputs)},
                      {"outputs", std::move(outputs)}};
}

FailureOr<CompiledModule> fa4::compileModule(ModuleOp module, StringRef chip,
                                             bool withCubin) {
  if (!chooseChip(module, chip))
    return failure();
  PassManager pm(module->getName(), PassManager::Nesting::Implicit);
  buildPipeline(pm, chip, {withCubin, /*standalone=*/true});
  if (failed(pm.run(module)))
    return failure();
  FailureOr<std::string> object = emitObject(module);
  if (failed(object))
    return failure();

  json::Value signatures =
      json::Array(llvm::map_range(getEntryPoints(module), describeEntryPoint));
  return CompiledModule{std::move(*object),
                        llvm::join(getEmbeddedPtx(module), "\n"),
                        llvm::formatv("{0}", signatures), /*warnings=*/""};
}
