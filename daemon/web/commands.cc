#include "daemon/web/commands.h"

#include <re2/re2.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "core/model/protocol.h"
#include "core/report/json.h"
#include "daemon/web/console_sessions.h"

namespace sparkd::daemon {
namespace {

using platform::Fd;

constexpr std::array kConsoleVerbs{"alias",   "bench",   "chat",     "connect", "doctor", "events",   "export",
                                   "gateway", "history", "key",      "logs",    "model",  "node",     "plan",
                                   "profile", "recipe",  "requests", "restart", "rm",     "rollback", "run",
                                   "session", "set",     "start",    "stop",    "usage",  "why"};

Result<Fd> memory_file(std::string_view content) {
  Fd file(::memfd_create("sparkd-console", MFD_CLOEXEC));
  if (!file) return platform::system_failure("make a file in memory");
  TRY(platform::write_all(file.get(), content));
  ::lseek(file.get(), 0, SEEK_SET);
  return file;
}

Result<core::Json> run_and_relay(platform::Spawn process, const std::string& input, const platform::WebStream& stream,
                                 const std::function<bool()>& allowed) {
  const Fd given = TRY(memory_file(input));
  const Fd errors = TRY(memory_file(""));
  auto [reader, writer] = TRY(platform::make_pipe());
  process.input = given.get();
  process.output = writer.get();
  process.errors = errors.get();
  const pid_t child = TRY(platform::spawn(process));
  writer = Fd();
  bool ended = false;
  while (!ended && stream.wanted() && allowed()) {
    if (platform::wait_readable(reader.get(), {}, std::chrono::milliseconds(250)) != platform::Wake::kReadable)
      continue;
    const std::optional<std::string> piece = platform::read_some(reader.get(), {});
    ended = !piece;
    if (piece && !stream.write(*piece)) break;
  }
  if (!ended) ::kill(-child, SIGKILL);
  int status = 0;
  ::waitpid(child, &status, 0);
  if (!ended) return fail("the session or the controller has ended");
  return core::Json{{"status", platform::shell_status(status)}, {"errors", platform::read_from_start(errors)}};
}

}  // namespace

Result<ConsoleCommand> parse_command(const std::string& body) {
  // The library copies a nested value by recursion, so none is copied before it is known to be text.
  const core::Json json = core::Json::parse(body, nullptr, false);
  const auto is_word = [](const core::Json& it) {
    return it.is_string() && !core::contains(it.get<std::string>(), {"\0", 1});
  };
  if (!json.contains("words") || !json["words"].is_array() || json["words"].empty() ||
      !std::ranges::all_of(json["words"], is_word) || (json.contains("input") && !json["input"].is_string()))
    return bad_input("this is no command", R"(send {"words": ["why", "NAME", "--json"]})");
  ConsoleCommand command{json["words"].get<core::Strings>(), json.value("input", "")};
  if (!core::has(kConsoleVerbs, command.words.front()))
    return bad_input(fmt::format("the console does not run `sparkd {:.40}`", command.words.front()), "use a terminal");
  return command;
}

platform::Spawn process_for(const ConsoleCommand& command, const v1::ConsoleSession& session, const Path& home,
                            const Path& socket, const core::Strings& environment) {
  static const RE2 passed("(?s)(PATH|TZ|SSL_CERT_(FILE|DIR)|HF_ENDPOINT|(?i:(https?|all|no)_proxy))=.*");
  platform::Spawn process{platform::kOwnProgram,
                          {"sparkd"},
                          {"HOME=" + home.native(), "SPARKD_SOCKET=" + socket.native(),
                           fmt::format("{}={}", core::kCallerVariable, holder_of(session)),
                           fmt::format("{}={}", core::kCopiedFolderVariable, session.folder())},
                          home / core::kCopiedFolder};
  process.arguments.insert(process.arguments.end(), command.words.begin(), command.words.end());
  std::ranges::copy_if(environment, std::back_inserter(process.environment),
                       [](const std::string& it) { return RE2::FullMatch(it, passed); });
  process.own_session = true;
  return process;
}

void relay_process(platform::Spawn process, const std::string& input, const platform::WebStream& stream,
                   const std::function<bool()>& allowed) {
  const Result<core::Json> end = run_and_relay(std::move(process), input, stream, allowed);
  stream.write("\x1e" +
               core::dump(end ? *end : core::Json{{"status", 1}, {"errors", "error: " + end.error().cause}}, -1));
}

}  // namespace sparkd::daemon
