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
#include "daemon/handlers/experiments.h"
#include "daemon/handlers/jobs.h"
#include "platform/clock.h"

namespace sparkd::daemon {
namespace {

using namespace std::chrono_literals;

constexpr const char* kTunerFile = "benchmark_moe.py";
// A node that reboots brings its journal back. After this long offline, other nodes do its shard again.
constexpr auto kOfflineTimeout = 15min;

// Returns whether the job has ended, and all the outputs that it will ever leave have been collected.
bool is_collected(const v1::WorkloadStatus& job) {
  if (job.name().empty()) return true;
  const v1::RankResult& result = job.groups(0).ranks(0).result();
  return core::has_ended(job) && (result.collected() || !result.has_output_fault());
}

Result<> finish_shard(ExperimentContext& context, const std::string& name, const v1::WorkloadStatus& job) {
  const JobOutput output = job.name().empty() ? JobOutput() : context.read_output(job);
  core::end_shard(*context.experiment.mutable_tuning(), name, output.file("journal"),
                  output.outcome ? v1::Fault() : core::to_fault(output.outcome.error()));
  TRY(context.save());
  return context.remove_workload(name);
}

class Tuner {
 public:
  explicit Tuner(ExperimentContext& context) : context_(context), tuning_(*context.experiment.mutable_tuning()) {
    served_.set_label("checking the back end");
    *served_.mutable_bundle() = tuning_.bundle();
  }

  Result<> run() {
    launch_ = TRY(resolve_variant(context_.control, context_.blobs, served_)).launch;
    if (tuning_.digest().empty()) {
      if (!tuning_.skips_check() && tuning_.wanted().empty()) TRY(check());
      TRY(context_.remove_workload(core::engine_of(context_.experiment)));
      if (tuning_.configs().empty()) TRY(plan());
      while (!core::is_timed(tuning_)) TRY(advance_shards());
      TRY(publish());
    }
    TRY(measure_variants(context_));
    return check_what_was_read();
  }

 private:
  // Only the engine knows which kernels it takes for this model on this GPU.
  Result<> check() {
    TRY(start_variant(context_, served_));
    const auto find_wanted = [&](State& state) {
      refresh_setup(state, served_);
      return core::wanted_files({served_.setup().findings().begin(), served_.setup().findings().end()});
    };
    Result<core::Strings> wanted = context_.control.call(find_wanted);
    for (int tries = 0; !wanted && tries < 5; ++tries) {  // The log may be a moment behind.
      TRY(context_.pause());
      wanted = context_.control.call(find_wanted);
    }
    for (const std::string& name : TRY(wanted)) tuning_.add_wanted(name);
    return context_.save();
  }

  Result<v1::Revision> job_on(const std::string& node_name, const std::string& shard) {
    platform::Tree files;
    if (tuning_.has_tuner()) files[kTunerFile].content = TRY(context_.blobs.get(tuning_.tuner().digest()));
    if (!shard.empty()) files["shard.json"].content = shard;
    std::string command = fmt::format("python3 {}/tune.py --timeout {} {}", kJobFolder, tuning_.config_timeout_s(),
                                      TRY(core::shape_arguments(launch_)));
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
    const std::string scripts = TRY(context_.store_scripts(files));
    *revision.mutable_launch() = TRY(script_job(launch, scripts, command));
    return revision;
  }

  Result<> submit(const std::string& job, const v1::Revision& revision) {
    TRY(context_.control.change(store_job, job, revision, tuning_.pins()));
    return {};
  }

  Result<> plan() {
    const std::string name = core::job_of(context_.experiment, "tool");
    TRY(context_.remove_workload(name));
    std::string node;
    context_.set_activity("waiting for an idle node");
    TRY(context_.await([&](const core::Cluster& cluster) {
      const core::Strings idle = core::idle_nodes(cluster, context_.experiment);
      if (!idle.empty()) node = cluster.node(idle.front()).node.name();
      return !idle.empty();
    }));
    context_.set_activity("asking the tuner on " + node);
    TRY(submit(name, TRY(job_on(node, ""))));
    v1::WorkloadStatus job;
    v1::Outcome pins;
    TRY(context_.await([&](const core::Cluster& cluster) {
      job = find_job(cluster, name);
      if (!job.name().empty())
        *pins.mutable_images() = core::find_group(cluster.workloads.at(name), v1::Group::TARGET)->outcome().images();
      return is_collected(job);
    }));
    if (job.name().empty() || job.phase() == v1::Phase::STOPPED) return context_.stop_by_user();
    const JobOutput output = context_.read_output(job);
    TRY(output.outcome);
    tuning_.mutable_tuner()->set_digest(TRY(context_.blobs.put(output.file(kTunerFile))));
    TRY(core::read_tuning_plan(output.file("plan.json"), tuning_));
    *tuning_.mutable_pins() = pins;
    TRY(context_.save());
    return context_.remove_workload(name);
  }

  // The shard is saved before its job starts, so that no job is ever without one.
  Result<> start_shard(v1::Tuning::Shard shard, const std::string& node_name) {
    shard.set_job(core::job_of(context_.experiment, fmt::format("shard{}", tuning_.shards_begun() + 1)));
    const std::string request = core::begin_shard(tuning_, shard, node_name);
    TRY(context_.save());
    const Result<> begun =
        job_on(node_name, request).and_then([&](const v1::Revision& it) { return submit(shard.job(), it); });
    if (begun) return {};
    core::end_shard(tuning_, shard.job(), "", core::to_fault(begun.error()));
    return context_.save();
  }

  struct ShardWork {
    std::vector<std::pair<std::string, v1::WorkloadStatus>> ended;
    std::optional<v1::Tuning::Shard> shard;
    std::string node_name;
    bool stuck = false;  // Every idle node has been given up on.
  };

  bool is_lost(const core::Cluster& cluster, const v1::Tuning::Shard& shard) {
    if (cluster.node(shard.node()).online) offline_since_.erase(shard.job());
    const auto now = platform::monotonic_time();
    return now - offline_since_.emplace(shard.job(), now).first->second > kOfflineTimeout;
  }

  ShardWork find_shard_work(const core::Cluster& cluster) {
    ShardWork work;
    core::Strings names;
    for (const v1::Tuning::Shard& shard : tuning_.shards()) {
      const v1::WorkloadStatus job = find_job(cluster, shard.job());
      if (is_collected(job) || is_lost(cluster, shard)) work.ended.emplace_back(shard.job(), job);
      names.push_back(cluster.node(shard.node()).node.name() + (cluster.node(shard.node()).online ? "" : " (offline)"));
    }
    const core::Strings idle = core::idle_nodes(cluster, context_.experiment);
    const auto free = std::ranges::find_if(idle, [&](const std::string& it) { return core::takes_shard(tuning_, it); });
    if (free != idle.end()) {
      work.shard = core::next_shard(tuning_, *free, idle.size());
      work.node_name = cluster.node(*free).node.name();
    }
    work.stuck = names.empty() && !idle.empty() && free == idle.end();
    if (names.empty() && (work.shard || work.stuck)) return work;
    context_.set_activity(names.empty()
                              ? "waiting for an idle node"
                              : fmt::format("{} on {}", tuning_.shards(0).final() ? "timing the best again" : "timing",
                                            core::join(names, ", ")));
    return work;
  }

  Result<> advance_shards() {
    ShardWork work;
    TRY(context_.await([&](const core::Cluster& cluster) {
      work = find_shard_work(cluster);
      return !work.ended.empty() || work.shard || work.stuck;
    }));
    for (const auto& [name, job] : work.ended) {
      if (job.phase() == v1::Phase::STOPPED) return context_.stop_by_user();
      TRY(finish_shard(context_, name, job));
    }
    if (!work.ended.empty()) return {};
    if (work.shard) return start_shard(*work.shard, work.node_name);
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
    file.set_digest(TRY(context_.blobs.put(content)));
    std::vector<v1::Blob> others = TRY(context_.control.call([&](State& state) { return state.store().tuned(); }));
    if (std::ranges::any_of(others,
                            [&](const v1::Blob& it) { return it.name() == name && it.digest() != file.digest(); }))
      tuning_.add_notes("it has replaced a file of the same name");
    std::erase_if(others, [&](const v1::Blob& it) { return it.name() == name; });
    TRY(context_.control.call([&](State& state) { return state.store().add_tuned({file}); }));
    core::finish_tuning(tuning_, file.digest());
    if (core::has_own_folder(launch_))
      tuning_.add_notes(
          "the recipe sets its own VLLM_TUNED_CONFIG_FOLDER, so its launches do not get the file; remove that, "
          "or put the file there from `sparkd tuned export`");
    for (v1::Variant& variant : *context_.experiment.mutable_variants()) {
      *variant.mutable_bundle() = tuning_.bundle();
      variant.mutable_tuned()->set_insists(true);
      variant.mutable_tuned()->mutable_files()->Assign(others.begin(), others.end());
      others.push_back(file);
    }
    context_.record(core::EventType::kTuned, "published " + name);
    return context_.save();
  }

  Result<> check_what_was_read() {
    auto& variants = *context_.experiment.mutable_variants();
    if (variants.empty() || !variants[1].has_setup()) return {};
    variants[0].clear_notes();
    if (core::has_read(variants[0].setup(), tuning_.file_name()))
      variants[0].add_notes("it has read a file of this name from the image or a mod, and not vLLM's defaults");
    if (core::has_read(variants[1].setup(), tuning_.file_name())) return {};
    return fail(fmt::format("the tuned engine's log does not say that it has read {}", tuning_.file_name()),
                "the file is published, but the benchmark may show nothing about it; check the recipe's MoE back end");
  }

  ExperimentContext& context_;
  v1::Tuning& tuning_;
  v1::Variant served_;
  v1::Launch launch_;
  std::map<std::string, std::chrono::milliseconds> offline_since_;  // The key is a shard's job.
};

}  // namespace

Result<> run_tuning(ExperimentContext& context) {
  return Tuner(context).run();
}

Result<> stop_shards(ExperimentContext& context) {
  const auto shards = context.experiment.tuning().shards();
  for (const v1::Tuning::Shard& shard : shards) (void)context.control.change(stop_deployment, shard.job(), false);
  for (const v1::Tuning::Shard& shard : shards) {
    v1::WorkloadStatus job;
    TRY(context.await([&](const core::Cluster& cluster) {
      job = find_job(cluster, shard.job());
      return job.name().empty() || core::has_ended(job);
    }));
    TRY(finish_shard(context, shard.job(), job));
  }
  return {};
}

}  // namespace sparkd::daemon
