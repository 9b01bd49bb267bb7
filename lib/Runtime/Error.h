// How the runtime reports failure: a status, and a message kept per thread.

#ifndef FA4_LIB_RUNTIME_ERROR_H
#define FA4_LIB_RUNTIME_ERROR_H

#include "fa4-c/Runtime.h"

#include <sstream>

namespace fa4rt {

void setLastError(std::string message);

/// Joins `parts` into the calling thread's last error and returns `status`.
template <typename... Parts>
[[gnu::cold]] int fail(int status, const Parts &...parts) {
  std::ostringstream message;
  message.imbue(std::locale::classic());
  (message << ... << parts);
  setLastError(message.str());
  return status;
}

template <typename... Parts>
int invalidArgument(const Parts &...parts) {
  return fail(FA4_ERROR_INVALID_ARGUMENT, parts...);
}

} // namespace fa4rt

#endif // FA4_LIB_RUNTIME_ERROR_H
