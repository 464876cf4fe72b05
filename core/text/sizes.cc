#include "core/text/sizes.h"

#include <fmt/core.h>
#include <re2/re2.h>

#include "core/text/text.h"

namespace sparkd::core {

std::optional<uint64_t> parse_size(const std::string& text) {
  static const RE2 size(R"((\d{1,15}(?:\.\d+)?) ?([kmgt]?)i?b?)");
  constexpr double kMaxSize = 1e15;
  double number = 0;
  std::string unit;
  if (!RE2::FullMatch(lower(text), size, &number, &unit)) return std::nullopt;
  const size_t power = unit.empty() ? 0 : std::string_view("kmgt").find(unit) + 1;
  number *= static_cast<double>(uint64_t{1} << (10 * power));
  return number <= kMaxSize ? std::optional(static_cast<uint64_t>(number)) : std::nullopt;
}

std::string memory_text(uint64_t bytes) {
  return bytes < kGiB ? fmt::format("{} MiB", bytes / kMiB)
                      : fmt::format("{:.1f} GiB", static_cast<double>(bytes) / kGiB);
}

}  // namespace sparkd::core
