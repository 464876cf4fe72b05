// Checks one node's hardware and system.
#include "core/doctor/doctor.h"
#include "core/shell/scan.h"
#include "core/text/sizes.h"

namespace sparkd::core {
namespace {

constexpr const char* kPowerCycle = "run `sudo poweroff` there, and unplug its power supply for a minute";

void check_docker(const v1::NodeStatus& node, const v1::Checkup& checkup, Checks& checks) {
  const v1::Inventory& inventory = node.inventory();
  if (inventory.has_docker_fault()) {
    checks.warn({"docker", node.name(), inventory.docker_fault().cause(), "only the local executor can run there",
                 inventory.docker_fault().remedy()});
    return;
  }
  checks.ok("docker", node.name(), "Docker " + inventory.docker_version());
  if (inventory.gpus() == 0 || checkup.unix_ms() == 0 || checkup.container_toolkit()) return;
  checks.error({"container-toolkit", node.name(), "the NVIDIA Container Toolkit is missing, so containers get no GPU",
                "there is no nvidia-container-runtime-hook, no nvidia-cdi-hook and no CDI specification",
                "run `sudo apt install nvidia-container-toolkit && sudo systemctl restart docker` there"});
}

void check_gpu(const v1::NodeStatus& node, const v1::Checkup& checkup, Checks& checks) {
  const v1::NvmlSample& nvml = node.health().nvml();
  if (node.inventory().gpus() == 0) {
    checks.warn({"no-gpu", node.name(), "no NVIDIA GPU, so only CPU engines can run", "there is no /dev/nvidia0",
                 "if it has one, check that `nvidia-smi` works there"});
    return;
  }
  if (!nvml.error().empty())
    checks.error({"gpu", node.name(), "the GPU's driver does not work", nvml.error(), "run `sudo reboot` there"});
  if (const std::string& line = node.health().xids().fatal_line(); !line.empty())
    checks.error({"gpu-xid", node.name(), "the GPU has failed", line, "run `sudo reboot` there"});
  if (checkup.driver().starts_with("590.") && is_spark(node.inventory())) {
    checks.warn({"driver", node.name(), "this driver is reported to stall while CUDA graphs are captured",
                 "its version is " + checkup.driver(),
                 "run `sudo apt install nvidia-driver-580-open && sudo reboot` there"});
  }
  for (const v1::GpuSample& gpu : nvml.gpus()) {
    if (!gpu.has_stuck_clock_hertz() || !is_spark(node.inventory())) continue;
    checks.error({"gpu-clock", node.name(), "the GPU is stuck at a low clock, which a reboot does not cure",
                  fmt::format("it ran at {:.0f} MHz under load with no reason given, where 2200 or more is usual",
                              gpu.stuck_clock_hertz() / 1e6),
                  kPowerCycle});
  }
  if (!nvml.clock_cap_error().empty()) {
    checks.warn({"clock-cap", node.name(), "the GPU's clock is not as you have set it", nvml.clock_cap_error(),
                 fmt::format("run the agent as root, or `sparkd node clock {} none`", node.name())});
  } else if (nvml.clock_cap_mhz() > 0) {
    checks.ok("clock-cap", node.name(), fmt::format("the GPU's clock is capped at {} MHz", nvml.clock_cap_mhz()));
  }
}

// Kexec handover keeps memory that cannot be pinned, and shows as more free CMA than there is.
void check_rdma(const v1::NodeStatus& node, const v1::Checkup& checkup, Checks& checks) {
  const v1::Inventory& inventory = node.inventory();
  if (inventory.rdma_device_files().empty() &&
      std::ranges::any_of(inventory.interfaces(), &v1::Interface::rdma_active)) {
    checks.error({"rdma-files", node.name(), "it has an RDMA link but no /dev/infiniband, so NCCL cannot use the link",
                  "there is no /dev/infiniband/uverbs0", "run `sudo modprobe ib_uverbs` there"});
  }
  const bool shows = checkup.cma_free_bytes() > checkup.cma_total_bytes();
  const bool known = checkup.kernel().starts_with("7.0.0-1019-") && !checkup.kexec_handover_off();
  if ((!shows && !known) ||
      std::ranges::all_of(inventory.interfaces(), &std::string::empty, &v1::Interface::rdma_device))
    return;
  checks.error(
      {"kernel", node.name(), "this kernel breaks RDMA: registering memory fails",
       shows ? fmt::format("{} has CmaFree {} and CmaTotal {}", checkup.kernel(), memory_text(checkup.cma_free_bytes()),
                           memory_text(checkup.cma_total_bytes()))
             : checkup.kernel() + " runs without kho=off",
       R"(run `echo 'GRUB_CMDLINE_LINUX="$GRUB_CMDLINE_LINUX kho=off"' | sudo tee /etc/default/grub.d/kho.cfg )"
       R"(&& sudo update-grub && sudo reboot` there)"});
}

// A Spark's ConnectX has four lanes of PCIe 5 for each twin. The card also logs a lack of power, which is harmless.
void check_pcie(const v1::NodeStatus& node, const v1::Checkup& checkup, Checks& checks) {
  const bool spark = is_spark(node.inventory());
  for (const v1::Checkup::PcieLink& link : checkup.pcie_links()) {
    const v1::Interface* interface = find_interface(node.inventory(), link.interface());
    const uint32_t width = spark ? 4 : link.most_width();
    const double speed = spark ? 32 : link.gigatransfers();
    if (interface == nullptr || !interface->up() || link.width() == 0 ||
        (link.width() >= width && (link.gigatransfers() == 0 || link.gigatransfers() >= speed)))
      continue;
    checks.warn({"pcie", node.name(), link.interface() + " has a narrow or slow PCIe link, which costs bandwidth",
                 fmt::format("it runs at x{} and {:g} GT/s, and should at x{} and {:g}", link.width(),
                             link.gigatransfers(), width, speed),
                 "run `sudo fwupdmgr refresh && sudo fwupdmgr upgrade` there; if it stays, the board is at fault"});
  }
  const auto& lines = checkup.kernel_lines();
  const auto fault = std::ranges::find_if(lines, [](const std::string& it) { return !contains(it, "Cable"); });
  if (fault != lines.end())
    checks.error({"pcie-error", node.name(), "the ConnectX has had a PCIe error, after which nodes have locked up",
                  *fault, "run `sudo reboot` there"});
}

void check_storage(const v1::NodeStatus& node, const v1::Checkup& checkup, Checks& checks) {
  for (const v1::FilesystemSample& disk : node.health().filesystems()) {
    if (disk.available_bytes() >= std::min(disk.size_bytes() / 20, 100 * kGiB)) continue;
    checks.add(disk.available_bytes() < kGiB ? v1::Check::ERROR : v1::Check::WARNING,
               {"disk", node.name(), disk.mount_point() + " is nearly full",
                fmt::format("{} of {} is left", memory_text(disk.available_bytes()), memory_text(disk.size_bytes())),
                "run `sparkd image prune` and `sparkd model prune`"});
  }
  if (const v1::Checkup::Cache& cache = checkup.cache(); cache.foreign_files() > 0) {
    checks.warn(
        {"cache-owner", node.name(),
         fmt::format("{} cannot write to all of the model cache, so downloads can fail", cache.user()),
         fmt::format("another user owns {} in it, such as {}", count_of(cache.foreign_files(), "file"),
                     cache.example()),
         fmt::format("run `sudo chown -R {}: {}` there", shell_quote(cache.user()), shell_quote(cache.folder()))});
  }
}

}  // namespace

void check_node(const v1::NodeStatus& node, const v1::Checkup& checkup, Checks& checks) {
  if (const v1::Fault& fault = node.inventory().filter_fault(); !fault.cause().empty())
    checks.warn(
        {"firewall", node.name(), "it cannot close its ranks' ports to other hosts", fault.cause(), fault.remedy()});
  for (const auto part : {check_docker, check_gpu, check_rdma, check_pcie, check_storage}) part(node, checkup, checks);
}

}  // namespace sparkd::core
