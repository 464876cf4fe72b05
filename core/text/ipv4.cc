#include "core/text/ipv4.h"

#include <arpa/inet.h>

#include <array>

#include "core/text/text.h"

namespace sparkd::core {

std::optional<uint32_t> parse_ipv4(std::string_view text) {
  in_addr address{};
  if (contains(text, {"\0", 1}) || ::inet_pton(AF_INET, std::string(text).c_str(), &address) != 1) return std::nullopt;
  return ntohl(address.s_addr);
}

std::string ipv4_text(uint32_t address) {
  const in_addr bytes{htonl(address)};
  std::array<char, INET_ADDRSTRLEN> text{};
  return ::inet_ntop(AF_INET, &bytes, text.data(), text.size());
}

bool same_subnet(std::string_view a, std::string_view b, unsigned prefix_length) {
  const auto first = parse_ipv4(a);
  const auto second = parse_ipv4(b);
  return first && second && prefix_length >= 1 && prefix_length <= 32 &&
         ((*first ^ *second) >> (32 - prefix_length)) == 0;
}

}  // namespace sparkd::core
