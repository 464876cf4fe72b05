#include "agent/guard/warden.h"

#include <unistd.h>

#include <csignal>
#include "agent/guard/guard.h"
#include "core/admission/room.h"
#include "platform/clock.h"
#include "platform/process.h"

namespace sparkd::agent {
namespace {

using namespace std::chrono_literals;

std::string account_of(core::Alarm alarm, uint64_t available, uint64_t floor, const v1::GuardSample& sample) {
  return fmt::format("memory {}, with {} available and a floor of {}{}", core::describe(alarm),
                     core::memory_text(available), core::memory_text(floor),
                     sample.holders().empty() ? "" : "; other users of memory are " + core::describe_holders(sample));
}

}  // namespace

Warden::Warden(const std::string& node_id, const Path& sysroot, std::optional<uint64_t> floor, Edges edges)
    : path_(SharedTable::path_for(node_id)),
      sysroot_(std::filesystem::absolute(sysroot)),
      floor_(floor),
      edges_(std::move(edges)),
      table_(SharedTable::open(path_, true)) {
  sample_.set_floor_bytes(core::floor_for(floor_, std::nullopt));
  sample_.set_floor_is_set(floor_.has_value());
  if (!table_) {
    sample_.set_trouble(core::printable(one_line(table_.error())));
    return;
  }
  take_sample(false);
  workers_.start([this](const std::stop_token& stop) { run(stop); });
}

Warden::~Warden() {
  workers_.stop();
  if (table_ && charges_ && charges_->empty()) ::unlink(path_.c_str());
}

void Warden::follow(std::vector<Charge> charges) {
  const auto same = [](const Charge& a, const Charge& b) {
    return a.site.attempt == b.site.attempt && a.exempt == b.exempt &&
           a.site.spec.memory_floor_bytes() == b.site.spec.memory_floor_bytes();
  };
  const std::scoped_lock lock(mutex_);
  if (charges_ && std::ranges::equal(*charges_, charges, same)) return;
  charges_ = std::move(charges);
  changes_.flash();
}

v1::GuardSample Warden::sample() const {
  const std::scoped_lock lock(mutex_);
  return sample_;
}

// A guard outlives an upgrade too, and would go on by the earlier version's rules.
void Warden::end_outdated_guard() const {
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

Ward* Warden::find(const std::string& attempt) const {
  auto& wards = (*table_)->wards;
  auto* const found =
      std::ranges::find_if(wards, [&](const Ward& it) { return it.root != 0 && attempt == it.attempt.data(); });
  return found != wards.end() ? found : nullptr;
}

Result<> Warden::enrol(const Charge& charge) {
  const v1::RankSpec& spec = charge.site.spec;
  Ward* ward = find(charge.site.attempt);
  pid_t root = ward != nullptr ? ward->root.load() : 0;
  if (ward == nullptr) {
    const auto process = platform::process_info(TRY(edges_.executor(spec).root_process(charge.site)));
    if (!process) return {};  // It has ended.
    ward = std::ranges::find_if((*table_)->wards, [](const Ward& it) { return it.root == 0; });
    if (ward == (*table_)->wards.end()) return fail(fmt::format("it guards only {} ranks", GuardTable::kMostWards));
    root = process->pid;
    ward->start_ticks = process->start_ticks;
    ward->job = spec.job();
    ward->contained = spec.sandbox().executor() != v1::LOCAL;
    ward->attempt = {};
    charge.site.attempt.copy(ward->attempt.data(), ward->attempt.size() - 1);
    ward->killed_for = core::Alarm::kNone;
    ward->out_of_reach = false;
  }
  ward->floor =
      core::floor_for(floor_, spec.has_memory_floor_bytes() ? std::optional(spec.memory_floor_bytes()) : std::nullopt);
  ward->exempt = charge.exempt;
  ward->root = root;
  if (ward->out_of_reach) return edges_.executor(spec).stop(charge.site);
  return {};
}

Result<> Warden::bring_up_to_date(const std::vector<Charge>& charges) {
  for (Ward& ward : (*table_)->wards) {
    if (std::ranges::none_of(charges, [&](const Charge& it) { return it.site.attempt == ward.attempt.data(); }))
      ward.root = 0;
  }
  Result<> all;
  for (const Charge& charge : charges) {
    if (Result<> enrolled = enrol(charge); !enrolled) all = enrolled;
  }
  const auto runs = [](const Ward& it) { return it.root != 0 && platform::open_process(it.root, it.start_ticks); };
  if (table_->is_claimed()) {
    if (!(*table_)->locked) return fail("it cannot lock its memory, nor kill containers itself; run the agent as root");
  } else if (std::ranges::any_of((*table_)->wards, runs)) {
    (*table_)->locked = true;  // Until it says otherwise.
    TRY(platform::spawn(
        {.program = platform::kOwnProgram, .arguments = {kGuardName, path_, sysroot_}, .detach = true}));
  }
  return all;
}

// A warning or a kill comes with the holders of that moment.
void Warden::take_sample(bool with_holders) {
  const GuardTable& table = **table_;
  const uint64_t warnings = table.warnings;
  const uint64_t kills = table.kills;
  std::vector<pid_t> ours;
  ours.reserve(table.wards.size());
  for (const Ward& ward : table.wards) ours.push_back(ward.root);
  std::erase(ours, 0);
  const v1::GuardSample before = sample();
  with_holders = with_holders || warnings != before.warnings() || kills != before.kills();
  const std::vector<v1::MemoryHolder> holders = with_holders ? edges_.holders(ours) : std::vector<v1::MemoryHolder>();
  const std::scoped_lock lock(mutex_);
  if (with_holders) sample_.mutable_holders()->Assign(holders.begin(), holders.end());
  if (warnings > sample_.warnings())
    sample_.set_last_warning(account_of(table.warned_for, table.warned_available, table.warned_floor, sample_));
  sample_.set_warnings(std::max(warnings, sample_.warnings()));
  sample_.set_kills(std::max(kills, sample_.kills()));
  sample_.set_watching(table_->is_claimed());
}

std::optional<Error> Warden::verdict(const std::string& attempt) {
  const Ward* ward = table_ ? find(attempt) : nullptr;
  if (ward == nullptr || ward->killed_for == core::Alarm::kNone) return std::nullopt;
  take_sample(false);
  return fail("the guard has killed the rank: " +
                  account_of(ward->killed_for, ward->available, ward->floor_then, sample()),
              "lower gpu_memory_utilization, max_model_len or max_num_seqs, or end what else holds memory there")
      .value();
}

void Warden::run(const std::stop_token& stop) {
  end_outdated_guard();
  const std::stop_callback wake(stop, [this] { changes_.flash(); });
  auto holders_due = platform::monotonic_time();
  for (uint64_t seen = 0; changes_.wait(seen, 1s), !stop.stop_requested();) {
    std::unique_lock lock(mutex_);
    const std::optional<std::vector<Charge>> charges = charges_;
    lock.unlock();
    const Result<> done = charges ? bring_up_to_date(*charges) : Result<>();
    const bool due = platform::monotonic_time() >= holders_due;
    if (due) holders_due = platform::monotonic_time() + 10s;
    take_sample(due);
    lock.lock();
    sample_.set_trouble(done ? "" : core::printable(done.error().cause));
  }
}

}  // namespace sparkd::agent
