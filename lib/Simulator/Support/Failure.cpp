//===- Failure.cpp - Errors and their messages ----------------------------===//

#include "Support/Failure.h"

#include <charconv>

std::string fa4sim::hex(uint64_t value) {
  char digits[16];
  char *end = std::to_chars(digits, digits + sizeof(digits), value, 16).ptr;
  return "0x" + std::string(digits, end);
}
