#include "core/derive/derived_recipe.h"

#include <re2/re2.h>

#include "core/admission/demand.h"
#include "core/engine/registry.h"
#include "core/model/image.h"
#include "core/recipe/json.h"
#include "core/text/sizes.h"

namespace sparkd::core {
namespace {

// JSON's strings and lists are YAML's too.
std::string yaml_text(const std::string& text) {
  return json_text(text_value(text));
}

std::string yaml_list(Strings items) {
  for (std::string& item : items) item = yaml_text(item);
  return "[" + join(items, ", ") + "]";
}

class RecipeDraft {
 public:
  explicit RecipeDraft(const RecipeInputs& inputs)
      : in_(inputs), model_(inputs.metadata), shape_(model_.shape), size_(inputs.size) {}

  DerivedRecipe write() {
    const bool gguf = !model_.gguf_file.empty();
    set("", "recipe_version", "\"2\"");
    set("", "model", yaml_text(in_.model));
    set("", "runtime", gguf ? "llama-cpp" : "vllm",
        gguf ? "llama.cpp, since the model is a GGUF file" : "vLLM, since the model is in the format of Transformers");
    if (!in_.served_name.empty()) set("defaults", "served_model_name", yaml_text(in_.served_name));
    in_.relative ? borrow(*in_.relative) : choose_image(gguf ? llama_cpp() : vllm());
    place();
    gguf ? configure_llama_cpp() : configure_vllm();
    if (model_.parsers.has_tools)
      set("sparkd", "tool_check", "true", "each start asks for one tool call, since the model takes tools");
    for (const auto& [section, lines] : sections_)
      result_.text += section.empty() ? lines : fmt::format("{}:\n{}", section, lines);
    return std::move(result_);
  }

 private:
  void explain(const std::string& key, const std::string& reason) {
    v1::Setting& choice = result_.choices.emplace_back();
    choice.set_key(key);
    choice.set_value(reason);
  }

  void set(const std::string& section, const std::string& key, const std::string& yaml,
           const std::string& reason = "") {
    sections_[section] += fmt::format("{}{}: {}\n", section.empty() ? "" : "  ", key, yaml);
    if (!reason.empty()) explain(key, reason);
  }

  void choose_image(const Engine& engine) {
    const std::string setting = replace_all(engine.traits.id, "-", "_") + "_image";
    if (const std::string own = default_image(in_.settings, setting); !own.empty())
      return set("", "container", yaml_text(own), fmt::format("the cluster's `{}`", setting));
    // A node that has built or pulled spark-vllm-docker's image need not pull another.
    set("", "container", &engine == &vllm() ? "vllm-node" : engine.traits.image,
        fmt::format("the usual image for a Spark; `sparkd config set {} IMAGE` names another", setting));
  }

  // Sizes, parsers, speculation and the network are the other model's or its author's, and stay behind.
  void borrow(const Relative& relative) {
    static const RE2 particular(
        "(HF|HUGGING|TRANSFORMERS|NCCL|GLOO|UCX|OMPI|RAY|MASTER).*|"
        ".*(IFNAME|HOST_IP|_PORT|_KEY|_TOKEN|MAX_MODEL_LEN|TUNED_CONFIG_FOLDER)");
    const std::string reason = "as in " + relative.reference;
    const Recipe& recipe = relative.recipe;
    set("", "container", yaml_text(relative.launch.sandbox().image()), reason);
    if (!recipe.build_arguments.empty()) set("", "build_args", yaml_list(recipe.build_arguments));
    Strings mods;
    for (const Value& mod : recipe.mods) mods.push_back(mod.text);
    if (!mods.empty()) set("", "mods", yaml_list(mods), reason);
    for (const v1::Variable& it : relative.launch.env()) {
      if (!RE2::FullMatch(it.name(), particular) && it.value().find_first_of("${") == std::string::npos &&
          !contains(it.value(), relative.launch.model()))
        set("env", it.name(), yaml_text(it.value()), reason);
    }
    const Result<Command> command = vllm().parse(relative.launch.command());
    for (const std::string& key : words_of("attention_backend moe_backend linear_backend mamba_backend "
                                           "gdn_prefill_backend mamba_ssm_cache_dtype block_size")) {
      if (const auto word = command ? command->value(vllm().flag_for(key)) : std::nullopt; word && word->literal)
        set("defaults", key, yaml_text(word->value), reason);
    }
  }

  void place() {
    const std::string weights = fmt::format("{} of weights{}", memory_text(model_.weight_bytes),
                                            shape_.quantization.empty() ? "" : " in " + shape_.quantization);
    set("defaults", "tensor_parallel", std::to_string(size_.tensor_parallel),
        size_.shards() == 1
            ? fmt::format("{} fit on one node of {}", weights, memory_text(size_.node.memory_bytes))
            : fmt::format("{} need {} nodes of {}{}", weights, size_.shards(), memory_text(size_.node.memory_bytes),
                          model_.gguf_file.empty() ? ", in a split that the attention heads allow" : ""));
    if (size_.pipeline_parallel > 1)
      set("defaults", "pipeline_parallel", std::to_string(size_.pipeline_parallel),
          fmt::format("the heads cannot be divided among {} nodes, so the layers are", size_.shards()));
    if (size_.expert_parallel)
      set("defaults", "enable_expert_parallel", "true", "an expert's blocks of FP8 cannot be cut among the ranks");
    Strings hosts;
    for (const std::string& name : size_.pinned_nodes) hosts.push_back(fmt::format("{{host: {}}}", yaml_text(name)));
    if (!hosts.empty())
      set("", "layout", fmt::format("{{placements: [{}]}}", join(hosts, ", ")),
          fmt::format("on {}, since the other nodes have too little memory", join(size_.pinned_nodes, ", ")));
  }

  std::string context_reason() const {
    return size_.context_tokens >= shape_.context_tokens
               ? fmt::format("the model's whole context of {} tokens fits", shape_.context_tokens)
               : fmt::format("about {} of the model's {} tokens fit", size_.context_tokens, shape_.context_tokens);
  }

  void configure_llama_cpp() {
    if (size_.context_tokens > 0) set("defaults", "ctx_size", std::to_string(size_.context_tokens), context_reason());
    if (size_.node.has_gpu) set("defaults", "n_gpu_layers", "999", "every layer runs on the GPU");
    if (!in_.projector.empty()) set("", "mmproj", yaml_text(in_.projector), "the folder has a projector for images");
    if (model_.pools)
      set("defaults", model_.reranks ? "reranking" : "embeddings", "true", "the model gives embeddings or scores");
    if (model_.chats) set("defaults", "jinja", "true", "llama.cpp reads tool calls and reasoning by the chat template");
  }

  void configure_vllm() {
    set("defaults", "gpu_memory_utilization", fmt::format("{:.2f}", size_.fraction),
        fmt::format("{:.2f} of {} holds {} of weights, the engine, and about {} of KV cache", size_.fraction,
                    memory_text(size_.node.memory_bytes), memory_text(size_.weight_bytes),
                    memory_text(size_.cache_bytes)));
    set("defaults", "max_model_len", "auto",
        "vLLM takes the longest that fits" + (size_.context_tokens > 0 ? "; by estimate, " + context_reason() : ""));
    if (shape_.state_bytes > 0)
      set("defaults", "max_num_seqs", "32",
          "each request keeps a recurrent state, and vLLM wants room for all of them");
    choose_output();
    if (!model_.pools)
      set("defaults", "enable_prompt_tokens_details", "true", "`sparkd usage` then counts the cached tokens");
    if (size_.node.is_spark && !in_.relative) avoid_spark_faults();
    if (!size_.node.has_gpu) {
      set("defaults", "enforce_eager", "true", "the nodes have no GPU");
      set("env", "TORCH_COMPILE_DISABLE", "\"1\"", "compiling for a CPU takes minutes, and needs a C++ compiler");
    }
    if (shape_.has_own_code)
      result_.warnings.emplace_back(
          "the model has Python code of its own, which is not run. If vLLM asks for it, read it, and pass "
          "-o trust_remote_code=true");
  }

  void choose_output() {
    const Parsers& parsers = model_.parsers;
    if (model_.pools) set("defaults", "runner", "pooling", "the model gives embeddings or scores");
    if (!parsers.tool_calls.empty()) {
      set("defaults", "enable_auto_tool_choice", "true");
      set("defaults", "tool_call_parser", parsers.tool_calls,
          fmt::format("{}, since {}", parsers.tool_calls, parsers.evidence));
    } else if (parsers.has_tools) {
      result_.warnings.emplace_back(
          "the model takes tools, in a format that sparkd does not know. To use them, pass "
          "-o enable_auto_tool_choice=true -o tool_call_parser=NAME");
    }
    if (!parsers.reasoning.empty())
      set("defaults", "reasoning_parser", parsers.reasoning,
          fmt::format("{}, since the model thinks, and {}", parsers.reasoning, parsers.evidence));
    if (parsers.thinks_only_if_asked)
      set("defaults", "default_chat_template_kwargs", "{enable_thinking: false}",
          "the model thinks only if a request asks it to, and the reasoning parser must know that");
    if (model_.reranks && !contains(shape_.architecture, "Classification")) {
      result_.warnings.emplace_back(
          "this reranker scores by the odds of tokens, so /rerank needs the --hf-overrides and the template that "
          "vLLM documents for it");
    } else if (!model_.chats && !model_.pools) {
      result_.warnings.emplace_back("the model has no chat template, so it refuses chat requests");
    }
  }

  void avoid_spark_faults() {
    if (shape_.quantization == "nvfp4" && shape_.experts > 0)
      set("defaults", "moe_backend", "marlin",
          "other kernels for NVFP4 experts have given wrong answers on this GPU's kind");
    if (shape_.quantization == "block-fp8")
      set("env", "VLLM_USE_DEEP_GEMM", "\"0\"", "DeepGEMM can fault on a Spark with weights in blocks of FP8");
  }

  const RecipeInputs& in_;
  const ModelMetadata& model_;
  const ModelShape& shape_;
  const Sizing& size_;
  std::map<std::string, std::string> sections_;
  DerivedRecipe result_;
};

}  // namespace

DerivedRecipe derive_recipe(const RecipeInputs& inputs) {
  return RecipeDraft(inputs).write();
}

Result<SizeWishes> wishes_of(const v1::Launch& launch) {
  const Engine& engine = *TRY(find_engine(launch.engine()));
  const Command command = TRY(engine.parse(launch.command()));
  const auto number = [&](const char* key, int64_t highest) {
    const std::string text = command.value(engine.flag_for(key)).value_or(Word()).value;
    return static_cast<uint32_t>(std::clamp<int64_t>(to_integer(text).value_or(0), 0, highest));
  };
  const v1::Demand demand = demand_of(engine, launch, command);
  const bool by_rpc = &engine == &llama_cpp() && launch.node_count() > 1;
  return SizeWishes{.tensor_parallel = by_rpc ? launch.node_count() : number("tensor_parallel", kMaxRanks),
                    .pipeline_parallel = number("pipeline_parallel", kMaxRanks),
                    .data_parallel = std::max(1U, number("data_parallel", kMaxRanks)),
                    .fraction = demand.fraction(),
                    .context_tokens = std::max(number("ctx_size", INT32_MAX), number("max_model_len", INT32_MAX)),
                    .kv_value_bytes = demand.kv_value_bytes() == 1 ? 1U : 2U,
                    .quantizes = command.has(engine.flag_for("quantization"))};
}

// The options are applied to a recipe that decides nothing, so that every way of spelling them counts.
Result<SizeWishes> wishes_in(const v1::RunOptions& options, bool gguf) {
  v1::Bundle bundle;
  bundle.add_recipe()->set_source("the model's recipe");
  bundle.mutable_recipe(0)->set_text(fmt::format("model: any/model\nruntime: {}", gguf ? "llama-cpp" : "vllm"));
  *bundle.mutable_options() = options;
  SizeWishes wishes = TRY(wishes_of(TRY(resolve(bundle, {}, {})).launch));
  // One node needs no flag.
  if (options.solo() || std::ranges::count(options.overrides(), "tensor_parallel", &v1::Setting::key) > 0)
    wishes.tensor_parallel = std::max(1U, wishes.tensor_parallel);
  return wishes;
}

bool can_lend(const Relative& relative) {
  const v1::Sandbox& sandbox = relative.launch.sandbox();
  return relative.launch.engine().starts_with(vllm().traits.id) && sandbox.executor() == v1::DOCKER &&
         sandbox.image_advice().empty() && relative.recipe.before.empty() && sandbox.mounts().empty();
}

v1::Origin origin_in_force(const v1::Bundle& bundle) {
  const v1::RunOptions& options = bundle.options();
  Strings given;
  if (!options.image().empty()) given.emplace_back("container");
  if (!options.nodes().empty()) given.emplace_back("layout");
  for (const v1::Variable& it : options.env()) given.push_back(it.name());
  Strings keys;
  for (const v1::Setting& it : options.overrides()) keys.push_back(it.key().substr(it.key().rfind('.') + 1));
  for (const std::string& word : options.args()) {
    if (word.starts_with("--")) keys.push_back(word.substr(2, word.find('=') - 2));
  }
  for (const std::string& key : keys) given.push_back(vllm().traits.options.canonical_key(replace_all(key, "-", "_")));
  if (has(given, "max_model_len")) given.emplace_back("ctx_size");
  v1::Origin origin = bundle.origin();
  origin.clear_choices();
  for (const v1::Setting& choice : bundle.origin().choices()) {
    if (!has(given, choice.key())) *origin.add_choices() = choice;
  }
  return origin;
}

}  // namespace sparkd::core
