#include <unistd.h>

#include "cli/input/line_editor.h"
#include "cli/verbs/verbs.h"
#include "core/gateway/api.h"
#include "core/report/json.h"
#include "core/text/json_pointer.h"
#include "platform/state_folders.h"

namespace sparkd::cli {
namespace {

using core::Json;
using Clock = std::chrono::steady_clock;

struct ChatOptions : Options {
  Text name = required("NAME", "A deployment, a model or an alias");
  List prompt = positionals("PROMPT", "Ask only this (default: what is piped in, or else a conversation)");
  OptionalText system = option("--system", "TEXT", "A system prompt");
  Number max_tokens = number("--max-tokens", "N", {1, 100'000'000}, "The longest reply");
  Flag messages = flag("--messages", "What is piped in is a whole conversation: a JSON list of OpenAI's messages");
  Flag pieces = flag("--pieces", "With --json, first print an object for each piece of the reply as it comes");
  Flag json = flag("--json", "Print one JSON object for each reply");
};

// One reply, as it streams.
class StreamedReply {
 public:
  explicit StreamedReply(const ChatOptions& options) : shown_(!options.json), shown_as_json_(options.pieces) {}

  void add(const std::string& piece) {
    for (const std::string& line : core::take_lines(unfinished_, piece)) {
      if (line.starts_with("data:")) take(line.substr(5));
      if (line.starts_with(": ") && std::exchange(comment_, line) != line) note("Waiting" + line);
    }
  }

  // The first token is left out, since its time is the prompt's.
  std::optional<double> tokens_per_second() const {
    const double seconds = std::chrono::duration<double>(last_ - first_).count();
    return tokens() > 1 && pieces_ > 1 && seconds > 0 ? std::optional(static_cast<double>(tokens() - 1) / seconds)
                                                      : std::nullopt;
  }
  uint64_t tokens() const { return usage_.is_number_unsigned() ? usage_.get<uint64_t>() : pieces_; }
  double first_token_seconds() const { return std::chrono::duration<double>(first_ - began_).count(); }

  std::string content;
  std::string reasoning;
  Json finish_reason;
  std::string error;

 private:
  void take(const std::string& data) {
    const Json event = Json::parse(data, nullptr, false);
    if (event.contains("error")) error = core::message_in(data);
    if (const Json usage = core::value_at(event, "/usage/completion_tokens"); !usage.is_null()) usage_ = usage;
    if (const Json reason = core::value_at(event, "/choices/0/finish_reason"); !reason.is_null())
      finish_reason = reason;
    const Json thought = core::value_at(event, "/choices/0/delta/reasoning");
    write(thought.is_string() ? thought : core::value_at(event, "/choices/0/delta/reasoning_content"), reasoning,
          STDERR_FILENO);
    write(core::value_at(event, "/choices/0/delta/content"), content, STDOUT_FILENO);
  }

  void write(const Json& piece, std::string& whole, int descriptor) {
    const std::string text = piece.is_string() ? piece.get<std::string>() : "";
    if (text.empty()) return;
    last_ = Clock::now();
    if (pieces_++ == 0) first_ = last_;
    if (shown_ && whole.empty() && !reasoning.empty()) note("\n");
    whole += text;
    if (shown_) (void)platform::write_all(descriptor, core::printable(text));
    if (shown_as_json_)
      print_bytes(core::dump({{"piece", text}, {"of", &whole == &content ? "content" : "reasoning"}}, -1) + "\n");
  }

  const bool shown_;
  const bool shown_as_json_;
  const Clock::time_point began_ = Clock::now();
  Clock::time_point first_ = began_;
  Clock::time_point last_ = began_;
  uint64_t pieces_ = 0;
  Json usage_;
  std::string unfinished_;
  std::string comment_;
};

// Has the last message answered, and takes it back if that fails.
Result<> answer_last(const Client& client, Json& request, const ChatOptions& options) {
  const bool json = options.json;
  StreamedReply answer(options);
  v1::Chunk body;
  body.set_data(core::dump(request, -1));
  const Result<> sent = client.stream(&Api::Chat, body, [&](const v1::Chunk& chunk) {
    answer.add(chunk.data());
    return true;
  });
  if (!json && !(answer.content + answer.reasoning).empty()) print("");
  if (sent && answer.error.empty() && answer.finish_reason.is_null()) answer.error = "the reply broke off";
  if (!answer.error.empty() || !sent) request["messages"].erase(request["messages"].size() - 1);
  if (!answer.error.empty()) return fail(answer.error, "see `sparkd events`");
  TRY(sent);
  request["messages"].push_back({{"role", "assistant"}, {"content", answer.content}});
  const std::optional<double> rate = answer.tokens_per_second();
  if (json) {
    print_bytes(core::dump({{"content", answer.content},
                            {"reasoning", answer.reasoning},
                            {"finish_reason", answer.finish_reason},
                            {"tokens", answer.tokens()},
                            {"first_token_seconds", answer.first_token_seconds()},
                            {"tokens_per_second", core::or_null(rate.has_value(), rate.value_or(0))}},
                           -1) +
                "\n");
    return {};
  }
  note(fmt::format("[{}{}; the first after {:.2f} s{}]", core::count_of(answer.tokens(), "token"),
                   rate ? fmt::format(" at {:.1f} a second", *rate) : "", answer.first_token_seconds(),
                   answer.finish_reason == "length" ? "; cut off at its length" : ""));
  return {};
}

Result<> ask(const Client& client, Json& request, const std::string& question, const ChatOptions& options) {
  request["messages"].push_back({{"role", "user"}, {"content", question}});
  return answer_last(client, request, options);
}

Result<> answer_input(const Client& client, Json& request, const ChatOptions& options) {
  constexpr int kMaxDepth = 16;
  const std::string input = TRY(platform::read_file("/dev/stdin", 2 * platform::kMiB));
  if (!options.messages) return ask(client, request, input, options);
  bool too_deep = false;
  const auto note_depth = [&](int depth, Json::parse_event_t /*event*/, Json& /*value*/) {
    too_deep = too_deep || depth > kMaxDepth;
    return true;
  };
  const Json given = Json::parse(input, note_depth, false);
  if (too_deep || !given.is_array() || given.empty())
    return bad_input("this is no list of messages", R"(pipe in [{"role": "user", "content": "Hello"}])",
                     "standard input");
  request["messages"].insert(request["messages"].end(), given.begin(), given.end());
  return answer_last(client, request, options);
}

Result<> chat(const ChatOptions& options) {
  if (options.pieces && !options.json) return bad_input("--pieces is a form of JSON output", "add --json");
  if (options.messages && !options.prompt.empty())
    return bad_input("--messages takes no prompt", "make the prompt the last of the messages");
  Json request{{"model", options.name}, {"messages", Json::array()}, {"stream", true}};
  request["stream_options"]["include_usage"] = true;
  if (options.max_tokens) request["max_tokens"] = *options.max_tokens;
  if (options.system) request["messages"].push_back({{"role", "system"}, {"content", *options.system}});
  const Client client = TRY(find_controller(LocalCluster::kResume));
  const v1::GatewayStatus gateway = TRY(client.gateway());
  core::Strings names;
  for (const v1::GatewayStatus::Model& model : gateway.models()) names.push_back(model.name());
  if (!core::has(names, options.name))
    return bad_input(fmt::format("there is no model `{}`{}", options.name, core::did_you_mean(options.name, names)),
                     "`sparkd gateway` shows the models");
  if (!options.prompt.empty()) return ask(client, request, core::join(options.prompt, " "), options);
  if (options.messages || ::isatty(STDIN_FILENO) == 0) return answer_input(client, request, options);
  note("/clear begins anew, and /exit or Ctrl-D ends the conversation.");
  const Json opening = request["messages"];
  LineEditor editor(platform::user_state_root() / "chat-history");
  while (const std::optional<std::string> typed = editor.read()) {
    const std::string& line = *typed;
    if (core::trim(line) == "/exit") return {};
    if (core::trim(line) == "/clear") request["messages"] = opening;
    if (core::trim(line).empty() || core::trim(line) == "/clear") continue;
    if (const Result<> answered = ask(client, request, line, options); !answered) print_error(answered.error());
  }
  note("");
  return {};
}

}  // namespace

Verb chat_verb() {
  return {"chat", "Talk to a model through the gateway, and see its tokens per second", chat,
          "The answer goes to standard output, and reasoning and figures to standard error. It needs no key.\n"
          "In a conversation, the arrow keys edit a line and bring back earlier ones, and Ctrl-R searches those."};
}

}  // namespace sparkd::cli
