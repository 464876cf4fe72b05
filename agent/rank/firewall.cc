#include "agent/rank/firewall.h"

#include <re2/re2.h>
#include <sys/stat.h>
#include <unistd.h>

#include "platform/cgroups.h"
#include "platform/clock.h"
#include "platform/log.h"
#include "platform/net.h"
#include "platform/process.h"
#include "platform/sockets.h"

namespace sparkd::agent {
namespace {

using namespace std::chrono_literals;

// A large cluster's rules are too long for one argument, and nft joins its arguments.
Result<> run_nft(const std::string& script, bool only_check = false) {
  core::Strings words{"nft"};
  if (only_check) words.emplace_back("--check");
  for (const std::string& line : core::split(script, '\n')) words.push_back(line + "\n");
  const platform::CapturedOutput finished = TRY(platform::run_captured(words));
  if (finished.status == 0) return {};
  return fail("nft fails: " + core::split(core::trim(finished.output), '\n').front(),
              "run the agent as root, with the package nftables, on Linux 5.15 or later");
}

core::FirewalledRank rank_in(const Path& root, const std::string& cgroup) {
  return {Path(root.native() + cgroup).lexically_relative("/sys/fs/cgroup"),
          static_cast<uint32_t>(std::ranges::count(cgroup, '/'))};
}

// A local rank's cgroup goes below the agent's own, so that it keeps the limits of the agent's service.
Path own_cgroup() {
  return platform::cgroup_of(::getpid());
}

Result<> check_support(const std::string& table) {
  if (::geteuid() != 0)
    return fail("the agent is not root", "install the package, and run `sudo sparkd init` or `join`");
  const Path root = TRY(platform::cgroup_root());
  if (::access((root.native() + own_cgroup().native()).c_str(), W_OK) != 0)
    return fail("the agent cannot make cgroups", "give it a writable /sys/fs/cgroup");
  if (const auto listed = platform::tcp_listeners(); !listed)
    return fail(listed.error().cause, "use a kernel with the module tcp_diag");
  return run_nft(core::firewall_rules(table, {rank_in(root, "/.")}, {}, {}), true);
}

}  // namespace

Firewall::Firewall(const std::string& node_id, const Runtime& runtime)
    : table_("sparkd_" + node_id), runtime_(runtime), support_(check_support(table_)) {
  if (support_) workers_.start([this](const std::stop_token& stop) { run(stop); });
}

void Firewall::sync(std::vector<Entry> entries) {
  const auto same = [](const Entry& a, const Entry& b) {
    return a.instance.attempt == b.instance.attempt && a.filter.SerializeAsString() == b.filter.SerializeAsString();
  };
  const std::scoped_lock lock(mutex_);
  if (entries_ && std::ranges::equal(*entries_, entries, same)) return;
  entries_ = std::move(entries);
  changes_.notify();
}

Result<> Firewall::close(const Entry& entry) {
  return support_ ? apply(&entry, false) : Result<>();
}

// Docker has given a container a cgroup of its own, unless it knows only the older hierarchy.
Result<Firewall::RankCgroup> Firewall::find_cgroup(const RankInstance& instance) const {
  static const RE2 of_container("[0-9a-f]{64}[^/]*$");
  const pid_t root = TRY(runtime_.executor(instance.spec).root_process(instance));
  RankCgroup found{platform::cgroup_of(root)};
  if (found.cgroup.empty()) return found;  // The rank has ended.
  if (found.cgroup.starts_with("/../")) {
    return fail("the rank's ports cannot be closed, since the agent cannot see the rank's cgroup",
                "run the agent in the host's cgroup namespace; for a container, that is `--cgroupns=host`");
  }
  const std::string name = fmt::format("{}_{}", table_, instance.attempt);
  if (instance.spec.sandbox().executor() == v1::DOCKER && RE2::PartialMatch(found.cgroup, of_container) &&
      found.cgroup != own_cgroup())
    return found;
  if (!found.cgroup.ends_with(name)) found.cgroup = own_cgroup() / name;
  TRY(platform::move_to_cgroup(root, found.cgroup));
  std::vector<platform::ProcessInfo> processes = platform::all_processes();
  for (const platform::ProcessInfo& process : platform::take_process_trees(processes, {root}))
    found.sockets.merge(platform::sockets_of(process.pid));
  return found;
}

Result<std::string> Firewall::rules_for(const std::vector<Entry>& entries, const std::string& asking) {
  const Path root = TRY(platform::cgroup_root());
  const std::vector<platform::TcpSocket> listeners = TRY(platform::tcp_listeners());
  std::erase_if(cgroups_, [&](const auto& it) {
    return std::ranges::none_of(entries, [&](const Entry& entry) { return entry.instance.attempt == it.first; });
  });
  std::vector<core::FirewalledRank> ranks;
  for (const Entry& entry : entries) {
    if (!cgroups_.contains(entry.instance.attempt)) {
      Result<RankCgroup> result = find_cgroup(entry.instance);
      // The table must stay as it is, since an earlier agent may have put this rank's rules there. Other starts wait.
      if (!result && result.error().kind != Error::Kind::kUnavailable && entry.instance.attempt != asking) {
        const std::string& other = entry.instance.spec.workload();
        return unavailable(fmt::format("the packet filter waits for {}: {}", other, result.error().cause),
                           fmt::format("if that lasts, stop {}", other));
      }
      RankCgroup found = TRY(std::move(result));
      cgroups_[entry.instance.attempt] = std::move(found);
    }
    const RankCgroup& found = cgroups_.at(entry.instance.attempt);
    struct stat cgroup{};
    if (found.cgroup.empty() || ::stat((root.native() + found.cgroup).c_str(), &cgroup) != 0) {
      // The rank has most likely ended. If it has not, the next look finds it, and until then it must not go on.
      const bool asks = entry.instance.attempt == asking;
      if (asks || found.cgroup.empty()) cgroups_.erase(entry.instance.attempt);
      if (asks) return unavailable("the rank's ports cannot be closed, since its cgroup is not found");
      continue;
    }
    core::FirewalledRank& rank = ranks.emplace_back(rank_in(root, found.cgroup));
    rank.id = cgroup.st_ino;
    rank.filter = entry.filter;
    for (const v1::Port& port : entry.instance.spec.ports())
      rank.planned_ports.insert(static_cast<uint16_t>(port.number()));
    for (const platform::TcpSocket& it : listeners) {
      if (it.cgroup != cgroup.st_ino && found.sockets.contains(it.inode)) rank.earlier_ports.insert(it.port);
    }
  }
  core::Listeners by_port;
  for (const platform::TcpSocket& it : listeners) by_port[it.port].insert(it.cgroup);
  return core::firewall_rules(table_, ranks, by_port, ranks.empty() ? core::Strings() : platform::container_bridges());
}

// The kernel refuses to remove a cgroup that is still in use.
void Firewall::remove_cgroups() const {
  const Path folder = platform::cgroup_root()->native() + own_cgroup().native();
  for (const std::string& name : platform::list_folder(folder)) {
    if (name.starts_with(table_)) ::rmdir((folder / name).c_str());
  }
}

Result<> Firewall::apply(const Entry* also, bool even_if_unchanged) {
  const std::scoped_lock applying(applying_);
  std::unique_lock lock(mutex_);
  if (!entries_ && also == nullptr) return {};
  std::vector<Entry> entries = entries_.value_or(std::vector<Entry>());
  lock.unlock();
  if (also != nullptr &&
      std::ranges::none_of(entries, [&](const Entry& it) { return it.instance.attempt == also->instance.attempt; }))
    entries.push_back(*also);
  // A container's cgroup may go between our look at it and nft's.
  Result<> done;
  for (int tries = 0; tries < 3; ++tries) {
    std::string script = TRY(rules_for(entries, also != nullptr ? also->instance.attempt : ""));
    if (script == applied_ && (!even_if_unchanged || entries.empty())) return {};
    done = run_nft(script);
    if (!done) continue;
    applied_ = std::move(script);
    remove_cgroups();
    break;
  }
  return done;
}

// The table is written anew now and then, since `nft flush ruleset` takes it away too.
void Firewall::run(const std::stop_token& stop) {
  const std::stop_callback wake(stop, [&] { changes_.notify(); });
  std::chrono::milliseconds rewritten = platform::monotonic_time();
  std::string last_error;
  for (uint64_t seen = 0; !stop.stop_requested(); changes_.wait(seen, 1s)) {
    const bool due = platform::monotonic_time() - rewritten >= 5s;
    if (due) rewritten = platform::monotonic_time();
    const Result<> applied = apply(nullptr, due);
    if (!applied && applied.error().cause != last_error)
      platform::log_warning("the ranks' firewall rules are not up to date: {}", applied.error().cause);
    last_error = applied ? "" : applied.error().cause;
  }
}

}  // namespace sparkd::agent
