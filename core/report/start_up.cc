#include "core/report/start_up.h"

#include <fmt/core.h>

#include "core/model/startup.h"

namespace sparkd::core {
namespace {

std::string advice_on_imports(const v1::WorkloadStatus& workload) {
  const v1::Ledger& ledger = workload.last_start();
  if (!ledger.plain_reason().empty()) return "this was a plain start, since " + ledger.plain_reason();
  if (ledger.parked()) return "the engine was imported before its release, while any earlier revision served";
  if (workload.groups(0).has_standby()) return "a restart skips this, since a standby has imported the engine";
  if (ledger.fast()) return "`sparkd run` imports the next revision while this one serves, given 4 GiB of memory";
  return "a fast start imports the engine once; it needs `sparkd.fast_start` on, and no wrapper in Python";
}

std::string advice_on_weights(const v1::GroupStatus& group) {
  if (!group.loader().name().empty()) return "a smaller quantization or more nodes leave each rank less to read";
  return "another loader may be faster, such as vLLM's --load-format instanttensor, which needs 5 GiB to spare";
}

}  // namespace

v1::PhaseTimes::Entry slowest_phase(const v1::PhaseTimes& times) {
  const auto slowest = std::ranges::max_element(times.entries(), {}, &v1::PhaseTimes::Entry::ms);
  return slowest != times.entries().end() ? *slowest : v1::PhaseTimes::Entry();
}

std::string advice_on_start(const v1::WorkloadStatus& workload) {
  switch (slowest_phase(workload.last_start().whole()).phase()) {
    case v1::WAITING: return "it waited for earlier ranks to finish their requests and end, or for memory";
    case v1::FETCH:
    case v1::COPY: return "the nodes have the files now; `sparkd pull` gets a recipe's ahead of its first start";
    case v1::CONTAINER: return "Docker was slow to start the container; `sparkd doctor` checks the node";
    case v1::MODS: return "a restart reuses what the mods have done; an image that has it saves this for each revision";
    case v1::PROBE: return "the NCCL probe runs again only when the image, its settings or the links change";
    case v1::IMPORTS: return advice_on_imports(workload);
    case v1::RENDEZVOUS: return "the ranks waited for each other; compare their phases in `sparkd status --json`";
    case v1::WEIGHTS: return advice_on_weights(workload.groups(0));
    case v1::COMPILE: return "the result is cached, so a start with the same image, flags and variables is shorter";
    case v1::PROFILE: return "this runs the largest batch once, so a lower max_num_batched_tokens shortens it";
    case v1::AUTOTUNE:
      return "the engine keeps its results where that is safe; a smaller batch has fewer shapes to tune";
    case v1::GRAPHS: return "a lower max_num_seqs leaves fewer graphs to capture";
    case v1::UNRECORDED: return "the next start is measured phase by phase";
    default: return fmt::format("`sparkd logs {}` shows what the engine did then", workload.name());
  }
}

std::string describe(const v1::LoaderChoice& loader) {
  return fmt::format("{}, since {}", loader.name().empty() ? "the engine's own" : loader.name(), loader.reason());
}

std::string describe(const v1::Loader& loader) {
  return fmt::format(
      "chosen at the first start: {} if the engine's version is from {} and before {}, and {} of the model's files fit "
      "beside its weights",
      loader.name(), loader.versions().since(), loader.versions().before(), loader.files_in_memory());
}

}  // namespace sparkd::core
