#include "agent/firewall/firewall.h"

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
  const platform::Finished finished = TRY(platform::run_captured(words));
  if (finished.status == 0) return {};
  return fail("nft fails: " + core::split(core::trim(finished.output), '\n').front(),
              "run the agent as root, with the package nftables, on Linux 5.15 or later");
}

core::ClosedRank rank_in(const Path& root, const std::string& cgroup) {
  return {Path(root.native() + cgroup).lexically_relative("/sys/fs/cgroup"),
          static_cast<uint32_t>(std::ranges::count(cgroup, '/'))};
}

// Below the agent's own, so that a local rank keeps the limits of the agent's service.
Path own_cgroup() {
  return platform::cgroup_of(::getpid());
}

Result<> check_ability(const std::string& table) {
  if (::geteuid() != 0)
    return fail("the agent is not root", "install the package, and run `sudo sparkd init` or `join`");
  const Path root = TRY(platform::cgroup_root());
  if (::access((root.native() + own_cgroup().native()).c_str(), W_OK) != 0)
    return fail("the agent cannot make cgroups", "give it a writable /sys/fs/cgroup");
  return run_nft(core::firewall_rules(table, {rank_in(root, "/.")}, {}), true);
}

}  // namespace

Firewall::Firewall(const std::string& node_id, std::function<Executor&(const v1::RankSpec&)> executor)
    : table_("sparkd_" + node_id), executor_(std::move(executor)), ability_(check_ability(table_)) {
  if (ability_) workers_.start([this](const std::stop_token& stop) { run(stop); });
}

void Firewall::follow(std::vector<Entry> entries) {
  const auto same = [](const Entry& a, const Entry& b) {
    return a.site.attempt == b.site.attempt && a.filter.SerializeAsString() == b.filter.SerializeAsString();
  };
  const std::scoped_lock lock(mutex_);
  if (entries_ && std::ranges::equal(*entries_, entries, same)) return;
  entries_ = std::move(entries);
  changes_.flash();
}

Result<> Firewall::close(const Entry& entry) {
  if (!ability_) return {};
  return apply(&entry, false);
}

// Docker has given a container a cgroup of its own, unless it knows only the older hierarchy.
Result<Firewall::Enclosure> Firewall::enclose(const Site& site) const {
  static const RE2 of_container("[0-9a-f]{64}[^/]*$");
  const pid_t root = TRY(executor_(site.spec).root_process(site));
  Enclosure enclosure{platform::cgroup_of(root)};
  if (enclosure.cgroup.empty()) return enclosure;  // It has ended.
  const std::string name = fmt::format("{}_{}", table_, site.attempt);
  if (site.spec.sandbox().executor() == v1::DOCKER && RE2::PartialMatch(enclosure.cgroup, of_container) &&
      enclosure.cgroup != own_cgroup())
    return enclosure;
  if (!enclosure.cgroup.ends_with(name)) {
    enclosure.cgroup = own_cgroup() / name;
    TRY(platform::move_to_cgroup(root, enclosure.cgroup));
  }
  std::vector<platform::ProcessInfo> processes = platform::all_processes();
  for (const platform::ProcessInfo& process : platform::take_families(processes, {root}))
    enclosure.sockets.merge(platform::sockets_of(process.pid));
  return enclosure;
}

Result<std::vector<core::ClosedRank>> Firewall::closed_ranks(const std::vector<Entry>& entries,
                                                             const std::string& asking) {
  const Path root = TRY(platform::cgroup_root());
  const std::vector<platform::TcpSocket> listeners = TRY(platform::tcp_listeners());
  std::erase_if(enclosures_, [&](const auto& it) {
    return std::ranges::none_of(entries, [&](const Entry& entry) { return entry.site.attempt == it.first; });
  });
  std::vector<core::ClosedRank> ranks;
  for (const Entry& entry : entries) {
    if (!enclosures_.contains(entry.site.attempt)) {
      Result<Enclosure> found = enclose(entry.site);
      // While Docker is away, no container's cgroup can be found, and the table must stay as it is. Any other fault
      // is one rank's, and fails only that one's start.
      if (!found && found.error().kind != Error::Kind::kUnavailable && entry.site.attempt != asking) continue;
      Enclosure enclosure = TRY(std::move(found));
      enclosures_[entry.site.attempt] = std::move(enclosure);
    }
    const Enclosure& enclosure = enclosures_.at(entry.site.attempt);
    struct stat cgroup{};
    if (enclosure.cgroup.empty() || ::stat((root.native() + enclosure.cgroup).c_str(), &cgroup) != 0) continue;
    core::ClosedRank& rank = ranks.emplace_back(rank_in(root, enclosure.cgroup));
    rank.filter = entry.filter;
    for (const platform::TcpSocket& it : listeners) {
      if (it.cgroup != cgroup.st_ino && enclosure.sockets.contains(it.inode)) rank.earlier_ports.insert(it.port);
    }
  }
  return ranks;
}

// Those that are still in use refuse.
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
      std::ranges::none_of(entries, [&](const Entry& it) { return it.site.attempt == also->site.attempt; }))
    entries.push_back(*also);
  // A container's cgroup may go between our look at it and nft's.
  Result<> done;
  for (int tries = 0; tries < 3; ++tries) {
    const std::vector<core::ClosedRank> ranks = TRY(closed_ranks(entries, also != nullptr ? also->site.attempt : ""));
    std::string script =
        core::firewall_rules(table_, ranks, ranks.empty() ? core::Strings() : platform::container_bridges());
    if (script == applied_ && (!even_if_unchanged || ranks.empty())) return {};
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
  const std::stop_callback wake(stop, [&] { changes_.flash(); });
  std::chrono::milliseconds rewritten = platform::monotonic_time();
  std::string trouble;
  for (uint64_t seen = 0; !stop.stop_requested(); changes_.wait(seen, 1s)) {
    const bool due = platform::monotonic_time() - rewritten >= 5s;
    if (due) rewritten = platform::monotonic_time();
    const Result<> applied = apply(nullptr, due);
    if (!applied && applied.error().cause != trouble)
      platform::log_warning("the ranks' firewall rules are not up to date: {}", applied.error().cause);
    trouble = applied ? "" : applied.error().cause;
  }
}

}  // namespace sparkd::agent
