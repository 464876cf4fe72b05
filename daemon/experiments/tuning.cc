#include "daemon/experiments/tuning.h"

#include "core/experiments/experiment.h"
#include "core/experiments/tuning.h"
#include "core/experiments/tuning_target.h"
#include "core/model/fault.h"
#include "core/model/tuned.h"
#include "core/reconcile/jobs.h"
#include "core/shell/scan.h"
#include "daemon/experiments/benchmark.h"
#include "daemon/experiments/variant_engine.h"
#include "daemon/handlers/deployments.h"
#include "daemon/handlers/intents.h"
#include "daemon/handlers/jobs.h"
#include "platform/clock.h"

namespace sparkd::daemon {
namespace {

using namespace std::chrono_literals;

constexpr const char* kTunerFile = "benchmark_moe.py";
// A node that reboots brings its journal back. After this long, others do its shard again.
constexpr auto kLongestAbsence = 15min;

// Whether all that it will ever leave is here.
bool is_over(const v1::WorkloadStatus& job) {
  if (job.name().empty()) return true;
  const v1::RankResult& result = job.groups(0).ranks(0).result();
  return core::has_ended(job) && (result.collected() || !result.has_output_fault());
}

Result<> settle_shard(Workbench& bench, const std::string& name, const v1::WorkloadStatus& job) {
  const Harvest harvest = job.name().empty() ? Harvest() : bench.harvest(job);
  core::end_shard(*bench.experiment.mutable_tuning(), name, harvest.file("journal"),
                  harvest.outcome ? v1::Fault() : core::to_fault(harvest.outcome.error()));
  TRY(bench.save());
  return bench.clear(name);
}

class Tuner {
 public:
  explicit Tuner(Workbench& bench)
      : bench_(bench), controller_(bench.controller), tuning_(*bench.experiment.mutable_tuning()) {
    served_.set_label("checking the back end");
    *served_.mutable_bundle() = tuning_.bundle();
  }

  Result<> run() {
    launch_ = TRY(resolve_variant(controller_, served_)).launch;
    if (tuning_.digest().empty()) {
      if (!tuning_.skips_check() && tuning_.wanted().empty()) TRY(check());
      TRY(bench_.clear(core::engine_of(bench_.experiment)));
      if (tuning_.configs().empty()) TRY(plan());
      while (!core::is_timed(tuning_)) TRY(tend_shards());
      TRY(publish());
    }
    TRY(measure_variants(bench_));
    return check_what_was_read();
  }

 private:
  // Only the engine knows which kernels it takes for this model on this GPU.
  Result<> check() {
    TRY(bring_up(bench_, served_));
    Result<core::Strings> wanted;
    TRY(bench_.await(
        [&](const core::Cluster& /*cluster*/) {
          refresh_setup(controller_.state, served_);
          wanted = core::wanted_files({served_.setup().findings().begin(), served_.setup().findings().end()});
          return wanted.has_value();
        },
        5s));
    for (const std::string& name : TRY(wanted)) tuning_.add_wanted(name);
    return bench_.save();
  }

  Result<v1::Revision> job_on(const std::string& node_name, const std::string& shard) {
    platform::Tree files;
    if (tuning_.has_tuner()) files[kTunerFile].content = TRY(controller_.blobs.get(tuning_.tuner().digest()));
    if (!shard.empty()) files["shard.json"].content = shard;
    std::string command = fmt::format("python3 {}/tune.py --timeout {} {}", Workbench::kJobFolder,
                                      tuning_.config_timeout_s(), TRY(core::shape_arguments(launch_)));
    for (const std::string& name : tuning_.wanted()) command += " --wanted " + core::shell_quote(name);
    for (const uint32_t size : tuning_.asked_batch_sizes()) command += fmt::format(" --batch-size {}", size);
    v1::Launch launch = launch_;
    launch.clear_pinned_nodes();
    launch.add_pinned_nodes(node_name);
    launch.set_master_port(0);
    // The tuner makes up its own weights.
    for (v1::Model& model : *launch.mutable_models()) {
      model.clear_allow_patterns();
      for (const char* pattern : {"*.json", "*.py", "*.jinja"}) model.add_allow_patterns(pattern);
    }
    v1::Revision revision;
    *revision.mutable_launch() = TRY(bench_.equip(launch, files, command));
    return revision;
  }

  Result<> submit(const std::string& job, const v1::Revision& revision) {
    return with_state(controller_,
                      [&](State& /*state*/) { return store_job(controller_, job, revision, tuning_.pins()); })
        .map([](const v1::IntentReply& /*reply*/) {});
  }

  Result<> plan() {
    const std::string name = core::job_of(bench_.experiment, "tool");
    TRY(bench_.clear(name));
    std::string node;
    bench_.tell("waiting for an idle node");
    TRY(bench_.await([&](const core::Cluster& cluster) {
      const core::Strings idle = core::idle_nodes(cluster, bench_.experiment);
      if (!idle.empty()) node = cluster.node(idle.front()).node.name();
      return !idle.empty();
    }));
    bench_.tell("asking the tuner on " + node);
    TRY(submit(name, TRY(job_on(node, ""))));
    v1::WorkloadStatus job;
    v1::Outcome pins;
    TRY(bench_.await([&](const core::Cluster& cluster) {
      job = find_job(cluster, name);
      if (!job.name().empty())
        *pins.mutable_images() = core::find_group(cluster.workloads.at(name), v1::Group::TARGET)->outcome().images();
      return is_over(job);
    }));
    if (job.name().empty() || job.phase() == v1::Phase::STOPPED) return bench_.give_way();
    const Harvest harvest = bench_.harvest(job);
    TRY(harvest.outcome);
    tuning_.mutable_tuner()->set_digest(TRY(controller_.blobs.put(harvest.file(kTunerFile))));
    TRY(core::read_tuning_plan(harvest.file("plan.json"), tuning_));
    *tuning_.mutable_pins() = pins;
    TRY(bench_.save());
    return bench_.clear(name);
  }

  // Its shard is saved first, so that no job is ever without one.
  Result<> hand_out(v1::Tuning::Shard shard, const std::string& node_name) {
    shard.set_job(core::job_of(bench_.experiment, fmt::format("shard{}", tuning_.shards_begun() + 1)));
    const std::string request = core::begin_shard(tuning_, shard, node_name);
    TRY(bench_.save());
    const Result<> begun =
        job_on(node_name, request).and_then([&](const v1::Revision& it) { return submit(shard.job(), it); });
    if (begun) return {};
    core::end_shard(tuning_, shard.job(), "", core::to_fault(begun.error()));
    return bench_.save();
  }

  struct Chores {
    std::vector<std::pair<std::string, v1::WorkloadStatus>> ended;
    std::optional<v1::Tuning::Shard> shard;
    std::string node_name;
    bool stuck = false;  // Every idle node has been given up on.
  };

  bool is_given_up(const core::Cluster& cluster, const v1::Tuning::Shard& shard) {
    if (cluster.node(shard.node()).online) absent_since_.erase(shard.job());
    const auto now = platform::monotonic_time();
    return now - absent_since_.emplace(shard.job(), now).first->second > kLongestAbsence;
  }

  Chores find_chores(const core::Cluster& cluster) {
    Chores chores;
    core::Strings names;
    for (const v1::Tuning::Shard& shard : tuning_.shards()) {
      const v1::WorkloadStatus job = find_job(cluster, shard.job());
      if (is_over(job) || is_given_up(cluster, shard)) chores.ended.emplace_back(shard.job(), job);
      names.push_back(cluster.node(shard.node()).node.name() + (cluster.node(shard.node()).online ? "" : " (offline)"));
    }
    const core::Strings idle = core::idle_nodes(cluster, bench_.experiment);
    const auto free = std::ranges::find_if(idle, [&](const std::string& it) { return core::takes_shard(tuning_, it); });
    if (free != idle.end()) {
      chores.shard = core::next_shard(tuning_, *free, idle.size());
      chores.node_name = cluster.node(*free).node.name();
    }
    chores.stuck = names.empty() && !idle.empty() && free == idle.end();
    if (names.empty() && (chores.shard || chores.stuck)) return chores;
    controller_.experiments.activity =
        names.empty() ? "waiting for an idle node"
                      : fmt::format("{} on {}", tuning_.shards(0).final() ? "timing the best again" : "timing",
                                    core::join(names, ", "));
    return chores;
  }

  Result<> tend_shards() {
    Chores chores;
    TRY(bench_.await([&](const core::Cluster& cluster) {
      chores = find_chores(cluster);
      return !chores.ended.empty() || chores.shard || chores.stuck;
    }));
    for (const auto& [name, job] : chores.ended) {
      if (job.phase() == v1::Phase::STOPPED) return bench_.give_way();
      TRY(settle_shard(bench_, name, job));
    }
    if (!chores.ended.empty()) return {};
    if (chores.shard) return hand_out(*chores.shard, chores.node_name);
    const v1::Tuning::Worker& worst =
        *std::ranges::max_element(tuning_.workers(), {}, &v1::Tuning::Worker::barren_shards);
    Error error = core::to_error(worst.fault());
    error.cause = "no node gets any further: " + error.cause;
    error.place = worst.name();
    return Failure(error);
  }

  Result<> publish() {
    const std::string& name = tuning_.file_name();
    const std::string content = TRY(core::tuned_content(tuning_));
    TRY(core::check_tuned_file(name, content));
    v1::Blob file;
    file.set_name(name);
    file.set_digest(TRY(controller_.blobs.put(content)));
    Store& store = controller_.state.store();
    std::vector<v1::Blob> others = TRY(controller_.loop.call([&] { return store.tuned(); }));
    if (std::ranges::any_of(others,
                            [&](const v1::Blob& it) { return it.name() == name && it.digest() != file.digest(); }))
      tuning_.add_notes("it has replaced a file of the same name");
    std::erase_if(others, [&](const v1::Blob& it) { return it.name() == name; });
    TRY(controller_.loop.call([&] { return store.add_tuned({file}); }));
    core::finish_tuning(tuning_, file.digest());
    if (core::has_own_folder(launch_))
      tuning_.add_notes(
          "the recipe sets its own VLLM_TUNED_CONFIG_FOLDER, so its launches do not get the file; remove that, "
          "or put the file there from `sparkd tuned export`");
    for (v1::Variant& variant : *bench_.experiment.mutable_variants()) {
      *variant.mutable_bundle() = tuning_.bundle();
      variant.mutable_tuned()->set_insists(true);
      variant.mutable_tuned()->mutable_files()->Assign(others.begin(), others.end());
      others.push_back(file);
    }
    bench_.record(core::EventType::kTuned, "published " + name);
    return bench_.save();
  }

  Result<> check_what_was_read() {
    auto& variants = *bench_.experiment.mutable_variants();
    if (variants.empty() || !variants[1].has_setup()) return {};
    variants[0].clear_notes();
    if (core::has_read(variants[0].setup(), tuning_.file_name()))
      variants[0].add_notes("it has read a file of this name from the image or a mod, and not vLLM's defaults");
    if (core::has_read(variants[1].setup(), tuning_.file_name())) return {};
    return fail(fmt::format("the tuned engine's log does not say that it has read {}", tuning_.file_name()),
                "the file is published, but the benchmark may show nothing about it; check the recipe's MoE back end");
  }

  Workbench& bench_;
  Controller& controller_;
  v1::Tuning& tuning_;
  v1::Variant served_;
  v1::Launch launch_;
  std::map<std::string, std::chrono::milliseconds> absent_since_;  // By job.
};

}  // namespace

Result<> carry_out_tuning(Workbench& bench) {
  return Tuner(bench).run();
}

Result<> recall_shards(Workbench& bench) {
  const auto shards = bench.experiment.tuning().shards();
  for (const v1::Tuning::Shard& shard : shards) (void)stop_deployment(bench.controller, shard.job());
  for (const v1::Tuning::Shard& shard : shards) {
    v1::WorkloadStatus job;
    TRY(bench.await([&](const core::Cluster& cluster) {
      job = find_job(cluster, shard.job());
      return job.name().empty() || core::has_ended(job);
    }));
    TRY(settle_shard(bench, shard.job(), job));
  }
  return {};
}

}  // namespace sparkd::daemon
