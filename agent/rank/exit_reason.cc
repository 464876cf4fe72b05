#include "agent/rank/exit_reason.h"

#include <cstring>

#include "agent/rank/logs.h"
#include "core/diagnosis/clues.h"
#include "platform/process.h"

namespace sparkd::agent {
namespace {

std::string how_it_ended(const Exit& exit) {
  if (!exit.status) return "has gone: " + exit.reason;
  const char* signal =
      *exit.status > platform::kSignalled ? ::sigabbrev_np(*exit.status - platform::kSignalled) : nullptr;
  return fmt::format("exited with status {}{}{}", *exit.status,
                     signal != nullptr ? fmt::format(" (SIG{})", signal) : "",
                     exit.reason.empty() ? "" : ": " + exit.reason);
}

}  // namespace

core::Strings last_lines(Executor& executor, const RankInstance& instance, const v1::Step* step,
                         const std::stop_token& stop) {
  constexpr uint32_t kLastLines = 30;
  core::Strings lines;
  const LogSink collect = [&](const LogLines& more) {
    for (const v1::LogLine& line : more) {
      if (step != nullptr && line.text() == "sparkd: " + label_of(*step)) {
        lines.clear();
      } else if (!core::trim(line.text()).empty()) {
        lines.push_back(core::truncate_line(line.text()));
      }
    }
    return true;
  };
  (void)read_log(executor, instance, {.tail = kLastLines}, collect, stop);
  if (lines.size() > kLastLines) lines.erase(lines.begin(), lines.end() - kLastLines);
  return lines;
}

Error explain_step(const v1::Step& step, const Exit& exit) {
  if (step.kind() == v1::Step::MOD) {
    return fail(fmt::format("mod {} {}", step.name(), how_it_ended(exit)),
                "mend the mod, or leave it out, and run the recipe again")
        .value();
  }
  if (step.timeout_s() > 0 && exit.status == platform::kTimedOut) {
    return fail(fmt::format("{} did not end within {} s", step.name(), step.timeout_s()),
                "give the hook a longer `timeout`")
        .value();
  }
  const std::string subject = step.kind() == v1::Step::COPY ? label_of(step) : step.name();
  return fail(fmt::format("{} {}", subject, how_it_ended(exit)), "mend it in the recipe, and run that again").value();
}

Error explain_exit(const Progress& progress, const Exit& exit, bool finite) {
  const std::string subject = finite ? "the command" : "the engine";
  if (progress.released) {
    return fail(subject + " " + how_it_ended(exit) +
                    (finite && exit.status == platform::kTimedOut ? ", as after a timeout" : ""),
                exit.status == platform::kNotFound
                    ? "check that the command's program is installed, and on the rank's PATH"
                    : "")
        .value();
  }
  return fail("before " + subject + " was started, its sandbox " + how_it_ended(exit),
              progress.started ? "" : "check that the image has a shell, and is built for this machine's architecture")
      .value();
}

}  // namespace sparkd::agent
