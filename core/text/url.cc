#include "core/text/url.h"

#include <memory>

#include <curl/curl.h>

#include "core/text/text.h"

namespace sparkd::core {
namespace {

using CurlText = std::unique_ptr<char, decltype(&curl_free)>;

std::optional<std::string> part_of(CURLU* url, CURLUPart part, unsigned flags = 0) {
  char* text = nullptr;
  if (curl_url_get(url, part, &text, flags) != CURLUE_OK) return std::nullopt;
  return CurlText(text, curl_free).get();
}

}  // namespace

Result<Url> parse_url(const std::string& text) {
  const std::unique_ptr<CURLU, decltype(&curl_url_cleanup)> parsed(curl_url(), curl_url_cleanup);
  const auto part = [&](CURLUPart which, unsigned flags = 0) { return part_of(parsed.get(), which, flags); };
  const bool valid = printable(text) == text && curl_url_set(parsed.get(), CURLUPART_URL, text.c_str(), 0) == CURLUE_OK;
  const std::string scheme = lower(part(CURLUPART_SCHEME).value_or(""));
  const std::string host = lower(part(CURLUPART_HOST).value_or(""));
  const int64_t port = to_integer(part(CURLUPART_PORT, CURLU_DEFAULT_PORT).value_or("")).value_or(0);
  if (!valid || (scheme != "http" && scheme != "https") || port == 0)
    return bad_input("this is not an http or https URL", "give one like https://HOST/PATH");
  const auto after_colon = [&](CURLUPart which) { return part(which) ? ":" + *part(which) : ""; };
  return Url{.tls = scheme == "https",
             .host = host.starts_with('[') ? host.substr(1, host.size() - 2) : host,
             .port = static_cast<uint16_t>(port),
             .origin = scheme + "://" + host + after_colon(CURLUPART_PORT),
             .path = part(CURLUPART_PATH).value_or(""),
             .user = part(CURLUPART_USER).value_or("") + after_colon(CURLUPART_PASSWORD),
             .has_query = text.find_first_of("?#") != std::string::npos};
}

Result<Url> parse_base_url(const std::string& text) {
  constexpr size_t kMaxLength = 2000;
  Result<Url> url = parse_url(text);
  if (!url || !url->user.empty() || url->has_query || text.size() > kMaxLength)
    return bad_input("this is not an http or https URL without a user or a query", "give one like http://HOST:8000/v1");
  if (url->path.ends_with('/')) url->path.pop_back();
  if (url->path.empty()) url->path = "/v1";
  return url;
}

std::string origin_of(const std::string& text) {
  const Url url = parse_url(text).value_or(Url());
  return url.user.empty() ? url.origin : replace_all(url.origin, "://", "://" + url.user + "@");
}

std::string url_unescape(std::string_view text) {
  int size = 0;
  const CurlText bytes(curl_easy_unescape(nullptr, std::string(text).c_str(), static_cast<int>(text.size()), &size),
                       curl_free);
  return {bytes.get(), static_cast<size_t>(size)};
}

}  // namespace sparkd::core
