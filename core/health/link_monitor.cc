#include "core/health/link_monitor.h"

#include <utility>

#include <fmt/core.h>

#include "core/engine/log_rules.h"

namespace sparkd::core {
namespace {

using namespace std::chrono_literals;

const v1::LinkSample* sample_of(const NodeView& view, const std::string& interface) {
  const auto& links = view.report.health().links();
  const auto found = std::ranges::find(links, interface, &v1::LinkSample::interface);
  return found != links.end() ? &*found : nullptr;
}

bool log_says_sockets(const Cluster& cluster, const v1::Group& group) {
  return std::ranges::any_of(group.nodes(), [&](const std::string& node) {
    const v1::RankReport* report = cluster.report(node, group.attempt().id());
    return report != nullptr && std::ranges::any_of(report->log().findings(), [](const v1::Finding& it) {
             return it.fallback() && it.subject() == kNcclNetworkSubject;
           });
  });
}

}  // namespace

std::vector<v1::Event> LinkMonitor::step(const Cluster& cluster, Time now) {
  std::erase_if(nodes_, [&](const auto& it) { return !cluster.nodes.contains(it.first); });
  for (const auto& [id, view] : cluster.nodes) {
    if (view.online) watch_node(view, now);
  }
  std::map<std::string, GroupTraffic> before = std::exchange(attempts_, {});
  for (const auto& [name, workload] : cluster.workloads) {
    for (const v1::Group& group : workload.groups()) {
      const std::string& id = group.attempt().id();
      if (group.attempt().stage() == v1::Attempt::READY)
        watch_group(cluster, name, group, attempts_[id] = std::move(before[id]), now);
    }
  }
  return std::exchange(events_, {});
}

bool LinkMonitor::is_on_sockets(const std::string& attempt) const {
  return attempts_.contains(attempt) && attempts_.at(attempt).on_sockets;
}

v1::Event& LinkMonitor::add_event(EventType type, v1::Event::Severity severity, const std::string& message) {
  return events_.emplace_back(event_of(type, message, severity));
}

void LinkMonitor::watch_node(const NodeView& view, Time now) {
  Node& node = nodes_[view.node.id()];
  if (node.boot != view.report.inventory().boot_id()) node = {view.report.inventory().boot_id()};
  for (const v1::Interface& it : view.report.inventory().interfaces()) {
    if (is_fabric(it) && it.up()) node.links.try_emplace(it.name(), Link{.changes = it.link_changes()});
  }
  for (auto& [name, link] : node.links) {
    watch_state(view, name, link, now);
    if (const v1::LinkSample* sample = sample_of(view, name)) watch_errors(view, *sample, link, now);
  }
}

// A missing interface counts as down, since a Spark's ports may leave the PCI bus without a cable.
void LinkMonitor::watch_state(const NodeView& view, const std::string& name, Link& link, Time now) {
  const v1::Interface* interface = find_interface(view.report.inventory(), name);
  const bool up = interface != nullptr && interface->up();
  const uint64_t changes = interface != nullptr ? interface->link_changes() : 0;
  const bool bounced = changes >= std::exchange(link.changes, changes) + 2;
  while (!link.reported.empty() && now - link.reported.front() >= kPeriod) link.reported.pop_front();
  if ((up == link.up && !(up && bounced)) || link.reported.size() > kMaxLinkEvents) return;
  link.reported.push_back(now);
  if (link.reported.size() > kMaxLinkEvents) {
    add_event(EventType::kLinkFlapping, v1::Event::ERROR, name + " keeps going down; reseat or replace its cable");
  } else if (!up) {
    add_event(EventType::kLinkDown, v1::Event::WARNING,
              name + " is down; check the cable, and the node at its other end");
  } else if (link.up) {
    add_event(EventType::kLinkFlap, v1::Event::WARNING,
              name + " went down and came back; `sparkd fabric test` checks its speed");
  } else {
    add_event(EventType::kLinkUp, v1::Event::INFO, name + " is up again; `sparkd fabric test` checks its speed");
  }
  events_.back().set_node(view.node.name());
  if (link.reported.size() <= kMaxLinkEvents) link.up = up;
}

// Stopping an engine flushes its queues, which the *_cqe_error counters count.
void LinkMonitor::watch_errors(const NodeView& view, const v1::LinkSample& sample, Link& link, Time now) {
  constexpr double kHarmless = 10;  // This many errors in a minute are normal.
  double total = 0;
  Strings kinds;
  for (const v1::Amount& it : sample.errors()) {
    const double more = link.errors.contains(it.name()) ? it.value() - link.errors[it.name()] : 0;
    if (more <= 0 || it.name().ends_with("_cqe_error")) continue;
    total += more;
    kinds.push_back(fmt::format("{} +{:.0f}", it.name(), more));
  }
  if (total > kHarmless && now >= link.quiet_until) {
    link.quiet_until = now + kPeriod;
    add_event(EventType::kLinkErrors, v1::Event::WARNING,
              fmt::format("{} counts errors ({}); run `sparkd doctor`, and reseat the cable", sample.interface(),
                          join(kinds, ", ")))
        .set_node(view.node.name());
  }
  if (link.counted && now - *link.counted < 1min) return;
  link.counted = now;
  for (const v1::Amount& it : sample.errors()) link.errors[it.name()] = it.value();
}

// Returns nothing unless every rank has its counters.
std::vector<LinkMonitor::Bytes> LinkMonitor::bytes_of(const Cluster& cluster, const v1::Group& group) {
  std::vector<Bytes> all;
  for (int rank = 0; rank < group.nodes_size(); ++rank) {
    const NodeView& view = cluster.node(group.nodes(rank));
    const v1::FabricUse::Rank& use = group.attempt().plan().fabric().ranks(rank);
    const v1::LinkSample* sockets = sample_of(view, use.bootstrap_interface());
    if (!view.online || sockets == nullptr) return {};
    Bytes& bytes = all.emplace_back(Bytes{sockets->sent_bytes(), sockets->received_bytes()});
    for (const std::string& name : use.rdma_interfaces()) {
      const v1::LinkSample* sample = sample_of(view, name);
      if (sample == nullptr || !sample->has_rdma_sent_bytes()) return {};
      bytes.by_rdma += sample->rdma_sent_bytes();
    }
  }
  return all;
}

// NCCL's log names its transport only on request, so the counters decide: an all-reduce sends as much as it receives,
// which a copy or a download does not.
void LinkMonitor::watch_group(const Cluster& cluster, const std::string& name, const v1::Group& group,
                              GroupTraffic& traffic, Time now) {
  constexpr double kMinBytes = 4e6;
  const v1::FabricUse& use = group.attempt().plan().fabric();
  const char* evidence = nullptr;
  if (use.fallback()) {
    evidence = "an RDMA link was missing at the start";
  } else if (use.rdma() && log_says_sockets(cluster, group)) {
    evidence = "its log says so";
  } else if (now < discounted_until_) {
    traffic.bytes.clear();
  } else if (use.rdma() && (traffic.bytes.empty() || now - traffic.since >= kTrafficSpan)) {
    const std::vector<Bytes> before = std::exchange(traffic.bytes, bytes_of(cluster, group));
    traffic.since = now;
    if (before.empty() || traffic.bytes.empty()) return;
    bool exchanges = true;
    for (size_t rank = 0; rank < before.size(); ++rank) {
      if (traffic.bytes[rank].by_rdma != before[rank].by_rdma) {
        traffic.on_sockets = false;
        return;
      }
      const auto [less, more] = std::minmax(
          {traffic.bytes[rank].sent - before[rank].sent, traffic.bytes[rank].received - before[rank].received});
      exchanges = exchanges && less >= kMinBytes && less >= more / 4;
    }
    if (exchanges && group.attempt().plan().demand().tensor_parallel() > 1)
      evidence = "the ranks exchange data through the kernel, and none by RDMA";
  }
  if (evidence == nullptr || std::exchange(traffic.on_sockets, true)) return;
  add_event(EventType::kNcclSockets, v1::Event::ERROR,
            fmt::format("NCCL uses TCP, which is much slower than RDMA: {}; run `sparkd doctor`", evidence))
      .set_workload(name);
}

}  // namespace sparkd::core
