#include "core/reconcile/nccl_probe.h"

#include "core/fabric/nccl_probe.h"
#include "core/model/secrets.h"

namespace sparkd::core {
namespace {

constexpr int kMaxNcclProbes = 16;
constexpr int kMaxLinkResults = 128;

std::string settings_key(const Cluster& cluster, const v1::Group& group) {
  std::string text;
  for (int rank = 0; rank < group.nodes_size(); ++rank) {
    const v1::RankPlan& plan = group.attempt().plan().ranks(rank);
    text += cluster.report(group.nodes(rank), group.attempt().id())->image().identity() + "\n";
    for (const v1::Step& step : plan.spec().steps()) text += step.digest() + step.text() + "\n";
    std::map<std::string, std::string> variables;
    for (const auto* env : {&plan.spec().env(), &plan.release().env()}) {
      for (const v1::Variable& it : *env) {
        if (contains(it.name(), "NCCL_") || it.name().starts_with("LD_")) variables[it.name()] = it.value();
      }
    }
    for (const auto& [name, value] : variables) text += fmt::format("{}={}\n", name, value);
  }
  return fingerprint(text + group.attempt().plan().fabric().settings_in_command());
}

bool is_of_the_same(const v1::ProbeRecord& a, const v1::ProbeRecord& b) {
  return std::ranges::equal(a.nodes(), b.nodes()) && a.settings_key() == b.settings_key();
}

// A later bad result, even with another image, stands as the nodes' last until a new one takes its place.
bool is_settled(const v1::Node& node, const v1::ProbeRecord& wanted) {
  bool passed = false;
  bool last_is_good = false;
  for (const v1::ProbeRecord& it : node.probes()) {
    if (!std::ranges::equal(it.nodes(), wanted.nodes()) || it.links_key() != wanted.links_key()) continue;
    last_is_good = !it.slow() && it.result().verdict() != v1::NcclResult::FAILED;
    if (is_of_the_same(it, wanted)) passed = last_is_good;
  }
  return passed && last_is_good;
}

template <typename List, typename Item, typename Same>
void put_last(List& list, const Item& item, int most, Same same) {
  list.erase(std::remove_if(list.begin(), list.end(), same), list.end());
  if (list.size() >= most) list.erase(list.begin());
  *list.Add() = item;
}

// Any rank's failure, else the first rank's result once all have one.
std::optional<v1::NcclResult> result_of(const Cluster& cluster, const v1::Group& group) {
  std::vector<v1::NcclResult> results;
  for (const std::string& node : group.nodes()) {
    const v1::RankReport* report = cluster.report(node, group.attempt().id());
    if (report == nullptr || !report->log().has_nccl()) continue;
    const v1::NcclResult& result = results.emplace_back(report->log().nccl());
    if (result.verdict() == v1::NcclResult::FAILED || (!result.error().empty() && report->has_fault())) return result;
  }
  if (std::ssize(results) < group.nodes_size()) return std::nullopt;
  return std::ranges::min(results, {}, &v1::NcclResult::verdict);
}

}  // namespace

void arrange_nccl_probe(const Cluster& cluster, const v1::Workload& workload, v1::Group& group) {
  v1::Attempt& attempt = *group.mutable_attempt();
  if (!attempt.plan().fabric().probes()) return;
  v1::ProbeRecord record;
  *record.mutable_nodes() = group.nodes();
  record.set_links_key(links_key(cluster.hosts(group.nodes())));
  record.set_settings_key(settings_key(cluster, group));
  if (workload.kind() != v1::Workload::JOB && is_settled(cluster.node(group.nodes(0)).node, record)) return;
  *attempt.mutable_probe() = record;
  for (v1::RankPlan& rank : *attempt.mutable_plan()->mutable_ranks()) {
    if (rank.probe_line().empty()) continue;
    auto& prelude = *rank.mutable_release()->mutable_prelude();
    prelude.Add(std::string(rank.probe_line()));
    std::rotate(prelude.begin() + rank.probe_place(), prelude.end() - 1, prelude.end());
  }
}

bool notice_nccl_probe(const Cluster& cluster, Change& change, v1::Group& group) {
  if (!group.attempt().has_probe() || group.attempt().probe().has_result()) return false;
  std::optional<v1::NcclResult> result = result_of(cluster, group);
  if (!result) return false;
  result->set_error(Masker(group.attempt().plan())(result->error()));
  v1::ProbeRecord& record = *group.mutable_attempt()->mutable_probe();
  *record.mutable_result() = *result;
  record.set_slow(is_slow(*result, group.attempt().plan().fabric()));
  change.probe = record;
  const std::string remedy = remedy_for(record, group.attempt().plan().fabric().shape());
  const bool passed = result->verdict() == v1::NcclResult::PASSED;
  change.record(EventType::kNcclProbe,
                fmt::format("the NCCL probe {}{}{}", describe(record), remedy.empty() ? "" : "; ", remedy),
                record.slow() ? v1::Event::ERROR
                : passed      ? v1::Event::INFO
                              : v1::Event::WARNING);
  return true;
}

std::optional<Error> nccl_probe_failure(const v1::Workload& workload, const v1::Group& group,
                                        const v1::RankReport& report) {
  const v1::ProbeRecord& record = group.attempt().probe();
  // A probe that lacks some of the engine's settings lets it start regardless, and its line is then not among the last.
  const auto& lines = report.fault().output();
  if (report.ending() != v1::CRASH || record.result().verdict() != v1::NcclResult::FAILED ||
      std::none_of(lines.end() - std::min(lines.size(), 3), lines.end(),
                   [](const std::string& it) { return parse_nccl_probe_line(it).has_value(); }))
    return std::nullopt;
  return fail("the NCCL probe " + describe(record),
              remedy_for(record, group.attempt().plan().fabric().shape()) +
                  (workload.kind() == v1::Workload::JOB ? "" : ". -o sparkd.nccl_probe=false starts without the probe"))
      .value();
}

void remember_nccl_probe(v1::Node& node, const v1::ProbeRecord& record) {
  put_last(*node.mutable_probes(), record, kMaxNcclProbes,
           [&](const v1::ProbeRecord& it) { return is_of_the_same(it, record); });
}

void remember_link(v1::Node& node, const v1::LinkResult& result) {
  put_last(*node.mutable_link_results(), result, kMaxLinkResults, [&](const v1::LinkResult& it) {
    return it.peer() == result.peer() && it.interface() == result.interface();
  });
}

void add_fabric_results(const Cluster& cluster, const v1::Node& node, v1::NodeStatus& status) {
  for (v1::ProbeRecord record : node.probes()) {
    if (record.links_key() != links_key(cluster.hosts(record.nodes()))) continue;
    for (std::string& id : *record.mutable_nodes()) id = cluster.node(id).node.name();
    put_last(*status.mutable_probes(), record, kMaxNcclProbes,
             [&](const v1::ProbeRecord& it) { return std::ranges::equal(it.nodes(), record.nodes()); });
  }
  for (v1::LinkResult result : node.link_results()) {
    if (result.links_key() != links_key(cluster.hosts(Strings{node.id(), result.peer()}))) continue;
    result.set_node(node.name());
    result.set_peer(cluster.node(result.peer()).node.name());
    *status.add_link_results() = std::move(result);
  }
}

}  // namespace sparkd::core
