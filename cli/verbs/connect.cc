#include "cli/connect/access.h"
#include "cli/connect/client_files.h"
#include "cli/input/prompt.h"
#include "cli/output/json_parts.h"
#include "cli/verbs/verbs.h"
#include "core/connect/target.h"
#include "core/gateway/api.h"
#include "core/model/names.h"
#include "core/shell/scan.h"
#include "core/text/url.h"
#include "platform/process.h"

namespace sparkd::cli {
namespace {

struct ConnectOptions : JsonOptions {
  Text client = required("CLIENT", "claude-code, codex, opencode, open-webui or aider");
  Text model =
      completed(text("MODEL", "", "A name from `sparkd gateway` (default: the default model, or the only one)"));
  Flag write = flag("--write", "Merge the settings into the client's own file, and keep a copy of the old one");
  Text url = text("--url", "URL", "The gateway's address as the client sees it (default: one that answers from here)");
  Text key = text("--key", "NAME", "Name the key that is made and then reused, even where none is needed");
  Number context =
      number("--context", "TOKENS", {256, 1'000'000'000}, "The context length, if the engine does not tell it");
  Flag yes = flag("--yes,-y", "Do not ask before making the gateway's first key");
};

Result<> ask_for_first_key(const ConnectOptions& options) {
  constexpr const char* kEffect =
      "From then on, programs on the head need a key too, and those without one are refused";
  if (options.yes) return {};
  if (options.json || !has_terminal())
    return bad_input(fmt::format("this would make the gateway's first key. {}; nothing was changed", kEffect),
                     "pass --yes if that is meant");
  if (confirm(fmt::format("{} needs the gateway's first key. {}. Make it?", options.client, kEffect))) return {};
  return bad_input("nothing was changed, since you declined", "answer y, or pass --yes");
}

void warn_of_model(const v1::GatewayStatus::Model& model, const core::ClientSetup& setup, uint64_t context_tokens) {
  if (model.state() == "down") warn(model.reason());
  if (context_tokens == 0)
    warn(
        fmt::format("the context length of {} is not known, so the client guesses it or keeps an old one; give "
                    "--context, or connect again "
                    "once the model has started",
                    model.name()));
  if (setup.needs_tools && !model.capabilities().empty() && !core::has(model.capabilities(), "tools"))
    warn(fmt::format(
        "{} does not seem to take tools, which {} needs; vLLM takes them with --enable-auto-tool-choice and "
        "--tool-call-parser",
        model.name(), setup.command.front()));
}

Result<std::vector<MergedFile>> merge_all(const core::ClientSetup& setup) {
  std::vector<MergedFile> merged;
  merged.reserve(setup.files.size());
  for (const core::ClientFile& file : setup.files) merged.push_back(TRY(merge_into(path_of(file), file)));
  return merged;
}

Result<std::string> text_of(const core::ClientFile& file) {
  return core::merge_settings("", file.format, file.settings, file.name);
}

// Standard output has only what a shell or the file takes, unless there are several files to tell apart.
Result<> print_settings(const core::ClientSetup& setup) {
  if (setup.needs_only_variables) {
    for (const auto& [name, value] : setup.variables)
      print(fmt::format("export {}={}", name, core::shell_quote(value)));
    return {};
  }
  for (const core::ClientFile& file : setup.files) {
    (setup.files.size() > 1 ? print : note)(fmt::format("# In {}:", path_of(file).native()));
    print_bytes(TRY(text_of(file)));
  }
  return {};
}

// Returns the copy of each old file, or an empty path.
Result<std::vector<Path>> write_settings(const core::ClientSetup& setup) {
  std::vector<Path> copies;
  for (const MergedFile& file : TRY(merge_all(setup))) {
    const Path& copy = copies.emplace_back(TRY(save(file)));
    note(file.before == file.after ? fmt::format("{} has these settings already.", file.path.native())
         : copy.empty()            ? fmt::format("Wrote {}.", file.path.native())
                                   : fmt::format("Changed {}. The old file is {}.", file.path.native(), copy.native()));
  }
  return copies;
}

Result<Json> connection_json(const core::Connection& connection, const core::ClientSetup& setup,
                             const std::vector<Path>& copies) {
  Json files = Json::array();
  for (const core::ClientFile& file : setup.files) {
    files.push_back({{"path", path_of(file)},
                     {"settings", file.settings},
                     {"text", TRY(text_of(file))},
                     {"written", !copies.empty()},
                     {"backup", text_or_null(copies.empty() ? "" : copies.at(files.size()))}});
  }
  return Json{{"url", connection.url},
              {"model", connection.model},
              {"context_tokens", or_null(connection.context_tokens > 0, connection.context_tokens)},
              {"env", setup.needs_only_variables ? Json(setup.variables) : Json::object()},
              {"files", files}};
}

Result<> connect_client(const ConnectOptions& options) {
  // Clients insist on some key. This one is sent where the gateway needs none.
  core::Connection connection{.key = "none"};
  core::ClientSetup setup = TRY(core::set_up_client(options.client, connection));
  if (options.has_rest && options.json) return bad_input("a client that is started has the output", "leave out --json");
  if (!options.key.empty()) TRY(at("--key", core::check_name(options.key, "key")));
  // What can fail does so before a key is made.
  if (options.has_rest) TRY(check_installed(setup));
  if (options.write) TRY(merge_all(setup));
  const Client client = TRY(find_controller());
  const v1::GatewayStatus gateway = TRY(client.gateway());
  const v1::GatewayStatus::Model model = TRY(core::choose_model(gateway, options.model));
  connection.url = TRY(find_gateway(client, gateway, options.url));
  connection.model = model.name();
  connection.context_tokens = options.context ? *options.context : model.context_tokens();
  connection.capabilities.assign(model.capabilities().begin(), model.capabilities().end());

  v1::ApiKey key;
  const bool is_local = core::names_loopback(core::split(connection.url, '/').at(2));
  if (!is_local || !gateway.keys().empty() || model.wants_key() || !options.key.empty()) {
    if (gateway.keys().empty()) TRY(ask_for_first_key(options));
    const std::string usual = core::name_from(options.client + "-" + core::split(platform::host_name(), '.').front());
    key = TRY(obtain_key(client, gateway, options.key.empty() ? usual : options.key, !options.key.empty()));
    connection.key = key.key();
  }
  setup = TRY(core::set_up_client(options.client, connection));
  note(fmt::format(
      "{} uses {} at {}{}, with {}.", options.client, model.name(), connection.url,
      connection.context_tokens > 0 ? fmt::format(" ({} tokens of context)", connection.context_tokens) : "",
      key.name().empty() ? "no key" : "the key " + key.name()));
  if (!core::allows(gateway, {key.models().begin(), key.models().end()}, model.name()))
    warn(fmt::format("the key {0} may not use {1}; see `sparkd key list`", key.name(), model.name()));
  std::ranges::for_each(setup.files, warn_of_overrides);
  warn_of_model(model, setup, connection.context_tokens);
  const std::vector<Path> copies = options.write ? TRY(write_settings(setup)) : std::vector<Path>();
  if (!setup.advice.empty()) note(setup.advice);
  if (options.has_rest) return start_client(setup, options.rest);
  if (!options.json) return options.write ? Result<>() : print_settings(setup);
  Json json{{"client", options.client}, {"key_name", text_or_null(key.name())}, {"key", text_or_null(key.key())}};
  json.update(TRY(connection_json(connection, setup, copies)));
  write(json);
  return {};
}

}  // namespace

Verb connect_verb() {
  return {
      "connect", "Set up a coding agent or a chat page to use a model", connect_client,
      "It prints the client's settings. With `--` at the end it starts the client with them instead, changes none of\n"
      "its files, and passes on what follows. On another machine, set SPARKD_HOST=ssh://HEAD first.",
      Rest::kCommand};
}

}  // namespace sparkd::cli
