#include "daemon/handlers/history.h"

#include "core/model/secrets.h"
#include "core/plan/changes.h"
#include "core/recipe/include.h"
#include "core/recipe/json.h"
#include "core/recipe/recipe.h"
#include "core/reconcile/recovery.h"
#include "core/reconcile/serving.h"
#include "daemon/handlers/intents.h"

namespace sparkd::daemon {
namespace {

v1::ImagePin first_image(const v1::Outcome& outcome, const v1::Group& target) {
  const auto& images = outcome.images();
  if (images.contains(target.nodes(0))) return images.at(target.nodes(0));
  const auto first = std::ranges::min_element(images, {}, [](const auto& it) { return it.first; });
  return first != images.end() ? first->second : v1::ImagePin();
}

// What differs although the recipes may not: a tag or a branch has moved.
void add_moves(const v1::History::Entry& before, v1::History::Entry& entry) {
  const auto moved = [](const std::string& a, const std::string& b) { return !a.empty() && !b.empty() && a != b; };
  if (before.launch().sandbox().image() == entry.launch().sandbox().image() &&
      moved(before.image().identity(), entry.image().identity()))
    entry.add_changes(fmt::format("image: {} has new content", entry.launch().sandbox().image()));
  if (moved(before.outcome().model_commit(), entry.outcome().model_commit()))
    entry.add_changes(
        fmt::format("model commit: {:.12} -> {:.12}", before.outcome().model_commit(), entry.outcome().model_commit()));
}

// 0.1.0 stored no settings with a revision, so those are read from its recipe.
Result<std::map<uint32_t, v1::Outcome>> outcomes_of(State& state, const std::string& name) {
  std::map<uint32_t, v1::Outcome> outcomes = TRY(state.store().outcomes(name));
  const v1::Workload& workload = state.cluster().workloads.at(name);
  for (auto& [number, outcome] : outcomes) {
    // What was closed since is not opened again.
    if (outcome.has_serving() && outcome.serving().expose() == v1::Serving::UNFILTERED)
      outcome.mutable_serving()->set_expose(workload.serving().expose());
    if (outcome.has_serving()) continue;
    const Result<core::Recipe> recipe = core::parse_recipe(TRY(state.store().revision(name, number)).bundle());
    const bool current = core::find_group(workload, v1::Group::TARGET)->revision() == number;
    *outcome.mutable_serving() = recipe && !current ? recipe->serving : workload.serving();
    if (workload.serving().expose() == v1::Serving::UNFILTERED) outcome.mutable_serving()->clear_expose();
  }
  return outcomes;
}

// A run after a stop stores a revision even if nothing has changed.
Result<bool> runs_the_same(State& state, const std::string& name, const v1::Group& target, uint32_t number,
                           const v1::Outcome& outcome) {
  return outcome.model_commit() == target.outcome().model_commit() &&
         core::describe_changes(core::settings_of(state.cluster().workloads.at(name), target), outcome.serving())
             .empty() &&
         first_image(outcome, target).identity() == first_image(target.outcome(), target).identity() &&
         core::describe_changes(*TRY(state.launch(name, target.revision())),
                                TRY(state.store().revision(name, number)).launch())
             .empty();
}

Result<uint32_t> usual_revision(State& state, const v1::Workload& workload, const v1::Group& target,
                                const std::map<uint32_t, v1::Outcome>& outcomes) {
  // After a replacement that never took over, the way back is to stay.
  if (core::find_group(workload, v1::Group::REJECTED) != nullptr) return target.revision();
  std::pair<int64_t, uint32_t> latest;
  for (const auto& [number, outcome] : outcomes) {
    if (number != target.revision() && !TRY(runs_the_same(state, workload.name(), target, number, outcome)))
      latest = std::max(latest, {outcome.ready_unix_ms(), number});
  }
  if (latest.first > 0) return latest.second;
  return bad_input(fmt::format("no other revision of {} has ever served", workload.name()),
                   fmt::format("name one from `sparkd history {}`", workload.name()));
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
  for (const auto& [number, outcome] : TRY(outcomes_of(state, name))) {
    const v1::Revision revision = TRY(state.store().revision(name, number));
    v1::History::Entry entry;
    entry.set_number(number);
    entry.set_created_unix_ms(revision.created_unix_ms());
    *entry.mutable_launch() = mask(core::masked(revision.launch()));
    *entry.mutable_outcome() = outcome;
    *entry.mutable_image() = first_image(outcome, target);
    entry.set_current(number == target.revision());
    if (entry.current()) history.set_benchmark(mask(benchmark_of(revision.bundle())));
    entry.set_serving(std::ranges::any_of(groups, [&](const v1::Group& it) {
      return it.revision() == entry.number() && it.attempt().stage() == v1::Attempt::READY;
    }));
    if (!history.revisions().empty()) {
      for (const std::string& change : core::describe_changes(previous, revision.launch()))
        entry.add_changes(mask(change));
      add_moves(*history.revisions().rbegin(), entry);
      for (const std::string& change :
           core::describe_changes(history.revisions().rbegin()->outcome().serving(), outcome.serving()))
        entry.add_changes(change);
    }
    previous = revision.launch();
    *history.add_revisions() = std::move(entry);
  }
  return history;
}

Result<v1::IntentReply> roll_back(State& state, const std::string& name, uint32_t number) {
  const v1::Group& target = *TRY(core::find_target(state.cluster(), name));
  const std::map<uint32_t, v1::Outcome> outcomes = TRY(outcomes_of(state, name));
  TRY(core::check_not_orphaned(state.cluster(), name));
  if (number == 0) number = TRY(usual_revision(state, state.cluster().workloads.at(name), target, outcomes));
  if (!outcomes.contains(number))
    return bad_input(fmt::format("{} has no revision {}", name, number),
                     fmt::format("`sparkd history {}` lists them", name));
  const v1::Revision revision = TRY(state.store().revision(name, number));
  const core::Strings changes = core::describe_changes(*TRY(state.launch(name, target.revision())), revision.launch());
  const core::Strings settings = core::describe_changes(core::settings_of(state.cluster().workloads.at(name), target),
                                                        outcomes.at(number).serving());
  const core::AttemptInputs inputs = TRY(state.attempt_inputs());
  const auto start = [&](const core::Cluster& cluster) {
    return core::roll_back(cluster, name, revision, outcomes.at(number), inputs);
  };
  v1::IntentReply reply = TRY(apply(state, TRY(core::start_with_room(state.cluster(), name, start))));
  reply.mutable_changes()->Assign(changes.begin(), changes.end());
  for (const std::string& setting : settings) reply.add_notes("Setting " + setting);
  return reply;
}

void roll_back_failures(State& state) {
  for (const std::string& name : core::due_rollbacks(state.cluster())) {
    const v1::Workload workload = state.cluster().workloads.at(name);
    const Result<v1::IntentReply> done = roll_back(state, workload.name(), workload.last_good_revision());
    if (done) continue;
    core::Change change{workload};
    core::find_group(change.workload, v1::Group::TARGET)->clear_rolls_back();
    change.record(core::EventType::kRollbackFailed, "cannot roll back: " + one_line(done.error()), v1::Event::ERROR);
    (void)state.commit(change);
  }
}

}  // namespace sparkd::daemon
