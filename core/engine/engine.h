#pragma once

#include <string>
#include <string_view>

#include "core/fabric/network.h"
#include "core/recipe/recipe.h"
#include "core/shell/command.h"
#include "sparkd/v1/model.pb.h"

namespace sparkd::core {

// Where one rank stands among the others.
struct Meeting {
  uint32_t rank = 0;
  uint32_t count = 1;
  std::string master_address;
  uint32_t master_port = 0;
};

// All that sparkd knows about one inference server.
class Engine {
 public:
  virtual ~Engine() = default;

  virtual std::string_view name() const = 0;
  virtual bool is_server(const Statement& statement) const = 0;
  virtual uint32_t default_port() const = 0;
  // The flag that a key of `defaults` or `-o` stands for. Empty if the engine has none.
  virtual Flag flag_for(const std::string& key) const = 0;
  virtual Strings keys() const = 0;

  // Takes out of a recipe's command what sparkd decides for each rank, and what it will run without.
  virtual Result<> adapt(Command& command, const Recipe& recipe, const v1::RunOptions& options,
                         Strings& warnings) const = 0;
  // Refuses a finished command that sparkd cannot run.
  virtual Result<> check(const Command& command) const = 0;
  virtual void join_ranks(Command& command, const Meeting& meeting) const = 0;

  virtual Environment environment(const v1::Inventory& node) const = 0;
  // Names the folder of tuned kernel configurations.
  virtual std::string tuned_variable() const = 0;
  virtual std::string api_key_variable() const = 0;
  // Under the home folder.
  virtual Strings cache_folders() const = 0;

  Result<Command> parse(std::string text) const {
    return Command::parse(std::move(text), [this](const Statement& statement) { return is_server(statement); });
  }
};

// By the recipe's `runtime`, or else by the program that its command runs.
Result<const Engine*> choose_engine(const Recipe& recipe, const Script& script);
// By the name that a stored launch holds.
Result<const Engine*> find_engine(std::string_view name);

const Engine& vllm_engine();

}  // namespace sparkd::core
