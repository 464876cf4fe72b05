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
      R"((?:^|\W)((?:[[:xdigit:]]{1,4}:){7}[[:xdigit:]]{1,4}|(?:[[:xdigit:]]{1,4}:){1,6}(?::[[:xdigit:]]{1,4}){1,6})\b)");
  // NCCL prints these with nothing before them. A link-local address may hold the hardware address.
  static const RE2 gid(R"((?i)((?:fe80:|::ffff)(?::[[:xdigit:]]{1,4}){1,4})\b)");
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
  text = replace_each(replace_each(text, ipv6, number), gid, number);
  if (names_.empty()) return text;
  // A name may be part of a file's name, and may come with its domain. The pattern tries longer names first.
  Strings quoted;
  for (const auto& [name, stand_in] : names_) quoted.insert(quoted.begin(), RE2::QuoteMeta(name));
  const RE2 known("(?i)(?:^|[^[:alnum:]])((?:" + join(quoted, "|") + R"()(?:\.[\w.-]*\w)?)(?:$|[^[:alnum:]]))",
                  RE2::Latin1);
  return replace_each(text, known, [&](const std::string& it) {
    std::string name = lower(it);
    while (!names_.contains(name) && contains(name, ".")) name.resize(name.rfind('.'));
    return names_.contains(name) ? names_.at(name) : "HOST";
  });
}

}  // namespace sparkd::core
