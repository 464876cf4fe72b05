#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/text.h"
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
};

struct Parameter {
  enum class Count : unsigned char { kOptional, kRequired, kMany };

  std::string names;  // "--follow,-f", or "NAME" for a positional one.
  std::string value;  // What the help calls an option's value. Empty for a flag.
  std::string help;
  Count count = Count::kOptional;
};

struct Verb {
  std::string name;
  std::string summary;  // Empty for a verb that only programs use.
  std::vector<Parameter> parameters;
  std::function<Result<>(const Arguments&)> run;
  std::string footer;
  bool takes_rest = false;     // And the flags of the other launchers.
  std::vector<Verb> verbs;     // One of these is needed unless there is `run`.
  bool takes_command = false;  // After `--`, with no other launcher's flags.
};

inline Parameter json_flag() {
  return {"--json", "", "Print JSON"};
}
inline Parameter pull_flag() {
  return {"--pull", "", "Ask the registry and the Hub whether the tag or the branch has moved"};
}
inline Parameter now_flag() {
  return {"--now", "", "Do not wait for the gateway's requests to finish"};
}
inline Parameter detach_flag() {
  return {"--detach,-d", "", "Return once the request is stored"};
}

inline Parameter deployment_name(Parameter::Count count = Parameter::Count::kRequired) {
  return {"NAME", "", "The deployment", count};
}

// Parses the command line, runs its verb and prints any error. Returns the exit status.
int dispatch(const std::vector<Verb>& verbs, core::Strings words);

}  // namespace sparkd::cli
