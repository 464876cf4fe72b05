#include "agent/rank/tasks.h"

#include <algorithm>
#include <cstring>

#include "agent/rank/assets.h"
#include "agent/rank/endings.h"
#include "agent/rank/probe.h"
#include "core/assets/asset.h"
#include "core/fault.h"
#include "platform/net.h"

namespace sparkd::agent {
namespace {

using namespace std::chrono_literals;

Activity activity_of(const TaskContext& context) {
  return [&context, last = std::string()](const std::string& text) mutable {
    if (std::exchange(last, text) != text) context.amend([text](v1::RankReport& report) { report.set_activity(text); });
  };
}

Result<> check_ports(const v1::RankSpec& spec, bool inherited_too) {
  for (const v1::Port& port : spec.ports()) {
    if ((inherited_too || !port.inherited()) && platform::port_in_use(static_cast<uint16_t>(port.number()))) {
      return fail(fmt::format("port {}, needed for {}, is already in use", port.number(), port.purpose()),
                  fmt::format("{}, or end the program that has it (`sudo ss -ltnp sport = {}` there names it)",
                              port.remedy(), port.number()));
    }
  }
  return {};
}

// Tries until it works, with the failure shown as trouble meanwhile.
template <typename Try>
auto persist(const TaskContext& context, Try attempt) {
  while (true) {
    auto result = attempt();
    if (result || context.stop.stop_requested()) return result;
    context.amend(
        [fault = core::to_fault(result.error())](v1::RankReport& report) { *report.mutable_trouble() = fault; });
    if (!platform::pause(context.stop, 500ms)) return result;
  }
}

// A sandbox that is used again has its image already.
Result<v1::ImagePin> supply(const TaskContext& context, bool reuse, const Activity& warn) {
  v1::RankSpec spec = context.site.spec;
  if (reuse) spec.mutable_sandbox()->clear_image();
  const auto progress = [&](const std::vector<v1::Transfer>& transfers) {
    context.amend(
        [transfers](v1::RankReport& it) { it.mutable_transfers()->Assign(transfers.begin(), transfers.end()); });
  };
  return context.depot.supply(core::errand_of(spec, context.site.attempt), {progress, warn}, context.stop);
}

Result<v1::ImagePin> launch(const TaskContext& context) {
  const Site& site = context.site;
  const Box box = site.box();
  const Progress before = box.progress();
  if (box.attempt() == site.attempt && before.started) {
    return persist(context, [&] { return context.executor.image_of(site); });  // An earlier agent's work.
  }
  if (platform::exists(box.folder())) TRY(context.executor.stop(site));
  TRY(check_ports(site.spec, false));
  TRY(check_mounts(site.spec, context.owner));
  const auto warn = [&](const std::string& warning) {
    context.amend([warning](v1::RankReport& report) { report.add_warnings(warning); });
  };
  const bool reuse = before.prepared && TRY(context.executor.can_reuse(site));
  const v1::ImagePin image = TRY(supply(context, reuse, warn));
  const std::vector<v1::Variable> variables = TRY(check_assets(site.spec, context.owner, warn));
  TRY(box.pack(site.attempt, site.spec, variables, reuse ? std::optional(before.resident) : std::nullopt,
               context.fetch));
  Result<v1::ImagePin> identity =
      context.executor.start(site, reuse, image.id()).and_then([&] { return context.executor.image_of(site); });
  if (identity && identity->digest().empty()) identity->set_digest(image.digest());
  // A call that failed may still have started something. It will never be released, so it holds next to no memory.
  if (!identity && !context.stop.stop_requested()) (void)context.executor.stop(site);
  return identity;
}

const v1::Step* step_at(const google::protobuf::RepeatedPtrField<v1::Step>& steps, std::optional<int> number) {
  return number && *number >= 0 && *number < steps.size() ? &steps[*number] : nullptr;
}

Failure watch(const TaskContext& context) {
  bool again = false;
  const Result<Exit> exit = persist(context, [&] {
    // A wait that works does not return, so a short call shows whether the trouble is over.
    if (std::exchange(again, true) && context.executor.image_of(context.site))
      context.amend(&v1::RankReport::clear_trouble);
    return context.executor.wait(context.site, context.stop);
  });
  if (!exit) return Failure(exit.error());
  const Progress progress = context.site.box().progress();
  const v1::Step* step = step_at(context.site.spec.steps(), progress.step);
  Error error = step != nullptr ? explain_step(*step, *exit) : explain_exit(progress, *exit);
  error.output = last_lines(context.executor, context.site, step, context.stop);
  return Failure(error);
}

v1::RankReport await_prepared(const TaskContext& context) {
  const Activity activity = activity_of(context);
  const auto prepared = [&](const Progress& progress) {
    if (const v1::Step* step = step_at(context.site.spec.steps(), progress.step)) activity(label_of(*step));
    return progress.prepared;
  };
  context.site.box().await(prepared, context.stop);
  v1::RankReport found;
  const Progress progress = context.site.box().progress();
  if (const v1::Step* step = step_at(context.site.spec.steps(), progress.step); step != nullptr && progress.forgiven) {
    Error error = explain_step(*step, {progress.forgiven});
    error.output = last_lines(context.executor, context.site, step, context.stop);
    *found.mutable_setback() = core::to_fault(error);
  }
  return found;
}

// A step that fails here costs no model that has just taken minutes to load.
void run_after_steps(const TaskContext& context, const Activity& activity) {
  const Box box = context.site.box();
  const auto& steps = context.release.after();
  const auto ended = [&](const Progress& progress) {
    if (const v1::Step* step = step_at(steps, progress.after)) activity(label_of(*step));
    return progress.after_status.has_value();
  };
  if (steps.empty() || !box.begin_after(context.stop) || !box.await(ended, context.stop)) return;
  const Progress progress = box.progress();
  const v1::Step* step = step_at(steps, progress.after);
  if (progress.after_status == 0 || step == nullptr) return;
  Error error = explain_step(*step, {progress.after_status});
  error.output = last_lines(context.executor, context.site, step, context.stop);
  context.amend([fault = core::to_fault(error)](v1::RankReport& report) { *report.mutable_setback() = fault; });
}

Result<> probe(const TaskContext& context) {
  const Activity activity = activity_of(context);
  Result<> passed = await_probe(context.release.probe(), activity, context.stop);
  if (passed) {
    run_after_steps(context, activity);
  } else if (!context.stop.stop_requested()) {
    passed.error().output = last_lines(context.executor, context.site, nullptr, context.stop);
  }
  return passed;
}

Result<> run_plain_task(core::Task task, const TaskContext& context) {
  const Site& site = context.site;
  switch (task) {
    case core::Task::kWatch: return watch(context);
    case core::Task::kRelease:
      if (!site.box().progress().released) TRY(check_ports(site.spec, true));
      site.box().release(context.release, context.stop);
      return {};
    case core::Task::kProbe: return probe(context);
    case core::Task::kStop: return persist(context, [&] { return context.executor.stop(site); });
    case core::Task::kRemove:
      return persist(context, [&] {
        return context.executor.remove(site).and_then([&] { return platform::remove_tree(site.folder); });
      });
    case core::Task::kAwaitPrepared:
    case core::Task::kLaunch: break;
  }
  return {};
}

}  // namespace

Result<v1::RankReport> run_task(core::Task task, const TaskContext& context) {
  if (task == core::Task::kAwaitPrepared) return await_prepared(context);
  v1::RankReport found;
  if (task == core::Task::kLaunch) *found.mutable_image() = TRY(launch(context));
  TRY(run_plain_task(task, context));
  // Only now, since the engine may have fetched a newer one than the node had.
  if (task == core::Task::kProbe) found.set_model_commit(served_commit(context.site.spec, context.owner));
  return found;
}

}  // namespace sparkd::agent
