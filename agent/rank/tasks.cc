#include "agent/rank/tasks.h"

#include <algorithm>
#include <cstring>

#include "agent/rank/probe.h"
#include "core/text.h"
#include "platform/net.h"

namespace sparkd::agent {
namespace {

using namespace std::chrono_literals;

constexpr uint32_t kLastLines = 30;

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
    context.trouble(result.error());
    if (!platform::pause(context.stop, 500ms)) return result;
  }
}

Result<std::string> launch(const TaskContext& context) {
  const Site& site = context.site;
  const Box box = site.box();
  const Progress before = box.progress();
  if (box.attempt() == site.attempt && before.started) {
    return persist(context, [&] { return context.executor.image_identity(site); });  // An earlier agent's work.
  }
  if (platform::exists(box.folder())) TRY(context.executor.stop(site));
  TRY(check_ports(site.spec, false));
  const bool reuse = before.prepared && TRY(context.executor.can_reuse(site));
  TRY(box.pack(site.attempt, site.spec, reuse ? std::optional(before.resident) : std::nullopt, context.fetch));
  Result<std::string> identity = context.executor.start(site, reuse, context.activity, context.stop).and_then([&] {
    return context.executor.image_identity(site);
  });
  // A call that failed may still have started something. It will never be released, so it holds next to no memory.
  if (!identity && !context.stop.stop_requested()) (void)context.executor.stop(site);
  return identity;
}

std::string step_name(const Site& site, std::optional<int> number) {
  return number && *number >= 0 && *number < site.spec.steps_size() ? site.spec.steps(*number).name() : "";
}

core::Strings last_lines(const TaskContext& context, const std::string& step) {
  core::Strings lines;
  const LogSink collect = [&](const LogLines& more) {
    for (const v1::LogLine& line : more) {
      if (!step.empty() && line.text() == "sparkd: applying mod " + step) {
        lines.clear();
      } else if (!core::trim(line.text()).empty()) {
        lines.push_back(line.text());
      }
    }
    return true;
  };
  (void)context.executor.logs(context.site, {.tail = kLastLines}, collect, context.stop);
  if (lines.size() > kLastLines) lines.erase(lines.begin(), lines.end() - kLastLines);
  // Every report carries these, so they are kept short. A cut word might be half a secret, which no one could mask.
  constexpr size_t kLongestLine = 1000;
  for (std::string& line : lines) {
    if (line.size() > kLongestLine) line = line.substr(0, line.find_last_of(" ,", kLongestLine) + 1) + "...";
  }
  return lines;
}

std::string how_it_ended(const Exit& exit) {
  constexpr int kSignalled = 128;
  if (!exit.status) return "has gone: " + exit.circumstance;
  const char* signal = *exit.status > kSignalled ? ::sigabbrev_np(*exit.status - kSignalled) : nullptr;
  return fmt::format("exited with status {}{}{}", *exit.status,
                     signal != nullptr ? fmt::format(" (SIG{})", signal) : "",
                     exit.circumstance.empty() ? "" : ": " + exit.circumstance);
}

Failure watch(const TaskContext& context) {
  constexpr int kNotFound = 127;
  bool again = false;
  const Result<Exit> exit = persist(context, [&] {
    // A wait that works does not return, so a short call shows whether the trouble is over.
    if (std::exchange(again, true) && context.executor.image_identity(context.site)) context.trouble(std::nullopt);
    return context.executor.wait(context.site, context.stop);
  });
  if (!exit) return Failure(exit.error());
  const Progress progress = context.site.box().progress();
  const std::string step = step_name(context.site, progress.step);
  Error error;
  if (!step.empty()) {
    error.cause = fmt::format("mod {} {}", step, how_it_ended(*exit));
    error.remedy = "mend the mod, or leave it out, and run the recipe again";
  } else if (!progress.released) {
    error.cause = "before the engine was started, its sandbox " + how_it_ended(*exit);
    if (!progress.started) error.remedy = "check that the image has bash, and is built for this machine's architecture";
  } else {
    error.cause = "the engine " + how_it_ended(*exit);
    if (exit->status == kNotFound)
      error.remedy = "check that the command's program is installed, and on the rank's PATH";
  }
  error.output = last_lines(context, step);
  return Failure(error);
}

Result<> run_plain_task(core::Task task, const TaskContext& context) {
  const Site& site = context.site;
  switch (task) {
    case core::Task::kWatch: return watch(context);
    case core::Task::kAwaitPrepared:
      site.box().await(
          [&](const Progress& progress) {
            const std::string step = step_name(site, progress.step);
            if (!step.empty()) context.activity("applying mod " + step);
            return progress.prepared;
          },
          context.stop);
      return {};
    case core::Task::kRelease:
      if (!site.box().progress().released) TRY(check_ports(site.spec, true));
      site.box().release(context.release, context.stop);
      return {};
    case core::Task::kProbe: await_probe(context.release.probe(), context.activity, context.stop); return {};
    case core::Task::kStop: return persist(context, [&] { return context.executor.stop(site); });
    case core::Task::kRemove:
      return persist(context, [&] {
        return context.executor.remove(site).and_then([&] { return platform::remove_tree(site.folder); });
      });
    case core::Task::kLaunch: break;
  }
  return {};
}

}  // namespace

Result<std::string> run_task(core::Task task, const TaskContext& context) {
  if (task == core::Task::kLaunch) return launch(context);
  TRY(run_plain_task(task, context));
  return "";
}

}  // namespace sparkd::agent
