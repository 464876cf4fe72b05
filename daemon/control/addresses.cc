#include "daemon/control/addresses.h"

#include <algorithm>
#include <tuple>

#include "core/text/ipv4.h"
#include "platform/files.h"

namespace sparkd::daemon {

std::vector<std::string> reachable_addresses(const platform::Endpoint& listen) {
  constexpr size_t kMaxAddresses = 8;
  if (listen.host != "0.0.0.0") return {listen.host};
  std::vector<platform::LocalAddress> local = platform::local_addresses();
  // The kernel's own order of the interfaces can change from boot to boot.
  std::ranges::stable_sort(local, {}, [](const platform::LocalAddress& it) {
    const auto has = [&](const char* file) { return platform::exists(Path("/sys/class/net") / it.interface / file); };
    return std::tuple(has("device/infiniband"), has("tun_flags"), has("wireless"));
  });
  std::vector<std::string> addresses;
  for (const platform::LocalAddress& address : local) {
    if (address.up && !core::is_loopback(address.ip) && addresses.size() < kMaxAddresses)
      addresses.push_back(address.ip);
  }
  if (addresses.empty()) addresses.emplace_back("127.0.0.1");
  return addresses;
}

}  // namespace sparkd::daemon
