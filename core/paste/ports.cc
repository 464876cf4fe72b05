#include "core/paste/ports.h"

#include <re2/re2.h>

#include "core/engine/program.h"
#include "core/text/ipv4.h"

namespace sparkd::core {
namespace {

struct Published {
  std::string written;
  std::string address;
  uint32_t first = 0;  // The container's ports.
  uint32_t last = 0;
  uint32_t outside = 0;  // The machine's port for `first`, or 0 for any.
  bool tcp = true;
};

Result<std::vector<Published>> published_ports(const Container& container) {
  static const RE2 form(R"((?:(?:(.*):)?(\d{0,5})(?:-\d+)?:)?(\d{1,5})(?:-(\d{1,5}))?(?:/(\w+))?)");
  std::vector<Published> all;
  for (const Container::Option& option : container.options) {
    if (option.name != "publish") continue;
    const std::string& text = option.value;
    Published port;
    std::string outside;
    std::string last;
    std::string protocol;
    const bool matches = RE2::FullMatch(text, form, &port.address, &outside, &port.first, &last, &protocol);
    port.outside = static_cast<uint32_t>(to_integer(outside).value_or(0));
    port.last = static_cast<uint32_t>(to_integer(last).value_or(port.first));
    if (!matches || port.first == 0 || port.last < port.first || port.last > kMaxPort ||
        port.outside + port.last - port.first > kMaxPort)
      return bad_input(fmt::format("`{}` is not a port to publish", text), "write it like 8000:8000");
    port.tcp = protocol.empty() || lower(protocol) == "tcp";
    port.written = fmt::format("{} {}", option.written, text.substr(text.find_first_not_of(':')));
    all.push_back(std::move(port));
  }
  return all;
}

}  // namespace

Result<PortChoice> choose_port(const Listening& engine, Container& container) {
  const bool on_host = container.local || has(container.values("network"), "host");
  const bool proxied = container.proxied_port != 0;
  std::vector<Published> ports = TRY(published_ports(container));
  PortChoice choice{engine.port};
  const auto holds_it = [&](const Published& it) {
    return it.tcp && it.first <= choice.port && choice.port <= it.last;
  };
  if (!engine.port_is_known && std::ranges::none_of(ports, holds_it)) {
    const auto first = std::ranges::find_if(ports, &Published::tcp);
    const Strings exposed = container.values("expose");
    const int64_t other = proxied ? container.proxied_port : exposed.empty() ? 0 : to_integer(exposed[0]).value_or(0);
    choice.port = first != ports.end() ? first->first : other > 0 ? static_cast<uint32_t>(other) : engine.port;
  }
  // The engines' own images have it listen on every address.
  if (!engine.host_is_known && (!on_host || entrypoint_is_engine(container.image))) choice.host = "0.0.0.0";
  const auto own = on_host ? ports.end() : std::ranges::find_if(ports, holds_it);
  for (auto it = ports.begin(); it != ports.end() && !on_host; ++it) {
    if (it != own) container.notes.push_back({it->written, "left out, since sparkd serves only the engine's own port"});
  }
  const bool is_private =
      own != ports.end() && (is_loopback(own->address) || has(words_of("[::1] ::1 localhost"), own->address));
  choice.closed = proxied || is_private || (!on_host && own == ports.end() && container.values("publish-all").empty());
  const std::string subject = own != ports.end() ? own->written : "the port";
  if (own != ports.end() && own->outside != 0) {
    const uint32_t wanted = own->outside + choice.port - own->first;
    if (engine.port_can_move && wanted != choice.port) {
      container.notes.push_back({subject, fmt::format("the engine listens on {} itself", wanted), false});
      choice.port = wanted;
    } else if (wanted != choice.port) {
      container.notes.push_back({subject, fmt::format("the engine stays on port {}, since sparkd cannot move it to {}",
                                                      choice.port, wanted)});
    }
  }
  if (is_private && engine.host_can_move) {
    choice.host = "127.0.0.1";
    container.notes.push_back({subject, "the engine listens on loopback alone", false});
  } else if (is_private) {
    container.notes.push_back(
        {subject, "the cluster's other machines reach it too, since sparkd cannot set its address"});
  } else if (!choice.closed) {
    container.notes.push_back({subject, "it opens nothing to the LAN by itself; `--expose lan` does"});
  }
  return choice;
}

}  // namespace sparkd::core
