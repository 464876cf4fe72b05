#include "core/model/names.h"

#include <cctype>

namespace sparkd::core {

std::string name_from(std::string_view text) {
  std::string name;
  for (const char letter : text) {
    if (std::isalnum(letter) != 0 || (!name.empty() && (letter == '.' || letter == '_' || letter == '-'))) {
      name += letter;
    } else if (!name.empty() && name.back() != '-') {
      name += '-';
    }
  }
  return name.substr(0, kMaxNameLength);
}

std::string container_name(const std::string& workload, uint32_t rank, const std::string& group) {
  return fmt::format("sparkd-{}-{}-{}", workload, rank, group);
}

Result<> check_name(std::string_view name, std::string_view what) {
  if (!name.empty() && name == name_from(name)) return {};
  return bad_input(
      fmt::format("`{}` cannot be the name of a {}", name.substr(0, 2 * kMaxNameLength), what),
      fmt::format("use up to {} ASCII letters, digits, dots, dashes and underscores, starting with a letter or a digit",
                  kMaxNameLength));
}

}  // namespace sparkd::core
