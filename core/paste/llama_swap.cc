#include "core/paste/llama_swap.h"

#include <re2/re2.h>

#include <ranges>

#include "core/gateway/alias.h"
#include "core/paste/docker_run.h"
#include "core/paste/members.h"
#include "core/paste/recipe_writer.h"
#include "core/paste/script.h"
#include "core/recipe/json.h"
#include "core/recipe/reader.h"
#include "core/recipe/template.h"
#include "core/text/ipv4.h"
#include "core/text/url.h"

namespace sparkd::core {
namespace {

constexpr const char* kSwapsByMemory = "left out, since sparkd keeps as many models loaded as fit in memory";

std::string without_comment_lines(const std::string& text) {
  Strings lines = split(text, '\n');
  std::erase_if(lines, [](const std::string& it) { return trim(it).starts_with('#'); });
  return join(lines, "\n");
}

// The macros of the file or of one model. A macro may use those that stand before it.
class Macros {
 public:
  explicit Macros(const Surroundings& around) : variables(around) {}

  Result<> define(const Value& map) {
    if (!map.is_null() && map.kind != Value::Kind::kMap) return Reader::wrong(map, "a map", "macros: {NAME: VALUE}");
    for (const Value& macro : map.items) {
      TRY(Reader::scalar(macro));
      const auto known = std::ranges::find(all_, macro.key, &Value::key);
      (known != all_.end() ? *known : all_.emplace_back()) = macro;
    }
    return {};
  }

  // Every macro may use this one.
  void define_first(const char* name, Value value) {
    value.key = name;
    all_.insert(all_.begin(), std::move(value));
  }

  // A value that is one macro keeps that macro's type.
  Result<Value> filled(Value value) {
    for (Value& item : value.items) item = TRY(filled(item));
    if (value.kind != Value::Kind::kText) return value;
    for (const auto& macro : std::views::reverse(all_)) {
      const std::string reference = "${" + macro.key + "}";
      if (value.text == reference) value.kind = macro.kind;
      const size_t uses = (value.text.size() - replace_all(value.text, reference, "").size()) / reference.size();
      if (value.text.size() + (uses * macro.text.size()) > kMaxCommandLength)
        return at(value.place(), Result<Value>(too_long("with its macros filled in, the value")));
      value.text = replace_all(value.text, reference, macro.text);
    }
    return value;
  }

  // Also fills in the shell's variables, and refuses a macro that is left.
  Result<std::string> text(const Value& value, bool is_command = false) {
    static const RE2 reference(R"((?s)(.*?)\$\{(env\.)?([\w-]+)\})", RE2::Latin1);
    if (value.is_null()) return "";
    TRY(Reader::scalar(value));
    std::string whole = TRY(filled(value)).text;
    if (is_command) whole = without_comment_lines(whole);
    re2::StringPiece rest(whole);
    std::string result;
    for (std::string before, from_shell, name; RE2::Consume(&rest, reference, &before, &from_shell, &name);) {
      if (from_shell.empty())
        return bad_input(fmt::format("there is no macro `{}`", name),
                         "define it under `macros`, above any macro that uses it", value.place());
      result += before + variables.get(name);
      if (has(variables.unset, name))
        return bad_input(fmt::format("${} is not set", name), fmt::format("put {}=VALUE before `sparkd`", name),
                         value.place());
      if (result.size() > kMaxCommandLength) return at(value.place(), Result<std::string>(too_long("the value")));
    }
    return result.append(rest.data(), rest.size());
  }

  Result<std::string> plain(const Value& value) { return variables.settled(TRY(text(value))); }

  Result<int64_t> number(const Value& value, int64_t otherwise) {
    if (value.is_null()) return otherwise;
    if (const std::optional<int64_t> read = to_integer(replace_all(TRY(plain(value)), "_", ""))) return *read;
    return Reader::wrong(value, "a whole number", value.key + ": 300");
  }

  Variables variables;

 private:
  std::vector<Value> all_;
};

class SwapReader {
 public:
  SwapReader(const Value& root, const Surroundings& around)
      : root_(root),
        around_(around),
        folder_(around.file.empty() ? around.working_folder : parent_of(around.file)),
        macros_(around) {}

  Result<Listing> read() {
    constexpr size_t kMaxModels = 200;
    TRY(macros_.define(child(root_, "macros")));
    std::vector<Value> models = child(root_, "models").items;
    if (models.size() > kMaxModels)
      return bad_input(fmt::format("there are more than {} models", kMaxModels), "split the file", root_.place());
    std::ranges::sort(models, {}, &Value::key);  // llama-swap gives out its ports in this order.
    next_port_ = TRY(macros_.number(child(root_, "startPort"), 5800));
    for (const Value& model : models) TRY(at(model.place(), add_model(model)));
    for (const Value& peer : child(root_, "peers").items) TRY(at(peer.place(), add_peer(peer)));
    for (const Value& member : root_.items) note_setting(member);
    return std::move(listing_);
  }

 private:
  void note_setting(const Value& member) {
    const std::string& key = member.key;
    if (member.is_null() || has(words_of("macros models peers startPort globalTTL"), key)) return;
    if (key == "hooks" && member.items.size() == 1 && child(member, "on_startup").items.size() == 1 &&
        child(member, "on_startup").find("preload") != nullptr)
      return;
    listing_.notes.push_back({key, has(words_of("groups matrix routing"), key) ? kSwapsByMemory
                                   : key == "apiKeys" ? "left out; `sparkd key create NAME` makes a key for the gateway"
                                   : key == "healthCheckTimeout"
                                       ? "left out, since sparkd waits for as long as a start makes progress"
                                       : "left out, since sparkd has nothing like it"});
  }

  // Returns the model's id, and those of its other names.
  Result<Strings> names_of(const Value& model, Macros& macros) {
    Strings names{model.key};
    std::vector<Value> written = list_in(child(model, "aliases"));
    for (const Value& it : child(child(model, "filters"), "setParamsByID").items) written.push_back(text_value(it.key));
    for (const Value& alias : written) {
      if (std::string name = TRY(macros.plain(alias)); !has(names, name)) names.push_back(std::move(name));
    }
    return names;
  }

  // `target` has all but the name and the parameters.
  Result<> add_aliases(const Value& holder, const Strings& names, const v1::Alias& target, Macros& macros,
                       Notes& notes) {
    const Value& filters = child(holder, "filters");
    for (const Value& filter : filters.items) {
      if (filter.key != "setParams" && filter.key != "setParamsByID")
        notes.push_back({"filters." + filter.key, "left out, since the gateway takes no parameter out of a request"});
    }
    for (const std::string& name : names) {
      Value forced = TRY(macros.filled(child(filters, "setParams")));
      for (const Value& own : child(filters, "setParamsByID").items) {
        if (TRY(macros.plain(text_value(own.key))) != name) continue;
        for (const Value& parameter : TRY(macros.filled(own)).items) forced.member(parameter.key) = parameter;
      }
      std::erase_if(forced.items, [](const Value& it) { return it.key == "model"; });
      v1::Alias alias = target;
      alias.set_name(name);
      if (!forced.items.empty()) alias.set_forced(json_text(forced));
      if (const Result<> sound = check_alias(alias); !sound || contains(alias.forced(), "${")) {
        notes.push_back(
            {"filters.setParams", "left out, since " + (sound ? "it holds a variable" : sound.error().cause)});
        alias.clear_forced();
        TRY(check_alias(alias));
      }
      if (std::ranges::count(listing_.aliases, name, &v1::Alias::name) > 0)
        return bad_input(fmt::format("two models have the name `{}`", name), "take it from one of them");
      listing_.aliases.push_back(std::move(alias));
    }
    return {};
  }

  Result<> add_peer(const Value& peer) {
    v1::Alias target;
    const std::string url = TRY(macros_.plain(child(peer, "proxy")));
    target.set_url(url.substr(0, url.find_last_not_of('/') + 1) + "/v1");
    if (const std::string key = TRY(macros_.text(child(peer, "apiKey"))); !key.empty()) {
      std::string secret = "PEER_" + peer.key + "_API_KEY";
      RE2::GlobalReplace(&secret, R"(\W)", "_");
      target.set_api_key_secret(pieces_of(key).front().mark == Mark::kSecret ? pieces_of(key).front().text : secret);
      listing_.notes.push_back(
          {"the apiKey of " + peer.key,
           fmt::format("left out; store it with `sparkd secret set {}`", target.api_key_secret())});
    }
    if (!child(peer, "timeouts").is_null())
      listing_.notes.push_back({"the timeouts of " + peer.key, "left out, since sparkd has nothing like it"});
    for (const Value& model : list_in(child(peer, "models"))) {
      target.set_model(TRY(macros_.plain(model)));
      Strings names{peer.key + "/" + target.model()};
      if (std::ranges::count(listing_.aliases, target.model(), &v1::Alias::name) == 0) names.push_back(target.model());
      TRY(add_aliases(peer, names, target, macros_, listing_.notes));
    }
    return {};
  }

  Result<> add_model(const Value& model) {
    if (child(model, "cmd").is_null())
      return bad_input(fmt::format("the model `{}` has no `cmd`", model.key), "add the command that starts it");
    Macros macros = macros_;
    TRY(macros.define(child(model, "macros")));
    macros.define_first("MODEL_ID", text_value(model.key));
    Value command = child(model, "cmd");
    command.text = without_comment_lines(TRY(Reader::scalar(command)));
    const bool takes_port = contains(TRY(macros.filled(command)).text, "${PORT}");
    if (takes_port) macros.define_first("PORT", {Value::Kind::kNumber, std::to_string(next_port_++)});
    const Value& written_proxy = child(model, "proxy");
    const std::string address = !written_proxy.is_null()
                                    ? TRY(macros.plain(written_proxy))
                                    : fmt::format("http://localhost:{}", takes_port ? next_port_ - 1 : 8080);
    const Url proxy = TRY(at(written_proxy.place(), parse_url(address)));
    Container container = TRY(at(command.place(), container_for(model, TRY(macros.text(command, true)), macros)));
    container.proxied_port = proxy.port;
    const Strings names = TRY(names_of(model, macros));
    v1::Alias target;
    target.set_model(model.key);
    if (const char* doubt = why_not_run(model, container, proxy)) {
      if (is_here(proxy)) {
        listing_.notes.push_back({model.key, fmt::format("this model is left out, since {}", doubt)});
        return {};
      }
      listing_.notes.push_back(
          {model.key, fmt::format("its cmd is left out, and its requests go to {}", proxy.origin)});
      target.set_url(address.substr(0, address.find_last_not_of('/') + 1) + "/v1");
      if (const std::string own = TRY(macros.plain(child(model, "useModelName"))); !own.empty()) target.set_model(own);
      return add_aliases(model, names, target, macros, listing_.notes);
    }
    TRY(add_aliases(model, names, target, macros, container.notes));
    TRY(add_lifetime(model, names, macros, container));
    for (const Value& member : model.items) TRY(note_member(member, macros, container));
    listing_.entries.push_back({model.key, std::move(container), Likelihood::kCertain});
    return {};
  }

  static bool is_here(const Url& proxy) {
    return is_loopback(proxy.host) || has(words_of("localhost 0.0.0.0 ::1 host.docker.internal"), proxy.host);
  }

  // Returns null if sparkd can run the model's command, and stop it again.
  static const char* why_not_run(const Value& model, const Container& container, const Url& proxy) {
    if (!container.local) return nullptr;
    const Strings& words = container.command;
    const std::string program = split(words[words.size() > 1 && words[0] == "sudo" ? 1 : 0], '/').back();
    if (has(words_of("docker docker-compose podman ssh systemctl kubectl sleep tail true"), program))
      return "its cmd runs no server itself; give sparkd the `docker run` line or the Compose file";
    if (likelihood_of(container) == Likelihood::kCertain) return nullptr;
    const Value& stop = child(model, "cmdStop");
    return (!stop.is_null() && !contains(stop.text, "${PID}")) || !is_here(proxy)
               ? "sparkd could not stop what its cmd starts; give sparkd that script, or the `docker run` line in it"
               : nullptr;
  }

  Result<Container> container_for(const Value& model, const std::string& command, Macros& macros) {
    Strings lines = split(command, '\n');
    for (std::string& line : lines) {
      if (trim(line).ends_with('\\')) line.erase(line.rfind('\\'));
    }
    Strings words = TRY(split_words(join(lines, "\n")));
    if (words.empty()) return bad_input("the cmd is empty", "add the command that starts the model");
    Strings env;
    for (const Value& item : list_in(child(model, "env"))) env.push_back(TRY(macros.text(item)));
    Surroundings inner = around_;
    inner.working_folder = folder_;
    for (const std::string& pair : env) inner.variables[split(pair, '=').front()] = pair.substr(pair.find('=') + 1);
    Strings quoted = words;
    for (std::string& word : quoted) word = shell_quote(word);
    Result<Listing> script = read_script(join(quoted, " "), "", inner);
    const bool is_direct = mentions_docker_run(join(words, " "));
    // A script of the owner's that cannot be followed may still be run as it is.
    const bool is_followed = script && script->entries.size() == 1 && script->entries[0].container &&
                             write_recipe(*script->entries[0].container, {});
    if (!script) script.error().place.clear();
    Listing found = is_direct || is_followed ? TRY(std::move(script)) : Listing();
    Container container(around_);
    if (found.entries.size() == 1) {
      Result<Container>& only = found.entries.front().container;
      if (!only) only.error().place.clear();
      container = TRY(std::move(only));
      container.notes.insert(container.notes.end(), found.notes.begin(), found.notes.end());
      for (const std::string& pair : is_direct ? env : Strings()) {
        const auto passes_it = [&](const std::string& it) { return it.starts_with(split(pair, '=').front() + "="); };
        if (std::ranges::none_of(container.values("env"), passes_it))
          container.notes.push_back(
              {"env " + split(pair, '=').front(), "left out, since it never reached the container"});
      }
    } else {
      make_local(std::move(words), env, container);
    }
    container.variables.secrets.insert(macros.variables.secrets.begin(), macros.variables.secrets.end());
    container.place = model.place();
    return container;
  }

  // llama-swap is taken to have run in the folder of its configuration.
  void make_local(Strings words, const Strings& env, Container& container) const {
    bool is_relative = false;
    for (size_t at = 0; at < words.size(); ++at) {
      const bool is_file = at == 0
                               ? contains(words[0], "/") && !contains(words[0], "=")
                               : words[at].ends_with(".gguf") && words[at].find_first_of(" :=") == std::string::npos &&
                                     !has(words_of("-hff --hf-file"), words[at - 1]);
      const bool is_dotted = words[at].starts_with("./") || words[at].starts_with("../");
      if (words[at].starts_with("~/")) words[at].replace(0, 1, marked(Mark::kHome));
      if ((!is_file && !is_dotted) || words[at].starts_with('/') || pieces_of(words[at]).front().mark) continue;
      words[at] = path_from(folder_, words[at]);
      is_relative = true;
    }
    if (is_relative) container.add("workdir", folder_, "cmd");
    container.local = true;
    container.entrypoint = Strings();
    container.command = std::move(words);
    for (const std::string& pair : env) container.add_variable(pair, "env");
  }

  Result<> add_lifetime(const Value& model, const Strings& names, Macros& macros, Container& container) {
    constexpr int64_t kYear = int64_t{365} * 86400;
    int64_t ttl = TRY(macros.number(child(model, "ttl"), -1));
    if (ttl < 0) ttl = TRY(macros_.number(child(root_, "globalTTL"), 0));
    if (ttl > 0) container.settings["idle_timeout_s"] = std::to_string(std::min(ttl, kYear));
    const auto lists_it = [&](const Value& list) {
      return std::ranges::any_of(list_in(list),
                                 [&](const Value& it) { return has(names, macros_.plain(it).value_or("")); });
    };
    const Value& routed = child(child(child(child(root_, "routing"), "router"), "settings"), "groups");
    const bool stays =
        ttl <= 0 &&
        std::ranges::any_of((routed.is_null() ? child(root_, "groups") : routed).items, [&](const Value& it) {
          return child(it, "persistent").truthy() && lists_it(child(it, "members")) &&
                 (child(it, "swap").text == "false" || list_in(child(it, "members")).size() == 1);
        });
    if (stays) container.notes.push_back({"persistent", "the model starts at once, and is never evicted", false});
    if (!stays) container.settings["on_demand"] = "true";
    container.preloads = lists_it(child(child(child(root_, "hooks"), "on_startup"), "preload"));
    return {};
  }

  static Result<> note_member(const Value& member, Macros& macros, Container& container) {
    const std::string& key = member.key;
    if (member.is_null() || has(words_of("cmd proxy env aliases ttl macros filters"), key)) return {};
    if (key == "useModelName") {
      const bool is_own = has(container.command, TRY(macros.text(member)));
      container.notes.push_back({key, "left out, since the gateway asks the engine for its first model", !is_own});
    } else if (has(words_of("cmdStop checkEndpoint"), key)) {
      container.notes.push_back({key, "left out, since sparkd probes and stops the engine itself"});
    } else {
      container.notes.push_back({key, "left out, since sparkd has nothing like it"});
    }
    return {};
  }

  const Value& root_;
  const Surroundings& around_;
  const std::string folder_;
  Macros macros_;
  int64_t next_port_ = 0;
  Listing listing_{"model", "llama-swap configuration"};
};

}  // namespace

bool is_llama_swap_file(const Value& root) {
  const Value& models = child(root, "models");
  return (models.kind == Value::Kind::kMap &&
          std::ranges::any_of(models.items, [](const Value& it) { return it.find("cmd") != nullptr; })) ||
         (models.items.empty() && child(root, "peers").kind == Value::Kind::kMap);
}

Result<Listing> read_llama_swap(const Value& root, const Surroundings& around) {
  return SwapReader(root, around).read();
}

}  // namespace sparkd::core
