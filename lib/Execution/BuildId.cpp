// Reads the build id note of the running compiler.

#include "BuildId.h"

#include "llvm/ADT/ArrayRef.h"
#include "llvm/Support/MathExtras.h"

#include <link.h>

using namespace llvm;

/// The linker defines this at the start of every executable and library.
extern "C" [[gnu::visibility("hidden")]] const ElfW(Ehdr) __ehdr_start;

static StringRef findBuildId(StringRef notes) {
  while (notes.size() >= sizeof(ElfW(Nhdr))) {
    const auto *note = reinterpret_cast<const ElfW(Nhdr) *>(notes.data());
    size_t start = sizeof(*note) + alignTo(note->n_namesz, 4);
    if (note->n_type == NT_GNU_BUILD_ID)
      return notes.substr(start, note->n_descsz);
    notes = notes.substr(start + alignTo(note->n_descsz, 4));
  }
  return "";
}

StringRef mlir::fa4::getBuildId() {
  const char *image = reinterpret_cast<const char *>(&__ehdr_start);
  ArrayRef segments(
      reinterpret_cast<const ElfW(Phdr) *>(image + __ehdr_start.e_phoff),
      __ehdr_start.e_phnum);
  for (const ElfW(Phdr) &segment : segments) {
    if (segment.p_type != PT_NOTE)
      continue;
    // The build is position-independent, so addresses count from the header.
    StringRef id = findBuildId({image + segment.p_vaddr, segment.p_memsz});
    if (!id.empty())
      return id;
  }
  return "";
}
