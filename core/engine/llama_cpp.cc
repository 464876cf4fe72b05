#include "core/assets/selection.h"
#include "core/engine/program.h"
#include "core/engine/registry.h"

namespace sparkd::core {
namespace {

using enum Option::Kind;

constexpr const char* kProjector = "\"$SPARKD_MODEL_PROJECTOR\"";

Flag hub_flag() {
  return {"-hf", "-hfr", "--hf-repo"};
}
Flag projector_flag() {
  return {"--mmproj", "-mm", "--mmproj-url", "--no-mmproj"};
}

Options llama_options() {
  return Options()
      .add(kValue,
           "ctx_size=--ctx-size|-c n_gpu_layers=--n-gpu-layers|-ngl|--gpu-layers parallel=--parallel|-np "
           "threads=--threads|-t batch_size=--batch-size|-b ubatch_size=--ubatch-size|-ub split_mode=--split-mode|-sm "
           "cache_type_k=--cache-type-k|-ctk cache_type_v=--cache-type-v|-ctv n_cpu_moe=--n-cpu-moe|-ncmoe "
           "tensor_split=--tensor-split|-ts served_model_name=--alias|-a temperature=--temp port host api_key "
           "chat_template chat_template_file chat_template_kwargs min_p pooling presence_penalty reasoning_budget "
           "reasoning_format repeat_penalty top_k top_p load_mode lazy_mode=--lazy-mode|-lzm")
      .add(kOnOff, "flash_attn=--flash-attn|-fa")
      .add(kSwitch, "cont_batching embeddings jinja metrics no_webui reranking")
      .add(kNegatable, "webui");
}

// llama.cpp's count of prompt tokens leaves out the cached ones, which only later builds report.
std::vector<SeriesRule> llama_series() {
  using enum Measure;
  const std::string whole_prompts = "llamacpp:prompt_tokens_total+llamacpp:prompt_tokens_cached_total";
  return {{kPromptTokens, {whole_prompts, "llamacpp:prompt_tokens_total"}},
          {kGenerationTokens, {"llamacpp:tokens_predicted_total"}},
          {kDecodeSteps, {"llamacpp:n_decode_total"}},
          {kRunning, {"llamacpp:requests_processing"}},
          {kWaiting, {"llamacpp:requests_deferred"}},
          {kKvUsage, {"llamacpp:kv_cache_usage_ratio"}},
          {kPrefixQueries, {whole_prompts}},
          {kPrefixHits, {"llamacpp:prompt_tokens_cached_total"}},
          {kDraftTokens, {"llamacpp:spec_decode_num_draft_tokens_total"}},
          {kAcceptedTokens, {"llamacpp:spec_decode_num_accepted_tokens_total"}}};
}

LogRules llama_log_rules() {
  const auto in_first_reply = [](v1::LogRule rule) {
    rule.set_start_phase(v1::FIRST_REPLY);
    return rule;
  };
  return {phase("loading weights", v1::WEIGHTS, "(?:^|: +)loading model"),
          phase("warming up", v1::FIRST_REPLY, "warming up the model|model loaded|load_model: initializing(?:$| s)"),
          in_first_reply(choice("KV capacity", R"(initializing, .*n_ctx_slot = (\d+))", "\\1 tokens a slot")),
          fallback("GPU layers", R"(offloaded (0/\d+) layers to GPU)"),
          choice("GPU layers", R"(offloaded (\d+/\d+) layers to GPU)"),
          fallback("GPU layers", "no usable GPU found", "none: no usable GPU was found"),
          choice("flash attention", R"(Flash Attention was auto, set to (\w+))"),
          choice("KV capacity", R"(new slot, n_ctx = (\d+))", "\\1 tokens a slot")};
}

// Builds from 10875 refuse --mmap, --no-mmap and --mlock, and earlier ones --load-mode. Each ignores the others'
// variables, so the mode is only noted here.
void note_load_mode(LaunchBuilder& builder) {
  Settings& settings = builder.settings;
  const auto given = [&](const char* key) {
    const bool counts =
        settings.peek(key) != nullptr && !settings.used.contains(key) && (builder.generated || settings.from_user(key));
    return counts ? std::optional(settings.use(key)->truthy()) : std::nullopt;
  };
  std::optional<bool> maps = given("mmap");
  if (const std::optional<bool> no_mmap = given("no_mmap")) maps = !*no_mmap;
  const std::optional<bool> locks = given("mlock");
  if (!maps && !locks && !builder.generated) return;
  if (maps || !builder.generated) builder.note("mmap", maps.value_or(!builder.command.has({"--no-mmap"})) ? "1" : "0");
  builder.note("mlock", locks.value_or(builder.command.has({"--mlock"})) ? "1" : "0");
  builder.command.remove({"--mmap", "--no-mmap", "--mlock"}, 0);
}

// A Spark's GPU loads far more slowly from a mapped file, so only tables that stay on disk get the mapping unasked.
void set_load_mode(LaunchBuilder& builder) {
  const std::string maps = note_of(builder.launch, "mmap");
  const std::string locks = note_of(builder.launch, "mlock");
  const std::string lazy = builder.read("lazy_mode").value_or(builder.variable("LLAMA_ARG_LAZY_MODE"));
  const bool needs_mapping =
      (!lazy.empty() && lazy != "off") || builder.command.has({"--mmap"}) || builder.variable("LLAMA_ARG_MMAP") == "1";
  if (locks.empty() || builder.command.has({"--load-mode"}) || (needs_mapping && maps.empty() && locks == "0")) return;
  const bool mapped = maps.empty() ? needs_mapping : maps == "1";
  const auto set = [&](const char* name, const char* value) {
    if (builder.env.contains(name)) return;
    v1::Variable& added = *builder.launch.add_env();
    added.set_name(name);
    added.set_value(value);
  };
  set("LLAMA_ARG_LOAD_MODE", locks == "1" ? (mapped ? "mmap+mlock" : "mlock") : (mapped ? "mmap" : "none"));
  set("LLAMA_ARG_MMAP", mapped ? "1" : "0");
  if (!mapped) set("LLAMA_ARG_NO_MMAP", "1");
  if (locks == "1") set("LLAMA_ARG_MLOCK", "1");
}

// Returns the mark of the draft model that -hf would fetch, or "" unless the command speculates with one.
std::string wanted_draft(const LaunchBuilder& builder) {
  if (!builder.command.has(hub_flag()) || builder.command.has({"-md", "--model-draft", "--spec-draft-model", "-hfd",
                                                               "-hfrd", "--hf-repo-draft", "--spec-draft-hf"}))
    return "";
  const std::optional<Word> flag = builder.command.value({"--spec-type"});
  const std::string types = flag ? flag->value : builder.variable("LLAMA_ARG_SPEC_TYPE");
  for (const std::string_view mark : kDraftMarks) {
    if (contains(replace_all(types, ",", "-") + "-", mark)) return std::string(mark);
  }
  return "";
}

// Returns what the variable holds when the server starts, or "" if only the shell can tell.
std::string known_variable(const LaunchBuilder& builder, const std::string& name) {
  std::optional<Word> assigned = builder.command.assigned(name);
  for (const Word& word : builder.command.words()) {
    if (word.value.starts_with(name + "=")) assigned = Word{{}, word.value.substr(name.size() + 1)};
  }
  const std::string value = assigned ? assigned->value : builder.variable(name);
  return value.find_first_of("$`{") == std::string::npos ? value : "";
}

// llama.cpp takes each flag from a variable too, and the flag wins. The settings that sparkd acts on become flags, so
// that they are read and changed in one way.
void write_variables_as_flags(LaunchBuilder& builder) {
  Command& command = builder.command;
  if (!command.recognised()) return;
  const auto write = [&](const char* name, const Flag& flag) {
    const std::string value = known_variable(builder, std::string("LLAMA_ARG_") + name);
    if (value.empty() || command.has(flag)) return false;
    command.set(flag, {value});
    return true;
  };
  for (const auto& [name, key] :
       {std::pair("HOST", "host"), {"PORT", "port"}, {"ALIAS", "served_model_name"}, {"CTX_SIZE", "ctx_size"}}) {
    if (write(name, builder.engine.flag_for(key)) && builder.generated)
      builder.settings.set(key, text_value(*builder.read(key)), Settings::Origin::kBuiltIn);
  }
  if (!command.has(builder.engine.traits.model_flag) && !write("HF_REPO", hub_flag())) write("MODEL", {"-m"});
  write("HF_FILE", {"--hf-file", "-hff"});
  write("MMPROJ", projector_flag());
}

// llama.cpp. The first node runs the server and reaches the others' GPUs by RPC, so only the first needs the model.
class LlamaCpp final : public Engine {
 public:
  LlamaCpp()
      : Engine({.id = "llama-cpp",
                .display_name = "llama-cpp",
                .runtimes = {"llama-cpp", "llama.cpp"},
                .programs = {{"llama-server"}, {"llama", "serve"}},
                .model_flag = {"-m", "--model", "-hf", "-hfr", "--hf-repo"},
                .image = "scitrera/dgx-spark-llama-cpp:latest",
                .host = "127.0.0.1",
                .port = 8080,
                .first_master_port = 50052,
                .uses_nccl = false,
                .keeps_last_prompt = true,
                .options = llama_options(),
                .api_key_variable = "LLAMA_API_KEY",
                .cache_folders = {".cache/llama.cpp", kDriverCache},
                .takes_underscores = true,
                .caches_models = true,
                .facts = {{"/props", "/default_generation_settings/n_ctx"},
                          {"/props", "/chat_template_caps/supports_tool_calls", "tools"},
                          {"/props", "/modalities/vision", "vision"}},
                .series = llama_series(),
                .log_rules = llama_log_rules}) {}

  void add_built_in_settings(Settings& settings, const v1::Inventory& /*node*/) const override {
    settings.set("mmproj", text_value(kProjector), Settings::Origin::kBuiltIn);
  }

  Result<Strings> generate(const std::string& model) const override {
    const bool file =
        model.starts_with('/') || model.starts_with('~') || model.ends_with(".gguf") || !contains(model, "/");
    return Strings{"llama-server", file ? "-m" : "-hf", model};
  }

  void adapt(LaunchBuilder& builder) const override {
    write_variables_as_flags(builder);
    Settings& settings = builder.settings;
    const bool length_decides = settings.from_user("max_model_len")
                                    ? !settings.from_user("ctx_size")
                                    : builder.generated && settings.peek("ctx_size") == nullptr;
    if (length_decides && settings.peek("max_model_len") != nullptr && !settings.used.contains("max_model_len")) {
      builder.write("ctx_size", settings.text("max_model_len"));
    }
    // The web UI is on by default, and only --no-webui exists in every release.
    if (const Value* page = settings.peek("webui");
        page != nullptr && page->truthy() && (builder.generated || settings.from_user("webui"))) {
      builder.command.remove({"--no-webui"}, 0);
      settings.use("webui");
    }
    note_load_mode(builder);
  }

  Result<uint32_t> node_count(const LaunchBuilder& builder) const override {
    const uint32_t tensor = TRY(builder.degree("tensor_parallel"));
    const uint32_t pipeline = TRY(builder.degree("pipeline_parallel"));
    if ((tensor > 1 && pipeline > 1) || TRY(builder.degree("data_parallel")) > 1) {
      return bad_input("llama.cpp splits a model one way only, and has no data parallelism",
                       "give the number of nodes as --tp or as --pp");
    }
    return tensor * pipeline;
  }

  Result<> finish(LaunchBuilder& builder) const override {
    set_load_mode(builder);
    if (builder.generated && is_own_llama_image(builder.launch.sandbox().image()))
      builder.launch.add_prelude(R"(export PATH="$PATH:/app")");
    if (builder.launch.node_count() > 1 && builder.command.has({"--rpc"}))
      builder.warnings.emplace_back("the command's --rpc is replaced by the addresses of the other ranks");
    const bool in_template = contains(builder.command.text(), "$SPARKD_MODEL_PROJECTOR");
    Value wanted = builder.recipe.projector;
    if (const Value* setting = builder.settings.peek("mmproj");
        setting != nullptr && setting->text != kProjector && !builder.settings.used.contains("mmproj")) {
      wanted = *builder.settings.use("mmproj");
    }
    const bool named = wanted.truthy() && !has(Strings{"true", "auto"}, lower(wanted.text));
    if (!wanted.is_null() && !wanted.truthy()) {
      if (!builder.command.has(projector_flag())) builder.command.append({"--no-mmproj"});
    } else if (named && wanted.text.starts_with('/')) {
      builder.command.set({"--mmproj"}, {wanted.text});
    }
    for (v1::Model& model : *builder.launch.mutable_models()) {
      if (!model.served()) continue;
      model.set_gguf(true);
      model.set_draft(wanted_draft(builder));
      if (named && !wanted.text.starts_with('/')) model.set_projector(wanted.text);
      // llama.cpp downloads only what -hf names, and then picks the projector itself.
      const bool as_file = word_for(builder.command, model) && !builder.command.has(hub_flag());
      if (as_file || in_template) model.set_required(true);
    }
    return {};
  }

  void plan_rank(RankBuilder& rank) const override {
    if (rank.rank == 0) rank.env["LLAMA_ARG_ENDPOINT_METRICS"] = "1";
    if (rank.count() == 1) return;
    if (rank.rank > 0) {
      // RPC has no authentication, so it listens on the fabric alone. Newer builds have renamed the program.
      rank.other_command = fmt::format("\"$(command -v ggml-rpc-server || echo rpc-server)\" --host {} --port {}",
                                       rank.addresses[rank.rank], rank.master_port);
      rank.programs = {"ggml-rpc-server", "rpc-server"};
      rank.loads_model = false;
      rank.need_master_port();
      return;
    }
    Strings workers;
    for (uint32_t other = 1; other < rank.count(); ++other) {
      rank.await_rank(other);
      workers.push_back(fmt::format("{}:{}", rank.addresses[other], rank.master_port));
    }
    rank.command.set({"--rpc"}, {join(workers, ",")});
  }

  bool use_cached_model(RankBuilder& rank, const v1::Model& model) const override {
    Command& command = rank.command;
    constexpr const char* kRepository = "LLAMA_ARG_HF_REPO";  // It would have the file downloaded after all.
    if (command.has({"--hf-file", "-hff"}) || contains(command.text(), kRepository) ||
        !Engine::use_cached_model(rank, model))
      return false;
    if (std::ranges::count(rank.launch.env(), kRepository, &v1::Variable::name) > 0)
      command.prefix(fmt::format("env -u {}", kRepository));
    if (command.has(hub_flag())) {
      command.remove(hub_flag());
      command.append_shell_text("-m \"$SPARKD_MODEL_FILE\"");
    }
    if (!model.draft().empty()) command.append_shell_text(R"(${SPARKD_MODEL_DRAFT:+-md "$SPARKD_MODEL_DRAFT"})");
    if (!command.has(projector_flag()))
      command.append_shell_text(fmt::format("${{SPARKD_MODEL_PROJECTOR:+--mmproj {}}}", kProjector));
    return true;
  }
};

}  // namespace

const Engine& llama_cpp() {
  static const LlamaCpp engine;
  return engine;
}

}  // namespace sparkd::core
