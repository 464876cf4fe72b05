#include <re2/re2.h>

#include "core/engine/registry.h"

namespace sparkd::core {
namespace {

// A generic server whose address is the variable OLLAMA_HOST.
class Ollama final : public Engine {
 public:
  Ollama()
      : Engine({.id = "ollama",
                .display_name = "generic",
                .runtimes = {"ollama"},
                .programs = {{"ollama", "serve"}},
                .image = "ollama/ollama:latest",
                .host = "127.0.0.1",
                .port = 11434,
                .multi_node = false,
                .takes_flags = false,
                .uses_hub = false,
                .keeps_last_prompt = true,
                .host_variable = "OLLAMA_HOST",
                .cache_folders = {".ollama"},
                .caches_models = true,
                .metrics_path = "",
                .facts = {{"/api/ps", "/models/0/context_length"},
                          {"/api/show", "/capabilities", "tools", "{}"},
                          {"/api/show", "/capabilities", "thinking", "{}"},
                          {"/api/show", "/capabilities", "vision", "{}"}}}) {}

  Result<Strings> generate(const std::string& model) const override {
    return Strings{"bash", "-c",
                   R"(ollama serve & until ollama list >/dev/null 2>&1; do kill -0 $! || exit; sleep 0.1; done; )"
                   R"({ ollama show "$0" >/dev/null 2>&1 || ollama pull "$0"; } && wait $!)",
                   model};
  }

  Result<> finish(LaunchBuilder& builder) const override {
    static const RE2 address(R"((?:http://)?([^:/]*)(?::(\d{1,5}))?/?)");
    static const RE2 assignment(R"(\bOLLAMA_HOST=["']?([\w.:/-]+))");
    std::string written = builder.variable("OLLAMA_HOST");
    RE2::PartialMatch(builder.command.text(), assignment, &written);
    std::string host;
    std::string port;
    if (written.empty() || !RE2::FullMatch(written, address, &host, &port)) return {};
    const auto number = static_cast<uint32_t>(to_integer(port).value_or(traits.port));
    if (builder.settings.from_user("port") && number != builder.launch.port()) {
      return bad_input(fmt::format("the recipe sets OLLAMA_HOST to {}, which beats the port", written),
                       "take it out, and sparkd sets it from `host` and `port`");
    }
    builder.launch.set_host(host == "0.0.0.0" ? "" : host);
    builder.launch.set_port(number);
    return {};
  }

  void plan_rank(RankBuilder& rank) const override {
    rank.env["OLLAMA_HOST"] =
        fmt::format("{}:{}", rank.launch.host().empty() ? "0.0.0.0" : rank.launch.host(), rank.launch.port());
    rank.env["OLLAMA_KEEP_ALIVE"] = "-1";  // A ready model must stay loaded.
  }
};

}  // namespace

const Engine& ollama() {
  static const Ollama engine;
  return engine;
}

}  // namespace sparkd::core
