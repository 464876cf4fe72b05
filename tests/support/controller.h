#pragma once

#include "core/control/commands.h"
#include "core/control/control_loop.h"
#include "tests/support/cluster.h"

namespace sparkd::test {

// The real control loop over a database in memory, with ids that count up.
class MemoryController : public core::Effects {
 public:
  explicit MemoryController(core::Cluster initial) : cluster(std::move(initial)) { loop.emplace(cluster, *this); }

  Result<const v1::Launch*> launch(const std::string& workload, uint32_t number) override {
    return &revisions_.at(workload).at(number).launch();
  }
  Result<v1::Revision> revision(const std::string& workload, uint32_t number) override {
    return revisions_.at(workload).at(number);
  }
  Result<std::map<uint32_t, v1::Outcome>> outcomes(const std::string& workload) override { return outcomes_[workload]; }
  Result<core::AttemptInputs> attempt_inputs() override {
    const std::string id = std::to_string(++ids_);
    return core::AttemptInputs{"g" + id, "a" + id};
  }

  Result<> save(std::span<const core::Change> changes) override {
    for (const core::Change& change : changes) {
      const std::string& name = change.workload.name();
      if (change.workload.groups().empty()) outcomes_.erase(name);
      if (change.revision) revisions_[name][change.revision->number()] = *change.revision;
      for (const v1::Group& group : change.workload.groups()) {
        if (group.role() != v1::Group::RETIRED) outcomes_[name][group.revision()] = group.outcome();
      }
    }
    return {};
  }
  int64_t unix_ms() override { return ++ids_; }
  void publish(std::span<const core::Change> /*changes*/) override {}
  void record(const v1::Event& /*event*/) override {}

  // The `MARK` variable of the group that the user last asked for, by which tests tell recipes apart.
  std::string mark_of(const std::string& name) {
    const auto& env = (*core::target_launch(cluster, *this, name))->env();
    return std::ranges::find(env, "MARK", &v1::Variable::name)->value();
  }

  core::Cluster cluster;
  std::optional<core::ControlLoop> loop;

 private:
  std::map<std::string, std::map<uint32_t, v1::Revision>> revisions_;
  std::map<std::string, std::map<uint32_t, v1::Outcome>> outcomes_;
  int ids_ = 0;
};

// A one-node recipe on port 8000. `settings` goes under its `sparkd:` key.
inline v1::DeployRequest request_of(const std::string& name, const std::string& mark, const std::string& settings,
                                    double fraction = 0.1) {
  v1::DeployRequest request;
  request.set_name(name);
  v1::Document& recipe = *request.mutable_bundle()->add_recipe();
  recipe.set_source("r.yaml");
  recipe.set_text(fmt::format(
      "defaults: {{port: 8000}}\ncommand: vllm serve m --port {{port}} --gpu-memory-utilization {}\nenv: {{MARK: {}}}\n"
      "sparkd: {{{}}}",
      fraction, mark, settings));
  return request;
}

}  // namespace sparkd::test
