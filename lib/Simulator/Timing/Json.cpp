//===- Json.cpp - Writes JSON ---------------------------------------------===//

#include "Timing/Json.h"

#include <array>
#include <bit>
#include <charconv>

namespace fa4sim::timing {
namespace {

/// The bytes of the UTF-8 character that `text` starts with; 0 if it is none.
size_t characterBytes(std::string_view text) {
  auto lead = static_cast<uint8_t>(text[0]);
  size_t bytes = std::countl_one(lead);
  if (bytes == 0)
    return 1;
  if (bytes < 2 || bytes > 4 || bytes > text.size())
    return 0;
  uint32_t code = lead & (0x7F >> bytes);
  for (char next : text.substr(1, bytes - 1)) {
    if ((next & 0xC0) != 0x80)
      return 0;
    code = code << 6 | (next & 0x3F);
  }
  constexpr std::array<uint32_t, 3> least = {0x80, 0x800, 0x10000};
  bool isSurrogate = code >= 0xD800 && code < 0xE000;
  return code < least[bytes - 2] || code > 0x10FFFF || isSurrogate ? 0 : bytes;
}

std::string quote(std::string_view text) {
  constexpr std::string_view digits = "0123456789abcdef";
  std::string quoted = "\"";
  while (!text.empty()) {
    size_t bytes = characterBytes(text);
    auto first = static_cast<uint8_t>(text[0]);
    if (bytes == 0)
      quoted += "\\ufffd";
    else if (first < ' ' || first == '"' || first == '\\')
      quoted.append("\\u00").append({digits[first / 16], digits[first % 16]});
    else
      quoted += text.substr(0, bytes);
    text.remove_prefix(bytes ? bytes : 1);
  }
  return quoted + '"';
}

} // namespace

JsonObject &JsonObject::text(std::string_view key, std::string_view value) {
  return json(key, quote(value));
}

JsonObject &JsonObject::decimal(std::string_view key, double value) {
  std::array<char, 32> digits;
  char *end = std::to_chars(digits.data(), digits.data() + digits.size(), value,
                            std::chars_format::fixed, 3)
                  .ptr;
  return json(key, {digits.data(), end});
}

JsonObject &JsonObject::json(std::string_view key, std::string_view value) {
  members += concat(members.empty() ? "" : ",", quote(key), ":", value);
  return *this;
}

} // namespace fa4sim::timing
