#include "agent/rank/tasks.h"

#include <algorithm>
#include <cstring>

#include "agent/host/holders.h"
#include "agent/host/weights.h"
#include "agent/rank/assets.h"
#include "agent/rank/endings.h"
#include "agent/rank/post_mortem.h"
#include "agent/rank/probe.h"
#include "core/assets/asset.h"
#include "core/fabric/nccl_probe.h"
#include "core/model/fault.h"
#include "platform/net.h"

namespace sparkd::agent {
namespace {

using namespace std::chrono_literals;

Activity activity_of(const TaskContext& context) {
  return [&context, last = std::string()](const std::string& text) mutable {
    if (std::exchange(last, text) != text) context.amend([text](v1::RankReport& report) { report.set_activity(text); });
  };
}

// Tries until it works, with the failure shown as trouble meanwhile.
template <typename Try>
auto persist(const TaskContext& context, Try attempt, bool only_if_unavailable = false) {
  while (true) {
    auto result = attempt();
    if (result || context.stop.stop_requested() ||
        (only_if_unavailable && result.error().kind != Error::Kind::kUnavailable))
      return result;
    context.amend(
        [fault = core::to_fault(result.error())](v1::RankReport& report) { *report.mutable_trouble() = fault; });
    if (!platform::pause(context.stop, only_if_unavailable ? 2s : 500ms)) return result;
  }
}

// Nobody watches a restart of our own, so it waits for what is unavailable.
template <typename Try>
auto patiently(const TaskContext& context, Try attempt) {
  return context.site.spec.patient() ? persist(context, attempt, true) : attempt();
}

Result<> check_ports(const TaskContext& context, bool inherited_too) {
  for (const v1::Port& port : context.site.spec.ports()) {
    const auto number = static_cast<uint16_t>(port.number());
    if ((!inherited_too && port.inherited() && !context.site.spec.patient()) || !platform::port_in_use(number))
      continue;
    const std::string holder = find_port_holder(context.node.docker, number);
    return unavailable(
        fmt::format("port {}, needed for {}, is already in use{}", number, port.purpose(),
                    holder.empty() ? "" : " by " + holder),
        fmt::format("{}, or end the program that has it{}", port.remedy(),
                    holder.empty() ? fmt::format(" (`sudo ss -ltnp sport = {}` there names it)", number) : ""));
  }
  return {};
}

// A sandbox that is used again has its image already.
Result<v1::ImagePin> supply(const TaskContext& context, bool reuse, const Activity& warn) {
  v1::RankSpec spec = context.site.spec;
  if (reuse) spec.mutable_sandbox()->clear_image();
  const auto progress = [&](const std::vector<v1::Transfer>& transfers) {
    context.amend(
        [transfers](v1::RankReport& it) { it.mutable_transfers()->Assign(transfers.begin(), transfers.end()); });
  };
  return context.node.depot.supply(core::fetch_request_of(spec, context.site.attempt), {progress, warn}, context.stop);
}

Result<v1::ImagePin> launch(const TaskContext& context) {
  const Site& site = context.site;
  const Box box = site.box();
  const Progress before = box.progress();
  if (box.attempt() == site.attempt && before.started) {
    return persist(context, [&] { return context.executor.image_of(site); });  // An earlier agent's work.
  }
  if (platform::exists(box.folder())) TRY(context.executor.stop(site));
  TRY(check_ports(context, false));
  TRY(check_mounts(site.spec, context.node.owner));
  const auto warn = [&](const std::string& warning) {
    context.amend([warning](v1::RankReport& report) { report.add_warnings(warning); });
  };
  // Packing forgets that the steps have run. A restart that is interrupted after it must not need their downloads
  // again.
  const Box spare(site.folder / "prepared");
  const Progress steps = before.prepared || !site.spec.patient() ? before : spare.progress();
  const bool reuse = steps.prepared && TRY(context.executor.can_reuse(site));
  if (!reuse) TRY(platform::remove_tree(spare.folder()));
  if (reuse && before.prepared) {
    TRY(platform::make_folder(spare.folder()));
    TRY(platform::write_file(spare.progress_file(), TRY(platform::read_file(box.progress_file()))));
  }
  const v1::ImagePin image = TRY(supply(context, reuse, warn));
  const std::vector<v1::Variable> variables = TRY(check_assets(site.spec, context.node.owner, warn));
  TRY(box.pack(site.attempt, site.spec, variables, reuse ? std::optional(steps.resident) : std::nullopt,
               context.fetch));
  Result<v1::ImagePin> identity =
      context.executor.start(site, reuse, image.id()).and_then([&] { return context.executor.image_of(site); });
  if (identity && !image.digest().empty()) identity->set_digest(image.digest());
  // A call that failed may still have started something. It will never be released, so it holds next to no memory.
  if (!identity && !context.stop.stop_requested()) (void)context.executor.stop(site);
  return identity;
}

const v1::Step* step_at(const google::protobuf::RepeatedPtrField<v1::Step>& steps, std::optional<int> number) {
  return number && *number >= 0 && *number < steps.size() ? &steps[*number] : nullptr;
}

Result<v1::RankReport> watch(const TaskContext& context) {
  bool again = false;
  const Exit exit = TRY(persist(context, [&] {
    // A wait that works does not return, so a short call shows whether the trouble is over.
    if (std::exchange(again, true) && context.executor.image_of(context.site))
      context.amend(&v1::RankReport::clear_trouble);
    return context.executor.wait(context.site, context.stop);
  }));
  const Progress progress = context.site.box().progress();
  const v1::Step* step = step_at(context.site.spec.steps(), progress.step);
  const bool finite = context.site.spec.finite();
  Error error = step != nullptr ? explain_step(*step, exit) : explain_exit(progress, exit, finite);
  error.output = last_lines(context.executor, context.site, step, context.stop);
  const bool done =
      finite && progress.released && exit.status == 0 && !context.node.warden.verdict(context.site.attempt);
  v1::RankReport found = done ? v1::RankReport() : post_mortem(context);
  // The rank may have ended before its log was being read.
  for (const std::string& line : error.output) {
    if (const auto result = core::parse_probe_line(line)) *found.mutable_log()->mutable_nccl() = *result;
  }
  if (finite && progress.released && exit.status && (done || exit.status != 0)) found.set_exit_status(*exit.status);
  if (done || found.has_fault()) return found;
  *found.mutable_fault() = core::to_fault(error);
  if (exit.out_of_memory) found.set_ending(v1::OUT_OF_MEMORY);
  return found;
}

// Nothing that the owner has not opened may listen before its rules are in force.
Result<> close_ports(const TaskContext& context) {
  if (!context.filter) return {};
  return persist(context, [&] { return context.node.firewall.close({context.site, *context.filter}); }, true);
}

Result<v1::RankReport> await_prepared(const TaskContext& context) {
  TRY(close_ports(context));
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

Result<v1::RankReport> probe(const TaskContext& context) {
  const Activity activity = activity_of(context);
  Result<core::Strings> names = await_probe(context.release.probe(), activity, context.stop);
  if (!names && !context.stop.stop_requested())
    names.error().output = last_lines(context.executor, context.site, nullptr, context.stop);
  v1::RankReport found;
  for (const std::string& name : TRY(std::move(names))) found.add_model_names(name);
  run_after_steps(context, activity);
  // Once more, since the engine may have fetched the model itself.
  found.set_model_commit(served_commit(context.site.spec, context.node.owner));
  return found;
}

Result<> run_plain_task(core::Task task, const TaskContext& context) {
  const Site& site = context.site;
  switch (task) {
    case core::Task::kRelease:
      if (!site.box().progress().released) {
        TRY(patiently(context, [&] { return check_ports(context, true); }));
        TRY(close_ports(context));
        free_page_cache(site.spec, context.node.owner, context.node.sysroot);
      }
      site.box().release(context.release, context.stop);
      return {};
    case core::Task::kStop: return persist(context, [&] { return context.executor.stop(site); });
    case core::Task::kRemove:
      return persist(context, [&] {
        return context.executor.remove(site).and_then([&] { return platform::remove_tree(site.folder); });
      });
    case core::Task::kProbe:
    case core::Task::kWatch:
    case core::Task::kAwaitPrepared:
    case core::Task::kLaunch: break;
  }
  return {};
}

}  // namespace

Result<v1::RankReport> run_task(core::Task task, const TaskContext& context) {
  if (task == core::Task::kAwaitPrepared) return await_prepared(context);
  if (task == core::Task::kWatch) return watch(context);
  if (task == core::Task::kProbe) return probe(context);
  v1::RankReport found;
  if (task == core::Task::kLaunch) {
    *found.mutable_image() = TRY(patiently(context, [&] { return launch(context); }));
    *found.mutable_model() = describe_model(context.site.spec, context.node.owner);
    found.set_model_commit(served_commit(context.site.spec, context.node.owner));
  }
  // What the engine says about being stopped is no clue.
  if (task == core::Task::kStop && context.failed) found = post_mortem(context);
  TRY(run_plain_task(task, context));
  return found;
}

}  // namespace sparkd::agent
