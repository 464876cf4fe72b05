#include "agent/serve.h"

#include <sys/stat.h>
#include <sys/utsname.h>

#include <map>

#include "agent/assets/weights.h"
#include "agent/calls/netplan_trial.h"
#include "agent/calls/node_calls.h"
#include "agent/calls/package.h"
#include "agent/calls/rank_calls.h"
#include "agent/host/host_stats.h"
#include "agent/host/inventory.h"
#include "agent/host/memory_speed.h"
#include "agent/host/neighbor_announcer.h"
#include "agent/host/telemetry.h"
#include "agent/rank/boot_tracker.h"
#include "agent/rank/monitor_set.h"
#include "agent/rank/resource_users.h"
#include "agent/rank/supervisor.h"
#include "agent/rpc/controller_client.h"
#include "agent/runtime/docker/docker_runtime.h"
#include "agent/runtime/local/local_executor.h"
#include "core/model/fault.h"
#include "core/text/url.h"
#include "platform/blob_store.h"
#include "platform/log.h"
#include "platform/state_folders.h"
#include "platform/systemd.h"
#include "platform/version.h"

namespace sparkd::agent {
namespace {

using namespace std::chrono_literals;

std::string architecture() {
  utsname names{};
  ::uname(&names);
  return names.machine;
}

v1::Inventory read_node(const Path& sysroot, const core::Strings& fabric) {
  v1::Inventory inventory = read_inventory(sysroot, platform::local_addresses(), fabric);
  for (const std::string& address : platform::sending_addresses()) inventory.add_addresses(address);
  return inventory;
}

// Wires one node's parts together, around the loop that owns their state.
class Agent {
 public:
  Agent(const AgentOptions& options, const Identity& identity, const Owner& owner,
        const std::vector<v1::RankRecord>& stored, std::shared_ptr<ClockCap> clock_cap)
      : sysroot_(options.sysroot),
        state_folder_(options.state_folder),
        owner_(owner),
        failure_logs_(options.state_folder / "failures"),
        identity_store_(options.state_folder, identity),
        fabric_(options.fabric),
        clock_cap_(std::move(clock_cap)),
        blobs_(options.state_folder / "blobs"),
        runtime_{make_docker_runtime(platform::environment_variable("DOCKER_HOST").value_or(""),
                                     identity.enrollment.node_id(), owner, options.state_folder / "caches"),
                 make_local_executor(owner)},
        controller_(ControllerClient::create(identity_store_)),
        assets_(owner, options.state_folder, runtime_.containers->images(),
                {options.transfer_limit.value_or(0),
                 options.serving_transfer_limit.value_or(TransferLimits().while_serving)},
                {{std::bind_front(&ControllerClient::identify, controller_.get()),
                  std::bind_front(&ControllerClient::locate, controller_.get())},
                 [this] { return loop_.call([this] { return supervisor_.live_specs(); }); },
                 [this] { return loop_.call([this] { return address_; }); },
                 std::bind_front(&Agent::cache_folder, this)}),
        telemetry_(loop_, sysroot_, first_inventory_, clock_cap_),
        monitors_(loop_, runtime_,
                  {[this] { return telemetry_.gpus(); },
                   [this](v1::EngineSample sample) { controller_->send(std::move(sample)); },
                   [this](const v1::RankSpec& spec) { trim_page_cache(spec, owner_, sysroot_); }}),
        guard_(identity.enrollment.node_id(), sysroot_, options.memory_floor, runtime_,
               [this](const std::vector<pid_t>& ours) {
                 return find_memory_users(*runtime_.containers, ours, telemetry_.gpus().processes);
               }),
        firewall_(identity.enrollment.node_id(), runtime_),
        supervisor_(loop_, disk_, RecordStore(options.state_folder / "ranks"), stored,
                    {{owner, sysroot_, assets_, runtime_, guard_, firewall_, failure_logs_},
                     std::bind_front(&Agent::fetch, this),
                     [this] { on_ranks_changed(); }}),
        announcer_(identity.enrollment.node_id(), {[this] { return inventory(); }, [this] { report_soon(); }}) {
    loop_.call([&] {
      for (const Path& folder : {Path("/"), options.state_folder, owner.model_cache})
        telemetry_.watch_filesystem(folder);
    });
    sample_docker();
    loop_.post([this] {
      started_ = true;
      supervisor_.reconcile();
      // Each reconcile() ends in a report, which is the heartbeat.
      loop_.every(1s, [this] { supervisor_.reconcile(); });
      workers_.start([this](const std::stop_token& stop) {
        while (platform::pause(stop, 2s)) sample_docker();
      });
      workers_.start([this](const std::stop_token& stop) { controller_->run(listener(), stop); });
      workers_.start([this](const std::stop_token& stop) { identity_store_.renew_when_due(stop); });
    });
    loop_.every(1h, [this] { disk_.post([this, needed = supervisor_.digests()] { blobs_.sweep(needed, 1h); }); });
    platform::notify_ready(loop_);
  }

  ~Agent() {
    loop_.call([this] { stopping_ = true; });
    workers_.stop();  // The loop must still run, since some workers wait on it.
    loop_.stop();
    disk_.call([] {});  // Waits for the writes that are still queued.
    disk_.stop();
  }

 private:
  void on_ranks_changed() {
    const std::vector<RunningRank> running = supervisor_.running_ranks();
    monitors_.sync(running);
    guard_.sync(supervisor_.guarded_ranks());
    firewall_.sync(supervisor_.filtered_ranks());
    assets_.set_serving(!running.empty());
    report();
  }

  void report_soon() {
    loop_.post([this] {
      if (started_) report();
    });
  }

  Result<std::string> fetch(const std::string& digest, const std::stop_token& stop) {
    if (Result<std::string> cached = blobs_.get(digest)) return cached;
    std::string content = TRY(controller_->fetch(digest, stop));
    if (TRY(blobs_.put(content)) != digest)
      return fail("a file from the controller does not match its hash", "run the recipe again");
    return content;
  }

  Path cache_folder(const std::string& cache) const {
    RankInstance instance;
    instance.spec.add_caches(cache);
    return runtime_.containers->executor().cache_folders(instance).at(0);
  }

  void sample_docker() {
    loop_.post([this, version = runtime_.containers->version()] {
      if (version && *version != docker_version_.value_or("") && !stopping_)
        workers_.start([this](const std::stop_token& /*stop*/) { watch_docker_disk(); });
      docker_version_ = version;
    });
  }

  void watch_docker_disk() {
    const ImageStorage store = runtime_.containers->images().storage().value_or(ImageStorage());
    for (const Path& folder : {Path(store.root), Path(store.images)}) {
      if (folder.is_absolute()) loop_.post([this, folder] { telemetry_.watch_filesystem(folder); });
    }
  }

  v1::Inventory inventory() const { return inventory_.last().value_or(first_inventory_); }

  v1::NodeReport describe_node() {
    loop_.assert_current();
    v1::NodeReport report;
    v1::Inventory& inventory = *report.mutable_inventory() = this->inventory();
    announcer_.add_to(inventory);
    inventory.set_address(address_);
    inventory.set_architecture(architecture());
    inventory.set_can_filter(firewall_.support().has_value());
    if (!firewall_.support()) *inventory.mutable_filter_fault() = core::to_fault(firewall_.support().error());
    inventory.set_hub_endpoint(core::origin_of(platform::environment_variable("HF_ENDPOINT").value_or("")));
    inventory.set_docker_version(docker_version_.value_or(""));
    if (!docker_version_) *inventory.mutable_docker_fault() = core::to_fault(docker_version_.error());
    // Memory is read now, so that a rank's end is reported with the memory that it frees.
    *report.mutable_health() = read_memory(sysroot_);
    *report.mutable_health()->mutable_guard() = guard_.sample();
    *report.mutable_health()->mutable_transfers() = assets_.sample();
    telemetry_.add_samples(inventory, monitors_.roots(), *report.mutable_health());
    return report;
  }

  // Lets `doctor` judge the node as it is now. A source that hangs keeps its last reading.
  void refresh_samples() {
    auto waits = loop_.call([this] { return telemetry_.refresh(); });
    waits.push_back(inventory_.refresh());
    const auto until = std::chrono::steady_clock::now() + 1s;
    sample_docker();
    for (const auto& wait : waits) wait(until);
    loop_.call([this] { report(); });  // The controller's other views then agree.
  }

  void report() {
    v1::NodeReport report = describe_node();
    for (v1::RankReport& rank : supervisor_.reports()) monitors_.add_to(*report.add_ranks() = std::move(rank));
    if (!address_.empty()) controller_->report(std::move(report));
  }

  ControllerClient::Listener listener() {
    const auto on_connect = [this](const std::string& controller) {
      const auto source =
          platform::source_address_for(platform::parse_endpoint(controller).value_or(platform::Endpoint()));
      loop_.post([this, source = source.value_or("127.0.0.1"),
                  address = identity_store_.address(source.value_or("127.0.0.1"))] {
        controller_source_ = source;
        address_ = address;
        supervisor_.begin_stream();
        report();
      });
    };
    return {on_connect, [this](v1::ControllerMessage message) {
              loop_.post([this, message = std::move(message)] { receive(message); });
            }};
  }

  void receive(const v1::ControllerMessage& message) {
    loop_.assert_current();
    if (stopping_) return;
    if (message.has_desired()) supervisor_.order(message.desired());
    if (message.desired().has_settings())
      disk_.post([this, mhz = message.desired().settings().gpu_clock_cap_mhz()] { clock_cap_->want(mhz); });
    if (const auto cancelled = calls_.find(message.cancel_call()); cancelled != calls_.end())
      cancelled->second.request_stop();
    if (!message.has_call()) return;
    calls_[message.call().id()] = workers_.start([this, call = message.call()](const std::stop_token& stop) {
      controller_->answer(
          call,
          [&](const ControllerClient::Reply& reply, const std::stop_token& token) {
            return answer(call, reply, token);
          },
          stop);
      loop_.post([this, id = call.id()] { calls_.erase(id); });
    });
  }

  Result<> answer(const v1::Call& call, const ControllerClient::Reply& reply, const std::stop_token& stop) {
    if (is_rank_call(call)) {
      const auto find = [this](const std::string& group, const std::string& attempt) {
        return loop_.call([&] { return supervisor_.find(group, attempt); });
      };
      return answer_rank_call(call, {find, runtime_, failure_logs_, *controller_}, reply, stop);
    }
    if (call.has_describe_model()) {
      v1::CallReply message;
      *message.mutable_model() = describe_model(call.describe_model(), owner_);
      add_missing_weights(call.describe_model(), owner_, *message.mutable_model());
      reply(message);
      return {};
    }
    if (call.has_describe_weights()) {
      v1::CallReply message;
      *message.mutable_weights() = describe_weights(call.describe_weights().spec(), owner_);
      if (call.describe_weights().times_memory() && message.weights().active_bytes() > 0 && inventory().gpus() == 0 &&
          read_memory(sysroot_).memory_available_bytes() > 4 * core::kGiB)
        message.mutable_weights()->set_host_bytes_per_second(measure_memory_speed());
      reply(message);
      return {};
    }
    if (call.has_netplan_trial()) return netplan_trial_.take(call.netplan_trial(), inventory());
    if (call.has_install_package())
      return install_package(TRY(fetch(call.install_package().digest(), stop)), state_folder_, stop);
    if (is_node_call(call)) {
      if (call.has_examine()) refresh_samples();
      const NodeSnapshot node = loop_.call([&] {
        return NodeSnapshot{sysroot_,
                            owner_,
                            *runtime_.containers,
                            describe_node(),
                            controller_source_,
                            !supervisor_.live_specs().empty()};
      });
      return answer_node_call(call, node, reply, stop);
    }
    if (AssetManager::handles(call)) return assets_.answer(call, reply, stop);
    return fail(fmt::format("agent {} does not know this request", platform::version()), "upgrade sparkd on that node");
  }

  // Any thread may use these.
  const Path sysroot_;
  const Path state_folder_;
  const Owner owner_;
  const FailureLogs failure_logs_;
  IdentityStore identity_store_;
  const core::Strings fabric_;
  const std::shared_ptr<ClockCap> clock_cap_;
  const platform::BlobStore blobs_;
  const Runtime runtime_;
  const std::unique_ptr<ControllerClient> controller_;
  AssetManager assets_;
  NetplanTrial netplan_trial_{sysroot_};
  // A port's attributes can wait on its firmware, and the heartbeat must not.
  const v1::Inventory first_inventory_ = read_node(sysroot_, fabric_);
  const platform::Sampler<v1::Inventory> inventory_{1s, 5s, std::bind_front(read_node, sysroot_, fabric_)};
  platform::Loop loop_;
  // This thread does the disk work that the loop asks for, in order, so that a busy disk holds up no heartbeat.
  platform::Loop disk_;

  // The loop owns these.
  Telemetry telemetry_;
  MonitorSet monitors_;
  GuardClient guard_;
  Firewall firewall_;
  Supervisor supervisor_;
  std::string address_;
  std::string controller_source_;
  Result<std::string> docker_version_;
  std::map<std::string, std::stop_source> calls_;
  bool started_ = false;
  bool stopping_ = false;
  platform::Workers workers_;
  NeighborAnnouncer announcer_;
};

Result<> check_options(const AgentOptions& options) {
  if (!options.address.empty() && !platform::is_ipv4(options.address)) {
    return bad_input(fmt::format("`{}` is not an IPv4 address", options.address),
                     "give the address at which other nodes reach this one", "--address");
  }
  if (!platform::is_folder(options.sysroot))
    return bad_input(options.sysroot.native() + " is not a folder", "name one that holds sys, proc and dev",
                     "--sysroot");
  return {};
}

}  // namespace

Result<std::string> enroll(const AgentOptions& options) {
  TRY(check_options(options));
  TRY(platform::make_folder(options.state_folder, 0711));
  const platform::Fd lock = TRY(platform::lock_folder(options.state_folder, "agent"));
  return TRY(load_or_enroll(options.state_folder, {options.token, options.name, options.address})).enrollment.name();
}

Result<> serve(const AgentOptions& options) {
  const Path& folder = options.state_folder;
  TRY(check_options(options));
  ::umask(077);
  const Owner owner = TRY(find_owner(options.user));
  TRY(platform::make_folder(folder, 0711));
  const platform::Fd lock = TRY(platform::lock_folder(folder, "agent"));
  std::vector<v1::RankRecord> stored = TRY(RecordStore(folder / "ranks").load());
  const auto clock_cap = std::make_shared<ClockCap>(folder / "clock-cap", TRY(ClockCap::load(folder / "clock-cap")));
  platform::hold_termination_signals();
  const Identity identity = TRY(load_or_enroll(folder, {options.token, options.name, options.address}));
  const BootTracker boot_tracker(folder, options.sysroot);
  TRY(boot_tracker.begin(RecordStore(folder / "ranks"), stored));
  platform::remember_state_folder("agent", folder);
  platform::log_info("agent {} is the node {}, with the model cache {}", platform::version(),
                     identity.enrollment.name(), owner.model_cache.native());
  Agent agent(options, identity, owner, stored, clock_cap);
  platform::wait_for_termination();
  platform::notify_stopping();
  boot_tracker.end();
  platform::log_info("stopping; engines are left running");
  return {};
}

}  // namespace sparkd::agent
