#include "core/doctor/redaction.h"

#include <functional>

#include <re2/re2.h>

#include "core/model/secrets.h"
#include "core/text/ipv4.h"
#include "core/text/url.h"

namespace sparkd::core {
namespace {

// Replaces the pattern's first group in each of its matches.
std::string replace_each(const std::string& text, const RE2& pattern,
                         const std::function<std::string(const std::string&)>& replacement) {
  std::string result;
  size_t at = 0;
  for (std::array<re2::StringPiece, 2> found; pattern.Match(text, at, text.size(), RE2::UNANCHORED, found.data(), 2);) {
    const auto begin = static_cast<size_t>(found[1].data() - text.data());
    result += text.substr(at, begin - at) + replacement(std::string(found[1]));
    at = begin + found[1].size();
  }
  return result + text.substr(at);
}

bool is_private(const std::string& ip) {
  const auto within = [&](const char* network, unsigned prefix) { return same_subnet(ip, network, prefix); };
  return !parse_ipv4(ip) || within("10.0.0.0", 8) || within("172.16.0.0", 12) || within("192.168.0.0", 16) ||
         within("169.254.0.0", 16) || within("198.18.0.0", 15) || within("127.0.0.0", 8) || within("0.0.0.0", 8);
}

const RE2& dotted_numbers() {
  static const RE2 pattern(R"((\d+(?:\.\d+)+))");
  return pattern;
}

}  // namespace

std::string scrubbed(std::string text) {
  static const RE2 token(R"(\b(hf_|sk-|gh[pousr]_|github_pat_|nvapi-|xox[a-z]-|sparkd1-|eyJ)[\w.=-]{12,})");
  static const RE2 named(
      R"((?i)((?:\bbearer|(?:token|secret|passw(?:or)?d|api[_-]?key)["']?[=:]|--[\w-]*(?:token|key))[ =]*\[?["']?)[^\s"',\]]+)");
  static const RE2 in_url(R"((://)[^/@\s]+@)");
  static const RE2 query(R"((://[^\s?]+\?)\S+)");
  static const RE2 home(R"((/home/|/media/)[^/\s]+)");
  // perftest prints a GID as sixteen decimal numbers, and udev names a USB adapter after its hardware address.
  static const RE2 hardware(R"(\b((\d{2,3}:){15}\d{2,3}|[[:xdigit:]]{2}(:[[:xdigit:]]{2}){5})\b)");
  static const RE2 adapter(R"(\b(enx|wlx)[[:xdigit:]]{12}\b)");
  RE2::GlobalReplace(&text, token, kMask);
  RE2::GlobalReplace(&text, named, "\\1***");
  RE2::GlobalReplace(&text, in_url, "\\1***@");
  RE2::GlobalReplace(&text, query, "\\1***");
  RE2::GlobalReplace(&text, home, "\\1USER");
  RE2::GlobalReplace(&text, adapter, "\\1***");
  RE2::GlobalReplace(&text, hardware, "xx:xx:xx:xx:xx:xx");
  return replace_each(text, dotted_numbers(), [](const std::string& it) { return is_private(it) ? it : "x.x.x.x"; });
}

void Anonymizer::add_name(const std::string& host, const std::string& stand_in) {
  if (!host.empty() && host != "localhost") names_.emplace(lower(host), stand_in);
}

void Anonymizer::add_url(const std::string& url) {
  add_name(parse_url(url).value_or(Url()).host, "HOST");
}

std::string Anonymizer::operator()(std::string text) {
  // The places in which programs name a host: a URL, an image's registry, a name and a port, a private domain, and the
  // errors of curl, Go and Python.
  static const RE2 in_url(R"(://(?:[^/@\s]*@)?([\w.-]+))");
  static const RE2 in_image(R"((?:^|[\s"'`=(])((?:[\w-]+\.)+[A-Za-z]{2,})(?::\d+)?/\w)");
  static const RE2 registry_with_port(R"((?:^|[\s"'`=(])([A-Za-z][\w-]*):\d+/\w)");
  static const RE2 in_domain(
      R"((?i)\b((?:[\w-]+\.)+(?:local|lan|home|internal|localdomain|arpa|com|net|org|io))(?:$|[^\w.]|\.(?:$|\s)))");
  static const RE2 in_error(
      R"((?:resolve (?:host|proxy):? |lookup |connect to (?:host )?|host=')([A-Za-z][\w.-]*\w)(?:$|\n|[:;',]| on | port ))");
  static const RE2 ipv6(
      R"((?:^|[^\w:])((?:[[:xdigit:]]{1,4}:){7}[[:xdigit:]]{1,4}|(?:[[:xdigit:]]{1,4}:){1,6}(?::[[:xdigit:]]{1,4}){1,6})\b)");
  static const RE2 word(R"(([\w.-]*\w))");
  for (const RE2* pattern : {&in_url, &in_image, &registry_with_port, &in_domain, &in_error}) {
    replace_each(text, *pattern, [&](const std::string& it) {
      if (!parse_ipv4(it)) add_name(it, "HOST");
      return it;
    });
  }
  const auto number = [&](const std::string& address) {
    return fmt::format("address-{}", addresses_.emplace(address, addresses_.size() + 1).first->second);
  };
  text = replace_each(text, dotted_numbers(), [&](const std::string& it) { return parse_ipv4(it) ? number(it) : it; });
  text = replace_each(text, ipv6, number);
  // A node's name may come with its domain.
  return replace_each(text, word, [&](const std::string& it) {
    for (const std::string& name : {lower(it), lower(it.substr(0, it.find('.')))}) {
      if (names_.contains(name)) return names_.at(name);
    }
    return it;
  });
}

}  // namespace sparkd::core
