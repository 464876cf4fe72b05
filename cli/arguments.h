#pragma once

#include <map>
#include <optional>
#include <string>

#include "core/text/text.h"
#include "platform/result.h"

namespace sparkd::cli {

// What was typed, by each parameter's first name.
class Arguments {
 public:
  std::map<std::string, core::Strings> values;
  core::Strings rest;  // After `--`.
  core::Strings warnings;

  bool has(const std::string& name) const { return values.contains(name); }
  bool json() const { return has("--json"); }
  core::Strings all(const std::string& name) const { return has(name) ? values.at(name) : core::Strings(); }
  // The last one given.
  std::string text(const std::string& name, const std::string& otherwise = "") const {
    return has(name) ? values.at(name).back() : otherwise;
  }
  Result<std::optional<uint32_t>> number(const std::string& name, uint32_t lowest, uint32_t highest) const;
  // Of a time such as 90s, 30m, 12h or 7d. `otherwise` is for an option that was not given.
  Result<uint32_t> seconds(const std::string& name, uint32_t otherwise = 0) const;
  // The names in a repeatable option, which commas may separate too.
  core::Strings list(const std::string& name) const;
  // For a verb that takes NAME… or --all. `lister` is the verb that shows the names.
  Result<> check_names_or_all(const std::string& lister) const;
};

}  // namespace sparkd::cli
