// Checks for other software on a node that starts engines, or kills them.
#include "core/doctor/doctor.h"
#include "core/shell/scan.h"
#include "core/text/sizes.h"

namespace sparkd::core {
namespace {

// earlyoom's -m takes a percentage and -M kibibytes, each with an optional second figure. The lower of the two counts.
uint64_t threshold_of(const v1::Checkup::Earlyoom& earlyoom, uint64_t total_bytes) {
  constexpr double kDefaultPercent = 10;
  const auto total = static_cast<double>(total_bytes);
  std::optional<double> lowest;
  const auto& words = earlyoom.arguments();
  for (int at = 0; at < words.size(); ++at) {
    if (!words[at].starts_with("-m") && !words[at].starts_with("-M")) continue;
    const std::string text = words[at].size() > 2 ? words[at].substr(2) : at + 1 < words.size() ? words[at + 1] : "";
    const std::optional<double> figure = to_number(split(text, ',').front());
    if (!(figure >= 0)) continue;
    lowest = std::min(lowest.value_or(total), *figure * (words[at][1] == 'm' ? total / 100 : 1024));
  }
  return static_cast<uint64_t>(lowest.value_or(total * kDefaultPercent / 100));
}

Checks::Finding finding_for(const std::string& node, const v1::Checkup::Leftover& it) {
  const std::string name = shell_quote(it.name());
  const std::string at_boot = "another launcher starts at boot, and would take the memory and the ports";
  const std::string evidence = fmt::format("{} runs {}", it.name(), it.detail());
  switch (it.kind()) {
    case v1::Checkup::Leftover::CONTAINER:
      return {"other-container", node, "another launcher's container takes memory and ports",
              fmt::format("{}, of the image {}, runs or restarts by itself", it.name(), it.detail()),
              fmt::format("run `docker rm -f {}` there", name)};
    case v1::Checkup::Leftover::CRONTAB:
      return {"other-boot", node, at_boot, "the crontab of " + evidence,
              fmt::format("run `sudo crontab -u {} -e` there, and take out the @reboot line", name)};
    default:
      return {"other-boot", node, at_boot, evidence,
              fmt::format("run `{} disable --now {}` there",
                          it.kind() == v1::Checkup::Leftover::UNIT ? "sudo systemctl" : "systemctl --user", name)};
  }
}

}  // namespace

void check_conflicts(const v1::NodeStatus& node, const v1::Checkup& checkup, Checks& checks) {
  const v1::GuardSample& guard = node.health().guard();
  if (!guard.error().empty())
    checks.warn({"guard", node.name(), "the memory guard is weakened", guard.error(),
                 "run `sudo systemctl restart sparkd-agent` there"});
  for (const v1::Checkup::Earlyoom& earlyoom : checkup.earlyooms()) {
    const uint64_t threshold = threshold_of(earlyoom, node.health().memory_total_bytes());
    if (guard.floor_bytes() == 0 || threshold <= guard.floor_bytes()) continue;
    checks.warn({"earlyoom", node.name(), "earlyoom may kill a healthy engine before sparkd's guard would act",
                 fmt::format("it acts under {} of available memory{}, and the guard under {}", memory_text(threshold),
                             node.health().swap_total_bytes() > 0 ? " once swap is in use" : "",
                             memory_text(guard.floor_bytes())),
                 earlyoom.contained() ? "find its container with `docker ps` there, and remove that with `docker rm -f`"
                                      : "run `sudo systemctl disable --now earlyoom` there"});
  }
  for (const v1::Checkup::Leftover& leftover : checkup.leftovers()) checks.warn(finding_for(node.name(), leftover));
}

}  // namespace sparkd::core
