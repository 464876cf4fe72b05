#include "agent/rank/baked_steps.h"

#include "core/assets/baking.h"
#include "platform/archive.h"
#include "platform/crypto.h"

namespace sparkd::agent {
namespace {

// The keys are hashed, as an image's label has them.
Result<std::vector<core::StepTraits>> describe_steps(const TaskContext& context) {
  std::vector<core::StepTraits> all;
  for (const v1::Step& step : context.instance.spec.steps()) {
    core::StepFiles files;
    if (step.kind() == v1::Step::MOD) {
      platform::Tree tree = TRY(platform::unpack(TRY(context.fetch(step.digest()))));
      for (auto& [path, entry] : tree) files[path] = std::move(entry.content);
    }
    core::StepTraits& traits = all.emplace_back(core::describe_step(step, files, context.instance.spec));
    traits.key = platform::sha256_hex(traits.key).substr(0, 24);
  }
  return all;
}

Result<core::Strings> steps_in(const TaskContext& context, const std::string& image) {
  return TRY(context.node.runtime.containers->images().find(image)).value_or(Image()).baked_steps;
}

}  // namespace

Result<std::optional<std::set<int>>> choose_steps(const TaskContext& context, const std::string& image,
                                                  const Activity& warn) {
  const v1::RankSpec& spec = context.instance.spec;
  if (spec.sandbox().executor() == v1::LOCAL) return std::nullopt;
  const core::Strings baked = TRY(steps_in(context, image));
  if (baked.empty() && !spec.new_image().baked()) return std::nullopt;
  std::set<int> chosen;
  std::set<std::string> unclaimed(baked.begin(), baked.end());
  for (int number = 0; const core::StepTraits& step : TRY(describe_steps(context))) {
    const bool left_out = spec.new_image().baked() && !step.outside.empty();
    if (left_out)
      warn(fmt::format("{} is not baked in, since it uses {}; each start still runs it", spec.steps(number).name(),
                       step.outside));
    if (!left_out && !core::has(baked, step.key)) chosen.insert(number);
    unclaimed.erase(step.key);
    ++number;
  }
  if (!unclaimed.empty() && (!spec.finite() || !spec.steps().empty()))
    warn(
        fmt::format("{} has {} baked in that the recipe has changed or dropped; run the recipe on its own image, and "
                    "`sparkd image bake` again",
                    spec.sandbox().image(), core::count_of(unclaimed.size(), "mod")));
  return chosen;
}

Result<> bake_image(const TaskContext& context, const Activity& warn) {
  const v1::RankSpec& spec = context.instance.spec;
  const std::set<int> resident = context.instance.control_dir().progress().resident;
  core::Strings keys = TRY(steps_in(context, TRY(context.executor.image_of(context.instance)).id()));
  for (int number = 0; const core::StepTraits& step : TRY(describe_steps(context))) {
    if (resident.contains(number)) {
      warn(spec.steps(number).name() + " leaves a process behind, so each start still runs it");
    } else if (step.outside.empty() && !core::has(keys, step.key)) {
      keys.push_back(step.key);
    }
    ++number;
  }
  return context.executor.commit(context.instance, keys, context.stop);
}

}  // namespace sparkd::agent
