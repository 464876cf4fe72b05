#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/fabric/network.h"
#include "core/recipe/recipe.h"
#include "core/recipe/settings.h"
#include "core/shell/command.h"

// The launch and the rank under construction, which the methods of an Engine read and edit. Pure; any thread.
namespace sparkd::core {

// Returns what LaunchBuilder::note has stored under the key, or "".
std::string note_of(const v1::Launch& launch, const std::string& key);

class Engine;

inline constexpr uint32_t kMaxRanks = 256;
inline constexpr uint32_t kMaxPort = 65535;

// A launch in the making: the command that all ranks share, and what it was made from.
struct LaunchBuilder {
  const Engine& engine;
  const Recipe& recipe;
  const Environment& env;  // The values that the command's variables will have.
  Settings& settings;
  v1::Launch& launch;
  Strings& warnings;
  Command command;
  bool generated = false;

  // Returns the value that the engine will use for the key: that of its flag, or the setting if it has no such flag.
  std::optional<std::string> read(const std::string& key) const;
  Result<std::optional<uint32_t>> number(const std::string& key, uint32_t highest) const;
  // Reads a degree of parallelism, which defaults to 1.
  Result<uint32_t> degree(const std::string& key) const { return TRY(number(key, kMaxRanks)).value_or(1); }
  std::string variable(const std::string& name) const { return env.contains(name) ? env.at(name) : ""; }
  void write(const std::string& key, const std::string& text);
  // Stores a fact in the launch, for RankBuilder::note to read.
  void note(const std::string& key, const std::string& text) const;
};

// One rank of an attempt.
struct RankBuilder {
  const v1::Launch& launch;
  const v1::Inventory& node;
  uint32_t rank = 0;
  Strings addresses;      // Every rank's address on the fabric.
  Strings own_variables;  // The names of the variables that may differ between the ranks.
  uint32_t master_port = 0;
  std::string token;  // A secret of this attempt.
  Command command;

  std::string other_command;  // If set, this runs in place of `command`.
  Strings prelude;
  Strings programs;  // The prelude or `other_command` runs one of these.
  Environment env;   // The recipe's variables override these.
  std::vector<v1::Port> ports;
  std::vector<uint32_t> client_ports;  // The ports that clients use, besides the API's.
  bool serves = false;
  bool loads_model = true;
  uint32_t stop_grace_s = 0;
  v1::Preload preload;  // Without its launchers. It has no modules if the engine cannot be imported ahead.
  std::vector<v1::Workaround> workarounds;

  uint32_t count() const { return static_cast<uint32_t>(addresses.size()); }
  std::string note(const std::string& key) const { return note_of(launch, key); }
  void need_port(uint32_t number, const char* purpose, const char* remedy);
  void need_master_port(uint32_t offset = 0) {
    need_port(master_port + offset, "the meeting of the ranks", "pass --master-port NUMBER");
  }
  // Holds the command back until the other rank listens on the master port. The rank fails if it has no bash.
  void await_rank(uint32_t other);
};

}  // namespace sparkd::core
