#include "core/reconcile/image_jobs.h"

#include <bit>

#include "core/admission/node_memory.h"
#include "core/plan/images.h"
#include "core/plan/job.h"
#include "core/plan/variables.h"
#include "core/reconcile/placement.h"
#include "core/text/sizes.h"

namespace sparkd::core {
namespace {

// An idle Spark then runs 16, as spark-vllm-docker's script does.
constexpr uint64_t kBytesPerCompiler = 6 * kGiB;

uint64_t memory_for_build(const Cluster& cluster, const std::string& node, const std::string& name) {
  const std::optional<NodeMemory> room = node_memory(cluster, node, name, {});
  if (!room) return cluster.node(node).report.health().memory_available_bytes();
  return less_or_zero(room->available, room->floor + room->reserved_by_others);
}

// The most compilers count first. Then comes a node that neither builds nor serves, and then the one with the cache of
// this job's last build.
Result<std::string> choose_builder(const Cluster& cluster, const std::string& name, const v1::Launch& launch) {
  Strings ids = cluster.online_nodes();
  if (!launch.job().image().folder().empty()) {
    if (ids.empty() || !cluster.node(ids.front()).head)
      return fail("this source is built where it lies, and the head has no agent online", "see `sparkd status`");
    if (!launch.pinned_nodes().empty() && TRY(find_node(cluster, launch.pinned_nodes(0))) != ids.front())
      return bad_input("this source is built where it lies, on the head", "leave out --node");
    return ids.front();
  }
  if (!launch.pinned_nodes().empty()) return at("--node", find_node(cluster, launch.pinned_nodes(0)));
  std::erase_if(ids, [&](const std::string& id) {
    return cluster.node(id).node.drained() || cluster.node(id).outdated ||
           cluster.node(id).report.inventory().has_docker_fault();
  });
  if (ids.empty())
    return fail("no node is online and undrained, and has Docker and a current agent", "see `sparkd status`");
  const v1::Group* last = find_group(cluster.workload(name), v1::Group::TARGET);
  return std::ranges::min(ids, {}, [&](const std::string& id) {
    bool builds = false;
    bool serves = false;
    for (const auto& [other, workload] : cluster.workloads) {
      for (const v1::Group& group : workload.groups()) {
        if (occupies(group, id)) (new_image_of(group) != nullptr ? builds : serves) = true;
      }
    }
    return std::tuple(-int64_t{compilers_for(memory_for_build(cluster, id, name))}, builds, serves,
                      last == nullptr || !has(last->nodes(), id));
  });
}

}  // namespace

// The number is an argument of the build, and another one makes Docker's cache useless. So it is a power of two, which
// seldom changes.
uint32_t compilers_for(uint64_t free_bytes) {
  return std::bit_floor(std::clamp<uint64_t>(free_bytes / kBytesPerCompiler, 1, 16));
}

Result<Strings> place_image_job(const Cluster& cluster, const std::string& name, const v1::Bundle& bundle,
                                v1::Launch& launch) {
  v1::NewImage& image = *launch.mutable_job()->mutable_image();
  TRY(check_image_name(image.name()));
  if (contains(image.name(), "@"))
    return bad_input("a new image cannot be named by a digest", "write NAME or NAME:TAG");
  launch.clear_models();
  launch.clear_model_folder();
  launch.clear_prelude();
  if (image.baked()) {
    if (launch.sandbox().executor() == v1::LOCAL)
      return bad_input("the deployment runs without a container, so it has no image", "run it with --executor docker");
    if (launch.mods().empty() && launch.before().empty())
      return bad_input("the deployment has no mods and no hooks to bake in", "its image needs no baking");
    if (!launch.node_images().empty())
      return bad_input("the deployment's nodes run different images", "give it one, with --image");
    if (image.name() == launch.sandbox().image() || image.name() == launch.sandbox().image() + ":latest")
      return bad_input(image.name() + " is the image that the deployment starts from", "give another name with -t");
    return Strings();
  }
  const std::string node = TRY(choose_builder(cluster, name, launch));
  const uint64_t memory = memory_for_build(cluster, node, name);
  if (image.parallelism() == 0) image.set_parallelism(compilers_for(memory));
  launch.clear_pinned_nodes();
  launch.add_pinned_nodes(cluster.node(node).node.name());
  launch.mutable_sandbox()->set_gpus(v1::Sandbox::NONE);
  launch.mutable_sandbox()->set_working_dir(image.folder());
  set_variable(launch, make_variable("SPARKD_BUILD_JOBS", std::to_string(image.parallelism())));
  for (const v1::Blob& source : bundle.copies()) {
    v1::Step& step = *launch.add_before();
    step.set_kind(v1::Step::COPY);
    step.set_name("source");
    step.set_digest(source.digest());
  }
  if (memory >= image.parallelism() * kBytesPerCompiler) return Strings();
  return Strings{fmt::format("{} has {} to spare, and {} may take {}; if memory runs out, the guard ends the build",
                             launch.pinned_nodes(0), memory_text(memory),
                             count_of(image.parallelism(), "CUDA compiler"),
                             memory_text(image.parallelism() * kBytesPerCompiler))};
}

Strings nodes_for_image(const Cluster& cluster, const std::string& maker, const v1::NewImage& image) {
  Strings ids{maker};
  for (const std::string& id : image.stays() ? Strings() : cluster.online_nodes()) {
    const v1::Inventory& node = cluster.node(id).report.inventory();
    if (id != maker && !node.has_docker_fault() && !cluster.node(id).node.drained() &&
        node.architecture() == cluster.node(maker).report.inventory().architecture())
      ids.push_back(id);
  }
  return ids;
}

}  // namespace sparkd::core
