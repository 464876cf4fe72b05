#include <algorithm>
#include <deque>
#include <list>

#include "core/model/fault.h"
#include "core/model/secrets.h"
#include "core/reconcile/intent.h"
#include "core/reconcile/orphans.h"
#include "daemon/control/agent_call.h"
#include "daemon/handlers/handlers.h"

namespace sparkd::daemon {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

// A quiet rank holds the others back this long, with --follow and without it.
constexpr auto kFollowTimeout = 200ms;
constexpr auto kLogTimeout = 15s;

struct LogSource {
  v1::Group group;
  core::Strings node_names;
};

// Returns the group as it was at its last failure. The agent has masked the secrets that it knew, which after a reboot
// are none, so the present plan stays in the group for its secrets to be masked too.
Result<v1::Group> last_failure(const v1::Workload& workload, v1::Group target) {
  if (workload.incidents().empty()) return bad_input(workload.name() + " has not failed", "leave out --failed");
  const v1::Incident& incident = *workload.incidents().rbegin();
  *target.mutable_nodes() = incident.nodes();
  target.mutable_attempt()->set_id(incident.attempt());
  target.clear_next();
  target.clear_recovery();
  return target;
}

Result<LogSource> find_source(const core::Cluster& cluster, const v1::LogsRequest& request) {
  TRY(core::check_not_orphaned(cluster, request.name()));
  const v1::Group* group = TRY(core::find_target(cluster, request.name()));
  if (request.rejected()) group = core::find_group(cluster.workloads.at(request.name()), v1::Group::REJECTED);
  if (group == nullptr) return bad_input(request.name() + " has no failed replacement", "leave out --rejected");
  const v1::Group failed =
      request.failed() ? TRY(last_failure(cluster.workloads.at(request.name()), *group)) : v1::Group();
  if (request.failed()) group = &failed;
  if (request.has_rank() && request.rank() >= static_cast<uint32_t>(group->nodes_size()))
    return core::no_such_rank(request.name(), request.rank(), group->nodes_size());
  LogSource source{*group};
  for (const std::string& id : group->nodes()) source.node_names.push_back(cluster.node(id).node.name());
  return source;
}

struct RankLog {
  RankLog(const ControlHandle& control, const std::string& id, const v1::Call& request) : call(control, id, request) {}

  AgentCall call;
  uint32_t rank = 0;
  std::string node;
  std::deque<v1::LogLine> lines;
  Clock::time_point last_reply = Clock::now();
  bool timed_out = false;

  bool is_done() const { return lines.empty() && (call.finished() || timed_out); }
  // Returns whether the rank may yet send a line that is older than the others'.
  bool is_awaited(bool follow) const {
    return lines.empty() && !is_done() && (!follow || Clock::now() - last_reply < kFollowTimeout);
  }

  std::optional<v1::Fault> refill(bool follow, std::chrono::milliseconds wait) {
    if (!lines.empty() || is_done()) return std::nullopt;
    const std::optional<v1::CallReply> reply = call.next(wait);
    if (!reply) {
      timed_out = !follow && Clock::now() - last_reply > kLogTimeout;
      if (timed_out) return core::to_fault(unavailable("the node does not answer", "try again").value());
      return std::nullopt;
    }
    last_reply = Clock::now();
    lines.assign(reply->lines().begin(), reply->lines().end());
    return reply->has_fault() ? std::optional(reply->fault()) : std::nullopt;
  }
};

v1::LogsReply merge(std::list<RankLog>& ranks, bool follow, const core::Masker& mask) {
  v1::LogsReply reply;
  while (std::ranges::none_of(ranks, [&](const RankLog& it) { return it.is_awaited(follow); })) {
    RankLog* oldest = nullptr;
    for (RankLog& rank : ranks) {
      if (!rank.lines.empty() && (oldest == nullptr || rank.lines.front().unix_ns() < oldest->lines.front().unix_ns()))
        oldest = &rank;
    }
    if (oldest == nullptr) break;
    v1::LogLine& line = *reply.add_lines();
    line.set_unix_ns(oldest->lines.front().unix_ns());
    line.set_text(mask.line(oldest->lines.front().text()));
    line.set_rank(oldest->rank);
    line.set_node(oldest->node);
    oldest->lines.pop_front();
    oldest->last_reply = Clock::now();
  }
  return reply;
}

}  // namespace

Result<> stream_logs(const ControlHandle& control, const v1::LogsRequest& request,
                     const std::function<bool(const v1::LogsReply&)>& write) {
  LogSource source = TRY(control.read(find_source, request));
  // During a restart, --follow waits for the new ranks.
  for (uint64_t seen = 0; request.follow() && (source.group.has_next() || source.group.recovery().pending());) {
    control.await_change(seen);
    if (!write({})) return {};
    source = TRY(control.read(find_source, request));
  }
  const core::Masker mask(source.group.attempt().plan());
  v1::Call call;
  v1::Call::Logs& logs = *call.mutable_logs();
  logs.set_group(source.group.id());
  logs.set_attempt(source.group.attempt().id());
  logs.set_kept(request.failed());
  logs.set_follow(request.follow());
  if (request.has_tail()) logs.set_tail(request.tail());

  std::list<RankLog> ranks;
  for (uint32_t number = 0; number < source.node_names.size(); ++number) {
    if (request.has_rank() && request.rank() != number) continue;
    RankLog& rank = ranks.emplace_back(control, source.group.nodes(static_cast<int>(number)), call);
    rank.rank = number;
    rank.node = source.node_names[number];
  }
  for (bool flows = false; !std::ranges::all_of(ranks, &RankLog::is_done);) {
    // While one rank's lines flow, waiting for a quiet one would let only a reply through at each wait.
    const bool flowed = std::exchange(flows, false);
    for (RankLog& rank : ranks) {
      const bool busy = std::ranges::any_of(ranks, [&](const RankLog& it) { return it.is_awaited(request.follow()); });
      const bool waits = rank.is_awaited(request.follow()) || (!busy && !flowed && !flows);
      const std::optional<v1::Fault> fault = rank.refill(request.follow(), waits ? 50ms : 0ms);
      flows = flows || !rank.lines.empty();
      if (!fault) continue;
      v1::LogsReply reply;
      *reply.mutable_fault() = *fault;
      reply.mutable_fault()->set_place(fmt::format("rank {} on {}", rank.rank, rank.node));
      if (!write(reply)) return {};
    }
    if (!write(merge(ranks, request.follow(), mask))) break;
  }
  return {};
}

Result<> stream_events(const ControlHandle& control, const Path& state_folder, const v1::EventsRequest& request,
                       const std::function<bool(const v1::EventsReply&)>& write) {
  const Store store = TRY(Store::open_read_only(state_folder));
  uint32_t limit = request.limit() != 0 ? request.limit() : Store::kEventsKept;
  for (uint64_t last = 0, seen = 0;; limit = Store::kEventsKept) {
    control.await_change(seen);
    const std::vector<v1::Event> events = TRY(store.events(request.name(), last, limit));
    v1::EventsReply reply;
    reply.mutable_events()->Assign(events.begin(), events.end());
    if (!events.empty()) last = events.back().id();
    if (!write(reply) || !request.follow()) return {};
  }
}

}  // namespace sparkd::daemon
