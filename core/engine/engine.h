#pragma once

#include <string>
#include <vector>

#include "core/engine/launch_builder.h"
#include "core/engine/log_rules.h"
#include "core/engine/options.h"
#include "core/metrics/measures.h"
#include "core/model/mounts.h"

// The interface that each inference engine implements. Engines are constant, and registry.h lists them. Pure; any
// thread.
namespace sparkd::core {

// Where a running engine tells the length of its context, or else one of its capabilities.
struct FactRule {
  const char* path;
  const char* pointer;
  const char* capability = "";
  const char* body = "";  // Empty for a GET.
};

struct EngineTraits {
  std::string id;            // The id is stored in launches, so it never changes.
  std::string display_name;  // The name that plans show.
  Strings runtimes;          // The engine's names in a recipe's `runtime`. The first is sparkrun's.
  // The words that start the server. A generated command uses the first.
  std::vector<Strings> programs;
  Flag model_flag;  // A command without this flag names its model right after the program.
  std::string image;
  // The address that the engine binds by default. An empty host is every address.
  std::string host;
  uint32_t port = 8000;
  uint32_t first_master_port = 29501;
  bool multi_node = true;           // If false, a launch on several nodes is refused.
  bool uses_nccl = true;            // The ranks talk through NCCL, so the NCCL probe applies.
  bool takes_flags = true;          // If false, only flags that the command already has are changed.
  bool uses_hub = true;             // The engine's models are Hugging Face repositories.
  bool shards_heads = false;        // The engine takes a memory fraction, and divides attention heads among its ranks.
  bool checks_free_memory = false;  // The engine refuses to start unless its fraction is free.
  bool keeps_last_prompt = false;   // The engine caches only its last prompt, which a probe would displace.
  Options options;                  // The flags that sparkd knows, by the key that a recipe uses.
  std::string tuned_variable;       // The variable that names the folder of tuned files, if any.
  // The engine wants a tuned folder for each Triton version, and then ignores its own files.
  bool tuned_by_triton = false;
  std::string api_key_variable;  // The variable from which the engine also takes its API key.
  std::string host_variable;     // The variable that sets the address, for an engine that has no flag for it.
  Strings cache_folders;         // These are relative to the home folder.
  Environment cache_variables;   // These move caches from temporary folders to the given parts of `cache_folders`.
  std::string python_package;
  bool takes_underscores = false;         // In a long flag, they count as dashes.
  Strings longer_context_variables;       // Unless one is set, the engine refuses a context beyond the model's.
  bool caches_models = false;             // `cache_folders` hold downloads, not compiled kernels.
  std::string metrics_path = "/metrics";  // Empty if the engine has no Prometheus metrics.
  std::vector<FactRule> facts;            // What the list of models does not tell.
  std::vector<SeriesRule> series;
  LogRules (*log_rules)() = [] { return LogRules(); };
};

// The inputs from which an engine is chosen.
struct EngineHints {
  const Recipe& recipe;
  const v1::RunOptions& options;
  Settings& settings;
  const Script& script;
};

struct EngineChoice {
  const Engine* engine = nullptr;
  std::string reason;
};

// All that sparkd knows about one inference server. The methods are in the order in which they are called.
class Engine {
 public:
  explicit Engine(EngineTraits own) : traits(std::move(own)) {}
  virtual ~Engine() = default;

  // Lets an engine with several modes pick one.
  virtual Result<EngineChoice> choose_mode(const EngineHints& /*hints*/, std::string reason) const {
    return EngineChoice{this, std::move(reason)};
  }
  virtual void add_built_in_settings(Settings& /*settings*/, const v1::Inventory& /*node*/) const {}
  // Returns the start of a command, for a recipe that has none.
  virtual Result<Strings> generate(const std::string& model) const;
  // Removes from the recipe's command what sparkd decides. The settings and the user's arguments are applied
  // afterwards.
  virtual void adapt(LaunchBuilder& /*builder*/) const {}
  virtual Result<uint32_t> node_count(const LaunchBuilder& builder) const;
  // Makes the last changes, once the launch has its node count, host, port and models.
  virtual Result<> finish(LaunchBuilder& /*builder*/) const { return {}; }
  // Returns the ports that the ranks use to find each other, as offsets from the master port.
  virtual std::vector<uint32_t> rendezvous_ports(const Command& /*command*/) const { return {0}; }
  virtual void plan_rank(RankBuilder& /*rank*/) const {}
  // Points the command at the node's own copy of the model. Returns false if that is not possible.
  virtual bool use_cached_model(RankBuilder& rank, const v1::Model& model) const;
  // Returns a loader that is faster than the engine's own, unless the command has made a choice.
  virtual std::optional<v1::Loader> loader(const Command& /*command*/) const { return std::nullopt; }

  // Returns the spellings of a setting's flag. If the engine has none, the empty result matches no word of a command.
  Flag flag_for(const std::string& key) const;
  bool is_server(const Statement& statement) const;
  std::optional<Word> model_word(const Command& command) const;
  // Returns the word that names `model`, or nothing if the command serves something else.
  std::optional<Word> word_for(const Command& command, const v1::Model& model) const;
  // Returns whether a file or the shell may choose a revision that sparkd cannot see, and so must not override.
  bool hides_revision(const Command& command, const v1::Model& model) const;
  Result<Command> parse(std::string text) const {
    return Command::parse(std::move(text), [this](const Statement& statement) { return is_server(statement); });
  }

  const EngineTraits traits;
};

}  // namespace sparkd::core
