#include "core/report/json.h"

#include "core/model/phase.h"
#include "core/model/startup.h"
#include "core/report/start_up.h"
#include "core/report/summary.h"
#include "core/text/text.h"

namespace sparkd::core {
namespace {

Json gpu_json(const v1::GpuSample& gpu) {
  return {{"index", gpu.index()},
          {"name", gpu.name()},
          {"utilization_ratio", or_null(gpu.has_utilization_ratio(), gpu.utilization_ratio())},
          {"clock_hertz", or_null(gpu.has_clock_hertz(), gpu.clock_hertz())},
          {"power_watts", or_null(gpu.has_power_watts(), gpu.power_watts())},
          {"temperature_celsius", or_null(gpu.has_celsius(), gpu.celsius())},
          {"throttled_by", list_of(slowdowns(gpu))}};
}

Json link_json(const v1::LinkSample& link) {
  return {
      {"interface", link.interface()},
      {"rdma_device", link.rdma_device()},
      {"up", link.up()},
      {"speed_bytes_per_second", or_null(link.has_speed_bytes_per_second(), link.speed_bytes_per_second())},
      {"received_bytes_per_second", or_null(link.has_received_bytes_per_second(), link.received_bytes_per_second())},
      {"sent_bytes_per_second", or_null(link.has_sent_bytes_per_second(), link.sent_bytes_per_second())}};
}

Json filesystem_json(const v1::FilesystemSample& it) {
  return {
      {"mount_point", it.mount_point()}, {"size_bytes", it.size_bytes()}, {"available_bytes", it.available_bytes()}};
}

Json node_json(const v1::NodeStatus& node) {
  const v1::Health& health = node.health();
  const std::optional<double> celsius = hottest(health);
  return {{"name", node.name()},
          {"state", node.online() ? "online" : "offline"},
          {"drained", node.drained()},
          {"guard", or_null(health.has_guard(), Json{{"floor_bytes", health.guard().floor_bytes()},
                                                     {"watching", health.guard().watching()},
                                                     {"warnings", health.guard().warnings()},
                                                     {"kills", health.guard().kills()},
                                                     {"trouble", health.guard().error()}})},
          {"address", node.inventory().address()},
          {"version", node.version()},
          {"gpus", node.inventory().gpus()},
          {"docker_version", node.inventory().docker_version()},
          {"trouble", fault_json(node.error())},
          {"heartbeat_age_seconds", or_null(node.has_heartbeat_age_seconds(), node.heartbeat_age_seconds())},
          {"memory_total_bytes", or_null(health.has_memory_total_bytes(), health.memory_total_bytes())},
          {"memory_available_bytes", or_null(health.has_memory_available_bytes(), health.memory_available_bytes())},
          {"memory_free_bytes", or_null(health.has_memory_free_bytes(), health.memory_free_bytes())},
          {"cpu_busy_ratio", or_null(health.host().has_cpu_busy_ratio(), health.host().cpu_busy_ratio())},
          {"temperature_celsius", or_null(celsius.has_value(), celsius.value_or(0))},
          {"gpu_samples", list_of(health.nvml().gpus(), gpu_json)},
          {"gpu_trouble", health.nvml().error()},
          {"gpu_clock_cap", clock_cap_json(node)},
          {"links", list_of(health.links(), link_json)},
          {"filesystems", list_of(health.filesystems(), filesystem_json)}};
}

Json rank_json(const v1::RankStatus& rank) {
  return {{"rank", rank.rank()},
          {"node", rank.node()},
          {"phase", name_of(rank.phase())},
          {"activity", rank.activity()},
          {"trouble", fault_json(rank.error())},
          {"warnings", list_of(rank.warnings())},
          {"transfers", list_of(rank.transfers(),
                                [](const v1::Transfer& it) {
                                  return Json{{"doing", it.doing()},
                                              {"done_bytes", it.done_bytes()},
                                              {"total_bytes", or_null(it.total_bytes() > 0, it.total_bytes())},
                                              {"bytes_per_second", it.bytes_per_second()}};
                                })},
          {"progress", or_null(!rank.log().phase().empty(),
                               Json{{"phase", rank.log().phase()},
                                    {"percent", or_null(rank.log().has_percent(), rank.log().percent())}})},
          {"memory_bytes", or_null(rank.memory_bytes() > 0, rank.memory_bytes())},
          {"gpu_memory_bytes", or_null(rank.has_gpu_memory_bytes(), rank.gpu_memory_bytes())}};
}

Json present_start_json(const v1::GroupStatus& group) {
  Json stages = Json::object();
  for (const v1::Amount& time : group.stage_seconds()) stages[time.name()] = time.value();
  return or_null(group.has_start(), Json{{"phase", name_of(group.start().last())},
                                         {"seconds", seconds_json(group.start())},
                                         {"stage_seconds", stages},
                                         {"seconds_left", or_null(group.has_seconds_left(), group.seconds_left())}});
}

Json last_start_json(const v1::WorkloadStatus& workload) {
  if (!workload.has_last_start()) return nullptr;
  const v1::Ledger& ledger = workload.last_start();
  return {{"fast", ledger.fast()},
          {"parked", ledger.parked()},
          {"plain_reason", ledger.plain_reason()},
          {"slowest_phase", name_of(slowest_phase(ledger.whole()).phase())},
          {"advice", advice_on_start(workload)},
          {"rank_seconds", list_of(ledger.ranks(), seconds_json)}};
}

}  // namespace

Json seconds_json(const v1::PhaseTimes& times) {
  Json seconds = Json::object();
  for (const v1::PhaseTimes::Entry& it : times.entries())
    seconds[name_of(it.phase())] = static_cast<double>(it.ms()) / 1000;
  return seconds;
}

Json loader_json(const v1::LoaderChoice& loader) {
  return or_null(!loader.reason().empty(),
                 Json{{"name", or_null(!loader.name().empty(), loader.name())}, {"reason", loader.reason()}});
}

std::string dump(const Json& json, int indent) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

Json fault_json(const v1::Fault& fault) {
  if (fault.cause().empty()) return nullptr;
  return {{"cause", fault.cause()},
          {"place", fault.place()},
          {"remedy", fault.remedy()},
          {"last_lines", list_of(fault.output())}};
}

Json traffic_json(const v1::Traffic& traffic) {
  return {
      {"prompt_tokens_per_second", or_null(traffic.has_prompt_tokens_per_second(), traffic.prompt_tokens_per_second())},
      {"generation_tokens_per_second",
       or_null(traffic.has_generation_tokens_per_second(), traffic.generation_tokens_per_second())},
      {"requests_running", or_null(traffic.has_requests_running(), traffic.requests_running())},
      {"requests_waiting", or_null(traffic.has_requests_waiting(), traffic.requests_waiting())},
      {"kv_cache_usage_ratio", or_null(traffic.has_kv_cache_usage_ratio(), traffic.kv_cache_usage_ratio())},
      {"trouble", traffic.error()}};
}

Json workload_json(const v1::WorkloadStatus& workload) {
  const v1::GroupStatus first = workload.groups().empty() ? v1::GroupStatus() : workload.groups(0);
  return {
      {"name", workload.name()},
      {"phase", name_of(workload.phase())},
      {"endpoint", workload.endpoint()},
      {"other_endpoints", list_of(first.other_endpoints())},
      {"open", workload.open()},
      {"expose", workload.expose()},
      {"on_demand", workload.serving().on_demand()},
      {"idle_timeout_seconds", or_null(workload.serving().idle_timeout_s() > 0, workload.serving().idle_timeout_s())},
      {"replica_of", or_null(!workload.serving().replica_of().empty(), workload.serving().replica_of())},
      {"restarts", workload.restarts()},
      {"restarts_left", workload.restarts_left()},
      {"hung", workload.hung()},
      {"tool_call", or_null(workload.has_tool_call(), workload.tool_call().failure().empty() ? "works" : "fails")},
      {"network", first.network()},
      {"nccl_probe", nccl_probe_json(first.probe())},
      {"nccl_on_sockets", workload.nccl_on_sockets()},
      {"reason", workload.reason()},
      {"reason_code", or_null(workload.reason_code() != v1::WorkloadStatus::NO_REASON,
                              lower(v1::WorkloadStatus::Reason_Name(workload.reason_code())))},
      {"model", workload.model()},
      {"engine", workload.engine()},
      {"revision", first.revision()},
      {"attempt", first.attempt()},
      {"ranks", list_of(first.ranks(), rank_json)},
      {"failure", fault_json(workload.fault())},
      {"start", present_start_json(first)},
      {"loader", loader_json(first.loader())},
      {"standby", or_null(first.has_standby(), Json{{"parked", first.standby().state() == v1::Parking::PARKED},
                                                    {"memory_bytes", first.standby().memory_bytes()}})},
      {"last_start", last_start_json(workload)},
      {"startup_seconds", seconds_json(workload.last_start().whole())},
      {"last_start_seconds", or_null(workload.has_last_start_seconds(), workload.last_start_seconds())},
      {"choices", list_of(findings_of(first),
                          [](const v1::Finding& it) {
                            return Json{{"subject", it.subject()}, {"value", it.value()}, {"fallback", it.fallback()}};
                          })},
      {"traffic", or_null(workload.has_traffic(), traffic_json(workload.traffic()))}};
}

Json job_json(const v1::WorkloadStatus& job) {
  const auto with_result = [](const v1::RankStatus& rank) {
    const v1::RankResult& result = rank.result();
    Json json = rank_json(rank);
    json["exit_status"] = or_null(result.has_exit_status(), result.exit_status());
    json["output_bytes"] = or_null(result.collected() && !result.has_output_fault(), result.output_bytes());
    json["output_failure"] = fault_json(result.output_fault());
    return json;
  };
  const v1::NewImage& made = job.new_image();
  const v1::RankResult& first = job.groups(0).ranks(0).result();
  const Json image{{"name", made.name()},
                   {"built_from", made.origin()},
                   {"build_jobs", or_null(!made.baked(), made.parallelism())},
                   {"nodes", list_of(first.image_nodes())},
                   {"warnings", list_of(first.image_warnings())}};
  return {{"name", job.name()},
          {"phase", name_of(job.phase())},
          {"exit_status", or_null(job.has_exit_status(), job.exit_status())},
          {"command", job.command()},
          {"image", job.has_new_image() ? image : Json()},
          {"reason", job.reason()},
          {"created_unix_ms", job.created_unix_ms()},
          {"ended_unix_ms", or_null(job.ended_unix_ms() > 0, job.ended_unix_ms())},
          {"ranks", list_of(job.groups(0).ranks(), with_result)},
          {"failure", fault_json(job.fault())}};
}

Json nccl_probe_json(const v1::ProbeRecord& record) {
  if (!record.has_result()) return nullptr;
  const v1::NcclResult& result = record.result();
  const bool passed = result.verdict() == v1::NcclResult::PASSED;
  return {{"verdict", lower(v1::NcclResult::Verdict_Name(result.verdict()))},
          {"slow", record.slow()},
          {"nodes", list_of(record.nodes())},
          {"version", result.version()},
          {"transport", result.transport()},
          {"latency_seconds", or_null(passed, result.latency_seconds())},
          {"bus_bytes_per_second", or_null(passed, result.bus_bytes_per_second())},
          {"trouble", result.error()}};
}

Json clock_cap_json(const v1::NodeStatus& node) {
  const v1::NvmlSample& nvml = node.health().nvml();
  return or_null(node.gpu_clock_cap_mhz() > 0, Json{{"mhz", node.gpu_clock_cap_mhz()},
                                                    {"applied", nvml.clock_cap_mhz() == node.gpu_clock_cap_mhz()},
                                                    {"trouble", nvml.clock_cap_error()}});
}

Json status_json(const v1::ClusterStatus& status) {
  return {{"version", status.version()},
          {"unix_ms", status.unix_ms()},
          {"held", status.held()},
          {"gateway", or_null(!status.gateway_url().empty(), status.gateway_url())},
          {"nodes", list_of(status.nodes(), node_json)},
          {"deployments", list_of(status.workloads(), workload_json)},
          {"jobs", list_of(status.jobs(), job_json)}};
}

Json event_json(const v1::Event& event) {
  return {{"id", event.id()},
          {"unix_ms", event.unix_ms()},
          {"severity", lower(v1::Event::Severity_Name(event.severity()))},
          {"type", event.type()},
          {"deployment", event.workload()},
          {"node", event.node()},
          {"message", event.message()},
          {"by", or_null(!event.by().empty(), event.by())}};
}

}  // namespace sparkd::core
