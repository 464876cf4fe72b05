#pragma once

#include "core/paste/variables.h"
#include "core/shell/scan.h"
#include "sparkd/v1/gateway.pb.h"

// What the readers of `docker run` lines, Compose files and llama-swap's configuration all produce. Pure; any thread.
namespace sparkd::core {

// Something that sparkd has chosen or left out.
struct Note {
  std::string subject;
  std::string reason;
  bool warns = true;
  bool operator==(const Note&) const = default;
};
using Notes = std::vector<Note>;

// A container in the terms of `docker run`. Its texts may hold marks.
struct Container {
  struct Option {
    std::string name;     // The long flag, without dashes.
    std::string value;    // A variable without `=` is unset, and a mount's source is settled.
    std::string written;  // What the source calls the option.
  };

  explicit Container(const Surroundings& around) : variables(around) {}

  void add(std::string option, std::string value, std::string written) {
    options.push_back({std::move(option), std::move(value), std::move(written)});
  }
  Strings values(std::string_view option) const;
  // Adds NAME=VALUE, or passes the variable NAME on.
  void add_variable(const std::string& text, const std::string& written);
  // Adds [SOURCE:]TARGET[:OPTIONS].
  void add_volume(const std::string& text, const std::string& folder, const std::string& written);

  std::string place;
  std::string image;  // If `local` is set, there is none.
  bool local = false;
  std::optional<Strings> entrypoint;
  Strings command;
  std::vector<Option> options;
  Values settings;            // For the recipe's `sparkd` key.
  uint32_t proxied_port = 0;  // The port at which a proxy on the same machine has reached it.
  bool preloads = false;
  Variables variables;
  Notes notes;
};

// How sure it is that a container serves a model.
enum class Likelihood : unsigned char { kNone, kLikely, kCertain };
Likelihood likelihood_of(const Container& container);

// Returns the words as a statement, for the functions that read flags.
Statement statement_of(const Strings& words);

// The containers of one file.
struct Listing {
  struct Entry {
    std::string name;
    Result<Container> container;
    Likelihood likelihood = Likelihood::kNone;
    bool active = true;
  };

  std::string noun;  // What the file calls an entry.
  std::string kind;
  std::vector<Entry> entries;
  std::vector<v1::Alias> aliases;
  Notes notes;
};

}  // namespace sparkd::core
