// Keeps each thread's last error.

#include "Error.h"

static thread_local std::string lastError;

void fa4rt::setLastError(std::string message) {
  lastError = std::move(message);
}

const char *fa4_last_error(void) { return lastError.c_str(); }
