#include "agent/uplink/membership.h"

#include "agent/uplink/uplink.h"
#include "core/model/join_token.h"
#include "core/model/names.h"
#include "core/text/ipv4.h"
#include "core/text/text.h"
#include "platform/clock.h"
#include "platform/log.h"
#include "platform/process.h"
#include "platform/state_folders.h"
#include "platform/tls.h"

namespace sparkd::agent {
namespace {

constexpr uint32_t kFormat = 1;
constexpr const char* kMembershipFile = "membership";
constexpr const char* kKeyFile = "node.key";

void take_addresses(const core::JoinToken& token, v1::Membership& membership) {
  membership.clear_controllers();
  for (const std::string& address : token.addresses)
    membership.add_controllers(platform::Endpoint{address, token.port}.text());
}

// Finds the address at which the token's own CA answers, and moves it to the front. The secret goes to no other.
Result<> find_controller(const core::JoinToken& token, v1::Membership& membership) {
  take_addresses(token, membership);
  core::Strings failures;
  for (int index = 0; index < membership.controllers_size(); ++index) {
    const platform::Endpoint endpoint{token.addresses[index], token.port};
    const Result<std::string> authority = platform::fetch_presented_authority(endpoint);
    if (authority && platform::certificate_fingerprint(*authority) == token.authority) {
      membership.set_ca_certificate(*authority);
      membership.mutable_controllers()->SwapElements(0, index);
      return {};
    }
    failures.push_back(authority
                           ? fmt::format("the controller at {} is another cluster's than the token's", endpoint.text())
                           : authority.error().cause);
  }
  return fail(
      "cannot join: " + core::join(failures, "; "),
      "check that the controller runs and can be reached from here, and take a new token from `sparkd token` there");
}

Result<> store(const Path& folder, const v1::Membership& membership) {
  const std::string content = membership.SerializeAsString();
  if (platform::read_file(folder / kMembershipFile) == content) return {};
  const std::string& controller = membership.controllers(0);
  TRY(platform::write_file_durably(folder / platform::kHeadFile, controller.substr(0, controller.find(':')) + "\n",
                                   0644));
  return platform::write_file_durably(folder / kMembershipFile, content);
}

Result<Identity> join(const Path& folder, const JoinOptions& options) {
  if (options.token.empty()) {
    return bad_input("this node has not joined a cluster",
                     "run `sparkd token` on the head, and pass its output as --join TOKEN", folder);
  }
  const core::JoinToken token = TRY(core::decode_token(options.token));
  Identity identity;
  v1::Membership& membership = identity.membership;
  const std::string name = options.name.empty() ? core::name_from(platform::host_name()) : options.name;
  TRY(core::check_name(name, "node"));
  membership.set_format(kFormat);
  membership.set_name(name);
  TRY(find_controller(token, membership));

  // The key is stored first, so that a join whose reply is lost can be repeated.
  if (!platform::exists(folder / kKeyFile))
    TRY(platform::write_file_durably(folder / kKeyFile, TRY(platform::make_key())));
  identity.key = TRY(platform::read_file(folder / kKeyFile));
  v1::JoinRequest request;
  request.set_secret(token.secret);
  request.set_name(name);
  request.set_certificate_request(TRY(at(folder / kKeyFile, platform::make_certificate_request(identity.key))));
  const v1::JoinReply reply = TRY(at(membership.controllers(0), request_join(membership, request)));
  membership.set_node_id(reply.node_id());
  membership.set_certificate(reply.certificate());
  membership.set_renew_unix_ms(reply.renew_unix_ms());
  platform::log_info("joined the cluster at {} as {}", membership.controllers(0), name);
  return identity;
}

Result<Identity> load(const Path& folder, const JoinOptions& options) {
  const Path file = folder / kMembershipFile;
  Identity identity;
  v1::Membership& membership = identity.membership;
  if (!membership.ParseFromString(TRY(platform::read_file(file))) || membership.controllers().empty()) {
    return fail("the file is damaged", "restore it, or delete the state folder and join again under another --name",
                file);
  }
  TRY(platform::check_format(membership.format(), kFormat, file));
  identity.key = TRY(platform::read_file(folder / kKeyFile));
  if (!options.name.empty() && options.name != membership.name()) {
    return bad_input(fmt::format("this state folder belongs to the node {}", membership.name()),
                     "leave out --name, or use another --state-dir", folder);
  }
  if (options.token.empty()) return identity;
  // A token of the node's own cluster is not spent. It says where the controller is now.
  const core::JoinToken token = TRY(core::decode_token(options.token));
  if (platform::certificate_fingerprint(membership.ca_certificate()) != token.authority) {
    return bad_input("the token is another cluster's than the one that this node has joined",
                     "leave out --join, or use another --state-dir to join that cluster", folder);
  }
  take_addresses(token, membership);
  // A one-node cluster that has become a head is no longer reached on loopback.
  if (core::is_loopback(membership.address()) && !core::is_loopback(token.addresses.front()))
    membership.clear_address();
  return identity;
}

}  // namespace

Result<Identity> load_or_join(const Path& state_folder, const JoinOptions& options) {
  const Path file = state_folder / kMembershipFile;
  Identity identity = TRY(platform::exists(file) ? load(state_folder, options) : join(state_folder, options));
  if (!options.address.empty()) identity.membership.set_address(options.address);
  TRY(store(state_folder, identity.membership));
  return identity;
}

Identity Member::identity() const {
  const std::scoped_lock lock(mutex_);
  return identity_;
}

void Member::change(const std::function<void(v1::Membership&)>& edit) {
  const std::scoped_lock lock(mutex_);
  edit(identity_.membership);
  if (const Result<> stored = store(folder_, identity_.membership); !stored)
    platform::log_warning("the node's membership has changed, and is not stored: {}", one_line(stored.error()));
}

Result<> Member::renew(const std::string& controller, const std::stop_token& stop) {
  const Identity own = identity();
  v1::RenewRequest request;
  request.set_node_id(own.membership.node_id());
  request.set_certificate_request(TRY(platform::make_certificate_request(own.key)));
  const v1::JoinReply reply = TRY(request_renewal(controller, own.membership, request, stop));
  change([&](v1::Membership& it) {
    it.set_certificate(reply.certificate());
    it.set_renew_unix_ms(reply.renew_unix_ms());
  });
  platform::log_info("the node's certificate is renewed");
  return {};
}

void Member::keep_certified(const std::stop_token& stop) {
  using namespace std::chrono_literals;
  // The wall clock decides, and it can jump.
  const auto left = [&] {
    return std::chrono::milliseconds(identity().membership.renew_unix_ms() - platform::unix_ms());
  };
  std::chrono::milliseconds least = 0ms;
  while (platform::pause(stop, std::clamp<std::chrono::milliseconds>(left(), least, 1h))) {
    if (left() > 0ms) continue;
    const bool renewed = std::ranges::any_of(identity().membership.controllers(),
                                             [&](const std::string& it) { return renew(it, stop).has_value(); });
    // A clock that is far ahead finds every certificate due.
    least = !renewed ? 2s : std::clamp<std::chrono::milliseconds>(2 * least, 1s, 1h);
  }
}

bool Member::learn(const core::Strings& told, const std::string& connected) {
  const auto stored = identity().membership.controllers();
  const core::Strings known(stored.begin(), stored.end());
  const core::Strings merged = core::merge_controllers(known, told, connected);
  if (merged == known) return false;
  change([&](v1::Membership& it) { it.mutable_controllers()->Assign(merged.begin(), merged.end()); });
  return merged.front() != connected && !core::has(known, merged.front());
}

std::string Member::address(const std::string& source) {
  const v1::Membership membership = identity().membership;
  const std::string& fixed = membership.address();
  if (fixed.empty()) return source;
  const bool assigned = std::ranges::count(platform::local_addresses(), fixed, &platform::LocalAddress::ip) > 0;
  if (assigned && membership.assigned_address() != fixed)
    change([&](v1::Membership& it) { it.set_assigned_address(fixed); });
  return !assigned && membership.assigned_address() == fixed ? source : fixed;
}

}  // namespace sparkd::agent
