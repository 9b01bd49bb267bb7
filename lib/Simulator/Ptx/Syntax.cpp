//===- Syntax.cpp - A parsed PTX module -----------------------------------===//

#include "Ptx/Syntax.h"

#include <unordered_map>

namespace fa4sim {

std::optional<Type> Type::parse(std::string_view name) {
  static const std::unordered_map<std::string_view, Type> types = {
      {"pred", {Predicate, 1}},     {"b8", {Bits, 8}},
      {"b16", {Bits, 16}},          {"b32", {Bits, 32}},
      {"b64", {Bits, 64}},          {"u8", {Unsigned, 8}},
      {"u16", {Unsigned, 16}},      {"u32", {Unsigned, 32}},
      {"u64", {Unsigned, 64}},      {"s8", {Signed, 8}},
      {"s16", {Signed, 16}},        {"s32", {Signed, 32}},
      {"s64", {Signed, 64}},        {"f32", {Float, 32}},
      {"f64", {Float, 64}},         {"f32x2", {Float, 64, true}},
      {"f16", {Half, 16}},          {"f16x2", {Half, 32, true}},
      {"bf16", {BFloat, 16}},       {"bf16x2", {BFloat, 32, true}},
      {"e5m2x2", {E5M2, 16, true}}, {"e4m3x2", {E4M3, 16, true}},
      {"e2m1x2", {E2M1, 8, true}},  {"ue8m0x2", {UE8M0, 16, true}},
  };
  auto found = types.find(name);
  return found == types.end() ? std::nullopt : std::optional(found->second);
}

} // namespace fa4sim
