#pragma once

#include "core/engine/engine.h"

// The vLLM engine, which the Ray variant extends. Pure; any thread.
namespace sparkd::core {

inline constexpr const char* kVllmBackend = "--distributed-executor-backend";

// vLLM in its own multi-node mode: every rank runs the same command, and all but the first are headless.
class Vllm : public Engine {
 public:
  explicit Vllm(const std::string& id);

  Result<EngineChoice> choose_mode(const EngineHints& hints, std::string reason) const override;
  void add_built_in_settings(Settings& settings, const v1::Inventory& node) const override;
  void adapt(LaunchBuilder& builder) const override;
  Result<uint32_t> node_count(const LaunchBuilder& builder) const override;
  Result<> finish(LaunchBuilder& builder) const override;
  void plan_rank(RankBuilder& rank) const override;
  bool use_cached_model(RankBuilder& rank, const v1::Model& model) const override;
  std::optional<v1::Loader> loader(const Command& command) const override;

 protected:
  static void remove_rank_flags(Command& command);
  static void add_environment(RankBuilder& rank);

 private:
  static void add_start_up(RankBuilder& rank);
};

}  // namespace sparkd::core
