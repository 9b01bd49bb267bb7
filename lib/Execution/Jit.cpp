// Links objects against the runtime with ORC.

#include "fa4/Execution/Jit.h"

#include "fa4-c/Runtime.h"
#include "fa4/Target/HostCode.h"
#include "llvm/ExecutionEngine/Orc/AbsoluteSymbols.h"
#include "llvm/ExecutionEngine/Orc/LLJIT.h"
#include "llvm/ExecutionEngine/Orc/ObjectLinkingLayer.h"

using namespace llvm;
using mlir::fa4::LoadedObject;

/// By address, because Python loads the runtime where dlsym cannot see it.
static orc::SymbolMap getRuntimeSymbols(orc::LLJIT &jit) {
  orc::SymbolMap symbols;
#define PROVIDE(name)                                                          \
  symbols[jit.mangleAndIntern(#name)] =                                        \
      orc::ExecutorSymbolDef::fromPtr(&name, JITSymbolFlags::Exported)
  PROVIDE(fa4rt_bind);
  PROVIDE(fa4rt_bind_constant);
  PROVIDE(fa4rt_check_overlap);
  PROVIDE(fa4rt_check_pointer);
  PROVIDE(fa4rt_check_tensor);
  PROVIDE(fa4rt_clear);
  PROVIDE(fa4rt_copy);
  PROVIDE(fa4rt_count_sms);
  PROVIDE(fa4rt_is_aligned);
  PROVIDE(fa4rt_launch);
  PROVIDE(fa4rt_launch_dependent);
  PROVIDE(fa4rt_require);
  PROVIDE(fa4rt_require_equal);
  PROVIDE(fa4rt_reserve);
  PROVIDE(fa4rt_reshape);
  PROVIDE(fa4rt_slice);
#undef PROVIDE
  return symbols;
}

/// Without plugins: the code has no constructors and is never unwound.
static Expected<std::unique_ptr<orc::ObjectLayer>>
createLinker(orc::ExecutionSession &session) {
  return std::make_unique<orc::ObjectLinkingLayer>(session);
}

LoadedObject::LoadedObject(std::unique_ptr<orc::LLJIT> jit)
    : jit(std::move(jit)) {}

LoadedObject::~LoadedObject() = default;

Expected<std::unique_ptr<LoadedObject>> LoadedObject::load(StringRef object) {
  mlir::fa4::initializeHostTarget();
  auto jit = orc::LLJITBuilder()
                 .setObjectLinkingLayerCreator(createLinker)
                 .setPlatformSetUp(orc::setUpInactivePlatform)
                 .create();
  if (!jit)
    return jit.takeError();
  if (Error error = (*jit)->getMainJITDylib().define(
          orc::absoluteSymbols(getRuntimeSymbols(**jit))))
    return error;
  if (Error error =
          (*jit)->addObjectFile(MemoryBuffer::getMemBufferCopy(object)))
    return error;
  return std::unique_ptr<LoadedObject>(new LoadedObject(std::move(*jit)));
}

Expected<void *> LoadedObject::lookup(StringRef symbol) const {
  Expected<orc::ExecutorAddr> address = jit->lookup(symbol);
  if (!address)
    return address.takeError();
  return address->toPtr<void *>();
}
