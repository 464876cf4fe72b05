#include "agent/guard/guard_client.h"

#include <unistd.h>

#include <csignal>

#include "agent/guard/guard.h"
#include "agent/runtime/fast_start.h"
#include "core/admission/node_memory.h"
#include "core/assets/asset.h"
#include "platform/clock.h"
#include "platform/crypto.h"

namespace sparkd::agent {
namespace {

using namespace std::chrono_literals;

std::string describe_alarm(core::Alarm alarm, uint64_t available, uint64_t floor, const v1::GuardSample& sample) {
  return fmt::format("memory {}, with {} available and a floor of {}{}", core::describe(alarm),
                     core::memory_text(available), core::memory_text(floor),
                     sample.holders().empty() ? "" : "; other users of memory are " + core::describe_holders(sample));
}

}  // namespace

GuardClient::GuardClient(const std::string& node_id, const Path& sysroot, std::optional<uint64_t> floor,
                         const Runtime& runtime, FindMemoryUsers find_memory_users)
    : path_(SharedTable::path_for(node_id)),
      build_mark_(std::stoul("5" + platform::sha256_hex(node_id).substr(0, 7), nullptr, 16)),
      sysroot_(std::filesystem::absolute(sysroot)),
      floor_(floor),
      runtime_(runtime),
      find_memory_users_(std::move(find_memory_users)),
      table_(SharedTable::open(path_, true)) {
  sample_.set_floor_bytes(core::floor_for(floor_, std::nullopt));
  sample_.set_floor_is_set(floor_.has_value());
  if (!table_) {
    sample_.set_error(core::printable(one_line(table_.error())));
    return;
  }
  take_sample(false);
  workers_.start([this](const std::stop_token& stop) { run(stop); });
}

GuardClient::~GuardClient() {
  workers_.stop();
  if (table_ && ranks_ && ranks_->empty()) ::unlink(path_.c_str());
}

void GuardClient::sync(std::vector<GuardedRank> ranks) {
  const auto same = [](const GuardedRank& a, const GuardedRank& b) {
    return a.key() == b.key() && a.exempt == b.exempt &&
           a.instance.spec.memory_floor_bytes() == b.instance.spec.memory_floor_bytes();
  };
  const std::scoped_lock lock(mutex_);
  if (ranks_ && std::ranges::equal(*ranks_, ranks, same)) return;
  ranks_ = std::move(ranks);
  changes_.notify();
}

v1::GuardSample GuardClient::sample() const {
  const std::scoped_lock lock(mutex_);
  return sample_;
}

// A guard outlives an upgrade too, and would go on by the earlier version's rules.
void GuardClient::end_outdated_guard() const {
  for (const platform::ProcessInfo& process : platform::all_processes()) {
    const Path folder = fmt::format("/proc/{}", process.pid);
    std::error_code gone;
    if (process.name != kGuardName || std::filesystem::equivalent(folder / "exe", platform::kOwnProgram, gone) ||
        !core::has(core::split(platform::read_file(folder / "cmdline").value_or(""), '\0'), path_.native()))
      continue;
    const platform::Fd guard = platform::open_process(process.pid, process.start_ticks);
    platform::signal_process(guard, SIGKILL);
    if (guard) platform::wait_readable(guard.get(), {}, std::chrono::seconds(1));
  }
}

GuardSlot* GuardClient::find(const std::string& attempt) const {
  auto& slots = (*table_)->slots;
  auto* const found =
      std::ranges::find_if(slots, [&](const GuardSlot& it) { return it.root != 0 && attempt == it.attempt.data(); });
  return found != slots.end() ? found : nullptr;
}

Result<std::optional<platform::ProcessInfo>> GuardClient::find_root(const GuardedRank& rank) const {
  const pid_t root = TRY(runtime_.executor(rank.instance.spec).root_process(rank.instance));
  if (!rank.parked || root == 0) return platform::process_info(root);
  std::vector<platform::ProcessInfo> all = platform::all_processes();
  const std::vector<platform::ProcessInfo> own = platform::take_process_trees(all, {root});
  const auto parent = std::ranges::find(own, kParkedName, &platform::ProcessInfo::name);
  return parent != own.end() ? std::optional(*parent) : std::nullopt;
}

Result<> GuardClient::register_rank(const GuardedRank& rank) {
  const v1::RankSpec& spec = rank.instance.spec;
  GuardSlot* entry = find(rank.key());
  pid_t root = entry != nullptr ? entry->root.load() : 0;
  if (entry == nullptr) {
    const auto process = TRY(find_root(rank));
    if (!process) return {};  // The rank has ended.
    entry = std::ranges::find_if((*table_)->slots, [](const GuardSlot& it) { return it.root == 0; });
    if (entry == (*table_)->slots.end()) return fail(fmt::format("it guards only {} ranks", GuardTable::kMaxSlots));
    root = process->pid;
    entry->start_ticks = process->start_ticks;
    entry->job = spec.job();
    entry->parked = rank.parked;
    entry->mark = core::builds_image(spec) ? build_mark_ : 0;
    entry->contained = spec.sandbox().executor() != v1::LOCAL && !rank.parked;
    entry->attempt = {};
    rank.key().copy(entry->attempt.data(), entry->attempt.size() - 1);
    entry->killed_for = core::Alarm::kNone;
    entry->out_of_reach = false;
  }
  entry->floor =
      core::floor_for(floor_, spec.has_memory_floor_bytes() ? std::optional(spec.memory_floor_bytes()) : std::nullopt);
  entry->exempt = rank.exempt;
  entry->root = root;
  if (entry->out_of_reach) return runtime_.executor(spec).stop(rank.instance);
  return {};
}

Result<> GuardClient::update_table(const std::vector<GuardedRank>& ranks) {
  for (GuardSlot& entry : (*table_)->slots) {
    if (std::ranges::none_of(ranks, [&](const GuardedRank& it) { return it.key() == entry.attempt.data(); }))
      entry.root = 0;
  }
  Result<> all;
  for (const GuardedRank& rank : ranks) {
    if (Result<> registered = register_rank(rank); !registered) all = registered;
  }
  const auto runs = [](const GuardSlot& it) { return it.root != 0 && platform::open_process(it.root, it.start_ticks); };
  if (table_->is_claimed()) {
    if (!(*table_)->locked) return fail("it cannot lock its memory, nor kill containers itself; run the agent as root");
  } else if (std::ranges::any_of((*table_)->slots, runs)) {
    (*table_)->locked = true;  // The new guard clears this if it cannot lock its memory.
    TRY(platform::spawn(
        {.program = platform::kOwnProgram, .arguments = {kGuardName, path_, sysroot_}, .detach = true}));
  }
  return all;
}

// A new warning or kill always refreshes the list of memory users.
void GuardClient::take_sample(bool with_users) {
  const GuardTable& table = **table_;
  const uint64_t warnings = table.warnings;
  const uint64_t kills = table.kills;
  std::vector<pid_t> ours;
  ours.reserve(table.slots.size());
  for (const GuardSlot& entry : table.slots) ours.push_back(entry.root);
  std::erase(ours, 0);
  const v1::GuardSample before = sample();
  with_users = with_users || warnings != before.warnings() || kills != before.kills();
  const std::vector<v1::MemoryHolder> users = with_users ? find_memory_users_(ours) : std::vector<v1::MemoryHolder>();
  const std::scoped_lock lock(mutex_);
  if (with_users) sample_.mutable_holders()->Assign(users.begin(), users.end());
  if (warnings > sample_.warnings())
    sample_.set_last_warning(describe_alarm(table.warned_for, table.warned_available, table.warned_floor, sample_));
  sample_.set_warnings(std::max(warnings, sample_.warnings()));
  sample_.set_kills(std::max(kills, sample_.kills()));
  sample_.set_watching(table_->is_claimed());
}

std::optional<Error> GuardClient::kill_reason(const std::string& attempt) {
  const GuardSlot* entry = table_ ? find(attempt) : nullptr;
  if (entry == nullptr || entry->killed_for == core::Alarm::kNone) return std::nullopt;
  take_sample(false);
  const std::string alarm = describe_alarm(entry->killed_for, entry->available, entry->floor_at_kill, sample());
  if (entry->mark != 0)
    return fail("the guard has killed the build: " + alarm,
                "pass a lower -j or another --node, or stop what serves there")
        .value();
  return fail("the guard has killed the rank: " + alarm,
              "lower gpu_memory_utilization, max_model_len or max_num_seqs, or end what else holds memory there")
      .value();
}

void GuardClient::run(const std::stop_token& stop) {
  end_outdated_guard();
  const std::stop_callback wake(stop, [this] { changes_.notify(); });
  auto users_due = platform::monotonic_time();
  for (uint64_t seen = 0; changes_.wait(seen, 1s), !stop.stop_requested();) {
    std::unique_lock lock(mutex_);
    const std::optional<std::vector<GuardedRank>> ranks = ranks_;
    lock.unlock();
    const Result<> done = ranks ? update_table(*ranks) : Result<>();
    const bool due = platform::monotonic_time() >= users_due;
    if (due) users_due = platform::monotonic_time() + 10s;
    take_sample(due);
    lock.lock();
    sample_.set_error(done ? "" : core::printable(done.error().cause));
  }
}

}  // namespace sparkd::agent
