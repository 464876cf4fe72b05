#include "agent/rank/tasks.h"

#include <sys/stat.h>

#include "agent/assets/weights.h"
#include "agent/rank/activity.h"
#include "agent/rank/baked_steps.h"
#include "agent/rank/engine_flags.h"
#include "agent/rank/exit_reason.h"
#include "agent/rank/logs.h"
#include "agent/rank/preflight.h"
#include "agent/rank/probe.h"
#include "agent/rank/resource_users.h"
#include "agent/rank/stacks.h"
#include "core/assets/asset.h"
#include "core/diagnosis/build_failure.h"
#include "core/diagnosis/clues.h"
#include "core/fabric/nccl_probe.h"
#include "core/lifecycle/log_reader.h"
#include "core/model/fault.h"
#include "core/model/secrets.h"
#include "core/model/startup.h"
#include "platform/clock.h"
#include "platform/log.h"
#include "platform/net.h"

namespace sparkd::agent {
namespace {

using namespace std::chrono_literals;

Activity activity_of(const TaskContext& context) {
  return [&context, last = std::string()](const std::string& text) mutable {
    if (std::exchange(last, text) != text)
      context.update_report([text](v1::RankReport& report) { report.set_activity(text); });
  };
}

Activity warning_of(const TaskContext& context) {
  return [&context](const std::string& warning) {
    context.update_report([warning](v1::RankReport& report) { report.add_warnings(warning); });
  };
}

void enter_phase(const TaskContext& context, v1::StartPhase phase) {
  context.update_report(
      [phase, now = platform::unix_ms()](v1::RankReport& it) { core::add_mark(*it.mutable_marks(), phase, now); });
}

// Repeats the attempt until it works, and shows its last error in the report meanwhile.
template <typename Try>
auto retry(const TaskContext& context, Try attempt, bool only_if_unavailable = false) {
  for (bool again = false;; again = true) {
    auto result = attempt();
    if (result && again) context.update_report(&v1::RankReport::clear_error);
    if (result || context.stop.stop_requested() ||
        (only_if_unavailable && result.error().kind != Error::Kind::kUnavailable))
      return result;
    context.update_report(
        [fault = core::to_fault(result.error())](v1::RankReport& report) { *report.mutable_error() = fault; });
    if (!platform::pause(context.stop, only_if_unavailable ? 2s : 500ms)) return result;
  }
}

// Nobody watches an automatic restart, so it waits for whatever is unavailable.
template <typename Try>
auto retry_if_asked(const TaskContext& context, Try attempt) {
  return context.instance.spec.retries() ? retry(context, attempt, true) : attempt();
}

Result<> check_ports(const TaskContext& context, bool inherited_too) {
  for (const v1::Port& port : context.instance.spec.ports()) {
    const auto number = static_cast<uint16_t>(port.number());
    if ((!inherited_too && port.inherited() && !context.instance.spec.retries()) || !platform::port_in_use(number))
      continue;
    const std::string user = find_port_user(*context.node.runtime.containers, number);
    return unavailable(
        fmt::format("port {}, needed for {}, is already in use{}", number, port.purpose(),
                    user.empty() ? "" : " by " + user),
        fmt::format("{}, or end the program that has it{}", port.remedy(),
                    user.empty() ? fmt::format(" (`sudo ss -ltnp sport = {}` there names it)", number) : ""));
  }
  return {};
}

// A sandbox that is used again has its image already.
Result<v1::ImagePin> fetch_assets(const TaskContext& context, bool reuse, const Activity& warn) {
  v1::RankSpec spec = context.instance.spec;
  if (reuse) spec.mutable_sandbox()->clear_image();
  const auto progress = [&](const std::vector<v1::Transfer>& transfers) {
    context.update_report(
        [transfers](v1::RankReport& it) { it.mutable_transfers()->Assign(transfers.begin(), transfers.end()); });
    if (!transfers.empty())
      enter_phase(context, transfers.back().doing().starts_with("copying") ? v1::COPY : v1::FETCH);
  };
  return context.node.assets.fetch(core::fetch_request_of(spec, context.instance.attempt), {progress, warn},
                                   context.stop);
}

// A sandbox keeps what it has mounted, even after an editor has saved another file under that name.
std::string identify_sources(const TaskContext& context) {
  const v1::RankSpec& spec = context.instance.spec;
  std::vector<Path> sources = context.executor.cache_folders(context.instance);
  sources.push_back(context.node.owner.model_cache_for(spec.sandbox()));
  for (const v1::Mount& mount : spec.sandbox().mounts()) sources.push_back(context.node.owner.on_node(mount.source()));
  std::string text = std::to_string(describe_model(spec, context.node.owner).weight_bytes());
  for (const Path& source : sources) {
    struct stat info{};
    if (::stat(source.c_str(), &info) == 0) text += fmt::format(" {}:{}", info.st_dev, info.st_ino);
  }
  return text;
}

Path sources_file(const RankInstance& instance) {
  return instance.control_dir().folder() / "sources";
}

Result<v1::ImagePin> launch(const TaskContext& context) {
  const RankInstance& instance = context.instance;
  const ControlDir control_dir = instance.control_dir();
  const Progress before = control_dir.progress();
  if (control_dir.attempt() == instance.attempt && before.started) {
    return retry(context, [&] { return context.executor.image_of(instance); });  // An earlier agent started it.
  }
  if (platform::exists(control_dir.folder())) TRY(context.executor.stop(instance));
  if (!instance.spec.standby()) TRY(check_ports(context, false));
  TRY(check_mounts(instance.spec, context.node.owner));
  const Activity warn = warning_of(context);
  // Packing erases the record of the steps that have run, so a copy is kept: an interrupted restart must not need their
  // downloads again.
  const ControlDir spare(instance.folder / "prepared");
  const Progress steps = before.prepared || !instance.spec.retries() ? before : spare.progress();
  const bool reuse = steps.prepared && TRY(context.executor.can_reuse(instance));
  if (!reuse) TRY(platform::remove_tree(spare.folder()));
  if (reuse && before.prepared) {
    TRY(platform::make_folder(spare.folder()));
    TRY(platform::write_file(spare.progress_file(), TRY(platform::read_file(control_dir.progress_file()))));
  }
  enter_phase(context, v1::FETCH);
  const v1::ImagePin image = TRY(fetch_assets(context, reuse, warn));
  enter_phase(context, v1::CONTAINER);
  std::vector<v1::Variable> variables = TRY(check_assets(instance.spec, context.node.owner, warn));
  if (core::builds_image(instance.spec)) {
    variables.emplace_back().set_name("SPARKD_BUILD_MARK");
    variables.back().set_value(std::to_string(context.node.guard.build_mark()));
  }
  TRY(control_dir.pack(instance.attempt, instance.spec, variables,
                       reuse ? steps.resident : TRY(choose_steps(context, image.id(), warn)), context.fetch));
  Result<v1::ImagePin> identity =
      context.executor.start(instance, reuse, image.id()).and_then([&] { return context.executor.image_of(instance); });
  if (identity && instance.spec.standby())
    (void)platform::write_file(sources_file(instance), identify_sources(context));
  if (identity && !image.digest().empty()) identity->set_digest(image.digest());
  // A call that failed may still have started a sandbox. That is never released, so it holds next to no memory.
  if (!identity && !context.stop.stop_requested()) (void)context.executor.stop(instance);
  return identity;
}

const v1::Step* step_at(const google::protobuf::RepeatedPtrField<v1::Step>& steps, std::optional<int> number) {
  return number && *number >= 0 && *number < steps.size() ? &steps[*number] : nullptr;
}

// Keeps the end of a failed rank's log, and collects clues from it and from the compile caches. The report has an error
// only if the guard has killed the rank.
v1::RankReport post_mortem(const TaskContext& context) {
  const RankInstance& instance = context.instance;
  v1::RankReport found;
  if (const std::optional<Error> killed = context.node.guard.kill_reason(instance.attempt)) {
    *found.mutable_fault() = core::to_fault(*killed);
    found.set_ending(v1::GUARD);
  }
  if (instance.control_dir().attempt() != instance.attempt) return found;
  LogLines log = read_log_end(context.executor, instance, context.stop);
  const core::Masker mask(context.release.command(), context.release.env());
  for (v1::LogLine& line : log) line.set_text(mask.line(line.text()));
  if (const Result<> kept = context.node.failure_logs.keep(instance.attempt, log); !kept)
    platform::log_warning("the failure's log is not kept: {}", one_line(kept.error()));
  if (!instance.control_dir().progress().released) return found;
  if (core::builds_image(instance.spec)) return found;  // The clues are those of engines.
  core::LogReader reader(context.release.log_rules());
  for (const v1::LogLine& line : log) reader.read(line.text(), line.unix_ns() / 1'000'000);
  *found.mutable_log()->mutable_marks() = reader.summary().marks();
  for (v1::Clue& clue : core::find_clues(log)) *found.add_clues() = std::move(clue);
  if (context.served || instance.spec.caches().empty()) return found;
  const CacheState caches = read_caches(context.executor.cache_folders(instance));
  found.set_cold_caches(caches.files == 0 || caches.newest_unix_ns > instance.control_dir().packed_unix_ns());
  return found;
}

Result<v1::RankReport> watch(const TaskContext& context) {
  const auto watching = [&] { context.update_report(&v1::RankReport::clear_error); };
  const Exit exit =
      TRY(retry(context, [&] { return context.executor.wait(context.instance, watching, context.stop); }));
  const Progress progress = context.instance.control_dir().progress();
  const v1::Step* step = step_at(context.instance.spec.steps(), progress.step);
  const bool finite = context.instance.spec.finite();
  Error error = step != nullptr ? explain_step(*step, exit) : explain_exit(progress, exit, finite);
  error.output = last_lines(context.executor, context.instance, step, context.stop);
  const bool done =
      finite && progress.released && exit.status == 0 && !context.node.guard.kill_reason(context.instance.attempt);
  if (done && context.instance.spec.new_image().baked()) {
    activity_of(context)("saving the image");
    if (const Result<> baked = bake_image(context, warning_of(context)); !baked) {
      v1::RankReport failed;
      *failed.mutable_fault() = core::to_fault(baked.error());
      return failed;
    }
  }
  if (!done && progress.released && core::builds_image(context.instance.spec)) {
    core::Strings log;
    for (const v1::LogLine& line : read_log_end(context.executor, context.instance, context.stop))
      log.push_back(line.text());
    error = core::explain_build(log, error);
  }
  v1::RankReport found = done ? v1::RankReport() : post_mortem(context);
  // The rank may have ended before its log was being read.
  for (const std::string& line : error.output) {
    if (const auto result = core::parse_nccl_probe_line(line)) *found.mutable_log()->mutable_nccl() = *result;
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
  return retry(context, [&] { return context.node.firewall.close({context.instance, *context.filter}); }, true);
}

Result<v1::RankReport> await_prepared(const TaskContext& context) {
  TRY(close_ports(context));
  TRY(context.instance.control_dir().allow_steps());
  const Activity activity = activity_of(context);
  const auto prepared = [&](const Progress& progress) {
    if (const v1::Step* step = step_at(context.instance.spec.steps(), progress.step)) {
      enter_phase(context, v1::MODS);
      activity(label_of(*step));
    }
    return progress.prepared;
  };
  context.instance.control_dir().await(prepared, context.stop);
  enter_phase(context, v1::WAITING);
  v1::RankReport found;
  const Progress progress = context.instance.control_dir().progress();
  found.set_engine_version(progress.engine_version);
  found.mutable_engine_answer()->mutable_unmet()->Assign(progress.unmet_needs.begin(), progress.unmet_needs.end());
  add_missing_weights(context.instance.spec, context.node.owner, *found.mutable_model());
  found.set_has_resident_step(!progress.resident.empty());
  if (const v1::Step* step = step_at(context.instance.spec.steps(), progress.step);
      step != nullptr && progress.forgiven) {
    Error error = explain_step(*step, {progress.forgiven});
    error.output = last_lines(context.executor, context.instance, step, context.stop);
    *found.mutable_step_error() = core::to_fault(error);
  }
  return found;
}

v1::RankReport park(const TaskContext& context) {
  const Activity activity = activity_of(context);
  // The parked process's parent gives up sooner, unless it has been killed.
  const auto deadline = platform::monotonic_time() + 200s;
  const auto has_ended = [&](const Progress& progress) {
    const v1::Parking parking = progress.parking.value_or(v1::Parking());
    const bool imports = parking.state() == v1::Parking::IMPORTING;
    enter_phase(context, imports ? v1::IMPORTS : v1::WAITING);
    activity(imports ? "importing the engine" : "");
    if (parking.state() == v1::Parking::ENDED || (imports && platform::monotonic_time() > deadline)) return true;
    context.update_report([parking](v1::RankReport& report) { *report.mutable_parking() = parking; });
    return false;
  };
  context.instance.control_dir().park(context.release, context.stop);
  context.instance.control_dir().await(has_ended, context.stop);
  v1::RankReport found;
  found.mutable_parking()->set_state(v1::Parking::ENDED);
  return found;
}

// A step that fails here is only reported, since the model has just taken minutes to load.
void run_post_steps(const TaskContext& context, const Activity& activity) {
  const ControlDir control_dir = context.instance.control_dir();
  const auto& steps = context.release.after();
  const auto ended = [&](const Progress& progress) {
    if (const v1::Step* step = step_at(steps, progress.post_step)) activity(label_of(*step));
    return progress.post_status.has_value();
  };
  if (steps.empty() || !control_dir.begin_post_steps(context.stop) || !control_dir.await(ended, context.stop)) return;
  const Progress progress = control_dir.progress();
  const v1::Step* step = step_at(steps, progress.post_step);
  if (progress.post_status == 0 || step == nullptr) return;
  Error error = explain_step(*step, {progress.post_status});
  error.output = last_lines(context.executor, context.instance, step, context.stop);
  context.update_report(
      [fault = core::to_fault(error)](v1::RankReport& report) { *report.mutable_step_error() = fault; });
}

Result<v1::RankReport> probe(const TaskContext& context) {
  const Activity activity = activity_of(context);
  Result<v1::RankReport> passed = await_probe(context.release.probe(), activity, context.stop);
  if (!passed && !context.stop.stop_requested())
    passed.error().output = last_lines(context.executor, context.instance, nullptr, context.stop);
  v1::RankReport found = TRY(std::move(passed));
  if (const v1::Probe& asked = context.release.probe(); !asked.tool_request().empty()) {
    activity("trying a tool call");
    *found.mutable_tool_call() =
        try_tool_call(asked, found.model_names().empty() ? asked.model() : found.model_names(0), context.stop);
  }
  run_post_steps(context, activity);
  // The commit is read again, since the engine may have fetched the model itself.
  found.set_model_commit(served_commit(context.instance.spec, context.node.owner));
  return found;
}

Result<> release_rank(const TaskContext& context) {
  const RankInstance& instance = context.instance;
  if (!instance.control_dir().progress().released) {
    if (platform::exists(sources_file(instance)) &&
        platform::read_attribute(sources_file(instance)) != identify_sources(context)) {
      context.update_report([](v1::RankReport& report) { report.set_outdated(true); });
      return fail("the model or a mounted file has changed since it was prepared");
    }
    TRY(retry_if_asked(context, [&] { return check_ports(context, true); }));
    TRY(close_ports(context));
    free_page_cache(instance.spec, context.node.owner, context.node.sysroot);
  }
  instance.control_dir().release(context.release, context.stop);
  return {};
}

// A sandbox is made only after its control folder. So a start that has failed for lack of Docker does not wait for it.
Result<> end_sandbox(const TaskContext& context, Result<> (Executor::*end)(const RankInstance&)) {
  return retry(context, [&] {
    const Result<> ended = (context.executor.*end)(context.instance);
    return platform::exists(context.instance.control_dir().folder()) ? ended : Result<>();
  });
}

// The stacks are read first, before another rank's end moves this one on. The log is read before the stop too, since
// what an engine says about being stopped is no clue.
Result<v1::RankReport> stop_rank(const TaskContext& context) {
  std::vector<v1::Stack> stacks;
  if (context.stuck) stacks = read_stacks(context.executor, context.instance, context.stop);
  v1::RankReport found = context.failed ? post_mortem(context) : v1::RankReport();
  found.mutable_stacks()->Assign(stacks.begin(), stacks.end());
  TRY(end_sandbox(context, &Executor::stop));
  return found;
}

}  // namespace

Result<v1::RankReport> run_task(core::Task task, const TaskContext& context) {
  const RankInstance& instance = context.instance;
  v1::RankReport found;
  switch (task) {
    case core::Task::kLaunch:
      *found.mutable_image() = TRY(retry_if_asked(context, [&] { return launch(context); }));
      *found.mutable_model() = describe_model(instance.spec, context.node.owner);
      found.set_model_commit(served_commit(instance.spec, context.node.owner));
      break;
    case core::Task::kAwaitPrepared: return await_prepared(context);
    case core::Task::kPark: return park(context);
    case core::Task::kAsk:
      found.mutable_engine_answer()->add_flags(ask_for_flags(context.executor, instance, context.stop));
      break;
    case core::Task::kRelease:
      found.set_released_unix_ms(platform::unix_ms());
      TRY(release_rank(context));
      break;
    case core::Task::kProbe: return probe(context);
    case core::Task::kWatch: return watch(context);
    case core::Task::kStop: return stop_rank(context);
    case core::Task::kRemove:
      TRY(end_sandbox(context, &Executor::remove));
      TRY(retry(context, [&] { return platform::remove_tree(instance.folder); }));
      break;
  }
  return found;
}

}  // namespace sparkd::agent
