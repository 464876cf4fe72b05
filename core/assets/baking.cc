#include "core/assets/baking.h"

#include <fmt/format.h>
#include <re2/re2.h>

#include "core/text/text.h"

namespace sparkd::core {
namespace {

// Returns the code that runs while the step does, without comment lines. Other files, such as patches of the engine,
// name all sorts of things.
std::string scripts_of(const v1::Step& step, const StepFiles& files) {
  static const RE2 comment(R"((?m)^[ \t]*#.*)", RE2::Latin1);
  std::string scripts = step.text();
  if (step.kind() != v1::Step::MOD) return scripts;
  for (const auto& [path, content] : files) scripts += path.ends_with(".sh") ? "\n" + content : "";
  for (const auto& [path, content] : files) {
    const std::string name = RE2::QuoteMeta(split(path, '/').back());
    if (path.ends_with(".py") &&
        RE2::PartialMatch(scripts, RE2(fmt::format(R"((?im)(python[\w.}}"]* .*|^\s*\./){})", name), RE2::Latin1)))
      scripts += "\n" + content;
  }
  RE2::GlobalReplace(&scripts, comment, "");
  return scripts;
}

bool names(const std::string& scripts, const std::string& word) {
  return RE2::PartialMatch(scripts, RE2(fmt::format(R"((?:^|[^\w/]){}(?:\W|$))", RE2::QuoteMeta(word)), RE2::Latin1));
}

}  // namespace

StepTraits describe_step(const v1::Step& step, const StepFiles& files, const v1::RankSpec& spec) {
  static const RE2 outside(
      R"((HF_HOME|HF_HUB_CACHE|hf download|huggingface-cli|(?:snapshot|hf_hub)_download|SPARKD_MODEL_\w+|SPARKD_DIR|)"
      R"(SPARKRUN_\w+|cache/(?:huggingface|runtime|vllm|flashinfer|sglang|tensorrt_llm)|\.triton|/dev/shm|/proc/sys|)"
      R"(\$\{?PPID))",
      RE2::Latin1);
  StepTraits traits{fmt::format("{} {} {} {}", static_cast<int>(step.kind()), step.digest(), step.name(), step.text())};
  const std::string scripts = scripts_of(step, files);
  std::string values;
  for (const v1::Variable& it : spec.env()) {
    if (has(spec.recipe_variables(), it.name()) && names(scripts, it.name()))
      values += fmt::format("\n{}={}", it.name(), it.value());
  }
  traits.key += values;
  RE2::PartialMatch(scripts + values, outside, &traits.outside);
  for (const v1::Mount& mount : spec.sandbox().mounts()) {
    if (names(scripts + values, mount.target())) traits.outside = mount.target();
  }
  return traits;
}

}  // namespace sparkd::core
