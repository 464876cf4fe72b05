#include "core/control/rollback.h"
#include "core/derive/derived_recipe.h"
#include "core/model/secrets.h"
#include "core/plan/changes.h"
#include "core/recipe/include.h"
#include "core/recipe/json.h"
#include "core/reconcile/serving.h"
#include "daemon/handlers/handlers.h"

namespace sparkd::daemon {
namespace {

// Adds what differs although the recipes may not: a tag or a branch has moved.
void add_drift(const v1::History::Entry& before, v1::History::Entry& entry) {
  const auto moved = [](const std::string& a, const std::string& b) { return !a.empty() && !b.empty() && a != b; };
  if (before.launch().sandbox().image() == entry.launch().sandbox().image() &&
      moved(before.image().identity(), entry.image().identity()))
    entry.add_changes(fmt::format("image: {} has new content", entry.launch().sandbox().image()));
  if (moved(before.outcome().model_commit(), entry.outcome().model_commit()))
    entry.add_changes(
        fmt::format("model commit: {:.12} -> {:.12}", before.outcome().model_commit(), entry.outcome().model_commit()));
}

void drop_keys(core::Value& value) {
  std::erase_if(value.items,
                [](const core::Value& it) { return core::is_secret_variable(core::replace_all(it.key, "-", "_")); });
  std::ranges::for_each(value.items, drop_keys);
}

std::string benchmark_of(const v1::Bundle& bundle) {
  core::Value block = core::merge_documents(bundle).value_or(core::Value()).member("benchmark");
  drop_keys(block);
  return block.is_null() ? "" : core::json_text(block);
}

// What the loop knows of a deployment. Its revisions are large, so the handler reads them itself.
struct DeploymentSnapshot {
  v1::Workload workload;
  v1::Group target;
  uint32_t replicas = 0;
  std::map<uint32_t, v1::Outcome> outcomes;
  core::Masker mask;
};

Result<DeploymentSnapshot> take_snapshot(State& state, const std::string& name) {
  const core::Cluster& cluster = state.cluster();
  const v1::Group& target = *TRY(core::find_target(cluster, name));
  const auto replicas =
      std::ranges::count(cluster.workloads, name, [](const auto& it) { return core::deployment_of(it.second); });
  const auto outcomes = TRY(core::outcomes_of(cluster, state, name));
  const core::Masker mask = TRY(state.masker());
  return DeploymentSnapshot{cluster.workloads.at(name), target, static_cast<uint32_t>(replicas), outcomes, mask};
}

}  // namespace

Result<v1::History> history_of(const ControlHandle& control, const Path& state_folder, const std::string& name) {
  const DeploymentSnapshot now = TRY(control.call(take_snapshot, name));
  const core::Masker& mask = now.mask;
  const Store store = TRY(Store::open_read_only(state_folder));
  v1::History history;
  history.set_replicas(now.replicas);
  v1::Launch previous;
  for (const auto& [number, outcome] : now.outcomes) {
    const v1::Revision revision = TRY(store.revision(name, number));
    v1::History::Entry entry;
    entry.set_number(number);
    entry.set_created_unix_ms(revision.created_unix_ms());
    *entry.mutable_launch() = mask(core::masked(revision.launch()));
    *entry.mutable_outcome() = outcome;
    *entry.mutable_origin() = core::origin_in_force(revision.bundle());
    entry.mutable_origin()->clear_reference();  // A URL or a typed line may hold a secret.
    *entry.mutable_image() = core::first_image(outcome, now.target);
    entry.set_current(number == now.target.revision());
    if (entry.current()) history.set_benchmark(mask(benchmark_of(revision.bundle())));
    entry.set_serving(std::ranges::any_of(now.workload.groups(), [&](const v1::Group& it) {
      return it.revision() == entry.number() && it.attempt().stage() == v1::Attempt::READY;
    }));
    if (!history.revisions().empty()) {
      for (const std::string& change : core::describe_changes(previous, revision.launch()))
        entry.add_changes(mask(change));
      add_drift(*history.revisions().rbegin(), entry);
      for (const std::string& change :
           core::describe_changes(history.revisions().rbegin()->outcome().serving(), outcome.serving()))
        entry.add_changes(change);
    }
    previous = revision.launch();
    *history.add_revisions() = std::move(entry);
  }
  return history;
}

}  // namespace sparkd::daemon
