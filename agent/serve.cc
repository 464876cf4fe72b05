#include "agent/serve.h"

#include <sys/stat.h>
#include <sys/utsname.h>

#include <map>

#include "agent/docker/docker_executor.h"
#include "agent/fabric/announcer.h"
#include "agent/fabric/calls.h"
#include "agent/host/boots.h"
#include "agent/host/holders.h"
#include "agent/host/inventory.h"
#include "agent/host/weights.h"
#include "agent/local/local_executor.h"
#include "agent/rank/calls.h"
#include "agent/rank/supervisor.h"
#include "agent/telemetry/host.h"
#include "agent/telemetry/telemetry.h"
#include "agent/uplink/uplink.h"
#include "core/assets/listing.h"
#include "core/model/fault.h"
#include "platform/blob_store.h"
#include "platform/log.h"
#include "platform/service.h"
#include "platform/state_folders.h"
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
        owner_(owner),
        kept_logs_(options.state_folder / "failures"),
        member_(options.state_folder, identity),
        fabric_(options.fabric),
        clock_cap_(std::move(clock_cap)),
        blobs_(options.state_folder / "blobs"),
        docker_(platform::environment_variable("DOCKER_HOST").value_or("")),
        in_docker_(
            make_docker_executor(docker_, identity.membership.node_id(), owner, options.state_folder / "caches")),
        local_(make_local_executor(owner)),
        uplink_(Uplink::create(member_)),
        depot_(owner, options.state_folder, docker_,
               {options.transfer_limit.value_or(0),
                options.serving_transfer_limit.value_or(TransferLimits().while_serving)},
               {{std::bind_front(&Uplink::identify, uplink_.get()), std::bind_front(&Uplink::locate, uplink_.get())},
                [this] { return loop_.call([this] { return supervisor_.live_specs(); }); },
                [this] { return loop_.call([this] { return address_; }); }}),
        telemetry_(sysroot_, first_inventory_, clock_cap_,
                   {[this](const v1::RankSpec& spec) -> Executor& { return executor(spec); },
                    [this](v1::EngineSample sample) { uplink_->send(std::move(sample)); },
                    [this](const v1::RankSpec& spec) { trim_page_cache(spec, owner_, sysroot_); }}),
        warden_(identity.membership.node_id(), sysroot_, options.memory_floor,
                {[this](const v1::RankSpec& spec) -> Executor& { return executor(spec); },
                 [this](const std::vector<pid_t>& ours) {
                   return find_memory_holders(docker_, ours, telemetry_.gpus().processes);
                 }}),
        firewall_(identity.membership.node_id(),
                  [this](const v1::RankSpec& spec) -> Executor& { return executor(spec); }),
        supervisor_(loop_, Records(options.state_folder / "ranks"), stored,
                    {{owner, sysroot_, depot_, docker_, warden_, firewall_, kept_logs_},
                     [this](const v1::RankSpec& spec) -> Executor& { return executor(spec); },
                     [this](const std::string& digest, const std::stop_token& stop) { return fetch(digest, stop); },
                     [this] {
                       const std::vector<RunningRank> running = supervisor_.running_ranks();
                       telemetry_.follow(running);
                       warden_.follow(supervisor_.charges());
                       firewall_.follow(supervisor_.filtered_ranks());
                       depot_.set_serving(!running.empty());
                       report();
                     }}),
        announcer_(identity.membership.node_id(), {[this] { return inventory(); },
                                                   [this] {
                                                     loop_.post([this] {
                                                       if (started_) report();
                                                     });
                                                   }}) {
    for (const Path& folder : {Path("/"), options.state_folder, owner.model_cache}) telemetry_.watch_filesystem(folder);
    sample_docker();
    loop_.post([this] {
      started_ = true;
      supervisor_.settle();
      repeat(1s, [this] { loop_.post([this] { supervisor_.settle(); }); });  // Ends in a report: the heartbeat.
      repeat(2s, [this] { sample_docker(); });
      workers_.start([this](const std::stop_token& stop) { uplink_->run(listener(), stop); });
      workers_.start([this](const std::stop_token& stop) { member_.keep_certified(stop); });
    });
    loop_.every(1h, [this] { blobs_.sweep(supervisor_.digests(), 1h); });
    platform::announce_ready(loop_);
  }

  ~Agent() {
    loop_.call([this] { stopping_ = true; });
    workers_.stop();  // While the loop still runs, for those that are waiting on it.
    loop_.stop();
  }

 private:
  Executor& executor(const v1::RankSpec& spec) const {
    return spec.sandbox().executor() == v1::LOCAL ? *local_ : *in_docker_;
  }

  Result<std::string> fetch(const std::string& digest, const std::stop_token& stop) {
    if (Result<std::string> cached = blobs_.get(digest)) return cached;
    std::string content = TRY(uplink_->fetch(digest, stop));
    if (TRY(blobs_.put(content)) != digest)
      return fail("a file from the controller does not match its hash", "run the recipe again");
    return content;
  }

  void repeat(std::chrono::milliseconds period, std::function<void()> work) {
    workers_.start([period, work = std::move(work)](const std::stop_token& stop) {
      while (platform::pause(stop, period)) work();
    });
  }

  void sample_docker() {
    loop_.post([this, version = docker_.handshake()] {
      if (version && *version != docker_version_.value_or("") && !stopping_)
        workers_.start([this](const std::stop_token& /*stop*/) { watch_docker_disk(); });
      docker_version_ = version;
    });
  }

  void watch_docker_disk() {
    const ImageStore store = docker_.image_store().value_or(ImageStore());
    for (const Path& folder : {Path(store.root), Path(store.images)}) {
      if (folder.is_absolute()) loop_.post([this, folder] { telemetry_.watch_filesystem(folder); });
    }
  }

  v1::Inventory inventory() const { return inventory_.last().value_or(first_inventory_); }

  v1::NodeReport describe_node() {
    v1::NodeReport report;
    v1::Inventory& inventory = *report.mutable_inventory() = this->inventory();
    announcer_.add_to(inventory);
    inventory.set_address(address_);
    inventory.set_architecture(architecture());
    inventory.set_can_filter(firewall_.ability().has_value());
    if (!firewall_.ability()) *inventory.mutable_filter_fault() = core::to_fault(firewall_.ability().error());
    inventory.set_hub_endpoint(core::origin_of(platform::environment_variable("HF_ENDPOINT").value_or("")));
    inventory.set_docker_version(docker_version_.value_or(""));
    if (!docker_version_) *inventory.mutable_docker_fault() = core::to_fault(docker_version_.error());
    *report.mutable_health() = read_memory(sysroot_);  // Now, so that a rank's end comes with the memory that it frees.
    *report.mutable_health()->mutable_guard() = warden_.sample();
    *report.mutable_health()->mutable_transfers() = depot_.sample();
    telemetry_.add_samples(inventory, *report.mutable_health());
    return report;
  }

  // So that `doctor` judges the node as it is now. A source that hangs keeps its last reading.
  void read_everything_again() {
    auto waits = loop_.call([this] { return telemetry_.refresh(); });
    waits.push_back(inventory_.refresh());
    const auto until = std::chrono::steady_clock::now() + 1s;
    sample_docker();
    for (const auto& wait : waits) wait(until);
    loop_.call([this] { report(); });  // So that the controller's other views agree.
  }

  void report() {
    v1::NodeReport report = describe_node();
    for (v1::RankReport& rank : supervisor_.reports()) telemetry_.add_to(*report.add_ranks() = std::move(rank));
    if (!address_.empty()) uplink_->report(std::move(report));
  }

  Uplink::Listener listener() {
    const auto on_connect = [this](const std::string& controller) {
      const auto source =
          platform::source_address_for(platform::parse_endpoint(controller).value_or(platform::Endpoint()));
      loop_.post(
          [this, source = source.value_or("127.0.0.1"), address = member_.address(source.value_or("127.0.0.1"))] {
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
    if (stopping_) return;
    if (message.has_desired()) supervisor_.order(message.desired());
    if (message.desired().has_settings()) clock_cap_->want(message.desired().settings().gpu_clock_cap_mhz());
    if (const auto cancelled = calls_.find(message.cancel_call()); cancelled != calls_.end())
      cancelled->second.request_stop();
    if (!message.has_call()) return;
    calls_[message.call().id()] = workers_.start([this, call = message.call()](const std::stop_token& stop) {
      uplink_->answer(
          call, [&](const Uplink::Reply& reply, const std::stop_token& token) { return answer(call, reply, token); },
          stop);
      loop_.post([this, id = call.id()] { calls_.erase(id); });
    });
  }

  Result<> answer(const v1::Call& call, const Uplink::Reply& reply, const std::stop_token& stop) {
    if (is_rank_call(call)) {
      const auto find = [this](const std::string& group, const std::string& attempt) {
        return loop_.call([&] { return supervisor_.find(group, attempt); });
      };
      const auto executor_of = [this](const v1::RankSpec& spec) -> Executor& { return executor(spec); };
      return answer_rank_call(call, {find, executor_of, kept_logs_, *uplink_}, reply, stop);
    }
    if (call.has_describe_model()) {
      v1::CallReply message;
      *message.mutable_model() = describe_model(call.describe_model(), owner_);
      reply(message);
      return {};
    }
    if (is_fabric_call(call)) {
      if (call.has_examine()) read_everything_again();
      const NodeNow node = loop_.call([&] {
        return NodeNow{
            sysroot_, owner_, docker_, describe_node(), controller_source_, !supervisor_.live_specs().empty()};
      });
      return answer_fabric_call(call, node, reply, stop);
    }
    if (Depot::knows(call)) return depot_.answer(call, reply, stop);
    return fail(fmt::format("agent {} does not know this request", platform::version()), "upgrade sparkd on that node");
  }

  // For any thread.
  const Path sysroot_;
  const Owner owner_;
  const KeptLogs kept_logs_;
  Member member_;
  const core::Strings fabric_;
  const std::shared_ptr<ClockCap> clock_cap_;
  const platform::BlobStore blobs_;
  DockerApi docker_;
  const std::unique_ptr<Executor> in_docker_;
  const std::unique_ptr<Executor> local_;
  const std::unique_ptr<Uplink> uplink_;
  Depot depot_;
  // A port's attributes can wait on its firmware, and the heartbeat must not.
  const v1::Inventory first_inventory_ = read_node(sysroot_, fabric_);
  const platform::Sampler<v1::Inventory> inventory_{1s, 5s, std::bind_front(read_node, sysroot_, fabric_)};
  platform::Loop loop_;

  // For the loop alone.
  Telemetry telemetry_;
  Warden warden_;
  Firewall firewall_;
  Supervisor supervisor_;
  std::string address_;
  std::string controller_source_;
  Result<std::string> docker_version_;
  std::map<std::string, std::stop_source> calls_;
  bool started_ = false;
  bool stopping_ = false;
  platform::Workers workers_;
  Announcer announcer_;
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

Result<std::string> join(const AgentOptions& options) {
  TRY(check_options(options));
  TRY(platform::make_folder(options.state_folder, 0711));
  const platform::Fd lock = TRY(platform::lock_folder(options.state_folder, "agent"));
  return TRY(load_or_join(options.state_folder, {options.token, options.name, options.address})).membership.name();
}

Result<> serve(const AgentOptions& options) {
  const Path& folder = options.state_folder;
  TRY(check_options(options));
  ::umask(077);
  const Owner owner = TRY(find_owner(options.user));
  TRY(platform::make_folder(folder, 0711));
  const platform::Fd lock = TRY(platform::lock_folder(folder, "agent"));
  std::vector<v1::RankRecord> stored = TRY(Records(folder / "ranks").load());
  const auto clock_cap = std::make_shared<ClockCap>(folder / "clock-cap", TRY(ClockCap::load(folder / "clock-cap")));
  platform::hold_termination_signals();
  const Identity identity = TRY(load_or_join(folder, {options.token, options.name, options.address}));
  const Boots boots(folder, options.sysroot);
  TRY(boots.begin(Records(folder / "ranks"), stored));
  platform::remember_state_folder("agent", folder);
  platform::log_info("agent {} is the node {}, with the model cache {}", platform::version(),
                     identity.membership.name(), owner.model_cache.native());
  Agent agent(options, identity, owner, stored, clock_cap);
  platform::wait_for_termination();
  platform::announce_stopping();
  boots.end();
  platform::log_info("stopping; engines are left running");
  return {};
}

}  // namespace sparkd::agent
