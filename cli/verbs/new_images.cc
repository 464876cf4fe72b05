#include "cli/verbs/new_images.h"

#include "cli/input/prompt.h"
#include "cli/progress/jobs.h"
#include "cli/progress/transfers.h"
#include "cli/progress/waiting.h"
#include "cli/sources/build_source.h"
#include "cli/verbs/verbs.h"
#include "core/model/fault.h"
#include "core/model/names.h"
#include "core/plan/images.h"

namespace sparkd::cli {
namespace {

struct NewImageOptions : JsonOptions {
  Flag no_copy = flag("--no-copy", "Leave the image on its node until a start needs it on another");
  Flag detach = detach_flag();
};

struct BuildImageOptions : NewImageOptions {
  Text source = required("SOURCE",
                         "A folder with a Dockerfile or a build-and-copy.sh, a git URL as URL[#REF[:FOLDER]], or a "
                         "recipe with `build_args`");
  Text tag = text("--tag,-t", "NAME", "The image's name (default for a recipe: its `container`)");
  Text dockerfile = text("--file,-f", "FILE", "Build this Dockerfile of the folder");
  List arguments = repeatable("--build-arg", "NAME=VALUE", "Set an ARG of the Dockerfile; repeatable");
  Number compilers =
      number("--build-jobs,-j", "N", {1, 1024}, "Run so many compilers at once (default: as the free memory allows)");
  Text node = text("--node", "NAME", "Build on this node (default: one with the most room)");
  Flag trust = flag("--trust", "Build from a URL or an untrusted registry without asking");
};

struct BakeImageOptions : NewImageOptions {
  Text name = deployment_name();
  Text tag = text("--tag,-t", "NAME", "The image's name (default: the deployment's, with -baked)");
};

// Returns the job once it has succeeded and its image has been copied, or at once with `detach`.
Result<v1::WorkloadStatus> make_image(const Client& client, v1::JobRequest request, bool detach, bool json) {
  const v1::NewImage& image = request.job().image();
  TRY(at("-t", core::check_image_name(image.name())));
  const std::string name = core::name_from(fmt::format("{}-{:.100}", image.baked() ? "bake" : "build", image.name()));
  request.mutable_run()->set_name(name);
  request.set_node_count(1);
  const v1::IntentReply intent = TRY(client.call(&Api::RunJob, request));
  for (const std::string& warning : intent.warnings()) warn(warning);
  v1::WorkloadStatus job = TRY(find_job(TRY(client.status()), name));
  note(fmt::format("The job {0} runs on {1}. `sparkd job logs -f {0}` follows it, and `sparkd job stop {0}` ends it.",
                   name, job.groups(0).ranks(0).node()));
  if (detach) return job;
  job = TRY(await_job(client, name, json ? Show::kProgress : Show::kOutput));
  if (job.phase() != v1::Phase::SUCCEEDED) return job;
  for (const std::string& warning : job.groups(0).ranks(0).result().image_warnings()) warn(warning);
  return job;
}

Result<> outcome_of(const v1::WorkloadStatus& job, bool json) {
  if (job.phase() != v1::Phase::FAILED && job.phase() != v1::Phase::STOPPED) return {};
  if (!job.has_fault()) return fail(job.name() + " was stopped", "run it again");
  Error error = core::to_error(job.fault());
  error.kind = Error::Kind::kFailed;
  if (!json && job.groups(0).ranks(0).result().has_exit_status()) error.output.clear();  // The log has been shown.
  return Failure(error);
}

Result<> report_image(const v1::WorkloadStatus& job, const NewImageOptions& options) {
  if (options.json) print_json_job(job, "");
  TRY(outcome_of(job, options.json));
  const auto& nodes = job.groups(0).ranks(0).result().image_nodes();
  if (!options.detach && nodes.empty())
    return fail(fmt::format("no node has {}", job.new_image().name()), "read `sparkd job logs " + job.name() + "`");
  if (options.json) return {};
  print(options.detach ? job.name()
                       : fmt::format("{} is ready on {}.", job.new_image().name(),
                                     core::join({nodes.begin(), nodes.end()}, ", ")));
  return {};
}

Result<> build_image(const BuildImageOptions& options) {
  LoadedBuild loaded = TRY(load_build({options.source, options.tag, options.dockerfile, options.arguments, options.rest,
                                       options.compilers, options.trust}));
  loaded.request.mutable_job()->mutable_image()->set_stays(options.no_copy);
  if (!options.node.empty()) loaded.request.mutable_run()->mutable_bundle()->mutable_options()->add_nodes(options.node);
  const Client client = TRY(find_controller(LocalCluster::kCreate));
  TRY(client.put_blobs(loaded.blobs));
  return report_image(TRY(make_image(client, loaded.request, options.detach, options.json)), options);
}

Result<> bake_image(const BakeImageOptions& options) {
  v1::JobRequest request;
  request.set_deployment(options.name);
  request.mutable_job()->set_command("true");
  v1::NewImage& image = *request.mutable_job()->mutable_image();
  image.set_name(options.tag.empty() ? core::lower(options.name) + "-baked" : options.tag);
  image.set_baked(true);
  image.set_stays(options.no_copy);
  const Client client = TRY(find_controller(LocalCluster::kResume));
  TRY(report_image(TRY(make_image(client, request, options.detach, options.json)), options));
  note(fmt::format("`sparkd set {0} --image {1}` starts {0} from it, as does `run` with that --image.", options.name,
                   image.name()));
  return {};
}

}  // namespace

Result<> offer_build(const Client& client, const LoadedBundle& recipe, bool agreed, bool trust, bool json) {
  if (!core::needs_a_build(recipe.resolved.build_arguments) || (!agreed && (json || !has_terminal()))) return {};
  const std::string& image = recipe.resolved.launch.sandbox().image();
  v1::MaintainAssetsRequest listing;
  listing.mutable_order()->set_images(true);
  const v1::ClusterProgress listed = TRY(follow_maintenance(client, listing));
  for (const v1::NodeProgress& node : listed.nodes()) {
    for (const v1::Item& item : node.items()) {
      const core::Strings tags = core::words_of(item.name());
      if (core::has(tags, image) || core::has(tags, image + ":latest")) return {};
    }
  }
  if (!agreed && !confirm(fmt::format("No node has {}. Build it from source now? That may take an hour.", image)))
    return {};
  const LoadedBuild loaded = TRY(load_build({.trust = trust}, &recipe));
  TRY(client.put_blobs(loaded.blobs));
  return outcome_of(TRY(make_image(client, loaded.request, false, json)), json);
}

Verb image_build_verb() {
  return {"build", "Build an image on a node with room, and copy it to the others", build_image,
          "What follows -- goes to build-and-copy.sh, or else to `docker build`.\n"
          "The build is a job: Ctrl-C detaches. If memory runs out, the guard ends it before any engine.",
          Rest::kCommand};
}

Verb image_bake_verb() {
  return {"bake", "Make an image from a deployment's image and its mods", bake_image,
          "A start from that image skips the mods that it has, and so needs no internet for them.\n"
          "The deployment itself is left alone."};
}

}  // namespace sparkd::cli
