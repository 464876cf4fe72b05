#pragma once

#include <functional>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/text/text.h"
#include "platform/result.h"

namespace sparkd::cli {

// One flag, option or positional argument, as the parser, the help and the completions see it.
struct Parameter {
  enum class Count : unsigned char { kOptional, kRequired, kMany };

  std::string names;  // "--follow,-f", or "NAME" for a positional argument.
  std::string value;  // What the help calls an option's value. Empty for a flag.
  std::string help;   // Empty hides the parameter.
  Count count = Count::kOptional;
  bool names_deployment = false;  // The shell then completes the names of deployments.
  bool given = false;
  const void* field = nullptr;
  std::function<Result<>(const core::Strings& words)> store;

  std::string name() const { return names.substr(0, names.find(',')); }
  bool positional() const { return !names.starts_with('-'); }
};

// The base of each verb's options. One line declares a field together with its parameter, and the help lists them in
// that order, with --json last:
//
//   struct LogsOptions : Options {
//     Flag follow = flag("--follow,-f", "Keep printing");
//   };
//
// The fields refer to storage that all copies share. The main thread fills them once, before the verb runs.
class Options {
 public:
  struct Range {
    uint32_t lowest;
    uint32_t highest;
  };

  core::Strings rest;      // The words after `--`.
  bool has_rest = false;   // There was a `--`, with words after it or not.
  core::Strings warnings;  // About the flags of other launchers that have no effect.

  const std::vector<std::shared_ptr<Parameter>>& parameters() const { return parameters_; }
  // Converts the words and stores them in the field of the parameter with this first name, which must exist.
  Result<> set(const std::string& name, const core::Strings& words);
  // The name of the first parameter that was given and is not that of one of these fields; empty if there is none.
  std::string first_given_except(std::initializer_list<const void*> fields) const;

 protected:
  using Flag = const bool&;
  using Text = const std::string&;
  using OptionalText = const std::optional<std::string>&;
  using List = const core::Strings&;
  using Number = const std::optional<uint32_t>&;

  Flag flag(const char* names, const char* help);
  // An option that is given several times keeps its last value, unless it is repeatable.
  OptionalText option(const char* names, const char* value, const char* help);
  // Like option(), where "not given" and "empty" mean the same.
  Text text(const char* names, const char* value, const char* help);
  List repeatable(const char* names, const char* value, const char* help);
  // Like repeatable(), and commas separate the values too.
  List comma_list(const char* names, const char* value, const char* help);
  Number number(const char* names, const char* value, Range range, const char* help);
  // --nodes, as every verb has it: a number is the field's value, and names are added to `names`, the field of --node.
  Number nodes_option(List names, Range counts, const char* help);
  // The seconds of a time such as 90s, 30m, 12h or 7d.
  Number duration(const char* names, const char* help);
  // An option whose value `parse` converts, returning a Result.
  template <typename Parse, typename Value = typename std::invoke_result_t<Parse, std::string>::value_type>
  const std::optional<Value>& parsed(const char* names, const char* value, Parse parse, const char* help) {
    return add<std::optional<Value>>({names, value, help},
                                     [parse](const core::Strings& words) { return parse(words.back()); });
  }

  Text required(const char* name, const char* help);
  OptionalText positional(const char* name, const char* help) { return option(name, "", help); }
  List positionals(const char* name, const char* help);

  Flag json_flag() { return flag("--json", "Print JSON"); }
  Flag detach_flag() { return flag("--detach,-d", "Return once the request is stored"); }
  Flag now_flag() { return flag("--now", "Do not wait for the gateway's requests to finish"); }
  Flag pull_flag() { return flag("--pull", "Ask the registry and the Hub whether the tag or the branch has moved"); }
  Text deployment_name() { return completed(required("NAME", "The deployment")); }
  // Has the shell complete the field's parameter with the names of deployments.
  template <typename Field>
  const Field& completed(const Field& field) {
    parameter_of(&field).names_deployment = true;
    return field;  // NOLINT(bugprone-return-const-ref-from-parameter): a field lives as long as its Options.
  }

  // Adds the parameters of a group that several verbs share.
  template <typename Group>
  Group include() {
    Group group;
    for (const auto& parameter : group.parameters()) append(parameter);
    return group;
  }
  // A constructor adapts the parameters that it inherits or includes with these two.
  Parameter& parameter_of(const void* field);
  void omit(std::initializer_list<const void*> fields);

 private:
  void append(const std::shared_ptr<Parameter>& parameter);
  template <typename Field, typename Convert>
  const Field& add(Parameter parameter, const Convert& convert) {
    const auto field = std::make_shared<Field>();
    parameter.field = fields_.emplace_back(field).get();
    parameter.store = [field, convert](const core::Strings& words) -> Result<> {
      *field = TRY(convert(words));
      return {};
    };
    append(std::make_shared<Parameter>(std::move(parameter)));
    return *field;
  }

  std::vector<std::shared_ptr<Parameter>> parameters_;
  std::vector<std::shared_ptr<void>> fields_;
};

// The options, or the base of the options, of the many verbs that take --json, or a deployment's name and --json.
struct JsonOptions : Options {
  Flag json = json_flag();
};
struct DeploymentOptions : JsonOptions {
  Text name = deployment_name();
};

Result<uint32_t> parse_number(const std::string& text, Options::Range range);
// The seconds of a time such as 90s, 30m, 12h or 7d.
Result<uint32_t> parse_duration(std::string text);
// Checks the options of a verb that takes NAME… or --all. `lister` is the verb that shows the names.
Result<> check_names_or_all(const core::Strings& names, bool all, const std::string& lister);

}  // namespace sparkd::cli
