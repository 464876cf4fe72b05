#pragma once

#include <string>
#include <vector>

#include "core/engine/launch_builder.h"
#include "core/engine/log_rules.h"
#include "core/engine/options.h"
#include "core/metrics/measures.h"

namespace sparkd::core {

struct EngineTraits {
  std::string id;            // Stored in launches, so it never changes.
  std::string display_name;  // In plans.
  Strings runtimes;          // What recipes call it. The first is sparkrun's word.
  // The words that start the server. A generated command uses the first.
  std::vector<Strings> programs;
  Flag model_flag;  // A command without it names its model right after the program.
  std::string image;
  // What it binds when it is not told. An empty host is every address.
  std::string host;
  uint32_t port = 8000;
  uint32_t first_master_port = 29501;
  bool multi_node = true;
  bool uses_nccl = true;
  bool takes_flags = true;    // Otherwise only flags that the command has are changed.
  bool uses_hub = true;       // Its models are Hugging Face repositories.
  bool shards_heads = false;  // It takes a fraction of memory, and divides attention heads among its ranks.
  bool checks_free_memory = false;
  bool keeps_last_prompt = false;  // Any other request displaces that from its cache.
  Options options;
  std::string tuned_variable;
  bool tuned_by_triton = false;  // It wants a folder for each version of Triton, and then ignores its own files.
  std::string api_key_variable;
  std::string host_variable;              // Where that and no flag says what it binds.
  Strings cache_folders;                  // Under the home folder.
  bool caches_models = false;             // Those hold its downloads, and not what it has compiled.
  std::string metrics_path = "/metrics";  // Empty if it has no Prometheus metrics.
  std::vector<SeriesRule> series;
  LogRules (*log_rules)() = [] { return LogRules(); };
};

// What an engine is chosen by.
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
  // The start of a command, for a recipe that has none.
  virtual Result<Strings> generate(const std::string& model) const;
  // Takes out of the recipe's command what sparkd decides. The settings and the user's arguments come after this.
  virtual void adapt(LaunchBuilder& /*builder*/) const {}
  virtual Result<uint32_t> node_count(const LaunchBuilder& builder) const;
  // The launch has its node count, host, port and models by now.
  virtual Result<> finish(LaunchBuilder& /*builder*/) const { return {}; }
  // The ports that its ranks take when they meet, counted from the master port.
  virtual std::vector<uint32_t> rendezvous_ports(const Command& /*command*/) const { return {0}; }
  virtual void plan_rank(RankBuilder& /*rank*/) const {}
  // Points the command at the node's own copy of the model. False if it cannot.
  virtual bool use_cached_model(RankBuilder& rank, const v1::Model& model) const;

  bool is_server(const Statement& statement) const;
  std::optional<Word> model_word(const Command& command) const;
  // None if the command serves something else.
  std::optional<Word> word_for(const Command& command, const v1::Model& model) const;
  // Whether a file or the shell may choose a revision that sparkd cannot see, and so must not override.
  bool hides_revision(const Command& command, const v1::Model& model) const;
  Result<Command> parse(std::string text) const {
    return Command::parse(std::move(text), [this](const Statement& statement) { return is_server(statement); });
  }

  const EngineTraits traits;
};

}  // namespace sparkd::core
