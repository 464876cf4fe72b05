#include "core/experiments/tuning_target.h"

#include "core/engine/registry.h"
#include "core/experiments/experiment.h"
#include "core/plan/hooks.h"
#include "core/plan/variables.h"
#include "core/shell/scan.h"

namespace sparkd::core {
namespace {

constexpr const char* kOnlyTriton = "only Triton's MoE kernels read tuned files";
constexpr const char* kTryTriton =
    "see whether Triton is faster at all: `sparkd bench RECIPE --sweep moe_backend=auto,triton`";

// Returns the word's shell text, so that its variables are expanded where the job runs.
std::string as_written(const Command& command, const Word& word) {
  if (word.literal) return shell_path(word.value);
  return command.text().substr(word.span.begin, word.span.end - word.span.begin);
}

}  // namespace

Result<> check_tunable(const v1::Launch& launch) {
  if (!launch.engine().starts_with("vllm"))
    return bad_input(fmt::format("the recipe's engine is {}, and the tuner is vLLM's", engine_name(launch)),
                     "tune a vLLM recipe of the model; `sparkd tuned export` writes SGLang's layout too");
  const Command command = TRY(vllm().parse(launch.command()));
  // A draft model may have a back end of its own.
  if (const std::optional<Word> backend = command.value(vllm().flag_for("moe_backend"));
      backend && backend->literal && lower(backend->value) != "auto" && !contains(lower(launch.command()), "triton"))
    return bad_input(fmt::format("the recipe has --moe-backend {}, and {}", backend->value, kOnlyTriton), kTryTriton);
  for (const v1::Variable& variable : launch.env()) {
    if (variable.name() == "VLLM_BATCH_INVARIANT" && to_integer(variable.value()).value_or(0) != 0)
      return bad_input("with VLLM_BATCH_INVARIANT, vLLM reads no tuned file", "pass -e VLLM_BATCH_INVARIANT=0");
  }
  return shape_arguments(launch).map([](const std::string& /*text*/) {});
}

Result<Strings> wanted_files(const std::vector<v1::Finding>& findings) {
  Strings names;
  std::string backend;
  for (const v1::Finding& finding : findings) {
    const std::string name = finding.value().substr(0, finding.value().find(' '));
    if (finding.subject() == kTunedFileSubject && !has(names, name)) names.push_back(name);
    if (finding.subject() == kMoeBackendSubject && backend.empty()) backend = finding.value();
  }
  if (!names.empty()) return names;
  if (!backend.empty() && !contains(lower(backend), "triton"))
    return fail(fmt::format("the engine chose the MoE back end {}, and {}", backend, kOnlyTriton), kTryTriton);
  return fail("the engine has looked for no tuned MoE file, so tuning would change nothing",
              "check that the model is a mixture of experts; if its log is silenced, pass --no-check");
}

bool has_read(const v1::Setup& setup, const std::string& name) {
  return std::ranges::any_of(setup.findings(), [&](const v1::Finding& it) {
    return it.subject() == kTunedFileSubject && !it.fallback() && it.value().starts_with(name + " ");
  });
}

Result<std::string> shape_arguments(const v1::Launch& launch) {
  const Command command = TRY(vllm().parse(launch.command()));
  // vLLM divides its experts among the data-parallel ranks too.
  int64_t ranks = 1;
  for (const char* key : {"tensor_parallel", "data_parallel"}) {
    const std::string written = command.value(vllm().flag_for(key)).value_or(Word{{}, "1"}).value;
    if (to_integer(written).value_or(0) < 1 || to_integer(written) > kMaxRanks)
      return bad_input(fmt::format("sparkd cannot tell how many ranks `{}` is", written),
                       "write the number in the command");
    ranks *= *to_integer(written);
  }
  std::optional<Word> model = command.value(vllm().flag_for("hf_config_path"));
  if (!model && !model_path_of(launch).starts_with('$')) model = vllm().model_word(command);
  if (!model && launch.model().empty())
    return bad_input("sparkd cannot tell which model the command serves", "give the recipe a `model`");
  std::string text = fmt::format("--tp-size {} --model {}", ranks,
                                 model                                    ? as_written(command, *model)
                                 : model_path_of(launch).starts_with('$') ? "\"" + model_path_of(launch) + "\""
                                                                          : shell_path(launch.model()));
  if (command.has({"--enable-expert-parallel", "-ep"})) text += " --enable-expert-parallel";
  if (command.has({"--trust-remote-code"})) text += " --trust-remote-code";
  if (const std::optional<Word> method = command.value({"--quantization", "-q"}))
    text += " --quantization " + as_written(command, *method);
  return text;
}

bool has_own_folder(const v1::Launch& launch) {
  const std::string& variable = vllm().traits.tuned_variable;
  return has_variable(launch, variable) || contains(launch.command(), variable);
}

Strings idle_nodes(const Cluster& cluster, const v1::Experiment& experiment) {
  const auto& named = experiment.tuning().nodes();
  const auto has_gpu = [&](const std::string& id) { return cluster.node(id).report.inventory().gpus() > 0; };
  const auto is_busy = [&](const std::string& id) {
    return std::ranges::any_of(cluster.workloads, [&](const auto& it) {
      return !(is_made_by(experiment, it.first) && it.second.kind() == v1::Workload::JOB) &&
             std::ranges::any_of(it.second.groups(), [&](const v1::Group& group) { return wants(group, id); });
    });
  };
  Strings ids = cluster.online_nodes();
  const bool needs_gpu = std::ranges::any_of(cluster.nodes, [&](const auto& it) { return has_gpu(it.first); });
  std::erase_if(ids, [&](const std::string& id) {
    return cluster.node(id).node.drained() || (!named.empty() && !has(named, id)) || (needs_gpu && !has_gpu(id)) ||
           is_busy(id);
  });
  return ids;
}

}  // namespace sparkd::core
