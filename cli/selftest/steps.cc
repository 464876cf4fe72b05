#include "cli/selftest/steps.h"

#include "cli/output/terminal.h"
#include "cli/progress/transfers.h"
#include "cli/selftest/workload.h"
#include "core/fabric/drawing.h"
#include "core/fabric/network.h"
#include "core/gateway/api.h"
#include "core/model/fault.h"
#include "platform/clock.h"

namespace sparkd::cli {
namespace {

using core::finished_step;
using core::skipped_step;

// The shares of a node's memory that a step leaves room for. On a Spark they are about 3.6 and 12 GiB.
constexpr double kJobShare = 0.03;
constexpr double kModelShare = 0.1;

class Selftest {
 public:
  Selftest(const Client& client, const SelftestSetup& setup)
      : client_(client), setup_(setup), workload_(client, setup.loaded) {}

  core::SelftestSteps run() {
    attempt("doctor", "Checking the nodes.", &Selftest::check_nodes_and_nvml);
    attempt("gpu", "Looking for the GPUs inside containers.", &Selftest::check_gpus);
    attempt("rdma", "Measuring the links.", &Selftest::check_links);
    attempt("nccl", "Running the NCCL probe.", &Selftest::check_nccl);
    attempt("model", "Starting a small model.", &Selftest::check_model);
    attempt("gateway", "Asking it through the gateway.", &Selftest::check_gateway);
    attempt("recovery", "Killing one of its ranks.", &Selftest::check_recovery);
    note("Cleaning up.");
    steps_.push_back(finished_step("cleanup", "", clean_up()));
    return steps_;
  }

 private:
  // A part adds its own steps. If it returns an error instead, that is its step.
  void attempt(const char* id, const char* news, Result<> (Selftest::*part)()) {
    if (workload_.interrupted()) return steps_.push_back(skipped_step(id, "", "the self-test was interrupted"));
    id_ = id;
    news_ = news;
    if (const Result<> done = (this->*part)(); !done) steps_.push_back(finished_step(id, "", Failure(done.error())));
  }

  Result<> skip(const std::string& reason) {
    steps_.push_back(skipped_step(id_, "", reason));
    return {};
  }

  Result<> pass(const core::Strings& nodes, const std::string& detail) {
    steps_.push_back(finished_step(id_, core::join(nodes, ", "), detail));
    return {};
  }

  Result<std::string> obstacle_on(const core::Strings& nodes, double share) const {
    if (!setup_.obstacle.empty()) return setup_.obstacle;
    return core::lack_of_room(TRY(client_.status()), nodes, share);
  }

  Result<> check_nodes_and_nvml() {
    note(news_);
    examination_ = TRY(client_.call(&Api::Examine));
    steps_.push_back(core::judge_checks(examination_));
    const v1::ClusterStatus status = TRY(client_.status());
    for (const v1::NodeStatus& node : status.nodes()) {
      if (!node.online()) continue;
      steps_.push_back(core::judge_nvml(node));
      online_.push_back(node.name());
      if (node.inventory().gpus() > 0 && !node.drained()) with_gpu_.push_back(node.name());
      has_rdma_ = has_rdma_ || std::ranges::any_of(node.inventory().interfaces(), &v1::Interface::rdma_active);
    }
    return {};
  }

  Result<> check_gpus() {
    if (with_gpu_.empty()) return skip("no node has an NVIDIA GPU");
    if (const std::string lack = TRY(obstacle_on(with_gpu_, kJobShare)); !lack.empty()) return skip(lack);
    note(news_);
    v1::Job job;
    job.set_command("nvidia-smi --query-gpu=name --format=csv,noheader");
    job.set_timeout_s(60);
    // One node at a time, since a rank that fails ends the others.
    for (const std::string& node : with_gpu_) {
      const auto name_of_gpu = [&](const v1::WorkloadStatus& ended) -> Result<std::string> {
        if (ended.has_fault()) return Failure(core::to_error(ended.fault()));
        const core::Strings lines = TRY(workload_.log_of(0));
        if (lines.empty()) return fail("nvidia-smi lists no GPU", "run `sparkd doctor`");
        return "a container sees the " + lines.back();
      };
      if (!workload_.interrupted())
        steps_.push_back(finished_step(id_, node, workload_.run_job(job, {node}).and_then(name_of_gpu)));
    }
    return {};
  }

  Result<> check_links() {
    if (online_.size() < 2) return skip("it takes two nodes");
    const std::optional<v1::SelftestStep> unusable = core::judge_cabling(examination_);
    if (unusable) steps_.push_back(*unusable);
    if (!has_rdma_) return unusable ? Result<>() : skip("no node has an RDMA link");
    note(news_);
    const Result<> tested = client_.stream(&Api::TestLinks, {}, [&](const v1::LinkResult& result) {
      steps_.push_back(core::judge_link(result));
      return !workload_.interrupted();
    });
    return unusable ? Result<>() : tested;  // It may have been the only link.
  }

  Result<> check_nccl() {
    if (with_gpu_.size() < 2) return skip("it takes two nodes with a GPU");
    core::Hosts hosts = core::hosts_in_rank_order(TRY(client_.status()));
    std::erase_if(hosts, [&](const core::Host& it) { return !core::has(with_gpu_, it.name); });
    const core::Strings nodes = core::spanned_nodes(hosts);
    if (const std::string lack = TRY(obstacle_on(nodes, kJobShare)); !lack.empty()) return skip(lack);
    note(news_);
    v1::Job job;
    job.set_nccl_probe(true);
    const v1::WorkloadStatus ended = TRY(workload_.run_job(job, nodes));
    if (!ended.groups(0).probe().has_result())
      return ended.has_fault() ? Failure(core::to_error(ended.fault()))
                               : fail("it was stopped", "run the self-test again");
    steps_.push_back(core::judge_nccl(ended.groups(0).probe()));
    return {};
  }

  Result<> check_model() {
    if (setup_.is_shipped_recipe && with_gpu_.empty())
      return skip("no node has an NVIDIA GPU; name a recipe that runs without one");
    TRY(workload_.remove());
    nodes_ =
        TRY(workload_.choose_nodes(setup_.is_shipped_recipe && with_gpu_ != online_ ? with_gpu_ : core::Strings()));
    if (const std::string lack = TRY(obstacle_on(nodes_, kModelShare)); !lack.empty()) return skip(lack);
    note(news_);
    lacking_model_ = TRY(nodes_without_model());
    serving_ = TRY(workload_.serve(nodes_));
    return pass(nodes_, fmt::format("{} at TP={} was ready after {}", serving_->model(), nodes_.size(),
                                    duration_text(serving_->last_start_seconds())));
  }

  Result<std::string> ask() {
    std::string answer = TRY(workload_.chat("What is the capital of France?"));
    if (answer.empty() || (setup_.is_shipped_recipe && !core::contains(answer, "Paris")))
      return fail(fmt::format("asked for the capital of France, the model answered \"{}\"", answer),
                  "try another image with --image");
    return answer;
  }

  Result<> check_gateway() {
    const std::string trouble = TRY(client_.gateway()).error();
    if (trouble == core::kGatewayIsOff) return skip(trouble);
    if (!trouble.empty()) return fail("there is no gateway: " + trouble, "run `sudo sparkd init --gateway ADDR:PORT`");
    if (!serving_) return skip("it needs the model");
    note(news_);
    return pass({}, fmt::format("the model answered \"{:.40}\"", TRY(ask())));
  }

  Result<> check_recovery() {
    if (!serving_) return skip("it needs the model");
    if (const std::string lack = TRY(obstacle_on(nodes_, 0)); !lack.empty()) return skip(lack);
    note(news_);
    const auto began = platform::monotonic_time();
    TRY(workload_.crash_and_await_restart(*serving_));
    const std::chrono::duration<double> took = platform::monotonic_time() - began;
    return pass({nodes_.back()},
                "its rank was killed, and the model served again after " + duration_text(took.count()));
  }

  v1::MaintainAssetsRequest about_model(v1::MaintenanceRequest::Action action, const core::Strings& nodes) const {
    v1::MaintainAssetsRequest request;
    request.mutable_order()->set_action(action);
    request.mutable_order()->add_names(setup_.loaded.resolved.launch.models(0).repository());
    request.mutable_nodes()->Assign(nodes.begin(), nodes.end());
    return request;
  }

  // Any node may be the one that downloads it. A model that the owner has named is the owner's to delete.
  Result<core::Strings> nodes_without_model() const {
    core::Strings nodes;
    if (!setup_.is_shipped_recipe || setup_.loaded.resolved.launch.models().empty()) return nodes;
    const v1::ClusterProgress listed =
        TRY(follow_maintenance(client_, about_model(v1::MaintenanceRequest::LIST, online_)));
    for (const v1::NodeProgress& node : listed.nodes()) {
      if (node.done() && !node.has_fault() && node.items().empty()) nodes.push_back(node.node());
    }
    return nodes;
  }

  Result<std::string> clean_up() {
    TRY(workload_.remove());
    if (lacking_model_.empty()) return "nothing of the self-test runs";
    const v1::MaintainAssetsRequest request = about_model(v1::MaintenanceRequest::REMOVE, lacking_model_);
    TRY(check_nodes(TRY(follow_maintenance(TRY(client_.reconnect()), request))));
    return "nothing of the self-test runs, and the model that it fetched is deleted";
  }

  const Client& client_;
  const SelftestSetup& setup_;
  TestWorkload workload_;
  core::SelftestSteps steps_;
  const char* id_ = "";    // These two are of the part that runs.
  const char* news_ = "";  // It is shown unless the part is skipped.
  v1::Examination examination_;
  core::Strings online_;
  core::Strings with_gpu_;
  bool has_rdma_ = false;
  core::Strings nodes_;  // The model's.
  core::Strings lacking_model_;
  std::optional<v1::WorkloadStatus> serving_;
};

}  // namespace

core::SelftestSteps run_selftest(const Client& client, const SelftestSetup& setup) {
  return Selftest(client, setup).run();
}

}  // namespace sparkd::cli
