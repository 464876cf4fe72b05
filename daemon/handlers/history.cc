#include "core/control/rollback.h"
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

}  // namespace

Result<v1::History> history_of(State& state, const std::string& name) {
  const v1::Group& target = *TRY(core::find_target(state.cluster(), name));
  const auto& groups = state.cluster().workloads.at(name).groups();
  v1::History history;
  history.set_replicas(static_cast<uint32_t>(std::ranges::count(
      state.cluster().workloads, name, [](const auto& it) { return core::deployment_of(it.second); })));
  v1::Launch previous;
  const core::Masker mask = TRY(state.masker());
  for (const auto& [number, outcome] : TRY(core::outcomes_of(state.cluster(), state, name))) {
    const v1::Revision revision = TRY(state.store().revision(name, number));
    v1::History::Entry entry;
    entry.set_number(number);
    entry.set_created_unix_ms(revision.created_unix_ms());
    *entry.mutable_launch() = mask(core::masked(revision.launch()));
    *entry.mutable_outcome() = outcome;
    *entry.mutable_image() = core::first_image(outcome, target);
    entry.set_current(number == target.revision());
    if (entry.current()) history.set_benchmark(mask(benchmark_of(revision.bundle())));
    entry.set_serving(std::ranges::any_of(groups, [&](const v1::Group& it) {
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
