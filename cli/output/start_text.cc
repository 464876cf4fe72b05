#include "cli/output/start_text.h"

#include <cmath>

#include "cli/output/terminal.h"
#include "core/model/startup.h"

namespace sparkd::cli {
namespace {

std::string words_for(v1::StartPhase phase) {
  return core::replace_all(core::name_of(phase), "_", " ");
}

}  // namespace

std::string phases_text(const v1::PhaseTimes& times) {
  const auto text = [](const std::string& name, int64_t ms) {
    return name + " " + duration_text(static_cast<double>(ms) / 1000);
  };
  core::Strings parts;
  int64_t rest = 0;
  for (const v1::PhaseTimes::Entry& it : times.entries()) {
    if (it.ms() * 100 < core::total_ms(times)) {
      rest += it.ms();
    } else {
      parts.push_back(text(words_for(it.phase()), it.ms()));
    }
  }
  if (rest >= 50) parts.push_back(text("the rest", rest));
  return core::join(parts, ", ");
}

std::string present_phase_text(const v1::GroupStatus& group) {
  std::string phase = words_for(group.start().last());
  if (group.seconds_left() < 1) return phase;
  // Nothing says how long a download will take, but its own bar.
  const bool transfers = group.start().last() == v1::FETCH || group.start().last() == v1::COPY;
  return fmt::format("{}, {} {} {}", phase, transfers ? "then about" : "about",
                     core::replace_all(duration_text(std::round(group.seconds_left())), ".0", ""),
                     transfers ? "more" : "left");
}

}  // namespace sparkd::cli
