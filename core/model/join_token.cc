#include "core/model/join_token.h"

#include <boost/crc.hpp>

#include "core/text/ipv4.h"
#include "core/text/text.h"

namespace sparkd::core {
namespace {

constexpr std::string_view kPrefix = "sparkd1-";
constexpr size_t kAddressDigits = 8;
constexpr size_t kPortDigits = 4;
constexpr size_t kAuthorityDigits = 64;
constexpr size_t kSecretDigits = 2 * JoinToken::kSecretBytes;
constexpr size_t kChecksumDigits = 8;
constexpr size_t kFixedDigits = kPortDigits + kAuthorityDigits + kSecretDigits + kChecksumDigits;

std::string checksum(std::string_view text) {
  boost::crc_32_type crc;
  crc.process_bytes(text.data(), text.size());
  return fmt::format("{:08x}", crc.checksum());
}

}  // namespace

std::string encode_token(const JoinToken& token) {
  std::string text(kPrefix);
  for (const std::string& address : token.addresses) text += fmt::format("{:08x}", parse_ipv4(address).value_or(0));
  text += fmt::format("{:04x}{}{}", token.port, token.authority, token.secret);
  return text + checksum(text);
}

Result<JoinToken> decode_token(std::string_view text) {
  constexpr const char* kRemedy = "run `sparkd token` on the head and paste the whole line";
  text = trim(text);
  if (!text.starts_with(kPrefix)) return bad_input("this is not a join token", kRemedy, "--join");
  std::string_view digits = text.substr(kPrefix.size());
  if (digits.size() <= kFixedDigits || (digits.size() - kFixedDigits) % kAddressDigits != 0 ||
      digits.find_first_not_of("0123456789abcdef") != std::string_view::npos ||
      !text.ends_with(checksum(text.substr(0, text.size() - kChecksumDigits)))) {
    return bad_input("the join token is cut short or mistyped", kRemedy, "--join");
  }
  const auto take = [&digits](size_t count) {
    std::string taken(digits.substr(0, count));
    digits.remove_prefix(count);
    return taken;
  };
  JoinToken token;
  while (digits.size() > kFixedDigits) {
    token.addresses.push_back(ipv4_text(static_cast<uint32_t>(std::stoul(take(kAddressDigits), nullptr, 16))));
  }
  token.port = static_cast<uint16_t>(std::stoul(take(kPortDigits), nullptr, 16));
  token.authority = take(kAuthorityDigits);
  token.secret = take(kSecretDigits);
  return token;
}

}  // namespace sparkd::core
