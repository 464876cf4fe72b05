#include "core/paste/recipe_writer.h"

#include <re2/re2.h>

#include "core/engine/program.h"
#include "core/engine/registry.h"
#include "core/model/image_entrypoint.h"
#include "core/model/secrets.h"
#include "core/paste/members.h"
#include "core/paste/ports.h"
#include "core/plan/images.h"
#include "core/plan/resolve.h"
#include "core/recipe/include.h"
#include "core/recipe/json.h"
#include "core/recipe/sandbox.h"
#include "core/recipe/template.h"
#include "core/shell/wrapper.h"

namespace sparkd::core {
namespace {

// The flags of `docker run` that have a key in `executor_config`.
const Values& executor_keys() {
  static const Values keys{{"volume", "volumes"},
                           {"device", "devices"},
                           {"cap-add", "cap_add"},
                           {"security-opt", "security_opt"},
                           {"ulimit", "ulimit"},
                           {"label", "labels"},
                           {"shm-size", "shm_size"},
                           {"memory", "memory_limit"},
                           {"memory-swap", "memory_swap_limit"},
                           {"pids-limit", "pids_limit"},
                           {"user", "user"},
                           {"workdir", "working_dir"},
                           {"privileged", "privileged"},
                           {"ipc", "ipc"}};
  return keys;
}

// Returns what becomes of an option that has no key, or nothing if sparkd does as it says in any case.
std::optional<Note> note_for(const Container::Option& option) {
  const std::string& name = option.name;
  const auto among = [&](const char* names) { return has(words_of(names), name); };
  const std::string value = replace_all(option.value, "\"", "");
  if (among("name publish publish-all profile expose init") || (name == "network" && value == "host") ||
      (name == "runtime" && value == "nvidia") || (name == "gpus" && has(words_of("all 1 device=0 device=all"), value)))
    return std::nullopt;
  if (among("detach rm interactive tty attach quiet sig-proxy"))
    return Note{option.written, "not needed, since sparkd keeps the container and its log", false};
  const char* reason =
      name == "gpus" ? "a rank gets every GPU of its node"
      : name == "restart" || name == "no-healthcheck" || name.starts_with("health-") || name.starts_with("stop")
          ? "sparkd probes, restarts and stops the engine itself"
      : among("network networks network-alias net-alias link links ip ip6 hostname add-host mac-address") ||
              name.starts_with("dns")
          ? "a rank uses its node's network"
      : name.starts_with("log-")   ? "`sparkd logs` has the log"
      : name == "pull"             ? "`sparkd run --pull` looks for a newer image"
      : name == "depends_on"       ? "sparkd runs only the engine"
      : name == "anonymous-volume" ? "it has no source, so its files last only as long as the container"
                                   : "sparkd has nothing like it";
  return Note{option.written, fmt::format("left out, since {}", reason)};
}

// JSON's strings are YAML's too, and are never taken for numbers or booleans.
std::string yaml_text(const std::string& text) {
  return json_text(text_value(text));
}

std::string yaml_map(const char* key, const Values& members) {
  std::string text = members.empty() ? "" : fmt::format("{}:\n", key);
  for (const auto& [name, value] : members) text += fmt::format("  {}: {}\n", yaml_text(name), value);
  return text;
}

// Published examples have such words where the reader is to put a token.
bool is_example_token(const std::string& value) {
  static const RE2 example(R"((?i)<.*>|.*(?:your|xxx|\.\.\.|\*\*\*|…|replace|changeme).*|hf_)");
  return RE2::FullMatch(value, example);
}

class ContainerWriter {
 public:
  ContainerWriter(Container container, const v1::Bundle& base, Value root)
      : container_(std::move(container)), base_(base), root_(std::move(root)) {
    for (const Value& it : child(root_, "defaults").items) placeholders_[it.key] = python_text(it);
    for (const char* key : {"model", "container", "runtime"}) {
      if (!child(root_, key).is_null()) placeholders_.emplace(key, child(root_, key).text);
    }
  }

  Result<WrittenRecipe> write() {
    image_ = TRY(plain(container_.image));
    if (!container_.local && image_.empty()) return bad_input("no image is named", "add one");
    if (!container_.local) TRY(check_image_name(image_));
    for (const Container::Option& option : container_.options) {
      if (option.name == "env") TRY(add_variable(option));
    }
    for (Container::Option& option : container_.options) {
      if (option.name == "publish") option.value = TRY(plain(option.value));
      if (option.name != "env") TRY(add_option(option));
    }
    TRY(write_command());
    TRY(settle_ports());
    for (const std::string& name : container_.variables.unset) note({"$" + name, "not set, and so taken as empty"});
    Notes notes;
    for (const Note& it : container_.notes) {
      if (!has(notes, it)) notes.push_back(it);
    }
    return WrittenRecipe{text(), model_, notes, secrets_};
  }

 private:
  void note(Note it) { container_.notes.push_back(std::move(it)); }
  bool is_template() const { return !base_.recipe().empty(); }
  std::string placeholder(const char* key) const { return placeholders_.contains(key) ? placeholders_.at(key) : ""; }

  Result<std::string> plain(const std::string& marked_text) const {
    const std::string settled = TRY(container_.variables.settled(marked_text));
    return is_template() ? TRY(render(settled, placeholders_)).text : settled;
  }

  // `env` would fill in a dollar sign or a token.
  void set_variable(const std::string& name, const std::string& value) {
    const bool is_safe = !contains(value, "$") && !contains(value, "{config.") && !contains(value, "{launch.") &&
                         printable(value) == value && (value.empty() || utf8_length(value) == 1);
    env_[name] = is_safe ? yaml_text(value) : fmt::format("{{literal: {}}}", yaml_text(value));
    if (is_secret_variable(name)) secrets_.push_back(value);
  }

  // A secret stays in a variable of its own, where it is masked and kept off the nodes' disks. Returns the name of
  // that variable, which is a new one if the container has another value under the secret's.
  std::string offer_secret(const std::string& name) {
    const Values& known = container_.variables.secrets;
    if (!known.contains(name)) {
      note(
          {"$" + name, fmt::format("not set here, so the cluster's secret is used; see `sparkd secret set {}`", name)});
      return name;
    }
    const std::string& value = known.at(name);
    std::string holder = name;
    const auto is_other = [&](const std::string& it) {
      return it.starts_with(holder + "=") && container_.variables.settled(it) != holder + "=" + value;
    };
    while (std::ranges::any_of(container_.values("env"), is_other) || (holder != name && known.contains(holder)))
      holder.insert(0, "PASTED_");
    set_variable(holder, value);
    return holder;
  }

  Result<> add_variable(const Container::Option& option) {
    const std::string name = TRY(plain(option.value.substr(0, option.value.find('='))));
    env_.erase(name);
    if (!is_variable_name(name) || !contains(option.value, "=")) {
      // Only the name is shown, and not what may be a stray value.
      const char* reason = is_variable_name(name) ? "it is not set here" : "that is no name for a variable";
      if (!option.written.empty())
        note({fmt::format("{} {}", option.written, name), fmt::format("left out, since {}", reason)});
      return {};
    }
    std::string value = option.value.substr(option.value.find('=') + 1);
    if (is_secret_variable(name) && has_mark(value, Mark::kUnknown)) {
      container_.variables.secrets.erase(name);
      value = marked(Mark::kSecret, name);
    }
    const std::string whole = TRY(plain(value));
    const std::vector<Piece> pieces = pieces_of(value);
    const auto is_missing = [&](const Piece& it) {
      return it.mark == Mark::kSecret && !container_.variables.secrets.contains(it.text);
    };
    const bool is_known = std::ranges::none_of(pieces, is_missing);
    if (is_known && (name == "HF_TOKEN" || name == "HUGGING_FACE_HUB_TOKEN") &&
        (whole.empty() || is_example_token(whole))) {
      note({name, "left out, since it holds no token; the one from `sparkd secret set HF_TOKEN` is used",
            !whole.empty()});
      return {};
    }
    bool refers = has_mark(value, Mark::kSecret) && (!is_known || !is_secret_variable(name));
    std::string referring;
    for (const Piece& piece : refers ? pieces : std::vector<Piece>()) {
      const bool is_reference = piece.mark == Mark::kSecret;
      referring += is_reference ? "${" + offer_secret(piece.text) + "}"
                                : TRY(plain(piece.mark ? marked(*piece.mark, piece.text) : piece.text));
      if (!is_reference && is_known && contains(piece.text, "$")) refers = false;
    }
    if (refers) env_[name] = yaml_text(referring);
    if (!refers) set_variable(name, whole);
    return {};
  }

  Result<> add_option(const Container::Option& option) {
    if (option.name == "replicas") {
      if (const std::string count = TRY(plain(option.value)); count != "0") container_.settings["replicas"] = count;
      return {};
    }
    if (!executor_keys().contains(option.name)) {
      if (const std::optional<Note> said = note_for(option)) note(*said);
      return {};
    }
    const std::string& key = executor_keys().at(option.name);
    const bool is_owner = key == "user" && has_mark(option.value, Mark::kUnknown) && contains(option.value, "$(id");
    const Result<std::string> value = is_owner ? Result<std::string>("$SHELL_USER") : plain(option.value);
    if (!value && key == "labels") note({option.written, "left out, since " + value.error().cause});
    if ((!value && key == "labels") || (key == "user" && (value == "" || value == ":"))) return {};
    Strings& items = config_[key];
    if (!is_executor_list(key)) items.clear();
    if (key == "volumes") {
      // Of two mounts at one place, the later counts.
      const std::string target = TRY(parse_mount(TRY(value))).target();
      std::erase_if(items, [&](const std::string& it) { return parse_mount(it)->target() == target; });
    }
    if (!has(items, TRY(value))) items.push_back(*value);
    return {};
  }

  Result<std::string> shell_word(const std::string& word) {
    static const RE2 typographic("^[\u2013\u2014\u2212]-?\\w|^[\u2018\u201c]\\{|^-[^= ]*\u00a0|^\\S*\u00a0-");
    static const RE2 same_on_the_node(R"(\$\(nproc\)|\$\(\([\d\s*+/-]+\)\))");
    if (RE2::PartialMatch(word, typographic))
      return bad_input("the command holds a typographic dash, quote or space", "type a plain one in its place");
    std::string text;
    std::string pending;
    for (const Piece& piece : pieces_of(word)) {
      if (piece.mark == Mark::kUnknown && RE2::FullMatch(piece.text, same_on_the_node)) {
        text += (pending.empty() ? "" : shell_quote(std::exchange(pending, ""))) + piece.text;
        continue;
      }
      if (piece.mark != Mark::kPlaceholder && piece.mark != Mark::kSecret) {
        pending += piece.mark ? TRY(container_.variables.settled(marked(*piece.mark, piece.text))) : piece.text;
        continue;
      }
      if (!pending.empty()) text += shell_quote(std::exchange(pending, ""));
      const std::string name = piece.mark == Mark::kSecret ? offer_secret(piece.text) : piece.text;
      text += piece.mark == Mark::kPlaceholder ? "{" + name + "}"
              : container_.variables.secrets.contains(piece.text)
                  ? "\"${" + name + "}\""
                  : fmt::format(R"("${{{0}:?run sparkd secret set {0}}}")", name);
    }
    return text + (pending.empty() && !text.empty() ? "" : shell_quote(pending));
  }

  // Returns the command with its program, which is the image's entrypoint unless the container names another.
  Result<std::string> whole_command(const std::string& words) {
    const Script script = TRY(scan_shell(unwrap_shells(words, starts_an_engine).text));
    if (container_.entrypoint || std::ranges::any_of(script.statements, starts_an_engine))
      return container_.entrypoint ? words : with_program(words, {});
    const Statement arguments = statement_of(container_.command);
    ProgramHints hints{image_, placeholder("runtime"), placeholder("model"), entrypoint_is_engine(image_)};
    const Engine* engine = engine_in_image(image_) != nullptr ? engine_in_image(image_) : engine_of_flags(arguments);
    std::string guessed = with_program(words, hints);
    const bool lacks_program = words.empty() || guessed != words || words == "serve" || words.starts_with("serve ");
    if (!lacks_program) return words;
    // Python's engines are on the PATH of any image, but llama.cpp may be anywhere.
    if (guessed != words &&
        (hints.only_arguments || (engine != nullptr && engine != &llama_cpp()) || !hints.runtime.empty())) {
      note({"the command", "it starts with the program that the image's entrypoint is taken to run", false});
      return guessed;
    }
    note({"the command", "the image's own entrypoint runs it", false});
    return std::string(trim(fmt::format("{} {}", kImageEntrypoint, words)));
  }

  Result<> write_command() {
    Strings words = container_.entrypoint.value_or(Strings());
    words.insert(words.end(), container_.command.begin(), container_.command.end());
    if (words.size() <= 1 && has(words_of("bash sh"), split(join(words, ""), '/').back()))
      return bad_input("the container only opens a shell",
                       "put the engine's command after the image, in place of that");
    for (std::string& word : words) word = TRY(shell_word(word));
    Unwrapped unwrapped = unwrap_shells(TRY(whole_command(join(words, " "))), starts_an_engine);
    unwrapped.prelude.push_back(unwrapped.text);
    command_ = join(unwrapped.prelude, "\n");
    if (command_.empty()) return bad_input("the container has no command", "add the engine's");
    const Script script = TRY(scan_shell(command_));
    if (std::ranges::any_of(script.statements, starts_an_engine) || !placeholder("runtime").empty()) return {};
    const Engine* engine = engine_in_image(image_);
    if (engine == nullptr) engine = engine_of_flags(statement_of(container_.command));
    runtime_ = (engine != nullptr ? *engine : generic()).traits.runtimes.front();
    if (engine == nullptr) note({"the command", "sparkd knows no such engine, and expects OpenAI's API of it"});
    return {};
  }

  // Plans the recipe as it stands, to learn where the engine would listen.
  Result<> settle_ports() {
    v1::Bundle bundle;
    bundle.add_recipe()->set_text(text());
    bundle.mutable_recipe(0)->set_source("the recipe");
    bundle.mutable_recipe()->MergeFrom(base_.recipe());
    if (is_template()) bundle.mutable_recipe(0)->mutable_text()->append("pre_exec: []\n");
    const Result<Resolved> draft = resolve(bundle, {}, ideal_sparks(1).front().inventory);
    if (!draft) {
      // The error comes again once the recipe is used, unless an option mends it.
      if (!container_.values("publish").empty()) note({"the published ports", "left out; --port chooses the engine's"});
      return {};
    }
    const v1::Launch& launch = draft->launch;
    const Engine& engine = *TRY(find_engine(launch.engine()));
    const Command planned = TRY(engine.parse(launch.command()));
    Command command = TRY(engine.parse(command_));
    const std::string& variable = engine.traits.host_variable;
    const bool by_variable = !variable.empty() && !contains(command_, variable);
    const auto takes = [&](const char* key) {
      return planned.has(engine.flag_for(key)) || (planned.recognised() && engine.traits.takes_flags);
    };
    // A script that names the port again, as to wait for it, would be left waiting.
    std::string again = command_;
    const bool names_it_once =
        RE2::GlobalReplace(&again, fmt::format(R"((?:localhost|\d):{}\b)", launch.port()), "") == 0;
    const PortChoice choice =
        TRY(choose_port({launch.port(), takes("port") || planned.recognised() || env_.contains(variable),
                         (takes("port") || by_variable) && names_it_once,
                         planned.has(engine.flag_for("host")) || env_.contains(variable), takes("host") || by_variable},
                        container_));
    const bool moves_host = !choice.host.empty() && choice.host != (launch.host().empty() ? "0.0.0.0" : launch.host());
    if (by_variable && env_.erase(variable) > 0) {
      defaults_["host"] = yaml_text(launch.host().empty() ? "0.0.0.0" : launch.host());
      defaults_["port"] = std::to_string(choice.port);
    }
    for (const auto& [key, value] : {std::pair("host", moves_host ? choice.host : ""),
                                     {"port", choice.port != launch.port() ? std::to_string(choice.port) : ""}}) {
      if (!value.empty() && takes(key)) command.set(engine.flag_for(key), {value});
      if (!value.empty() && !takes(key)) defaults_[key] = yaml_text(value);
    }
    command_ = command.text();
    model_ = launch.model();
    if (choice.closed) container_.settings.emplace("expose", "cluster");
    // A program outside a container is on one machine, and only the head's gateway reaches the head's loopback.
    const bool on_loopback = (moves_host ? choice.host : launch.host()) == "127.0.0.1";
    on_head_ = launch.node_count() == 1 && (container_.local || (container_.proxied_port != 0 && on_loopback));
    if (container_.local) note({"the command", "it runs on the head, without a container", false});
    return {};
  }

  std::string command_text() const {
    const Result<Rendered> rendered = render(command_, {});
    const bool is_plain = is_template() || (rendered && rendered->gaps.empty() && rendered->text == command_);
    const std::string text = is_plain ? command_ : replace_all(replace_all(command_, "{", "{{"), "}", "}}");
    return printable(text) == text ? "|-\n  " + replace_all(text, "\n", "\n  ") : yaml_text(text);
  }

  std::string text() const {
    std::string all = container_.local ? "executor: local\n" : fmt::format("container: {}\n", yaml_text(image_));
    if (!runtime_.empty()) all += fmt::format("runtime: {}\n", runtime_);
    if (on_head_) all += "layout: {placements: [{host: localhost}]}\n";
    Values defaults = defaults_;
    for (const Value& it : child(root_, "defaults").items) {
      // Such a default has gone into the container's settings.
      const std::string name = "{" + it.key + "}";
      if (contains(child(root_, "command").text, name) && !contains(command_, name)) defaults.emplace(it.key, "null");
    }
    Values config;
    for (const auto& [key, items] : config_) {
      Strings quoted;
      for (const Value& it : list_in(child(child(root_, "executor_config"), key))) quoted.push_back(json_text(it));
      for (const std::string& it : items) quoted.push_back(yaml_text(it));
      config[key] = is_executor_list(key) ? "[" + join(quoted, ", ") + "]" : quoted.back();
    }
    Values settings;
    for (const auto& [key, value] : container_.settings) {
      if (child(root_, "sparkd").find(key) == nullptr) settings[key] = yaml_text(value);
    }
    return all + yaml_map("defaults", defaults) + yaml_map("env", env_) + yaml_map("executor_config", config) +
           yaml_map("sparkd", settings) + "command: " + command_text() + "\n";
  }

  Container container_;
  const v1::Bundle& base_;
  const Value root_;
  Values placeholders_;
  std::string image_;
  std::string runtime_;
  std::string command_;
  std::string model_;
  bool on_head_ = false;
  Values defaults_;  // These two hold YAML.
  Values env_;
  std::map<std::string, Strings> config_;
  Strings secrets_;
};

}  // namespace

Result<WrittenRecipe> write_recipe(Container container, const v1::Bundle& base) {
  const std::string place = container.place;
  const Strings unset = container.variables.unset;
  Value root = TRY(merge_documents(base));
  Result<WrittenRecipe> written = at(place, ContainerWriter(std::move(container), base, std::move(root)).write());
  if (!written && !unset.empty()) written.error().remedy += fmt::format(" (not set here: ${})", join(unset, ", $"));
  return written;
}

}  // namespace sparkd::core
