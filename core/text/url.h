#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "platform/result.h"

// HTTP and HTTPS URLs, parsed by libcurl. Pure; any thread.
namespace sparkd::core {

struct Url {
  bool tls = false;
  std::string host;  // An IPv6 address has no brackets.
  uint16_t port = 0;
  std::string origin;  // SCHEME://HOST[:PORT] in lower case, without the user.
  std::string path;
  std::string user;        // USER[:PASSWORD], or empty.
  bool has_query = false;  // A fragment counts as a query.
  bool operator==(const Url&) const = default;
};

Result<Url> parse_url(const std::string& text);
// Parses the base URL of an OpenAI-compatible server, which may have no user or query. The path loses its closing
// slash, and defaults to /v1.
Result<Url> parse_base_url(const std::string& text);
// Returns the URL up to its path, or "" if it is no URL. A user stays in the result, since other parsers may take it
// for the host: such a URL must never equal a trusted origin.
std::string origin_of(const std::string& text);
// Decodes %XX escapes.
std::string url_unescape(std::string_view text);

}  // namespace sparkd::core
