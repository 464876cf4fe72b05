#include "core/text/ipv4.h"

#include <fmt/core.h>

#include "core/text/text.h"

namespace sparkd::core {

std::optional<uint32_t> parse_ipv4(std::string_view text) {
  const Strings parts = split(text, '.');
  if (parts.size() != 4) return std::nullopt;
  uint32_t address = 0;
  for (const std::string& part : parts) {
    const int64_t byte = to_integer(part).value_or(-1);
    if (byte < 0 || byte > 255 || part != std::to_string(byte)) return std::nullopt;
    address = (address << 8U) | static_cast<uint32_t>(byte);
  }
  return address;
}

std::string ipv4_text(uint32_t address) {
  return fmt::format("{}.{}.{}.{}", address >> 24U, (address >> 16U) & 255U, (address >> 8U) & 255U, address & 255U);
}

bool same_subnet(std::string_view a, std::string_view b, unsigned prefix_length) {
  const auto first = parse_ipv4(a);
  const auto second = parse_ipv4(b);
  return first && second && prefix_length >= 1 && prefix_length <= 32 &&
         ((*first ^ *second) >> (32 - prefix_length)) == 0;
}

}  // namespace sparkd::core
