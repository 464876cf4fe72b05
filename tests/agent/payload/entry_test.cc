#include <fcntl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "agent/runtime/control_dir.h"
#include "platform/archive.h"
#include "platform/process.h"
#include "tests/support/folders.h"

namespace sparkd::test {
namespace {

using namespace std::chrono_literals;
using agent::Progress;
using ::testing::EndsWith;

template <typename Variables>
void add_variable(Variables* variables, const std::string& name, const std::string& value, bool expand = false) {
  v1::Variable& variable = *variables->Add();
  variable.set_name(name);
  variable.set_value(value);
  variable.set_expand(expand);
}

void set_script(v1::Step* step, const std::string& text, uint32_t timeout_s = 0) {
  step->set_kind(v1::Step::SCRIPT);
  step->set_name("hook");
  step->set_text(text);
  step->set_timeout_s(timeout_s);
}

// Drives the real program through the agent's own end of the protocol.
class Entry : public ::testing::Test {
 protected:
  void TearDown() override {
    for (const pid_t session : sessions) ::kill(-session, SIGKILL);
    if (pid != 0) wait();
  }

  // The step's files are whatever the test has written to sources/NAME.
  v1::Step& add_files(const std::string& name, v1::Step::Kind kind) {
    v1::Step& step = *spec.add_steps();
    step.set_kind(kind);
    step.set_name(name);
    step.set_digest(name);
    return step;
  }

  void add_mod(const std::string& name, const std::string& script) {
    temp.write("sources/" + name + "/run.sh", script);
    add_files(name, v1::Step::MOD);
  }

  void pack(const std::optional<std::set<int>>& only = {}) {
    must(control.pack("attempt", spec, {}, only, [&](const std::string& name) -> Result<std::string> {
      std::string archive;
      TRY(platform::pack_into(TRY(platform::read_tree(temp / "sources" / name)),
                              [&](std::string_view piece) { archive += piece; }));
      return archive;
    }));
    if (!holds_steps) must(control.allow_steps());
  }

  void spawn(std::vector<std::string> arguments = {}) {
    must(platform::make_folder(temp / "work"));
    const platform::Fd output(
        ::open((temp / "log").c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC, 0600));
    arguments.insert(arguments.begin(), "entry");
    platform::Spawn request{control.entrypoint(), arguments, environment, temp / "work", -1, output.get()};
    request.own_session = true;
    sessions.push_back(pid = must(platform::spawn(request)));
  }

  void prepare(const std::optional<std::set<int>>& only = {}) {
    pack(only);
    spawn();
    ASSERT_TRUE(control.await(&Progress::prepared, deadline.get_token())) << log();
  }

  int wait() {
    int status = 0;
    ::waitpid(std::exchange(pid, 0), &status, 0);
    return platform::shell_status(status);
  }

  int finish(const std::string& command) {
    release.set_command(command);
    if (!control.release(release, deadline.get_token())) ::kill(pid, SIGKILL);
    return wait();
  }

  int run(const std::string& command) {
    prepare();
    return finish(command);
  }

  std::string read(const std::string& name) const { return platform::read_file(temp / name).value_or("no such file"); }
  std::string log() const { return read("log"); }

  const TempFolder temp;
  const agent::ControlDir control{temp / "control"};
  std::vector<std::string> environment{"PATH=/usr/bin:/bin", "SPARKD_DIR=" + control.folder().native(),
                                       "SPARKD_MODS=" + (temp / "workspace/mods").native()};
  v1::RankSpec spec;
  v1::Release release;
  bool holds_steps = false;
  pid_t pid = 0;
  std::vector<pid_t> sessions;
  std::stop_source deadline;
  const std::jthread watchdog{[this](const std::stop_token& ended) {
    if (platform::pause(ended, 60s)) deadline.request_stop();
  }};
};

TEST_F(Entry, BecomesTheEngineAndPassesItsStatusOn) {
  prepare();
  const pid_t first = pid;
  EXPECT_FALSE(control.progress().released);
  EXPECT_EQ(finish("[[ $BASH ]] && echo $$ $(ulimit -Sn); exit 7"), 7);
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  EXPECT_EQ(log(), fmt::format("{} {}\n", first, std::min<rlim_t>(limit.rlim_max, 1048576)));
}

TEST_F(Entry, RunsNoStepUntilTheAgentAllowsIt) {
  holds_steps = true;
  set_script(spec.add_steps(), "test ! -e " + (temp / "closing").native());
  temp.write("closing", "");
  pack();
  spawn();
  ASSERT_TRUE(control.await(&Progress::started, deadline.get_token()));
  std::this_thread::sleep_for(100ms);
  EXPECT_FALSE(control.progress().step);
  must(platform::remove_tree(temp / "closing"));
  must(control.allow_steps());
  EXPECT_TRUE(control.await(&Progress::prepared, deadline.get_token())) << log();
}

TEST_F(Entry, EndsOnSigtermWhileItWaits) {
  prepare();
  ::kill(pid, SIGTERM);
  EXPECT_EQ(wait(), 143);
}

TEST_F(Entry, RefusesASecondStartOfOneAttempt) {
  EXPECT_EQ(run("true"), 0);
  spawn();
  EXPECT_EQ(wait(), 1);
  EXPECT_THAT(log(), HasSubstr("use sparkd restart"));
}

TEST_F(Entry, FailsBeforeTheStepsIfTheShellCannotRun) {
  environment[0] = "PATH=" + temp.write("bin/bash", "for another machine", 0755).parent_path().native();
  pack();
  spawn();
  EXPECT_EQ(wait(), 126);
  EXPECT_THAT(log(), HasSubstr("Exec format error"));
  EXPECT_FALSE(control.progress().started);
}

TEST_F(Entry, PassesValuesByteForByteAndKeepsTheReleaseOffTheDisk) {
  const std::string odd = " $HOME `id` 'q' \"q\" \\x41 a=b\n\xff\xc3";
  const std::string large(100'000, 's');
  add_variable(spec.mutable_env(), "EARLY", odd);
  add_variable(spec.mutable_env(), "PATH", "/nowhere");
  add_variable(release.mutable_env(), "LATE", odd + large);
  EXPECT_EQ(run(R"(printf %s "$EARLY|$LATE")"), 0);
  EXPECT_EQ(log(), odd + "|" + odd + large);
  for (const auto& file : std::filesystem::recursive_directory_iterator(control.folder())) {
    if (file.is_regular_file()) {
      EXPECT_THAT(must(platform::read_file(file)), Not(HasSubstr(large)));
    }
  }
}

TEST_F(Entry, ExpandsReferencesAndRunsNothing) {
  add_variable(spec.mutable_env(), "A", "one");
  add_variable(spec.mutable_env(), "EMPTY", "");
  std::string command = "printf '%s|'";
  std::string expected = "sparkd: V2 names $NONE, which is not set here\n";
  for (const auto& [text, result] : std::vector<std::pair<std::string, std::string>>{
           {"$A/${A}x $A$A", "one/onex oneone"},
           {"${EMPTY-a} ${EMPTY:-b} ${NONE-$A} ${NONE:-} ${A:-c}", " b $A  one"},
           {"<$NONE>", "<>"},
           {"$ $1 $(id) ${} ${A%x} ${A $$A $", "$ $1 $(id) ${} ${A%x} ${A $one $"},
           {"$PATH ${", "/usr/bin:/bin ${"},
           {"${A", "${A"}}) {
    const std::string name = fmt::format("V{}", release.env_size());
    add_variable(release.mutable_env(), name, text, true);
    command += " \"$" + name + "\"";
    expected += result + "|";
  }
  EXPECT_EQ(run(command), 0);
  EXPECT_EQ(log(), expected);
}

TEST_F(Entry, RunsModsInTheirOwnFoldersWithTheStepVariables) {
  add_variable(spec.mutable_step_env(), "ONLY_STEPS", "set");
  add_variable(release.mutable_env(), "SECRET", "set");
  temp.write("workspace/mods/plain/stale", "");
  add_mod("plain", R"([[ $BASH ]] && echo "$PWD $WORKSPACE_DIR $PPID $ONLY_STEPS <$SECRET>" *; export LEAK=1)");
  add_mod("other", "#!/bin/cat\n");
  prepare();
  const pid_t engine = pid;
  EXPECT_EQ(finish(R"(echo "<$ONLY_STEPS$LEAK$SPARKD_STEP>")"), 0);
  EXPECT_EQ(log(), fmt::format("sparkd: applying mod plain\n{0}/workspace/mods/plain {0}/work {1} set <> run.sh\n"
                               "sparkd: applying mod other\n#!/bin/cat\n<>\n",
                               temp.path().native(), engine));
}

TEST_F(Entry, MergesCopiesIntoWhatIsThere) {
  temp.write("sources/data/deep/tool", "echo new", 0755);
  temp.write("sources/data/replaced", "echo replaced");
  std::filesystem::create_symlink("deep/tool", temp / "sources/data/link");
  temp.write("work/here/replaced", "echo old and longer", 0755);
  temp.write("work/here/link", "");
  temp.write("work/here/kept", "kept\n");
  add_files("data", v1::Step::COPY).set_text("here");
  add_files("data", v1::Step::COPY);
  EXPECT_EQ(run(R"(here/link; here/replaced; cat here/kept; readlink "$SPARKD_MODS/data/link")"), 0);
  EXPECT_THAT(log(), EndsWith("data\nnew\nreplaced\nkept\ndeep/tool\n"));
}

TEST_F(Entry, ExitsWithTheStatusOfTheStepThatFails) {
  for (const auto& [script, status] : {std::pair{"exit 3", 3}, {"kill -KILL $$", 137}}) {
    spec.clear_steps();
    add_mod("bad", script);
    add_mod("never", "true");
    pack();
    spawn();
    EXPECT_EQ(wait(), status) << script;
    EXPECT_EQ(control.progress().step, 0);
    EXPECT_FALSE(control.progress().prepared);
  }
}

TEST_F(Entry, ReportsACopyThatFails) {
  temp.write("sources/data/file", "");
  add_files("data", v1::Step::COPY).set_text("/dev/null/below");
  pack();
  spawn();
  EXPECT_EQ(wait(), 1);
  EXPECT_THAT(log(), HasSubstr("/dev/null/below"));
}

TEST_F(Entry, EndsAHookAndItsChildrenAtTheTimeout) {
  set_script(spec.add_steps(), "sleep 30 & echo $! >child; wait", 1);
  pack();
  spawn();
  EXPECT_EQ(wait(), platform::kTimedOut);
  const pid_t child = std::stoi(read("work/child"));
  const auto runs = [&] {
    return !platform::process_info(child).value_or(platform::ProcessInfo{.zombie = true}).zombie;
  };
  for (int round = 0; round < 500 && runs(); ++round) std::this_thread::sleep_for(10ms);
  EXPECT_FALSE(runs());
}

TEST_F(Entry, IsPreparedAfterAForgivenFailure) {
  spec.set_forgiving(true);
  add_mod("bad", "exit 3");
  add_mod("never", "true");
  prepare();
  EXPECT_EQ(control.progress().step, 0);
  EXPECT_EQ(control.progress().forgiven, 3);
  EXPECT_THAT(log(), Not(HasSubstr("never")));
}

TEST_F(Entry, NamesTheStepsThatLeaveAProcess) {
  add_mod("plain", "true");
  add_mod("no-variables", "env -i bash -c 'sleep 600 &'");
  add_mod("no-descriptors", "exec 302<&-; (sleep 600; :) &");
  add_mod("last", "true");
  prepare();
  EXPECT_THAT(control.progress().resident, ElementsAre(1, 2));
  EXPECT_EQ(finish("true"), 0);

  prepare(std::set{2});
  EXPECT_EQ(log(), "sparkd: applying mod no-descriptors\n");
  EXPECT_THAT(control.progress().resident, ElementsAre(2));
}

TEST_F(Entry, DropsAMessageWhoseSenderDied) {
  using namespace std::string_literals;
  prepare();
  {
    const platform::Fd pipe(::open(control.release_pipe().c_str(), O_WRONLY | O_CLOEXEC));
    must(platform::write_all(pipe.get(), "\0begin\0:echo stale\0=STALE=1\0=CUT=in the mid"s));
  }
  EXPECT_EQ(finish("echo fresh$STALE$CUT"), 0);
  EXPECT_EQ(log(), "fresh\n");
}

TEST_F(Entry, RunsThePreludeInOneShellAndStopsAtAFailure) {
  release.add_prelude(R"(word=shared; test -d "$SPARKD_MODS")");
  release.add_prelude("export WORD=$word");
  EXPECT_EQ(run("echo $WORD"), 0);
  EXPECT_EQ(log(), "shared\n");
  release.add_prelude("(exit 5)");
  EXPECT_EQ(run("echo never"), 5);
  EXPECT_EQ(log(), "");
}

TEST_F(Entry, TakesTheCachedCommandOnlyWhereTheNodeHasTheModel) {
  release.set_cached_command("exit 2");
  EXPECT_EQ(run("exit 1"), 1);
  add_variable(spec.mutable_env(), "SPARKD_MODEL_COMMIT", "abc");
  EXPECT_EQ(run("exit 1"), 2);
}

TEST_F(Entry, WithholdsTheHubTokenFromOtherEndpoints) {
  for (const bool in_prelude : {false, true}) {
    for (const auto& [name, url, trusted] : {std::tuple{"HF_ENDPOINT", "HTTPS://Hub.example/path", true},
                                             {"HF_ENDPOINT", "", true},
                                             {"HF_ENDPOINT", "https://hub.example.other", false},
                                             {"MODEL_ENDPOINT", "http://hub.example", false}}) {
      release.Clear();
      add_variable(release.mutable_env(), "SPARKD_HUBS", "http://mirror.example https://hub.example");
      add_variable(release.mutable_env(), "HF_TOKEN", "token");
      add_variable(release.mutable_env(), "HUGGING_FACE_HUB_TOKEN", "token");
      if (in_prelude) release.add_prelude(fmt::format("export {}={}", name, url));
      if (!in_prelude) add_variable(release.mutable_env(), name, url);
      release.add_prelude(R"(echo "<$HF_TOKEN$HUGGING_FACE_HUB_TOKEN$HF_TOKEN_PATH>")");
      EXPECT_EQ(run("true"), 0);
      EXPECT_THAT(log(), EndsWith(trusted ? "<tokentoken>\n" : "hub_mirror\n</dev/null>\n")) << url;
    }
  }
}

TEST_F(Entry, RunsPostStepsWhenAskedUntilOneFails) {
  add_variable(release.mutable_env(), "LATE", "late");
  set_script(release.add_after(), "echo $LATE: 1");
  set_script(release.add_after(), "exit 4", 60);
  set_script(release.add_after(), "echo never");
  release.set_command("exec sleep 600");
  prepare();
  ASSERT_TRUE(control.release(release, deadline.get_token()));
  EXPECT_EQ(control.progress().post_step, std::nullopt);
  ASSERT_TRUE(control.begin_post_steps(deadline.get_token()));
  ASSERT_TRUE(control.await([](const Progress& it) { return it.post_status.has_value(); }, deadline.get_token()));
  EXPECT_EQ(control.progress().post_step, 1);
  EXPECT_EQ(control.progress().post_status, 4);
  EXPECT_EQ(log(), "sparkd: running hook\nlate: 1\nsparkd: running hook\n");
}

TEST_F(Entry, GivesAJobItsOutputFolder) {
  spec.set_finite(true);
  EXPECT_EQ(run(R"(echo kept >"$SPARKD_OUTPUT/file")"), 0);
  EXPECT_EQ(must(platform::read_file(control.output_folder() / "file")), "kept\n");
}

TEST_F(Entry, RefusesAUserThatTheImageLacks) {
  environment.emplace_back("SPARKD_USER=no-such-user");
  EXPECT_EQ(run("echo never"), 1);
  EXPECT_EQ(log(), "sparkd: the image has no user `no-such-user`\n");
}

TEST_F(Entry, ExecRunsWordsWithTheRanksVariablesEvenInAFolderOfTheFirstRelease) {
  add_variable(spec.mutable_env(), "EARLY", "early");
  pack();
  must(platform::remove_tree(control.entrypoint()));
  must(control.ensure_entrypoint());
  environment.insert(environment.end(), {R"(sparkd_late_0==A=\x5cx41\xff)", "sparkd_late_1=$B=$EARLY $A"});
  spawn({"exec", "sh", "-c", R"(printf %s "$B|$0|$1|$sparkd_late_0"; exit 7)", R"(\xc3)", ""});
  EXPECT_EQ(wait(), 7);
  EXPECT_EQ(log(), "early \\x41\xff|\xc3||");
  EXPECT_FALSE(control.progress().started);
  spawn({"exec", "no-such-program"});
  EXPECT_EQ(wait(), platform::kNotFound);
}

}  // namespace
}  // namespace sparkd::test
