#include "core/engine/program.h"

#include <re2/re2.h>

#include "core/engine/registry.h"

namespace sparkd::core {
namespace {

// Returns the image's name without its tag or digest.
std::string repository_of(const std::string& image) {
  const std::string name = lower(image.substr(0, image.find('@')));
  return name.substr(0, name.find(':', name.rfind('/') + 1));
}

bool names_a_model(const std::string& word, const ProgramHints& hints) {
  static const RE2 program(R"((?:\.|s?bin|build|scripts?|tools?|app|src)/.*|.*/s?bin/.*|.*\.(?:sh|bash|py|js))");
  static const RE2 repository(R"(\w[\w.-]*/\w[\w.:-]*)");
  static const RE2 folder(R"((?i)[~/].*(?:model|weights|checkpoint|snapshots/).*)");
  if (contains(word, "=")) return false;
  if (word == "{model}" || word == hints.model || word.ends_with(".gguf")) return true;
  if (RE2::FullMatch(word, program)) return false;
  if (RE2::FullMatch(word, repository)) return word.starts_with(hints.model);
  return entrypoint_is_engine(hints.image) && RE2::FullMatch(word, folder);
}

const Engine& engine_for(const Statement& arguments, const ProgramHints& hints) {
  for (const Engine* engine : all_engines()) {
    if (has(engine->traits.runtimes, replace_all(lower(hints.runtime), "_", "-"))) return *engine;
  }
  const Engine* engine = engine_in_image(hints.image);
  if (engine == nullptr) engine = engine_of_flags(arguments);
  return engine != nullptr ? *engine : vllm();
}

// In Compose, from where such commands are copied, a line break is only a blank.
std::string with_flag_lines_joined(std::string text, const std::vector<Statement>& statements) {
  for (size_t at = statements.size() - 1; at > 0; --at) {
    const size_t end = statements[at - 1].back().span.end;
    const std::string gap = text.substr(end, statements[at].front().span.begin - end);
    if (is_flag(statements[at].front()) && trim(gap).empty())
      text.replace(end, gap.size(), replace_all(gap, "\n", " \\\n"));
  }
  return text;
}

// The older images' entrypoint took --model, which their `vllm serve` refuses.
std::string vllm_command(const std::string& before, const std::string& arguments) {
  const std::string text = before + "vllm serve " + arguments;
  Result<Command> command = vllm().parse(text);
  const std::optional<Word> model = command ? command->value({"--model"}) : std::nullopt;
  if (!model || !is_flag(command->words().at(2))) return std::string(trim(text));
  const std::string written = text.substr(model->span.begin, model->span.end - model->span.begin);
  command->remove({"--model"});
  command->rewrite(command->words().at(1),
                   "serve " + (model->literal && contains(written, "--model") ? shell_quote(model->value) : written));
  return command->text();
}

std::string program_for(const Engine& engine, const std::string& first, const std::string& image) {
  const bool is_model = !first.empty() && !first.starts_with('-');
  // Older images of SGLang have no `sglang serve`.
  if (&engine == &sglang()) return std::string("python3 -m sglang.launch_server") + (is_model ? " --model-path" : "");
  if (&engine != &llama_cpp()) return join(engine.traits.programs.front(), " ");
  return std::string(is_own_llama_image(image) ? "/app/llama-server" : "llama-server") +
         (is_model ? " " + engine.generate(first).value().at(1) : "");
}

}  // namespace

bool starts_an_engine(const Statement& statement) {
  return std::ranges::any_of(all_engines(), [&](const Engine* it) { return it->is_server(statement); });
}

const Engine* engine_in_image(const std::string& image) {
  static const RE2 companion("webui|-ui$|exporter|router|proxy|swap|dashboard|bench");
  const std::string name = repository_of(image);
  if (RE2::PartialMatch(split(name, '/').back(), companion)) return nullptr;
  for (const auto& [words, engine] : {std::pair("vllm", &vllm()),
                                      {"sglang", &sglang()},
                                      {"llama.cpp llama-cpp llama_cpp llamacpp llama-server", &llama_cpp()},
                                      {"tensorrt-llm trtllm", &trtllm()},
                                      {"atlas-gb10", &atlas()},
                                      {"ollama", &ollama()}}) {
    if (std::ranges::any_of(words_of(words), [&](const std::string& it) { return contains(name, it); })) return engine;
  }
  return nullptr;
}

const Engine* engine_of_flags(const Statement& arguments) {
  for (const auto& [flags, engine] :
       {std::pair("-hf --hf-repo -ngl --n-gpu-layers --ctx-size --jinja", &llama_cpp()),
        {"--mem-fraction-static --context-length --model-path", &sglang()},
        {"--gpu-memory-utilization --max-model-len --tensor-parallel-size --served-model-name --max-num-seqs",
         &vllm()}}) {
    const Strings known = words_of(flags);
    const auto is_known = [&](const Word& it) { return has(known, replace_all(split(it.value, '=')[0], "_", "-")); };
    if (std::ranges::any_of(arguments, is_known)) return engine;
  }
  const bool gguf = std::ranges::any_of(arguments, [](const Word& it) { return it.value.ends_with(".gguf"); });
  return gguf ? &llama_cpp() : nullptr;
}

bool is_own_llama_image(const std::string& image) {
  return split(repository_of(image), '/').back() == "llama.cpp";
}

bool entrypoint_is_engine(const std::string& image) {
  static const RE2 known(R"((?:.*/)?(?:vllm-openai[\w-]*|vllm-[\w-]*release-repo|ollama/ollama|atlas-gb10))");
  return RE2::FullMatch(repository_of(image), known) || (is_own_llama_image(image) && !contains(image, ":light"));
}

std::string with_program(std::string text, const ProgramHints& hints) {
  static const RE2 shell_option("-[a-z]*c[a-z]*");
  const std::vector<Statement> statements = scan_shell(text).value_or(Script()).statements;
  if (statements.empty() && !hints.only_arguments) return text;
  const Statement words = statements.empty() ? Statement{Word()} : statements.front();
  const Word& first = words.front();
  if (starts_an_engine(words)) return first.value == "-m" ? text.insert(first.span.begin, "python3 ") : text;
  if (RE2::FullMatch(first.value, shell_option) && words.size() > 1 && contains(words[1].value, " "))
    return text.insert(first.span.begin, "bash ");
  const Engine& engine = engine_for(words, hints);
  // The `full` images of llama.cpp choose their program by the first argument.
  const bool names_server = first.value == "serve" || first.value == "--server" ||
                            (first.value == "-s" && is_own_llama_image(hints.image) && contains(hints.image, ":full"));
  const bool serves_itself =  // Ray has a program of that name.
      first.value == "serve" && ((engine_in_image(hints.image) == nullptr && hints.runtime.empty()) ||
                                 (words.size() > 1 && has(words_of("run start deploy"), words[1].value)));
  if (engine.traits.programs.empty() || serves_itself ||
      !(hints.only_arguments || names_server || is_flag(first) || names_a_model(first.value, hints)))
    return text;
  if (!statements.empty()) text = with_flag_lines_joined(std::move(text), statements);
  const std::string before = text.substr(0, first.span.begin);
  const std::string arguments(trim(text.substr(names_server ? first.span.end : first.span.begin)));
  if (engine.traits.id.starts_with("vllm")) return vllm_command(before, arguments);
  if (&engine == &ollama() && !names_server && !arguments.empty()) return before + "ollama " + arguments;
  const std::string leading = !names_server ? first.value : words.size() > 1 ? words[1].value : "";
  return std::string(trim(fmt::format("{}{} {}", before, program_for(engine, leading, hints.image), arguments)));
}

}  // namespace sparkd::core
