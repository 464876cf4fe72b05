#include "daemon/metrics/metrics.h"

namespace sparkd::daemon {
namespace {

using core::Labels;

void add_memory(core::Series& series, const Labels& node, const v1::Health& it) {
  series.add_if(it.has_memory_total_bytes(), "node_memory_total_bytes", "Memory, which a Spark shares with its GPU.",
                node, it.memory_total_bytes());
  series.add_if(it.has_memory_available_bytes(), "node_memory_available_bytes", "Memory that can still be given out.",
                node, it.memory_available_bytes());
  series.add_if(it.has_memory_free_bytes(), "node_memory_free_bytes", "Unused memory: all that CUDA counts as free.",
                node, it.memory_free_bytes());
  series.add_if(it.has_memory_cached_bytes(), "node_memory_cached_bytes", "The page cache.", node,
                it.memory_cached_bytes());
  series.add_if(it.has_swap_total_bytes(), "node_swap_total_bytes", "Swap space.", node, it.swap_total_bytes());
  series.add_if(it.has_swap_free_bytes(), "node_swap_free_bytes", "Unused swap space.", node, it.swap_free_bytes());
}

void add_guard(core::Series& series, const Labels& node, const v1::Health& health) {
  if (!health.has_guard()) return;
  const v1::GuardSample& it = health.guard();
  series.add("guard_floor_bytes", "The node's own memory floor.", node, it.floor_bytes());
  series.add("guard_watching", "1 while the memory guard runs, as it does whenever the node has a rank.", node,
             it.watching() ? 1 : 0);
  series.add("guard_warnings_total", "Warnings of the memory guard.", node, it.warnings());
  series.add("guard_kills_total", "Ranks that the memory guard has killed.", node, it.kills());
}

void add_host(core::Series& series, const Labels& node, const v1::HostSample& it) {
  series.add_each("node_cpu_seconds_total", "CPU time, summed over the cores.", node, "mode", it.cpu_seconds());
  series.add_if(it.cpus() > 0, "node_cpus", "CPU cores.", node, it.cpus());
  series.add_if(it.has_boot_unix_seconds(), "node_boot_time_seconds", "When the node booted.", node,
                it.boot_unix_seconds());
  for (const auto& [scope, stalled] :
       {std::pair{"some", &it.some_stalled_seconds()}, {"full", &it.full_stalled_seconds()}}) {
    series.add_each("node_pressure_seconds_total", "Time in which some or all tasks waited for the resource.",
                    with_labels(node, {{"scope", scope}}), "resource", *stalled);
  }
  series.add_each("node_disk_read_bytes_total", "Bytes read from the drive.", node, "device", it.disk_read_bytes());
  series.add_each("node_disk_written_bytes_total", "Bytes written to the drive.", node, "device",
                  it.disk_written_bytes());
  for (const v1::Temperature& sensor : it.temperatures()) {
    series.add("node_temperature_celsius", "A sensor's reading.",
               with_labels(node, {{"chip", sensor.chip()}, {"sensor", sensor.sensor()}}), sensor.celsius());
  }
}

void add_filesystem(core::Series& series, const Labels& labels, const v1::FilesystemSample& it) {
  series.add("node_filesystem_size_bytes", "The file system's size.", labels, it.size_bytes());
  series.add("node_filesystem_available_bytes", "Room that is left on it for users.", labels, it.available_bytes());
}

void add_link(core::Series& series, const Labels& link, const v1::LinkSample& it) {
  series.add("link_up", "1 while the link can carry traffic.", link, it.up() ? 1 : 0);
  series.add_if(it.has_speed_bytes_per_second(), "link_speed_bytes_per_second",
                "The rate that the link has negotiated.", link, it.speed_bytes_per_second());
  series.add_if(it.has_mtu_bytes(), "link_mtu_bytes", "The link's MTU.", link, it.mtu_bytes());
  series.add_if(it.has_received_bytes(), "link_receive_bytes_total", "Bytes received, without RDMA.", link,
                it.received_bytes());
  series.add_if(it.has_sent_bytes(), "link_transmit_bytes_total", "Bytes sent, without RDMA.", link, it.sent_bytes());
  series.add_if(it.has_rdma_received_bytes(), "link_rdma_receive_bytes_total", "Bytes received by RDMA.", link,
                it.rdma_received_bytes());
  series.add_if(it.has_rdma_sent_bytes(), "link_rdma_transmit_bytes_total", "Bytes sent by RDMA.", link,
                it.rdma_sent_bytes());
  series.add_each("link_errors_total", "Errors, by the kernel's name for their counter.", link, "kind", it.errors());
  series.add_each("link_congestion_events_total", "Signs of congestion, by the kernel's name for their counter.", link,
                  "kind", it.congestion());
}

void add_gpu(core::Series& series, const Labels& gpu, const v1::GpuSample& it) {
  series.add_if(it.has_utilization_ratio(), "gpu_utilization_ratio", "The share of time in which a kernel ran.", gpu,
                it.utilization_ratio());
  series.add_if(it.has_clock_hertz(), "gpu_clock_hertz", "The SM clock.", gpu, it.clock_hertz());
  series.add_if(it.has_max_clock_hertz(), "gpu_max_clock_hertz", "The highest SM clock.", gpu, it.max_clock_hertz());
  series.add_if(it.has_power_watts(), "gpu_power_watts", "The power that the GPU alone draws.", gpu, it.power_watts());
  series.add_if(it.has_energy_joules(), "gpu_energy_joules_total", "Energy used since the driver was loaded.", gpu,
                it.energy_joules());
  series.add_if(it.has_celsius(), "gpu_temperature_celsius", "The GPU's temperature.", gpu, it.celsius());
  series.add_each("gpu_throttled", "1 while the reason holds the clock down.", gpu, "reason", it.throttled());
  series.add_if(it.has_memory_total_bytes(), "gpu_memory_total_bytes", "The GPU's own memory. GB10 has none.", gpu,
                it.memory_total_bytes());
  series.add_if(it.has_memory_used_bytes(), "gpu_memory_used_bytes", "The part of it that is in use.", gpu,
                it.memory_used_bytes());
}

void add_transfers(core::Series& series, const Labels& node, const v1::TransferSample& transfers) {
  series.add_each("transfer_bytes_total", "Of models and images: from the Hub, from other nodes, and to them.", node,
                  "direction", transfers.bytes());
  series.add("transfer_pending_bytes", "What the copies, downloads and checks under way have left.", node,
             transfers.pending_bytes());
  series.add("model_damaged_files_total", "Files that a start or a pull has found damaged.", node,
             transfers.damaged_files());
}

void add_driver(core::Series& series, const Labels& node, const v1::Health& health) {
  series.add_if(health.has_nvml(), "gpu_nvml_up", "1 while NVML answers for every GPU.", node,
                health.nvml().error().empty());
  for (const v1::GpuSample& gpu : health.nvml().gpus()) {
    const Labels labels = with_labels(node, {{"gpu", std::to_string(gpu.index())}});
    series.add("gpu_info", "The GPU's name and driver.",
               with_labels(labels, {{"name", gpu.name()}, {"driver", health.nvml().driver()}}), 1);
    add_gpu(series, labels, gpu);
  }
  series.add_if(health.nvml().clock_cap_mhz() > 0, "gpu_clock_cap_hertz",
                "The cap that sparkd has put on the SM clock.", node, health.nvml().clock_cap_mhz() * 1e6);
  const v1::XidSample& xids = health.xids();
  series.add_if(health.has_xids(), "gpu_xid_events_total", "The driver's error reports in the kernel's log.", node,
                xids.count());
  series.add_if(health.has_xids(), "link_pcie_error",
                "1 once the kernel has logged an uncorrectable error of the ConnectX.", node,
                !xids.pcie_error().empty());
  series.add_if(xids.count() > 0, "gpu_last_xid", "The code of the latest of them.", node, xids.last_code());
  series.add_if(xids.count() > 0, "gpu_last_xid_timestamp_seconds", "When it came.", node, xids.last_unix_seconds());
}

}  // namespace

void add_node(core::Series& series, const v1::NodeStatus& node) {
  const Labels labels{{"node", node.name()}};
  const v1::Health& health = node.health();
  series.add("node_up", "1 while the node's agent reports to the controller.", labels, node.online() ? 1 : 0);
  series.add_if(node.has_heartbeat_age_seconds(), "node_heartbeat_age_seconds", "Time since the node's last report.",
                labels, node.heartbeat_age_seconds());
  series.add_if(node.online(), "node_info", "The agent's version, and the node's address.",
                with_labels(labels, {{"version", node.version()}, {"address", node.inventory().address()}}), 1);
  add_memory(series, labels, health);
  add_guard(series, labels, health);
  series.add_if(node.online(), "node_drained", "1 while the node takes no ranks.", labels, node.drained() ? 1 : 0);
  add_host(series, labels, health.host());
  for (const v1::FilesystemSample& it : health.filesystems())
    add_filesystem(series, with_labels(labels, {{"mountpoint", it.mount_point()}}), it);
  for (const v1::LinkSample& it : health.links())
    add_link(series, with_labels(labels, {{"interface", it.interface()}, {"device", it.rdma_device()}}), it);
  if (health.has_transfers()) add_transfers(series, labels, health.transfers());
  add_driver(series, labels, health);
}

}  // namespace sparkd::daemon
