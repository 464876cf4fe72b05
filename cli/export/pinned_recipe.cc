#include "cli/export/pinned_recipe.h"

#include <array>

#include <re2/re2.h>

#include "cli/export/comments.h"
#include "core/engine/registry.h"
#include "core/model/secrets.h"
#include "core/plan/models.h"
#include "core/plan/resolve.h"
#include "core/recipe/json.h"
#include "core/recipe/template.h"
#include "core/reconcile/serving.h"
#include "core/shell/scan.h"
#include "platform/crypto.h"

namespace sparkd::cli {
namespace {

using core::Strings;

// JSON's strings are YAML's too, and are never taken for numbers or booleans.
std::string quoted(const std::string& text) {
  return core::json_text(core::text_value(text));
}

// Writes the text as a literal block if one can hold it exactly, and otherwise quotes it.
std::string block(const std::string& text, const std::string& indent) {
  if (core::printable(text) != text || text.empty() || core::contains(" \t\n", text.substr(0, 1)) ||
      text.ends_with("\n\n"))
    return quoted(text);
  std::string lines = text.ends_with('\n') ? "|" : "|-";
  for (const std::string& line : core::split(text.ends_with('\n') ? text.substr(0, text.size() - 1) : text, '\n'))
    lines += "\n" + (line.empty() ? "" : indent + line);
  return lines;
}

template <typename Range, typename Convert = std::identity>
std::string list(const Range& range, Convert convert = {}) {
  Strings items;
  for (const auto& item : range) items.push_back(quoted(convert(item)));
  return items.empty() ? "" : "[" + core::join(items, ", ") + "]";
}

std::string mount_text(const v1::Mount& it) {
  return fmt::format("{}:{}{}", it.source(), it.target(), it.read_only() ? ":ro" : "");
}

std::string unless_zero(uint64_t number) {
  return number == 0 ? "" : std::to_string(number);
}

std::string unless_empty(const std::string& text) {
  return text.empty() ? "" : quoted(text);
}

// Writes keys with their values as YAML, and leaves out the keys that have no value.
std::string members(const std::vector<std::pair<std::string, std::string>>& entries, const char* indent = "") {
  std::string text;
  for (const auto& [key, value] : entries) {
    if (!value.empty()) text += fmt::format("{}{}: {}\n", indent, key, value);
  }
  return text;
}

std::string section(const char* key, const std::string& body) {
  return body.empty() ? "" : fmt::format("\n{}:\n{}", key, body);
}

std::string hook(const std::string& script, uint32_t timeout_s) {
  return fmt::format("  - timeout: {}\n    command: {}\n", timeout_s, block(script, "      "));
}

// Quotes the text for the shell, so that nothing in it looks like a placeholder.
std::string word(const std::string& text) {
  static const RE2 placeholder(R"(\{([A-Za-z_][\w-]*\}))");
  std::string result = core::shell_quote(text);
  RE2::GlobalReplace(&result, placeholder, R"({''\1)");
  return result;
}

// Returns a script that makes the tree in `folder`, which is shell text, and changes to that folder. Text files stay
// readable in the script.
std::string unpack_script(const platform::Tree& tree, const std::string& folder) {
  using enum platform::TreeEntry::Type;
  std::string script = fmt::format("set -e\nmkdir -p {0}\ncd {0}\n", folder);
  for (const auto& [name, entry] : tree) {
    const std::string path = word("./" + name);
    if (entry.type == kFolder) {
      script += fmt::format("mkdir -p {}\n", path);
    } else if (entry.type == kSymlink) {
      script += fmt::format("ln -sfn -- {} {}\n", word(entry.content), path);
    } else if (core::printable(entry.content) == entry.content) {
      script += fmt::format("printf %s {} >{}\n", word(entry.content), path);
    } else {
      script += fmt::format("echo {} | base64 -d >{}\n", platform::base64(entry.content), path);
    }
    if (entry.type == kExecutable) script += fmt::format("chmod +x {}\n", path);
  }
  return script;
}

std::string executor_config(const v1::Sandbox& it) {
  const auto limit = [](const v1::Ulimit& one) { return fmt::format("{}={}:{}", one.name(), one.soft(), one.hard()); };
  return members({{"volumes", list(it.mounts(), mount_text)},
                  {"devices", list(it.devices(), mount_text)},
                  {"cap_add", list(it.capabilities())},
                  {"security_opt", list(it.security_options())},
                  {"ulimit", list(it.ulimits(), limit)},
                  {"labels", list(it.labels(), [](const v1::Setting& one) { return one.key() + "=" + one.value(); })},
                  {"privileged", it.privileged() ? "true" : ""},
                  {"ipc", it.host_ipc() ? "host" : ""},
                  {"user", unless_empty(it.user())},
                  {"working_dir", unless_empty(it.working_dir())},
                  {"shm_size", unless_zero(it.shm_bytes())},
                  {"memory_limit", unless_zero(it.memory_bytes())},
                  {"memory_swap_limit", unless_zero(it.memory_and_swap_bytes())},
                  {"pids_limit", unless_zero(it.most_processes())},
                  {"gpus", it.gpus() == v1::Sandbox::NONE ? "false" : ""},
                  {"gpu_access_mode", it.gpus() == v1::Sandbox::CDI ? "cdi" : ""}},
                 "  ");
}

std::string readiness(const v1::Readiness& it) {
  constexpr std::array kStyles{"", "", "openai-chat-stream-v1", "openai-responses-stream-v1",
                               "anthropic-messages-stream-v1"};
  return members({{"inference", it.style() == v1::Readiness::NO_INFERENCE ? "false" : ""},
                  {"inference_style", kStyles.at(it.style())},
                  {"inference_prompt", unless_empty(it.prompt())},
                  {"port_timeout_s", unless_zero(it.deadlines().listening_s())},
                  {"health_timeout_s", unless_zero(it.deadlines().listing_s())},
                  {"inference_timeout_s", unless_zero(it.deadlines().inference_s())}},
                 "  ");
}

std::string own_settings(const v1::Launch& launch, const v1::Serving& serving, uint32_t replicas) {
  const v1::Supervision& it = launch.supervision();
  const auto given = [](bool has, uint64_t number) { return has ? std::to_string(number) : ""; };
  const bool stated = serving.expose() == v1::Serving::CLUSTER || serving.expose() == v1::Serving::LAN;
  return members({{"expose", std::string(launch.gateway_only() ? "gateway"
                                         : stated              ? core::name_of(serving.expose())
                                                               : "")},
                  {"replicas", given(replicas > 1, replicas)},
                  {"on_demand", serving.on_demand() ? "true" : ""},
                  {"idle_timeout_s", unless_zero(serving.idle_timeout_s())},
                  {"wait_timeout_s", given(serving.has_wait_timeout_s(), serving.wait_timeout_s())},
                  {"drain_timeout_s", given(serving.has_drain_timeout_s(), serving.drain_timeout_s())},
                  {"max_restarts", given(it.has_max_restarts(), it.max_restarts())},
                  {"on_hang", it.only_warn() ? "warn" : ""},
                  {"hang_timeout_s", unless_zero(it.hang_timeout_s())},
                  {"probe_interval_s", unless_zero(it.probe_interval_s())},
                  {"nccl_probe", it.no_nccl_probe() ? "false" : ""},
                  {"fast_start", it.has_fast_start() ? fmt::format("{}", it.fast_start()) : ""},
                  {"tool_check", launch.readiness().tool_call() ? "true" : ""},
                  {"memory_floor", given(it.has_memory_floor_bytes(), it.memory_floor_bytes())}},
                 "  ");
}

// Lists the models that the command does not name, or says that none is to be fetched.
std::string distribution(const v1::Launch& launch) {
  if (!launch.models().empty() && std::ranges::all_of(launch.models(), &v1::Model::unmanaged))
    return "  models: {enabled: false}\n";
  std::string entries;
  for (const v1::Model& it : launch.models()) {
    if (it.guessed() || (it.served() && it.allow_patterns().empty() && it.ignore_patterns().empty())) continue;
    entries += fmt::format("    - name: {}\n",
                           quoted(it.repository() + (it.quantization().empty() ? "" : ":") + it.quantization()));
    entries += members({{"revision", unless_empty(it.revision())},
                        {"allow_patterns", list(it.allow_patterns())},
                        {"ignore_patterns", list(it.ignore_patterns())},
                        {"target", list(it.ranks(), [](uint32_t rank) { return std::to_string(rank); })}},
                       "      ");
  }
  return entries.empty() ? "" : "  models:\n" + entries;
}

// A port that sparkd chose, because the recipe's was taken or for an update, means nothing on another cluster.
v1::Launch on_wanted_port(v1::Launch launch) {
  if (launch.wanted_port() == 0) return launch;
  const RE2 chosen(fmt::format(R"(\b{}\b)", launch.port()), RE2::Latin1);
  const auto put_back = [&](std::string* text) {
    RE2::GlobalReplace(text, chosen, std::to_string(launch.wanted_port()));
  };
  put_back(launch.mutable_command());
  for (v1::Variable& it : *launch.mutable_env()) put_back(it.mutable_value());
  for (auto* steps : {launch.mutable_before(), launch.mutable_after()}) {
    for (v1::Step& it : *steps) put_back(it.mutable_text());
  }
  launch.set_port(launch.wanted_port());
  return launch;
}

class RecipeWriter {
 public:
  RecipeWriter(const v1::History::Entry& revision, uint32_t replicas, v1::Launch launch, const core::Engine& engine,
               const GetBlob& get_blob)
      : revision_(revision), replicas_(replicas), launch_(std::move(launch)), engine_(engine), get_blob_(get_blob) {}

  Result<PinnedRecipe> write(bool split) {
    const std::string& summary = revision_.origin().summary();
    std::string text = "# Exported by `sparkd export`.\n" + (summary.empty() ? "" : comment(summary + ".")) + head();
    text += section("defaults", TRY(defaults()));
    const std::string environment = variables();
    text += section("env", environment);
    text += section("executor_config", executor_config(launch_.sandbox()));
    text += section("readiness", readiness(launch_.readiness()));
    text += section("distribution_config", distribution(launch_));
    text += section("sparkd", own_settings(launch_, revision_.outcome().serving(), replicas_));
    text += "\ncommand: " + block(command(), "  ") + "\n";
    text += section("pre_exec", TRY(steps(split)));
    std::string after;
    for (const v1::Step& step : launch_.after()) after += hook(step.text(), step.timeout_s());
    text += section("post_exec", after);
    if (split)
      text += "\n" + members({{"mods", list(launch_.mods(), [](const v1::Blob& it) { return "mods/" + it.name(); })}});
    const auto masked = [](const v1::Step& it) { return core::contains(it.text(), core::kMask); };
    if (std::ranges::any_of(launch_.before(), masked) || core::contains(after + environment, core::kMask))
      result_.warnings.emplace_back("a hook or a variable has *** where it may have held a secret; edit those places");
    result_.text = with_comments(text, revision_.origin());
    return std::move(result_);
  }

 private:
  std::string image() {
    const v1::Sandbox& sandbox = launch_.sandbox();
    if (!revision_.image().digest().empty()) return revision_.image().digest();
    if (!sandbox.image().empty() && !core::contains(sandbox.image(), "@"))
      result_.warnings.push_back(fmt::format(
          "the image {} is not pinned: no registry is known to have it. Push it, or hand it on with `docker save`",
          sandbox.image()));
    return sandbox.image();
  }

  std::string head() {
    const bool from_hub = core::served_model(launch_) != nullptr;
    const std::string commit = from_hub ? launch_.models(0).revision() : "";
    if (from_hub && revision_.outcome().model_commit().empty())
      result_.warnings.push_back(fmt::format(
          "the model {} is not pinned: it has not served from the node's Hugging Face cache", launch_.model()));
    if (!launch_.node_images().empty()) result_.warnings.emplace_back("the images of single nodes are left out");
    // A path inside the image is left out, since a path in `model` is looked for on the nodes.
    const bool in_image = !from_hub && launch_.model_folder().empty() &&
                          (launch_.model().starts_with('/') || launch_.model().starts_with('~'));
    const std::string nodes = std::to_string(launch_.node_count());
    return members({{"recipe_version", "\"2\""},
                    {"model", in_image ? "" : unless_empty(launch_.model())},
                    {"model_revision", unless_empty(commit)},
                    {"runtime", engine_.traits.runtimes.front()},
                    {"container", unless_empty(image())},
                    {"executor", launch_.sandbox().executor() == v1::LOCAL ? "local" : ""},
                    {"runtime_cache", launch_.no_caches()               ? "false"
                                      : launch_.runtime_cache().empty() ? ""
                                                                        : "true"},
                    {"min_nodes", nodes},
                    {"max_nodes", nodes}});
  }

  // Lists the settings that the command does not state itself.
  Result<std::string> defaults() const {
    const core::Command parsed = TRY(engine_.parse(launch_.command()));
    const auto hidden = [&](const char* key) {
      return !parsed.recognised() || !engine_.traits.takes_flags || engine_.traits.options.find(key) == nullptr;
    };
    const auto replicas = launch_.node_count() > 1 && engine_.traits.options.find("tensor_parallel") == nullptr;
    return members({{"port", hidden("port") ? std::to_string(launch_.port()) : ""},
                    {"host", hidden("host") ? quoted(launch_.host().empty() ? "0.0.0.0" : launch_.host()) : ""},
                    {"tensor_parallel", replicas ? std::to_string(launch_.node_count()) : ""}},
                   "  ");
  }

  void warn_of_secret(const std::string& name) {
    result_.warnings.push_back(
        fmt::format("a secret is left out; whoever runs the recipe needs `sparkd secret set {}`", name));
  }

  std::string variables() {
    static const RE2 token(R"(\{(?:config|launch)\.)");
    std::vector<std::pair<std::string, std::string>> entries;
    for (const v1::Variable& it : launch_.env()) {
      if (it.value() == core::kMask) {
        warn_of_secret(it.name());
        entries.emplace_back(quoted(it.name()), quoted("$" + it.name()));
      } else if (!it.expand() && it.tokens().empty() &&
                 (core::contains(it.value(), "$") || RE2::PartialMatch(it.value(), token))) {
        exports_ += fmt::format("export {}={}\n", it.name(), core::shell_quote(it.value()));  // `env` would fill it in.
      } else {
        entries.emplace_back(quoted(it.name()), quoted(it.value()));
      }
    }
    if (!launch_.tuned().empty()) entries.emplace_back(engine_.traits.tuned_variable, "$SPARKD_MODS/.tuned");
    return members(entries, "  ");
  }

  std::string command() {
    std::string text = exports_;
    for (const std::string& line : launch_.prelude()) text += fmt::format("{{ {}; }} || exit\n", line);
    text += launch_.command() + "\n";
    static const RE2 masked(R"(([\w-]+)([= ]|\s*\\\n\s*)'\*\*\*')");
    for (std::string before; RE2::PartialMatch(text, masked, &before);) {
      std::string name =
          core::replace_all(before.substr(std::min(before.find_first_not_of('-'), before.size())), "-", "_");
      std::ranges::transform(name, name.begin(), [](char letter) { return static_cast<char>(std::toupper(letter)); });
      warn_of_secret(name);
      RE2::Replace(&text, masked, fmt::format(R"(\1\2"${{{0}:?run sparkd secret set {0}}}")", name));
    }
    const auto rendered = core::render(text, {});
    const bool plain = rendered && rendered->gaps.empty() && rendered->text == text;
    return plain ? text : core::replace_all(core::replace_all(text, "{", "{{"), "}", "}}");
  }

  Result<platform::Tree> tree_of(const std::string& digest) const { return platform::unpack(TRY(get_blob_(digest))); }

  Result<std::string> steps(bool split) {
    const auto among_mods = [](const std::string& name) {
      return "\"${SPARKD_MODS:-/workspace/mods}\"/" + core::shell_quote(name);
    };
    std::string text;
    platform::Tree tuned;
    for (const v1::Blob& file : launch_.tuned()) tuned[file.name()].content = TRY(get_blob_(file.digest()));
    if (!tuned.empty()) text += hook(unpack_script(tuned, among_mods(".tuned")), 0);
    for (const v1::Step& step : launch_.before()) {
      const std::string folder = step.text().empty() ? among_mods(step.name()) : core::shell_quote(step.text());
      text += hook(step.kind() == v1::Step::COPY ? unpack_script(TRY(tree_of(step.digest())), folder) : step.text(),
                   step.timeout_s());
    }
    for (const v1::Blob& mod : launch_.mods()) {
      platform::Tree tree = TRY(tree_of(mod.digest()));
      if (split) {
        result_.mods_beside[mod.name()] = std::move(tree);
      } else {
        text += hook(unpack_script(tree, among_mods(mod.name())) + "chmod +x run.sh\nexec ./run.sh\n", 0);
      }
    }
    return text;
  }

  const v1::History::Entry& revision_;
  const uint32_t replicas_;
  const v1::Launch launch_;
  const core::Engine& engine_;
  const GetBlob& get_blob_;
  std::string exports_;
  PinnedRecipe result_;
};

// No recipe is handed out that sparkd itself would refuse.
Result<> check(const PinnedRecipe& recipe) {
  v1::Bundle bundle;
  bundle.add_recipe()->set_source("the exported recipe");
  bundle.mutable_recipe(0)->set_text(recipe.text);
  TRY(core::resolve(bundle, {}, core::ideal_sparks(1).front().inventory));
  return {};
}

}  // namespace

Result<PinnedRecipe> pinned_recipe(const v1::History::Entry& revision, uint32_t replicas, const GetBlob& get_blob,
                                   bool may_split) {
  const v1::Launch launch =
      TRY(core::with_model_commit(on_wanted_port(revision.launch()), revision.outcome().model_commit()));
  const core::Engine& engine = *TRY(core::find_engine(launch.engine()));
  Result<> sound;
  for (const bool split : {false, true}) {
    PinnedRecipe recipe = TRY(RecipeWriter(revision, replicas, launch, engine, get_blob).write(split));
    sound = check(recipe);
    if (sound && split && !may_split)
      return bad_input("the mods are too large to go into one recipe",
                       "pass --output FILE, and they are written beside it");
    if (sound) return recipe;
  }
  return fail("this revision cannot be written as a recipe: " + one_line(sound.error()),
              "hand on its own recipe and files");
}

}  // namespace sparkd::cli
