#include "agent/rpc/identity.h"

#include "agent/rpc/controller_client.h"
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
constexpr const char* kEnrollmentFile = "membership";
constexpr const char* kKeyFile = "node.key";

void take_addresses(const core::JoinToken& token, v1::Enrollment& enrollment) {
  enrollment.clear_controllers();
  for (const std::string& address : token.addresses)
    enrollment.add_controllers(platform::Endpoint{address, token.port}.text());
}

// Finds the address at which the token's own CA answers, and moves it to the front. The secret goes to no other.
Result<> find_controller(const core::JoinToken& token, v1::Enrollment& enrollment) {
  take_addresses(token, enrollment);
  core::Strings failures;
  for (int index = 0; index < enrollment.controllers_size(); ++index) {
    const platform::Endpoint endpoint{token.addresses[index], token.port};
    const Result<std::string> authority = platform::fetch_presented_authority(endpoint);
    if (authority && platform::certificate_fingerprint(*authority) == token.authority) {
      enrollment.set_ca_certificate(*authority);
      enrollment.mutable_controllers()->SwapElements(0, index);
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

Result<> store(const Path& folder, const v1::Enrollment& enrollment) {
  const std::string content = enrollment.SerializeAsString();
  if (platform::read_file(folder / kEnrollmentFile) == content) return {};
  const platform::Endpoint controller =
      platform::parse_endpoint(enrollment.controllers(0)).value_or(platform::Endpoint());
  TRY(platform::write_file_durably(folder / platform::kHeadFile, controller.host + "\n", 0644));
  return platform::write_file_durably(folder / kEnrollmentFile, content);
}

Result<Identity> enroll(const Path& folder, const EnrollOptions& options) {
  if (options.token.empty()) {
    return bad_input("this node has not joined a cluster",
                     "run `sparkd token` on the head, and pass its output as --join TOKEN", folder);
  }
  const core::JoinToken token = TRY(core::decode_token(options.token));
  Identity identity;
  v1::Enrollment& enrollment = identity.enrollment;
  const std::string name = options.name.empty() ? core::name_from(platform::host_name()) : options.name;
  TRY(core::check_name(name, "node"));
  enrollment.set_format(kFormat);
  enrollment.set_name(name);
  TRY(find_controller(token, enrollment));

  // The key is stored first, so that an enrollment whose reply is lost can be repeated.
  if (!platform::exists(folder / kKeyFile))
    TRY(platform::write_file_durably(folder / kKeyFile, TRY(platform::make_key())));
  identity.key = TRY(platform::read_file(folder / kKeyFile));
  v1::JoinRequest request;
  request.set_secret(token.secret);
  request.set_name(name);
  request.set_certificate_request(TRY(at(folder / kKeyFile, platform::make_certificate_request(identity.key))));
  const v1::JoinReply reply = TRY(at(enrollment.controllers(0), request_enrollment(enrollment, request)));
  enrollment.set_node_id(reply.node_id());
  enrollment.set_certificate(reply.certificate());
  enrollment.set_renew_unix_ms(reply.renew_unix_ms());
  platform::log_info("joined the cluster at {} as {}", enrollment.controllers(0), name);
  return identity;
}

Result<Identity> load(const Path& folder, const EnrollOptions& options) {
  const Path file = folder / kEnrollmentFile;
  Identity identity;
  v1::Enrollment& enrollment = identity.enrollment;
  if (!enrollment.ParseFromString(TRY(platform::read_file(file))) || enrollment.controllers().empty()) {
    return fail("the file is damaged", "restore it, or delete the state folder and join again under another --name",
                file);
  }
  TRY(platform::check_format(enrollment.format(), kFormat, file));
  identity.key = TRY(platform::read_file(folder / kKeyFile));
  if (!options.name.empty() && options.name != enrollment.name()) {
    return bad_input(fmt::format("this state folder belongs to the node {}", enrollment.name()),
                     "leave out --name, or use another --state-dir", folder);
  }
  if (options.token.empty()) return identity;
  // A token of the node's own cluster is not spent, and only says where the controller is now.
  const core::JoinToken token = TRY(core::decode_token(options.token));
  if (platform::certificate_fingerprint(enrollment.ca_certificate()) != token.authority) {
    return bad_input("the token is another cluster's than the one that this node has joined",
                     "leave out --join, or use another --state-dir to join that cluster", folder);
  }
  take_addresses(token, enrollment);
  // A one-node cluster that has become a head is no longer reached on loopback.
  if (core::is_loopback(enrollment.address()) && !core::is_loopback(token.addresses.front()))
    enrollment.clear_address();
  return identity;
}

}  // namespace

Result<Identity> load_or_enroll(const Path& state_folder, const EnrollOptions& options) {
  const Path file = state_folder / kEnrollmentFile;
  Identity identity = TRY(platform::exists(file) ? load(state_folder, options) : enroll(state_folder, options));
  if (!options.address.empty()) identity.enrollment.set_address(options.address);
  TRY(store(state_folder, identity.enrollment));
  return identity;
}

Identity IdentityStore::identity() const {
  const std::scoped_lock lock(mutex_);
  return identity_;
}

void IdentityStore::change(const std::function<void(v1::Enrollment&)>& edit) {
  const std::scoped_lock lock(mutex_);
  edit(identity_.enrollment);
  if (const Result<> stored = store(folder_, identity_.enrollment); !stored)
    platform::log_warning("the node's membership has changed, and is not stored: {}", one_line(stored.error()));
}

Result<> IdentityStore::renew(const std::string& controller, const std::stop_token& stop) {
  const Identity own = identity();
  v1::RenewRequest request;
  request.set_node_id(own.enrollment.node_id());
  request.set_certificate_request(TRY(platform::make_certificate_request(own.key)));
  const v1::JoinReply reply = TRY(request_renewal(controller, own.enrollment, request, stop));
  change([&](v1::Enrollment& it) {
    it.set_certificate(reply.certificate());
    it.set_renew_unix_ms(reply.renew_unix_ms());
  });
  platform::log_info("the node's certificate is renewed");
  return {};
}

void IdentityStore::renew_when_due(const std::stop_token& stop) {
  using namespace std::chrono_literals;
  // The wall clock decides, and it can jump.
  const auto left = [&] {
    return std::chrono::milliseconds(identity().enrollment.renew_unix_ms() - platform::unix_ms());
  };
  std::chrono::milliseconds least = 0ms;
  while (platform::pause(stop, std::clamp<std::chrono::milliseconds>(left(), least, 1h))) {
    if (left() > 0ms) continue;
    const bool renewed = std::ranges::any_of(identity().enrollment.controllers(),
                                             [&](const std::string& it) { return renew(it, stop).has_value(); });
    // A clock that is far ahead finds every certificate due.
    least = !renewed ? 2s : std::clamp<std::chrono::milliseconds>(2 * least, 1s, 1h);
  }
}

void IdentityStore::update_controllers(const core::Strings& advertised, const std::string& first) {
  core::Strings all{first};
  std::ranges::remove_copy(advertised, std::back_inserter(all), first);
  if (std::ranges::equal(all, identity().enrollment.controllers())) return;
  change([&](v1::Enrollment& it) { it.mutable_controllers()->Assign(all.begin(), all.end()); });
}

std::string IdentityStore::address(const std::string& source) {
  const v1::Enrollment enrollment = identity().enrollment;
  const std::string& fixed = enrollment.address();
  if (fixed.empty()) return source;
  const bool assigned = std::ranges::count(platform::local_addresses(), fixed, &platform::LocalAddress::ip) > 0;
  if (assigned && enrollment.assigned_address() != fixed)
    change([&](v1::Enrollment& it) { it.set_assigned_address(fixed); });
  return !assigned && enrollment.assigned_address() == fixed ? source : fixed;
}

}  // namespace sparkd::agent
