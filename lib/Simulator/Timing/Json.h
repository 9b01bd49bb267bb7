//===- Json.h - Writes JSON -----------------------------------------------===//

#ifndef FA4_SIMULATOR_TIMING_JSON_H
#define FA4_SIMULATOR_TIMING_JSON_H

#include "Support/Failure.h"

namespace fa4sim::timing {

/// An object, built one member at a time.
class JsonObject {
public:
  /// `value` may hold any bytes. Those that are not UTF-8 become U+FFFD.
  JsonObject &text(std::string_view key, std::string_view value);
  JsonObject &integer(std::string_view key, int64_t value) {
    return json(key, concat(value));
  }
  /// With three decimals, whatever the locale.
  JsonObject &decimal(std::string_view key, double value);
  JsonObject &json(std::string_view key, std::string_view value);

  std::string str() const { return concat("{", members, "}"); }

private:
  std::string members;
};

class JsonArray {
public:
  void add(const JsonObject &element) {
    elements += concat(elements.empty() ? "" : ",\n", element.str());
  }
  std::string str() const { return concat("[", elements, "]"); }

private:
  std::string elements;
};

} // namespace fa4sim::timing

#endif // FA4_SIMULATOR_TIMING_JSON_H
