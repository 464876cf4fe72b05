#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

// IPv4 addresses and subnets. Numeric addresses are in host byte order. Pure; any thread.
namespace sparkd::core {

std::optional<uint32_t> parse_ipv4(std::string_view text);
std::string ipv4_text(uint32_t address);
inline std::string cidr_text(const std::string& address, unsigned prefix_length) {
  return address + "/" + std::to_string(prefix_length);
}
bool same_subnet(std::string_view a, std::string_view b, unsigned prefix_length);
inline bool is_loopback(std::string_view address) {
  return address.starts_with("127.") || address == "::1";
}

}  // namespace sparkd::core
