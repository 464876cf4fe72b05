#include "agent/calls/netplan_trial.h"

#include <sys/mman.h>
#include <sys/wait.h>

#include "agent/calls/netplan.h"
#include "core/fabric/setup.h"
#include "platform/clock.h"
#include "platform/process.h"

namespace sparkd::agent {

using namespace std::chrono_literals;

Result<> NetplanTrial::take(const v1::Call::NetplanTrial& step, const v1::Inventory& inventory) {
  using Step = v1::Call::NetplanTrial;
  const std::scoped_lock lock(mutex_);
  if (step.id() == last_.id() && step.step() == last_.step()) return outcome_;
  if (step.step() != Step::BEGIN && step.id() != last_.id())
    return step.step() == Step::KEEP ? fail("the agent has restarted, which undid the change", "try again")
                                     : Result<>();
  last_ = step;
  if (step.step() == Step::KEEP) return outcome_ = keep(inventory);
  answer("");
  text_ = step.text();
  return outcome_ = step.step() == Step::BEGIN ? begin(inventory) : Result<>();
}

Result<> NetplanTrial::begin(const v1::Inventory& inventory) {
  // netplan would change this machine, and not the one that the root path shows.
  if (root_ != "/" || ::geteuid() != 0 || !platform::is_folder("/etc/netplan"))
    return fail("applying needs netplan, and an agent that runs as root with no --sysroot",
                "set up the addresses of `sparkd fabric setup` as this system does");
  // A file in /run hides the one of the same name in /etc.
  const Path folder = "/run/netplan";
  const Path candidate = folder / Path(core::kNetplanFile).filename();
  const Path ready = folder / "netplan-try.ready";
  if (platform::exists(ready))
    return fail("another `netplan try` is under way", "wait for it to end, or else delete " + ready.native());
  TRY(platform::make_folder(folder));
  auto [reader, writer] = TRY(platform::make_pipe());
  input_ = std::move(writer);
  output_ = platform::Fd(::memfd_create("netplan", MFD_CLOEXEC));
  TRY(platform::write_file(candidate, text_));
  // Under the agent's umask, systemd-networkd could not read what netplan generates.
  const std::string script = fmt::format(R"(umask 022; echo "$1" | sysctl -q -p - && netplan try --timeout {} || exit
printf %s "$2" | cmp -s - {} || eval "$3")",
                                         core::kNetplanTrialTime.count(), core::kNetplanFile);
  const core::Strings words{
      "sh", "-c", script, "sh", core::sysctl_text(text_, inventory), text_, core::restore_script(text_, inventory)};
  const Result<pid_t> started = platform::spawn(platform::from_path(words, reader.get(), output_.get()));
  netplan_ = started.value_or(0);
  const auto deadline = platform::monotonic_time() + core::kNetplanTrialTime;
  while (is_running() && !platform::exists(ready) && platform::monotonic_time() < deadline) platform::pause({}, 100ms);
  TRY(platform::remove_tree(candidate));
  TRY(Result<pid_t>(started));
  if (platform::exists(ready)) return {};
  input_ = {};
  return failure("netplan cannot apply the file");
}

Result<> NetplanTrial::keep(const v1::Inventory& inventory) {
  if (!is_running() || !platform::exists("/run/netplan/netplan-try.ready"))
    return failure("the change was not confirmed in time, and netplan has undone it");
  Result<> written = write_netplan_file(root_, text_, inventory);
  answer(written ? "\n" : "");
  return written;
}

// netplan keeps the change for a line feed, and undoes it at the end of its input.
void NetplanTrial::answer(std::string_view input) {
  if (input_) (void)platform::write_all(input_.get(), input);
  input_ = {};
  const auto deadline = platform::monotonic_time() + core::kNetplanTrialTime;
  while (is_running() && platform::monotonic_time() < deadline) platform::pause({}, 100ms);
}

bool NetplanTrial::is_running() {
  if (netplan_ != 0 && ::waitpid(netplan_, nullptr, WNOHANG) != 0) netplan_ = 0;
  return netplan_ != 0;
}

Failure NetplanTrial::failure(const std::string& cause) const {
  const core::Strings said = core::words_of(core::printable(platform::read_from_start(output_)));
  return fail(fmt::format("{}: {:.600}", cause, core::join(said, " ")),
              "mend that, or pass --write and run `sudo netplan apply` there");
}

}  // namespace sparkd::agent
