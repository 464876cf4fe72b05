#include "daemon/handlers/logs.h"

#include <algorithm>
#include <deque>
#include <list>

#include "core/model/fault.h"
#include "core/model/secrets.h"
#include "core/reconcile/intent.h"
#include "core/reconcile/orphans.h"
#include "daemon/control/agent_call.h"

namespace sparkd::daemon {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

// A followed rank with nothing to say holds the others back this long; one that is not followed, until it is given up.
constexpr auto kPatienceWhenFollowing = 200ms;
constexpr auto kPatience = 15s;

struct Source {
  v1::Group group;
  core::Strings node_names;
};

// The agent has masked the secrets that it knew, which after a reboot are none. The present ones are masked too.
Result<v1::Group> last_failure(const v1::Workload& workload, v1::Group target) {
  if (workload.incidents().empty()) return bad_input(workload.name() + " has not failed", "leave out --failed");
  const v1::Incident& incident = *workload.incidents().rbegin();
  *target.mutable_nodes() = incident.nodes();
  target.mutable_attempt()->set_id(incident.attempt());
  target.clear_next();
  target.clear_recovery();
  return target;
}

Result<Source> find_source(const core::Cluster& cluster, const v1::LogsRequest& request) {
  TRY(core::check_not_orphaned(cluster, request.name()));
  const v1::Group* group = TRY(core::find_target(cluster, request.name()));
  if (request.rejected()) group = core::find_group(cluster.workloads.at(request.name()), v1::Group::REJECTED);
  if (group == nullptr) return bad_input(request.name() + " has no failed replacement", "leave out --rejected");
  const v1::Group failed =
      request.failed() ? TRY(last_failure(cluster.workloads.at(request.name()), *group)) : v1::Group();
  if (request.failed()) group = &failed;
  if (request.has_rank() && request.rank() >= static_cast<uint32_t>(group->nodes_size()))
    return core::no_such_rank(request.name(), request.rank(), group->nodes_size());
  Source source{*group};
  for (const std::string& id : group->nodes()) source.node_names.push_back(cluster.node(id).node.name());
  return source;
}

struct RankLog {
  RankLog(Controller& controller, const std::string& id, const v1::Call& request) : call(controller, id, request) {}

  RemoteCall call;
  uint32_t rank = 0;
  std::string node;
  std::deque<v1::LogLine> lines;
  Clock::time_point heard = Clock::now();
  bool given_up = false;

  bool over() const { return lines.empty() && (call.finished() || given_up); }
  // Whether it may yet come up with a line that is older than the others'.
  bool awaited(bool follow) const {
    return lines.empty() && !over() && (!follow || Clock::now() - heard < kPatienceWhenFollowing);
  }

  std::optional<v1::Fault> refill(bool follow, std::chrono::milliseconds wait) {
    if (!lines.empty() || over()) return std::nullopt;
    const std::optional<v1::CallReply> reply = call.next(wait);
    if (!reply) {
      given_up = !follow && Clock::now() - heard > kPatience;
      if (given_up) return core::to_fault(unavailable("the node does not answer", "try again").value());
      return std::nullopt;
    }
    heard = Clock::now();
    lines.assign(reply->lines().begin(), reply->lines().end());
    return reply->has_fault() ? std::optional(reply->fault()) : std::nullopt;
  }
};

v1::LogsReply merge(std::list<RankLog>& ranks, bool follow, const core::Masker& mask) {
  v1::LogsReply reply;
  while (std::ranges::none_of(ranks, [&](const RankLog& it) { return it.awaited(follow); })) {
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
    oldest->heard = Clock::now();
  }
  return reply;
}

}  // namespace

Result<> stream_logs(Controller& controller, const v1::LogsRequest& request,
                     const std::function<bool(const v1::LogsReply&)>& write) {
  const auto find = [&] {
    return controller.loop.call([&] { return find_source(controller.state.cluster(), request); });
  };
  Source source = TRY(find());
  // During a restart, it is the new ranks that are to be followed.
  for (uint64_t seen = 0; request.follow() && (source.group.has_next() || source.group.recovery().pending());) {
    controller.changes.wait(seen, 250ms);
    if (!write({})) return {};
    source = TRY(find());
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
    RankLog& rank = ranks.emplace_back(controller, source.group.nodes(static_cast<int>(number)), call);
    rank.rank = number;
    rank.node = source.node_names[number];
  }
  while (!std::ranges::all_of(ranks, &RankLog::over)) {
    for (RankLog& rank : ranks) {
      const bool busy = std::ranges::any_of(ranks, [&](const RankLog& it) { return it.awaited(request.follow()); });
      const std::optional<v1::Fault> fault =
          rank.refill(request.follow(), busy && !rank.awaited(request.follow()) ? 0ms : 50ms);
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

}  // namespace sparkd::daemon
