#include "agent/calls/checkup.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>

#include <re2/re2.h>

#include "agent/calls/netplan.h"
#include "agent/host/amounts.h"
#include "agent/host/xids.h"
#include "platform/clock.h"
#include "platform/crypto.h"

namespace sparkd::agent {
namespace {

using namespace std::chrono_literals;
using platform::read_attribute;

std::string first_match(const Path& file, const char* pattern) {
  std::string found;
  RE2::PartialMatch(platform::read_file(file, platform::kMiB).value_or(""), RE2(pattern, RE2::Latin1), &found);
  return found;
}

void add_system(const Path& root, v1::Checkup& checkup) {
  checkup.set_system(first_match(root / "etc/os-release", R"((?m)^PRETTY_NAME="?([^"\n]*))"));
  if (const std::string dgx = first_match(root / "etc/dgx-release", R"((?m)^DGX_SWBUILD_VERSION="?([^"\n]*))");
      !dgx.empty())
    checkup.set_system(fmt::format("DGX OS {} ({})", dgx, checkup.system()));
  checkup.set_kernel(read_attribute(root / "proc/sys/kernel/osrelease"));
  checkup.set_kexec_handover_off(core::has(core::words_of(read_attribute(root / "proc/cmdline")), "kho=off"));
  const auto bytes = [&](const char* pattern) {
    return static_cast<uint64_t>(core::to_integer(first_match(root / "proc/meminfo", pattern)).value_or(0)) * 1024;
  };
  checkup.set_cma_total_bytes(bytes(R"((?m)^CmaTotal: *(\d+))"));
  checkup.set_cma_free_bytes(bytes(R"((?m)^CmaFree: *(\d+))"));
  // The id itself is not to leave the machine.
  if (const std::string id = read_attribute(root / "etc/machine-id"); !id.empty())
    checkup.set_machine_id_hash(platform::sha256_hex("sparkd " + id));
}

void add_driver(const Path& root, v1::Checkup& checkup) {
  checkup.set_driver(first_match(root / "proc/driver/nvidia/version", R"(NVRM version:.*? (\d+\.\d+(?:\.\d+)?) )"));
  if (checkup.driver().empty()) checkup.set_driver(read_attribute(root / "sys/module/nvidia/version"));
  bool found = false;
  for (const char* folder : {"usr/bin", "usr/local/bin", "usr/sbin", "usr/local/nvidia/toolkit"}) {
    for (const char* program : {"nvidia-container-runtime-hook", "nvidia-cdi-hook", "nvidia-ctk"})
      found = found || platform::exists(root / folder / program);
  }
  for (const char* folder : {"etc/cdi", "var/run/cdi"}) {
    found = found || std::ranges::any_of(platform::list_folder(root / folder),
                                         [](const std::string& it) { return core::contains(it, "nvidia"); });
  }
  checkup.set_container_toolkit(found);
}

void add_pcie_links(const Path& root, const v1::Inventory& inventory, v1::Checkup& checkup) {
  for (const v1::Interface& interface : inventory.interfaces()) {
    const Path device = root / "sys/class/infiniband" / interface.rdma_device() / "device";
    const std::optional<int64_t> width = read_integer(device / "current_link_width");
    if (interface.rdma_device().empty() || width <= 0) continue;
    v1::Checkup::PcieLink& link = *checkup.add_pcie_links();
    link.set_interface(interface.name());
    link.set_width(static_cast<uint32_t>(*width));
    link.set_most_width(static_cast<uint32_t>(read_integer(device / "max_link_width").value_or(0)));
    link.set_gigatransfers(core::to_number(first_match(device / "current_link_speed", R"(^([\d.]+))")).value_or(0));
  }
}

void add_stacked_interfaces(const Path& root, const v1::Inventory& inventory, v1::Checkup& checkup) {
  for (const v1::Interface& interface : inventory.interfaces()) {
    if (std::ranges::any_of(platform::list_folder(root / "sys/class/net" / interface.name()),
                            [](const std::string& it) { return it.starts_with("upper_"); }))
      checkup.add_stacked_interfaces(interface.name());
  }
}

// Adds the last ConnectX error and the last cable event. Only the kernel itself can write a priority below 8.
void add_kernel_lines(const Path& root, v1::Checkup& checkup) {
  static const RE2 cable(R"(^[0-7],[^;]*;(.*Cable (?:plugin|removal).*))", RE2::Latin1);
  std::array<std::string, 2> found;
  KernelLog(root).drain([&](const std::string& record) {
    if (std::string error = connectx_error_in(record); !error.empty()) found.front() = std::move(error);
    RE2::PartialMatch(record, cable, &found.back());
  });
  for (const std::string& line : found) {
    if (!line.empty()) checkup.add_kernel_lines(line.substr(0, 300));
  }
}

// Counts files that the cache's user cannot write. That user owns the cache's folder, unless root does.
void add_cache(const Owner& owner, bool has_ranks, v1::Checkup::Cache& cache) {
  struct stat top{};
  if (::stat(owner.model_cache.c_str(), &top) != 0) return;
  const uid_t user = top.st_uid != 0 ? top.st_uid : owner.account.uid;
  if (user == 0) return;
  cache.set_folder(owner.model_cache);
  cache.set_user(user == owner.account.uid ? owner.account.name : std::to_string(user));
  const auto look_at = [&](const Path& path, const struct stat& info) {
    const bool shared = (info.st_mode & S_IWOTH) != 0 ||
                        ((info.st_mode & S_IWGRP) != 0 && core::has(owner.account.groups, info.st_gid));
    if (info.st_uid == user || shared || (info.st_uid == 0 && has_ranks && top.st_uid != 0)) return;
    cache.set_foreign_files(cache.foreign_files() + 1);
    if (cache.example().empty()) cache.set_example(path);
  };
  look_at(owner.model_cache, top);
  const auto deadline = platform::monotonic_time() + 500ms;
  std::error_code error;
  using Walk = std::filesystem::recursive_directory_iterator;
  for (Walk it(owner.model_cache, std::filesystem::directory_options::skip_permission_denied, error);
       !error && it != Walk() && platform::monotonic_time() < deadline; it.increment(error)) {
    if (struct stat info{}; ::lstat(it->path().c_str(), &info) == 0) look_at(it->path(), info);
  }
}

}  // namespace

v1::Checkup inspect_host(const Path& root, const v1::Inventory& inventory, const Owner& owner, bool has_ranks) {
  v1::Checkup checkup;
  add_system(root, checkup);
  add_driver(root, checkup);
  add_pcie_links(root, inventory, checkup);
  add_stacked_interfaces(root, inventory, checkup);
  add_kernel_lines(root, checkup);
  add_cache(owner, has_ranks, *checkup.mutable_cache());
  add_conflicts(root, owner, checkup);
  add_netplan_files(root, inventory, checkup);
  checkup.set_unix_ms(platform::unix_ms());
  return checkup;
}

}  // namespace sparkd::agent
