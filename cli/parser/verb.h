#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "cli/parser/options.h"

// The tree of verbs, and the function that runs a command line against it. Main thread only.
namespace sparkd::cli {

// A verb's function together with its options, whose type is that of the function's last parameter.
struct Handler {
  // The handler of a verb that only groups others.
  Handler() : options(std::make_shared<Options>()) {}

  template <typename Own>
  Handler(Result<> (*function)(const Own&))
      : options(std::make_shared<Own>()),
        run([function](const Options& given) { return function(static_cast<const Own&>(given)); }) {}

  // `first` becomes the function's first argument.
  template <typename First, typename Own>
  Handler(Result<> (*function)(First, const Own&), std::remove_cvref_t<First> first)
      : options(std::make_shared<Own>()),
        run([function, first](const Options& given) { return function(first, static_cast<const Own&>(given)); }) {}

  std::shared_ptr<Options> options;
  std::function<Result<>(const Options&)> run;
};

// What a verb takes after `--`.
enum class Rest : unsigned char {
  kNothing,
  kCommand,
  kEngineFlags,  // Such a verb also accepts the flags of the other launchers.
};

struct Verb {
  std::string name;
  std::string summary;  // Empty hides a verb that only programs use.
  Handler handler;
  std::string footer;
  Rest rest = Rest::kNothing;
  std::vector<Verb> verbs;  // One of these must be named, unless the handler has a function.
  core::Strings examples;   // add_examples() fills these in.

  const std::vector<std::shared_ptr<Parameter>>& parameters() const { return handler.options->parameters(); }
};

// A verb that does nothing itself, and needs one of `verbs`.
inline Verb verb_group(std::string name, std::string summary, std::vector<Verb> verbs, std::string footer = "") {
  return {std::move(name), std::move(summary), {}, std::move(footer), Rest::kNothing, std::move(verbs)};
}

enum class Dispatch : unsigned char { kRun, kCheckSyntax };

// Parses the command line, runs its verb and prints any error. Returns the exit status.
int dispatch(std::vector<Verb> verbs, core::Strings words, Dispatch mode = Dispatch::kRun);

}  // namespace sparkd::cli
